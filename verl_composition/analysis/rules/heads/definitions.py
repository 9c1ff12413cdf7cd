"""Defines an integer from a real number, in words. A definition depends on the value and never on its spelling."""

from fractions import Fraction

from verl_composition.analysis.rules.refusals import MAX_VALUE, NoHead, NoHeadError
from verl_composition.answers.strict import Exact
from verl_composition.chains.types import Head

# Above this value, a link's offset would reveal most of a head's digits, so a remainder is offered as a second head.
_LARGE = 1000
# The divisor for that remainder: a prime, so that the remainder depends on every digit.
_MODULUS = 97
# A value must be this far from a rounding tie, because a solver knows roots and pi to only a few digits.
_ROUNDING_MARGIN = Fraction(1, 20)
_LOWEST_TERMS = "is written as a fraction in lowest terms with a positive denominator"


def define(value: Exact, subject: str, kind: str = "") -> list[Head]:
    """Heads for the real number `value`, which the noun phrase `subject` names. A `kind` replaces the default."""
    if not value.is_real:
        raise NoHeadError(NoHead.SYMBOLIC)
    rational = value.rational
    if rational is None:
        return _irrational(value, subject, kind)
    if rational.denominator == 1:
        return _integer(rational.numerator, subject, kind or "integer")
    top, bottom, kind = rational.numerator, rational.denominator, kind or "fraction"
    return [
        Head(top + bottom, f"the sum of the numerator and the denominator when {subject} {_LOWEST_TERMS}", kind),
        Head(top + 2 * bottom, f"the numerator plus twice the denominator when {subject} {_LOWEST_TERMS}", kind),
    ]


def simplest(choices: dict[str, Exact], kind: str) -> list[Head]:
    """Return one Head for each phrase and its value in `choices`, those with rational values first."""
    subjects = sorted(choices, key=lambda subject: choices[subject].rational is None)
    return [head for subject in subjects for head in define(choices[subject], subject, kind)[:1]]


def nearest(value: Fraction, exponent: int, subject: str, kind: str) -> Head:
    """The Head that rounds `value` times ten to the `exponent`."""
    factor = 10 ** abs(exponent) if abs(exponent) <= 4 else f"10^{abs(exponent)}"
    if exponent > 0:
        subject = f"{factor} times {subject}"
    elif exponent < 0:
        subject = f"the result of dividing {subject} by {factor}"
    return Head(round(value * Fraction(10) ** exponent), f"the integer nearest to {subject}", kind)


def _integer(value: int, subject: str, kind: str) -> list[Head]:
    heads = [Head(value, subject, kind)]
    if value > _LARGE:
        heads.append(Head(value % _MODULUS, f"the remainder when {subject} is divided by {_MODULUS}", "remainder"))
    return heads


def _irrational(value: Exact, subject: str, kind: str) -> list[Head]:
    heads = []
    if len(value.terms) == 1:
        [((radicand, powers), coefficient)] = value.terms.items()
        square = coefficient**2 * radicand
        if (radicand, powers) == (1, (("\\pi", 1),)):
            heads += define(Exact.of(coefficient), f"the result of dividing {subject} by pi", kind or "pi")
        elif not powers:
            heads += define(Exact.of(square), f"the square of {subject}", kind or "radical")[:1]
    if any(abs(coefficient) > MAX_VALUE for coefficient in value.terms.values()):
        return heads
    approximation = value.approximation()
    for exponent in range(4):
        scaled = approximation * 10**exponent
        if abs(scaled) >= 10 and abs(scaled % 1 - Fraction(1, 2)) >= _ROUNDING_MARGIN:
            return [*heads, nearest(approximation, exponent, subject, kind or "irrational")]
    return heads
