"""Finds the answer to an earlier problem that a response states without a box.

As with boxes, the golds play no part in the reading, so a response has only one guess for each problem.
"""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from verl_composition.answers.forms import read_answer
from verl_composition.answers.units import HEDGES
from verl_composition.answers.worked_out import values
from verl_composition.chains.record import ChainRecord
from verl_composition.chains.wording import ANSWER
from verl_composition.reward.links import stated_values

_MAX_MENTIONS = 8  # How far back to look for a statement, in mentions of the problem.
_MAX_CHARS = 240  # A longer line is not a statement of an answer.

_SAYS_IS = re.compile(
    r"(?i)(?:['’]s)?(?:[ *}$,，]|the|has|final|answer|的?答案)*"
    r"(?:[:：=|→是为]|->|[.)–—-](?=[ *])|is\b|should be\b|was\b|(?<=answer)):?"
)
_MARKER = re.compile(r"(?i)(?:####(?!#)|answer\**(?: is\b:?|:)|<answer>|答案[是为：]+)(?=([^\n]{1,240}))")
_ORDINALS = ("first", "second", "third", "fourth", "fifth")
_CALCULATION = re.compile(r"<<[^<>\n]*>>")  # GSM8K's solutions hold these, and a policy may copy the habit.
_SENTENCE_END = re.compile(r"[.!]\s|[。；]|</|[,，] ?(?:so|which|then|hence|thus)\b")
_PADDING = re.compile(r"^[\s*|:：]+|(?:[\s*|.,;，]|\band\b)+$|\*\*")
_WORD = re.compile(r"(?<![\\A-Za-z])(?:[A-Za-z]{3}|(?i:i[fnst]|o[fn]|a[nst]|[st]o|[hw]e)\b)")
_IS_THE_ANSWER = re.compile(rf"{re.escape(ANSWER)}(?: \(in [^()]+\))?")
_NO_CLAIM = re.compile(r"[?？或]|\b(?:or|if|than|at least|at most|about)\b|\\boxed")
_VALUE = re.compile(r"\$[^$]+\$(?!\d)|\\\(.+?\\\)|-?\d(?:[\d,./]*\d)?")


class Mention(NamedTuple):
    """A place where a response names a problem."""

    problem: int
    start: int
    end: int
    is_heading: bool


def stated_answer(text: str, record: ChainRecord, index: int, mentions: Sequence[Mention]) -> str | None:
    """The answer that `text` gives in words to the problem at `index`. The most explicit statement counts."""
    return next(filter(None, _statements(text, record, index, mentions)), None)


def _statements(text: str, record: ChainRecord, index: int, mentions: Sequence[Mention]) -> Iterator[str | None]:
    sections = []
    for at in [at for at, one in enumerate(mentions) if one.problem == index][: -_MAX_MENTIONS - 1 : -1]:
        mention, later = mentions[at], mentions[at + 1 :]
        if says := _SAYS_IS.match(text, mention.end, mention.end + _MAX_CHARS):
            line = text[says.end() : later[0].start if later else None].partition("\n")[0]
            # In a heading, `Problem 1: 3 * 4 = 12` may be only the first step.
            yield None if mention.is_heading and line.count("=") else _as_answer(line)
        if mention.is_heading:
            end = next((one.start for one in later if one.is_heading), None)
            section = text[says.end() if says else mention.end : end and max(text.rfind("\n", 0, end), 0)]
            yield from map(_as_answer, _MARKER.findall(section)[: -_MAX_MENTIONS - 1 : -1])
            lines = [line for line in section.splitlines() if any(map(str.isalnum, line))]
            # The last section may go on to solve the next problem without a heading.
            sections += [(lines[-1], mention, end)] if lines and (end or len(lines) == 1) else []
    head = record.parts[index].head
    if head and _IS_THE_ANSWER.fullmatch(head.definition):
        value = stated_values(text, record)[1][index]
        yield None if value is None else str(value)
    symbols = [one.symbol for part in record.parts for one in (*part.sites, part.head) if one]
    for line, mention, end in sections:
        at = text.rfind(line, mention.end, end)
        if not any(at <= one.start < at + len(line) for one in mentions):
            yield _conclusion(_CALCULATION.sub("", line), symbols)
    if index < len(_ORDINALS):
        said = re.findall(rf"(?i)answer (?:to|of|for) the {_ORDINALS[index]} (?:problem|question)(?: is|:)(.+)", text)
        yield _as_answer(said[-1]) if said else None
    if not mentions and len(marked := _MARKER.findall(text)) == record.depth - 1:
        yield _as_answer(marked[index])
    items = re.findall(rf"(?m)^[ *|(-]*{index + 1}[ *]*[.):|] ([^=\n]+)$", text)
    yield _as_answer(items[-1]) if items else None


def _as_answer(line: str) -> str | None:
    """The first sentence of `line`, if it is a value and not prose."""
    answer = _PADDING.sub("", _SENTENCE_END.split(line[: _MAX_CHARS + 1])[0])
    if len(answer) > _MAX_CHARS or "\\boxed" in answer or not re.search(r"\d|pi|π", answer):
        return None
    formulas = list(values(read_answer(answer).form))
    return answer if formulas and not any(map(_WORD.search, formulas)) else None


def _conclusion(line: str, symbols: Sequence[str]) -> str | None:
    """The result of a section's last line: its only value, or what follows its last equals sign."""
    if len(line) > _MAX_CHARS or _NO_CLAIM.search(line) or HEDGES.search(line):
        return None
    if any(re.search(rf"(?<![A-Za-z]){re.escape(symbol)}(?![A-Za-z])", line) for symbol in symbols):
        return None
    _, equals, result = line.rpartition("=")
    if equals and (answer := _as_answer(result)):
        return answer
    found = list(_VALUE.finditer(result))
    return (_as_answer(result[found[0].start() :]) or _as_answer(found[0][0])) if len(found) == 1 else None
