"""Finds the answer that a response gives to each problem of a chain, in time linear in its length.

Each box belongs to one problem, and a problem's last box counts. The golds play no part in the reading, so a
response has only one guess for each problem, however many boxes it writes.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from functools import cache, lru_cache
from typing import NamedTuple

from verl_composition.answers.boxes import TWO_BOXES, closing_brace, final_answer, last_box
from verl_composition.answers.forms import MAX_ANSWER_CHARS
from verl_composition.answers.identity import vote_key
from verl_composition.answers.latex import WORD, join_thousands, normalise
from verl_composition.chains.record import ChainRecord
from verl_composition.chains.wording import ANSWER
from verl_composition.reward.statements import Mention, stated_answer

_NEAR = 120
"""Words further from a box than this many characters are not taken to be about it."""
_BOX = re.compile(r"\\(?:boxed|fbox)(?:\{([^{}\\]*)\})?")
_MARKUP = r"(?:[\W_]|\\(?:text[a-z]*|math[a-z]+|q?quad|displaystyle|item|hline|(?:begin|end)\{\w+)\b)*"
_LINE = re.compile(
    r"[-*| ]*(?:Problem |问题 ?|第 ?)?(\d\d?)\** ?题?[:：.)|][:* $\\(]*"
    r"\\boxed\{(?!.*(?:box|roblem|题))(.*)\}[ $*.\\)|\r]*"
)

_NUMBER = r"(\d{1,2}(?!\d|\.\d)|[一二三四五六七八九十](?![一二三四五六七八九十]))"
_WORDS = ("Problem", "problem", "PROBLEM", "Question", "question", "问题", "题目")
# `re` finds one literal several times as fast as a choice of them, so we search only for words that occur.
_NAMES = {word: re.compile(rf"{word}[ ~#*\\}}]{{0,3}}{_NUMBER}") for word in _WORDS}
_NAMES["第"] = re.compile(rf"第 ?{_NUMBER} ?道?题")
_NUMBERED_HEADING = re.compile(r"^(?:#+ \**|\*\*)(\d{1,2})(?=[.):](?!\d))", re.MULTILINE)
_WORDS_AT_NUMBER = re.compile(r"([^\W\d]*)\W{0,2}\{number\} ?([^\W\d]*)")
# "2.", "(2)", "P2:" and a table's row also number the steps of a solution, so they count only right before a box.
_ITEM = re.compile(
    rf"\n(?:[^\w\n]*(?i:[pqa]|answer|part)?[ _{{]*(\d{{1,2}})[ *$}}]*(?:[.):：、&\]→]|->){_MARKUP}"
    r"|[ ]*\|[ *]*(\d{1,2})[ *]*\|[^\n]*)\Z"
)
_LINE_START = re.compile(
    rf"(?:^|\n){_MARKUP}(?:\d+{_MARKUP})?(?i:(?:step \d+|solution|solving|solve|to|for|of){_MARKUP})*\Z"
)
_HEADING_END = re.compile(r" *(?:[:.)(*}|：、—–\n-]|(?i:solution|answer)|$)")
_SAYS_IS = re.compile(rf"{_MARKUP}(?:(?i:is|should|must|be|actually|corrected|final|answer|的?答案[是为]?){_MARKUP})*")
_ONE_CLAUSE = re.compile(rf"[\W_]{{0,6}}(?:[^\n.!?。]|\.\d)*(?:\n{_MARKUP})?")
_CITES = re.compile(r"(?i)(?:\b(?:from|using|use|with|by|since|given|substitut\w+)\b|根据|由|利用|代入)[^\n.。]*\Z")
_CORRECTION = "mis(?:take|count|calc|read)|error|correction|re(?:check|do|visit|consider)|更正"
_CORRECTS = re.compile(f"(?i){_CORRECTION}")
_RETRACTS = re.compile(rf"(?i){_CORRECTION}|\b(?:wait|no|not|wrong|sorry|oops|actually|instead|should)\b|不对")
# `####` before a word is a heading. The look-ahead is bounded, since a response may be one long run of `#`.
_FINAL_MARKER = re.compile(r"####(?![# *]{0,80}[^\W\d])|[Aa]nswer\**:|<answer>")
_WIDE_GAP = re.compile(r"\\(?:q?quad|[\\& ])")
_SUMMARY_GAP = re.compile(r"[,;:]|\band\b")
_SUMMARY_MARKUP = re.compile(r"\\(?:begin|end)\{\w+\}(?:\{[lcr]+\})?|&|\brespectively")
_SENTENCE_END = re.compile("[\n.。]")
_FINAL = re.compile("(?i)final answer|最终答案")
_SEVERAL = re.compile(r"(?i)answers|答案(?:依次|分别)")
_OR = r"(?:or|maybe|perhaps|possibly|alternatively|或者?)"
_ALTERNATIVE = re.compile(rf"(?i){_MARKUP}{_OR}(?![a-z])[^\n.!?。]*(?:\n{_MARKUP})?")
_LIST_GAP = re.compile(rf"{_MARKUP}(?:(?:and|和){_MARKUP})?(?:[a-z](?:_\d)? ?= ?)?")
_INDEX = r"(?:_\{\d+\})?"
_SYMBOL_BEFORE = re.compile(rf"([A-Z](?<![\w\\].){_INDEX})[ $\\)*]*(?:=|is)(?:[^a-z\n,;]|\\[a-z]+\b)*\Z")
_SYMBOL_INSIDE = re.compile(rf"([A-Z]{_INDEX}) ?=")
_PADDING = re.compile(r"^(?:[\s:：=&}]|\\ |\\q?quad)+|(?:[\s,;&]|\\ |\\\\|\\q?quad|\\text[a-z]*\{|\\end\{\w+\}){1,20}$")


class FoundBox(NamedTuple):
    before: str
    """The text since the box before."""
    content: str
    names: list[re.Match[str]]
    """The problems that `before` names."""


def closing_answers(text: str, record: ChainRecord, tail_is_boxed: bool = True) -> list[str | None]:
    """For each problem, the response's answer, or None. `text` is a response without its thinking.

    An earlier problem that has no box gets the answer that the response states in words.
    """
    if listed := _closing_list(text, record.depth):
        return listed
    own = record.wording if isinstance(record.wording, dict) else {}
    words = tuple([word for word, name in _NAMES.items() if word in text and name.search(text)])
    names = _name_pattern(words, own.get("line", ""), own.get("heading", ""))
    if not (names and names.search(text)):
        names = _NUMBERED_HEADING
    text, ending = (text, "") if tail_is_boxed else _split_at_final_marker(text, names)
    if not tail_is_boxed and (listed := _closing_list(text, record.depth - 1)):
        return [*listed, final_answer(ending)]

    @cache
    def mentions() -> list[Mention]:
        return [Mention(_problem_index(one), *one.span(), _is_heading(text, one)) for one in names.finditer(text)]

    def stated(index: int) -> str | None:
        return stated_answer(text, record, index, mentions())

    *earlier, last = _boxed_answers(text, record, names, tail_is_boxed, stated)
    is_lone_box = earlier[0] and text.count("\\boxed") == 1 and not mentions()
    if is_lone_box and (tail_is_boxed or re.search(rf"(?<![\w.]){re.escape(earlier[0] or '')}(?!\.?\w)", ending)):
        earlier[0], last = None, earlier[0]  # The response gives only its final answer.
    return [*(answer or stated(index) for index, answer in enumerate(earlier)), final_answer(ending) or last]


def _split_at_final_marker(text: str, names: re.Pattern[str]) -> tuple[str, str]:
    """What stands before the last `####`, `Answer:` or `<answer>`, and the rest, which is about the last problem."""
    start = max((marker.start() for marker in _FINAL_MARKER.finditer(text)), default=len(text))
    return (text, "") if names.search(text, text.rfind("\n", 0, start) + 1) else (text[:start], text[start:])


def _boxed_answers(
    text: str, record: ChainRecord, names: re.Pattern[str], tail_is_boxed: bool, stated: Callable[[int], str | None]
) -> list[str | None]:
    """A box belongs to the problem that its label names, or else to the section, which is the problem being solved."""
    boxes, rest = _boxes(text, names)
    for unboxed in (0,) if tail_is_boxed else (0, 1):
        if record.depth - unboxed > 1 and (unlabelled := _unlabelled_list(boxes, names, record.depth - unboxed)):
            return [box.content or None for box in unlabelled] + [None] * unboxed
    found: list[list[str]] = [[] for _ in record.parts]
    section, explicit, settled = 0, False, False
    together: list[str] = []
    for box in boxes:
        if together and _joins_previous_box(box, record, section):
            together.append(box.content)
            continue
        # After "Problem 1: \boxed{41}", only another name or a correction leads back to an earlier problem.
        settled = (settled or explicit) and not box.names and not _RETRACTS.search(box.before)
        section, together = _current_section(box, section, found), [box.content]
        named, explicit = _label(box, record.depth)
        if named is not None and not explicit and found[named] and not found[section]:
            named = None  # "As in Problem 1, the count is ..."
        index = section if named is None else named
        is_last = box is boxes[-1] and not any(_is_heading(rest, one) for one in names.finditer(rest))
        if explicit or not found[index]:
            if is_last and not explicit and not found[-1] and index < record.depth - 1:
                said = stated(index)  # In "Problem 1: 41. So \boxed{102}", the box is the final answer.
                index = -1 if said and vote_key(said) != vote_key(box.content) else index
            found[index] = together
        elif _is_for_symbol(box, record, index) or _repeats_answers(box, found, is_last and named is None):
            continue
        elif named is None and (settled or (is_last and _is_final_answer(box, found, tail_is_boxed))):
            found[-1] = together
        else:
            found[index] = together
    if len(together) == record.depth and not explicit and _lists_all_answers(together, found):
        return list(together)
    return [_joined(contents) for contents in found]


def _closing_list(text: str, depth: int) -> list[str | None]:
    """The answers, if the response ends with a line for each problem in order. That overrides all earlier boxes."""
    before, box, after = text.rpartition("\\boxed")
    if "\\fbox" in after:
        return []
    lines = [line for line in (before + box + after.partition("\n")[0]).rsplit("\n", 2 * depth) if line]
    answers: list[str | None] = []
    for number, line in enumerate(lines[-depth:], 1):
        found = _LINE.fullmatch(line)
        if not found or int(found[1]) != number or closing_brace(line, found.start(2)) != found.end(2):
            return []
        answers.append(found[2].strip() or None)
    return answers if len(answers) == depth else []


@lru_cache(maxsize=1 << 6)
def _name_pattern(words: tuple[str, ...], *own_phrases: str) -> re.Pattern[str] | None:
    """Finds the name of a problem, also in the words that a user's own wording has around its number."""
    patterns = [
        rf"(?<![A-Za-z])(?i:{re.escape(own[1])})\W{{0,3}}?{_NUMBER} ?{re.escape(own[2])}"
        for own in map(_WORDS_AT_NUMBER.search, own_phrases)
        if own and (own[1] or own[2])
    ]
    patterns += [_NAMES[word].pattern for word in words]
    return re.compile("|".join(patterns)) if patterns else None


