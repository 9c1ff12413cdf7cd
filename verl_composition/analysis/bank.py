"""The Bank: analysed seeds, and the parquet file in which they pass from the data tools to the trainer."""

import logging
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from sys import intern
from typing import Any

import pyarrow as pa

from verl_composition.analysis.merging import SeedCopy, common_style, merge
from verl_composition.analysis.variant_heads import with_variant_heads
from verl_composition.chains.composer import Composer
from verl_composition.chains.render import PromptStyle
from verl_composition.chains.rows import ROW_SCHEMA, ROWS_PER_GROUP, Row, schema_of, to_row, write_rows
from verl_composition.chains.text import seed_id
from verl_composition.chains.types import Head, PassRate, RowFormat, Seed, Site, SiteTrial, Span, Variant
from verl_composition.errors import CompositionError
from verl_composition.files import StrPath, open_parquet
from verl_composition.formats import Format
from verl_composition.progress import data_log

ANALYSIS_COLUMN = "analysis"
BANK_SCHEMA = ROW_SCHEMA.append(pa.field(ANALYSIS_COLUMN, pa.string()))
READ_COLUMNS = ["data_source", "prompt", "ability", "reward_model", ANALYSIS_COLUMN]
# The fields of a Seed that every `analysis` cell holds.
_STORED = (
    *("problem", "letters", "numbers", "money", "heads", "sites"),
    *("no_head", "no_site", "analyser", "pass_rates", "leaks", "shown", "origin"),
)


class Bank:
    """Seeds, sorted by id so that nothing depends on the order of the input. Of two with one id, the first is kept."""

    def __init__(self, seeds: Iterable[Seed], style: PromptStyle | None = None) -> None:
        by_id: dict[str, Seed] = {}
        for seed in seeds:
            by_id.setdefault(seed.id, seed.original)
        self._seeds = {id_: with_variant_heads(by_id[id_]) for id_ in sorted(by_id)}
        self.style = style or PromptStyle()

    def __iter__(self) -> Iterator[Seed]:
        return iter(self._seeds.values())

    def __len__(self) -> int:
        return len(self._seeds)

    def __contains__(self, id_: object) -> bool:
        return id_ in self._seeds

    def __getitem__(self, id_: str) -> Seed:
        return self._seeds[id_]

    @classmethod
    def read(cls, path: StrPath, *more: StrPath) -> "Bank":
        """Read one bank, or several as one: copies are merged, and a problem with conflicting answers is dropped."""
        files = {str(one): seeds_in(_rows(one), str(one)) for one in (path, *more)}
        names = ", ".join(files)
        style = common_style({style for _, styles in files.values() for style in styles}, names)
        if len(files) == 1:
            return cls(files[names][0], style)
        kept, conflicting = merge(SeedCopy.of(seed, name) for name, (seeds, _) in files.items() for seed in seeds)
        if conflicting:
            logging.getLogger(__name__).warning(
                f"{names}: {len(conflicting):,} seeds are dropped, as copies of a problem with different answers "
                f"(first: {conflicting[0].location}). `verl-compose prepare` with --rejects lists them."
            )
        return cls((copy.apply_to(copy.seed) for copy in kept if copy.seed), style)

    def write(self, path: StrPath) -> None:
        """Write the bank. Its file is also a verl training file, with one uncomposed row for each seed."""
        if not any(seed.format for seed in self):
            write_rows(path, to_rows(self), BANK_SCHEMA)
            return
        try:
            schema, own_columns = schema_of(to_rows(self)), True
        except CompositionError:
            schema, own_columns = BANK_SCHEMA, False
            data_log.warning(
                f"{path}: the sources' own columns have types that do not join. Composed rows get them back, but "
                "they are stored apart, so train on this bank with stages or adaptive, and not as a finished file."
            )
        write_rows(path, to_rows(self, own_columns), schema)


def to_rows(bank: Bank, own_columns: bool = True) -> Iterator[Row]:
    composer = Composer(bank.style)
    for index, seed in enumerate(bank):
        fields = {name: getattr(seed, name) for name in _STORED}
        chain = composer.plain(seed)
        if not seed.format:
            yield to_row(chain, bank.style.data_source, index) | {ANALYSIS_COLUMN: Format.BANK.dump(fields)}
            continue
        fields |= {"answer": seed.answer, "domain": seed.domain, "format": seed.format}
        row = to_row(replace(chain, seeds=(replace(seed, format=None),)), bank.style.data_source, index)
        own = to_row(chain, bank.style.data_source, index)
        row |= own if own_columns else {"data_source": str(own.get("data_source", row["data_source"]))}
        yield row | {ANALYSIS_COLUMN: Format.BANK.dump(fields)}


