"""Places where a symbol would not read as the number that it replaces, and how to write it everywhere else."""

import re

from verl_compose.rules.context import Context, Ending
from verl_compose.rules.reasons import NoSite
from verl_compose.rules.tokens import Literal
from verl_compose.rules.units import UNIT_SYMBOLS
from verl_composition.chains.nouns import Span

_SPACE = r"(?:\s|\\[,;:! ]|~){0,4}"
_FUNCTIONS = r"(?:arc)?(?:sin|cos|tan|cot|sec|csc)h?|log|ln|lg|exp"

_ORDINAL = re.compile(r"\^?(?:\\rm ?)? ?-?(?:st|nd|rd|th)s?\b|[ºª]")
_CLOCK_AFTER = re.compile(
    r"(?: ?(?:-|–|to|and|until) ?\d\d?(?::\d\d)?)? ?(?:[ap]\.? ?m\b|o.?clock|noon|midnight|[点时](?![间速]))"
)
_MINUTES_AFTER, _HOURS_BEFORE = re.compile(r" ?: ?\d\d(?!\d)"), Ending(r"(?<!\d)\d\d? ?: ?", 6)
_FRACTION_AFTER = re.compile(
    rf"\$?{_SPACE}\$?(?:\\[dtc]?frac|\{{\s?\\[dtc]?frac|\{{\d+\s?\\over)|(?:\s| ?-| and )\d+ ?/ ?\d| ?[¼-¾⅐-⅞]"
    r"| and (?:a|one|two|three)[ -](?:half|third|quarter|fourth)"
)
_WHOLE_BEFORE = Ending(rf"[0-9]\$?{_SPACE}\$?\{{?", 12)
_MIXED_BEFORE, _SLASH_AFTER = Ending(r"\d(?: |-| and )"), re.compile(r" ?/ ?\d")
_MIXED_BOTTOM = Ending(r"\d(?: |-| and )\d+ ?/ ?")
_DIGITS_BEFORE = Ending(
    rf"[0-9]{_SPACE}|(?:[0-9A-Za-z]|\d\}})\.|\\[lc]?dots[bc]?{_SPACE}|\.\.\.|…|[_?*□#]|\\(?:square|Box) ?|\{{,\}}", 16
)
_DIGITS_AFTER = re.compile(
    rf"{_SPACE}(?:[0-9]|\\[lc]?dots|\\(?:over|under)(?:line|brace)|\\_|\\square|\\Box|\\dot\b|[…□])|\.\.\.|\{{,\}}"
    r"|\.(?:\\(?:overline|bar|dot|underbrace)|[a-z(])|[A-Za-z]{1,3}[0-9]|[A-F]*[)}]?\$?(?:_|[₀-₉])|\s_"
)
_DECIMAL_COMMA_BEFORE, _DECIMAL_COMMA_AFTER = Ending(r"(?<![\d,(\[{-])\d+,", 8), re.compile(r",\d+(?![\d,)\]\\])")
_OPEN_BRACKET = Ending(r"(?:[(\[]|\\\{|\\langle)[^()\[\]]*", 30)
_UNIT_BASE = Ending(
    r"(?:(?<![A-Za-z\\])(?:[kcmnd]?m|ft|in|yd|mi|s|sec|kg|units?|feet|inch(?:es)?|meters?|miles?)"
    r"|\\(?:text[a-z]*|mbox|mathrm|rm)\s?\{[^{}]*\}?|\\mathbb\s?\{?[A-Z]|\\mathbf\s?\{?[RZC])\}{0,2} ?\$?",
    32,
)
_NO_BASE = Ending(rf"^|[$(\[]|\{{ ?\}}|[\s,]\{{?|\\?(?:{_FUNCTIONS})|(?<![A-Za-z])[fgh]|(?:\\times|\\cdot|×) ?10", 12)
_SCIENTIFIC_BEFORE = Ending(r"(?:\\times|×|\d ?x|\.\d+ ?(?:\\cdot|\*)) ?|\d[eE][-+]?")
_WORD_BEFORE = Ending(r"(?:^|[^\\A-Za-z])[A-Za-z]+")
_FACTOR_BEFORE = Ending(r"(?:[)!]|\\pi|(?<![A-Za-z\\])[A-Za-z]) ?", 5)
_FACTOR_AFTER = re.compile(
    rf"{_SPACE}(?:[A-Za-z(\[√π]|\\left\s?[(\[|\\]|\\begin\{{[pbv]matrix|\\(?:sqrt|{_FUNCTIONS}|[dt]?binom|l(?:floor|ceil)|pi"
    r"|math(?:bf|cal)|bold|vec|over(?:right)?arrow|alpha|beta|gamma|delta|theta|lambda|omega|phi|varphi|rho|sigma|tau"
    r"|zeta|ell|sum|prod|int|angle|operatorname)(?![A-Za-z])|\|[A-Za-z\\][^|]{0,20}\|)"
)
_BINDS_TIGHTLY = Ending(rf"(?:/|\\div|÷|\\?(?:{_FUNCTIONS}|cis)\}}?(?:\^\{{?\d\}}?|_\{{?\w{{1,3}}\}}?)?){_SPACE}-?")
_LETTERS = re.compile(r" ?([A-Za-z]+)")
_PART_OF_A_NUMBER = re.compile(
    r"[ -](?:hundred|thousand|half|halves|third|quarter|fourth|fifth|sixth|seventh|eighth|ninth|tenth|twel[fv]|\w+teenth"
    r"|first|second(?!s)|past|point\b|fifty|thirty|fifteen|forty|dimensional)"
)
_WORD_OF_A_NUMBER = Ending(r"(?:hundred|thousand|million|point)(?: and)?[ -]|[a-z]-")
_CURRENCY = Ending(r"\\?\$ ?", 3)
_NOT_ONE_AMOUNT = re.compile(r" ?(?:[kKM]\b|thousand|[mb]illion|cents?\b)")
_ATTRIBUTIVE = Ending(r"\b(?:an?|the|his|her|their|one|two|three|four|five|six|seven|eight|nine|ten|many|\d+) \$ ?")
_NOT_A_NOUN = re.compile(
    r" (?:a|an|each|per|for|in|on|to|at|and|or|from|of|that|he|she|they|it|is|was|more|less|every|left)\b"
)


