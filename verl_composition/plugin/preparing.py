"""Turns a raw training file into a bank, and caches the bank under `data.cache_dir`.

A cache entry is named by a hash of the rows and of our code. Its files are written atomically, the summary last. So
two runs may prepare the same file at once, a killed run leaves no partial entry, and each node can make its own.
"""

import hashlib
import json
import multiprocessing
import signal
import sys
import tempfile
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
from omegaconf import DictConfig

from verl_composition.analysis.bank import BANK_SCHEMA, Bank, to_rows
from verl_composition.analysis.prepare import PrepareResult, prepare_bank
from verl_composition.analysis.seeds.sources import ReadOptions
from verl_composition.chains.record import has_record
from verl_composition.errors import CompositionError
from verl_composition.files import atomic_path, file_sha256, parquet_writer
from verl_composition.mixed_columns import python_rows
from verl_composition.plugin.data_files import DataFile
from verl_composition.plugin.install import code_hash
from verl_composition.progress import display, logged, progress
from verl_composition.sampling.diagnosis import say
from verl_composition.tables.table import Record, Table, arrow_records
from verl_composition.workers import every_core, worker_map

# A worker turns this many seeds into rows at a time.
_CHUNK = 2000


class Prepared(NamedTuple):
    """A row is known by its index in a DataFile's `table`, or by its number in a file that verl cannot read."""

    bank: Bank
    path: Path
    origins: dict[str, list[int]]
    """By a seed's id, the row that it was made of, and then the rows with the same problem and answer."""
    left_out: dict[str, list[int]]
    """The rows that did not become seeds, by the reason."""
    remarks: list[str]
    """What was joined to the problems or taken off them, as lines to print."""


@contextmanager
def starting_up() -> Iterator[None]:
    """Show progress, and use every core if this is the launcher."""
    with ExitStack() as stack:
        stack.callback(display.reset, display.set(partial(logged, say)))
        if _may_fork():
            stack.enter_context(every_core())
            if signal.getsignal(signal.SIGTERM) is signal.SIG_DFL:
                # Unwind the stack, so that a file that is half written is removed.
                signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
                stack.callback(signal.signal, signal.SIGTERM, signal.SIG_DFL)
        yield


def prepare_rows(file: DataFile, data: DictConfig, **options: Any) -> Prepared:
    """Prepare rows in verl's layout, with these `ReadOptions`. Each seed keeps the format of its row."""
    keys = data.prompt_key, data.reward_fn_key, data.image_key, data.video_key, data.audio_key
    content = repr((keys, options)).encode() + file.digest() + file.used.tobytes()
    return _cached(file.name, content, data, partial(_prepare_verl_rows, file, data, options))


def prepare_seeds(path: Path, data: DictConfig, **options: Any) -> Prepared:
    """Prepare a file of problems and answers, on which verl could not train. The seeds get our default format."""
    content = repr((path.suffix, options, file_sha256(path))).encode()
    return _cached(str(path), content, data, partial(_prepare_file, path, options))


def remembered(content: bytes, data: DictConfig, compute: Callable[[], Any]) -> Any:
    """What `compute` returns for this `content`, which JSON must hold. The trainer reuses the launcher's result."""
    path = _entry(content, data).with_suffix(".json")
    with suppress(OSError, ValueError):
        return json.loads(path.read_text())
    result = compute()
    with suppress(OSError, CompositionError), atomic_path(path) as temporary:
        temporary.write_text(json.dumps(result))
    return result


def _entry(content: bytes, data: DictConfig) -> Path:
    folder = Path(data.get("cache_dir") or "~/.cache/verl/rlhf").expanduser().absolute() / "composition"
    return folder / f"{hashlib.sha256(code_hash().encode() + content).hexdigest()[:32]}.parquet"


def _cached(name: str, content: bytes, data: DictConfig, prepare: Callable[[Path], Prepared]) -> Prepared:
    """Load the cache entry, or make it if it is absent or damaged."""
    path = _entry(content, data)
    with suppress(OSError, ValueError, TypeError, CompositionError):
        origins, left_out, remarks = json.loads(path.with_suffix(".json").read_text())
        return Prepared(Bank.read(path) if origins else Bank([]), path, origins, left_out, remarks)
    say(f"Preparing {name}, once: the bank is kept in {path.parent} (+data.cache_dir).")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=path.parent).close()  # Report a cache that cannot be written before the slow work.
        prepared = prepare(path)
        if len(prepared.bank):
            _write(prepared.bank, path)
        summary = json.dumps([prepared.origins, prepared.left_out, prepared.remarks])
        with atomic_path(path.with_suffix(".json")) as temporary:
            temporary.write_text(summary)
    except (CompositionError, OSError) as error:
        raise CompositionError(f"{name} could not be prepared: {error}") from error
    return prepared


