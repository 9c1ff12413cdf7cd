"""Reads `data.train_files` and `data.val_files` as verl does, but each file separately, so their schemas may differ."""

import glob
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import datasets
import numpy as np
from omegaconf import DictConfig, ListConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from verl_composition.errors import CompositionError
from verl_composition.files import open_parquet
from verl_composition.sampling.source_rows import FileRows

_BUILDERS = {".parquet": "parquet", ".json": "json", ".jsonl": "json"}


class DataFile(NamedTuple):
    name: str
    table: datasets.Dataset

    def rows(self, data: DictConfig) -> FileRows:
        """A row's source is in the column that `data.reward_fn_key` names."""
        self._require(data.prompt_key)
        sources = list(map(str, self._column(self._source_key(data))))
        return FileRows(self.name, self.table, sources, self.table.column_names)

    def select(self, indices: Sequence[int]) -> "DataFile":
        return DataFile(self.name, self.table.select(indices))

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

    def _column(self, name: str) -> list[object]:
        if name not in self.table.column_names or not len(self.table):
            return [None] * len(self.table)
        return self.table.select_columns([name]).with_format("arrow")[:][name].to_pylist()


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


def read(name: str) -> DataFile:
    if not is_readable(name):
        raise CompositionError(f"{name}: verl reads only files that end in {', '.join(_BUILDERS)}.")
    # `datasets` takes every name for a pattern, and also reads URLs.
    patterns = [name] if "://" in name else [glob.escape(str(path.absolute())) for path in paths_of(name)]
    if not patterns:
        raise CompositionError(f"{name}: no such file. Check the path.")
    for path in paths_of(name) if name.endswith(".parquet") else ():
        with open_parquet(path):  # This verifies the checksums. verl would train on a damaged page.
            pass
    try:
        return DataFile(name, datasets.load_dataset(_BUILDERS[Path(name).suffix], data_files=patterns)["train"])
    except Exception as error:
        cause = " ".join(str(error.__cause__ or error).split())
        raise CompositionError(f"{name} cannot be read by `datasets`, as verl reads it: {cause:.300}") from error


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
    files = list(map(read, names))
    picks = pick([len(file.table) for file in files], max_samples, data, rng_seed)
    return [file if indices is None else file.select(indices) for file, indices in zip(files, picks, strict=True)]
