"""Finds a source's instruction: the sentences that nearly all its rows share at either end.

Only text about the form of the response is cut. Cutting a part of the task would leave a wrong label, so each end is
cut only as far as the first sentence that may be needed.
"""

import math
import re
from collections.abc import Callable, Collection, Sequence
from enum import Enum, auto
from itertools import pairwise
from os.path import commonprefix
from typing import NamedTuple

from verl_composition.analysis import keywords
from verl_composition.analysis.keywords import mostly

_NEARLY_ALL = 0.9  # the share of the problems that must have a text for it to count as shared
_SAMPLE = 200  # a shared sentence is judged on about this many problems
_MOST_SENTENCES = 60  # at most this many sentences are cut from each end
_ENGLISH_SHARE = 0.3  # a sentence with fewer known words is in another language, where one keyword must decide
_BREAK = re.compile(
    r"\s*\n\s*|(?:(?<=[.?!।؟])|(?<=[.?!][\"'”)*$]))(?<!\be\.g\.)(?<!\bi\.e\.)(?<!^\d\.)(?<!\.\.)"
    r"(?<!\b[A-Z]\.)(?<!\b[MDS][rst]\.)(?<!\bMrs\.)\s+"
    r"|(?<=[。？！．])\s*|(?<=[\d$)\]}=]) +(?=[A-Z][a-z]+ [a-z])"
    r"|(?:(?<=[?.])|(?<=[?.]\$))(?=[A-Z][a-z]|[\u4e00-\u9fff])"
    r"|\s*(?=</(?i:question|problem|task)>)",
    re.MULTILINE,
)
_AFTER_A_LABEL = re.compile(r".*(?:[:：](?:\*\*)?|<[^\W\d]{3,}>)\s*", re.DOTALL)
_LABEL = re.compile(r"[#*\s]*[^\W\d]{1,12}(?: [^\W\d]{1,12})?[:：]\**\s*")
_HAS_WORDS = re.compile(r"(?:[^\W\d]{2,},? ){4}|[一-鿿]{6}")
_PERSONA = re.compile(r"\s*(?:you are|you're|act as) an? ", re.IGNORECASE)
_DESCRIBES_THE_MODEL = re.compile(r"\s*(?:the|an?) (?:assistant|user|model|conversation)\b", re.IGNORECASE)
_RULE = re.compile(r"\s*[-=_*]{3,}\s*")
_CLAUSE = re.compile(r"[,;，；]\s*| (?=(?:and|then) )")


class SharedInstruction(NamedTuple):
    opening: str
    ending: str
    kept: frozenset[str] = frozenset()
    """Shared text that stays, although it holds an instruction."""

    def span(self, text: str) -> tuple[int, int]:
        """Return the start and end of the problem in `text`, which need not have the opening or the ending."""
        rest = text.removeprefix(self.opening).lstrip()
        start = len(text) - len(rest)
        return start, start + len(rest.removesuffix(self.ending).rstrip())


class _Role(Enum):
    INSTRUCTION = auto()
    NEEDED = auto()
    UNKNOWN = auto()
    """The sentence is cut only if an instruction stands between it and the problem."""


def find_instruction(problems: Collection[str]) -> SharedInstruction:
    texts = sorted(set(problems))
    if len(texts) < 2:
        return SharedInstruction("", "")
    ending, _ = _ending(texts)
    opening, kept_start = _opening([text.removesuffix(ending) for text in texts])
    # Judge the ending again: an opening such as "Solve this problem" made it seem that the last sentence is not needed.
    ending, kept_end = _ending([text.removeprefix(opening) for text in texts])
    return SharedInstruction(
        opening.rstrip(), ending.lstrip(), frozenset(filter(keywords.FORMAT_MARKUP.search, (kept_start, kept_end)))
    )


