"""Heads for answers that rest on measured constants, where two correct solutions differ in their last digits."""

import math
import re
from fractions import Fraction

from verl_composition.analysis.patterns import Cued
from verl_composition.analysis.rules.heads.definitions import nearest
from verl_composition.analysis.rules.refusals import NoHead, NoHeadError
from verl_composition.chains.text import letter_runs
from verl_composition.chains.types import Head

# How far a correct solution may lie from the reference: taking g as 10 for 9.81 is about this much.
_TOLERANCE = Fraction(2, 100)
# A problem that asks for three figures expects constants that are good to three figures.
_FINE_TOLERANCE = Fraction(5, 1000)
# The tolerance for a problem that asks only for an estimate.
_ESTIMATE_TOLERANCE = Fraction(1, 10)
# A number with a larger exponent or more digits is refused as too large.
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
# In LaTeX, a chemical formula or a unit that is not an everyday one; or a number in scientific notation.
_SCIENCE_NOTATION = Cued(
    r"\\mathrm\{(?:~(?!(?:[kcmd]?m|[km]?g|m?[lL]|h|min|s|ft|in)\b)|[A-Z][A-Za-z]{0,3}\}_|~?s\}\^)"
    r"|\.\d+ ?(?:\\times|×) ?10[\^⁻]|\\AA\b|\\odot\}|\bkJ\b"
    r"|significant fig|\\mathrm\{pc|\d ?(?:J|N|Pa|kPa|atm)\b(?![-+=^_$])|加速度|摩擦|电[荷场阻容势]|磁场|[动势]能"
    r"|做的?功|摩尔"
)
# With these words, even centimetres and seconds are those of a physics problem.
_MECHANICS = re.compile(
    r"\b(?:dropped|thrown|falls?|force|pressure|energy|lens|orbit|spring constant|sound|speed of light)\b"
)
# Books differ on the zero, the scale or the definition of these.
_CONVENTIONAL = Cued(
    r"convention|potential energy|(?:electric|gravitational) potential(?! diff)|\bphase\b(?! transition)|fourier"
    r"|bandwidth|(?:what is|find|calculate) the work(?: done)?(?! (?:done|by|on|function|needed|required))\b"
    r"|decibel|order of magnitude|lattice energy|electron affinity|势能|电势(?!差)|相位"
)
_CONVENTIONAL_SIGN = re.compile(
    r"\bwork\b|\bheat\b|energy|enthalpy|potential|voltage|emf|current|torque|moment|image|focal|magnification|flux"
    r"|acceleration|velocity|force|功|热量|加速度|速度|焦距"
)
_BYTES, _BYTES_DEFINED = re.compile(r"\b(kilo|mega|giga|tera|)byte"), re.compile(r"1,?0(?:00|24)|\^")
_CONVENTIONAL_STATE = Cued(r"\bstp\b|standard (?:temperature|conditions)|room temperature|标准状况|室温")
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
    return is_science(text, domain) or (bool(number[2] or number[3]) and "scientific notation" not in text.lower())


def rests_on_a_convention(answer: str, text: str, question: str, domain: str) -> bool:
    """Whether a solver who learnt from another book would rightly give another number, or the other sign."""
    if "byte" in question and len(set(_BYTES.findall(text.lower()))) > 1 and not _BYTES_DEFINED.search(text):
        return True
    asked = _CONVENTIONAL.search(question) or (answer.startswith("-") and _CONVENTIONAL_SIGN.search(question))
    return bool(asked or _CONVENTIONAL_STATE.search(text.lower())) and is_science(text, domain)


def is_science(text: str, domain: str) -> bool:
    if _SCIENCE_DOMAIN.search(domain.lower()) or _SCIENCE_NOTATION.search(text):
        return True
    lower = text.lower()
    if "\\mathrm{~" in text and _MECHANICS.search(lower):
        return True
    return not _SCIENCE.isdisjoint(letter_runs(lower)) or ("magnitude" in lower and "star" in lower)


def is_count(number: str, question: str) -> bool:
    """Whether a small integer counts things, and so is exact even in a science problem."""
    asked = _COUNT.search(question) and not _UNIT_ASKED.search(question) and not _ROUGH.search(question)
    return bool(asked and re.fullmatch(r"-?\d{1,2}", number))


def measured_head(number: re.Match[str], subject: str, has_unit: bool, text: str, question: str) -> Head:
    """Use the finest rounding on which all values near the reference agree. Books differ on the sign, so drop it."""
    mantissa, exponent = number[1], int(number[2] or number[3] or 0)
    if abs(exponent) > _MAX_EXPONENT or len(mantissa) > _MAX_DIGITS:
        raise NoHeadError(NoHead.TOO_LARGE)
    if not (has_unit or _UNIT_ASKED.search(question) or _NO_DIMENSION.search(question)):
        raise NoHeadError(NoHead.NO_UNIT)
    value = Fraction(mantissa) * Fraction(10) ** exponent
    if not value:
        raise NoHeadError(NoHead.ROUNDED)
    spread = abs(value) * _tolerance(mantissa, text, question) + _rounding_step(mantissa, exponent, text) / 2
    leading = math.floor(math.log10(abs(value)))
    for scale in (1 - leading, -leading):
        if scale > 0 and value.denominator == 1 and not exponent:
            continue  # a whole number needs no decimals
        low, high = ((value + sign * spread) * Fraction(10) ** scale for sign in (-1, 1))
        if round(low) == round(high):
            return nearest(abs(value), scale, f"the absolute value of {subject}", "measured")
    raise NoHeadError(NoHead.ROUNDED)


def _tolerance(mantissa: str, text: str, question: str) -> Fraction:
    if _ROUGH.search(question):
        return _ESTIMATE_TOLERANCE
    figures = len(mantissa.replace(".", "").strip("-+0"))
    return _FINE_TOLERANCE if figures >= 3 and _ROUNDED.search(text) and not _FALLING.search(text) else _TOLERANCE


def _rounding_step(mantissa: str, exponent: int, text: str) -> Fraction:
    """The step to which the reference was rounded. It is 0 for a plain integer that nobody asked to round."""
    if "." in mantissa:
        return Fraction(10) ** (exponent - len(mantissa.partition(".")[2]))
    if exponent or _ROUNDED.search(text) or _ROUGH.search(text):
        return Fraction(10) ** (exponent + len(mantissa) - len(mantissa.rstrip("0")))
    return Fraction(0)
