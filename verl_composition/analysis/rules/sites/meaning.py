"""Recognises numbers that are not a problem's data: labels, dates, known constants, examples and instructions."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from verl_composition.analysis.patterns import Cued
from verl_composition.analysis.rules.refusals import NoSite
from verl_composition.analysis.rules.sentences import SHOWN_TEXT, sentence_end
from verl_composition.analysis.rules.sites.context import EndsWith, ProblemContext
from verl_composition.analysis.rules.sites.spans import dollar_sign
from verl_composition.analysis.rules.sites.tokens import Literal

_MONTH = (
    r"(?:january|february|march|april|may|june|july|august|september|october|november|december"
    r"|(?:jan|feb|mar|apr|aug|sept?|oct|nov|dec)\.?)"
)
_MONTH_BEFORE = EndsWith(rf"\b{_MONTH}(?: \d\d?(?:st|nd|rd|th)?)?,? (?:of )?")
_MONTH_AFTER = re.compile(rf" (?:of )?{_MONTH}\b")
_SLASHED_DATE = re.compile(r"\d{1,4}([/.-])\d\d?\1\d{2,4}")
_YEAR_BEFORE = EndsWith(
    r"\b(?:in|since|year|during|until|till|circa|(?:summer|winter|spring|fall|end|start|beginning|class) of) "
)
_YEAR_OPENS = EndsWith(r"(?:^|[.?] )(?:between|by|from|before|after|around) ")
_YEAR_AFTER = re.compile(
    r"\$? ?(?:[年届级]|赛季|学年)|'?s\b|\$? [A-Z][A-Za-z]|\$? (?:season|model|census|election|edition|school year)"
)
# "The 1998 county fair" and "the flood of 1953", but not "the square of 1953".
_DETERMINER = EndsWith(
    r"(?:\b(?:the|an?|his|her|its|their|our|my|your|that|this)|['’]s) "
    r"(?:(?:spring|summer|fall|autumn|winter|early|late) )?",
    32,
)
_EVENT_OF = EndsWith(
    r"\b(?!(?:sum|product|square|cube|root|multiple|power|factor|divisor|digit|total|value|half|third|mean|average|out"
    r"|percent|inverse|factorization|set|group|expansion|representation)s?\b)[a-z]{3,} of "
)
_COUNTED_AFTER = re.compile(r" [a-z]")
_NOUN_AFTER = re.compile(r"(?:[-–/]\d{2,4})? [a-z]")
_TIME_WORDS = frozenset(("year", "born", "annual", "annually", "century", "population", "age"))
_LABELS = (
    "room locker problem question exercise figure fig. chapter section step route highway apartment flight gate "
    "platform channel grade level round phase stage option plan case version model size type task example no. aisle "
    "day week month year page floor table part lesson season episode act period equation statement condition rule "
    "bus lane seat"
)
_LABEL_WORDS = frozenset(_LABELS.split())
_QUANTITY_WORD = EndsWith(r"\b(?:each|every|per|a|one|that|this|next|last|first|second|third|the|to|with|of) \w+ ")
_NAME_BEFORE = EndsWith(r"\b[a-z]?[A-Z][A-Za-z]+[ ~]\$?", 18)
_STARTERS = EndsWith(
    r"\b(?:if|the|when|is|of|add|subtract|multiply|divide|find|compute|evaluate|simplify|express|convert"
    r"|write|let|given"
    r"|and|but|then|only|about|after|for|in|at|on|with|from|there|suppose|all|since|by|what|calculate|solve|factor|are"
    r"|exactly|over|every|each|another|to|around|does|expand|rationalize|determine|define|consider|base|mod|modulo) "
)
_ENDS_A_NAME = re.compile(
    r"[,.?:;)]|'s|$| (?:is|are|was|were|has|have|had|holds?|and|or|than|costs?|can|will|does|did|takes?|contains?|gets?"
    r"|to|in|on|at|for|with|by|the|which|that|when|if|[a-z]+ed)\b"
)
_LABEL_SIGN = EndsWith(r"# ?|№ ?|[a-z]{2}-|[图表例题] ?", 4)
_NOT_A_LABEL = EndsWith(r"(?:base|radius|degree|order|length|mod|sub)-", 8)
_LABEL_AFTER = re.compile(r"-?d\b|-dimensional| dimensions| ?[号月日]")

# A value is well known when the problem holds every word of one of its groups.
_KNOWN_BY_WORDS = {
    3: "feet yard|foot yard|teaspoon tablespoon",
    4: "suit card|quart gallon|week month|quarter dollar|wheel car|"
    "leg dog|leg cow|leg cat|leg horse|leg goat|leg sheep",
    6: "leg insect|leg ant|leg beetle",
    7: "day week",
    8: "leg spider|ounce cup|pint gallon|bit byte",
    12: "inch foot|inche foot|inche feet|month year|dozen",
    13: "suit card|rank card",
    16: "ounce pound|cup gallon",
    24: "hour day",
    26: "card deck",
    28: "day february",
    29: "day february",
    30: "day month|day april|day june|day september|day november",
    31: "day",
    36: "inche yard",
    52: "card|week year",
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
_EQUIVALENCE_BEFORE = EndsWith(
    r"(?:there (?:are|is)|equals?|equal to|equivalent to|=|has|have|is|are|contains?|lasts?|of|with|and|a|standard) \(?"
)
_EQUIVALENCE_AFTER = re.compile(r"[- ]\w+ (?:in|to|of|make|equals?|is|are|=) ")
_PARTS = re.compile(r"[- ](?:sided|faced)| (?:equal )?(?:sides|faces|vertices|corners|angles)")
_KNOWN_NEARBY = {
    12: re.compile(r"(?:in a|per|to a) dozen(?! \w)|dozen (?:is|=|equals|has|contains|means|\()"),
    26: re.compile("alphabet"),
    64: re.compile("chess"),
    90: re.compile("right angle"),
    180: re.compile(r"straight (?:angle|line)|angles (?:of|in) a triangle"),
    360: re.compile(r"full (?:circle|turn|rotation)"),
}

_FORMAT_SENTENCE = Cued(
    r"(?:your|the final) (?:\w+ )?(?:answers?|result|response|reply|output)\b|format(?:ted)?\b"
    r"|(?:^|(?<=[.?!] )|(?<=\n))(?:reply|respond|answer|output|return) (?:with|only|using|like|just)\b"
    r"|answers? (?:as|in|to|with|should|must|between|from)\b|(?:express|write|give|enter) (?:it|this|the result) "
    r"|round (?:it |the \w+ )?(?:off )?to |保留|精确到"
)
_FORMAT_PHRASE = Cued(
    r", (?:then )?(?:write|enter|submit|answer|output) \$?-?\d+\$?(?:\.| as (?:your|the) answer| instead)"
    r"|nearest \$?[\d,.]+|the form:?\s{0,2}(?:\$[^$]{0,120}\$|\\\(.{0,120}?\\\)|\\\[.{0,120}?\\\])",
    re.DOTALL,
)
_PRECISION = re.compile(
    r" (?:decimal (?:place|digit|point)|d\.p\.|significant|sig\.? fig|(?:place|digit)s? (?:after|past))"
)
# "Thus f(3) = 10." between a definition and the question.
_WORKED_CASE = Cued(r"(?:(?<=\. )|(?<=\.  )|(?<=\.\$ )|(?<=, ))(?:thus|hence),? (?=\$[^$]{1,60}=)")
_EXAMPLE = Cued(
    r"for (?:example|instance)|as an example|e\.g\b|[(\[](?:ex|eg|like|say)\b|\b(?:ex|eg)[.:]"
    r"|examples?:|such as|one such \w+ is|(?:,|numbers?) like (?=\$?\d)"
    r"|\((?:thus|so|here|that is|i\.e\.)"
    r"|(?:note|hint|reminder|remark) ?:|(?:note|recall|notice|remember) that|例如|比如|注[:：]|提示"
)
_EXAMPLE_BLOCK = Cued(r"^[#* ]*(?:example|sample)\b[^\n]{0,20}\n(?:[^\n]+\n)*(?=\n)", re.MULTILINE)
_NUMBERED_LINE = re.compile(
    r"\n(?:[ \t*#]{0,6}(?:\d+(?:\.\d+)*[.)、．](?!\d)(?:[ *]{0,3}\[[$*]{0,2}\d\d?[$*]{0,2}\])?|\(\$?\d+\$?\)|\[\d+\]"
    r"|(?:task|problem|exercise) [-\d. *]{1,20}$)|[(\[][^()\[\]\n]{0,40}(?:19|20)\d\d[^()\[\]\n]{0,40}[)\]])",
    re.MULTILINE,
)
_NUMBERING = re.compile(
    r"[(（\[;:](?:(?:(?<=[\s;:,.，；：。][(（])|(?<=quad[(（])|(?<=\\text\{[(（]))\d[)）](?![(^])|(?<=[;:]) \d[.)] "
    r"|(?<![;:])(?:本题|满分)?\$?\d+\$? ?(?:points?|pts?|marks?|分)\.?[)\]）])"
)
_CREDIT = Cued(r"(?:proposed by|author:|source:|\[i\])[^\n]{0,200}")
# A problem's number with no full stop after it: a sentence or a source begins next.
_OPENING_NUMBER = re.compile(
    r"\s{0,4}\$?\d{1,3}(?: ?\\cdot ?\d{1,3})?(?: ?\\quad ?)?\$? "
    r"(?=\((?:19|20)\d\d |(?:An?|The|Given|Let|If|In|For|Find|Suppose|There|What|How|Solve|Calculate|Determine) )"
)
# A formula such as `7-4-8` or `30^\circ-60^\circ-90^\circ` is a list, which with a symbol reads as a difference.
_ITEM = r"\d{1,4}(?:\^\{?\\circ\}?)?"
_HYPHENATED = Cued(rf"(?:\$|\\\(){_ITEM}(?:(?:\$?-{{1,2}}\$?|\\text\{{-\}}){_ITEM}){{2,12}}[.,?]?(?:\$|\\\))")
_ELLIPSIS = Cued(r"\\[lcvd]?dots[a-z]?|\. ?\. ?\.|[…⋯]|\\cdot ?\\cdot ?\\cdot|\band so on|\betc\b")
# A pattern reaches as far as the next word of prose or sign of relation.
_PATTERN_EDGE = re.compile(
    r"(?<![\\A-Za-z{])(?!and\b|cis\b)[A-Za-z]{2,}(?=[ :,.?])(?<![a-z]{2}[A-Z])|[=<>]|\\(?:[lg]eq?|equiv|pmod)\b|[一-鿿]"
)
# A pattern starts at most this many characters before its ellipsis.
_PATTERN_REACH = 400


def naming_fault(literal: Literal, context: ProblemContext) -> NoSite | None:
    if _is_date(literal, context):
        return NoSite.DATE
    if _is_label(literal, context):
        return NoSite.LABEL
    return NoSite.KNOWN_CONSTANT if _is_known(literal, context) else None


def _is_date(literal: Literal, context: ProblemContext) -> bool:
    assert literal.value is not None
    left, right = literal.left, literal.right
    if "/" in left[-1:] + right[:1] and _SLASHED_DATE.search(left[-8:] + literal.text + right[:8]):
        return True
    if literal.value <= 31:
        month = _MONTH_BEFORE(literal.before) and not literal.left.endswith(("may ", ", "))
        return month or bool(_MONTH_AFTER.match(literal.after) and not literal.right.startswith(" may"))
    if not _may_be_a_year(literal, context):
        return False
    if context.words & _TIME_WORDS and literal.value >= 1900 and literal.value != 2000:
        return True
    return any(_may_be_a_year(other, context) and _is_year(other) for other in context.literals)


def _may_be_a_year(literal: Literal, context: ProblemContext) -> bool:
    return literal.text.isdigit() and 1400 <= (literal.value or 0) < 2100 and not dollar_sign(literal, context)


def _is_year(literal: Literal) -> bool:
    if _YEAR_OPENS(literal.before) and (literal.value or 0) >= 1900:
        return True
    value = literal.value or 0
    if (value % 100 or value >= 1900) and _DETERMINER(literal.before) and _NOUN_AFTER.match(literal.after):
        return True
    if value % 50 and value > 1800 and not literal.in_math and _EVENT_OF(literal.before):
        return not _COUNTED_AFTER.match(literal.after)
    return _YEAR_BEFORE(literal.before) or _MONTH_BEFORE(literal.before) or bool(_YEAR_AFTER.match(literal.right))


def _is_label(literal: Literal, context: ProblemContext) -> bool:
    before, after = literal.before, literal.after
    label_word = before.endswith(" ") and before[-14:-1].rpartition(" ")[2].lstrip("(") in _LABEL_WORDS
    if literal.is_word:
        in_a_title = literal.text[0].isupper() and re.fullmatch(r"[a-z,] ", literal.left[-2:])
        return bool(in_a_title or (label_word and _ENDS_A_NAME.match(after)))
    if before.endswith(("#", "# ")) and not re.search(r"[\w)] ?# ?$", before[-4:]) and literal.in_math:
        return True
    if literal.in_math and not (literal.left.endswith(("$", "\\(")) and literal.right.lstrip(".,")[:1] in "$\\"):
        return False
    if dollar_sign(literal, context):
        return False
    if (_LABEL_SIGN(before) and not _NOT_A_LABEL(before)) or _LABEL_AFTER.match(after):
        return True
    if label_word:
        return before.endswith("the grade ") or not _QUANTITY_WORD(before) or bool(_ENDS_A_NAME.match(after))
    if _NAME_BEFORE(literal.left) and not _STARTERS(before):
        # "gave Tom 5 apples" has a noun after the number, and "Tank 2 holds 40" has a verb.
        return bool(_ENDS_A_NAME.match(after) or re.match(r" [a-z]+s \d", after)) or (literal.value or 0) <= 2
    return False


def _is_known(literal: Literal, context: ProblemContext) -> bool:
    """Whether the number is a well-known constant: it has the value, and stands beside a word of its kind."""
    value, after = literal.value or 0, literal.after
    if _PARTS.match(after) and (value == 6 or value in context.implied):
        return True
    if value in (22, 7) and re.search(r"22 ?(?:/|\}\{) ?7", context.text) and re.search(r"pi|π", context.lower):
        return True
    nearby = literal.before[-32:] + " " + after[:32]
    if value in _KNOWN_NEARBY and _KNOWN_NEARBY[value].search(nearby):
        return True
    for group in _KNOWN.get(value, ()):
        if context.words.issuperset(group) and re.match(rf"[- ](?:\w+ )?{group[0]}", after):
            # "works 7 days a week" is data that is easy to guess; "there are 7 days in a week" is no data at all.
            stated = _EQUIVALENCE_BEFORE(literal.before) or _EQUIVALENCE_AFTER.match(after)
            if value > 31 or (stated and all(word in nearby for word in group)):
                return True
    return False


def is_customary(literal: Literal, context: ProblemContext) -> bool:
    """Whether the number has a well-known value in a problem of the kind, even if this one does not rely on it."""
    groups = _KNOWN.get(literal.value or 0, ())
    return any(
        context.words.issuperset(group) and group[0] in literal.after[:20] + literal.before[-20:] for group in groups
    )


class Region(NamedTuple):
    """A stretch of the text in which no number is data."""

    start: int
    end: int
    reason: NoSite


def find_regions(context: ProblemContext) -> list[Region]:
    text = context.text
    # Lower-casing a few letters changes the length of the text, and so every position after them.
    lower = context.lower if len(context.lower) == len(text) else text
    regions = [
        Region(*match.span(), NoSite.NUMBERING) for one in (_NUMBERING, _CREDIT) for match in one.finditer(lower)
    ]
    regions += [
        Region(line.start(), line.end() - 1, NoSite.NUMBERING) for line in _NUMBERED_LINE.finditer(f"\n{lower}")
    ]
    if opening := _OPENING_NUMBER.match(text):
        regions.append(Region(*opening.span(), NoSite.NUMBERING))
    regions += [Region(*match.span(), NoSite.ANSWER_FORMAT) for match in _FORMAT_PHRASE.finditer(lower)]
    regions += [Region(n.start, n.end, NoSite.ANSWER_FORMAT) for n in context.literals if _PRECISION.match(n.after)]
    regions += _to_end_of_sentence(_FORMAT_SENTENCE, lower, text, NoSite.ANSWER_FORMAT)
    regions += [_whole_aside(region, context) for region in _to_end_of_sentence(_EXAMPLE, lower, text, NoSite.EXAMPLE)]
    regions += _to_end_of_sentence(_WORKED_CASE, lower[: context.question_start], text, NoSite.EXAMPLE)
    regions += [Region(*match.span(), NoSite.JUXTAPOSED) for match in _HYPHENATED.finditer(text)]
    regions += [Region(*match.span(), NoSite.QUOTED) for match in SHOWN_TEXT.finditer(text)]
    regions += [Region(*match.span(), NoSite.EXAMPLE) for match in _EXAMPLE_BLOCK.finditer(lower)]
    return regions + list(_patterns(context))


def _to_end_of_sentence(pattern: Cued, lower: str, text: str, reason: NoSite) -> Iterator[Region]:
    end = 0
    while match := pattern.search(lower, end):
        end = sentence_end(text, match.end())
        yield Region(match.start(), end, reason)


def _whole_aside(region: Region, context: ProblemContext) -> Region:
    """Widen an example: "The number 99, for example" starts earlier, and one after the question runs to the end."""
    if context.text.endswith(", ", 0, region.start):
        clause = max(context.text.rfind(mark, 0, region.start) for mark in (". ", "? ", ".$ ", "("))
        if context.lower.startswith("for ", region.start):
            region = region._replace(start=clause + 1)
    asked = sentence_end(context.text, context.question_start)
    return region._replace(end=len(context.text)) if region.start >= asked - 1 else region


def _patterns(context: ProblemContext) -> Iterator[Region]:
    """The terms around an ellipsis, except for the one new number that ends them."""
    text, end = context.text, 0
    while ellipsis := _ELLIPSIS.search(text, end):
        start = max(end, ellipsis.start() - _PATTERN_REACH)
        if ellipsis[0][0].isalpha() or ellipsis[0] in ("\\vdots", "\\ddots"):
            # The pattern is spread over sentences or over the rows of an array.
            end = sentence_end(text, ellipsis.end()) if ellipsis[0][0] == "\\" else ellipsis.end()
            yield Region(start, end, NoSite.PATTERN)
            continue
        edges = list(_PATTERN_EDGE.finditer(text, start, ellipsis.start()))
        # In `a=1, b=2, ...` the relations are the pattern.
        if edges and not any(edge[0] == "=" for edge in edges[-2:-1]):
            start = edges[-1].end()
        edge = _PATTERN_EDGE.search(text, ellipsis.end())
        end = edge.start() if edge else len(text)
        terms = [literal for literal in context.literals if start <= literal.start < end]
        seen = {literal.value for literal in terms if literal.start < ellipsis.start()}
        new = [literal for literal in terms if literal.value not in seen]
        if len(new) == 1 and not _ELLIPSIS.search(text, new[0].end, end):
            yield Region(start, new[0].start, NoSite.PATTERN)
            start = new[0].end
        yield Region(start, end, NoSite.PATTERN)