def _problem_index(name: re.Match[str]) -> int:
    number = name[name.lastindex or 0]
    return int(number) - 1 if number.isdecimal() else "一二三四五六七八九十".index(number)


def _boxes(text: str, names: re.Pattern[str]) -> tuple[list[FoundBox], str]:
    """The boxes, and the text after them. A box around another is skipped, and one that names problems is split."""
    boxes, read = [], 0
    for box, stop in _matches_with_next_start(_BOX, text):
        start = box.start()
        content = (box[1] or last_box(text[start:stop]) or "").strip()
        if not content and stop < len(text):
            continue
        for before, answer in _split_box(content, names) if names.search(content) else [(text[read:start], content)]:
            boxes.append(FoundBox(before, answer, list(names.finditer(before))))
        read = max(text.find(content, start + len("\\boxed"), stop), start) + len(content)
    return boxes, text[read:]


def _split_box(content: str, names: re.Pattern[str]) -> Iterator[tuple[str, str]]:
    """Each label and its answer, from a box that holds several."""
    for name, stop in _matches_with_next_start(names, content):
        answer = _PADDING.sub("", content[name.end() : stop])
        yield f"\n{name[0]}:", answer[:-1] if answer.count("}") > answer.count("{") else answer


def _matches_with_next_start(pattern: re.Pattern[str], text: str) -> Iterator[tuple[re.Match[str], int]]:
    matches = list(pattern.finditer(text))
    return zip(matches, [*map(re.Match.start, matches[1:]), len(text)], strict=False)


