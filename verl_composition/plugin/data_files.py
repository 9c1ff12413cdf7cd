"""Reads `data.train_files` and `data.val_files` as verl does, but each file separately, so their schemas may differ."""

import glob
import hashlib
import uuid
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from sys import intern

import datasets
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from omegaconf import DictConfig, ListConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from verl_composition.chains.rows import ROWS_PER_GROUP, Row
from verl_composition.errors import CompositionError
from verl_composition.files import open_parquet
from verl_composition.progress import progress
from verl_composition.sampling.source_rows import FileRows
from verl_composition.tables.copies import FieldPath, Indices, find_copies

Mask = NDArray[np.bool_]

_BUILDERS = {".parquet": "parquet", ".json": "json", ".jsonl": "json"}
# A larger file, which usually holds pictures or tests, stays on disk in the cache of `datasets`, copies and all.
_MAX_BYTES_IN_MEMORY = 4 << 30


@dataclass(frozen=True, eq=False)
class DataFile(Sequence[Row]):
    """Some or all of a file's rows. Copies of a row are held once, in `table`, and all slow work is done on that."""

    name: str
    table: datasets.Dataset
    """The distinct rows of the whole file."""
    copy_of: Indices
    """For each row, its index in `table`."""
    numbers: Indices
    """For each row, its number in the file, from 0."""
    ids: dict[FieldPath, pa.ChunkedArray]
    """By a row's number, the cells in which it may differ from its copies."""

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, index: int) -> Row:  # type: ignore[override]
        row = self.table[int(self.copy_of[index])]
        for (*column, key), cells in self.ids.items():
            if (holder := row[column[0]] if column else row) is not None:
                holder[key] = cells[int(self.numbers[index])].as_py()
        return row

    @cached_property
    def copies(self) -> Indices:
        """How many of these rows each row of `table` stands for."""
        return np.bincount(self.copy_of, minlength=len(self.table))

    @cached_property
    def used(self) -> Indices:
        """The indices of the rows of `table` that stand for any."""
        return np.flatnonzero(self.copies)

    def select(self, indices: Sequence[int] | Indices) -> "DataFile":
        chosen = np.asarray(indices, dtype=np.int64)
        return replace(self, copy_of=self.copy_of[chosen], numbers=self.numbers[chosen])

    def where(self, mask: Mask) -> "DataFile":
        """The rows whose row of `table` is marked."""
        return self if mask[self.used].all() else self.select(np.flatnonzero(mask[self.copy_of]))

    def distinct(self) -> "DataFile":
        """One row for each of `used`: the first."""
        firsts = np.full(len(self.table), len(self))
        np.minimum.at(firsts, self.copy_of, np.arange(len(self)))
        return self.select(firsts[self.used])

    def batches(self, columns: Collection[str] | None = None) -> Iterator[pa.Table]:
        """The `used` rows of `table`, with those of `columns` that it has."""
        table = self.table.data.table
        table = table.select([name for name in table.column_names if columns is None or name in columns])
        for start in range(0, len(self.table), ROWS_PER_GROUP):
            if (is_used := self.copies[start : start + ROWS_PER_GROUP] > 0).any():
                yield table.slice(start, ROWS_PER_GROUP).filter(pa.array(is_used))

    def digest(self, columns: Collection[str] | None = None) -> bytes:
        """A hash of the `batches`."""
        digest = hashlib.sha256(self.table.data.schema.to_string(show_schema_metadata=False).encode())
        for batch in self.batches(columns):
            for part in batch.combine_chunks().to_batches():
                digest.update(part.serialize())
        return digest.digest()

    def has_media(self, data: DictConfig) -> Mask:
        """Which rows of `table` have pictures, video or audio."""
        found = np.zeros(len(self.table), bool)
        for key in {data.image_key, data.video_key, data.audio_key}.intersection(self.table.column_names):
            cells = self.table.data.column(key)
            is_list = pa.types.is_list(cells.type) or pa.types.is_large_list(cells.type)
            found |= (pc.list_value_length(cells).fill_null(0) if is_list else cells.is_valid()).to_numpy() > 0
        return found

    def sources(self, data: DictConfig) -> NDArray[np.object_]:
        """The source of each row of `table`, from the column that `data.reward_fn_key` names."""
        key = self._source_key(data)
        cells = self.table.data.column(key).to_pylist() if key in self.table.column_names else [None] * len(self.table)
        return np.array([intern(str(cell)) for cell in cells], dtype=object)

    def source_counts(self, data: DictConfig) -> Counter[str]:
        """The number of rows of each source."""
        counts: Counter[str] = Counter()
        for source, copies in zip(self.sources(data)[self.used], self.copies[self.used].tolist(), strict=True):
            counts[source] += copies
        return counts

    def rows(self, data: DictConfig) -> FileRows:
        self._require(data.prompt_key)
        return FileRows(
            self.name, self, self.sources(data)[self.copy_of].tolist(), self.table.column_names, self.numbers
        )

    def require_trainable(self, data: DictConfig) -> None:
        for column in (data.prompt_key, self._source_key(data), "reward_model"):
            self._require(column)

    def _require(self, column: str) -> None:
        if column not in self.table.column_names:
            raise CompositionError(
                f"{self.name} is not a verl training file: `{column}` is missing. Check data.prompt_key, or make "
                "such a file from it with `verl-compose prepare` or `verl-compose build`."
            )

    def _source_key(self, data: DictConfig) -> str:
        return data.reward_fn_key if data.reward_fn_key in self.table.column_names else "data_source"


