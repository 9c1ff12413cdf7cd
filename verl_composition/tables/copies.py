"""Finds the rows that repeat another, in Arrow, so that no copy is ever turned into Python objects.

DAPO's file holds each problem 100 times. Copies may differ in their ids, such as `extra_info.index`.
"""

import re
from collections.abc import Collection, Iterable
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

Indices = NDArray[np.integer]
FieldPath = tuple[str, ...]
"""A column, or a column and a field inside it."""

_ID = re.compile(r"(?i)(?:.*_)?(?:index|idx|id|uu?id|row|copy|repeat)")
# Rows are compared when at least this many are waiting, or as many as are known, so that the time stays linear.
_ROWS_AT_ONCE = 50_000


class Copies(NamedTuple):
    distinct: pa.Table
    """The first of each set of copies, in the order of the file."""
    copy_of: Indices
    """For each row, the index of its first copy in `distinct`."""
    ids: dict[FieldPath, pa.ChunkedArray]
    """The cells in which a row may differ from its first copy."""


def find_copies(batches: Iterable[pa.RecordBatch], schema: pa.Schema, not_ids: Collection[str] = ()) -> Copies:
    """Only the distinct rows and a bounded number of others are in memory at a time."""
    paths = [path for path in _id_paths(schema) if path[0] not in not_ids]
    ids: dict[FieldPath, list[pa.Array]] = {path: [] for path in paths}
    distinct = schema.empty_table()
    copy_of: list[Indices] = [np.zeros(0, np.int32)]
    waiting: list[pa.RecordBatch] = []

    def compare() -> pa.Table:
        rows = pa.Table.from_batches([*distinct.to_batches(), *waiting], schema)
        waiting.clear()
        columns = [_codes(rows[index], (name,), paths) for index, name in enumerate(schema.names)]
        codes = _combined(columns, len(rows))
        copy_of.append(codes[len(distinct) :])
        # Codes are given in the order of first appearance, so a row is new if its code is the highest so far.
        is_first = np.diff(np.maximum.accumulate(codes), prepend=-1) > 0
        return rows if is_first.all() else rows.filter(pa.array(is_first))

    for batch in batches:
        waiting.append(batch)
        for path, cells in ids.items():
            cells.append(pc.struct_field(batch[path[0]], path[1]) if path[1:] else batch[path[0]])
        if sum(map(len, waiting)) >= max(_ROWS_AT_ONCE, len(distinct)):
            distinct = compare()
    if sum(map(len, waiting)):
        distinct = compare()
    indices = np.concatenate(copy_of)
    has_copies = len(indices) > len(distinct)
    return Copies(distinct, indices, {path: pa.chunked_array(cells) for path, cells in ids.items() if has_copies})


def _id_paths(schema: pa.Schema) -> list[FieldPath]:
    fields: list[tuple[FieldPath, pa.DataType]] = [((field.name,), field.type) for field in schema]
    if "extra_info" in schema.names and pa.types.is_struct(info := schema.field("extra_info").type):
        fields += [(("extra_info", field.name), field.type) for field in info]
    plain = (pa.types.is_integer, pa.types.is_string, pa.types.is_large_string)
    return [path for path, kind in fields if _ID.fullmatch(path[-1]) and any(test(kind) for test in plain)]


def _codes(cells: pa.ChunkedArray, path: FieldPath, ignored: Collection[FieldPath]) -> Indices:
    """A number for each cell, which is the same for equal cells."""
    kind = cells.type
    if path in ignored or pa.types.is_null(kind) or not len(cells):
        return np.zeros(len(cells), np.int32)
    if isinstance(kind, pa.BaseExtensionType):
        return _codes(pa.chunked_array([chunk.storage for chunk in cells.chunks]), path, ignored)
    if pa.types.is_struct(kind):
        parts = [_codes(part, (*path, field.name), ignored) for field, part in zip(kind, cells.flatten(), strict=True)]
    elif pa.types.is_list(kind) or pa.types.is_large_list(kind):
        items = _codes(pc.list_flatten(cells), (*path, ""), ignored)
        ends = np.cumsum(pc.list_value_length(cells).fill_null(0).to_numpy(), dtype=np.int64) * items.itemsize
        buffers = [None, pa.py_buffer(np.concatenate([[0], ends])), pa.py_buffer(items)]
        parts = [_encoded(pa.Array.from_buffers(pa.large_binary(), len(cells), buffers))]
    else:
        try:
            return _encoded(cells)
        except (pa.ArrowNotImplementedError, pa.ArrowCapacityError):
            # Cells that Arrow cannot compare count as unequal.
            return np.arange(len(cells), dtype=np.int32)
    if cells.null_count:
        parts.append(_encoded(cells.is_null()))
    return _combined(parts, len(cells))


def _combined(columns: list[Indices], length: int) -> Indices:
    """One code for each combination of codes."""
    varying = [column for column in columns if column.any()]
    if len(varying) < 2:
        return varying[0] if varying else np.zeros(length, np.int32)
    rows = np.column_stack(varying)
    return _encoded(pa.Array.from_buffers(pa.binary(rows[0].nbytes), length, [None, pa.py_buffer(rows)]))


def _encoded(cells: pa.Array | pa.ChunkedArray) -> Indices:
    if pa.types.is_dictionary(cells.type):
        cells = cells.cast(cells.type.value_type)
    encoded = pc.dictionary_encode(cells, null_encoding="encode")
    return np.concatenate([chunk.indices.to_numpy() for chunk in getattr(encoded, "chunks", [encoded])])
