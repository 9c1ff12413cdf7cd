"""Stretches of a problem whose numbers are not its data: instructions, examples, numbering, patterns."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from verl_composition.analysis.rules.refusals import NoSite
from verl_composition.analysis.rules.sentences import sentence_end
from verl_composition.analysis.rules.sites.context import ProblemContext

_FORMAT_SENTENCE = re.compile(
    r"(?:your|the final) (?:\w+ )?(?:answers?|result|response)\b|format\b"
    r"|answers? (?:as|in|to|with|should|must|between|from)\b|(?:express|write|give|enter) (?:it|this|the result) "
    r"|round (?:it |the \w+ )?(?:off )?to |保留|精确到"
)
_FORMAT_PHRASE = re.compile(
    r", (?:then )?(?:write|enter|submit|answer|output) \$?-?\d+\$?(?:\.| as (?:your|the) answer| instead)"
    r"|nearest \$?[\d,.]+|the form:?\s{0,2}(?:\$[^$]{0,120}\$|\\\(.{0,120}?\\\)|\\\[.{0,120}?\\\])",
    re.DOTALL,
)
_PRECISION = re.compile(
    r" (?:decimal (?:place|digit|point)|d\.p\.|significant|sig\.? fig|(?:place|digit)s? (?:after|past))"
)
# "Thus f(3) = 10." between a definition and the question.
_WORKED_CASE = re.compile(r"(?:(?<=\. )|(?<=\.  )|(?<=\.\$ )|(?<=, ))(?:thus|hence),? (?=\$[^$]{1,60}=)")
_EXAMPLE = re.compile(
    r"for (?:example|instance)|as an example|e\.g\.|examples?:|such as|one such \w+ is|(?:,|numbers?) like (?=\$?\d)"
    r"|\((?:thus|so|here|that is|i\.e\.)"
    r"|(?:note|hint|reminder|remark) ?:|(?:note|recall|notice|remember) that|例如|比如|注[:：]|提示"
)
_NUMBERING = re.compile(
    r"^[ \t*#]{0,6}(?:\d+(?:\.\d+)*[.)、．](?!\d)(?:[ *]{0,3}\[[$*]{0,2}\d\d?[$*]{0,2}\])?|\(\$?\d+\$?\)|\[\d+\]"
    r"|(?:task|problem|exercise) [-\d. *]{1,20}$)"
    r"|(?:(?<=[\s;:,.，；：。])|(?<=quad)|(?<=\\text\{))[(（]\d[)）](?![(^])|[;:] \d[.)] "
    r"|[(\[（](?:本题|满分)?\$?\d+\$? ?(?:points?|pts?|marks?|分)\.?[)\]）]"
    r"|^[(\[][^()\[\]\n]{0,40}(?:19|20)\d\d[^()\[\]\n]{0,40}[)\]]|(?:proposed by|author:|source:|\[i\])[^\n]{0,200}",
    re.MULTILINE,
)
# A problem's number with no full stop after it: a sentence or a source begins next.
_OPENING_NUMBER = re.compile(
    r"\s{0,4}\$?\d{1,3}(?: ?\\cdot ?\d{1,3})?(?: ?\\quad ?)?\$? "
    r"(?=\((?:19|20)\d\d |(?:An?|The|Given|Let|If|In|For|Find|Suppose|There|What|How|Solve|Calculate|Determine) )"
)
# A formula such as `7-4-8` or `30^\circ-60^\circ-90^\circ` is a list, which with a symbol reads as a difference.
_ITEM = r"\d{1,4}(?:\^\{?\\circ\}?)?"
_HYPHENATED = re.compile(rf"(?:\$|\\\(){_ITEM}(?:(?:\$?-{{1,2}}\$?|\\text\{{-\}}){_ITEM}){{2,12}}[.,?]?(?:\$|\\\))")
_ELLIPSIS = re.compile(r"\\[lcvd]?dots[a-z]?|\. ?\. ?\.|[…⋯]|\\cdot ?\\cdot ?\\cdot|\band so on|\betc\b")
# A pattern reaches as far as the next word of prose or sign of relation.
_PATTERN_EDGE = re.compile(
    r"(?<![\\A-Za-z{])(?!and\b|cis\b)[A-Za-z]{2,}(?=[ :,.?])(?<![a-z]{2}[A-Z])|[=<>]|\\(?:[lg]eq?|equiv|pmod)\b|[一-鿿]"
)
# A pattern starts at most this many characters before its ellipsis.
_PATTERN_REACH = 400


class Region(NamedTuple):
    start: int
    end: int
    reason: NoSite


def find_regions(context: ProblemContext) -> list[Region]:
    text = context.text
    # Lower-casing a few letters changes the length of the text, and so every position after them.
    lower = context.lower if len(context.lower) == len(text) else text
    regions = [Region(*match.span(), NoSite.NUMBERING) for match in _NUMBERING.finditer(lower)]
    if opening := _OPENING_NUMBER.match(text):
        regions.append(Region(*opening.span(), NoSite.NUMBERING))
    regions += [Region(*match.span(), NoSite.ANSWER_FORMAT) for match in _FORMAT_PHRASE.finditer(lower)]
    regions += [Region(n.start, n.end, NoSite.ANSWER_FORMAT) for n in context.literals if _PRECISION.match(n.after)]
    regions += _to_end_of_sentence(_FORMAT_SENTENCE, lower, text, NoSite.ANSWER_FORMAT)
    regions += [_whole_aside(region, context) for region in _to_end_of_sentence(_EXAMPLE, lower, text, NoSite.EXAMPLE)]
    regions += _to_end_of_sentence(_WORKED_CASE, lower[: context.question_start], text, NoSite.EXAMPLE)
    regions += [Region(*match.span(), NoSite.JUXTAPOSED) for match in _HYPHENATED.finditer(text)]
    return regions + list(_patterns(context))


def _to_end_of_sentence(pattern: re.Pattern[str], lower: str, text: str, reason: NoSite) -> Iterator[Region]:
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