def _unlabelled_list(boxes: list[FoundBox], names: re.Pattern[str], count: int) -> list[FoundBox]:
    """One box for each problem, in order, if the response ends with such a list or holds nothing else."""
    if len(boxes) == count + 1 and boxes[-1].content == boxes[-2].content and _FINAL.search(boxes[-1].before):
        boxes = boxes[:-1]
    last = boxes[-count:]
    if len(last) < count or any(box.names or _is_alternative(box.before) for box in last[1:]):
        return []
    if len(boxes) == count and not any(box.names or _item_number(box.before) for box in boxes):
        return last
    lead, gaps = last[0].before[-_NEAR:], [box.before for box in last[1:]]
    if not (gaps and all(map(_is_list_gap, gaps))):
        return []
    is_for_one_problem = len(names.findall(lead.rstrip(" :$\\[(\n").rpartition("\n")[2])) == 1
    announced = len(boxes) == count or _SEVERAL.search(lead)
    return last if (announced and not is_for_one_problem) or all("|" in gap for gap in gaps) else []


def _joins_previous_box(box: FoundBox, record: ChainRecord, section: int) -> bool:
    """Whether a box and the one before it are alternatives, or the members of one answer."""
    gap = box.before
    beside = "\n" not in gap and _is_list_gap(gap) and not gap.strip("} $").startswith("=")
    return _is_alternative(gap) or (beside and not _is_for_symbol(box, record, section))


