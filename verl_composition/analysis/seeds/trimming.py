"""Takes off a problem what must not stand in a Chain: its source's instruction, its label, a chat's tokens."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from sys import intern
from typing import NamedTuple

from verl_composition.analysis.merging import SeedCopy
from verl_composition.analysis.seeds.cues import CHAT_TOKEN, MARK
from verl_composition.analysis.seeds.drops import Drop
from verl_composition.analysis.seeds.formats import asking_for_a_box
from verl_composition.analysis.seeds.instructions import Frame, learn_frame
from verl_composition.analysis.seeds.left_out import quoted
from verl_composition.analysis.seeds.problems import is_blank

_NAMED = 6
_END_CHARS = 15
_NAME = (
    r"(?:problem[ae]?|problème|question|exercise|exercice|ejercicio|task|example|aufgabe|задача|пример|no\.|q|p)"
    r" ?(?:#|no\.|№)? ?(?:[A-Z]-?)?\d{1,4}(?:[.-]\d{1,3})*[a-z]?"
)
_POINTS = r"(?:\s*[(\[（]\d+ ?(?:points?|marks?|pts?|分)[)\]）][.:]?)?"
_LABEL = re.compile(
    rf"(?:#+ *)?(?:(?:\*\*|\\textbf\{{|\[){_NAME}[.:]?(?:\*\*|\}}|\])[.:]?"
    rf"|{_NAME}{_POINTS}(?:[.:)](?!\d)|\s*\n| [-–—] )"
    rf"|第 ?\d+ ?题[.:：．、 ]|(?:问题|例) ?\d+[.:：．、 ]){_POINTS}\s*",
    re.IGNORECASE,
)
_BARE_LABEL = re.compile(rf"(\d{{1,3}})(?:[.)] +(?=[A-Z(\[])|[.．、] ?(?=[\u4e00-\u9fff（])){_POINTS}\s*")
_OUTER_TOKENS = re.compile(rf"\A(?:\s*(?:{CHAT_TOKEN.pattern}))+|(?:(?:{CHAT_TOKEN.pattern})\s*){{1,6}}\Z")


class Draft(NamedTuple):
    """A usable row, whose problem may still hold an instruction."""

    copy: SeedCopy
    source: str | None
    """The row's own name for its source. None if this project wrote the row, so that its problem is known."""
    is_bare: bool = False
    """It keeps its format, but is no verl row yet."""


@dataclass
class Trimmings:
    """What was taken off, and from how many problems."""

    instructions: Counter[str] = field(default_factory=Counter)
    labels: int = 0
    doubtful: set[str] = field(default_factory=set)

    def sentences(self) -> list[str]:
        said = [
            f"taken for an instruction in {count:,} problems, unless you give --as-is: {quoted(text)}"
            for text, count in self.instructions.most_common(_NAMED)
        ]
        if len(self.instructions) > _NAMED:
            said.append(f"other instructions taken off: {len(self.instructions) - _NAMED:,}")
        said += [
            f"shared text that stays in each problem, since the answer may depend on it: {quoted(text)}"
            for text in sorted(self.doubtful)[:_NAMED]
        ]
        return said + [f'labels such as "Problem 2." taken off: {self.labels:,}'] * bool(self.labels)

    def without_labels(self, copies: list[SeedCopy]) -> list[SeedCopy]:
        """A label does not go into a format either, where it would head a whole Chain."""
        problems = [without_label(copy.problem) for copy in copies]
        self.labels += sum(problem != copy.problem for copy, problem in zip(copies, problems, strict=True))
        return [
            copy if problem == copy.problem else replace(copy, problem=problem)
            for copy, problem in zip(copies, problems, strict=True)
        ]

    def without_instructions(
        self, copies: list[SeedCopy], groups: Sequence[str | None], marked: bool = False
    ) -> list[SeedCopy]:
        """Each group's own; with `marked`, only one that has a mark. A copy whose group is None stays as it is."""
        problems = defaultdict(list)
        for copy, group in zip(copies, groups, strict=True):
            problems[group].append(copy.problem)
        frames: dict[str | None, Frame] = {}
        for group in problems.keys() - {None}:
            frame = learn_frame(problems[group])
            if not marked:
                self.doubtful |= frame.doubtful
            if (shared := frame.opening + frame.ending) and (not marked or MARK.search(shared)):
                frames[group] = frame
        return [
            self._cut(copy, *frames[group].span(copy.problem)) if group in frames else copy
            for copy, group in zip(copies, groups, strict=True)
        ]

    def _cut(self, copy: SeedCopy, start: int, end: int) -> SeedCopy:
        opening, ending = copy.problem[:start], copy.problem[end:]
        self.instructions.update(filter(None, (opening.strip(), ending.strip())))
        own = copy.format and replace(
            copy.format, opening=intern(copy.format.opening + opening), ending=intern(ending + copy.format.ending)
        )
        return replace(copy, problem=copy.problem[start:end], format=own)


def trimmed(drafts: Sequence[Draft], trimmings: Trimmings, learn: bool = True) -> list[tuple[SeedCopy, Drop | None]]:
    """The copies of one file's `drafts`, each with the reason why it is of no use, if there is one."""
    sources = [draft.source for draft in drafts if draft.source is not None]
    copies = trimmings.without_labels([draft.copy for draft in drafts if draft.source is not None])
    if learn:
        copies = trimmings.without_instructions(copies, [""] * len(copies))
        if len(set(sources)) > 1:
            copies = trimmings.without_instructions(copies, sources)
        # A file that was put together from several may not say which row came from which.
        for last in (True, False):
            ends = [_marked_end(copy.problem, last) for copy in copies]
            copies = trimmings.without_instructions(copies, ends, marked=True)
    copies = trimmings.without_labels([_without_outer_tokens(copy) for copy in copies])
    bare = {draft.copy.place for draft in drafts if draft.is_bare}
    copies = [asking_for_a_box(copy) if copy.place in bare else copy for copy in copies]
    return [(copy, _fault(copy.problem)) for copy in copies] + [
        (one.copy, None) for one in drafts if one.source is None
    ]


def without_label(problem: str) -> str:
    """A bare "1." stays where a "2." follows, since it then numbers a part."""
    label = _LABEL.match(problem)
    if not label and (label := _BARE_LABEL.match(problem)) and re.search(rf"\s{int(label[1]) + 1}[.)．、]\D", problem):
        return problem
    return problem[label.end() :] if label else problem


def _marked_end(problem: str, last: bool) -> str | None:
    """The first or `last` few characters, if that half of `problem` says how to lay out a response."""
    middle = len(problem) // 2
    if any((mark.end() > middle) == last for mark in MARK.finditer(problem)):
        return problem[-_END_CHARS:] if last else problem[:_END_CHARS]
    return None


def _without_outer_tokens(copy: SeedCopy) -> SeedCopy:
    if copy.format or not CHAT_TOKEN.search(copy.problem):
        return copy
    return replace(copy, problem=_OUTER_TOKENS.sub("", copy.problem).strip())


def _fault(problem: str) -> Drop | None:
    return Drop.CHAT_TOKENS if CHAT_TOKEN.search(problem) else Drop.NO_PROBLEM if is_blank(problem) else None
