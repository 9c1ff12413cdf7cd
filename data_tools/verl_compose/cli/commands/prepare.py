"""`verl-compose prepare`: seeds in, a bank out."""

from typing import Annotated

import typer

from verl_compose.cli.options import model as llm
from verl_compose.cli.options import seeds as flags
from verl_compose.cli.terminal import say
from verl_compose.llm.connection import Connection
from verl_compose.llm.request import DEFAULT_MAX_TOKENS


@llm.connection_flags
def command(
    sources: Annotated[list[str], typer.Argument(metavar="SEEDS...", help="Files, folders, hub names or banks.")],
    output: flags.Output,
    *,
    exclude: flags.Exclude = None,
    problem_column: flags.ProblemColumn = None,
    answer_column: flags.AnswerColumn = None,
    where: flags.Where = None,
    domain: flags.Domain = None,
    rejects: flags.Rejects = None,
    as_is: flags.AsIs = False,
    force: flags.Force = False,
    keep_format: flags.KeepFormat = False,
    instruction: flags.Instruction = None,
    system: flags.System = None,
    data_source: flags.DataSource = None,
    analyser: Annotated[
        str,
        typer.Option(
            metavar="rules|llm|hybrid|MODULE:FUNCTION",
            help="llm asks a model about every seed; hybrid, about those that the rules cannot serve. "
            "A function of your own takes (problem, answer, domain) and returns a Seed.",
        ),
    ] = "rules",
    connection: Connection,
    dry_run: llm.DryRun = False,
    max_tokens: llm.MaxTokens = DEFAULT_MAX_TOKENS,
) -> None:
    """Analyse seeds once, into a bank for `build` or for live training."""
    from verl_compose.build.output import OutputOptions
    from verl_compose.build.prepare_job import run_prepare
    from verl_compose.cli.printing.build import override
    from verl_compose.cli.printing.seeds import say_coverage, say_reading, warn_of_style
    from verl_composition.analysis.bank import Bank
    from verl_composition.analysis.prepare import PrepareResult, ungradable_answers
    from verl_composition.analysis.seeds.sources import ReadOptions
    from verl_composition.workers import every_core

    def report(result: PrepareResult, bank: Bank) -> None:
        say_reading(result)
        warn_of_style(bank.style)

    options = ReadOptions(problem_column, answer_column, where or (), exclude or (), domain, keep_format, as_is, force)
    outputs = OutputOptions(output, rejects, instruction, system, data_source)
    with every_core():
        bank, summary = run_prepare(sources, report, options, outputs, connection, analyser, dry_run, max_tokens)
    if summary:
        say(summary)
    if dry_run:
        say("Dry run: nothing was written." if summary else "Dry run: no model is asked, and nothing was written.")
        return
    say(f"Wrote a bank of {len(bank):,} seeds to {output}.")
    say_coverage(bank)
    for sentence in ungradable_answers(bank):
        say(f"  {sentence}")
    say("Compose it with `verl-compose build`, or during training, with these flags for verl:")
    say(f"  +composition=adaptive {override('data.train_files', output)}")
