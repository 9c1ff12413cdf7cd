"""Finds the answer that a response gives to each problem of a Chain. Linear in the length of the response.

Each box belongs to one problem, and a problem's last box counts. No gold is looked at, so however a response is read,
it has one guess for each problem.
"""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from verl_composition.answers.boxes import closing_brace, last_box
from verl_composition.answers.identity import vote_key
from verl_composition.chains.record import ChainRecord
from verl_composition.chains.wording import ANSWER

_NEAR = 120
"""How far from a box, in characters, words can be about it."""
_BOX = re.compile(r"\\(?:boxed|fbox)")
_MARKS = r"(?:[\W_]|\\(?:text[a-z]*|math[a-z]+|q?quad|displaystyle|item|hline|(?:begin|end)\{\w+)\b)*"
_LINE = re.compile(r"[-* ]*Problem (\d\d?)[:* $\\(]+\\boxed\{(?!.*(?:box|roblem))(.*)\}[ $*.\\)]*")

_NUMBER = r"(\d{1,2}(?!\d|\.\d)|[一二三四五六七八九十](?![一二三四五六七八九十]))"
_WORDS = ("Problem", "problem", "PROBLEM", "Question", "question", "问题", "题目")
# With a literal at the start of every branch, `re` passes over other text several times as fast.
_NAMES = (*(rf"{word}[ ~#*\\}}]{{0,3}}{_NUMBER}" for word in _WORDS), rf"第 ?{_NUMBER} ?道?题")
_NUMBERED_HEADING = re.compile(r"^(?:#+ \**|\*\*)(\d{1,2})(?=[.):](?!\d))", re.MULTILINE)
_WORDS_AT_NUMBER = re.compile(r"([^\W\d]*)\W{0,2}\{number\} ?([^\W\d]*)")
# "2.", "(2)", "P2:" and a table's row also number the steps of a solution, so they count only right before a box.
_ITEM = re.compile(
    rf"(?:^|\n)(?:[^\w\n]*(?i:[pqa]|answer|part)?[ _{{]*(\d{{1,2}})[ *$}}]*(?:[.):：、&\]→]|->){_MARKS}"
    r"|[ ]*\|[ *]*(\d{1,2})[ *]*\|[^\n]*)\Z"
)
_LINE_START = re.compile(
    rf"(?:^|\n){_MARKS}(?:\d+{_MARKS})?(?i:(?:step \d+|solution|solving|solve|to|for|of){_MARKS})*\Z"
)
_HEADING_END = re.compile(r" *(?:[:.)(*}|：、—–\n-]|(?i:solution|answer)|$)")
_ONLY_MARKS = re.compile(_MARKS)
_ONE_CLAUSE = re.compile(rf"[\W_]{{0,6}}(?:[^\n.!?。]|\.\d)*(?:\n{_MARKS})?")
_CITES = re.compile(r"(?i)(?:\b(?:from|using|use|with|by|since|given|substitut\w+)\b|根据|由|利用|代入)[^\n.。]*\Z")
_CORRECTS = re.compile(r"(?i)(?:mistake|error|correction|recheck|redo|更正)[^\n.。]*\Z")
_FINAL = re.compile("(?i)final answer|最终答案")
_SEVERAL = re.compile(r"(?i)answers|答案(?:依次|分别)")
_OR = r"(?:or|maybe|perhaps|possibly|alternatively|或者?)"
_ALTERNATIVE = re.compile(rf"(?i)(?:{_MARKS}{_OR})+{_MARKS}(?:[a-z] ?= ?)?")
_LIST_GAP = re.compile(rf"{_MARKS}(?:(?:and|和){_MARKS})?(?:[a-z](?:_\d)? ?= ?)?")
_SYMBOL = r"([A-Z](?:_\{\d+\})?)"
_SYMBOL_BEFORE = re.compile(rf"(?<![\w\\]){_SYMBOL}[ $\\)*]*(?:=|is)(?:[^a-z\n,;]|\\[a-z]+\b)*\Z")
_SYMBOL_INSIDE = re.compile(rf"{_SYMBOL} ?=")
_TRIMMINGS = re.compile(
    r"^(?:[\s:：=&}]|\\ |\\q?quad)+|(?:[\s,;&]|\\ |\\\\|\\q?quad|\\text[a-z]*\{|\\end\{\w+\}){1,20}$"
)


