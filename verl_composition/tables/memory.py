"""Makes Tables of dicts and DataFrames, with the same cells that a file would give."""

from collections.abc import Iterator, Mapping, Sequence
from fractions import Fraction
from typing import Any

import numpy as np
import pandas as pd

from verl_composition.tables.table import Record, Table


def rows_table(name: str, rows: Sequence[Mapping[Any, Any]]) -> Table:
    records = [Record(f"row {number}", _plain(row)) for number, row in enumerate(rows)]
    columns = dict.fromkeys(column for record in records for column in record.cells)
    return Table(name, list(columns), lambda _: records, ragged=True)


def frame_table(name: str, frame: pd.DataFrame) -> Table:
    """Rows are counted by position. A named index is a column too, as it is in a parquet file."""
    levels = [level for level in frame.index.names if level is not None and level not in frame.columns]
    frame = frame.reset_index(levels) if levels else frame
    names = [str(column) for column in frame.columns]

    def scan(columns: Sequence[str]) -> Iterator[Record]:
        arrays = [frame.iloc[:, names.index(column)].array for column in columns]
        for number, cells in enumerate(zip(*arrays, strict=True)):
            yield Record(f"row {number}", dict(zip(columns, map(_plain, cells), strict=True)))

    return Table(name, names, scan)


def _plain(cell: Any) -> Any:
    if isinstance(cell, Mapping):
        return {str(key): _plain(value) for key, value in cell.items()}
    if isinstance(cell, list | tuple) or (isinstance(cell, np.ndarray) and cell.ndim):
        return [_plain(item) for item in cell]
    if pd.isna(cell):
        return None
    if isinstance(cell, np.floating):
        return float(str(cell))  # `item` would make the 32-bit 0.1 into 0.10000000149
    if isinstance(cell, np.generic | np.ndarray):
        return cell.item()
    return str(cell) if isinstance(cell, Fraction) else cell
