"""Recognises notation in which a symbol would not read as the number that it replaces."""

import re

from verl_composition.analysis.rules.refusals import NoSite
from verl_composition.analysis.rules.sites.context import EndsWith, ProblemContext
from verl_composition.analysis.rules.sites.numerals import is_digits, is_in_mixed_number, is_part_of_a_word
from verl_composition.analysis.rules.sites.spans import FACTOR_FOLLOWS, FUNCTIONS, SPACE, dollar_sign, unit_symbol_after
from verl_composition.analysis.rules.sites.tokens import Literal

_ORDINAL = re.compile(r"(?:/\d\d?)?\^?(?:\\rm ?|<sup>)? ?-?(?:st|nd|rd|th)s?\b|[ºªᵗˢʳ]|ⁿᵈ")
_CLOCK_AFTER = re.compile(
    r"(?: ?(?:-|–|to|and|until) ?\d\d?(?::\d\d)?)? ?(?:[ap]\.? ?m\b|o.?clock|noon|midnight|[点时點時](?![间速])"
    r"|h ?\d\d\b|in the (?:morning|afternoon|evening))"
)
_MINUTES_AFTER, _HOURS_BEFORE = re.compile(r" ?(?:[:：]|\\colon) ?\d\d(?!\d)"), EndsWith(r"\d ?(?:[:：]|\\colon) ?", 10)
_CLOCK_BEFORE = EndsWith(
    r"[\d一二三四五六七八九十两] ?[点时點時]零? ?|\d ?h ?|(?:half|quarter|\d|minutes) past |quarter to "
)
_UNIT_BASE = EndsWith(
    r"(?:(?<![A-Za-z\\])(?:[kcmnd]?m|ft|in|yd|mi|s|sec|kg|units?|feet|inch(?:es)?|meters?|miles?)"
    r"|\\(?:text[a-z]*|mbox|mathrm|rm)\s?\{[^{}]*\}?|\\mathbb\s?\{?[A-Z]|\\mathbf\s?\{?[RZC])\}{0,2} ?\$?",
    32,
)
_NO_BASE = EndsWith(rf"^|[$(\[,]|\{{ ?\}}|\s\{{|\\?(?:{FUNCTIONS})|(?<![A-Za-z])[fgh]|(?:\\times|\\cdot|×) ?10", 12)
_NOT_A_POWER = re.compile(r"\{ ?(?:- ?1 ?\}|\(\d+\)|\d[-+]\})")
_TIMES_BEFORE = EndsWith(r"(?:\\times|×|\d ?x|\.\d+ ?(?:\\cdot|\*)) ?")
_EXPONENT_BEFORE = EndsWith(r"\d[eE][-+]?|\^ ?[-(]|\^\(-|<su[bp]>-?", 6)
_WORD_BEFORE = EndsWith(r"(?:^|[^\\A-Za-z])[A-Za-z]+(?<!mod)|\d['’]")
_FACTOR_BEFORE = EndsWith(r"(?:[)!]|\\pi|(?<![A-Za-z\\])[A-Za-z]) ?", 5)
_NO_FACTOR_BEFORE = EndsWith(r"\\log ?_ ?\w ?|\\! ?", 9)
_BINDS_TIGHTLY = EndsWith(
    rf"(?:/|\\div|÷|\\?(?:{FUNCTIONS}|cis)\}}?(?:\^\d|\^\{{\w{{1,3}}\}}|_\{{?\w{{1,3}}\}}?)?){SPACE}-?",
)
_NOT_ONE_AMOUNT = re.compile(r"[A-Za-z]| ?(?:[kKM]\b|thousand|[mb]illion|cents?\b)")
_COUNT_BEFORE_AMOUNT = EndsWith(r"\d \$", 4)
_LETTER_BEFORE = EndsWith(r"(?<![\\A-Za-z])[A-Za-z]+|\d")
_RANGE_BEFORE, _RANGE_AFTER = EndsWith(r"\d[-–]\$?", 3), re.compile(r"[-–]\$?\d")
_GLUED_AFTER = re.compile(r"[(√π]|\\(?![%)\]\\])| \\(?:sqrt|pi)")