class FoundBox(NamedTuple):
    before: str
    """The text since the box before."""
    content: str


def closing_answers(text: str, record: ChainRecord, tail_is_boxed: bool = True) -> list[str | None]:
    """For each problem, what its box holds, or None. `text` is a response without its thinking."""
    if as_asked := _list_as_asked(text, record.depth):
        return as_asked
    own = record.wording if isinstance(record.wording, dict) else {}
    names = _names(own.get("line", ""), own.get("heading", ""))
    if not names.search(text):
        names = _NUMBERED_HEADING
    boxes = list(_boxes(text, names))
    for unboxed in (0,) if tail_is_boxed else (0, 1):
        if listed := _unlabelled_list(boxes, names, record.depth - unboxed):
            return [box.content or None for box in listed] + [None] * unboxed
    found: list[list[str]] = [[] for _ in record.parts]
    section = 0
    together: list[str] = []
    for index, box in enumerate(boxes):
        if index and _continues(box.before) and not _is_for_symbol(box, record, section):
            together.append(box.content)
            continue
        is_last = index == len(boxes) - 1
        section, together = _section(box.before, names, section, found), [box.content]
        if (labelled := _label(box.before, names, record.depth)) is not None:
            found[labelled] = together
        elif not found[section]:
            found[section] = together
        elif not (_is_for_symbol(box, record, section) or (is_last and _repeats(box, found))):
            concludes = is_last and ((tail_is_boxed and not found[-1]) or _FINAL.search(box.before))
            found[-1 if concludes else section] = together
    return [_joined(contents) for contents in found]


def _list_as_asked(text: str, depth: int) -> list[str | None]:
    """A closing list in the prompt's own words outranks all before it, so most responses need no more reading."""
    answers: list[str | None] = []
    for number, line in enumerate(text.rstrip().rsplit("\n", depth)[-depth:], 1):
        found = _LINE.fullmatch(line)
        if not found or int(found[1]) != number or closing_brace(line, found.start(2)) != found.end(2):
            return []
        answers.append(found[2].strip() or None)
    return answers if len(answers) == depth else []


@lru_cache(maxsize=1 << 4)
def _names(*own_phrases: str) -> re.Pattern[str]:
    """Finds the name of a problem, also in the words that a user's own wording has around its number."""
    own = [
        rf"(?<![A-Za-z])(?i:{re.escape(words[1])})\W{{0,3}}?{_NUMBER} ?{re.escape(words[2])}"
        for words in map(_WORDS_AT_NUMBER.search, own_phrases)
        if words and (words[1] or words[2])
    ]
    return re.compile("|".join([*own, *_NAMES]))


def _place(name: re.Match[str]) -> int:
    number = name[name.lastindex or 0]
    return int(number) - 1 if number.isdecimal() else "一二三四五六七八九十".index(number)


def _boxes(text: str, names: re.Pattern[str]) -> Iterator[FoundBox]:
    """A box that holds another is passed over. One that names problems gives a box for each."""
    starts = [box.start() for box in _BOX.finditer(text)]
    read = 0
    for start, stop in zip(starts, [*starts[1:], len(text)], strict=False):
        content = last_box(text[start:stop]) or ""
        if not content and stop < len(text):
            continue
        inner = list(names.finditer(content))
        if not inner:
            yield FoundBox(text[read:start], content)
        for name, end in zip(inner, [*(name.start() for name in inner[1:]), len(content)], strict=False):
            answer = _TRIMMINGS.sub("", content[name.end() : end])
            yield FoundBox(f"\n{name[0]}:", answer[:-1] if answer.count("}") > answer.count("{") else answer)
        read = max(text.find(content, start + len("\\boxed"), stop), start) + len(content)


