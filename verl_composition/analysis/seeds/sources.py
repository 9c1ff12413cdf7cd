"""What a caller may give as seeds (names, rows in memory, Seeds and Banks), and the options for reading them."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from verl_composition.analysis.bank import BANK_SCHEMA, Bank, to_rows
from verl_composition.chains.types import Seed
from verl_composition.errors import CompositionError
from verl_composition.options import Options, option
from verl_composition.tables.hub import dataset_table, split_table
from verl_composition.tables.table import Record, Table

Source = str | Table


@dataclass(frozen=True)
class SeedTable(Table):
    """Seeds in memory. They are turned into the rows of a bank only for `--where` and `--exclude`."""

    seeds: Bank | tuple[Seed, ...] = ()

    @classmethod
    def of(cls, name: str, seeds: Bank | tuple[Seed, ...]) -> "SeedTable":
        def scan(_: object) -> Iterable[Record]:
            rows = to_rows(seeds if isinstance(seeds, Bank) else Bank(seeds))
            return (Record(f"row {number}", row) for number, row in enumerate(rows))

        return cls(name, BANK_SCHEMA.names, scan, seeds=seeds)


def as_sources(given: Any, split: str = "train") -> list[Source]:
    """Return paths and hub names as strings, and all else as Tables. `split` applies to a DatasetDict."""
    if isinstance(given, str | os.PathLike):
        return [os.fspath(given)]
    if isinstance(given, Table):
        return [given]
    if isinstance(given, Bank):
        return [SeedTable.of("the Bank", given)]
    if _is_a(given, "DatasetDict"):
        return [split_table("the DatasetDict", given, "", split)]
    if _is_a(given, "Dataset"):
        return [dataset_table("the Dataset", given)]
    if _is_a(given, "DataFrame"):
        from verl_composition.tables.memory import frame_table

        return [frame_table("the DataFrame", given)]
    if isinstance(given, Mapping | bytes) or not isinstance(given, Iterable):
        raise CompositionError(
            f"Cannot read problems from an object of type {type(given).__name__}. Give a path, a hub name, a "
            "DataFrame, a Dataset or a Bank, or a list of these, of dicts or of Seeds."
        )
    sources, rows, seeds = [], [], []
    for item in given:
        if isinstance(item, Seed):
            seeds.append(item)
        elif isinstance(item, Mapping) and not _is_a(item, "DatasetDict"):
            rows.append(item)
        else:
            sources += as_sources(item, split)
    if rows:
        from verl_composition.tables.memory import rows_table

        sources.append(rows_table("the list of rows", rows))
    return [*sources, SeedTable.of("the list of Seeds", tuple(seeds))] if seeds else sources


def _is_a(thing: object, name: str) -> bool:
    """Check the class by its name, because importing pandas and datasets takes a second."""
    return any(
        kind.__name__ == name and kind.__module__.startswith(("pandas", "datasets")) for kind in type(thing).__mro__
    )


@dataclass
class ColumnOptions(Options):
    problem_column: str | None = option(
        None,
        "The problems' column, if it is not recognised. `a.b` looks inside a column, and `a+b` joins two.",
        "COLUMN",
    )
    answer_column: str | None = option(None, "The answers' column, if it is not recognised.", "COLUMN")
    encoding: str | None = option(
        None, "The encoding of files that are not Unicode, such as `cp1252` for Excel's plain CSV.", "NAME"
    )


@dataclass
class ReadOptions(ColumnOptions):
    """How seeds are read from their sources."""

    where: str | Sequence[str] = option(
        (), "Read only such rows. `!=` negates, and values of one column are alternatives.", "COLUMN=VALUE"
    )
    exclude: Any = option(
        (), "Drop seeds that occur in this set, composed or not. Paraphrases are not found.", "EVALSET"
    )
    domain: str | None = option(None, "The seeds' `ability`. [default: from the file, or math]", "NAME")
    keep_format: bool = option(False, "Keep each row's own system prompt, instruction, data source and other columns.")
    as_is: bool = option(False, "Learn no instruction from the file, and join no columns.")
    force: bool = option(False, "Go on even if most rows are unusable, or the output would replace another file.")
    always_compose: str | Sequence[str] = option(
        (), "Compose this data source, this file or `all`, even if it does not look like mathematics.", "SOURCE"
    )
    never_compose: str | Sequence[str] = option((), "Drop the rows of this data source or file.", "SOURCE")

    def __post_init__(self) -> None:
        super().__post_init__()
        self.exclude = as_sources(self.exclude, "test")
