"""Divides the rows among the anchors, draws them on every core, and passes them on in batches."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import pyarrow as pa

from verl_compose.build.assembler import BuildStats, RowAssembler
from verl_composition.answers.identity import readings
from verl_composition.chains.rows import ROW_SCHEMA, to_row
from verl_composition.mixed_columns import to_batch
from verl_composition.progress import progress
from verl_composition.workers import worker_map

# How many rows a worker draws at a time.
_ROWS_PER_BATCH = 2048
# A worker is worth starting only for this many rows, and the one writer keeps up with about eight workers.
_ROWS_PER_WORKER, _MAX_WORKERS = 10_000, 8


class Quota(NamedTuple):
    """A number of Chains to draw for one anchor, after the `skip` that are already written."""

    anchor: int
    skip: int
    chains: int


class _Batch(NamedTuple):
    rows: pa.RecordBatch
    filled: list[Quota]
    """The quotas that were met in full."""
    tally: BuildStats


def draw_rows(
    assembler: RowAssembler, schema: pa.Schema, split: str, sinks: Sequence[Callable[[pa.RecordBatch], None]]
) -> None:
    """Draw the rows that `assembler` wants. Under a limit, what one anchor cannot supply is asked of the others."""
    tally, written = assembler.tally, dict.fromkeys(range(len(assembler.anchors)), 0)
    # A tokenizer has threads of its own, and does not survive a fork.
    workers = 1 if assembler.counts_tokens else min(_MAX_WORKERS, assembler.wanted // _ROWS_PER_WORKER)
    if workers > 1:  # parse the answers before forking, or each worker would parse them all again
        for seed in assembler.earlier[:_ROWS_PER_WORKER]:
            readings(seed.answer)
    pa.array([0])  # pyarrow imports pandas at its first conversion, so do that before forking too
    pa.default_memory_pool().release_unused()
    with worker_map(partial(_draw, assembler, schema, split), workers) as draw:
        while written and tally.rows < assembler.wanted:
            quotas = _share_out(assembler.wanted - tally.rows, written, assembler.per_anchor)
            for quota in quotas:
                del written[quota.anchor]
            size = max(1, _ROWS_PER_BATCH // quotas[0].chains)  # the first quota is the largest
            groups = [quotas[start : start + size] for start in range(0, len(quotas), size)]
            for batch in progress(draw(groups), "Composing", len(groups)):
                for sink in sinks if len(batch.rows) else ():
                    sink(_numbered(batch.rows, tally.rows) if schema is ROW_SCHEMA else batch.rows)
                tally.add(batch.tally)
                written.update({a: skip + n for a, skip, n in batch.filled if skip + n < assembler.per_anchor})


def _share_out(rows: int, written: dict[int, int], most: int) -> list[Quota]:
    """Equal shares. The remainder goes to the anchors with the fewest rows, whose order is random."""
    share, remainder = divmod(rows, len(written))
    anchors = sorted(written, key=lambda anchor: (written[anchor], anchor))
    quotas = [
        Quota(a, written[a], min(share + (rank < remainder), most - written[a])) for rank, a in enumerate(anchors)
    ]
    return [quota for quota in quotas if quota.chains]


def _draw(assembler: RowAssembler, schema: pa.Schema, split: str, quotas: list[Quota]) -> _Batch:
    rows, filled, tally = [], [], BuildStats()
    for quota in quotas:
        chains = assembler.take(assembler.anchors[quota.anchor], quota.skip, quota.chains, tally)
        rows += [to_row(chain, assembler.style.data_source, 0, split) for chain in chains]
        if len(chains) == quota.chains:
            filled.append(quota)
    return _Batch(to_batch(rows, schema), filled, tally)


def _numbered(rows: pa.RecordBatch, first: int) -> pa.RecordBatch:
    """Fill in `extra_info.index`, which a worker cannot know. A user's own rows keep theirs."""
    at = ROW_SCHEMA.get_field_index("extra_info")
    info = rows.column(at)
    index = pa.array(range(first, first + len(rows)), pa.int64())
    children = [index if field.name == "index" else info.field(field.name) for field in info.type]
    return rows.set_column(at, ROW_SCHEMA.field(at), pa.StructArray.from_arrays(children, fields=list(info.type)))
