"""Shares the rows out among the anchors, has them drawn on every core, and hands them on in batches."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from verl_compose.build.assembler import RowAssembler, Tally
from verl_composition.answers.identity import readings
from verl_composition.chains.rows import ROW_SCHEMA, to_row
from verl_composition.progress import progress
from verl_composition.workers import worker_map

_ROWS_PER_BATCH = 2048
# Starting workers pays only beyond this many rows each. The one writer keeps up with about eight.
_ROWS_PER_WORKER, _MAX_WORKERS = 10_000, 8


class Order(NamedTuple):
    """Asks for so many Chains of one anchor, after the `skip` that are already written."""

    anchor: int
    skip: int
    chains: int


class _Batch(NamedTuple):
    rows: pa.RecordBatch
    filled: list[Order]
    """The orders that were met in full."""
    tally: Tally


def draw_rows(
    assembler: RowAssembler, schema: pa.Schema, split: str, keepers: Sequence[Callable[[pa.RecordBatch], None]]
) -> None:
    """Draw the rows that `assembler` wants. Under a limit, what one anchor cannot supply is asked of the others."""
    tally, written = assembler.tally, dict.fromkeys(range(len(assembler.anchors)), 0)
    # A tokenizer has threads of its own, and does not survive a fork.
    workers = 1 if assembler.counts_tokens else min(_MAX_WORKERS, assembler.wanted // _ROWS_PER_WORKER)
    if workers > 1:  # each would soon meet every partner of a small bank, and read its answer into its own cache
        for seed in assembler.heads[:_ROWS_PER_WORKER]:
            readings(seed.answer)
    pa.array([0])  # pyarrow imports pandas at its first conversion: once here, and not once a worker
    pa.default_memory_pool().release_unused()
    with worker_map(partial(_draw, assembler, schema, split), workers) as draw:
        while written and tally.rows < assembler.wanted:
            orders = _share_out(assembler.wanted - tally.rows, written, assembler.per_anchor)
            for order in orders:
                del written[order.anchor]
            groups = list(_groups(orders))
            for batch in progress(draw(groups), "Composing", len(groups)):
                for keep in keepers if len(batch.rows) else ():
                    keep(_numbered(batch.rows, tally.rows) if schema is ROW_SCHEMA else batch.rows)
                tally.add(batch.tally)
                written.update({a: skip + n for a, skip, n in batch.filled if skip + n < assembler.per_anchor})


def _share_out(rows: int, written: dict[int, int], most: int) -> list[Order]:
    """Equal shares. The remainder goes to the anchors with the fewest rows, whose own order is random."""
    share, remainder = divmod(rows, len(written))
    anchors = sorted(written, key=lambda anchor: (written[anchor], anchor))
    orders = [
        Order(a, written[a], min(share + (rank < remainder), most - written[a])) for rank, a in enumerate(anchors)
    ]
    return [order for order in orders if order.chains]


def _groups(orders: Sequence[Order]) -> Iterator[list[Order]]:
    group, rows = [], 0
    for order in orders:
        group.append(order)
        rows += order.chains
        if rows >= _ROWS_PER_BATCH:
            yield group
            group, rows = [], 0
    if group:
        yield group


def _draw(assembler: RowAssembler, schema: pa.Schema, split: str, orders: list[Order]) -> _Batch:
    rows, filled, tally = [], [], Tally()
    for order in orders:
        chains = assembler.take(assembler.anchors[order.anchor], order.skip, order.chains, tally)
        rows += [to_row(chain, assembler.style.data_source, 0, split) for chain in chains]
        if len(chains) == order.chains:
            filled.append(order)
    return _Batch(pa.RecordBatch.from_struct_array(pa.array(rows, pa.struct(schema))), filled, tally)


def _numbered(rows: pa.RecordBatch, first: int) -> pa.RecordBatch:
    """Fill in `extra_info.index`, which a worker cannot know. A user's own rows keep theirs."""
    at = ROW_SCHEMA.get_field_index("extra_info")
    info = rows.column(at)
    index = pa.array(np.arange(first, first + len(rows)), pa.int64())
    children = [index if field.name == "index" else info.field(field.name) for field in info.type]
    return rows.set_column(at, ROW_SCHEMA.field(at), pa.StructArray.from_arrays(children, fields=list(info.type)))
