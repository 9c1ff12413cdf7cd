"""Recognises digits that have no value of their own, because they are a piece of a number or are read one by one."""

import re

from verl_composition.analysis.rules.sites.context import EndsWith, ProblemContext
from verl_composition.analysis.rules.sites.spans import SPACE, dollar_sign
from verl_composition.analysis.rules.sites.tokens import Literal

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


def is_in_mixed_number(literal: Literal, context: ProblemContext) -> bool:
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


def is_part_of_a_word(literal: Literal) -> bool:
    """Recognise the "three" of "three hundred" or "three-fifths"."""
    return bool(literal.inside or _WORD_PART_AFTER.match(literal.after) or _WORD_PART_BEFORE(literal.before))


def is_digits(literal: Literal, context: ProblemContext) -> bool:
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