def notation_fault(literal: Literal, context: Context) -> NoSite | None:
    if literal.value is None:
        return NoSite.NOT_AN_INTEGER if "." in literal.text else NoSite.TOO_LARGE
    if literal.within("_"):
        return NoSite.SUBSCRIPT
    if literal.formula >= 0 and not literal.in_math:
        return NoSite.TEXT_IN_MATH
    if _ORDINAL.match(literal.after) or literal.left.rstrip("$ ").endswith("第"):
        return NoSite.ORDINAL
    if _is_clock_time(literal, context):
        return NoSite.CLOCK_TIME
    if _is_in_mixed_number(literal, context):
        return NoSite.MIXED_NUMBER
    if literal.is_word:
        compound = _PART_OF_A_NUMBER.match(literal.after) or _WORD_OF_A_NUMBER(literal.before)
        return (
            NoSite.DIGITS if compound or literal.in_math or literal.inside or literal.right[:1] in ("'", "’") else None
        )
    if _is_digits(literal, context):
        return NoSite.DIGITS
    if _is_notation(literal, context):
        return NoSite.NOTATION
    return NoSite.JUXTAPOSED if _is_glued(literal, context) else None


def span_of(literal: Literal, context: Context) -> Span:
    """How a symbol is written in place of a `literal` that has no fault."""
    start, end = literal.start, literal.end
    if literal.unbraced:
        return Span(start, end, True, "{", "}")
    if literal.in_math or literal.within("^", "sqrt", "frac", "dfrac", "tfrac", "binom", "log_"):
        before = " " if literal.left[-1:].isalnum() else ""
        return Span(start, end, True, before, _joiner(literal) if literal.in_math else "")
    sign = _CURRENCY(literal.left) and (context.money or literal.left.rstrip().endswith("\\$"))
    if sign:
        start -= len(literal.left) - literal.left.rindex("\\$" if "\\$" in literal.left[-3:] else "$")
        return Span(start, end, after=_dollars(literal))
    if context.money and literal.right.startswith("$"):
        return Span(start, end + 1, after=" dollars")
    # Two formulas that touch would read as `$$`.
    apart = literal.right[:1] == "$" or (literal.right[:1].isascii() and literal.right[:1].isalpha())
    return Span(start, end, False, " " if literal.left.endswith("$") else "", " " if apart else "")


def _dollars(literal: Literal) -> str:
    if literal.after.startswith((" dollar", " usd")):
        return ""
    noun_follows = re.match(r" [a-z]", literal.after) and not _NOT_A_NOUN.match(literal.after)
    return "-dollar" if noun_follows and _ATTRIBUTIVE(literal.left.lower()) else " dollars"


def _joiner(literal: Literal) -> str:
    """`Yx` would read as a name and `Y(x+1)` as a call."""
    if not _FACTOR_AFTER.match(literal.right):
        return ""
    if _unit_follows(literal) and len(literal.right.strip()) > 1 and literal.right.strip()[1].isalpha():
        return "\\,"
    return " \\cdot" if literal.right[0] == " " else " \\cdot "


def _unit_follows(literal: Literal) -> bool:
    letters = _LETTERS.match(literal.right)
    return bool(letters and letters[1] in UNIT_SYMBOLS)


def _is_clock_time(literal: Literal, context: Context) -> bool:
    assert literal.value is not None
    if literal.value <= 24 and _CLOCK_AFTER.match(literal.after):
        return True
    if _MINUTES_AFTER.match(literal.after) or (len(literal.text) == 2 and _HOURS_BEFORE(literal.before)):
        return "ratio" not in context.words or bool(_CLOCK_AFTER.match(literal.after.lstrip(":0123456789")))
    return False