def _is_alternative(gap: str) -> bool:
    return len(gap) < _NEAR and bool(_ALTERNATIVE.fullmatch(gap))


def _is_list_gap(gap: str) -> bool:
    return len(gap) < _NEAR and bool(_LIST_GAP.fullmatch(gap))


def _current_section(box: FoundBox, section: int, found: list[list[str]]) -> int:
    """The problem that is being solved where the box stands. A passing mention of another changes nothing."""
    for name in box.names:
        index = _problem_index(name)
        if index == section or not 0 <= index < len(found):
            continue
        moves_on = index == section + 1 and found[section]
        if moves_on or _is_heading(box.before, name) or (found[-1] and _is_corrected(box.before, name)):
            section = index
    return section


def _is_corrected(gap: str, name: re.Match[str]) -> bool:
    before, after = gap[max(name.start() - _NEAR, 0) : name.start()], gap[name.end() : name.end() + _NEAR]
    return bool(_CORRECTS.search(_SENTENCE_END.split(before)[-1] + _SENTENCE_END.split(after)[0]))


def _is_heading(gap: str, name: re.Match[str]) -> bool:
    line = gap[max(name.start() - _NEAR, 0) : name.start()].rpartition("\n")[2]
    return bool(_LINE_START.match(line) and ("#" in line or _HEADING_END.match(gap, name.end())))


