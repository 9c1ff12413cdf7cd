"""`verl-compose build`: seeds or a bank in, a verl training file out."""

from pathlib import Path

from verl_compose.build.output import OutputOptions
from verl_compose.build.plan import BuildPlan
from verl_compose.build.selection import Selection
from verl_compose.cli.flags import PARQUET_OUTPUT, SOURCES
from verl_compose.cli.terminal import say
from verl_composition.analysis.seeds.sources import ReadOptions


def command(
    sources: tuple[str, ...] = SOURCES,
    *,
    output: Path = PARQUET_OUTPUT,
    plan: BuildPlan,
    selection: Selection,
    reading: ReadOptions,
    writing: OutputOptions,
) -> None:
    """Compose seeds into a training file for verl."""
    from verl_compose.build.job import BuildJob
    from verl_compose.cli.printing.build import say_build
    from verl_compose.cli.printing.seeds import say_coverage, say_reading, warn_of_style
    from verl_composition.workers import every_core

    job = BuildJob(sources, reading, writing, selection, plan)
    with every_core():
        loads = job.load()
        for loaded, bank in loads:
            say_reading(loaded)
            say_coverage(bank)
        warn_of_style(loads[0][1].style)
        assembler, choices = job.select(loads)
        for choice in choices:
            say(choice)
        job.draw(assembler)
    say_build(assembler, plan, output)
