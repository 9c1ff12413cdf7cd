"""Finds a source's instruction: the sentences that nearly all its rows share at either end.

A shared sentence that a problem needs stays. Cutting one would leave a wrong label, so each end is cut only as far as
the first sentence that may be needed.
"""

import math
import re
from collections.abc import Callable, Collection, Sequence
from enum import Enum, auto
from itertools import pairwise
from os.path import commonprefix
from typing import NamedTuple

from verl_composition.analysis.seeds import keywords
from verl_composition.analysis.seeds.keywords import mostly

_NEARLY_ALL = 0.9  # the share of the problems that must have a text for it to count as shared
_SAMPLE = 200  # a shared sentence is judged on about this many problems
_MOST_SENTENCES = 60  # at most this many sentences are cut from each end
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
_PLAIN_SENTENCE = re.compile(r"[^\d$\\]{8,}[.!。！।][)\s]*|\s*\n[^\d$\\]{16,}")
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
    """Decide whether `problems` are complete without `sentence`."""
    still_ask = mostly(keywords.asks, problems)
    is_the_question = keywords.asks(sentence) and not still_ask and not keywords.A_WHOLE_PROBLEM.search(sentence)
    if _changes_the_answer(sentence) or is_the_question or not mostly(str.strip, problems):
        return _Role.NEEDED
    if keywords.FORMAT_MARKUP.search(sentence) or _RULE.fullmatch(sentence) or _names_a_turn(sentence):
        return _Role.INSTRUCTION
    if keywords.STATES_A_CONDITION.search(sentence):
        return _Role.NEEDED
    about_the_response = keywords.ABOUT_THE_RESPONSE.search(sentence)
    if keywords.gives_a_quantity(sentence) or keywords.NAMES_A_FORM.search(sentence):
        return _Role.UNKNOWN if about_the_response and "=" not in sentence else _Role.NEEDED
    subjects = _subjects(problems)
    if any(
        2 * sum(word in subject for subject in subjects) > len(subjects) for word in keywords.content_words(sentence)
    ):
        return _Role.NEEDED
    if about_the_response:
        return _Role.INSTRUCTION
    if keywords.asks(sentence) or keywords.has_number(sentence):
        return _Role.NEEDED
    introduces_words = sentence.rstrip().endswith((":", "：")) and mostly(_starts_a_sentence, problems)
    if not (_PLAIN_SENTENCE.fullmatch(sentence) or introduces_words):
        return _Role.UNKNOWN
    # No keyword decides. Varied problems share only their instruction, but those made from a template share more.
    stands_apart = "\n" in sentence or 2 * len(set(subjects)) > len(problems)
    return _Role.INSTRUCTION if still_ask and stands_apart else _Role.UNKNOWN


def _names_a_turn(text: str) -> bool:
    """Whether `text` labels a turn, as "Question:" and "A:" do and "Radius:" does not."""
    return bool(_LABEL.fullmatch(text) and (keywords.ABOUT_THE_RESPONSE.search(text) or text.strip() in ("Q:", "A:")))


def _subjects(problems: Sequence[str]) -> list[frozenset[str]]:
    """The content words of each problem, leaving out labels and shared statements, which may be instructions."""
    split = [{_LABEL.sub("", one) for one in _BREAK.split(problem)} for problem in problems]
    shared = {one for one in set.intersection(*split) if not one.endswith(("?", "？"))}
    return [frozenset(keywords.content_words(" ".join(sentences - shared))) for sentences in split]


def _starts_a_sentence(text: str) -> bool:
    return text[:1].isalpha() and not text[:1].islower()


def _changes_the_answer(sentence: str) -> bool:
    return bool(keywords.CHANGES_THE_ANSWER.search(sentence) or keywords.IN_A_UNIT.search(sentence))
