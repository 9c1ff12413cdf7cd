"""Signs that the rest of a problem gives a number away, or that it is the first value that anyone would try."""

import re
from functools import lru_cache
from itertools import combinations

from verl_composition.analysis.rules.refusals import MAX_LITERALS
from verl_composition.analysis.rules.sites.context import EndsWith, ProblemContext
from verl_composition.analysis.rules.sites.meaning import is_customary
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

_PERCENT = re.compile(r" ?(?:%|percent)")
# "One of the 82 that are left" speaks of a number that the reader could know already.
_POINTED_AT = EndsWith(r"\b(?:these|those) |这|那", 6)
_KNOWN_BEFORE = EndsWith(
    r"\b(?:the|all|his|her|their|its|remaining|other|leaving|leaves|left with|now has|total of|makes|making) "
    r"|[剩余][下余]?的?|共有?"
)
_KNOWN_AFTER = re.compile(r"(?: [a-z]+){0,3} (?:left|remain\w*|in (?:all|total)|altogether)\b")
_ROLE_BEFORE = re.compile(r"(?:\\[a-z]+|[=(]) ?\Z")
_ROLE_AFTER = re.compile(r" ?(?:\^ ?\\circ|[°%!]|(?!and|or\b|is\b|the|to\b|of\b|in\b)[a-z]{2,}|[一-鿿])")
_FORMULA = re.compile(r"(?:\$\$?|\\[(\[])([^$]{3,120}?)(?:\$|\\[)\]])")
_ONLY_NUMBERS = re.compile(r"(?:[-+*/^!(){}.,\d ]|\\(?:[dt]?binom|[dt]?frac|cdot|times|sqrt|div|left|right|!))+")
_CALL = re.compile(r"\bf\([^()]{0,12}[xy]")
# Only this many numbers are searched for a restated sum or product. Among more, some always add up by chance.
_MOST_NUMBERS = 12


def is_given_away(literal: Literal, value: int, context: ProblemContext) -> bool:
    """Whether the number can be worked out from the words or the other numbers of its problem."""
    return (
        _is_implied_by_a_word(literal, value, context)
        or _is_listed(literal, value, context)
        or _ends_a_range(value, context)
        or _is_part_of_a_total(literal, context)
        or _is_restated(literal, value, context)
        or _is_in_right_triangle(value, context)
        or _is_in_progression(literal, context)
        or _is_evenly_spaced(literal, value, context)
        or (literal.in_math and _is_overdetermined(literal, context))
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
        or (value == 100 and bool(_PERCENT.match(after)))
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


def _is_part_of_a_total(literal: Literal, context: ProblemContext) -> bool:
    """Recognise "30 pupils, 17 boys and 13 girls", or "40% and 60%". In a formula such a sum is a coincidence."""
    if _PERCENT.match(literal.after):
        shares = [other.value or 0 for other in context.literals if _PERCENT.match(other.after)]
        if len(shares) > 1 and sum(shares) == 100:
            return True
    if not literal.counts_things:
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
            if size == 3 and run[0] == run[1] * run[2] and min(run) > 1 and _are_groups(context, first):
                return True
    return False


def _are_groups(context: ProblemContext, first: int) -> bool:
    """Recognise "14 teams in two divisions of 7"."""
    _, groups, size = context.literals[first : first + 3]
    return groups.before.endswith((" in ", " into ", "分成")) and size.start - groups.end < 30


def _is_restated(literal: Literal, value: int, context: ProblemContext) -> bool:
    """Whether the number is, or helps to make, a sum or product that the problem later states."""
    if not literal.counts_things:
        return False
    if _POINTED_AT(literal.before) and context.counts[value] == 1 and literal is not context.literals[0]:
        return True
    return value in _restated_values(tuple(context.literals[:_MOST_NUMBERS]))


@lru_cache(maxsize=1)
def _restated_values(literals: tuple[Literal, ...]) -> set[int]:
    """Each number that the problem speaks of as known and that two earlier ones give, together with those two."""
    values: set[int] = set()
    for index, known in enumerate(literals[1:], 1):
        earlier = [other.value for other in literals[:index] if other.value]
        related = _related(earlier, known.value)
        # "A planet, and then 10 more. Of these 11 ..."
        if _POINTED_AT(known.before):
            values |= _related([*earlier, 1], known.value)
        elif related and (_KNOWN_BEFORE(known.before) or _KNOWN_AFTER.match(known.after)):
            values |= related
    return values


def _related(earlier: list[int], result: int | None) -> set[int]:
    """The pairs of `earlier` that give `result`, and `result` itself if there is such a pair."""
    pairs = combinations(earlier, 2) if result else ()
    triples = [(a, b, result or 0) for a, b in pairs if result in (a + b, abs(a - b), a * b if a > 1 < b else 0)]
    return set().union(*triples)


def _is_in_right_triangle(value: int, context: ProblemContext) -> bool:
    if not context.words & {"triangle", "right"} and "三角形" not in context.text:
        return False
    if value in (13, 14, 15) and context.counts.keys() >= {13, 14, 15}:
        return True  # the 13-14-15 triangle is two right triangles, and a favourite of contests
    squares = {other * other for other in context.counts if other and other != value}
    return any(value * value - square in squares or value * value + square in squares for square in squares)


def _is_in_progression(literal: Literal, context: ProblemContext) -> bool:
    """Whether it is the middle of three terms or the end of four. Alternate terms count too: `(1,5), (2,7), (3,4)`."""
    terms = context.terms[literal.within("^")]
    index, values = terms.index(literal), [term.value or 0 for term in terms]
    for step in (1, 2)[: (len(terms) - 1) // 2]:
        for offset, length in ((1, 3), (0, 4), (3, 4)):
            first = index - offset * step
            if 0 <= first < len(values) - (length - 1) * step and _progresses(values[first::step][:length]):
                return True
    return False


def _is_evenly_spaced(literal: Literal, value: int, context: ProblemContext) -> bool:
    """Whether it is one of three like quantities, such as angles or speeds, that form a progression in any order."""
    if len(context.counts) < 3 or not (role := _role(literal)):
        return False
    values = sorted({other.value for other in context.literals if other.value and _role(other) == role})
    index = values.index(value)
    runs = (values[first : first + 3] for first in range(max(index - 2, 0), min(index, len(values) - 3) + 1))
    return any(map(_progresses, runs))


@lru_cache(maxsize=MAX_LITERALS)
def _role(literal: Literal) -> str:
    found = _ROLE_AFTER.match(literal.after) or _ROLE_BEFORE.search(literal.before[-10:])
    return found[0].strip() if found else ""


def _progresses(values: list[int]) -> bool:
    a, b, c, *rest = values
    if b - a == c - b and rest in ([], [2 * c - b]):
        return a != b
    return a != b and b * b == a * c and (not rest or c * c == b * rest[0])


def _is_overdetermined(literal: Literal, context: ProblemContext) -> bool:
    """In an identity, a functional equation, or in an equation that has no unknown, the other numbers fix this one."""
    formula = _FORMULA.match(context.text, literal.formula)
    sides = formula[1].split("=") if formula else []
    if len(sides) > 1 and all(_ONLY_NUMBERS.fullmatch(side) and side.strip() for side in sides):
        return True
    is_functional = len(sides) > 1 and len(_CALL.findall("".join(sides))) > 2 and "for all" in context.lower
    return is_functional or context.states_an_identity
