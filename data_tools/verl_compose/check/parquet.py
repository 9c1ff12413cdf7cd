"""Streams the rows of a verl parquet file, whoever wrote it."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from verl_composition.chains.rows import ROW_SCHEMA, ROWS_PER_GROUP
from verl_composition.files import open_parquet
from verl_composition.mixed_columns import python_rows


class VerlFile:
    def __init__(self, path: Path) -> None:
        with open_parquet(path) as file:
            self.path, self.schema, self._rows = path, file.schema_arrow, file.metadata.num_rows

    def __len__(self) -> int:
        return self._rows

    def __iter__(self) -> Iterator[dict[str, Any]]:
        """Rows with the columns that verl reads. Others can hold whole reasoning traces, and are left unread."""
        columns = [name for name in ROW_SCHEMA.names if name in self.schema.names]
        with open_parquet(self.path) as file:
            for batch in file.iter_batches(ROWS_PER_GROUP, columns=columns):
                yield from python_rows(batch)
