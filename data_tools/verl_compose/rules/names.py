"""Numbers that name something, or that everybody knows, so that the answer does not depend on being told them."""

import re

from verl_compose.rules.context import Context, Ending
from verl_compose.rules.reasons import NoSite
from verl_compose.rules.tokens import Literal

_MONTH = (
    r"(?:january|february|march|april|may|june|july|august|september|october|november|december"
    r"|(?:jan|feb|mar|apr|aug|sept?|oct|nov|dec)\.?)"
)
_MONTH_BEFORE, _MONTH_AFTER = (
    Ending(rf"\b{_MONTH}(?: \d\d?(?:st|nd|rd|th)?)?,? (?:of )?"),
    re.compile(rf" (?:of )?{_MONTH}\b"),
)
_SLASHED_DATE = re.compile(r"\d{1,4}([/.-])\d\d?\1\d{2,4}")
_YEAR_BEFORE = Ending(
    r"\b(?:in|since|year|during|until|till|circa|(?:summer|winter|spring|fall|end|start|beginning|class) of) "
)
_YEAR_AFTER = re.compile(r"\$? ?年|'?s\b|\$? [A-Z][A-Za-z]|\$? (?:season|model|census|election|edition|school year)")
_TIME_WORDS = frozenset(("year", "born", "annual", "annually", "century", "population", "age"))
_ALWAYS_LABELS = (
    "room|locker|problem|question|exercise|figure|fig\\.|chapter|section|step|route|highway|apartment|flight|gate"
    "|platform|channel|grade|level|round|phase|stage|option|plan|case|version|model|size|type|task|example|no\\.|aisle"
    "|day|week|month|year|page|floor|table|part|lesson|season|episode|volume|act|period|equation|statement|condition|rule"
)
_LABEL_BEFORE = Ending(rf"\b(?:{_ALWAYS_LABELS}) ", 12)
_QUANTITY_WORD = Ending(r"\b(?:each|every|per|a|one|that|this|next|last|first|second|third|the|to|with|of) \w+ ")
_NAME_BEFORE = Ending(r"\b[A-Z][A-Za-z]+[ ~]\$?", 18)
_STARTERS = Ending(
    r"\b(?:if|the|when|is|of|add|subtract|multiply|divide|find|compute|evaluate|simplify|express|convert|write|let|given"
    r"|and|but|then|only|about|after|for|in|at|on|with|from|there|suppose|all|since|by|what|calculate|solve|factor|are"
    r"|exactly|over|every|each|another|to|around|does|expand|rationalize|determine|define|consider|base|mod|modulo) "
)
_ENDS_A_NAME = re.compile(
    r"[,.?:;)]|'s|$| (?:is|are|was|were|has|have|had|holds?|and|or|than|costs?|can|will|does|did|takes?|contains?|gets?"
    r"|to|in|on|at|for|with|by|the|which|that|when|if|[a-z]+ed)\b"
)
_LABEL_SIGN = Ending(r"# ?|№ ?|[a-z]{2}-|[图表例题] ?", 4)
_NOT_A_LABEL = Ending(r"(?:base|radius|degree|order|length|mod|sub)-", 8)
_LABEL_AFTER = re.compile(r"-?d\b|-dimensional| dimensions| ?[号月日]")

# A value is well known when the problem holds every word of one of its groups.
_KNOWN_BY_WORDS = {
    3: "feet yard|foot yard|teaspoon tablespoon",
    4: "suit card|quart gallon|week month|leg dog|leg cow|leg cat|leg horse|leg goat|leg sheep|wheel car|quarter dollar",
    6: "leg insect|leg ant|leg beetle",
    7: "day week",
    8: "leg spider|ounce cup|pint gallon|bit byte",
    12: "inch foot|inche foot|inche feet|month year|dozen",
    13: "suit card|rank card",
    16: "ounce pound|cup gallon",
    24: "hour day",
    26: "alphabet|deck card",
    28: "day february",
    30: "day month|day april|day june|day september|day november",
    31: "day",
    36: "inche yard",
    52: "card|deck|week year",
    60: "minute hour|second minute",
    100: "cent dollar|centimeter meter|cm meter|year century|pennie dollar",
    128: "ounce gallon",
    180: "degree triangle",
    360: "degree",
    365: "day",
    366: "day",
    1000: "gram kilogram|meter kilometer|milliliter liter|ml liter|kg gram|km meter",
    1760: "yard mile",
    2000: "pound ton",
    3600: "second hour",
    5280: "feet mile",
}
_KNOWN = {value: [group.split() for group in groups.split("|")] for value, groups in _KNOWN_BY_WORDS.items()}
_EQUIVALENCE_BEFORE = Ending(
    r"(?:there (?:are|is)|equals?|equal to|equivalent to|=|has|have|is|are|contains?|of|with|and|a|standard) \(?"
)
_DIE = re.compile(r"[- ](?:sided|faced)| (?:sides|faces)")


