"""`verl-compose eval`."""

from enum import Enum
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import orjson
import typer

from verl_compose.cli.options import benchmarks as flags
from verl_compose.cli.options import model as llm
from verl_compose.cli.options import seeds as seed_flags
from verl_compose.cli.terminal import say
from verl_compose.evaluate.catalogue import DEFAULT_SAMPLING, PAPER_SAMPLING
from verl_compose.llm.connection import Connection
from verl_composition.chains.render import DEFAULT_INSTRUCTION
from verl_composition.errors import CompositionError


class Suite(Enum):
    PAPER = "paper"


@partial(llm.connection_flags, without="store")
def command(
    context: typer.Context,
    output: Annotated[
        Path,
        typer.Option("--output", "-o", metavar="DIR", help="Keeps the replies and result.json. Reuse it to resume."),
    ],
    benchmarks: flags.Benchmarks = None,
    suite: Annotated[
        Suite | None,
        typer.Option(help="The paper's sampling and sample counts, and its six benchmarks if you name none."),
    ] = None,
    *,
    connection: Connection,
    samples: Annotated[
        int | None,
        typer.Option("--samples", "-n", min=1, max=4096, help="Samples per problem. Default: 4, or the suite's."),
    ] = None,
    temperature: Annotated[float | None, typer.Option(help="Default: 0.6.")] = None,
    top_p: Annotated[float | None, typer.Option(help="Default: 0.95.")] = None,
    top_k: Annotated[int | None, typer.Option(help="Default: -1, which is off; 20 in the suite.")] = None,
    max_tokens: Annotated[int | None, typer.Option(help="Output limit. Default: 4096; 32768 in the suite.")] = None,
    seed: Annotated[int, typer.Option(min=0, max=2**32, help="Random seed for sampling.")] = 0,
    limit: flags.Limit = None,
    option_seed: flags.OptionSeed = 0,
    instruction: flags.Instruction = DEFAULT_INSTRUCTION,
    system: flags.System = "",
    problem_column: seed_flags.ProblemColumn = None,
    answer_column: seed_flags.AnswerColumn = None,
    reward: llm.Reward = None,
    regrade: Annotated[bool, typer.Option("--regrade", help="Grade the replies in DIR again. Needs only -o.")] = False,
    dry_run: llm.DryRun = False,
) -> None:
    """Score a model behind an OpenAI-compatible endpoint on benchmarks, seed files or composed files."""
    from verl_compose.cli.printing.evaluation import show_result
    from verl_compose.evaluate import session
    from verl_compose.evaluate.loading import BenchmarkOptions
    from verl_compose.evaluate.plan import REPLIES_FOLDER
    from verl_compose.evaluate.result import EvalSettings
    from verl_compose.llm.groups import samples_of
    from verl_composition.tables.sources import require_text

    folder = output.expanduser()
    if folder.exists() and not folder.is_dir():
        raise CompositionError(f"{output} is a file. Give -o a folder, which will keep the replies and the result.")
    if regrade:
        _refuse_other_arguments(context)
        result = session.regrade(folder, reward)
        show_result(result, folder, asked=result.benchmarks)
        return
    if not benchmarks and not suite:
        raise CompositionError("Nothing to evaluate. Name benchmarks or files, or give --suite paper.")
    require_text(*(benchmarks or ()), instruction, system)

    client = connection.client(folder / REPLIES_FOLDER, offline=dry_run)
    given: dict[str, Any] = {"temperature": temperature, "top_p": top_p, "top_k": top_k, "max_tokens": max_tokens}
    sampling = (PAPER_SAMPLING if suite else DEFAULT_SAMPLING) | {k: v for k, v in given.items() if v is not None}
    extra = orjson.dumps(client.extra_body, option=orjson.OPT_SORT_KEYS).decode()
    settings = EvalSettings(
        client.model, **sampling, seed=seed, instruction=instruction, system=system, extra_body=extra
    )
    reward = session.reward_for(folder, reward)
    options = BenchmarkOptions(instruction, system, option_seed, limit, problem_column, answer_column, reward)
    plan = session.make_plan(folder, settings, benchmarks or (), options, samples, bool(suite), reward)
    if dry_run:
        for name in plan.benchmarks:
            say(f"{name}: {client.estimate(samples_of(plan.groups(name)))}")
        return
    show_result(session.evaluate(plan, client, folder), folder, asked=plan.benchmarks)


def _refuse_other_arguments(context: typer.Context) -> None:
    for name in context.params.keys() - {"output", "regrade", "reward"}:
        source = context.get_parameter_source(name)
        if source and source.name == "COMMANDLINE":
            raise CompositionError(
                "--regrade takes its problems and settings from the folder, so give only -o and --reward with it. "
                "To change an answer key, run the first command again: stored replies are not generated twice."
            )