def seeds_in(rows: Iterable[Mapping[str, Any]], source: str) -> tuple[list[Seed], set[PromptStyle]]:
    """Parse rows of a bank. Also return the style of the first row that has no format of its own, if there is one."""
    seeds: list[Seed] = []
    styles: set[PromptStyle] = set()
    for number, row in enumerate(rows):
        try:
            seeds.append(_seed(row, f"{source}, row {number}: `{ANALYSIS_COLUMN}`"))
            if not (styles or seeds[-1].format):
                styles = {_style(row, seeds[-1])}
        except CompositionError:
            raise
        except (KeyError, IndexError, TypeError, ValueError) as error:
            raise CompositionError(
                f"{source}, row {number} is damaged ({error!r}). Run `verl-compose prepare` again."
            ) from error
    return seeds, styles


def is_bank(path: StrPath) -> bool:
    """Whether `path` is a parquet file with a bank's columns. Reads only the footer."""
    try:
        with open_parquet(path, verify=False) as parquet:
            return set(BANK_SCHEMA.names) <= set(parquet.schema_arrow.names)
    except CompositionError:
        return False


def _rows(path: StrPath) -> Iterator[Row]:
    with open_parquet(path) as parquet:
        if not is_bank(path):
            raise CompositionError(
                f"{path} is not a bank: it has no `{ANALYSIS_COLUMN}` column beside verl's. "
                "Make one with `verl-compose prepare SEEDS -o bank.parquet`."
            )
        for batch in parquet.iter_batches(ROWS_PER_GROUP, columns=READ_COLUMNS):
            yield from batch.to_pylist()


def _seed(row: Mapping[str, Any], what: str) -> Seed:
    fields = Format.BANK.load(row[ANALYSIS_COLUMN], what)
    own = fields.get("format")
    return Seed(
        id=seed_id(fields["problem"]),
        problem=fields["problem"],
        answer=fields["answer"] if own else row["reward_model"]["ground_truth"],
        domain=intern(fields["domain"] if own else row["ability"]),
        letters=fields["letters"],
        numbers=tuple(fields["numbers"]),
        money=fields["money"],
        heads=_heads(fields),
        sites=tuple(_site(site) for site in fields["sites"]),
        no_head=fields["no_head"],
        no_site=fields["no_site"],
        analyser=intern(fields["analyser"]),
        pass_rates=tuple(PassRate(**rate) for rate in fields["pass_rates"]),
        format=own and _format(own),
        leaks=tuple(SiteTrial(**leak) for leak in fields.get("leaks", ())),  # older banks lack the key
        shown=None if fields.get("shown") is None else tuple(fields["shown"]),
        origin=(intern(fields["origin"][0]), fields["origin"][1]) if fields.get("origin") else None,
    )


def _format(fields: dict[str, Any]) -> RowFormat:
    earlier = tuple((intern(role), intern(content)) for role, content in fields["earlier"])
    return RowFormat(intern(fields["opening"]), intern(fields["ending"]), earlier, fields["columns"])


def _site(fields: dict[str, Any]) -> Site:
    variants = tuple(Variant(one["value"], one["answer"], _heads(one)) for one in fields.get("variants", ()))
    return Site(fields["value"], tuple(Span(**span) for span in fields["spans"]), fields["strict"], variants)


def _heads(fields: dict[str, Any]) -> tuple[Head, ...]:
    return tuple(Head(head["value"], intern(head["definition"]), intern(head["kind"])) for head in fields["heads"])


def _style(row: Mapping[str, Any], seed: Seed) -> PromptStyle:
    """Infer the style from the prompt, so that chains composed in training are worded like the bank's rows."""
    *earlier, user = row["prompt"]
    instruction = user["content"].partition(seed.problem)[2].removeprefix("\n\n")
    return PromptStyle(instruction, earlier[0]["content"] if earlier else "", row["data_source"])
