"""Takes off a problem what must not appear inside a chain: its source's instruction, its label and chat tokens."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from sys import intern

from verl_composition.analysis.keywords import CHAT_TOKEN, FORMAT_MARKUP
from verl_composition.analysis.merging import SeedCopy
from verl_composition.analysis.seeds.changes import Changes
from verl_composition.analysis.seeds.drops import Drop
from verl_composition.analysis.seeds.instructions import SharedInstruction, find_instruction
from verl_composition.analysis.seeds.problems import is_blank
from verl_composition.chains.render import DEFAULT_INSTRUCTION

_END_CHARS = 15  # problems are grouped by this many of their first or last characters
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


def trim(rows: Sequence[SeedCopy], changes: Changes, find_instructions: bool) -> list[tuple[SeedCopy, Drop | None]]:
    """Trim the rows of one table. Each comes back with the reason to drop it, if there is one."""
    copies = [_unlabelled(row, changes) for row in rows if row.data_source is not None]
    if find_instructions:
        copies = _without_instructions(copies, [""] * len(copies), changes)
        sources = [copy.data_source for copy in copies]
        if len(set(sources)) > 1:
            copies = _without_instructions(copies, sources, changes)
        # A file that was put together from several may not say where each row came from, so group rows by their ends.
        for last in (True, False):
            ends = [_end_with_markup(copy.problem, last) for copy in copies]
            copies = _without_instructions(copies, ends, changes, needs_markup=True)
    copies = [_with_default_instruction(_unlabelled(_without_outer_tokens(copy), changes)) for copy in copies]
    return [(copy, _fault(copy.problem)) for copy in copies] + [(row, None) for row in rows if row.data_source is None]


def _without_instructions(
    copies: list[SeedCopy], groups: Sequence[str | None], changes: Changes, needs_markup: bool = False
) -> list[SeedCopy]:
    """Take each group's shared instruction off its problems. A copy whose group is None stays as it is."""
    problems = defaultdict(list)
    for copy, group in zip(copies, groups, strict=True):
        problems[group].append(copy.problem)
    instructions: dict[str | None, SharedInstruction] = {}
    for group in problems.keys() - {None}:
        found = find_instruction(problems[group])
        if not needs_markup:
            changes.kept_instructions |= found.kept
        if (shared := found.opening + found.ending) and (not needs_markup or FORMAT_MARKUP.search(shared)):
            instructions[group] = found
    return [
        _cut(copy, instructions[group], changes) if group in instructions else copy
        for copy, group in zip(copies, groups, strict=True)
    ]


def _cut(copy: SeedCopy, instruction: SharedInstruction, changes: Changes) -> SeedCopy:
    """If the row keeps its format, the instruction moves from its problem into its format."""
    start, end = instruction.span(copy.problem)
    opening, ending = copy.problem[:start], copy.problem[end:]
    changes.instructions.update(filter(None, (opening.strip(), ending.strip())))
    own = copy.format and replace(
        copy.format, opening=intern(copy.format.opening + opening), ending=intern(ending + copy.format.ending)
    )
    return replace(copy, problem=copy.problem[start:end], format=own)


def _unlabelled(copy: SeedCopy, changes: Changes) -> SeedCopy:
    """A label is not kept in the row's format either, because it would then stand above a whole chain."""
    if (problem := without_label(copy.problem)) == copy.problem:
        return copy
    changes.labels += 1
    return replace(copy, problem=problem)


def without_label(problem: str) -> str:
    """Remove a label such as "Problem 2.". A bare "1." stays if a "2." follows, since it then numbers a part."""
    label = _LABEL.match(problem)
    if not label and (label := _BARE_LABEL.match(problem)) and re.search(rf"\s{int(label[1]) + 1}[.)．、]\D", problem):
        return problem
    return problem[label.end() :] if label else problem


def _end_with_markup(problem: str, last: bool) -> str | None:
    """The first or `last` few characters, if that half of `problem` says how to lay out a response."""
    middle = len(problem) // 2
    if any((mark.end() > middle) == last for mark in FORMAT_MARKUP.finditer(problem)):
        return problem[-_END_CHARS:] if last else problem[:_END_CHARS]
    return None


def _without_outer_tokens(copy: SeedCopy) -> SeedCopy:
    if copy.format or not CHAT_TOKEN.search(copy.problem):
        return copy
    return replace(copy, problem=_OUTER_TOKENS.sub("", copy.problem).strip())


def _with_default_instruction(copy: SeedCopy) -> SeedCopy:
    """A bare problem is graded by our scorer, so it needs our instruction unless it has one of its own."""
    own = copy.format
    if not (own and copy.needs_instruction) or (own.opening + own.ending).strip():
        return copy
    return replace(copy, format=replace(own, opening="", ending=f"\n\n{DEFAULT_INSTRUCTION}"))


def _fault(problem: str) -> Drop | None:
    return Drop.CHAT_TOKENS if CHAT_TOKEN.search(problem) else Drop.NO_PROBLEM if is_blank(problem) else None
