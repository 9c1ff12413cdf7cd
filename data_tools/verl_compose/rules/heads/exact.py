"""Exact arithmetic on sums of terms `fraction * sqrt(radicand) * pi**k * variable**n`, with caps on every step.

The form is canonical, so equivalent spellings of an answer give equal values. A negative radicand holds `i`.
"""

import math
from dataclasses import dataclass
from fractions import Fraction
from typing import NamedTuple

from verl_compose.rules.reasons import NoHead, Refused

_MAX_BITS = 8192
_MAX_TERMS = 24
_MAX_POWER = 64
_MAX_RADICAND = 10**8
_PRECISION = 10**40
_PI = Fraction(31415926535897932384626433832795028841971, _PRECISION)


class Basis(NamedTuple):
    radicand: int = 1
    """Free of squares."""
    pi: int = 0
    degree: int = 0


@dataclass(frozen=True, slots=True)
class Exact:
    terms: dict[Basis, Fraction]

    @classmethod
    def of(cls, value: Fraction | int, basis: Basis | None = None) -> "Exact":
        return _checked({basis or Basis(): Fraction(value)})

    @property
    def rational(self) -> Fraction | None:
        if any(basis != Basis() for basis in self.terms):
            return None
        return self.terms.get(Basis(), Fraction(0))

    @property
    def has_variable(self) -> bool:
        return any(basis.degree for basis in self.terms)

    @property
    def is_real(self) -> bool:
        return not self.has_variable and all(basis.radicand > 0 for basis in self.terms)

    @property
    def real(self) -> "Exact":
        return Exact({basis: value for basis, value in self.terms.items() if basis.radicand > 0})

    @property
    def imaginary(self) -> "Exact":
        return Exact({b._replace(radicand=-b.radicand): value for b, value in self.terms.items() if b.radicand < 0})

    def approximation(self) -> Fraction:
        """A real number, with each root and pi taken to 40 places."""
        total = Fraction(0)
        for basis, value in self.terms.items():
            total += value * Fraction(math.isqrt(basis.radicand * _PRECISION**2), _PRECISION) * _PI**basis.pi
        return total

    def __add__(self, other: "Exact") -> "Exact":
        terms = dict(self.terms)
        for basis, value in other.terms.items():
            terms[basis] = terms.get(basis, 0) + value
        return _checked(terms)

    def __neg__(self) -> "Exact":
        return Exact({basis: -value for basis, value in self.terms.items()})

    def __mul__(self, other: "Exact") -> "Exact":
        terms: dict[Basis, Fraction] = {}
        for a, left in self.terms.items():
            for b, right in other.terms.items():
                shared = math.gcd(a.radicand, b.radicand)
                basis = Basis(a.radicand * b.radicand // shared**2, a.pi + b.pi, a.degree + b.degree)
                sign = -1 if a.radicand < 0 and b.radicand < 0 else 1
                terms[basis] = terms.get(basis, 0) + sign * shared * left * right
        return _checked(terms)

    def inverse(self) -> "Exact":
        if self.has_variable:
            raise Refused(NoHead.SYMBOLIC)
        if len(self.terms) == 1:
            [(basis, value)] = self.terms.items()
            return Exact.of(1 / (value * basis.radicand), basis._replace(pi=-basis.pi))
        if len(self.terms) == 2 and not any(basis.pi for basis in self.terms):
            (a, left), (b, right) = self.terms.items()
            conjugate = Exact({a: left, b: -right})
            return conjugate * (self * conjugate).inverse()
        raise Refused(NoHead.UNREADABLE)

    def power(self, exponent: "Exact") -> "Exact":
        fraction = exponent.rational
        if fraction is None or fraction.denominator > 2:
            raise Refused(NoHead.SYMBOLIC if exponent.has_variable else NoHead.UNREADABLE)
        base = self if fraction.denominator == 1 else self.sqrt()
        base = base.inverse() if fraction < 0 else base
        count, rational = abs(fraction.numerator), base.rational
        if rational is not None:
            if (_bits(rational) - 1) * count > _MAX_BITS or count > _MAX_BITS:
                raise Refused(NoHead.TOO_LARGE)
            return Exact.of(rational**count)
        if count > _MAX_POWER:
            raise Refused(NoHead.TOO_LARGE)
        result = Exact.of(1)
        for _ in range(count):
            result *= base
        return result

    def sqrt(self) -> "Exact":
        value = self.rational
        if value is None:
            raise Refused(NoHead.SYMBOLIC if self.has_variable else NoHead.UNREADABLE)
        radicand, outside = value.numerator * value.denominator, 1
        if abs(radicand) > _MAX_RADICAND:
            raise Refused(NoHead.TOO_LARGE)
        for factor in range(2, math.isqrt(abs(radicand)) + 1):
            while radicand % (factor * factor) == 0:
                radicand //= factor * factor
                outside *= factor
        return Exact.of(Fraction(outside, value.denominator), Basis(radicand)) if radicand else self


def total(values: list[Exact]) -> Exact:
    return sum(values, Exact({}))


def _bits(value: Fraction) -> int:
    return max(value.numerator.bit_length(), value.denominator.bit_length())


def _checked(terms: dict[Basis, Fraction]) -> Exact:
    terms = {basis: value for basis, value in terms.items() if value}
    if len(terms) > _MAX_TERMS or any(
        _bits(value) > _MAX_BITS or abs(basis.radicand) > _MAX_RADICAND or max(abs(basis.pi), basis.degree) > _MAX_POWER
        for basis, value in terms.items()
    ):
        raise Refused(NoHead.TOO_LARGE)
    return Exact(terms)
