"""Opens one file as Tables, by its format."""

import io
import json
import re
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa

from verl_compose.tables.sheets import delimited_table, workbook_tables
from verl_compose.tables.table import Record, Table, column_key
from verl_composition.errors import CompositionError
from verl_composition.files import open_parquet

_JSON = (".json", ".jsonl", ".ndjson")
_DELIMITED = (".csv", ".tsv", ".tab")
_WORKBOOK = (".xlsx", ".xlsm")
_COMPRESSED = (".gz", ".bz2", ".zst")
_BATCH_ROWS = 2048
_BETWEEN_VALUES = re.compile(r"[\s\ufeff\x1a]*")  # a byte-order mark in the middle comes from joining files


def suffix_of(path: Path) -> str:
    name = path.with_suffix("") if path.suffix.lower() in _COMPRESSED else path
    return name.suffix.lower()


def is_table_file(path: Path) -> bool:
    return suffix_of(path) in (".parquet", *_JSON, *_DELIMITED, *_WORKBOOK) or (not path.suffix and _is_parquet(path))


def file_tables(path: Path, headers: Collection[str]) -> list[Table]:
    """The Tables of one file. `headers` are names by which to tell a header row from a title above it."""
    suffix = suffix_of(path)
    if suffix == ".parquet" or _is_parquet(path):
        return [_parquet_table(path)]
    if suffix in _JSON:
        return [_json_table(path, headers)]
    if suffix in (*_DELIMITED, ".txt"):
        return [delimited_table(path, _text(path), headers)]
    if suffix in _WORKBOOK:
        return workbook_tables(path, headers)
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


def _parquet_table(path: Path) -> Table:
    def scan(columns: Sequence[str]) -> Iterator[Record]:
        with open_parquet(path) as file:
            yield from arrow_records(file.iter_batches(_BATCH_ROWS, columns=columns))

    with open_parquet(path) as file:
        return Table(str(path), file.schema_arrow.names, scan, path)


def _text(path: Path) -> str:
    try:
        with io.TextIOWrapper(pa.input_stream(path), encoding="utf-8-sig") as file:
            return file.read()
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise CompositionError(
            f"{path}, line {line} is not UTF-8 text. Save the file with the UTF-8 encoding: in Excel, as "
            '"CSV UTF-8" or .xlsx, not as "CSV" or "Unicode Text".'
        ) from error
    except OSError as error:
        raise CompositionError(f"{path} cannot be read ({error}). Check its permissions, or copy it again.") from error


def _json_table(path: Path, headers: Collection[str]) -> Table:
    """One JSON document, or one a line: people give both either name."""
    values = list(_json_values(path, _text(path)))
    if len(values) == 1:
        rows = _rows_in(values[0][1], {column_key(name) for name in headers})
        records = [Record(f"row {number}", cells) for number, cells in enumerate(rows)]
    else:
        records = [
            Record(f"line {line}", cells)
            for line, value in values
            for cells in (value if isinstance(value, list) else [value])
        ]
    columns: dict[str, None] = {}
    for place, cells, _ in records:
        if not isinstance(cells, dict):
            raise CompositionError(
                f'{path}, {place} is not a JSON object. Write each row as {{"problem": "...", "answer": "..."}}.'
            )
        columns.update(dict.fromkeys(cells))
    if not records:
        raise CompositionError(f"{path} has no rows. Give a file with at least one problem.")
    return Table(str(path), list(columns), lambda _: records, path, ragged=True)


def _json_values(path: Path, text: str) -> Iterator[tuple[int, Any]]:
    # Not orjson, which would round an answer of more than 64 bits and refuse the NaN that pandas writes.
    decoder = json.JSONDecoder()
    line, counted, end = 1, 0, 0
    while (gap := _BETWEEN_VALUES.match(text, end)) and gap.end() < len(text):
        line, counted = line + text.count("\n", counted, gap.end()), gap.end()
        try:
            value, end = decoder.raw_decode(text, gap.end())
        except json.JSONDecodeError as error:
            remedy = (
                "Write each backslash twice" if "escape" in error.msg else "Correct that line, or copy the file again"
            )
            raise CompositionError(
                f"{path}, line {error.lineno}, column {error.colno}: not valid JSON ({error.msg}). {remedy}."
            ) from error
        except (ValueError, RecursionError) as error:
            raise CompositionError(
                f"{path}, line {line}: the JSON is nested too deeply or holds too long a number. Remove that row."
            ) from error
        yield line, value


def _rows_in(document: Any, headers: set[str]) -> list[Any]:
    """The rows of a document: a list of them, one alone, a wrapper around them, or one of pandas' layouts."""
    if not isinstance(document, dict):
        return document if isinstance(document, list) else [document]
    values = list(document.values())
    named = [value for key, value in document.items() if column_key(key) in headers]
    if named:
        if all(isinstance(value, dict) for value in values):
            return [{key: column.get(index) for key, column in document.items()} for index in named[0]]
        is_columns = all(isinstance(value, list) and len(value) == len(named[0]) for value in values)
        if is_columns and all(isinstance(cell, str) for cell in named[0]):
            return [dict(zip(document, row, strict=True)) for row in zip(*values, strict=True)]
        return [document]
    columns, data = document.get("columns"), document.get("data")
    if isinstance(columns, list) and isinstance(data, list) and all(isinstance(row, list) for row in data):
        return [dict(zip(map(str, columns), row, strict=False)) for row in data]
    lists = [value for value in values if isinstance(value, list) and value and isinstance(value[0], dict)]
    if len(lists) == 1:
        return lists[0]
    return values if values and all(isinstance(value, dict) for value in values) else [document]
