"""Opens one file as Tables, by its format."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa

from verl_composition.errors import CompositionError
from verl_composition.files import open_parquet
from verl_composition.tables.json_rows import json_table
from verl_composition.tables.sheets import delimited_table, workbook_tables
from verl_composition.tables.table import Record, Table
from verl_composition.tables.text import COMPRESSIONS, TextFile

_JSON = (".json", ".jsonl", ".ndjson")
_DELIMITED = (".csv", ".tsv", ".tab")
_WORKBOOK = (".xlsx", ".xlsm")
_BATCH_ROWS = 512  # how many rows become Python objects at a time
_BULKY_BYTES = 8000  # a text column is bulky if its cells are larger than this on average


def suffix_of(path: Path) -> str:
    name = path.with_suffix("") if path.suffix.lower() in COMPRESSIONS else path
    return name.suffix.lower()


def is_table_file(path: Path) -> bool:
    return suffix_of(path) in (".parquet", *_JSON, *_DELIMITED, *_WORKBOOK) or (not path.suffix and _is_parquet(path))


def file_tables(path: Path, headers: Collection[str], split: str) -> list[Table]:
    """The Tables of one file. `headers` are names by which to tell a header row from a title above it."""
    suffix = suffix_of(path)
    if suffix == ".parquet" or _is_parquet(path):
        return [_parquet_table(path)]
    if suffix in _JSON:
        return [json_table(TextFile(path), headers)]
    if suffix in (*_DELIMITED, ".txt"):
        return [delimited_table(TextFile(path), headers)]
    if suffix in _WORKBOOK:
        return workbook_tables(path, headers, split)
    raise CompositionError(
        f"{path}: cannot tell the format from the name. Save it as .parquet, .json, .jsonl, .csv, .tsv or .xlsx."
    )


def arrow_records(batches: Iterator[Any]) -> Iterator[Record]:
    number = 0
    for batch in batches:
        # As a Python float, the 32-bit 0.1 would be 0.10000000149.
        for index, field in enumerate(batch.schema):
            if pa.types.is_float32(field.type):
                batch = batch.set_column(index, field.name, batch.column(index).cast(pa.string()).cast(pa.float64()))
        for cells in batch.to_pylist():
            yield Record(f"row {number}", cells)
            number += 1


def _is_parquet(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(4) == b"PAR1"


def _bulky(metadata: Any) -> set[str]:
    sizes: Counter[str] = Counter()
    for group in map(metadata.row_group, range(metadata.num_row_groups)):
        for index in range(group.num_columns):
            if metadata.schema.column(index).logical_type.type == "STRING":
                chunk = group.column(index)
                sizes[chunk.path_in_schema.partition(".")[0]] += chunk.total_uncompressed_size
    return {name for name, size in sizes.items() if size > _BULKY_BYTES * metadata.num_rows}


def _parquet_table(path: Path) -> Table:
    def scan(columns: Sequence[str]) -> Iterator[Record]:
        with open_parquet(path) as file:
            yield from arrow_records(file.iter_batches(_BATCH_ROWS, columns=columns))

    with open_parquet(path) as file:
        return Table(str(path), file.schema_arrow.names, scan, path, bulky=_bulky(file.metadata))
