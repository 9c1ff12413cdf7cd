"""Writes benchmarks as verl validation files. Each file's metadata says where its problems came from."""

from pathlib import Path

from verl_compose.evaluate.plan import Benchmark
from verl_compose.overwriting import ORIGIN_KEY
from verl_composition.chains.rows import ROW_SCHEMA, schema_of, write_rows
from verl_composition.files import open_parquet
from verl_composition.formats import Format


def write_validation_file(path: Path, benchmark: Benchmark, data_source: str) -> int:
    """A row that keeps a user's format also keeps its `data_source`, which chooses its scorer."""
    own = [bool(problem.record and problem.record.own_format) for problem in benchmark.problems]
    rows = [
        row if keeps else row | {"data_source": data_source, "extra_info": row["extra_info"] | {"split": "test"}}
        for row, keeps in zip((problem.row for problem in benchmark.problems), own, strict=True)
    ]
    schema = schema_of(rows) if any(own) else ROW_SCHEMA
    return write_rows(path, rows, schema.with_metadata({ORIGIN_KEY: Format.EVAL_SET.dump(vars(benchmark.origin))}))


def recorded_option_seed(path: Path | None) -> int | None:
    """The seed that shuffled the options of a file that `eval-sets` wrote."""
    if not path or path.suffix != ".parquet":
        return None
    with open_parquet(path) as file:
        metadata = file.schema_arrow.metadata
    if not metadata or ORIGIN_KEY not in metadata:
        return None
    return Format.EVAL_SET.load(metadata[ORIGIN_KEY].decode(), f"The metadata of {path}").get("option_seed")
