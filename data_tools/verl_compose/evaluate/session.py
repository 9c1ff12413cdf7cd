"""The steps of an evaluation on its output folder: plan, generate, and grade."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from verl_compose.evaluate.catalogue import PAPER_SUITE, default_samples
from verl_compose.evaluate.grading import grade
from verl_compose.evaluate.loading import BenchmarkOptions, load_benchmarks, resolve
from verl_compose.evaluate.plan import PLAN_FILE, REPLIES_FOLDER, EvalPlan, read_plan
from verl_compose.evaluate.result import RESULT_FILE, EvalSettings, Result, read_stored, write_stored
from verl_compose.evaluate.scores import summary
from verl_compose.llm.client import Client
from verl_compose.llm.connection import Connection
from verl_compose.llm.grading import BUILT_IN_REWARDS, ReplyGrader
from verl_composition.errors import CompositionError
from verl_composition.locks import locked
from verl_composition.progress import progress


def reward_for(folder: Path, given: str | None) -> str:
    """A folder keeps its reward. A function is never loaded because a file names it, so it must be given again."""
    reward = given or (read_plan(folder).reward if (folder / PLAN_FILE).is_file() else "auto")
    if not given and reward not in BUILT_IN_REWARDS:
        raise CompositionError(f"{folder} was graded with --reward {reward}. Give that again, or another --reward.")
    return reward


def make_plan(
    folder: Path,
    settings: EvalSettings,
    names: Sequence[str],
    loading: BenchmarkOptions,
    samples: int | None,
    paper: bool,
    reward: str = "auto",
) -> EvalPlan:
    """Load the benchmarks, once it is sure that the settings are valid and would replace no finished result."""
    settings.sampling()
    _earlier_result(folder, settings)
    loaded = load_benchmarks(resolve(names or PAPER_SUITE), loading)
    return EvalPlan(settings, loaded, {name: samples or default_samples(name, paper=paper) for name in loaded}, reward)


def evaluate(plan: EvalPlan, client: Client, folder: Path) -> Result:
    """Carry out `plan`. The result also covers what others evaluate into `folder`, before or meanwhile."""
    grader = ReplyGrader(plan.reward)
    grader.check(problem.row for benchmark in plan.benchmarks.values() for problem in benchmark.problems)
    with locked(folder / PLAN_FILE):
        _join(plan, folder)
    _generate(plan, client)
    with locked(folder / PLAN_FILE):
        client.store.refresh()
        return _conclude(_join(plan, folder), client, grader, folder)


def regrade(folder: Path, reward: str | None = None) -> Result:
    settings = read_plan(folder).settings
    grader = ReplyGrader(reward_for(folder, reward))
    connection = Connection(model=settings.model, extra_body=settings.extra_body)
    client = connection.client(folder / REPLIES_FOLDER, offline=True)
    with locked(folder / PLAN_FILE):
        return _conclude(_join(EvalPlan(settings, {}, {}, grader.reward), folder), client, grader, folder)


def _earlier_result(folder: Path, settings: EvalSettings) -> Result | None:
    result = read_stored(folder / RESULT_FILE, Result) if (folder / RESULT_FILE).is_file() else None
    if result and (found := result.settings.differences(settings)):
        raise CompositionError(
            f"{folder} holds a result with other settings ({'; '.join(found.values())}). "
            f"Give -o another folder, or remove its {RESULT_FILE}. No stored reply is lost."
        )
    return result


def _join(plan: EvalPlan, folder: Path) -> EvalPlan:
    """Add `plan` to the folder's own, and say what that takes out of a finished result."""
    result = _earlier_result(folder, plan.settings)
    if (folder / PLAN_FILE).is_file() and (earlier := read_plan(folder)).settings == plan.settings:
        plan = replace(plan, benchmarks=earlier.benchmarks | plan.benchmarks, samples=earlier.samples | plan.samples)
    for name, scored in result.benchmarks.items() if result else ():
        now = plan.benchmarks.get(name)
        if not now or now.origin.digest != scored.origin.digest or plan.samples[name] < scored.samples:
            logging.getLogger(__name__).warning(
                f"{name}: the scores that {folder / RESULT_FILE} has for {scored.origin.source} are replaced. "
                "Their replies stay, so the earlier command brings them back."
            )
    write_stored(folder / PLAN_FILE, plan)
    return plan


def _generate(plan: EvalPlan, client: Client) -> None:
    """Ask for every sample that the store lacks. All benchmarks share one queue, so none waits for another's tail."""
    total = sum(samples * len(plan.benchmarks[name].problems) for name, samples in plan.samples.items())
    wanted = (
        (request, index)
        for name, samples in plan.samples.items()
        for request in plan.requests(name)
        for index in range(samples)
    )
    for _ in progress(client.run(lambda one: client.ask(*one), wanted), "Generating", total):
        pass
    logging.getLogger(__name__).info(client.usage)


def _conclude(plan: EvalPlan, client: Client, grader: ReplyGrader, folder: Path) -> Result:
    result = grade(plan, client, grader)
    if not any(outcome.graded for scored in result.benchmarks.values() for outcome in scored.outcomes):
        raise CompositionError(
            f"{client.store.folder} has no reply to these problems, so there is nothing to grade. "
            "Run `verl-compose eval` with --base-url, against a server whose context holds the prompts."
        )
    write_stored(folder / RESULT_FILE, result, {"summary": summary(result)})
    return result