def file_names(data: DictConfig, key: str) -> list[str]:
    remedy = "Hydra takes `${…}` in a path for a setting, however it is escaped. Rename the file, or link to it."
    try:
        value = data[key]
        names = [str(name) for name in (value if isinstance(value, ListConfig) else [value] if value else [])]
    except OmegaConfBaseException as error:
        written = OmegaConf.to_container(data)[key]  # type: ignore[index, call-overload]
        raise CompositionError(f"data.{key}={written}: {str(error).splitlines()[0]}. {remedy}") from error
    for name in names:
        if "${" in name:
            raise CompositionError(f"data.{key} names {name}. {remedy}")
    return names


def paths_of(name: str) -> list[Path]:
    """The file of this name, or else those that it matches as a pattern."""
    path = Path(name).expanduser()
    return [path] if path.exists() else sorted(map(Path, glob.glob(str(path), recursive=True)))  # noqa: PTH207


def is_readable(name: str) -> bool:
    """Whether verl reads such a file."""
    return Path(name).suffix in _BUILDERS


def read(name: str, data: DictConfig) -> DataFile:
    if not is_readable(name):
        raise CompositionError(f"{name}: verl reads only files that end in {', '.join(_BUILDERS)}.")
    paths, not_ids = paths_of(name), (data.prompt_key, data.reward_fn_key)
    if not paths and "://" not in name:
        raise CompositionError(f"{name}: no such file. Check the path.")
    copies, features = None, None
    for path in paths if name.endswith(".parquet") else ():
        with open_parquet(path) as file:  # This verifies the checksums. verl would train on a damaged page.
            size = sum(file.metadata.row_group(index).total_byte_size for index in range(file.num_row_groups))
            if len(paths) == 1 and size < _MAX_BYTES_IN_MEMORY:
                # `datasets` would first write every copy to its cache.
                batches = file.iter_batches(ROWS_PER_GROUP, use_threads=False)
                count = -(-file.metadata.num_rows // ROWS_PER_GROUP)
                copies = find_copies(progress(batches, f"Loading {name}, batch", count), file.schema_arrow, not_ids)
    try:
        if copies is None:
            # `datasets` takes every name for a pattern, and also reads URLs.
            patterns = [glob.escape(str(path.absolute())) for path in paths] or [name]
            whole = datasets.load_dataset(_BUILDERS[Path(name).suffix], data_files=patterns)["train"]
            table, features = whole.data.table, whole.features
            if table.nbytes >= _MAX_BYTES_IN_MEMORY:
                return DataFile(name, whole, np.arange(len(whole)), np.arange(len(whole)), {})
            copies = find_copies(table.to_batches(), table.schema, not_ids)
        # Without a fingerprint, `datasets` would hash the whole table to make one.
        info = datasets.DatasetInfo(features=features)
        distinct = datasets.Dataset(copies.distinct, info, fingerprint=uuid.uuid4().hex)
    except Exception as error:
        cause = " ".join(str(error.__cause__ or error).split())
        raise CompositionError(f"{name} cannot be read by `datasets`, as verl reads it: {cause:.300}") from error
    return DataFile(name, distinct, copies.copy_of, np.arange(len(copies.copy_of)), copies.ids)


def pick(sizes: Sequence[int], max_samples: int, data: DictConfig, rng_seed: int) -> list[list[int] | None]:
    """The rows of each file that verl's `max_samples` selects, or None for all. Every process picks the same."""
    total = sum(sizes)
    if not 0 < max_samples < total:
        return [None] * len(sizes)
    rng = np.random.default_rng(rng_seed if data.get("seed") is None else data.seed)
    indices = rng.choice(total, size=max_samples, replace=False) if data.shuffle else np.arange(max_samples)
    ends = np.cumsum(sizes)
    return [
        (indices[(end - size <= indices) & (indices < end)] - (end - size)).tolist()
        for size, end in zip(sizes, ends, strict=True)
    ]


def read_all(names: Sequence[str], max_samples: int, data: DictConfig, rng_seed: int) -> list[DataFile]:
    files = [read(name, data) for name in names]
    picks = pick(list(map(len, files)), max_samples, data, rng_seed)
    return [file if indices is None else file.select(indices) for file, indices in zip(files, picks, strict=True)]