def naming_fault(literal: Literal, context: Context) -> NoSite | None:
    if _is_date(literal, context):
        return NoSite.DATE
    if _is_label(literal):
        return NoSite.LABEL
    return NoSite.KNOWN_CONSTANT if _is_known(literal, context) else None


def _is_date(literal: Literal, context: Context) -> bool:
    assert literal.value is not None
    if "/" in literal.left[-1:] + literal.right[:1] and _SLASHED_DATE.search(
        literal.left[-8:] + literal.text + literal.right[:8]
    ):
        return True
    if literal.value <= 31:
        month = _MONTH_BEFORE(literal.before) and not literal.left.endswith(("may ", ", "))
        return month or bool(_MONTH_AFTER.match(literal.after) and not literal.right.startswith(" may"))
    if not _may_be_a_year(literal):
        return False
    if context.words & _TIME_WORDS and literal.value >= 1900 and literal.value != 2000:
        return True
    return any(_may_be_a_year(other) and _is_year(other) for other in context.literals)


def _may_be_a_year(literal: Literal) -> bool:
    return (
        literal.text.isdigit()
        and 1400 <= (literal.value or 0) < 2100
        and not re.search(
            r"(?:\\|\s)\$$", literal.left[-2:] if not literal.in_math or "\\$" in literal.left[-2:] else ""
        )
    )


def _is_year(literal: Literal) -> bool:
    return _YEAR_BEFORE(literal.before) or _MONTH_BEFORE(literal.before) or bool(_YEAR_AFTER.match(literal.right))


def _is_label(literal: Literal) -> bool:
    before = literal.before
    if literal.is_word:
        return (
            (literal.text[0].isupper()
            and bool(re.search(r"[a-z,] $", literal.left[-2:])))
            or (_LABEL_BEFORE(before)
            and bool(_ENDS_A_NAME.match(literal.after)))
        )
    if (_LABEL_SIGN(before) and not literal.in_math and not _NOT_A_LABEL(before)) or before.endswith("#"):
        return True
    if _LABEL_AFTER.match(literal.after) and (not literal.in_math or literal.right[:1] == "$"):
        return True
    if (literal.left.endswith("$") and not literal.in_math) or (literal.in_math and literal.right[:1] not in "$.,\\"):
        return False
    if _LABEL_BEFORE(before) and not before.endswith("volume "):
        return not _QUANTITY_WORD(before) or bool(_ENDS_A_NAME.match(literal.after))
    if _NAME_BEFORE(literal.left) and not _STARTERS(before):
        # "gave Tom 5 apples" has a noun after the number, and "Tank 2 holds" has a verb.
        return (
            bool(_ENDS_A_NAME.match(literal.after))
            or (literal.value or 0) <= 2
            or bool(re.match(r" [a-z]+s \$?\d", literal.right))
        )
    return False


def _is_known(literal: Literal, context: Context) -> bool:
    """Whether the number is a well-known constant: it has the value, and stands beside a word of its kind."""
    if literal.value == 6 and _DIE.match(literal.after):
        return True
    if literal.value in (22, 7) and re.search(r"22 ?(?:/|\}\{) ?7", context.text) and re.search(r"pi|π", context.lower):
        return True
    for group in _KNOWN.get(literal.value or 0, ()):
        if context.words.issuperset(group) and re.match(rf"[- ](?:\w+ )?{group[0]}", literal.after):
            # "works 7 days a week" is data that is easy to guess; "there are 7 days in a week" is no data at all.
            nearby = literal.before[-32:] + literal.after[:32]
            if (literal.value or 0) > 31 or (
                all(word in nearby for word in group) and _EQUIVALENCE_BEFORE(literal.before)
            ):
                return True
            if re.match(r"[- ]\w+ (?:in|to|per|make|equals?|is|=) ", literal.after) and all(
                word in literal.after for word in group
            ):
                return True
    return False


def is_customary(literal: Literal, context: Context) -> bool:
    """Whether the number has a well-known value in a problem of the kind, even if this one does not rely on it."""
    groups = _KNOWN.get(literal.value or 0, ())
    return any(
        context.words.issuperset(group) and group[0] in literal.after[:20] + literal.before[-20:] for group in groups
    )
