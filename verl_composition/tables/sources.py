"""Opens a source by its name (a file, a folder or a hub data set)."""

import difflib
import os
import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa

from verl_composition.errors import CompositionError
from verl_composition.files import StrPath, open_parquet
from verl_composition.tables.columns import PROBLEM_COLUMNS
from verl_composition.tables.copies import Copies, find_copies
from verl_composition.tables.hub import dataset_tables, is_dataset_folder, is_hub_name
from verl_composition.tables.json_rows import json_table
from verl_composition.tables.sheets import delimited_table, workbook_tables
from verl_composition.tables.splits import in_split
from verl_composition.tables.table import Record, Table, arrow_records
from verl_composition.tables.text import COMPRESSIONS, TextFile

_NOT_DATA = ("dataset_info.json", "dataset_infos.json")
_JSON = (".json", ".jsonl", ".ndjson")
_DELIMITED = (".csv", ".tsv", ".tab")
_WORKBOOK = (".xlsx", ".xlsm")
_BATCH_ROWS = 512  # how many rows become Python objects at a time
_BULKY_BYTES = 8000  # a text column is bulky if its cells are larger than this on average


def open_tables(
    source: StrPath, *, split: str = "train", headers: Collection[str] = PROBLEM_COLUMNS, encoding: str | None = None
) -> list[Table]:
    """The Tables of a file, a folder or a hub name. The last two may end in `:SPLIT` or `:CONFIG:SPLIT`.

    `split` is the one to take where there are several and the source names none. `headers` are column names that
    tell a sheet's header row from a title above it. `encoding` is that of text files which have no byte-order mark.
    """
    name, config, named_split = _parse(source)
    path = Path(name).expanduser()
    if path.is_dir():
        if config or is_dataset_folder(path):
            return dataset_tables(str(path), config, named_split, split)
        files = _files(path, named_split, split)
        return [table for file in files for table in _file_tables(file, headers, named_split or split, encoding)]
    if path.exists():
        if named_split:
            raise CompositionError(f"{source}: a single file has no splits. Give {name} alone.")
        return _file_tables(path, headers, split, encoding)
    if is_hub_name(name):
        return dataset_tables(name, config, named_split, split)
    beside = [entry.name for entry in path.parent.iterdir()] if path.parent.is_dir() else []
    close = difflib.get_close_matches(path.name, beside, n=1, cutoff=0.8)
    remedy = f"Did you mean {path.with_name(close[0])}?" if close else "Check the path; a hub name is OWNER/NAME."
    raise CompositionError(f"{source}: no such file or folder. {remedy}")


def local_path(source: StrPath) -> Path:
    """The file or folder that `source` names, without a split. For a hub name, it does not exist."""
    return Path(_parse(source)[0]).expanduser()


def publishable_names(names: Collection[str]) -> dict[str, str]:
    """For the name of each Table, one that says nothing of this machine, to store in a file that may be published.

    A hub name or a path below the working folder stays. Of any other path the file's name is left, with as many of its
    folders as tell it from the others.
    """
    home, found = Path(os.path.expanduser("~")), {}  # noqa: PTH111 (pathlib raises if there is no home)
    paths = {name: Path(name) for name in names}
    parts = {
        name: ("~", *path.relative_to(home).parts) if path.is_relative_to(home) else path.parts[bool(path.anchor) :]
        for name, path in paths.items()
    }
    endings = Counter(one[-count:] for one in parts.values() for count in range(1, len(one) + 1))
    for name, path in paths.items():
        own, short = parts[name], name
        if path.is_absolute() or ".." in own:
            short = "/".join(next((own[-n:] for n in range(1, len(own)) if endings[own[-n:]] == 1), own))
        # A name that the locale could not decode holds surrogates, which parquet cannot.
        found[name] = short.encode(errors="surrogateescape").decode(errors="replace")
    return found


def require_text(*arguments: object) -> None:
    """Refuse arguments with bytes that the terminal's encoding could not decode, since no file could store them."""
    for argument in arguments:
        if argument is not None and (not isinstance(argument, str) or re.search("[\ud800-\udfff]", argument)):
            raise CompositionError(f"The argument {argument!r} is not UTF-8 text. Rename it, or type it again.")


def _parse(source: StrPath) -> tuple[str, str, str]:
    text = str(source)
    if not text.strip():
        raise CompositionError("An input's name is empty. Give a file, a folder or a hub name.")
    match = re.fullmatch(r"(.+?)(?::([\w.-]+))?:([\w.-]+)", text)
    if match is None or Path(text).expanduser().exists():
        return text, "", ""
    return match[1], match[2] or "", match[3]


def _files(folder: Path, named_split: str, usual_split: str) -> list[Path]:
    names = [
        file.relative_to(folder).as_posix()
        for file in sorted(folder.rglob("*"))
        if not any(part.startswith((".", "~$", "__MACOSX")) for part in file.relative_to(folder).parts)
        and file.is_file()
        and file.name not in _NOT_DATA
        and _is_table_file(file)
    ]
    if named_split:
        marked = re.compile(rf"(?<![a-z]){re.escape(named_split.lower())}(?![a-z])")
        chosen = [name for name in names if marked.search(name.lower())]
    else:
        chosen = in_split(str(folder), names, usual_split)
    if not chosen:
        which = f" with `{named_split}` in its name" if named_split else ""
        raise CompositionError(f"{folder} holds no parquet, JSON, CSV, TSV or xlsx file{which}. Check the path.")
    return [folder / name for name in chosen]


def _suffix_of(path: Path) -> str:
    name = path.with_suffix("") if path.suffix.lower() in COMPRESSIONS else path
    return name.suffix.lower()


def _is_table_file(path: Path) -> bool:
    return _suffix_of(path) in (".parquet", *_JSON, *_DELIMITED, *_WORKBOOK) or (not path.suffix and _is_parquet(path))


def _file_tables(path: Path, headers: Collection[str], split: str, encoding: str | None) -> list[Table]:
    suffix = _suffix_of(path)
    if suffix == ".parquet" or _is_parquet(path):
        return [_parquet_table(path)]
    if suffix in _JSON:
        return [json_table(TextFile(path, encoding), headers)]
    if suffix in (*_DELIMITED, ".txt"):
        return [delimited_table(TextFile(path, encoding), headers)]
    if suffix in _WORKBOOK:
        return workbook_tables(path, headers, split)
    raise CompositionError(
        f"{path}: cannot tell the format from the name. Save it as .parquet, .json, .jsonl, .csv, .tsv or .xlsx."
    )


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

    def copies(columns: Sequence[str], not_ids: Collection[str]) -> Copies:
        with open_parquet(path) as file:
            schema = pa.schema([file.schema_arrow.field(name) for name in columns])
            batches = (batch.select(columns) for batch in file.iter_batches(8 * _BATCH_ROWS, columns=columns))
            return find_copies(batches, schema, not_ids)

    with open_parquet(path) as file:
        return Table(str(path), file.schema_arrow.names, scan, path, bulky=_bulky(file.metadata), copies=copies)
