"""The strict mode of exact arithmetic, for an answer from which a label will be computed.

It accepts fewer spellings than the reward does, and its exceptions say why it refuses one. Every value becomes a
plain sum of terms, from which a head can be computed.
"""

import re
from dataclasses import dataclass
from fractions import Fraction

from verl_composition.answers import exact
from verl_composition.answers.exact import Ambiguous, Polynomial, Powers, Symbolic, TooLarge, Undecided, Value

_MAX_NESTING = 30  # Levels of brackets. An answer beyond any of these limits is `TooLarge`, and gives no label.
_MAX_BITS = 8192  # Of a numerator or a denominator.
_MAX_TERMS = 24  # Terms of a sum.
_MAX_POWER = 64  # The largest power of anything but a rational number.
_MAX_COUNT = 500  # The largest argument of a factorial or a binomial coefficient.
_MIXED = re.compile(r"(?<![\w.^}])([0-9]+)(?: ?\\frac\{([0-9]+)\}\{([0-9]+)\}| ([0-9]+)/([0-9]+))")
_MIXED_OR_PRODUCT = re.compile(r"[0-9] ?\(\(?[0-9]+\)?/\(?[0-9]+\)")  # `18(1/2)`


@dataclass(frozen=True, slots=True)
class Exact:
    """A sum of terms, which equal spellings share."""

    terms: Polynomial

    @classmethod
    def of(cls, value: Fraction | int) -> "Exact":
        return cls(exact.constant(value)[0])

    @property
    def rational(self) -> Fraction | None:
        return None if self.terms.keys() - {exact.RATIONAL} else self.terms.get(exact.RATIONAL, Fraction(0))

    @property
    def is_real(self) -> bool:
        return not exact.has_variables(self.terms) and all(radicand > 0 for radicand, _ in self.terms)

    @property
    def real(self) -> "Exact":
        return Exact({term: value for term, value in self.terms.items() if term[0] > 0})

    @property
    def imaginary(self) -> "Exact":
        return Exact({(-radicand, powers): value for (radicand, powers), value in self.terms.items() if radicand < 0})

    def approximation(self) -> Fraction:
        """A real number, with each root and π taken to 40 places."""
        value = exact.approximate(self.terms, _MAX_POWER)
        if value is None:
            raise Symbolic
        return value

    def __add__(self, other: "Exact") -> "Exact":
        return Exact(_ALGEBRA.add((self.terms, exact.ONE), (other.terms, exact.ONE))[0])

    def __mul__(self, other: "Exact") -> "Exact":
        return Exact(_ALGEBRA.multiply((self.terms, exact.ONE), (other.terms, exact.ONE))[0])


def evaluate(text: str, variable: str = "") -> Exact:
    """The value of strictly normalised `text`, in which only the letter `variable` may be unknown."""
    if _MIXED_OR_PRODUCT.search(text):
        raise Ambiguous
    return Exact(_StrictParser(_MIXED.sub(_mixed_number, text), variable).whole()[0])


def _mixed_number(match: re.Match[str]) -> str:
    whole, top, bottom = map(int, filter(None, match.groups()))
    if top >= bottom:
        raise Ambiguous
    return f"({whole}+{top}/{bottom})"


def _capped(value: Value) -> Value:
    if len(value[0]) > _MAX_TERMS or any(
        exact.bits(coefficient) > _MAX_BITS
        or abs(radicand) > exact.MAX_RADICAND
        or any(abs(power) > _MAX_POWER for _, power in powers)
        for (radicand, powers), coefficient in value[0].items()
    ):
        raise TooLarge
    return value


class _StrictAlgebra(exact.Algebra):
    def spend(self, cost: int) -> None:
        """The size of each result is capped instead, so that a refusal does not depend on the spelling."""

    def count(self, value: Value, limit: int) -> int:
        return super().count(value, _MAX_COUNT)

    def accumulate(self, total: Polynomial, term: tuple[int, Powers], coefficient: Fraction) -> None:
        super().accumulate(total, (term[0], tuple(power for power in term[1] if power[1])), coefficient)

    def add(self, a: Value, b: Value) -> Value:
        return _capped(super().add(a, b))

    def multiply(self, a: Value, b: Value) -> Value:
        return _capped(super().multiply(a, b))

    def invert(self, a: Value) -> Value:
        if exact.has_variables(a[0]):
            raise Symbolic
        match list(a[0].items()):
            case [((radicand, powers), value)]:
                return {(radicand, tuple((symbol, -n) for symbol, n in powers)): 1 / (value * radicand)}, exact.ONE
            case [((_, ()) as first, left), ((_, ()) as second, right)]:
                conjugate = {first: left, second: -right}, exact.ONE
                return self.multiply(conjugate, self.invert(self.multiply(a, conjugate)))
        raise Undecided

    def power(self, base: Value, exponent: Fraction) -> Value:
        if exponent.denominator == 1 and exponent > _MAX_POWER and base[0].keys() - {exact.RATIONAL}:
            raise TooLarge
        return super().power(base, exponent)


_ALGEBRA = _StrictAlgebra()


class _StrictParser(_StrictAlgebra, exact.FormulaParser):
    def __init__(self, text: str, variable: str) -> None:
        super().__init__(text)
        self._variable, self._depth = variable, 0

    def _at_factor(self) -> bool:
        if self._tokens[-1][:1].isdigit():
            raise Ambiguous
        return self._tokens[-1] not in ("", "+", "-", "*", "/", ")", "}", "]")

    def _signed(self) -> Value:
        if {*self._tokens[-2:]} <= {"+", "-"}:
            raise Undecided
        return super()._signed()

    def _argument(self) -> Value:
        # Unlike TeX, people mean 1024 by `2^10`.
        return self._atom()

    def _atom(self) -> Value:
        token = self._tokens[-1]
        if token[:1].isalpha() and token[0] not in ("i", self._variable):
            raise Symbolic
        if "_" in token or (token[:1] == "\\" and token not in ("\\frac", "\\binom", "\\sqrt", "\\pi")):
            raise Undecided
        self._depth += 1
        if self._depth > _MAX_NESTING:
            raise TooLarge
        value = super()._atom()
        self._depth -= 1
        return value
