"""`verl-compose eval-sets`."""

from pathlib import Path

from verl_compose.cli.flags import BENCHMARKS, FORCE
from verl_compose.cli.terminal import say, show_table, warn
from verl_compose.evaluate.catalogue import CATALOGUE
from verl_compose.evaluate.options import BenchmarkOptions
from verl_composition.chains.render import DEFAULT_DATA_SOURCE
from verl_composition.errors import CompositionError
from verl_composition.options import REQUIRED, option


def command(
    benchmarks: tuple[str, ...] = BENCHMARKS,
    *,
    output: Path = option(REQUIRED, "Gets one NAME.parquet for each benchmark.", "DIR", "-o"),
    loading: BenchmarkOptions,
    data_source: str | None = option(None, "The data_source of every row. [default: the benchmark's name]", "NAME"),
    force: bool = FORCE,
) -> None:
    """Write benchmarks as verl validation files: those that you name, or all seven."""
    from verl_compose.evaluate.loading import load_benchmarks, resolve
    from verl_compose.evaluate.validation_files import write_validation_file
    from verl_compose.overwriting import VALIDATION_FILE, refuse_overwrite
    from verl_composition.tables.sources import require_text

    if output.expanduser().is_file() or output.suffix == ".parquet":
        raise CompositionError(f"{output}: -o takes a folder, which gets one NAME.parquet for each benchmark.")
    require_text(*benchmarks, loading.instruction, loading.system, data_source)
    sources = resolve(benchmarks or list(CATALOGUE))
    paths = {name: output / f"{name}.parquet" for name in sources}
    inputs = [source for its_sources in sources.values() for source in its_sources]
    refuse_overwrite([(path, VALIDATION_FILE) for path in paths.values()], inputs, force)
    loaded = load_benchmarks(sources, loading)

    rows = []
    for name, benchmark in loaded.items():
        count = write_validation_file(paths[name], benchmark, data_source or name)
        seed = benchmark.origin.option_seed
        rows.append([paths[name], f"{count:,}", benchmark.origin.digest, "-" if seed is None else seed])
    show_table(["File", "Problems", "Version", "Option seed"], rows)
    say("Give them to verl as data.val_files; rollout.val_kwargs.n sets the samples for each problem.")
    if not data_source:
        warn(
            "Every +composition= preset scores these files. Stock verl has no 0 or 1 scorer for their data_source: "
            f"for a run without a preset, add --data-source {DEFAULT_DATA_SOURCE}."
        )