def _write(bank: Bank, path: Path) -> None:
    """Make all rows before the file is opened, so that a temporary file exists only for a moment."""
    seeds = list(bank)

    def convert(start: int) -> pa.RecordBatch:
        rows = to_rows(Bank(seeds[start : start + _CHUNK], bank.style), own_columns=False)
        return pa.RecordBatch.from_pylist(list(rows), schema=BANK_SCHEMA)

    starts = range(0, len(seeds), _CHUNK)
    with worker_map(convert, len(starts) // 2) as run:
        batches = list(progress(run(starts), "Storing, batch", len(starts)))
    with parquet_writer(path, BANK_SCHEMA, use_dictionary=False) as writer:
        for batch in batches:
            writer.write_batch(batch)


def _may_fork() -> bool:
    """True in the launcher before Ray starts. Forking is unsafe in a Ray process, or while other threads work."""
    ray = sys.modules.get("ray")
    if (ray and ray.is_initialized()) or multiprocessing.current_process().daemon:
        return False
    # Background threads do not count: `datasets` always leaves one behind, to refresh its progress bars.
    return [thread for thread in threading.enumerate() if not thread.daemon] == [threading.current_thread()]


def _prepare_file(path: Path, options: dict[str, Any], cached: Path) -> Prepared:
    result = prepare_bank(path.absolute(), ReadOptions(**options), check_names=False)
    # The run records the file under its name in data.train_files, which says more than a bank may.
    result.seeds = [replace(seed, origin=None) for seed in result.seeds]
    return _prepared(result.bank(), cached, result, range(result.rows), [])


def _prepare_verl_rows(file: DataFile, data: DictConfig, options: dict[str, Any], cached: Path) -> Prepared:
    """Rows that have media or are already composed are set aside unread. It is no error if no row is usable."""
    is_candidate = ~file.has_media(data)
    skipped = [(row, "has_media") for row in file.used.tolist() if not is_candidate[row]]
    if "extra_info" in file.table.column_names:
        infos = (row["extra_info"] for batch in file.batches(["extra_info"]) for row in python_rows(batch))
        for row, info in zip(file.used.tolist(), infos, strict=True):
            if is_candidate[row] and has_record(info):
                is_candidate[row] = False
                skipped.append((row, "already_composed"))
    candidates = file.where(is_candidate)

    def scan(columns: Sequence[str]) -> Iterator[Record]:
        return arrow_records(_with_standard_columns(batch, data).select(columns) for batch in candidates.batches())

    columns = _with_standard_columns(file.table.data.schema.empty_table(), data).column_names
    table = Table(file.name, columns, scan, Path(file.name).expanduser())
    result = prepare_bank(table, ReadOptions(keep_format=True, **options), check_names=False)
    return _prepared(result.bank() if result.seeds else Bank([]), cached, result, candidates.used.tolist(), skipped)


def _prepared(
    bank: Bank, path: Path, result: PrepareResult, rows: Sequence[int], skipped: Iterable[tuple[int, str]]
) -> Prepared:
    """`rows` are those that were read, in the order in which they were."""
    left_out: dict[str, list[int]] = {}
    for row, reason in [*skipped, *((rows[reject.row], reject.reason.value) for reject in result.rejects)]:
        left_out.setdefault(reason, []).append(row)
    origins = {id_: [rows[row] for row in found] for id_, found in result.origins.items()}
    return Prepared(bank, path, origins, left_out, result.remarks())


def _with_standard_columns(batch: pa.Table, data: DictConfig) -> pa.Table:
    """Drop the media columns, and swap the names `data.prompt_key` and `prompt`. A composed row swaps them back."""
    media = {data.image_key, data.video_key, data.audio_key}
    batch = batch.select([name for name in batch.column_names if name not in media])
    if "data_source" not in batch.column_names:
        batch = batch.append_column("data_source", batch[data.reward_fn_key])
    swapped = {data.prompt_key: "prompt", "prompt": data.prompt_key}
    return batch.rename_columns([swapped.get(name, name) for name in batch.column_names])
