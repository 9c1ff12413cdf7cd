"""Exact arithmetic for the common answers, without sympy.

A value is a quotient of polynomials in variables, π and e, whose coefficients are rationals times the square root of
a square-free integer (negative for imaginary numbers). Such terms are linearly independent, so comparing coefficients
proves two values unequal as surely as it proves them equal. Anything else, or anything large, is `Undecided`.
"""

import math
import re
from fractions import Fraction
from functools import lru_cache

from verl_composition.answers.latex import GREEK

Powers = tuple[tuple[str, int], ...]
Polynomial = dict[tuple[int, Powers], Fraction]
"""(radicand, powers of symbols) -> coefficient, which is never 0."""
Value = tuple[Polynomial, Polynomial]

_MAX_BITS = 12_000  # The largest numerator or denominator. Anything larger goes to a worker that can be killed.
MAX_RADICAND = 10**8  # The largest number under a root. It is factored by trial division.
_MAX_EXPONENT = 10**4  # The largest power that is multiplied out.
_BUDGET = 4000
"""The work allowed for one expression, in small multiplications. It amounts to some milliseconds."""

RATIONAL = (1, ())
ONE: Polynomial = {RATIONAL: Fraction(1)}
_CONSTANTS = {
    "\\pi": Fraction("3.1415926535897932384626433832795028841972"),
    "e": Fraction("2.7182818284590452353602874713526624977572"),
}
_TOKEN = re.compile(rf"\d+(?:\.\d+)?|(?:\\(?:{GREEK})(?![A-Za-z])|[A-Za-z])(?:_\w|_\{{\w+\}})?|\\[A-Za-z]+|!!|\S")
_SYMBOL = re.compile(rf"(?:\\(?:pi|{GREEK})|[A-Za-z])(?:_.+)?")
_FRACTION = re.compile(r"(-?)\\frac\{([0-9]{1,30})\}\{([1-9][0-9]{0,30})\}")
_DERIVATIVE = re.compile(r"\\frac\{ ?d.*?\}\{ ?d ?[A-Za-z\\]")
"""The d of a derivative must not cancel like a factor."""
_CLOSING = {"(": ")", "{": "}", "[": "]"}


class Undecided(Exception):
    """Exact arithmetic cannot decide this, so it needs the symbolic engine. The subclasses say why."""


class TooLarge(Undecided):
    """A size is beyond its limit."""


class Symbolic(Undecided):
    """A variable stands where a number is needed."""


class Ambiguous(Undecided):
    """The text has two readings, as `1/2x` has."""


def same(a: str, b: str) -> bool:
    (a_top, a_bottom), (b_top, b_bottom) = value_of(a), value_of(b)
    if a_bottom == b_bottom:
        return a_top == b_top
    algebra = Algebra()
    return algebra.times(a_top, b_bottom) == algebra.times(b_top, a_bottom)


def number(text: str) -> Fraction | None:
    """The value of a real constant: exact if it is rational, otherwise to 20 digits or more."""
    top, bottom = map(_approximate_safely, value_of(text))
    return None if top is None or not bottom else top / bottom


def factor_sign(a: str, b: str) -> int:
    """The sign of the constant c with a = c·b, or 0 if there is none or there are no variables."""
    (a_top, a_bottom), (b_top, b_bottom) = value_of(a), value_of(b)
    if a_bottom != ONE or b_bottom != ONE:
        raise Undecided
    leading = max((_variables(powers) for _, powers in a_top), default=())
    a_lead, b_lead = _coefficient(a_top, leading), _coefficient(b_top, leading)
    algebra = Algebra()
    if not leading or not b_lead or algebra.times(a_top, b_lead) != algebra.times(b_top, a_lead):
        return 0
    first, second = _approximate_safely(a_lead), _approximate_safely(b_lead)
    if not first or not second:
        raise Undecided
    return 1 if first * second > 0 else -1


def canonical(text: str) -> str:
    """A spelling shared by equal polynomials."""
    top, bottom = value_of(text)
    if bottom != ONE:
        raise Undecided
    terms = [
        f"{coefficient}{f'√{radicand}' if radicand != 1 else ''}{''.join(f' {s}^{n}' for s, n in powers)}"
        for (radicand, powers), coefficient in sorted(top.items())
    ]
    return " + ".join(terms) or "0"


def value_of(text: str) -> Value:
    value = _parse(text)
    if value is None:
        raise Undecided
    return value


