"""Reads seed files and banks into one Bank, and accounts for every row."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any

from verl_composition.analysis.bank import BANK_SCHEMA, READ_COLUMNS, Bank, seeds_in
from verl_composition.analysis.merging import SeedCopy, common_style, merge
from verl_composition.analysis.seeds.analysis import PluggedAnalyser, analysed, is_own
from verl_composition.analysis.seeds.drops import REMEDIES, Drop, Reject
from verl_composition.analysis.seeds.layouts import SeedLayout, problems_in
from verl_composition.analysis.seeds.left_out import LeftOut
from verl_composition.analysis.seeds.matching import matching
from verl_composition.analysis.seeds.misreading import ReadFile, answers_are_numbers
from verl_composition.analysis.seeds.sources import ReadOptions, SeedTable, Source, as_sources
from verl_composition.analysis.seeds.trimming import Draft, Trimmings, trimmed
from verl_composition.chains.nouns import RULES, Seed
from verl_composition.chains.record import record_of
from verl_composition.chains.render import PromptStyle
from verl_composition.errors import CompositionError
from verl_composition.progress import progress
from verl_composition.tables.columns import ANSWER_COLUMNS, PROBLEM_COLUMNS
from verl_composition.tables.sources import open_tables
from verl_composition.tables.table import Table
from verl_composition.tables.where import Where


@dataclass
class PrepareResult:
    """Seeds, and what became of the other rows: rows = seeds + unselected + merged + rejects."""

    sources: str
    tables: list[str] = field(default_factory=list)
    seeds: list[Seed] = field(default_factory=list)
    styles: set[PromptStyle] = field(default_factory=set)
    """Those of the banks among the sources."""
    rows: int = 0
    unselected: int = 0
    rejects: list[Reject] = field(default_factory=list)
    left_out: LeftOut = field(default_factory=LeftOut)
    trimmings: Trimmings = field(default_factory=Trimmings)
    joined: dict[str, None] = field(default_factory=dict)
    """The other columns that went into problems."""
    misread: str = ""
    """Why there is no Bank. It is raised only once the rejects are listed."""
    repeats: dict[tuple[str, str], list[str]] = field(default_factory=dict)
    """With `keep_format`, the places of a row's plain copies, so that every row can be accounted for by name."""

    @property
    def merged(self) -> int:
        return self.rows - self.unselected - len(self.rejects) - len(self.seeds)

    def changes(self) -> list[str]:
        """What was added to the problems and taken off them."""
        names = ", ".join(f"`{name}`" for name in self.joined)
        return [f"joined into the problems, unless you give --as-is: {names}"] * bool(
            names
        ) + self.trimmings.sentences()

    def reject(self, copy: SeedCopy, reason: Drop) -> None:
        places = [copy.place, *self.repeats.get((copy.source, copy.place), ())]
        self.rejects += [Reject(copy.source, place, reason, copy.problem, copy.answer) for place in places]

    def bank(self, **chosen: str | None) -> Bank:
        """The Bank. `chosen` are fields of its style; one that is None or missing is taken from the source banks."""
        if self.misread:
            raise CompositionError(self.misread)
        if self.seeds:
            return Bank(self.seeds, common_style(self.styles, self.sources, **chosen))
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
    given: Any, reading: ReadOptions | None = None, plugged: PluggedAnalyser | None = None
) -> PrepareResult:
    sources, reading = as_sources(given), reading or ReadOptions()
    loaded = PrepareResult(", ".join(map(str, sources)) or "The list")
    where = Where([reading.where] if isinstance(reading.where, str) else reading.where)
    chosen = [reading.problem_column, *(reading.problem_column or "").split("+"), reading.answer_column]
    headers = [*filter(None, chosen), *PROBLEM_COLUMNS, *ANSWER_COLUMNS]
    unwanted = [problem for source in reading.exclude for problem in _evaluation_set(source, reading, headers)]

    copies: list[SeedCopy] = []
    files: list[ReadFile] = []
    banks = 0
    for table in (table for source in sources for table in _tables(source, "train", headers)):
        loaded.tables.append(table.name)
        if _is_bank(table):
            banks += 1
            copies += _bank_rows(table, where, loaded)
            continue
        layout = SeedLayout(table, reading)
        copies += (read := _seed_rows(table, layout, where, reading, loaded))
        if not (reading.force or layout.prompt):
            # With a user's own analyser or format, a source need not be mathematics.
            needs_numbers = not plugged and (not reading.keep_format or answers_are_numbers(read))
            files.append(ReadFile(table.name, read, layout.unused, needs_numbers))
    if loaded.rows and loaded.unselected == loaded.rows:
        raise where.nothing_matched(loaded.sources)

    # A bank's places are its ids, which repeat if a program has joined the rows of several banks.
    already_merged = len(loaded.tables) == banks == 1 and len({copy.place for copy in copies}) == len(copies)
    entries, conflicting = (copies, []) if already_merged else merge(copies, is_own)
    for entry in conflicting:
        loaded.reject(entry, Drop.CONFLICTING_DUPLICATE)
    conflicts = Counter(entry.source for entry in conflicting)
    loaded.misread = next(filter(None, (file.misreading(conflicts[file.name]) for file in files)), "")
    if loaded.misread:
        return loaded
    if unwanted:
        excluded = matching((entry.problem for entry in entries), unwanted)
        for entry in entries:
            if entry.problem in excluded:
                loaded.reject(entry, Drop.EXCLUDED)
        entries = [entry for entry in entries if entry.problem not in excluded]
    if reading.domain:
        entries = [replace(entry, domain=reading.domain) for entry in entries]
    loaded.seeds = analysed(entries, plugged)
    return loaded


