"""How a symbol is written in place of a number, so that the sentence or formula reads as it did."""

import re

from verl_composition.analysis.rules.sites.context import EndsWith, ProblemContext
from verl_composition.analysis.rules.sites.tokens import Literal
from verl_composition.answers.units import UNIT_NAMES
from verl_composition.chains.types import Span

SPACE = r"(?:\s|\\[,;:! ]|~|\\thinspace){0,4}"
FUNCTIONS = r"(?:arc)?(?:sin|cos|tan|cot|sec|csc)h?|c?tg|log|ln|lg|exp"
_GREEK = "alpha|beta|gamma|delta|theta|lambda|omega|phi|varphi|rho|sigma|tau|zeta|pi|ell"

FACTOR_FOLLOWS = re.compile(
    rf"{SPACE}(?:[A-Za-z(\[√π]|\\left\s?[(\[|\\]|\\begin\{{[pbv]matrix|\\\{{|\\?\|[A-Za-z\\][^|]{{0,20}}\|"
    rf"|\\(?:sqrt|{FUNCTIONS}|{_GREEK}|[dt]?binom|lfloor|lceil|mathbf|mathcal|bold|vec|bar|overrightarrow|sum|prod|int"
    r"|angle|operatorname)(?![A-Za-z]))"
)
_LETTERS = re.compile(r" ?([A-Za-z]+)")
_ESCAPED_DOLLAR = re.compile(r"(?:\$\\\$\$|\\\$) ?\Z")
_BARE_DOLLAR = re.compile(r"\\?\$ ?\Z")
_ATTRIBUTIVE = EndsWith(r"\b(?:an?|the|his|her|their|one|two|three|four|five|six|seven|eight|nine|ten|many|\d+) \$ ?")
_NOUN_FOLLOWS = re.compile(
    r" (?!(?:an?|each|per|for|in|on|to|at|and|or|from|of|that|s?he|they|it|is|was|more|less|every|left|with|by)\b)[a-z]"
)


def span_of(literal: Literal, context: ProblemContext) -> Span:
    start, end, left, right = literal.start, literal.end, literal.left, literal.right
    if literal.unbraced:
        return Span(start, end, True, "{", "}")
    # Some sets write LaTeX without delimiters.
    if literal.in_math or literal.within("^", "sqrt", "frac", "dfrac", "tfrac", "binom", "log_"):
        return Span(start, end, True, " " if left[-1:].isalnum() else "", _joiner(literal))
    if sign := dollar_sign(literal, context):
        return Span(start - len(sign), end, after=_dollars(literal))
    if context.money and right.startswith("$"):
        return Span(start, end + 1, after=" dollars")
    # Two formulas that touch would read as `$$`, and `Ykm` as a word.
    apart = right[:1] == "$" or (right[:1].isascii() and right[:1].isalpha())
    return Span(start, end, False, " " if left.endswith("$") else "", " " if apart else "")


def dollar_sign(literal: Literal, context: ProblemContext) -> str:
    """Return the dollar sign before the number as it is written, or "" if the number is not money."""
    sign = (_BARE_DOLLAR if context.money else _ESCAPED_DOLLAR).search(literal.left[-5:])
    return sign[0] if sign and not literal.is_word else ""


def unit_symbol_after(literal: Literal) -> str:
    letters = _LETTERS.match(literal.right)
    return letters[1] if letters and letters[1] in UNIT_NAMES else ""


def _dollars(literal: Literal) -> str:
    if literal.after.startswith((" dollar", " usd")):
        return ""
    return "-dollar" if _NOUN_FOLLOWS.match(literal.after) and _ATTRIBUTIVE(literal.left.lower()) else " dollars"


def _joiner(literal: Literal) -> str:
    """The text to put after the symbol, because `Yx` would read as a name and `Y(x+1)` as a call."""
    if not FACTOR_FOLLOWS.match(literal.right):
        return ""
    if len(unit_symbol_after(literal)) > 1:
        return "\\,"
    return " \\cdot" if literal.right[0] == " " else " \\cdot "
