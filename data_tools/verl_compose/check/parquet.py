"""Streams the rows of a verl parquet file, whoever wrote it."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from verl_composition.chains.rows import ROW_SCHEMA, ROWS_PER_GROUP
from verl_composition.errors import CompositionError


class VerlFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        if not path.is_file():
            raise CompositionError(f"{path}: no such file. Give a parquet file, such as `verl-compose build` writes.")
        try:
            self._file = pq.ParquetFile(path)
        except (OSError, pa.ArrowException) as error:
            raise self._damaged(error) from error
        self.schema: pa.Schema = self._file.schema_arrow

    def __len__(self) -> int:
        return self._file.metadata.num_rows

    def __iter__(self) -> Iterator[dict[str, Any]]:
        """Rows with the columns that verl reads. Others can hold whole reasoning traces, and are left unread."""
        columns = [name for name in ROW_SCHEMA.names if name in self.schema.names]
        try:
            for batch in self._file.iter_batches(ROWS_PER_GROUP, columns=columns):
                yield from batch.to_pylist()
        except (OSError, pa.ArrowException) as error:
            raise self._damaged(error) from error

    def _damaged(self, error: Exception) -> CompositionError:
        return CompositionError(
            f"{self.path} is not a whole parquet file ({error}). Copy it again; "
            "or, if it holds seeds in another format, run `verl-compose prepare` on it."
        )