def _tables(source: Source, split: str, headers: Sequence[str]) -> list[Table]:
    return [source] if isinstance(source, Table) else open_tables(source, split=split, headers=headers)


def _evaluation_set(source: Source, reading: ReadOptions, headers: Sequence[str]) -> set[str]:
    tables = _tables(source, "test", headers)
    problems = {problem for table in tables for problem in problems_in(table, reading.problem_column)}
    if not problems:
        raise CompositionError(f"--exclude {source} holds no problem, so nothing would be excluded. Check the file.")
    return problems


def _seed_rows(
    table: Table, layout: SeedLayout, where: Where, reading: ReadOptions, loaded: PrepareResult
) -> list[SeedCopy]:
    tested = where.fields(table)
    drafts: dict[object, Draft] = {}
    for place, cells in progress(table.rows([*layout.columns, *(one.column for one in tested.values())]), "Reading"):
        loaded.rows += 1
        if not where.admits(tested, cells):
            loaded.unselected += 1
        elif isinstance(draft := layout.read(place, cells), Reject):
            loaded.rejects.append(draft)
        else:  # DAPO repeats each row 100 times, so plain copies are not even kept
            copy = draft.copy
            first = drafts.setdefault((copy.problem, copy.answer, copy.domain, copy.pass_rates), draft)
            if first is not draft and reading.keep_format:
                loaded.repeats.setdefault((table.name, first.copy.place), []).append(place)
    loaded.joined |= layout.companions.joined
    if not reading.keep_format:
        loaded.left_out.add(layout.left_out, layout.unused)
    usable = []
    for copy, fault in trimmed(list(drafts.values()), loaded.trimmings, learn=not reading.as_is):
        if fault:
            loaded.reject(copy, fault)
        else:
            usable.append(copy)
    return usable


def _is_bank(table: Table) -> bool:
    """Also of a bank that was read into a DataFrame or a Dataset, or saved as JSON."""
    return isinstance(table, SeedTable) or (
        set(BANK_SCHEMA.names) <= set(table.columns)
        and all(record_of(cells.get("extra_info")) for _, cells in islice(table.rows(["extra_info"]), 1))
    )


def _bank_rows(table: Table, where: Where, loaded: PrepareResult) -> Iterator[SeedCopy]:
    seeds: Iterable[Seed]
    if isinstance(table, SeedTable):
        seeds, styles = table.seeds, {table.seeds.style} if isinstance(table.seeds, Bank) else set()
    else:
        seeds, styles = seeds_in((cells for _, cells in table.rows(READ_COLUMNS)), table.name)
    loaded.styles |= styles
    tested = where.fields(table)
    admitted = None
    if tested:
        rows = table.rows(["extra_info", *(one.column for one in tested.values())])
        admitted = {cells["extra_info"]["seed_ids"][0] for _, cells in rows if where.admits(tested, cells)}
    for seed in seeds:
        copy = SeedCopy.of(seed, table.name)
        if seed.analyser == RULES and not (seed.heads or seed.sites or seed.no_head or seed.no_site):
            copy = replace(copy, seed=None)  # as `Seed.create` makes it of a bare problem: not yet analysed
        loaded.rows += 1
        if admitted is None or seed.id in admitted:
            yield copy
        else:
            loaded.unselected += 1
