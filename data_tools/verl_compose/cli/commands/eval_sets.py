"""`verl-compose eval-sets`."""

from pathlib import Path
from typing import Literal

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
    output: Path = option(REQUIRED, "The folder that gets a file for each benchmark.", "DIR", "-o"),
    loading: BenchmarkOptions,
    data_source: str | None = option(None, "Every row's `data_source`. [default: the benchmark's name]", "NAME"),
    numbers: Literal["original", "fresh"] = option(
        "original", "`fresh` writes variants, with their originals in `DIR/original`, to measure memorisation."
    ),
    force: bool = FORCE,
) -> None:
    """Write benchmarks as verl validation files: those that you name, or all seven."""
    from verl_compose.evaluate.fresh_sets import fresh_and_original
    from verl_compose.evaluate.loading import load_benchmarks, resolve
    from verl_compose.evaluate.validation_files import write_validation_file
    from verl_compose.overwriting import VALIDATION_FILE, refuse_overwrite
    from verl_composition.tables.sources import require_text

    if output.expanduser().is_file() or output.suffix == ".parquet":
        raise CompositionError(f"{output}: -o takes a folder, which gets one NAME.parquet for each benchmark.")
    require_text(*benchmarks, loading.instruction, loading.system, data_source)
    sources = resolve(benchmarks or list(CATALOGUE))
    paths = {name: output / f"{name}.parquet" for name in sources}
    originals = {name: output / "original" / path.name for name, path in paths.items() if numbers == "fresh"}
    inputs = [source for its_sources in sources.values() for source in its_sources]
    refuse_overwrite([(path, VALIDATION_FILE) for path in (*paths.values(), *originals.values())], inputs, force)
    files = []
    if numbers == "original":
        files = [(paths[name], name, benchmark) for name, benchmark in load_benchmarks(sources, loading).items()]
    for name, original_path in originals.items():
        fresh, original, read = fresh_and_original(name, sources[name], loading)
        say(f"{name}: {len(fresh.problems):,} of {read:,} problems get a fresh number. The others are left out.")
        if fresh.problems:
            files += [(paths[name], f"{name}_fresh", fresh), (original_path, f"{name}_original", original)]
    if not files:
        raise CompositionError(
            "No problem has a variant. Rules need worked steps, an equation or a formula. For other problems, run "
            "`verl-compose prepare --analyser llm --numbers fresh` on the benchmark, and name that bank here."
        )

    rows = []
    for path, name, benchmark in files:
        count = write_validation_file(path, benchmark, data_source or name)
        seed = benchmark.origin.option_seed
        rows.append([path, f"{count:,}", benchmark.origin.digest, "-" if seed is None else seed])
    show_table(["File", "Problems", "Version", "Option seed"], rows)
    say("Give them to verl as data.val_files; rollout.val_kwargs.n sets the samples for each problem.")
    if not data_source:
        warn(
            "Every +composition= preset scores these files. Stock verl has no 0 or 1 scorer for their data_source: "
            f"for a run without a preset, add --data-source {DEFAULT_DATA_SOURCE}."
        )
