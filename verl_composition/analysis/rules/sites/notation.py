"""Recognises where a symbol would not read as the number that it replaces: in notation, or among other digits."""

import re

from verl_composition.analysis.rules.refusals import NoSite
from verl_composition.analysis.rules.sites.context import EndsWith, ProblemContext
from verl_composition.analysis.rules.sites.spans import FACTOR_FOLLOWS, FUNCTIONS, SPACE, dollar_sign, unit_symbol_after
from verl_composition.analysis.rules.sites.tokens import Literal

_ORDINAL = re.compile(r"(?:/\d\d?)?\^?(?:\\rm ?|<sup>)? ?-?(?:st|nd|rd|th)s?\b|[ºªᵗˢʳ]|ⁿᵈ")
_CLOCK_AFTER = re.compile(
    r"(?: ?(?:-|–|to|and|until) ?\d\d?(?::\d\d)?)? ?(?:[ap]\.? ?m\b|o.?clock|noon|midnight|[点时點時](?![间速])"
    r"|h ?\d\d\b|in the (?:morning|afternoon|evening))"
)
_MINUTES_AFTER, _HOURS_BEFORE = re.compile(r" ?(?:[:：]|\\colon) ?\d\d(?!\d)"), EndsWith(r"\d ?(?:[:：]|\\colon) ?", 10)
_CLOCK_BEFORE = EndsWith(
    r"[\d一二三四五六七八九十两] ?[点时點時]零? ?|\d ?h ?|(?:half|quarter|\d|minutes) past |quarter to ", 13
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

# What may stand between the two parts of a mixed number without showing.
_GAP = rf"(?:\$|\\\))?{SPACE}(?:\\text\{{ \}})?(?:\$|\\\()?(?:\\displaystyle ?)?"
_FRACTION_AFTER = re.compile(
    rf"{_GAP}(?:\{{?\s?\\(?:[dtcs]|nice)?frac|\{{\d+\s?\\over)|(?:\s| ?-| and )\d+ ?/ ?\d| ?[¼-¾⅐-⅞]"
    r"| and (?:a|one|two|three)[ -](?:half|third|quarter|fourth)"
)
_WHOLE_BEFORE = EndsWith(rf"(?:[0-9]|(?<![\^_}}a-z\]])\{{\d+\}}){_GAP}\{{?")
_WHOLE_AND_OVER = EndsWith(rf"[0-9]{SPACE}\{{\d+ ?\\over ?\{{?")
_WHOLE_AND_SPACE, _SLASH_AFTER = EndsWith(r"\d(?: |-| and )"), re.compile(r" ?/ ?\d")
_WHOLE_AND_TOP = EndsWith(r"\d(?: |-| and )\d+ ?/ ?")

_DIGITS_BEFORE = EndsWith(
    rf"[0-9]{SPACE}|(?:[0-9A-Za-z]|\d\}})\.|\\[lc]?dots[bc]?{SPACE}|\.\.\.|[…_?□#]|\d\.\(|\\(?:square|Box) ?"
    r"|\{[,.]\}|\d, ?\\! ?|\\overline\{[a-z]{1,4}\}|\\overset\{[^{}]{1,5}\}\{",
    16,
)
_LOG_BASE_BEFORE = EndsWith(r"\\log ?_ ?\d ?", 9)
_DIGITS_AFTER = re.compile(
    rf"{SPACE}(?:[0-9]|\\[lc]?dots|\\(?:over|under)(?:line|brace)|\\_|\\square|\\Box|\\dot\b|[…□])|\.\.\.|\{{[,.]\}}"
    r"|, ?\\! ?\d|, 0\d\d|,(?:\\overline\{\d|\(\d+\))"
    r"|\.(?:\\(?:overline|overset|bar|dot|underbrace)|[a-z(])|[A-Za-z]{1,3}[0-9]|[A-F]*[)}]?\$?(?:_|[₀-₉])|\s_"
)
# Scanned and hastily typed text has spaces inside its numbers.
_POINT_BEFORE, _POINT_AFTER = EndsWith(r"\d ?\. ", 4), re.compile(r" ?\. \d")
_THOUSANDS_BEFORE, _THOUSANDS_AFTER = EndsWith(r"\$\d{1,3}, ", 6), re.compile(r", \d{3}(?!\d)")
_PERIOD_BEFORE = EndsWith(r"\d[.,]\d*\(", 12)
_LIST_BEFORE = EndsWith(r"\b(?:numbers|integers|values|terms|sides|lengths|(?<!there )are):? ")
_UNKNOWN_DIGIT = r"\\(?:text[a-z]*|mathrm)\{[A-Za-z]\}|\\(?:triangle|[a-z]+suit|Diamond|bigstar)"
_UNKNOWN_DIGIT_BEFORE = EndsWith(rf"(?:{_UNKNOWN_DIGIT}){SPACE}|\*")
_UNKNOWN_DIGIT_AFTER = re.compile(rf"{SPACE}(?:{_UNKNOWN_DIGIT})|\*")
_LETTER_AFTER = re.compile(rf"{SPACE}[A-Za-z]")
_COMMA_BEFORE, _COMMA_AFTER = EndsWith(r"(?<![\d,(\[{-])\d+,", 8), re.compile(r",\d+(?![\d,)\]\\])")
_OPEN_BRACKET = EndsWith(r"(?:[(\[]|\\\{|\\langle)[^()\[\]]*", 30)
_CRYSTAL_INDEX = re.compile(r"(?<![A-Za-z])[<(\[] ?\$?[0-3]{3}\$? ?[>)\]]")
_DECIMAL_NUMERAL = EndsWith(r"base[- ]|(?:base[- ](?:10|ten)|decimal) (?:integer|number) ")

_WORD_PART_AFTER = re.compile(
    r"['’]|[ -](?:hundred|thousand|half|halves|third|quarter|fourth|fifth|sixth|seventh|eighth|ninth|tenth|twelfth"
    r"|\w+teenth|first|second(?!s)|past|point\b|fifty|thirty|fifteen|forty|dimensional)"
)
_WORD_PART_BEFORE = EndsWith(r"(?:hundred|thousand|million|point)(?: and)?[ -]|[a-z]-(?<!base-)")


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
    if _is_in_mixed_number(literal, context):
        return NoSite.MIXED_NUMBER
    if literal.is_word:
        # "One" is mostly a pronoun or an article.
        return NoSite.DIGITS if _is_part_of_a_word(literal) else NoSite.NOTATION if literal.value < 2 else None
    if _is_digits(literal, context):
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
    if right.lstrip("$")[:1] in ("'", "’", "′") or (left[-1:] not in " ${(" and _WORD_BEFORE(left)):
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


def _is_in_mixed_number(literal: Literal, context: ProblemContext) -> bool:
    braced = literal.left.endswith("{") and not literal.inside
    right = literal.right.removeprefix("}") if braced else literal.right
    if _FRACTION_AFTER.match(right) and not (literal.unbraced or literal.within("log_")):
        return True
    for command, position, _ in literal.inside:
        if command.endswith("frac") and _WHOLE_BEFORE(context.text[max(0, position - 24) : position]):
            return True
    if "\\over" in literal.left and _WHOLE_AND_OVER(literal.left):
        return True
    if "/" in literal.left[-2:]:
        return _WHOLE_AND_TOP(literal.left)
    return bool(_SLASH_AFTER.match(literal.right)) and _WHOLE_AND_SPACE(literal.left)


def _is_part_of_a_word(literal: Literal) -> bool:
    """Recognise the "three" of "three hundred" or "three-fifths"."""
    return bool(literal.inside or _WORD_PART_AFTER.match(literal.after) or _WORD_PART_BEFORE(literal.before))


def _is_digits(literal: Literal, context: ProblemContext) -> bool:
    text, left, right = literal.text, literal.left, literal.right
    if literal.within("overline", "underline", "underbrace", "bar", "dot", "textcircled"):
        return True
    if literal.unbraced:
        return literal.command in ("^", "sqrt") and right.lstrip(".")[:1].isdigit()
    if (text[0] == "0" and len(text) > 1) or _DIGITS_AFTER.match(right):
        return True
    if _DIGITS_BEFORE(left) and not _LOG_BASE_BEFORE(left):
        return True
    if (right.startswith(")") and _PERIOD_BEFORE(left)) or _is_split_by_a_space(literal, context):
        return True
    if len(text) == 3 and _CRYSTAL_INDEX.search(left[-4:] + text + right[:3]):
        return True
    if literal.environment in ("array", "tabular") and context.has_digit_columns:
        return True
    return _comma_is_unclear(literal) or (context.about_digits and _is_in_a_numeral(literal, context))


def _is_split_by_a_space(literal: Literal, context: ProblemContext) -> bool:
    """Recognise the halves of `4 . 35` in a formula, or of `$12, 500` as money."""
    left, right = literal.left, literal.right
    if literal.in_math:
        return _POINT_BEFORE(left) or bool(_POINT_AFTER.match(right))
    if dollar_sign(literal, context):
        return bool(_THOUSANDS_AFTER.match(right))
    return len(literal.text) == 3 and _THOUSANDS_BEFORE(left)


def _comma_is_unclear(literal: Literal) -> bool:
    text, left, right = literal.text, literal.left, literal.right
    if "," in text and re.search(r"\d,\d", text):
        # `(3,125)` and `120,180` may be two numbers each.
        if text.count(",") > 1 and ",0" not in text and _LIST_BEFORE(literal.before):
            return True
        if not literal.in_math:
            return left[-1:] in ("(", "[") and right[:1] in (")", "]")
        return _OPEN_BRACKET(left) or (text.index(",") == 3 and ",0" not in text and not left.endswith("\\$"))
    # `2,5` outside brackets may be a decimal.
    halves = (left.endswith(",") and _COMMA_BEFORE(left)) or (_COMMA_AFTER.match(right) and left[-1:] not in ",([{-")
    return bool(halves) and not _OPEN_BRACKET(left)


def _is_in_a_numeral(literal: Literal, context: ProblemContext) -> bool:
    """In a problem about digits `14n` is one numeral, and in a problem about bases 2101 may not be decimal."""
    left, right = literal.left, literal.right
    if _UNKNOWN_DIGIT_BEFORE(left) or _UNKNOWN_DIGIT_AFTER.match(right):
        return True
    if _LETTER_AFTER.match(right) and (literal.in_math or right[0].isalpha()):
        is_a_term = re.search(r"[-+=]", left[-3:] + right[:4]) and re.match(r"[a-z](?![A-Za-z])", right)
        return not is_a_term
    return context.about_bases and len(literal.text) > 1 and not _DECIMAL_NUMERAL(literal.before)
