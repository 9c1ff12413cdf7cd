"""`verl-compose eval`."""

from dataclasses import asdict, replace
from pathlib import Path
from typing import Literal

import orjson
import typer

from verl_compose.cli.flags import BENCHMARKS, REWARD, changed
from verl_compose.cli.terminal import say
from verl_compose.evaluate.catalogue import DEFAULT_SAMPLING, PAPER_SAMPLING
from verl_compose.evaluate.options import BenchmarkOptions
from verl_compose.llm.connection import Connection
from verl_compose.llm.request import DRY_RUN, REUSE, SamplingParams
from verl_composition.errors import CompositionError
from verl_composition.options import REQUIRED, option


def command(
    benchmarks: tuple[str, ...] = BENCHMARKS,
    *,
    context: typer.Context,
    output: Path = option(
        REQUIRED, "The folder for the replies and `result.json`. Give it again to resume.", "DIR", "-o"
    ),
    suite: Literal["paper"] | None = option(
        None,
        "Use the paper's sample counts, `--top-k 20`, `--max-tokens 32768` and, if you name none, its six benchmarks.",
        "paper",
    ),
    connection: Connection = changed(without=("store",)),
    samples: int | None = option(None, "Samples per problem. [default: 4, or the suite's]", short="-n", ge=1, le=4096),
    sampling: SamplingParams = changed(**DEFAULT_SAMPLING),
    loading: BenchmarkOptions,
    reward: str | None = REWARD,
    regrade: bool = option(False, "Grade the stored replies again. It takes only `-o` and `--reward`."),
    reuse: bool = REUSE,
    dry_run: bool = DRY_RUN,
) -> None:
    """Score a served model on benchmarks or on your own files."""
    from verl_compose.cli.printing.evaluation import show_result
    from verl_compose.evaluate import session
    from verl_compose.evaluate.plan import REPLIES_FOLDER
    from verl_compose.evaluate.result import EvalSettings
    from verl_compose.llm.groups import GroupSampler, samples_of
    from verl_composition.tables.sources import require_text

    folder = output.expanduser()
    if folder.exists() and not folder.is_dir():
        raise CompositionError(f"{output} is a file. Give -o a folder, which will keep the replies and the result.")
    origins = {name: context.get_parameter_source(name) for name in context.params}
    typed = {name for name, origin in origins.items() if origin and origin.name == "COMMANDLINE"}
    if regrade:
        if typed - {"output", "regrade", "reward"}:
            raise CompositionError(
                "--regrade takes its problems and settings from the folder, so give only -o and --reward with it. "
                "To change an answer key, run the first command again with --reuse."
            )
        result = session.regrade(folder, reward)
        show_result(result, folder, asked=result.benchmarks)
        return
    if not benchmarks and not suite:
        raise CompositionError("Nothing to evaluate. Name benchmarks or files, or give --suite paper.")
    require_text(*benchmarks, loading.instruction, loading.system)

    client = connection.client(folder / REPLIES_FOLDER, offline=dry_run)
    if suite:
        sampling = replace(sampling, **{name: value for name, value in PAPER_SAMPLING.items() if name not in typed})
    extra = orjson.dumps(client.extra_body, option=orjson.OPT_SORT_KEYS).decode()
    settings = EvalSettings(
        client.model, **asdict(sampling), instruction=loading.instruction, system=loading.system, extra_body=extra
    )
    loading.reward = session.reward_for(folder, reward)
    plan = session.make_plan(folder, settings, benchmarks, loading, samples, bool(suite))
    sampler = GroupSampler(client, plan.reward, reuse)
    if dry_run:
        sampler.begin(plan.groups(*plan.benchmarks))
        for name in plan.benchmarks:
            say(f"{name}: {client.estimate(samples_of(plan.groups(name)))}")
        return
    show_result(session.evaluate(plan, sampler, folder), folder, asked=plan.benchmarks)
