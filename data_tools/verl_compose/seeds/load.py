"""Reads seed files and banks into one Bank, and accounts for every row."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, fields, replace

from verl_compose.progress import progress
from verl_compose.seeds.analysis import analysed
from verl_compose.seeds.drops import REMEDIES, Drop, Reject
from verl_compose.seeds.duplicates import merge
from verl_compose.seeds.layouts import ANSWER_COLUMNS, Entry, Layout, problems_in
from verl_compose.seeds.matching import matching
from verl_compose.tables.sources import PROBLEM_COLUMNS, open_tables
from verl_compose.tables.table import Table
from verl_compose.tables.where import Where
from verl_composition.banks.bank import BANK_SCHEMA, Bank
from verl_composition.chains.nouns import Seed
from verl_composition.chains.render import PromptStyle
from verl_composition.errors import CompositionError
from verl_composition.files import StrPath


@dataclass(frozen=True)
class Reading:
    """How to read sources. Each field is the flag of the same name."""

    problem_column: str | None = None
    answer_column: str | None = None
    where: Sequence[str] = ()
    exclude: Sequence[StrPath] = ()
    domain: str | None = None


@dataclass
class Loaded:
    """Seeds, and what became of the other rows: rows = seeds + unselected + merged + rejects."""

    sources: str
    tables: list[str] = field(default_factory=list)
    seeds: list[Seed] = field(default_factory=list)
    styles: set[PromptStyle] = field(default_factory=set)
    """Those of the banks among the sources."""
    rows: int = 0
    unselected: int = 0
    rejects: list[Reject] = field(default_factory=list)

    @property
    def merged(self) -> int:
        return self.rows - self.unselected - len(self.rejects) - len(self.seeds)

    def bank(self, **chosen: str | None) -> Bank:
        """The Bank. `chosen` are fields of its style; one that is None or missing is taken from the source banks."""
        if not self.seeds:
            raise self._no_seeds()
        style: dict[str, str] = {}
        for name in (one.name for one in fields(PromptStyle)):
            inherited = {getattr(one, name) for one in self.styles} or {getattr(PromptStyle(), name)}
            given = chosen.get(name)
            if given is None and len(inherited) > 1:
                flag = "--" + name.replace("_", "-")
                raise CompositionError(f"{self.sources}: the banks were prepared with different {flag}. Give {flag}.")
            style[name] = inherited.pop() if given is None else given
        return Bank(self.seeds, PromptStyle(**style))

    def _no_seeds(self) -> CompositionError:
        if not self.rejects:
            return CompositionError(f"{self.sources} has no rows. Give a file with at least one problem.")
        counts = Counter(reject.reason for reject in self.rejects).most_common()
        reasons = ", ".join(f"{reason.value}: {count}" for reason, count in counts)
        usual = counts[0][0]
        remedy = (
            "check --exclude"
            if usual is Drop.EXCLUDED
            else "check the columns, or name them with --problem-column and --answer-column"
        )
        return CompositionError(
            f"{self.sources}: no row is usable ({reasons}; the first is {self.rejects[0].place}). "
            f"To correct it, {REMEDIES.get(usual, remedy)}."
        )


def load_bank(sources: Sequence[StrPath], reading: Reading | None = None) -> Bank:
    """The Bank of any mixture of seed files, folders, hub names and banks."""
    return load_seeds(sources, reading).bank()


def load_seeds(sources: Sequence[StrPath], reading: Reading | None = None) -> Loaded:
    reading = reading or Reading()
    loaded, where = Loaded(", ".join(map(str, sources))), Where(reading.where)
    headers = [*filter(None, (reading.problem_column, reading.answer_column)), *PROBLEM_COLUMNS, *ANSWER_COLUMNS]
    unwanted = [problem for source in reading.exclude for problem in _evaluation_set(source, reading, headers)]

    distinct: dict[object, Entry] = {}
    for source in sources:
        for table in open_tables(source, headers=headers):
            loaded.tables.append(table.name)
            is_bank = table.path is not None and not table.ragged and set(BANK_SCHEMA.names) <= set(table.columns)
            for read in _bank_rows(table, where, loaded) if is_bank else _seed_rows(table, where, reading):
                loaded.rows += 1
                if read is None:
                    loaded.unselected += 1
                elif isinstance(read, Reject):
                    loaded.rejects.append(read)
                else:  # DAPO repeats each row 100 times, so plain copies are not even kept
                    distinct.setdefault((read.problem, read.answer, read.domain, read.pass_rates, id(read.seed)), read)
    if loaded.rows and loaded.unselected == loaded.rows:
        raise where.nothing_matched(loaded.sources)

    already_merged = len(loaded.tables) == len(loaded.styles) == 1  # a lone bank
    entries, conflicting = (list(distinct.values()), []) if already_merged else merge(distinct.values())
    loaded.rejects += [entry.rejected(Drop.CONFLICTING_DUPLICATE) for entry in conflicting]
    if unwanted:
        excluded = matching((entry.problem for entry in entries), unwanted)
        loaded.rejects += [entry.rejected(Drop.EXCLUDED) for entry in entries if entry.problem in excluded]
        entries = [entry for entry in entries if entry.problem not in excluded]
    if reading.domain:
        entries = [_in_domain(entry, reading.domain) for entry in entries]
    loaded.seeds = analysed(entries)
    return loaded


def _in_domain(entry: Entry, domain: str) -> Entry:
    """The rules treat a science answer as rounded, so their analysis does not outlive a change of domain."""
    stale = entry.seed and entry.seed.analyser == "rules" and entry.seed.domain != domain
    return replace(entry, domain=domain, seed=None if stale else entry.seed)


def _evaluation_set(source: StrPath, reading: Reading, headers: Sequence[str]) -> set[str]:
    tables = open_tables(source, split="test", headers=headers)
    problems = {problem for table in tables for problem in problems_in(table, reading.problem_column)}
    if not problems:
        raise CompositionError(f"--exclude {source} holds no problem, so nothing would be excluded. Check the file.")
    return problems


def _seed_rows(table: Table, where: Where, reading: Reading) -> Iterator[Entry | Reject | None]:
    layout, tested = Layout(table, reading.problem_column, reading.answer_column), where.fields(table)
    rows = table.rows([*layout.columns, *(one.column for one in tested.values())])
    for place, cells in progress(rows, "Reading") if not table.ragged else rows:
        yield layout.read(place, cells) if where.admits(tested, cells) else None


def _bank_rows(table: Table, where: Where, loaded: Loaded) -> Iterator[Entry | None]:
    assert table.path
    bank, tested = Bank.read(table.path), where.fields(table)
    loaded.styles.add(bank.style)
    admitted = None
    if tested:
        rows = table.rows(["extra_info", *(one.column for one in tested.values())])
        admitted = {cells["extra_info"]["seed_ids"][0] for _, cells in rows if where.admits(tested, cells)}
    for seed in bank:
        entry = Entry(table.name, f"seed {seed.id}", seed.problem, seed.answer, seed.domain, seed.pass_rates, seed)
        yield entry if admitted is None or seed.id in admitted else None
