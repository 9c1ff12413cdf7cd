"""Stores a column whose type differs from row to row as JSON, which `datasets`, and so verl, turns back into values."""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any

import pyarrow as pa


def joined_type(values: Sequence[Any], name: str = "") -> pa.DataType:
    """One type for all `values`. verl only labels rows with `index`, so that becomes text, which any reader takes."""
    values = [value for value in values if value is not None]
    if values and all(isinstance(value, dict) for value in values) and any(values):
        keys = dict.fromkeys(key for value in values for key in value)
        return pa.struct({key: joined_type([value.get(key) for value in values], key) for key in keys})
    try:
        return pa.array(values).type
    except (pa.ArrowException, OverflowError, TypeError):
        return pa.string() if name == "index" else pa.json_()


def json_columns(fields: pa.Schema | pa.StructType) -> Iterator[str]:
    for field in fields:
        if isinstance(field.type, pa.JsonType):
            yield field.name
        elif pa.types.is_struct(field.type):
            yield from (f"{field.name}.{name}" for name in json_columns(field.type))


def to_batch(rows: Sequence[dict[str, Any]], schema: pa.Schema) -> pa.RecordBatch:
    """`rows` under a schema that may come from `joined_type`."""
    kind = pa.struct(schema)
    if not any(json_columns(schema)):
        with suppress(pa.ArrowTypeError):  # An `index` that is a number must first become text.
            return pa.RecordBatch.from_struct_array(pa.array(rows, kind))
    stored = pa.array([_converted(row, kind, _stored) for row in rows], _storage_type(kind))
    return pa.RecordBatch.from_struct_array(stored.cast(kind))


def python_rows(batch: pa.RecordBatch | pa.Table) -> list[dict[str, Any]]:
    """The rows as `datasets` gives them, with JSON cells parsed."""
    if not any(json_columns(batch.schema)):
        return batch.to_pylist()
    kind = pa.struct(batch.schema)
    return [_converted(row, kind, _parsed) for row in batch.to_pylist()]


def _converted(value: Any, kind: pa.DataType, convert: Callable[[Any, pa.DataType], Any]) -> Any:
    if value is None:
        return None
    if pa.types.is_struct(kind):
        return {field.name: _converted(value.get(field.name), field.type, convert) for field in kind}
    return convert(value, kind)


def _stored(value: Any, kind: pa.DataType) -> Any:
    if isinstance(kind, pa.JsonType):
        return json.dumps(value, ensure_ascii=False)
    return str(value) if pa.types.is_string(kind) else value


def _parsed(value: Any, kind: pa.DataType) -> Any:
    return json.loads(value) if isinstance(kind, pa.JsonType) else value


def _storage_type(kind: pa.DataType) -> pa.DataType:
    if pa.types.is_struct(kind):
        return pa.struct({field.name: _storage_type(field.type) for field in kind})
    return kind.storage_type if isinstance(kind, pa.JsonType) else kind