def _label(box: FoundBox, depth: int) -> tuple[int | None, bool]:
    """The problem that the words before a box name, and whether they form an explicit label such as "Problem 2:"."""
    gap, near = box.before, max(len(box.before) - _NEAR, 0)
    name = box.names[-1] if box.names and box.names[-1].start() >= near else None
    explicit = bool(name and _SAYS_IS.fullmatch(gap, name.end()))
    if name and (explicit or _ONE_CLAUSE.fullmatch(gap, name.end())):
        index = -1 if _CITES.search(gap, near, name.start()) else _problem_index(name)
    else:
        item = _item_number(gap)
        index = _problem_index(item) if item else -1
    return (index, explicit) if 0 <= index < depth else (None, False)


def _item_number(gap: str) -> re.Match[str] | None:
    return _ITEM.search(f"\n{gap}"[-_NEAR:])


def _is_for_symbol(box: FoundBox, record: ChainRecord, section: int) -> bool:
    """Whether the box holds a symbol's value that is not this problem's answer, as in "so X = \\boxed{7}"."""
    stated = _SYMBOL_BEFORE.search(box.before[-_NEAR:]) or _SYMBOL_INSIDE.match(box.content)
    if not stated:
        return False
    head = record.parts[section].head
    if head and head.symbol == stated[1]:
        return head.definition != ANSWER
    return any(entry and entry.symbol == stated[1] for part in record.parts for entry in (*part.sites, part.head))


def _is_final_answer(box: FoundBox, found: list[list[str]], tail_is_boxed: bool) -> bool:
    """Whether an unlabelled last box is the final answer rather than a correction. Models box it even unasked."""
    return bool(_FINAL.search(box.before)) or (not found[-1] and (tail_is_boxed or not _CORRECTS.search(box.before)))


def _repeats_answers(box: FoundBox, found: list[list[str]], is_last: bool) -> bool:
    """Whether the box only says the final answer again, or sums up all the answers."""
    if is_last and [box.content] == found[-1]:
        return True
    if not all(found) or box.content.isalnum():
        return False
    given = [_joined(one) for one in found]
    wanted = Counter(key for one in given if one for key in _members(one))
    # `41,102` may be two answers or one.
    return any(wanted <= Counter(_members(box.content.replace(",", comma))) for comma in (",", ", "))


def _members(answer: str) -> list[str]:
    """The vote key of each value in an answer, whatever separates them."""
    text = normalise(_SUMMARY_MARKUP.sub(" ", _WIDE_GAP.sub(", ", answer[:MAX_ANSWER_CHARS])))
    pieces = _SUMMARY_GAP.split(join_thousands(text).replace(WORD, " "))
    return [vote_key(_balanced(piece)) for piece in pieces if any(map(str.isalnum, piece))]


def _balanced(piece: str) -> str:
    """A piece of a list, without the brackets of the list itself."""
    piece = piece.strip()
    for opening, closing in ("()", "[]", ("\\{", "\\}")):
        extra = piece.count(opening) - piece.count(closing)
        piece = piece.replace(opening, "", extra) if extra > 0 else "".join(piece.rsplit(closing, -extra))
    return piece


def _lists_all_answers(last: list[str], found: list[list[str]]) -> bool:
    """Whether the last boxes, side by side, go through the earlier answers again before the final one."""
    return all(last) and all([content] == given for content, given in zip(last, found[:-1], strict=False))


def _joined(contents: list[str]) -> str | None:
    """Join one problem's boxes. Boxes that differ form a list, which is right only if the gold is that list."""
    if len(contents) > 1:
        contents = list({vote_key(content): content for content in contents}.values())
    joint = TWO_BOXES if len(contents) == 2 else ", "
    return joint.join(contents) if contents and all(contents) else None
