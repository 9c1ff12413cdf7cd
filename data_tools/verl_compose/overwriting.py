"""Decides whether a command may replace a file. Every command asks here before it starts its work.

A command replaces only an earlier output of the same kind, which is told from the file's content. An input is never
replaced, and any other file only with `--force`.
"""

import os
import re
import zipfile
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

from verl_composition.analysis.bank import is_bank
from verl_composition.errors import CompositionError
from verl_composition.files import StrPath, is_our_parquet, open_parquet
from verl_composition.tables.sources import local_path

ORIGIN_KEY = b"verl_compose.origin"
"""The key of a validation file's metadata that says where its problems came from."""
_START_BYTES = 1 << 16  # How much of a text file is read to recognise it.


class OutputKind(NamedTuple):
    name: str
    recognises: Callable[[Path], bool]


def refuse_overwrite(
    outputs: Iterable[tuple[StrPath | None, OutputKind]], inputs: Iterable[StrPath] = (), force: bool = False
) -> None:
    """Raise if an output cannot be written, or would replace an input, another output or someone else's file."""
    targets = [(Path(output).expanduser(), kind) for output, kind in outputs if output is not None]
    if len({target.resolve() for target, _ in targets}) < len(targets):
        raise CompositionError(f"{targets[0][0]} is given for two outputs. Give each its own name.")
    sources = [path for path in map(local_path, inputs) if path.exists()]
    for target, kind in targets:
        folder = next(parent for parent in (*target.absolute().parents, Path("/")) if os.access(parent, os.F_OK))
        if not (folder.is_dir() and os.access(folder, os.W_OK | os.X_OK)):
            cause = "is read-only" if folder.is_dir() else "is a file, not a folder"
            raise CompositionError(f"Cannot write {target}: {folder} {cause}. Choose another output path.")
        if target.is_dir():
            raise CompositionError(f"{target} is a folder. Give the name of a file to write.")
        if not target.exists():
            continue
        for path in sources:
            if any(map(path.samefile, (target, *target.resolve().parents))):
                what = f"is in the input folder {path}" if path.is_dir() else "is also an input"
                raise CompositionError(f"{target} {what}, and would be overwritten. Choose another output path.")
        if not (force or (target.is_file() and (not target.stat().st_size or kind.recognises(target)))):
            raise CompositionError(
                f"{target} exists, and is not {kind.name} as this command writes it. "
                "Choose another output path, or give --force to replace it."
            )


def copy_of(source: Path) -> OutputKind:
    return OutputKind(f"this release's {source.name}", lambda path: path.read_bytes() == source.read_bytes())


def _parquet_kind(path: Path) -> str:
    """Empty for a file that another program wrote or changed."""
    if not is_our_parquet(path):
        return ""
    with open_parquet(path, verify=False) as file:
        schema = file.schema_arrow
    if ORIGIN_KEY in (schema.metadata or {}):
        return "validation"
    return "bank" if is_bank(path) else "training" if "prompt" in schema.names else ""


def _starts_with(pattern: str) -> Callable[[Path], bool]:
    def recognises(path: Path) -> bool:
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            return re.match(pattern, file.read(_START_BYTES), re.DOTALL) is not None

    return recognises


def _is_table_with(columns: str, optional: str = "") -> Callable[[Path], bool]:
    """Recognises CSV, TSV or JSON with exactly these columns, so that a table with a user's notes is kept."""
    cell = r'(?:"(?:[^"\\]|\\.)*"|[^,"{}]*)'
    layouts = []
    for names in (columns.split(), columns.split() + optional.split()):
        layouts.append("[,\t]".join(f'"?{name}"?' for name in names) + "\n")
        layouts.append(r"(?:\[\s*)?\{" + ",".join(rf'\s*"{name}": {cell}' for name in names) + r"\s*\}")
    return _starts_with("|".join(layouts) + r"|\[\]\Z")


def _is_table_of_seeds(path: Path) -> bool:
    if not zipfile.is_zipfile(path):
        columns = "id groups rollouts pass_rate suspect suggested_answer agreement answer problem"
        return _is_table_with(columns, optional="file row")(path)
    with zipfile.ZipFile(path) as book:  # A spreadsheet program adds its own name when it saves a workbook.
        names = [name for name in ("xl/workbook.xml", "docProps/core.xml") if name in book.namelist()]
        text = b"".join(map(book.read, names))
    return text.count(b"<sheet ") == 1 and b'name="seeds"' in text and b"lastModifiedBy" not in text


BANK = OutputKind("a bank", lambda path: _parquet_kind(path) == "bank")
TRAINING_FILE = OutputKind("a training file", lambda path: _parquet_kind(path) == "training")
VALIDATION_FILE = OutputKind("a validation file", lambda path: _parquet_kind(path) == "validation")
REJECTS = OutputKind("a list of dropped rows", _is_table_with("source place reason problem answer"))
SEED_TABLE = OutputKind("a table of a run's seeds", _is_table_of_seeds)
REPORT = OutputKind("a report", _starts_with(r'.{0,400}<title>Composition-RL report<|\{"version":\d+,"verdicts":'))
FORECAST = OutputKind("a forecast", _starts_with(r'\{"version":\d+,"settings":'))
