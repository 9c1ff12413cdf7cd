"""Turns a raw training file into a bank, and caches the bank under `data.cache_dir`.

A cache entry is named by a hash of the rows and of our code. Its files are written atomically, the summary last. So
two runs may prepare the same file at once, a killed run leaves no partial entry, and each node can make its own.
"""

import hashlib
import json
import multiprocessing
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import nullcontext, suppress
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
from omegaconf import DictConfig

from verl_composition.analysis.bank import Bank
from verl_composition.analysis.prepare import prepare_bank
from verl_composition.analysis.seeds.drops import counted
from verl_composition.analysis.seeds.sources import ReadOptions
from verl_composition.chains.record import has_record
from verl_composition.chains.rows import ROWS_PER_GROUP
from verl_composition.errors import CompositionError
from verl_composition.files import atomic_path
from verl_composition.plugin.data_files import DataFile
from verl_composition.sampling.diagnosis import say
from verl_composition.tables.table import Record, Table, arrow_records
from verl_composition.workers import every_core

DroppedRows = dict[str, list[int]]
"""The indices of the rows that did not become seeds, by the reason."""
_Summary = tuple[DroppedRows, list[str]]


class Prepared(NamedTuple):
    bank: Bank
    path: Path
    left_out: DroppedRows
    remarks: list[str]
    """What was joined to the problems or taken off them, as lines to print."""

    @property
    def reasons(self) -> str:
        return counted({reason: len(rows) for reason, rows in self.left_out.items()})


def prepare_rows(file: DataFile, data: DictConfig) -> Prepared:
    """Prepare rows in verl's layout. Each seed keeps the format of its row."""
    keys = data.prompt_key, data.reward_fn_key, data.image_key, data.video_key, data.audio_key
    digest = hashlib.sha256(repr((keys, file.table.data.schema.to_string(show_schema_metadata=False))).encode())
    for batch in _batches(file):
        for part in batch.combine_chunks().to_batches():
            digest.update(part.serialize())
    return _cached(file.name, digest.digest(), data, partial(_prepare_verl_rows, file, data))


def prepare_seeds(path: Path, data: DictConfig) -> Prepared:
    """Prepare a file of problems and answers, on which verl could not train. The seeds get our default format."""
    digest = hashlib.sha256(path.suffix.encode())
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            digest.update(block)
    return _cached(str(path), digest.digest(), data, partial(_prepare_file, path))


def _cached(name: str, content_hash: bytes, data: DictConfig, prepare: Callable[[Path], _Summary]) -> Prepared:
    """Load the cache entry, first calling `prepare` with the path of its bank if the entry is absent or damaged."""
    folder = Path(data.get("cache_dir") or "~/.cache/verl/rlhf").expanduser().absolute() / "composition"
    bank = folder / f"{hashlib.sha256(_code_hash() + content_hash).hexdigest()[:32]}.parquet"
    summary = bank.with_suffix(".json")

    def load() -> Prepared:
        has_seeds, left_out, remarks = json.loads(summary.read_text())
        return Prepared(Bank.read(bank) if has_seeds else Bank([]), bank, left_out, remarks)

    with suppress(OSError, ValueError, TypeError, CompositionError):
        return load()
    say(f"Preparing {name}, once: the bank is kept in {folder} (+data.cache_dir).")
    try:
        with atomic_path(summary) as temporary, every_core() if _may_fork() else nullcontext():
            left_out, remarks = prepare(bank)
            temporary.write_text(json.dumps([bank.exists(), left_out, remarks]))
    except (CompositionError, OSError) as error:
        raise CompositionError(f"{name} could not be prepared: {error}") from error
    return load()


@cache
def _code_hash() -> bytes:
    """A hash of this package's code, because a version number would miss the changes in a checkout."""
    digest, package = hashlib.sha256(), Path(__file__).parents[1]
    for path in sorted([*package.rglob("*.py"), *package.rglob("*.yaml")]):
        digest.update(path.read_bytes())
    return digest.digest()


def _may_fork() -> bool:
    """True in the launcher before Ray starts. Forking is unsafe in a Ray process, or while other threads work."""
    ray = sys.modules.get("ray")
    if (ray and ray.is_initialized()) or multiprocessing.current_process().daemon:
        return False
    # Background threads do not count: `datasets` always leaves one behind, to refresh its progress bars.
    return [thread for thread in threading.enumerate() if not thread.daemon] == [threading.current_thread()]


def _prepare_file(path: Path, bank: Path) -> _Summary:
    result = prepare_bank(path.absolute())
    result.bank().write(bank)
    return _by_reason((reject.row, reject.reason.value) for reject in result.rejects), result.remarks()


def _prepare_verl_rows(file: DataFile, data: DictConfig, bank: Path) -> _Summary:
    """Rows that have media or are already composed are set aside unread. It is no error if no row is usable."""
    media = [key for key in (data.image_key, data.video_key, data.audio_key) if key in file.table.column_names]
    reasons: list[str] = []
    for batch in _batches(file):
        rows = batch.select([name for name in (*media, "extra_info") if name in batch.column_names]).to_pylist()
        reasons += [_reason_to_skip(row, media) for row in rows] or [""] * len(batch)
    candidates = [index for index, reason in enumerate(reasons) if not reason]

    def scan(columns: Sequence[str]) -> Iterator[Record]:
        batches = (_with_standard_columns(batch, data).select(columns) for batch in _batches(file))
        return (record for record, reason in zip(arrow_records(batches), reasons, strict=True) if not reason)

    columns = _with_standard_columns(file.table.data.schema.empty_table(), data).column_names
    result = prepare_bank(Table(file.name, columns, scan), ReadOptions(keep_format=True))
    if result.seeds:
        result.bank().write(bank)
    skipped = [(index, reason) for index, reason in enumerate(reasons) if reason]
    dropped = [(candidates[reject.row], reject.reason.value) for reject in result.rejects]
    return _by_reason(skipped + dropped), result.remarks()


def _by_reason(rows: Iterable[tuple[int, str]]) -> DroppedRows:
    grouped: DroppedRows = {}
    for index, reason in rows:
        grouped.setdefault(reason, []).append(index)
    return grouped


def _reason_to_skip(row: dict[str, Any], media: list[str]) -> str:
    return "has_media" if any(row[key] for key in media) else "composed" if has_record(row.get("extra_info")) else ""


def _with_standard_columns(batch: pa.Table, data: DictConfig) -> pa.Table:
    """Drop the media columns, and swap the names `data.prompt_key` and `prompt`. A composed row swaps them back."""
    media = {data.image_key, data.video_key, data.audio_key}
    batch = batch.select([name for name in batch.column_names if name not in media])
    if "data_source" not in batch.column_names:
        batch = batch.append_column("data_source", batch[data.reward_fn_key])
    swapped = {data.prompt_key: "prompt", "prompt": data.prompt_key}
    return batch.rename_columns([swapped.get(name, name) for name in batch.column_names])


def _batches(file: DataFile) -> Iterator[pa.Table]:
    return file.table.with_format("arrow").iter(ROWS_PER_GROUP)
