"""Signs that the rest of a problem gives a number away, or that it is the first value that anyone would try."""

import re

from verl_composition.analysis.rules.sites.context import EndsWith, ProblemContext
from verl_composition.analysis.rules.sites.derived import PERCENT
from verl_composition.analysis.rules.sites.names import is_customary
from verl_composition.analysis.rules.sites.tokens import Literal

_MODULUS = EndsWith(r"(?:divided by|mod|modulo|base|\\lfloor)[- ]?")
_PI_OVER = EndsWith(r"(?:\\pi|π) ?(?:\}\{|/ ?)")
_LENGTH_OF_A_NUMERAL = re.compile(r"(?: [a-z]+)?[- ]digit| ?位")
_DIGIT_BEFORE = EndsWith(r"(?:\.\.\.|dots),? ?|digits? (?:\d,? ){0,8}(?:and |or )?|divisible by ", 40)
ANGLE = re.compile(r" ?(?:\^ ?\\circ|°|度|-? ?degree)")
_RESTATED = EndsWith(r"\b(?:the|these|those|all|both|his|her|their|its|other|remaining|any|following) ")
_LIST_FOLLOWS = re.compile(r"(?: [a-z]+){1,4} ?[:(]|(?: [a-z]+){1,3},? (?:named|called|[a-z], ?[a-z]\b)")
_NAMES_FOLLOW = re.compile(r"\$?(?: [a-z]+){1,3},? [-–—]? ?[A-Z][a-z]+(?:, | and )[A-Z]")
_NOT_THINGS = re.compile(r" (?:times|more|less|fewer|hour|minute|day|week|year)|-")
_TOP_BEFORE = EndsWith(r"(?<!\d)[1-4](?: ?/ ?|\}\{)|frac ?[1-4]")
_COUNTED_FROM_ZERO = re.compile(r"(?<![\d.,])0\$? ?(?:th\b|to |through |\\le)")
_DENOMINATOR = re.compile(r"/(\d\d?)\b|\}?\{?(\d)\}?(?!\d)")


def is_given_away(literal: Literal, value: int, context: ProblemContext) -> bool:
    return (
        _is_implied_by_a_word(literal, value, context)
        or _is_listed(literal, value, context)
        or _ends_a_range(value, context)
    )


def is_usual(literal: Literal, value: int, context: ProblemContext) -> bool:
    before, after = literal.before, literal.after
    if before.endswith(" an ") or is_customary(literal, context):
        return True
    if literal.command == "^":
        # The exponents of a polynomial fall in steps, and those of i repeat.
        base = context.text[literal.inside[-1].position - 1]
        return value == 3 or (base.isalpha() and value <= 5) or base == "i"
    if value in (10, 100, 1000, 10000, 100000) and (_MODULUS(before) or literal.command == "log_"):
        return True
    if ANGLE.match(after) and value in (30, 45, 60, 90, 120, 180, 360):
        return True
    return (
        (value == 3 and literal.command == "sqrt" and literal.right[:1] in "}$ ")
        or (value in (3, 4, 6) and _PI_OVER(literal.left))
        or (value <= 6 and bool(_LENGTH_OF_A_NUMERAL.match(after)))
        or (value in (99, 999, 9999) and context.about_digits)
        or (value <= 4 and before.endswith("degree "))
        or (value == 6 and bool(context.words & {"die", "dice"}))
        or (value <= 11 and "digit" in context.words and _is_a_digit_or_its_test(literal))
        or (value in (100, 1000) and before.endswith("less than "))
        or (value == 10 and after.startswith("^"))
        or (value == 100 and bool(PERCENT.match(after)))
        or (value in (180, 360) and ("circ" in context.words or "degree" in context.words))
        or _is_in_small_fraction(literal, value)
    )


def _is_a_digit_or_its_test(literal: Literal) -> bool:
    """A single digit is easy to guess, and so is a test of divisibility, which is mostly for 3, 9 or 11."""
    return _DIGIT_BEFORE(literal.before) or literal.after.startswith((" as a digit", " as one of"))


def _is_implied_by_a_word(literal: Literal, value: int, context: ProblemContext) -> bool:
    """Recognise "the Y sides of a hexagon". That a triangle has a side of 3 is a coincidence."""
    return value in context.implied and (value > 4 or literal.is_word or literal.counts_things)


def _is_listed(literal: Literal, value: int, context: ProblemContext) -> bool:
    """Recognise "the three boys", or "4 friends, Al, Bo, Cy and Di"."""
    if value > 10 or not literal.counts_things or _NOT_THINGS.match(literal.after):
        return False
    if (literal.is_word or value <= 5) and _RESTATED(literal.before):
        return True
    return (
        bool(_LIST_FOLLOWS.match(literal.after) or _NAMES_FOLLOW.match(literal.right)) or value in context.list_lengths
    )


def _ends_a_range(value: int, context: ProblemContext) -> bool:
    """Recognise "modulo Y, from 0 to 34", or 2014 beside 2015."""
    if value > 9 and value - 1 in context.counts and _COUNTED_FROM_ZERO.search(context.text):
        return True
    if value - 1 not in context.counts and value + 1 not in context.counts:
        return False
    return value > 100 or (value > 4 and 0 in context.counts and bool(context.words & {"mod", "pmod", "modulo"}))


def _is_in_small_fraction(literal: Literal, value: int) -> bool:
    """Few values make `Y/4 of the cake` a proper fraction in lowest terms."""
    if value > 5:
        return False
    if (literal.right.startswith("/") or literal.command.endswith("frac")) and (
        below := _DENOMINATOR.match(literal.right)
    ):
        return value < int(below[1] or below[2]) <= 6
    return _TOP_BEFORE(literal.left) and (value == 4 or not literal.in_math)
