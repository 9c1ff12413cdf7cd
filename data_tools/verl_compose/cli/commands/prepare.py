"""`verl-compose prepare`: seeds in, a bank out."""

from pathlib import Path

from verl_compose.build.output import OutputOptions
from verl_compose.build.plan import PreparePlan
from verl_compose.cli.flags import PARQUET_OUTPUT, SOURCES
from verl_compose.cli.terminal import say
from verl_compose.llm.connection import Connection
from verl_composition.analysis.seeds.sources import ReadOptions


def command(
    sources: tuple[str, ...] = SOURCES,
    *,
    output: Path = PARQUET_OUTPUT,
    reading: ReadOptions,
    writing: OutputOptions,
    plan: PreparePlan,
    connection: Connection,
) -> None:
    """Analyse seeds once, into a bank for `build` or for training."""
    from verl_compose.build.prepare_job import run_prepare
    from verl_compose.cli.printing.build import override
    from verl_compose.cli.printing.seeds import say_coverage, say_reading, warn_of_style
    from verl_composition.analysis.bank import Bank
    from verl_composition.analysis.prepare import PrepareResult, ungradable_answers
    from verl_composition.workers import every_core

    def report(result: PrepareResult, bank: Bank) -> None:
        say_reading(result)
        warn_of_style(bank.style)

    with every_core():
        bank, summary = run_prepare(sources, report, reading, writing, connection, plan)
    if summary:
        say(summary)
    if plan.dry_run:
        say("Dry run: nothing was written." if summary else "Dry run: no model is asked, and nothing was written.")
        return
    say(f"Wrote a bank of {len(bank):,} seeds to {output}.")
    say_coverage(bank)
    for sentence in ungradable_answers(bank):
        say(f"  {sentence}")
    say("Compose it with `verl-compose build`, or during training, with these flags for verl:")
    say(f"  +composition=adaptive {override('data.train_files', output)}")
