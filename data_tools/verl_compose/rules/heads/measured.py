"""Answers that come from measured constants, where two correct solutions differ in their last digits."""

import math
import re
from fractions import Fraction

from verl_compose.rules.heads.definitions import nearest
from verl_compose.rules.reasons import NoHead, Refused
from verl_composition.chains.nouns import Head

# How far a correct solution may lie from the reference: taking g as 10 for 9.81 is about this much.
_TOLERANCE = Fraction(2, 100)
# A problem that asks for three figures expects constants that are good to three figures.
_FINE_TOLERANCE = Fraction(5, 1000)
_ESTIMATE_TOLERANCE = Fraction(1, 10)
_MAX_EXPONENT, _MAX_DIGITS = 99, 20

SCIENTIFIC = re.compile(r"([-+]?\d*\.?\d+)(?: ?[x*] ?10\^\{? ?([-+]?\d{1,3}) ?\}?|[eE]([-+]?\d{1,3}))?", re.ASCII)
_SCIENCE_DOMAIN = re.compile(r"physic|chemi|astro|science|biolog|engineer|medic")
_SCIENCE_WORDS = (
    "wavelength photon electron proton neutron atomic atoms molar molarity mol molecular ion ions ev kev "
    "mev gev kcal joule joules kelvins parsec parsecs mpc kpc luminosity bolometric angstrom angstroms enthalpy "
    "entropy momentum kinetic friction frictionless gravity gravitational capacitor capacitance resistor inductor "
    "magnetic refraction refractive pendulum thermal diffusion radiation radioactive hamiltonian viscosity orbital "
    "newtons torque hz ohms coulomb combustion adiabatic isothermal sequester accelerates acceleration"
)
_SCIENCE = frozenset(_SCIENCE_WORDS.split())
# A unit or a chemical formula in LaTeX, or a number in scientific notation.
_SCIENCE_NOTATION = re.compile(
    r"\\mathrm\{(?:~|[A-Z][A-Za-z]{0,3}\}_)|\.\d+ ?(?:\\times|×) ?10[\^⁻]|\\AA\b|\\odot\}|\bkJ\b"
    r"|significant fig|\\mathrm\{pc"
)
_ROUGH = re.compile(r"estimate|approximate|roughly|order of magnitude|about how")
_ROUNDED = re.compile(r"significant|nearest|decimal place|round|as an integer")
_FALLING = re.compile(r"gravit|weigh|fall|drop|thrown|incline|pendulum|height|friction")
_UNIT_ASKED = re.compile(
    r"\b(?:in|many) (?:units of|\$?\\(?:aa|mu)|(?:\$?\\(?:mathrm|text) ?\{[~ ]?|\$)?"
    r"(?:[kmcnµμg]?(?:m|g|s|j|v|w|hz|pa|ev|l)|k|pc|amu|gyr)\b(?!\}_)"
    r"|(?:kilo|centi|milli|nano|micro|mega|arc|square |cubic )?"
    r"(?:met(?:er|re)|second|gram|joule|volt|watt|newton|lit(?:er|re)|minute|hour|day|year|degree|radian|kelvin"
    r"|celsius|angstrom|micron|parsec|erg|hertz|farad|ohm|ampere|dollar|cent|mole|atom|bit|percent|feet|mile))"
)
_NO_DIMENSION = re.compile(r"ratio\b|probability|fraction of|(?:apparent|absolute|combined) magnitude")
_COUNT = re.compile(r"how many|number of|quantum number|coefficient of \$?\\mathrm|oxidation")


def is_measured(number: re.Match[str], text: str, domain: str) -> bool:
    """Whether `number`, a match of `SCIENTIFIC`, is likely to rest on constants that solvers take from memory."""
    if _SCIENCE_DOMAIN.search(domain.lower()) or _SCIENCE_NOTATION.search(text):
        return True
    lower = text.lower()
    if (number[2] or number[3]) and "scientific notation" not in lower:
        return True
    return not _SCIENCE.isdisjoint(re.findall("[a-z]+", lower)) or ("magnitude" in lower and "star" in lower)


def is_count(number: str, question: str) -> bool:
    """Whether a small integer counts things, and so is exact even in a science problem."""
    asked = _COUNT.search(question) and not _UNIT_ASKED.search(question) and not _ROUGH.search(question)
    return bool(asked and re.fullmatch(r"-?\d{1,2}", number))


def measured_head(number: re.Match[str], subject: str, has_unit: bool, text: str, question: str) -> Head:
    """The finest rounding on which all values near the reference agree. Signs are a matter of convention."""
    mantissa, exponent = number[1], int(number[2] or number[3] or 0)
    if abs(exponent) > _MAX_EXPONENT or len(mantissa) > _MAX_DIGITS:
        raise Refused(NoHead.TOO_LARGE)
    if not (has_unit or _UNIT_ASKED.search(question) or _NO_DIMENSION.search(question)):
        raise Refused(NoHead.NO_UNIT)
    value = Fraction(mantissa) * Fraction(10) ** exponent
    if not value:
        raise Refused(NoHead.ROUNDED)
    spread = abs(value) * _tolerance(mantissa, text, question) + _last_place(mantissa, exponent, text) / 2
    leading = math.floor(math.log10(abs(value)))
    for scale in (1 - leading, -leading):
        if scale > 0 and value.denominator == 1 and not exponent:
            continue  # a whole number needs no decimals
        low, high = ((value + sign * spread) * Fraction(10) ** scale for sign in (-1, 1))
        if round(low) == round(high):
            return nearest(abs(value), scale, f"the absolute value of {subject}", "measured")
    raise Refused(NoHead.ROUNDED)


def _tolerance(mantissa: str, text: str, question: str) -> Fraction:
    if _ROUGH.search(question):
        return _ESTIMATE_TOLERANCE
    figures = len(mantissa.replace(".", "").strip("-+0"))
    return _FINE_TOLERANCE if figures >= 3 and _ROUNDED.search(text) and not _FALLING.search(text) else _TOLERANCE


def _last_place(mantissa: str, exponent: int, text: str) -> Fraction:
    """The step to which the reference was rounded; nothing for a plain integer that nobody asked to round."""
    if "." in mantissa:
        return Fraction(10) ** (exponent - len(mantissa.partition(".")[2]))
    if exponent or _ROUNDED.search(text) or _ROUGH.search(text):
        return Fraction(10) ** (exponent + len(mantissa) - len(mantissa.rstrip("0")))
    return Fraction(0)
