"""`verl-compose build`: seeds or a bank in, a verl training file out."""

from typing import Annotated

import typer

from verl_compose.cli.options import seeds as flags
from verl_compose.cli.terminal import say
from verl_composition.chains import MAX_DEPTH


def command(
    sources: Annotated[
        list[str], typer.Argument(metavar="SEEDS_OR_BANK...", help="Files, folders, hub names or banks.")
    ],
    output: flags.Output,
    depth: Annotated[
        int, typer.Option(min=1, max=MAX_DEPTH, help="Problems in a prompt; 1 writes the seeds alone.")
    ] = 2,
    per_seed: Annotated[int, typer.Option(min=1, max=10**9, help="Chains for each tail.")] = 20,
    seed: Annotated[int, typer.Option(help="Fixes every random choice.")] = 0,
    limit: Annotated[
        int | None, typer.Option(min=1, help="Write this many rows, spread evenly over the tails.")
    ] = None,
    heads_from: Annotated[
        list[str] | None, typer.Option(metavar="SEEDS_OR_BANK", help="Draw the earlier problems from here. Repeatable.")
    ] = None,
    sites: Annotated[
        str, typer.Option(metavar="safe|strict", help="strict hides only constants that nothing else gives away.")
    ] = "safe",
    answer: Annotated[
        str,
        typer.Option(
            metavar="tail|all|bound",
            help="all asks for every problem's answer; bound, for the sum of all values.",
        ),
    ] = "tail",
    partial_credit: Annotated[
        float, typer.Option(help="With --answer all: the share of the score that our reward pays problem by problem.")
    ] = 0.0,
    shape: Annotated[
        str, typer.Option(metavar="line|tree", help="In a tree, a problem may depend on several earlier ones.")
    ] = "line",
    relations: Annotated[
        str, typer.Option(metavar="offset|mixed", help="mixed adds multiples, quotients, remainders and products.")
    ] = "offset",
    wording: Annotated[str, typer.Option(metavar="en|zh|FILE", help="The words around the problems.")] = "en",
    anchor: Annotated[
        str, typer.Option(metavar="tail|head", help="head gives --per-seed chains to each first problem instead.")
    ] = "tail",
    max_tails: Annotated[int | None, typer.Option(min=1, help="Use a random pool of this many tails.")] = None,
    max_heads: Annotated[
        int | None, typer.Option(min=1, help="Use a random pool of this many earlier problems.")
    ] = None,
    concatenate: Annotated[
        bool, typer.Option("--concatenate", help="A control: the same problems with no links.")
    ] = False,
    split: Annotated[str, typer.Option(metavar="NAME", help="The rows' extra_info.split.")] = "train",
    drop_unsolved: Annotated[
        bool, typer.Option("--drop-unsolved", help="Leave out seeds with a pass rate of 0.")
    ] = False,
    min_pass_rate: Annotated[float | None, typer.Option(help="Use only seeds solved this often; 1 is always.")] = None,
    max_pass_rate: Annotated[float | None, typer.Option(help="Use only seeds solved at most this often.")] = None,
    rated_by: Annotated[
        str | None, typer.Option(metavar="MODEL", help="Whose pass rates, if there are several.")
    ] = None,
    tokenizer: Annotated[
        str | None, typer.Option(metavar="MODEL", help="The policy's folder or hub name, to count prompts' tokens.")
    ] = None,
    max_prompt_tokens: Annotated[
        int | None, typer.Option(min=1, help="Draw another chain in place of a longer one. Needs --tokenizer.")
    ] = None,
    as_is: flags.AsIs = False,
    force: flags.Force = False,
    keep_format: flags.KeepFormat = False,
    instruction: flags.Instruction = None,
    system: flags.System = None,
    data_source: flags.DataSource = None,
    problem_column: flags.ProblemColumn = None,
    answer_column: flags.AnswerColumn = None,
    where: flags.Where = None,
    exclude: flags.Exclude = None,
    domain: flags.Domain = None,
    rejects: flags.Rejects = None,
) -> None:
    """Compose seeds into a training file for verl."""
    from verl_compose.build.job import BuildJob
    from verl_compose.build.output import OutputOptions
    from verl_compose.build.plan import BuildPlan
    from verl_compose.build.selection import Selection
    from verl_compose.cli.printing.build import say_build
    from verl_compose.cli.printing.seeds import say_coverage, say_reading, warn_of_style
    from verl_composition.analysis.seeds.sources import ReadOptions
    from verl_composition.workers import every_core

    plan = BuildPlan(
        depth, per_seed, seed, limit, heads_from or (), sites, answer, anchor,
        max_tails, max_heads, concatenate, split, tokenizer, max_prompt_tokens,
        shape, relations, wording, partial_credit,
    )  # fmt: skip
    reading = ReadOptions(problem_column, answer_column, where or (), exclude or (), domain, keep_format, as_is, force)
    writing = OutputOptions(output, rejects, instruction, system, data_source)
    job = BuildJob(sources, reading, writing, Selection(drop_unsolved, min_pass_rate, max_pass_rate, rated_by), plan)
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
