"""Reads one LaTeX expression into an exact value, by recursive descent. Nothing is executed."""

import math
import re
from fractions import Fraction

from verl_compose.rules.heads.exact import Basis, Exact
from verl_compose.rules.limits import MAX_NESTING
from verl_compose.rules.reasons import NoHead, Refused

_TOKEN = re.compile(r"\\[A-Za-z]+|[0-9]*\.[0-9]+|[0-9]+|\S")
_MIXED = re.compile(r"(?<![\w.^}])([0-9]+)(?: ?\\frac ?(\{[0-9]+\}|[0-9]) ?(\{[0-9]+\}|[0-9])| ([0-9]+)/([0-9]+))")
_CLOSER = {"(": ")", "{": "}", "[": "]"}
_ENDS_PRODUCT = frozenset(("", "+", "-", ")", "}", "]"))
_CONSTANTS = {"\\pi": Basis(pi=1), "i": Basis(radicand=-1)}
_MAX_FACTORIAL = 500


def evaluate(text: str, variable: str = "") -> Exact:
    """The value of `text`, in which only the letter `variable` may stand for something unknown."""
    parser = _Parser(_MIXED.sub(_mixed_number, text), variable)
    value = parser.sum()
    if parser.peek():
        raise Refused(NoHead.UNREADABLE)
    return value


def _mixed_number(match: re.Match[str]) -> str:
    top, bottom = (int(part.strip("{}")) for part in match.groups()[1:] if part)
    if top >= bottom:
        raise Refused(NoHead.AMBIGUOUS)
    return f"({match[1]}+{top}/{bottom})"


class _Parser:
    def __init__(self, text: str, variable: str) -> None:
        self.tokens: list[str] = _TOKEN.findall(text)[::-1]
        self.variable = variable
        self.depth = 0

    def peek(self) -> str:
        return self.tokens[-1] if self.tokens else ""

    def take(self) -> str:
        return self.tokens.pop() if self.tokens else ""

    def sum(self) -> Exact:
        value = self.product()
        while self.peek() in ("+", "-"):
            value += self.product()
        return value

    def product(self) -> Exact:
        value, divided = self.signed(), False
        while (token := self.peek()) not in _ENDS_PRODUCT:
            if token in ("\\cdot", "\\times", "*", "/"):
                self.take()
                divided = token == "/"
                value *= self.signed().inverse() if divided else self.signed()
            elif divided or token[-1].isdigit():
                # `1/2\pi` has two readings, and `2 3` has none.
                raise Refused(NoHead.AMBIGUOUS)
            else:
                value *= self.power()
        return value

    def signed(self) -> Exact:
        sign = self.take() if self.peek() in ("+", "-") else "+"
        return -self.power() if sign == "-" else self.power()

    def power(self) -> Exact:
        value = self.atom()
        if self.peek() == "!":
            self.take()
            value = Exact.of(math.factorial(_small_natural(value)))
        if self.peek() == "^":
            self.take()
            # Unlike TeX, people mean 1024 by `2^10`.
            value = value.power(self.atom())
        return value

    def argument(self) -> Exact:
        """A command's argument, which without braces is one character: `\\frac34`."""
        if len(self.peek()) > 1 and self.peek().isdigit():
            digits = self.take()
            self.tokens += [digits[1:], digits[0]]
        return self.atom()

    def atom(self) -> Exact:
        self.depth += 1
        if self.depth > MAX_NESTING:
            raise Refused(NoHead.TOO_LARGE)
        value = self.read(self.take())
        self.depth -= 1
        return value

    def read(self, token: str) -> Exact:
        if token.isascii() and token[-1:].isdigit():
            return Exact.of(Fraction(token))
        if token in _CLOSER:
            value = self.sum()
            if self.take() != _CLOSER[token]:
                raise Refused(NoHead.UNREADABLE)
            return value
        if token == "\\frac":
            return self.argument() * self.argument().inverse()
        if token == "\\binom":
            return Exact.of(math.comb(_small_natural(self.argument()), _small_natural(self.argument())))
        if token == "\\sqrt" and self.peek() != "[":
            return self.atom().sqrt()
        if token in _CONSTANTS:
            return Exact.of(1, _CONSTANTS[token])
        if token and token == self.variable:
            return Exact.of(1, Basis(degree=1))
        raise Refused(NoHead.SYMBOLIC if token.isalpha() else NoHead.UNREADABLE)


def _small_natural(value: Exact) -> int:
    number = value.rational
    if number is None or number.denominator != 1 or number < 0:
        raise Refused(NoHead.SYMBOLIC if value.has_variable else NoHead.UNREADABLE)
    if number > _MAX_FACTORIAL:
        raise Refused(NoHead.TOO_LARGE)
    return int(number)
