"""Decides for each source as a whole whether its rows may be composed, unless the user has decided.

One trivia question with two numbers in it looks like a word problem. The rows around it show what it is.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from verl_composition.analysis.merging import SeedCopy
from verl_composition.analysis.rules import evidence
from verl_composition.analysis.rules.choices import CHOICE
from verl_composition.analysis.rules.refusals import NO_EVIDENCE, SeedFault
from verl_composition.analysis.rules.screening import screen
from verl_composition.analysis.seeds.drops import Drop
from verl_composition.analysis.seeds.sources import ReadOptions
from verl_composition.errors import CompositionError
from verl_composition.tables.table import Table, listed

_FEWEST_ROWS = 5  # a smaller source says nothing about its rows
_SAMPLE = 300  # a source is judged on about this many rows
# Below the first share of quantitative rows, a row needs strong evidence. Below the second, no row is composed.
_MOST, _FEW = 0.7, 0.25
_EVERY_SOURCE = "all"


class SourceGate:
    """A source is the rows of one table that have the same `data_source` and domain."""

    def __init__(self, options: ReadOptions, own_analyser: bool) -> None:
        self._always, self._never = (
            {names} if isinstance(names, str) else set(names)
            for names in (options.always_compose, options.never_compose)
        )
        self._judges = not (options.force or own_analyser)
        self._seen = {_EVERY_SOURCE}
        if both := self._always & self._never:
            raise CompositionError(f"--always-compose and --never-compose both name {listed(sorted(both))}.")

    def judge(self, table: Table, copies: Sequence[SeedCopy]) -> list[tuple[SeedCopy, Drop | None]]:
        """Return each row of `table` with the reason to drop it, if there is one."""
        files = {table.name, *((table.path.name, table.path.stem) if table.path else ())}
        files |= {name for name in self._always | self._never if Path(name).expanduser() == table.path}
        self._seen |= files
        judged: list[tuple[SeedCopy, Drop | None]] = []
        undecided = []
        for copy in copies:
            self._seen.add(source := _source_of(copy))
            # The narrower name decides, so that one source can be excepted from a file or from all.
            named = next((n for n in ({source}, files, {_EVERY_SOURCE}) if n & self._always or n & self._never), None)
            if named and named & self._never:
                judged.append((copy, Drop.NEVER_COMPOSE))
            elif named:
                is_refused = copy.seed and copy.seed.no_head in {fault.value for fault in NO_EVIDENCE}
                judged.append((replace(copy, trusted=True, seed=None if is_refused else copy.seed), None))
            elif copy.data_source is None:  # a row of a bank, which was judged when it was prepared
                judged.append((copy, None))
            else:
                undecided.append(copy)
        for rows in _sources(undecided):
            share = _quantitative_share(rows) if self._judges else 1
            judged += [(copy, _reason_to_drop(copy, share)) for copy in rows]
        return judged

    def require_known_names(self) -> None:
        if unknown := (self._always | self._never) - self._seen:
            raise CompositionError(
                f"--always-compose or --never-compose names {listed(sorted(unknown))}, which is no source with a "
                f"usable row. Choose from: {listed(sorted(self._seen))}."
            )


def _source_of(copy: SeedCopy) -> str:
    if copy.data_source is None and copy.format:
        return str(copy.format.row().get("data_source"))
    return copy.data_source or ""


def _sources(copies: Sequence[SeedCopy]) -> list[list[SeedCopy]]:
    """Very small sources are judged together, since a `source` column may name each row's own book or page."""
    sizes = Counter(copy.data_source for copy in copies)
    groups = defaultdict(list)
    for copy in copies:
        groups[copy.data_source if sizes[copy.data_source] >= _FEWEST_ROWS else None, copy.domain].append(copy)
    return list(groups.values())


def _quantitative_share(rows: Sequence[SeedCopy]) -> float:
    """Multiple-choice rows are not counted, because sets of mathematics often hold many."""
    ordered = sorted(rows, key=lambda row: (row.problem, row.answer))
    distinct = list({row.problem: row for row in ordered if not CHOICE.fullmatch(row.answer)}.values())
    sample = distinct[:: len(distinct) // _SAMPLE + 1]
    return sum(map(_looks_quantitative, sample)) / len(sample) if len(sample) >= _FEWEST_ROWS else 1


def _looks_quantitative(copy: SeedCopy) -> bool:
    """An answer of one digit is often printed by chance. A larger one may be a puzzle's target."""
    is_printed = len(copy.answer) > 1 and evidence.prints_its_answer(copy.problem, copy.answer)
    return not is_printed and screen(copy.problem, copy.answer) not in (*NO_EVIDENCE, SeedFault.MISSING_CONTEXT)


def _reason_to_drop(copy: SeedCopy, share: float) -> Drop | None:
    if evidence.asks_for_an_expression(copy.problem, copy.answer):
        return Drop.ASKS_FOR_AN_EXPRESSION
    if share >= _MOST or (
        share >= _FEW and _looks_quantitative(copy) and evidence.weigh(copy.problem) >= evidence.STRONG
    ):
        return None
    return Drop.NOT_QUANTITATIVE_SOURCE