def notation_fault(literal: Literal, context: ProblemContext) -> NoSite | None:
    if literal.value is None:
        return NoSite.NOT_AN_INTEGER if "." in literal.text else NoSite.TOO_LARGE
    if literal.within("_"):
        return NoSite.SUBSCRIPT
    if literal.formula >= 0 and not literal.in_math:
        return NoSite.TEXT_IN_MATH
    if _ORDINAL.match(literal.after) or literal.before.rstrip().endswith("第"):
        return NoSite.ORDINAL
    if _is_clock_time(literal, literal.value, context):
        return NoSite.CLOCK_TIME
    if is_in_mixed_number(literal, context):
        return NoSite.MIXED_NUMBER
    if literal.is_word:
        # "One" is mostly a pronoun or an article.
        return NoSite.DIGITS if is_part_of_a_word(literal) else NoSite.NOTATION if literal.value < 2 else None
    if is_digits(literal, context):
        return NoSite.DIGITS
    if _is_notation(literal, context):
        return NoSite.NOTATION
    return NoSite.JUXTAPOSED if not literal.unbraced and _is_glued(literal, context) else None


def _is_clock_time(literal: Literal, value: int, context: ProblemContext) -> bool:
    if (value <= 24 and _CLOCK_AFTER.match(literal.after)) or (value < 60 and _CLOCK_BEFORE(literal.before)):
        return True
    if _MINUTES_AFTER.match(literal.after) or (len(literal.text) == 2 and _HOURS_BEFORE(literal.before)):
        return "ratio" not in context.words or bool(_CLOCK_AFTER.match(literal.after.lstrip(":0123456789")))
    return False


def _is_notation(literal: Literal, context: ProblemContext) -> bool:
    left, right = literal.left, literal.right
    if literal.within("mathrm", "mathbf", "mathbb", "operatorname", "ce") or _EXPONENT_BEFORE(left):
        return True
    if "." in literal.text and (literal.text.endswith(".000") or not dollar_sign(literal, context)):
        return True  # 5.0 states a precision, and $5.00 does not; $5.000 may be five thousand
    if literal.value == 10 and _TIMES_BEFORE(left) and (right[:1] == "^" or not right[:1].isascii()):
        return True
    for argument in literal.inside:
        if argument.command == "^":
            base = context.text[max(0, argument.position - 40) : argument.position]
            if _UNIT_BASE(base) or _NO_BASE(base.rstrip()) or _NOT_A_POWER.match(context.text, argument.position + 1):
                return True
    return False


def _is_glued(literal: Literal, context: ProblemContext) -> bool:
    """Whether a neighbour would run into the symbol, or bind to it in another way than to the number."""
    left, right = literal.left, literal.right
    if right.lstrip("$")[:1] in ("'", "’", "′") or _WORD_BEFORE(left):
        return True
    if literal.in_math:
        if _FACTOR_BEFORE(left) and not _NO_FACTOR_BEFORE(left):
            return True
        return bool(FACTOR_FOLLOWS.match(right)) and _BINDS_TIGHTLY(left)
    is_a_bill = _COUNT_BEFORE_AMOUNT(left) and right.startswith((" and", ","))  # "10 $20 and 3 $5 bills"
    sign = dollar_sign(literal, context)
    if sign and (is_a_bill or _NOT_ONE_AMOUNT.match(right) or _LETTER_BEFORE(left.removesuffix(sign))):
        return True  # the last would turn "US$73" into "USY dollars"
    if _RANGE_AFTER.match(right) or _RANGE_BEFORE(left):
        return True  # a range or a score, which with a symbol reads as a difference
    if right[:1].isascii() and right[:1].isalpha():
        unit = unit_symbol_after(literal)
        return "=" in context.text or not (len(unit) > 1 or unit in ("m", "g", "L"))
    return bool(_GLUED_AFTER.match(right))
