"""Benchmarks as verl validation files. Where the problems came from is kept in each file's metadata."""

from pathlib import Path

from verl_compose.evaluate.plan import Benchmark
from verl_composition.chains.rows import ROW_SCHEMA, write_rows
from verl_composition.files import open_parquet
from verl_composition.formats import Format

_ORIGIN_KEY = b"verl_compose.origin"


def write_validation_file(path: Path, benchmark: Benchmark, data_source: str) -> int:
    schema = ROW_SCHEMA.with_metadata({_ORIGIN_KEY: Format.EVAL_SET.dump(vars(benchmark.origin))})
    rows = (
        problem.row | {"data_source": data_source, "extra_info": problem.row["extra_info"] | {"split": "test"}}
        for problem in benchmark.problems
    )
    return write_rows(path, rows, schema)


def recorded_option_seed(path: Path | None) -> int | None:
    """The seed that shuffled the options of a file that `eval-sets` wrote."""
    if not path or path.suffix != ".parquet":
        return None
    with open_parquet(path) as file:
        metadata = file.schema_arrow.metadata
    if not metadata or _ORIGIN_KEY not in metadata:
        return None
    return Format.EVAL_SET.load(metadata[_ORIGIN_KEY].decode(), f"The metadata of {path}").get("option_seed")
