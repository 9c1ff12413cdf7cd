"""Finds what would break a verl run, or silently spoil it, in any parquet file."""

from collections.abc import Iterator
from typing import Any

import pyarrow as pa


def schema_faults(schema: pa.Schema) -> Iterator[str]:
    """Columns that verl needs and that are missing or of the wrong shape."""
    shapes = {name: _shape(schema.field(name).type) for name in schema.names}
    for name in ("data_source", "prompt", "reward_model"):
        if name not in shapes:
            yield f"there is no `{name}` column. If this is a seed file, run `verl-compose prepare` or `build` on it"
    if shapes.get("data_source", "string") not in ("string", "large_string"):
        yield f"`data_source` is {shapes['data_source']}, and must be a string"
    prompt = shapes.get("prompt")
    if prompt and not (isinstance(prompt, list) and _has(prompt[0], "role", "content")):
        yield "`prompt` must be a list of messages, each with `role` and `content`"
    if "reward_model" in shapes and not _has(shapes["reward_model"], "ground_truth"):
        yield "`reward_model` must be a struct with `ground_truth`"
    if shapes.get("extra_info", "null") != "null" and not _has(shapes["extra_info"]):
        yield "`extra_info` must be a struct"


def row_fault(row: dict[str, Any]) -> str:
    """Why verl could not train on `row`, or the empty string."""
    if not row["data_source"]:
        return "`data_source` is empty"
    if not row["prompt"] or not all(message and message["role"] for message in row["prompt"]):
        return "`prompt` has no messages, or one without a role"
    if not row["prompt"][-1]["content"]:
        return "the last message is empty"
    if row["prompt"][-1]["role"] == "assistant":
        return "`prompt` ends with an assistant message, which shows the policy a solution"
    label = (row["reward_model"] or {}).get("ground_truth")
    if label is None or not str(label).strip():
        return "`reward_model.ground_truth` is empty, so no response can be right"
    return ""


def join_fault(first: pa.Schema, second: pa.Schema) -> str:
    """Why verl could not join two files, or the empty string. It makes the same call as verl."""
    if first.equals(second):
        return ""
    import datasets

    # One row of nulls each: a table with no rows would be left out of the join.
    tables = [pa.table({field.name: pa.nulls(1, field.type) for field in schema}) for schema in (first, second)]
    try:
        datasets.concatenate_datasets([datasets.Dataset(table) for table in tables])
    except (ValueError, TypeError, pa.ArrowException) as error:
        shapes = [_shape(pa.struct(list(schema))) for schema in (first, second)]
        return "; ".join(_differences("", *shapes)) or str(error)
    return ""


def _differences(path: str, first: Any, second: Any) -> Iterator[str]:
    if isinstance(first, dict) and isinstance(second, dict):
        for name in first:
            if name in second:
                yield from _differences(f"{path}.{name}" if path else name, first[name], second[name])
    elif first != second and "null" not in (first, second):
        yield f"`{path}` is {first} in one and {second} in the other"


def _shape(kind: pa.DataType) -> Any:
    """A type as plain data: a dict for a struct, a list of one for a list, a name for the rest."""
    if pa.types.is_struct(kind):
        return {field.name: _shape(field.type) for field in kind}
    if pa.types.is_list(kind) or pa.types.is_large_list(kind):
        return [_shape(kind.value_type)]
    if pa.types.is_dictionary(kind):
        return _shape(kind.value_type)
    return str(kind)


def _has(shape: Any, *names: str) -> bool:
    return isinstance(shape, dict) and all(name in shape for name in names)