def _unlabelled_list(boxes: list[FoundBox], names: re.Pattern[str], count: int) -> list[FoundBox]:
    """One box for each problem, in order, if the response ends with such a list or holds nothing else."""
    last = boxes[-count:]
    if len(last) < count or any(_is_alternative(box.before) for box in last[1:]):
        return []
    if len(boxes) == count and not any(names.search(box.before) or _ITEM.search(box.before[-_NEAR:]) for box in boxes):
        return last
    lead, gaps = last[0].before[-_NEAR:], [box.before for box in last[1:]]
    announced = _SEVERAL.search(lead) and len(names.findall(lead.rstrip(" :$\\[(\n").rpartition("\n")[2])) != 1
    is_row = all("|" in gap for gap in gaps)
    return last if gaps and (announced or is_row) and all(map(_is_list_gap, gaps)) else []


def _continues(gap: str) -> bool:
    """Whether a box and the one before it are alternatives, or the members of one answer."""
    return _is_alternative(gap) or (_is_list_gap(gap) and "\n" not in gap and not gap.strip("} $").startswith("="))


def _is_alternative(gap: str) -> bool:
    return len(gap) < _NEAR and bool(_ALTERNATIVE.fullmatch(gap))


def _is_list_gap(gap: str) -> bool:
    return len(gap) < _NEAR and bool(_LIST_GAP.fullmatch(gap))


def _section(gap: str, names: re.Pattern[str], section: int, found: list[list[str]]) -> int:
    """The problem that is being solved at the end of `gap`. A passing mention of another changes nothing."""
    for name in names.finditer(gap):
        place = _place(name)
        moves_on = place == section + 1 and found[section]
        corrects = found[-1] and _CORRECTS.search(gap, max(name.start() - _NEAR, 0), name.start())
        if 0 <= place < len(found) and (moves_on or corrects or _is_heading(gap, name)):
            section = place
    return section


def _is_heading(gap: str, name: re.Match[str]) -> bool:
    line = gap[max(name.start() - _NEAR, 0) : name.start()].rpartition("\n")[2]
    return bool(_LINE_START.match(line) and ("#" in line or _HEADING_END.match(gap, name.end())))


def _label(gap: str, names: re.Pattern[str], depth: int) -> int | None:
    """The problem that the words just before a box name, unless they only cite it."""
    near = gap[-_NEAR:]
    *_, name = None, *names.finditer(near)
    if name and (_ONLY_MARKS.fullmatch(near, name.end()) or _ONE_CLAUSE.fullmatch(near, name.end())):
        place = -1 if _CITES.search(near, 0, name.start()) else _place(name)
    else:
        item = _ITEM.search(near)
        place = _place(item) if item else -1
    return place if 0 <= place < depth else None


def _is_for_symbol(box: FoundBox, record: ChainRecord, section: int) -> bool:
    """Whether the box holds a symbol's value that is not this problem's answer, as in "so X = \\boxed{7}"."""
    head = record.parts[section].head
    answer = head if head and head.definition == ANSWER else None
    entries = [entry for part in record.parts for entry in (*part.sites, part.head) if entry and entry is not answer]
    stated = _SYMBOL_BEFORE.search(box.before[-_NEAR:]) or _SYMBOL_INSIDE.match(box.content)
    return any(stated[1] == entry.symbol for entry in entries) if stated else False


def _repeats(box: FoundBox, found: list[list[str]]) -> bool:
    """Whether the box only gathers the answers that were given already."""
    return "," in box.content and vote_key(box.content) == vote_key(", ".join(_joined(one) or "" for one in found))


def _joined(contents: list[str]) -> str | None:
    """Boxes that differ form a list, which is right only if the gold is that list."""
    if len(contents) > 1:
        contents = list({vote_key(content): content for content in contents}.values())
    return ", ".join(contents) if contents and all(contents) else None