@lru_cache(maxsize=1 << 13)
def _parse(text: str) -> Value | None:
    if fraction := _FRACTION.fullmatch(text):
        return constant(Fraction(int(fraction[1] + fraction[2]), int(fraction[3])))
    if _DERIVATIVE.search(text):
        return None
    try:
        return FormulaParser(text).whole()
    except Undecided:
        return None


def constant(value: Fraction | int) -> Value:
    return ({RATIONAL: Fraction(value)} if value else {}), ONE


def _rational(value: Value) -> Fraction:
    top, bottom = value
    if bottom != ONE or top.keys() - {RATIONAL}:
        raise Symbolic if has_variables(top) else Undecided
    return top.get(RATIONAL, Fraction(0))


def bits(value: Fraction) -> int:
    return max(value.numerator.bit_length(), value.denominator.bit_length())


def _variables(powers: Powers) -> Powers:
    return tuple(power for power in powers if power[0] not in _CONSTANTS)


def has_variables(polynomial: Polynomial) -> bool:
    return any(_variables(powers) for _, powers in polynomial)


def _coefficient(polynomial: Polynomial, variables: Powers) -> Polynomial:
    return {
        (radicand, tuple(power for power in powers if power[0] in _CONSTANTS)): coefficient
        for (radicand, powers), coefficient in polynomial.items()
        if _variables(powers) == variables
    }


def approximate(polynomial: Polynomial, max_power: int = 12) -> Fraction | None:
    total = Fraction(0)
    for (radicand, powers), term in polynomial.items():
        if radicand < 0 or _variables(powers):
            return None
        if radicand > 1:
            term *= Fraction(math.isqrt(radicand * 10**80), 10**40)
        for symbol, power in powers:
            if power > max_power:
                raise Undecided
            term *= _CONSTANTS[symbol] ** power
        total += term
    return total


def _approximate_safely(polynomial: Polynomial) -> Fraction | None:
    """Like `approximate`, but raises if the terms cancel so far that the remaining digits may all be wrong."""
    total = approximate(polynomial)
    if total is not None and len(polynomial) > 1:
        size = approximate({term: abs(coefficient) for term, coefficient in polynomial.items()})
        if size and abs(total) * 10**18 < size:
            raise Undecided
    return total


