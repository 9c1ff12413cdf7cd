"""`prepare_bank` turns rows into analysed seeds. The command, the library and the plugin all call it."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain, islice
from os import PathLike
from typing import Any

import numpy as np

from verl_composition.analysis.bank import BANK_SCHEMA, READ_COLUMNS, Bank, seeds_in
from verl_composition.analysis.keywords import has_number, mostly
from verl_composition.analysis.merging import SeedCopy, common_style, merge
from verl_composition.analysis.seeds.analysers import CustomAnalyser, analyse_copies, is_custom
from verl_composition.analysis.seeds.changes import Changes, LeftOut
from verl_composition.analysis.seeds.drops import REMEDIES, Drop, Reject
from verl_composition.analysis.seeds.gate import SourceGate
from verl_composition.analysis.seeds.layouts import SeedLayout, problems_in
from verl_composition.analysis.seeds.sources import ReadOptions, SeedTable, Source, as_sources
from verl_composition.analysis.seeds.trimming import trim
from verl_composition.analysis.spelling import matching
from verl_composition.answers.golds import GOLD_FAULTS
from verl_composition.chains.record import record_of
from verl_composition.chains.render import PromptStyle
from verl_composition.chains.types import RULES, Seed
from verl_composition.errors import CompositionError
from verl_composition.progress import progress
from verl_composition.reward.comparison import gold_fault
from verl_composition.tables.columns import ANSWER_COLUMNS, PROBLEM_COLUMNS, Where
from verl_composition.tables.copies import Indices
from verl_composition.tables.sources import open_tables, publishable_names
from verl_composition.tables.table import Table, arrow_records, listed
from verl_composition.workers import worker_map

# A file is called misread only if at least this many of its rows look wrong.
_MIN_SUSPICIOUS_ROWS = 3
# A worker reads this many rows at a time. One process can feed only a few such workers.
_CHUNK, _MAX_READERS = 500, 8
_Numbered = tuple[int, tuple[str, Mapping[str, Any]]]
"""The index of a row, its location and its cells."""


@dataclass
class PrepareResult:
    """The seeds, and what became of every other row: rows = seeds + unselected + merged + rejects."""

    sources: str
    """The names of the sources, for messages."""
    tables: list[str] = field(default_factory=list)
    seeds: list[Seed] = field(default_factory=list)
    styles: set[PromptStyle] = field(default_factory=set)
    """The prompt styles of the banks among the sources."""
    rows: int = 0
    unselected: int = 0
    """The number of rows that `--where` left out."""
    rejects: list[Reject] = field(default_factory=list)
    changes: Changes = field(default_factory=Changes)
    left_out: LeftOut = field(default_factory=LeftOut)
    origins: dict[str, list[int]] = field(default_factory=dict)
    """By a seed's id, the index in its table of the row that it was made of, and of that row's `_repeats`."""
    error: str = ""
    """Why a file seems to be misread. `bank` raises it, so that the caller can list the rejects first."""
    _repeats: dict[tuple[str, int], list[tuple[str, int]]] = field(default_factory=dict)
    """With `keep_format`, the location and index of each exact copy of a row. They are dropped if the row is."""
    _unread: dict[tuple[str, int], list[Indices]] = field(default_factory=dict)
    """The same for the copies that were found in Arrow, of which there may be millions."""

    @property
    def merged(self) -> int:
        return self.rows - self.unselected - len(self.rejects) - len(self.seeds)

    def remarks(self) -> list[str]:
        """How the seeds differ from their rows, in lines for a summary."""
        merged = f"duplicates merged: {self.merged:,}" if self.merged else ""
        return list(filter(None, (merged, *self.changes.sentences(), self.left_out.sentence())))

    def _reject(self, copy: SeedCopy, reason: Drop) -> None:
        unread = [(f"row {row}", int(row)) for rows in self._unread.get((copy.source, copy.row), ()) for row in rows]
        for location, row in [(copy.location, copy.row), *self._repeats.get((copy.source, copy.row), ()), *unread]:
            self.rejects.append(Reject(copy.source, location, reason, copy.problem, copy.answer, row))

    def _kept(self, judged: Sequence[tuple[SeedCopy, Drop | None]]) -> list[SeedCopy]:
        """Reject the copies that come with a reason, and return the others."""
        for copy, reason in judged:
            if reason:
                self._reject(copy, reason)
        return [copy for copy, reason in judged if not reason]

    def bank(self, **style: str | None) -> Bank:
        """The seeds as a Bank. A field of the prompt `style` that is None or missing is taken from the source banks."""
        if self.error:
            raise CompositionError(self.error)
        if self.seeds:
            return Bank(self.seeds, common_style(self.styles, self.sources, **style))
        if not self.rejects:
            raise CompositionError(f"{self.sources} has no rows. Give a file with at least one problem.")
        counts = Counter(reject.reason for reject in self.rejects).most_common()
        reasons = ", ".join(f"{reason.value}: {count}" for reason, count in counts)
        usual = counts[0][0]
        remedy = (
            "check --exclude"
            if usual is Drop.EXCLUDED
            else "check the columns, or name them with --problem-column and --answer-column"
        )
        raise CompositionError(
            f"{self.sources}: no row is usable ({reasons}; the first is {self.rejects[0].place}). "
            f"To correct it, {REMEDIES.get(usual, remedy)}."
        )


def prepare_bank(
    source: Any, options: ReadOptions | None = None, analyser: CustomAnalyser | None = None, check_names: bool = True
) -> PrepareResult:
    """Read, clean, merge and analyse the rows of `source`, which is anything that `as_sources` takes.

    This prints nothing and writes no file. It uses one core, unless the caller is inside `workers.every_core()`.
    A caller that prepares its files one by one checks the names in `always_compose` and `never_compose` itself.
    """
    sources, options = as_sources(source), options or ReadOptions()
    result = PrepareResult(", ".join(map(str, sources)) or "The list")
    where = Where([options.where] if isinstance(options.where, str) else options.where)
    chosen = [options.problem_column, *(options.problem_column or "").split("+"), options.answer_column]
    headers = [*filter(None, chosen), *PROBLEM_COLUMNS, *ANSWER_COLUMNS]
    held_out = [problem for one in options.exclude for problem in _evaluation_set(one, options, headers)]

    copies: list[SeedCopy] = []
    checks: list[Callable[[Counter[str]], str]] = []
    gate, banks = SourceGate(options, own_analyser=analyser is not None), 0
    for table in (table for one in sources for table in _tables(one, "train", headers, options)):
        result.tables.append(table.name)
        if _is_bank(table):
            banks += 1
            copies += result._kept(gate.judge(table, list(_bank_rows(table, where, result))))
            continue
        layout = SeedLayout(table, options, result.left_out)
        read = _seed_rows(table, layout, where, options, result)
        copies += (admitted := result._kept(gate.judge(table, read)))
        if not (options.force or layout.prompt):
            # With a user's own analyser or format, a source need not be mathematics.
            is_mathematics = not options.keep_format or mostly(lambda copy: re.match(r"-?\d", copy.answer), read)
            is_vouched_for = analyser or any(copy.trusted for copy in admitted)
            checks.append(
                partial(_misread_error, table.name, read, layout.unused, is_mathematics and not is_vouched_for)
            )
    if result.rows and result.unselected == result.rows:
        raise where.nothing_matched(result.sources)
    if check_names:
        gate.require_known_names()

    # A single bank needs no merging, unless a program has joined the rows of several, so that seed ids repeat.
    if not len(result.tables) == banks == 1 or len({copy.location for copy in copies}) < len(copies):
        copies, conflicting = merge(copies, is_custom)
        for copy in conflicting:
            result._reject(copy, Drop.CONFLICTING_DUPLICATE)
        conflicts = Counter(copy.source for copy in conflicting)
        result.error = next(filter(None, (check(conflicts) for check in checks)), "")
    if result.error:
        return result
    if held_out:
        excluded = matching((copy.problem for copy in copies), held_out)
        for copy in copies:
            if copy.problem in excluded:
                result._reject(copy, Drop.EXCLUDED)
        copies = [copy for copy in copies if copy.problem not in excluded]
    if options.domain:
        copies = [replace(copy, domain=options.domain) for copy in copies]
    result.seeds = analyse_copies(copies, analyser)
    has_files = all(isinstance(one, str | PathLike) for one in sources)
    names = publishable_names(result.tables)
    by_problem = {copy.problem: copy for copy in copies}
    for index, seed in enumerate(result.seeds):
        copy = by_problem[seed.problem]
        if origin := copy.seed.origin if copy.seed else (names[copy.source], copy.row) if has_files else None:
            result.seeds[index] = replace(seed, origin=origin)
        result.origins[seed.id] = [copy.row, *(row for _, row in result._repeats.get((copy.source, copy.row), ()))]
    return result


def ungradable_answers(bank: Bank) -> list[str]:
    """Describe the answers that the reward cannot grade safely, in one line for each cause. Their seeds stay."""
    faults = {answer: gold_fault(answer) for answer in {seed.answer for seed in bank}}
    examples = defaultdict(list)
    for seed in bank:
        if fault := faults[seed.answer]:
            examples[fault].append(f"`{seed.answer[:40]}` in seed {seed.id}")
    return [
        f"cannot be graded safely, {fault}: {len(seeds):,} ({GOLD_FAULTS[fault]}; {', '.join(seeds[:3])})"
        for fault, seeds in sorted(examples.items(), key=lambda item: -len(item[1]))
    ]


def _tables(source: Source, split: str, headers: Sequence[str], options: ReadOptions) -> list[Table]:
    if isinstance(source, Table):
        return [source]
    return open_tables(source, split=split, headers=headers, encoding=options.encoding)


def _evaluation_set(source: Source, options: ReadOptions, headers: Sequence[str]) -> set[str]:
    tables = _tables(source, "test", headers, options)
    problems = {problem for table in tables for problem in problems_in(table, options.problem_column)}
    if not problems:
        raise CompositionError(f"--exclude {source} holds no problem, so nothing would be excluded. Check the file.")
    return problems


def _seed_rows(
    table: Table, layout: SeedLayout, where: Where, options: ReadOptions, result: PrepareResult
) -> list[SeedCopy]:
    tested = where.fields(table)
    columns = list(dict.fromkeys([*layout.columns, *(one.column for one in tested.values())]))
    # A column that the user names may be an id, in which copies are allowed to differ.
    is_chosen = tested or options.problem_column or options.answer_column
    numbered, copies_of = (enumerate(table.rows(columns)), {}) if is_chosen else _first_rows(table, columns, layout)
    distinct: dict[object, SeedCopy] = {}

    def read(chunk: list[_Numbered]) -> list[SeedCopy | Reject | None]:
        return [layout.read(row, *record) if where.admits(tested, record[1]) else None for row, record in chunk]

    chunks = iter(lambda: list(islice(numbered, _CHUNK)), [])
    # Reading other rows than verl's notes what it joins and leaves out, which a worker could not pass on.
    first = list(islice(chunks, 2 * _MAX_READERS if layout.prompt and not tested else 0))
    with worker_map(read, most=len(first) // 2) as run:
        for copy in progress(chain.from_iterable(run(chain(first, chunks))), "Reading"):
            later = copies_of.get(copy.row, ()) if copy else ()
            result.rows += 1 + len(later)
            if copy is None:
                result.unselected += 1
            elif isinstance(copy, Reject):
                result.rejects += [copy, *(copy._replace(place=f"row {row}", row=int(row)) for row in later)]
            else:  # DAPO repeats each row 100 times, so exact copies are not kept in memory
                kept = distinct.setdefault((copy.problem, copy.answer, copy.domain, copy.pass_rates), copy)
                if kept is not copy and options.keep_format:
                    result._repeats.setdefault((table.name, kept.row), []).append((copy.location, copy.row))
                if copy.row in copies_of and options.keep_format:
                    result._unread.setdefault((table.name, kept.row), []).append(copies_of[copy.row])
    result.changes.joined_columns |= layout.other_columns.joined
    if not options.keep_format:
        result.left_out.columns |= dict.fromkeys(layout.unused)
    return result._kept(trim(list(distinct.values()), result.changes, find_instructions=not options.as_is))


def _first_rows(table: Table, columns: list[str], layout: SeedLayout) -> tuple[Iterator[_Numbered], dict[int, Indices]]:
    """The rows with their indices. In parquet, copies are left out, and are listed by the index of their first row."""
    if not table.copies or set(columns) & set(table.bulky):
        return enumerate(table.rows(columns)), {}
    found = table.copies(columns, set(columns).difference(layout.unused))
    by_first, counts = np.argsort(found.copy_of, kind="stable"), np.bincount(found.copy_of)
    starts = np.cumsum(counts) - counts
    firsts = by_first[starts].tolist()
    records = arrow_records(iter(found.distinct.to_batches(_CHUNK)))
    later: dict[int, Indices] = {
        firsts[at]: by_first[starts[at] + 1 : starts[at] + counts[at]] for at in np.flatnonzero(counts > 1)
    }
    return ((row, (f"row {row}", record.cells)) for row, record in zip(firsts, records, strict=True)), later


def _misread_error(
    name: str, copies: Sequence[SeedCopy], unused: Sequence[str], needs_numbers: bool, conflicts: Counter[str]
) -> str:
    """Return a message if the column that was read as the problem seems to be only a part of it, and otherwise ""."""
    total, conflicting = len(copies), conflicts[name]
    bare = [copy for copy in copies if needs_numbers and not has_number(copy.problem)]
    if len(bare) >= _MIN_SUSPICIOUS_ROWS and 2 * len(bare) > total:
        sign = f"{len(bare):,} of {total:,} problems have no number ({bare[0].location}: {bare[0].problem[:80]!r})"
    elif conflicting >= _MIN_SUSPICIOUS_ROWS and 2 * conflicting > total:
        sign = f"{conflicting:,} of {total:,} rows conflict: they repeat a problem with another answer"
    else:
        return ""
    others = f" (not used: {listed(unused, 12)})" if unused else ""
    return (
        f"{name} seems to be misread: {sign}. Name the right columns with --problem-column and "
        f"--answer-column; --problem-column STORY+QUESTION joins several{others}. "
        "If the file is read correctly, add --force."
    )


def _is_bank(table: Table) -> bool:
    """This also recognises a bank that was read into a DataFrame or a Dataset, or saved as JSON."""
    return isinstance(table, SeedTable) or (
        set(BANK_SCHEMA.names) <= set(table.columns)
        and all(record_of(cells.get("extra_info")) for _, cells in islice(table.rows(["extra_info"]), 1))
    )


def _bank_rows(table: Table, where: Where, result: PrepareResult) -> Iterator[SeedCopy]:
    seeds: Iterable[Seed]
    if isinstance(table, SeedTable):
        seeds, styles = table.seeds, {table.seeds.style} if isinstance(table.seeds, Bank) else set()
    else:
        seeds, styles = seeds_in((cells for _, cells in table.rows(READ_COLUMNS)), table.name)
    result.styles |= styles
    tested = where.fields(table)
    admitted = None
    if tested:
        rows = table.rows(["extra_info", *(one.column for one in tested.values())])
        admitted = {cells["extra_info"]["seed_ids"][0] for _, cells in rows if where.admits(tested, cells)}
    for row, seed in enumerate(seeds):
        copy = SeedCopy.of(seed, table.name, row)
        if seed.analyser == RULES and not (seed.heads or seed.sites or seed.no_head or seed.no_site):
            copy = replace(copy, seed=None)  # it came from `Seed.create` without any analysis
        result.rows += 1
        if admitted is None or seed.id in admitted:
            yield copy
        else:
            result.unselected += 1