def _is_in_mixed_number(literal: Literal, context: Context) -> bool:
    if _FRACTION_AFTER.match(literal.right) and not (literal.unbraced or literal.within("log_")):
        return True
    for argument in literal.inside:
        if argument.command.endswith("frac") and _WHOLE_BEFORE(context.text[: argument.position][-12:]):
            return True
    if "/" in literal.left[-2:]:
        return _MIXED_BOTTOM(literal.left)
    return bool(_SLASH_AFTER.match(literal.right)) and _MIXED_BEFORE(literal.left)


def _is_digits(literal: Literal, context: Context) -> bool:
    """Whether the literal is a string of digits, or a piece of one, and not a value."""
    text, left, right = literal.text, literal.left, literal.right
    if literal.within("overline", "underline", "underbrace", "bar", "dot", "textcircled") or re.match(r"0\d", text):
        return True
    if literal.unbraced:
        return literal.owner in ("^", "sqrt") and bool(re.match(r"\.?\d", right))
    after_log_base = re.search(r"\\log ?_ ?\d ?$", left[-9:])
    if (_DIGITS_BEFORE(left) and not after_log_base and not _times_sign(left)) or _DIGITS_AFTER.match(right):
        return True
    if re.search(r"\d,\d", text):
        # `(3,125)` and `120,180` may be two numbers each.
        listed = _OPEN_BRACKET(left) if literal.in_math else left[-1:] in ("(", "[") and right[:1] in (")", "]")
        return listed or (literal.in_math and text.index(",") == 3 and ",0" not in text and not left.endswith("\\$"))
    if (_DECIMAL_COMMA_BEFORE(left) or (_DECIMAL_COMMA_AFTER.match(right) and left[-1:] not in ",([{-")) and not (
        _OPEN_BRACKET(left)
    ):
        return True
    if literal.environment in ("array", "tabular") and re.search(
        r"stem|@\{|[-+] ?&|\\times ?&|\d\s*&\s*[A-Z]\s*&", context.text
    ):
        return True
    if literal.environment == "array" and re.search(r"\\[hc]line", context.text) and "|" not in context.text:
        return True
    if context.about_digits and (re.match(rf"{_SPACE}[A-Za-z]" if literal.in_math else "[A-Za-z]", right)):
        return (
            not re.search(r"[-+=]", left[-3:] + right[:4]) or right[:1].isupper() or bool(re.match("[a-z]{2}", right))
        )
    if context.about_bases and len(text) > 1:
        return not re.search(r"(?:base[- ]|(?:base[- ](?:10|ten)|decimal) (?:integer|number) )$", literal.before)
    return False


def _times_sign(left: str) -> bool:
    return bool(re.search(r"[\d)] ?\*$", left[-3:]))


def _is_notation(literal: Literal, context: Context) -> bool:
    if literal.within("mathrm", "operatorname", "ce") or ("." in literal.text and not _CURRENCY(literal.left)):
        return True
    if _SCIENTIFIC_BEFORE(literal.left) and (literal.value == 10 or literal.left[-1] in "eE+-"):
        return literal.right[:1] == "^" or not literal.right[:1].isascii() or literal.value != 10
    for argument in literal.inside:
        if argument.command == "^":
            base = context.text[max(0, argument.position - 40) : argument.position]
            exponent = context.text[argument.position + 1 : literal.end + 2]
            if _UNIT_BASE(base) or _NO_BASE(base.rstrip()) or re.match(r"\{ ?(?:- ?1 ?\}|\(\d+\)|\d[-+]\})", exponent):
                return True
    return literal.left.endswith(("^-", "^(", "^(-", "^ -"))


def _is_glued(literal: Literal, context: Context) -> bool:
    """Whether a neighbour would run into the symbol, or bind to it in another way than to the number."""
    left, right = literal.left, literal.right
    if literal.unbraced:
        return False
    if re.match(r"\$?['’′]", right) or (_WORD_BEFORE(left) and not left.endswith(("mod", "log"))):
        return True
    if literal.in_math:
        if _FACTOR_BEFORE(left) and not re.search(r"\\log ?_ ?\w ?$|\\[(\[,!] ?$", left[-9:]):
            return True
        return bool(_FACTOR_AFTER.match(right)) and _BINDS_TIGHTLY(left)
    if _CURRENCY(left) and (_NOT_ONE_AMOUNT.match(right) or right[:1].isalpha()):
        return True
    if re.match(r"[-–]\$?\d", right) or re.search(r"\d[-–]\$?$", left[-3:]):
        return True  # a range or a score, which with a symbol reads as a difference
    if re.match(r"[A-Za-z]", right):
        return not _unit_follows(literal) or bool(re.match(r"[sATNCKVWJh]\b", right)) or "=" in context.text
    return bool(re.match(r"[(√π]|\\(?!%|[)\]])| ?\\(?:sqrt|pi)", right))
