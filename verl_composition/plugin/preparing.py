"""Makes a bank of a raw file by running `verl-compose prepare`, and keeps it under `data.cache_dir`.

An entry is named by all that decides it, and its files appear whole, the summary last. So runs that prepare the same
file at once write the same thing, a killed one leaves nothing to mislead, and a node without the entry makes its own.
"""

import hashlib
import json
import re
import subprocess
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache, partial
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq
from omegaconf import DictConfig

from verl_composition.analysis.bank import Bank
from verl_composition.chains.record import has_record
from verl_composition.chains.rows import ROWS_PER_GROUP
from verl_composition.errors import CompositionError
from verl_composition.files import atomic_path
from verl_composition.plugin.data_files import DataFile
from verl_composition.sampling.diagnosis import say

Reasons = dict[str, list[int]]
"""The rows that did not become seeds, by the reason."""


class Prepared(NamedTuple):
    bank: Bank
    path: Path
    left_out: Reasons
    remarks: list[str]
    """How the command says that it read the problems."""

    @property
    def reasons(self) -> str:
        counts = Counter({reason: len(rows) for reason, rows in self.left_out.items()})
        return ", ".join(f"{reason} {count:,}" for reason, count in counts.most_common())


def prepare_rows(file: DataFile, data: DictConfig) -> Prepared:
    """Seeds that keep the format of these rows of verl's."""
    keys = data.prompt_key, data.reward_fn_key, data.image_key, data.video_key, data.audio_key
    digest = hashlib.sha256(repr((keys, file.table.data.schema.to_string(show_schema_metadata=False))).encode())
    for batch in _batches(file):
        for part in batch.combine_chunks().to_batches():
            digest.update(part.serialize())
    return _cached(file.name, digest.digest(), data, partial(_prepare_copy, file, data))


def prepare_seeds(path: Path, data: DictConfig) -> Prepared:
    """Seeds in our format, of a file of problems and answers that verl could not train on."""
    digest = hashlib.sha256(path.suffix.encode())
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            digest.update(block)
    return _cached(str(path), digest.digest(), data, partial(_prepare_file, path))


def _cached(
    name: str, content: bytes, data: DictConfig, make: Callable[[Path, Path], tuple[Reasons, list[str]]]
) -> Prepared:
    key = hashlib.sha256(_release() + content).hexdigest()[:32]
    bank = (
        Path(data.get("cache_dir") or "~/.cache/verl/rlhf").expanduser().absolute() / "composition" / f"{key}.parquet"
    )
    summary = bank.with_suffix(".json")

    def load() -> Prepared:
        fields = json.loads(summary.read_text())
        return Prepared(
            Bank.read(bank) if fields["has_seeds"] else Bank([]), bank, fields["left_out"], fields["remarks"]
        )

    with suppress(OSError, ValueError, KeyError, CompositionError):  # absent or damaged
        return load()
    say(f"Preparing {name}, once: the bank is kept in {bank.parent} (+data.cache_dir).")
    try:
        with atomic_path(summary) as temporary, TemporaryDirectory() as scratch:
            left_out, remarks = make(Path(scratch), bank)
            temporary.write_text(json.dumps({"has_seeds": bank.exists(), "left_out": left_out, "remarks": remarks}))
    except (CompositionError, OSError) as error:
        raise CompositionError(f"{name} could not be prepared: {error}") from error
    return load()


@cache
def _release() -> bytes:
    """The code of both packages, which a version number would miss in a checkout."""
    digest = hashlib.sha256()
    for spec in map(find_spec, ("verl_composition", "verl_compose")):
        folder = Path(spec.origin).parent if spec and spec.origin else None
        for path in sorted([*folder.rglob("*.py"), *folder.rglob("*.yaml")]) if folder else ():
            digest.update(path.read_bytes())
    return digest.digest()


def _prepare_file(path: Path, scratch: Path, bank: Path) -> tuple[Reasons, list[str]]:
    failure, rejects, remarks = _run(path.absolute(), scratch, bank)
    if failure:
        raise CompositionError(failure)
    left_out: Reasons = {}
    for number, reject in enumerate(rejects):
        left_out.setdefault(reject["reason"], []).append(number)
    return left_out, remarks


def _prepare_copy(file: DataFile, data: DictConfig, scratch: Path, bank: Path) -> tuple[Reasons, list[str]]:
    """The command reads a copy, which holds only the selected rows that may be seeds, in the usual columns."""
    left_out: Reasons = {}
    copied: list[int] = []
    start = 0
    media = [key for key in (data.image_key, data.video_key, data.audio_key) if key in file.table.column_names]
    copy, schema = scratch / "rows.parquet", _usual(file.table.data.schema.empty_table(), data).schema
    with pq.ParquetWriter(copy, schema) as writer:
        for batch in _batches(file):
            telling = batch.select([name for name in (*media, "extra_info") if name in batch.column_names])
            reasons = [_bar(row, media) for row in telling.to_pylist()] or [""] * len(batch)
            for place, reason in enumerate(reasons, start):
                (left_out.setdefault(reason, []) if reason else copied).append(place)
            writer.write_table(_usual(batch.filter([not reason for reason in reasons]), data))
            start += len(batch)
    if not copied:
        return left_out, []
    failure, rejects, remarks = _run(copy, scratch, bank, "--keep-format")
    rejected = {copied[int(reject["place"].removeprefix("row "))]: reject["reason"] for reject in rejects}
    # With no usable row the command fails, having listed them all.
    if failure and len(rejected) < len(copied):
        raise CompositionError(failure.replace(str(copy), file.name))
    for place, reason in rejected.items():
        left_out.setdefault(reason, []).append(place)
    return left_out, remarks


def _bar(row: dict[str, Any], media: list[str]) -> str:
    return "has_media" if any(row[key] for key in media) else "composed" if has_record(row.get("extra_info")) else ""


def _usual(batch: pa.Table, data: DictConfig) -> pa.Table:
    """`data.prompt_key` and `prompt` change places; a composed row changes them back."""
    media = {data.image_key, data.video_key, data.audio_key}
    batch = batch.select([name for name in batch.column_names if name not in media]).replace_schema_metadata()
    if "data_source" not in batch.column_names:
        batch = batch.append_column("data_source", batch[data.reward_fn_key])
    swapped = {data.prompt_key: "prompt", "prompt": data.prompt_key}
    return batch.rename_columns([swapped.get(name, name) for name in batch.column_names])


def _batches(file: DataFile) -> Iterator[pa.Table]:
    return file.table.with_format("arrow").iter(ROWS_PER_GROUP)


def _run(source: Path, scratch: Path, bank: Path, *flags: str) -> tuple[str, list[dict[str, str]], list[str]]:
    """What the command said if it failed, the rows that it dropped, and its other remarks on reading."""
    rejects = scratch / "rejects.jsonl"
    command = [sys.executable, "-m", "verl_compose", "prepare", str(source), *flags]
    command += ["--output", str(bank), "--rejects", str(rejects)]
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace")
    failure = f"{done.stderr.strip()[-2000:]} (exit code {done.returncode})" if done.returncode else ""
    listed = rejects.read_bytes().splitlines() if rejects.exists() else []
    remarks = re.findall(r"(?m)^  (?!dropped)(.+)", done.stdout.partition("\nWrote ")[0])
    return failure, list(map(json.loads, listed)), remarks
