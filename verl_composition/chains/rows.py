"""Turns Chains into rows in verl's format, and writes them to parquet."""

from collections.abc import Iterable
from itertools import islice
from typing import Any

import pyarrow as pa

from verl_composition.chains.record import RECORD_KEYS
from verl_composition.chains.types import Chain
from verl_composition.chains.variants import relabelled
from verl_composition.errors import CompositionError
from verl_composition.files import StrPath, parquet_writer

Row = dict[str, Any]

ROW_SCHEMA = pa.schema(
    [
        ("data_source", pa.string()),
        ("prompt", pa.list_(pa.struct([("role", pa.string()), ("content", pa.string())]))),
        ("ability", pa.string()),
        ("reward_model", pa.struct([("style", pa.string()), ("ground_truth", pa.string())])),
        (
            "extra_info",
            pa.struct(
                [
                    ("index", pa.int64()),
                    ("split", pa.string()),
                    ("depth", pa.int64()),
                    ("seed_ids", pa.list_(pa.string())),
                    ("chain", pa.string()),
                ]
            ),
        ),
    ]
)
ROWS_PER_GROUP = 4096
"""How many rows are converted, read or written at a time."""


def to_row(chain: Chain, data_source: str, index: int, split: str = "train") -> Row:
    """The row for verl. If the tail keeps a user's format, this is the tail's own row with the Chain's prompt."""
    seed_ids, tail = chain.seed_ids, chain.seeds[-1]
    if own := tail.format:
        row = relabelled(own.row(), tail) if tail.change else own.row()
        info = row.get("extra_info") or {}
        added = {"depth": len(seed_ids), "seed_ids": seed_ids, RECORD_KEYS[RECORD_KEYS[0] in info]: chain.record}
        return row | {"prompt": chain.messages, "extra_info": added | info}
    return {
        "data_source": data_source,
        "prompt": chain.messages,
        "ability": tail.domain,
        "reward_model": {"style": "rule", "ground_truth": chain.answer},
        "extra_info": {
            "index": index,
            "split": split,
            "depth": len(seed_ids),
            "seed_ids": seed_ids,
            "chain": chain.record,
        },
    }


def schema_of(rows: Iterable[Row]) -> pa.Schema:
    """The one schema that holds all of `rows`, whose columns may be a user's own."""
    remaining, schemas = iter(rows), []
    try:
        while group := list(islice(remaining, ROWS_PER_GROUP)):
            schemas.append(pa.schema(pa.array(group).type))
        return pa.unify_schemas(schemas, promote_options="permissive")
    except (pa.ArrowException, OverflowError) as error:
        raise CompositionError(
            f"the rows' own columns have types that do not fit into one file ({error}). Write one file for each source."
        ) from error


def write_rows(path: StrPath, rows: Iterable[Row], schema: pa.Schema = ROW_SCHEMA) -> int:
    """Stream `rows` to a parquet file and return their number. An error in `rows` leaves `path` as it was."""
    count, remaining = 0, iter(rows)
    with parquet_writer(path, schema) as writer:
        while group := list(islice(remaining, ROWS_PER_GROUP)):
            writer.write_table(pa.Table.from_pylist(group, schema=schema))
            count += len(group)
    return count