class Algebra:
    """Arithmetic on values. It raises `Undecided` once its operations have used up the budget of work."""

    def __init__(self) -> None:
        self._budget = _BUDGET

    def spend(self, cost: int) -> None:
        self._budget -= cost
        if self._budget < 0:
            raise Undecided

    def count(self, value: Value, limit: int) -> int:
        count = _rational(value)
        if count.denominator != 1 or count < 0:
            raise Undecided
        if count > limit:
            raise TooLarge
        return count.numerator

    def accumulate(self, total: Polynomial, term: tuple[int, Powers], coefficient: Fraction) -> None:
        if term in total:
            coefficient += total.pop(term)
        size = bits(coefficient)
        if size > _MAX_BITS:
            raise TooLarge
        self.spend(1 + len(term[1]) // 2 + size // 128)
        if coefficient:
            total[term] = coefficient

    def times(self, a: Polynomial, b: Polynomial) -> Polynomial:
        if a is ONE or b is ONE:
            return b if a is ONE else a
        product: Polynomial = {}
        for (a_root, a_powers), a_coefficient in a.items():
            for (b_root, b_powers), b_coefficient in b.items():
                common = math.gcd(a_root, b_root) * (-1 if a_root < 0 and b_root < 0 else 1)
                powers = dict(a_powers)
                for symbol, power in b_powers:
                    powers[symbol] = powers.get(symbol, 0) + power
                    if powers[symbol] > _MAX_EXPONENT:
                        raise Undecided
                term = (a_root * b_root // common**2, tuple(sorted(powers.items())))
                self.accumulate(product, term, a_coefficient * b_coefficient * common)
        return product

    def add(self, a: Value, b: Value) -> Value:
        if a[1] == b[1]:
            total, more, bottom = dict(a[0]), b[0], a[1]
        else:
            total, more, bottom = dict(self.times(a[0], b[1])), self.times(b[0], a[1]), self.times(a[1], b[1])
        for term, coefficient in more.items():
            self.accumulate(total, term, coefficient)
        return total, bottom

    def negate(self, a: Value) -> Value:
        self.spend(len(a[0]))
        return {term: -coefficient for term, coefficient in a[0].items()}, a[1]

    def multiply(self, a: Value, b: Value) -> Value:
        return self.times(a[0], b[0]), self.times(a[1], b[1])

    def invert(self, a: Value) -> Value:
        top, bottom = a
        if not top:
            raise Undecided
        (radicand, powers), coefficient = next(iter(top.items()))
        if len(top) > 1 or powers:
            return bottom, top
        return self.times(bottom, {(radicand, ()): 1 / (coefficient * radicand)}), ONE

    def power(self, base: Value, exponent: Fraction) -> Value:
        if exponent.denominator == 2:
            base = self.square_root(base)
        count = abs(exponent.numerator)
        if exponent.denominator > 2 or not (count or base[0]):
            raise Undecided
        if count > _MAX_EXPONENT:
            raise TooLarge
        square, result = self.invert(base) if exponent < 0 else base, (ONE, ONE)
        while count:
            if count & 1:
                result = self.multiply(result, square)
            if count := count >> 1:
                square = self.multiply(square, square)
        return result

    def square_root(self, a: Value) -> Value:
        value = _rational(a)
        inside, outside = abs(value.numerator * value.denominator), Fraction(1, value.denominator)
        if not inside:
            return a
        if inside > MAX_RADICAND:
            raise TooLarge
        self.spend(math.isqrt(inside) // 32)
        for factor in range(2, math.isqrt(inside) + 1):
            while inside % (factor * factor) == 0:
                inside, outside = inside // (factor * factor), outside * factor
        return {(inside if value > 0 else -inside, ()): outside}, ONE


class FormulaParser(Algebra):
    """Recursive descent over normalised LaTeX. The caller limits its length and depth."""

    def __init__(self, text: str) -> None:
        super().__init__()
        self._tokens = ["", *reversed(_TOKEN.findall(text))]

    def whole(self) -> Value:
        value = self._sum()
        if self._tokens != [""]:
            raise Undecided
        return value

    def _take(self, *choices: str) -> str:
        return self._tokens.pop() if self._tokens[-1] in choices else ""

    def _sum(self) -> Value:
        value = self._product()
        while self._tokens[-1] in ("+", "-"):
            value = self.add(value, self._product())
        return value

    def _product(self) -> Value:
        value = self._signed()
        while True:
            operator = self._take("*", "/")
            if operator == "*":
                value = self.multiply(value, self._signed())
            elif operator == "/":
                value = self.multiply(value, self.invert(self._signed()))
                if self._at_factor():
                    raise Ambiguous
            elif self._at_factor():
                value = self.multiply(value, self._factor())
            else:
                return value

    def _at_factor(self) -> bool:
        token = self._tokens[-1]
        return token in _CLOSING or token[:1].isalpha() or token.startswith("\\")

    def _signed(self) -> Value:
        negative = False
        while sign := self._take("+", "-"):
            negative ^= sign == "-"
        value = self._factor()
        return self.negate(value) if negative else value

    def _factor(self) -> Value:
        value = self._atom()
        if self._take("!"):
            count = self.count(value, 1000)
            self.spend(count // 8)
            value = constant(math.factorial(count))
        if self._take("^"):
            value = self.power(value, _rational(self._argument()))
        return value

    def _argument(self) -> Value:
        return self._group("{")

    def _group(self, opening: str) -> Value:
        if not self._take(opening):
            raise Undecided
        value = self._sum()
        if not self._take(_CLOSING[opening]):
            raise Undecided
        return value

    def _atom(self) -> Value:
        token = self._tokens[-1]
        if token in _CLOSING:
            return self._group(token)
        if not token or not token.isascii():
            raise Undecided
        self._tokens.pop()
        if token[0].isdigit():
            return constant(Fraction(token) if "." in token else int(token))
        if token == "\\frac":
            return self.multiply(self._group("{"), self.invert(self._group("{")))
        if token == "\\sqrt" and self._tokens[-1] != "[":
            return self.square_root(self._argument())
        if token == "\\binom":
            total, chosen = self.count(self._group("{"), 4000), self.count(self._group("{"), 4000)
            self.spend(total // 8)
            return constant(math.comb(total, chosen))
        if token == "i":
            return {(-1, ()): Fraction(1)}, ONE
        if token in ("f", "g", "\\Gamma") and self._tokens[-1] == "(":
            raise Symbolic
        if not _SYMBOL.fullmatch(token):
            raise Undecided
        return {(1, ((token.replace("{", "").replace("}", ""), 1),)): Fraction(1)}, ONE
