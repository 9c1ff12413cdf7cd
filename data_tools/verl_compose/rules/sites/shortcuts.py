"""Signs that the rest of a problem gives a number away, or that it is the first value that anyone would try."""

import re

from verl_compose.rules.sites.context import Context, Ending
from verl_compose.rules.sites.names import is_customary
from verl_compose.rules.sites.tokens import Literal

_MODULUS = Ending(r"(?:divided by|mod|modulo|base|\\lfloor)[- ]?")
_TRIGONOMETRY = Ending(r"\\(?:sin|cos|tan|cot|sec|csc) ?\(?-?")
_DIGIT_BEFORE = Ending(r"(?:\.\.\.|dots),? ?|digits? (?:\d,? ){0,8}(?:and |or )?|divisible by ", 40)
_ANGLE = re.compile(r" ?(?:\^ ?\\circ|°|-? ?degree)")
_PERCENT = re.compile(r" ?(?:%|percent)")
_RESTATED = Ending(r"\b(?:the|these|those|all|both|his|her|their|its|other|remaining|any|following) ")
_LIST_FOLLOWS = re.compile(r"(?: [a-z]+){1,4} ?[:(]|(?: [a-z]+){1,3},? (?:named|called|[a-z], ?[a-z]\b)")
_NAMES_FOLLOW = re.compile(r"\$?(?: [a-z]+){1,3},? [-–—]? ?[A-Z][a-z]+(?:, | and )[A-Z]")
_NOT_THINGS = re.compile(r" (?:times|more|less|fewer|hour|minute|day|week|year)|-")
_DENOMINATOR = re.compile(r"/(\d\d?)\b|\}?\{?(\d)\}?(?!\d)")
_NEAR = 24
"""Characters between two members of a progression."""


def is_given_away(literal: Literal, value: int, context: Context) -> bool:
    return (
        _is_implied_by_a_word(literal, value, context)
        or _is_listed(literal, value, context)
        or _ends_a_range(value, context)
        or _is_part_of_a_total(literal, context)
        or _is_in_right_triangle(value, context)
        or _is_in_progression(literal, context)
    )


def is_usual(literal: Literal, value: int, context: Context) -> bool:
    before, after = literal.before, literal.after
    if value <= 2 or before.endswith(" an ") or is_customary(literal, context):
        return True
    if literal.owner == "^":
        # The exponents of a polynomial fall in steps, and those of i repeat.
        base = context.text[literal.inside[-1].position - 1]
        return value <= 3 or (base.isalpha() and value <= 5) or base == "i"
    if value in (10, 100, 1000, 10000, 100000) and (_MODULUS(before) or literal.owner == "log_"):
        return True
    if _ANGLE.match(after) and (value in (90, 180, 360) or (value in (30, 45, 60, 120) and not _TRIGONOMETRY(before))):
        return True
    return (
        (value == 3 and literal.owner == "sqrt" and literal.right[:1] in "}$ ")
        or (value == 6 and bool(context.words & {"die", "dice"}))
        or (value <= 11 and "digit" in context.words and _is_a_digit_or_its_test(literal))
        or (value in (100, 1000) and before.endswith("less than "))
        or (value == 10 and after.startswith("^"))
        or (value == 100 and bool(_PERCENT.match(after)))
        or (value in (180, 360) and ("circ" in context.words or "degree" in context.words))
        or _is_in_small_fraction(literal, value)
    )


def _is_a_digit_or_its_test(literal: Literal) -> bool:
    """One digit serves as well as another, and tests of divisibility are mostly for 3, 9 and 11."""
    return _DIGIT_BEFORE(literal.before) or literal.after.startswith((" as a digit", " as one of"))


def _is_implied_by_a_word(literal: Literal, value: int, context: Context) -> bool:
    """ "The Y sides of a hexagon". That a triangle has a side of 3 is a coincidence."""
    return value in context.implied and (value > 4 or literal.is_word or _counts_things(literal))


def _counts_things(literal: Literal) -> bool:
    return not literal.in_math or (literal.right.startswith("$") and literal.left.endswith("$"))


def _is_listed(literal: Literal, value: int, context: Context) -> bool:
    """ "The three boys", or "4 friends, Al, Bo, Cy and Di"."""
    if value > 10 or not _counts_things(literal) or _NOT_THINGS.match(literal.after):
        return False
    if (literal.is_word or value <= 5) and _RESTATED(literal.before):
        return True
    return (
        bool(_LIST_FOLLOWS.match(literal.after) or _NAMES_FOLLOW.match(literal.right)) or value in context.list_lengths
    )


def _ends_a_range(value: int, context: Context) -> bool:
    """ "Modulo Y, from 0 to 34", or 2014 beside 2015."""
    if value - 1 not in context.counts and value + 1 not in context.counts:
        return False
    return value > 100 or (value > 4 and 0 in context.counts and bool(context.words & {"mod", "pmod", "modulo"}))


def _is_part_of_a_total(literal: Literal, context: Context) -> bool:
    """ "30 pupils, 17 boys and 13 girls", or "40% and 60%". In a formula such a sum is a coincidence."""
    if _PERCENT.match(literal.after):
        shares = [other.value or 0 for other in context.literals if _PERCENT.match(other.after)]
        if len(shares) > 1 and sum(shares) == 100:
            return True
    if not _counts_things(literal):
        return False
    if literal.after.startswith(" of the ") and context.words & {"other", "remaining", "rest"}:
        value = literal.value or 0
        if any(value + other in context.counts for other in context.counts if other > 1):
            return True
    index = context.literals.index(literal)
    for size in (3, 4, 5):
        for first in range(max(0, index - size + 1), min(index, len(context.literals) - size) + 1):
            run = [other.value or 0 for other in context.literals[first : first + size]]
            # With equal parts the sum is mostly chance, unless they are announced: "20 members: 10 boys and 10 girls".
            meant = len(set(run)) == size or (first == index and ":" in literal.after[:24])
            if 2 * max(run[0], run[-1]) == sum(run) and min(run) > 1 and meant:
                return True
    return False


def _is_in_right_triangle(value: int, context: Context) -> bool:
    if not context.words & {"triangle", "right"}:
        return False
    squares = {other * other for other in context.counts if other and other != value}
    return any(value * value - square in squares or value * value + square in squares for square in squares)


def _is_in_progression(literal: Literal, context: Context) -> bool:
    """In the middle of three terms, or anywhere among four. With a step of 2, as in `(1,5), (2,7), (3,4)`."""
    raised = literal.within("^")
    terms = [other for other in context.literals if other.value is not None and other.within("^") == raised]
    index = terms.index(literal)
    for step in (1, 2):
        for offset, length in ((1, 3), (0, 4), (3, 4)):
            first = index - offset * step
            run = terms[max(first, 0) : first + length * step : step]
            if first >= 0 and len(run) == length and run[-1].start - run[0].end <= _NEAR * step * (length - 1) // 2:
                values = [other.value or 0 for other in run]
                triples = list(zip(values, values[1:], values[2:], strict=False))
                arithmetic = all(b - a == c - b for a, b, c in triples)
                if values[0] != values[1] and (arithmetic or all(b * b == a * c for a, b, c in triples)):
                    return True
    return False


def _is_in_small_fraction(literal: Literal, value: int) -> bool:
    """Few values make `Y/4 of the cake` a proper fraction in lowest terms."""
    if value > 5:
        return False
    if (literal.right.startswith("/") or literal.owner.endswith("frac")) and (
        below := _DENOMINATOR.match(literal.right)
    ):
        return value < int(below[1] or below[2]) <= 6
    return not literal.in_math and literal.left.endswith("/")