def _shared_start(texts: Sequence[str]) -> tuple[str, list[str]]:
    """Return the longest prefix of nearly all `texts`, and a sample of those. Sorting makes them neighbours."""
    ordered, count = sorted(texts), math.ceil(_NEARLY_ALL * len(texts))
    shared = max(map(commonprefix, zip(ordered, ordered[count - 1 :], strict=False)), key=len)
    return shared, [text for text in ordered[:: len(ordered) // _SAMPLE + 1] if text.startswith(shared)]


def _opening(problems: Sequence[str]) -> tuple[str, str]:
    """The instruction at the start of `problems`, and the shared sentences that stay."""
    shared, texts = _shared_start(problems)
    breaks = [found.end() for found in _BREAK.finditer(texts[0], 0, len(shared))]
    label = _AFTER_A_LABEL.match(shared)
    certain = max((token.end() for token in keywords.CHAT_TOKEN.finditer(shared)), default=0)
    last_line = shared[: label.end() if label else 0].rstrip().rpartition("\n")[2]
    if label and _names_a_turn(last_line) and shared.count(last_line) > 1:
        certain = max(certain, label.end())  # worked examples, each under the label of the problem itself
    if label and label.end() > max(breaks, default=0):
        breaks.append(label.end())
    cuts = sorted({certain, *(at for at in breaks if at > certain)})
    sentences = [shared[start:end] for start, end in pairwise(cuts)]
    count = _instructions(sentences, lambda outer: [text[cuts[outer] :] for text in texts])
    return shared[: cuts[count]], shared[cuts[count] : cuts[-1]]


def _ending(problems: Sequence[str]) -> tuple[str, str]:
    """Like `_opening`, but for the other end. Positions are counted from the end."""
    backwards, sample = _shared_start([problem[::-1] for problem in problems])
    shared, texts = backwards[::-1], [text[::-1] for text in sample]
    starts = [
        len(text) - found.start()
        for text in texts
        for found in _BREAK.finditer(text, max(len(text) - len(shared) - 2, 0))
        if len(text) - found.end() <= len(shared)
    ]
    breaks = {min(at, len(shared)) for at in starts}
    if 2 * sum(at >= len(shared) for at in starts) < len(texts):
        breaks.discard(len(shared))  # what comes before differs from row to row, and mostly ends no sentence
    token = keywords.CHAT_TOKEN.search(shared)
    certain = len(shared) - token.start() if token else 0
    cuts = sorted({certain, *(at for at in breaks if at > certain)})
    sentences = [shared[len(shared) - start : len(shared) - end] for end, start in pairwise(cuts)]
    count = _instructions(sentences, lambda outer: [text[: len(text) - cuts[outer]] for text in texts])
    cut = cuts[count] + (len(_format_clause(sentences[count])) if sentences[count:] else 0)
    return shared[len(shared) - cut :], shared[len(shared) - cuts[-1] : len(shared) - cut]


def _format_clause(sentence: str) -> str:
    """Return the clause that is only about format: the second half of "Round to 1, and put it in \\boxed{}"."""
    mark = keywords.FORMAT_MARKUP.search(sentence)
    joints = list(_CLAUSE.finditer(sentence, 0, mark.start())) if mark else []
    clause = sentence[joints[-1].start() :] if joints else ""
    return "" if _changes_the_answer(clause) else clause


def _instructions(sentences: Sequence[str], without: Callable[[int], list[str]]) -> int:
    """Count the `sentences` that can be cut, outermost first. `without(n)` gives the problems with n of them cut."""
    count = 0
    for number, sentence in enumerate(sentences[:_MOST_SENTENCES], 1):
        role = _judge(sentence, without(number))
        if role is _Role.NEEDED:
            break
        if role is _Role.INSTRUCTION:
            count = number
    return count


def _judge(sentence: str, problems: Sequence[str]) -> _Role:
    """Decide whether `sentence` only says how to respond to `problems`. If that is in doubt, it is needed."""
    still_ask = mostly(keywords.asks, problems)
    is_the_question = keywords.asks(sentence) and not still_ask and not keywords.A_WHOLE_PROBLEM.search(sentence)
    if _changes_the_answer(sentence) or is_the_question or not mostly(str.strip, problems):
        return _Role.NEEDED
    if _RULE.fullmatch(sentence) or _names_a_turn(sentence):
        return _Role.INSTRUCTION
    share = keywords.response_share(sentence)
    if share < 1 and not (still_ask or mostly(_HAS_WORDS.search, problems)):
        return _Role.NEEDED  # the rows are only data, so the task is in the shared text
    if keywords.FORMAT_MARKUP.search(sentence):
        return _Role.INSTRUCTION
    if keywords.STATES_A_CONDITION.search(sentence):
        return _Role.NEEDED
    about_the_response = keywords.ABOUT_THE_RESPONSE.search(sentence)
    if keywords.gives_a_quantity(sentence) or keywords.NAMES_A_FORM.search(sentence):
        return _Role.UNKNOWN if about_the_response and share == 1 and "=" not in sentence else _Role.NEEDED
    if share == 1:
        return _Role.INSTRUCTION if about_the_response or sentence.rstrip().endswith((".", "!", ":")) else _Role.UNKNOWN
    if about_the_response and (share < _ENGLISH_SHARE or _PERSONA.match(sentence)):
        return _Role.INSTRUCTION
    is_an_aside = about_the_response and (
        _DESCRIBES_THE_MODEL.match(sentence) or not keywords.THE_RESULT.search(sentence)
    )
    return _Role.UNKNOWN if is_an_aside or _PERSONA.match(sentence) else _Role.NEEDED


def _names_a_turn(text: str) -> bool:
    """Whether `text` labels a turn, as "Question:" and "A:" do and "Radius:" does not."""
    is_a_speaker = text.strip("#* \n") in ("Q:", "A:", "Human:", "HUMAN:")
    return bool(_LABEL.fullmatch(text) and (is_a_speaker or keywords.ABOUT_THE_RESPONSE.search(text)))


def _changes_the_answer(sentence: str) -> bool:
    return bool(keywords.CHANGES_THE_ANSWER.search(sentence) or keywords.IN_A_UNIT.search(sentence))
