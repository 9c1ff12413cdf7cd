"""Answers that come from measured constants, where two correct solutions differ in their last digits."""

import math
import re
from fractions import Fraction

from verl_compose.rules.definitions import nearest
from verl_compose.rules.reasons import NoHead, Refused
from verl_composition.chains.nouns import Head

# How far a correct solution may lie from the reference: taking g as 10 for 9.81 is about this much.
_TOLERANCE = Fraction(2, 100)
_MAX_EXPONENT = 99

SCIENTIFIC = re.compile(r"(-?\d*\.?\d+)(?: ?(?:\\times|\\cdot|x|\*) ?10\^\{? ?([-+]?\d{1,3}) ?\}?|[eE]([-+]?\d{1,3}))?")
_SCIENCE_DOMAIN = re.compile(r"physic|chemi|astro|science|biolog|engineer|medic")
_SCIENCE = re.compile(
    r"significant (?:figure|digit)s|one significant|single significant|wavelength|photon|\belectrons?\b|\bproton|neutron"
    r"|\batomic|\bmolar|\bmol\b|\b[kmg]?ev\b|\bkj\b|joule|kelvin|parsec|luminosity|angstrom|\\aa\b|half-life|enthalpy"
    r"|entropy|momentum|kinetic|friction|gravit|capacit(?:or|ance)|resistor|magnetic|electric field|refract|\bions?\b"
    r"|ideal gas|specific heat|pendulum|\bphysics of|apparent magnitude|telescope(?= )(?! (?:for|that|to))|\batoms\b"
    r"|free fall|air resistance|thermal|diffus|crystal structure|radiation|equilibrium|\\mathrm\{~"
)
_ROUGH = re.compile(r"estimate|approximate|roughly|order of magnitude|about how")
_ROUNDED = re.compile(r"significant|nearest|decimal place|round|as an integer")
_UNIT_ASKED = re.compile(
    r"\b(?:in|many) (?:units of|\$?\\(?:mathrm|text|aa|mu)|\$?(?:[kmcnµμg]?(?:m|g|s|j|v|w|hz|pa|ev|l)|k|pc|amu|gyr)\b"
    r"|(?:kilo|centi|milli|nano|micro|mega|arc|square |cubic )?"
    r"(?:met(?:er|re)|second|gram|joule|volt|watt|newton|lit(?:er|re)|minute|hour|day|year|degree|radian|kelvin|celsius"
    r"|angstrom|micron|parsec|erg|hertz|farad|ohm|ampere|dollar|cent|mole|atom|bit|percent|feet|mile))"
)
_NO_DIMENSION = re.compile(
    r"ratio\b|probability|fraction of|magnitude of the (?:\w+ )?(?:cluster|star)|apparent magnitude"
)
_COUNT = re.compile(r"how many|number of|quantum number|coefficient of \$?\\mathrm|oxidation")


def is_measured(text: str, domain: str) -> bool:
    return bool(_SCIENCE.search(text) or _SCIENCE_DOMAIN.search(domain.lower()))


def is_count(number: str, question: str) -> bool:
    """Whether a small integer counts things, and so is exact even in a science problem."""
    asked = _COUNT.search(question) and not _UNIT_ASKED.search(question) and not _ROUGH.search(question)
    return bool(asked and re.fullmatch(r"-?\d{1,2}", number))


def measured_head(number: re.Match[str], subject: str, has_unit: bool, text: str, question: str) -> Head:
    """The finest rounding on which all values near the reference agree. `number` is a match of `SCIENTIFIC`."""
    if not (has_unit or _UNIT_ASKED.search(question) or _NO_DIMENSION.search(question)):
        raise Refused(NoHead.NO_UNIT)
    mantissa, exponent = number[1], int(number[2] or number[3] or 0)
    if abs(exponent) > _MAX_EXPONENT or len(mantissa) > 20:
        raise Refused(NoHead.TOO_LARGE)
    value = Fraction(mantissa) * Fraction(10) ** exponent
    if not value:
        raise Refused(NoHead.ROUNDED)
    tolerance = _TOLERANCE * (5 if _ROUGH.search(question) else 1)
    spread = abs(value) * tolerance + _last_place(mantissa, exponent, text) / 2
    leading = math.floor(math.log10(abs(value)))
    for scale in (1 - leading, -leading):
        low, high = ((value + sign * spread) * Fraction(10) ** scale for sign in (-1, 1))
        if round(low) == round(high):
            return nearest(value, scale, subject, "measured")
    raise Refused(NoHead.ROUNDED)


def _last_place(mantissa: str, exponent: int, text: str) -> Fraction:
    """The step to which the reference was rounded; nothing for a plain integer that nobody asked to round."""
    if "." in mantissa:
        return Fraction(10) ** (exponent - len(mantissa.partition(".")[2]))
    if exponent or _ROUNDED.search(text) or _ROUGH.search(text):
        return Fraction(10) ** (exponent + len(mantissa) - len(mantissa.rstrip("0")))
    return Fraction(0)
