"""The steps of an evaluation on its output folder: plan, generate, and grade."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from verl_compose.evaluate.catalogue import PAPER_SUITE, default_samples
from verl_compose.evaluate.grading import grade
from verl_compose.evaluate.loading import load_benchmarks, resolve
from verl_compose.evaluate.options import BenchmarkOptions
from verl_compose.evaluate.plan import PLAN_FILE, REPLIES_FOLDER, EvalPlan, read_plan
from verl_compose.evaluate.result import RESULT_FILE, EvalSettings, Result, keep_earlier, read_stored, write_stored
from verl_compose.evaluate.scores import summary
from verl_compose.llm.connection import Connection
from verl_compose.llm.groups import GroupSampler
from verl_compose.llm.request import Failure
from verl_composition.errors import CompositionError
from verl_composition.locks import locked
from verl_composition.reward.grader import BUILT_IN_REWARDS


def reward_for(folder: Path, given: str | None) -> str:
    """The reward given, or else the folder's. Code is never loaded because a plan names it: the user must do so."""
    reward = given or (read_plan(folder).reward if (folder / PLAN_FILE).is_file() else "auto")
    if not given and reward not in BUILT_IN_REWARDS:
        raise CompositionError(f"{folder} was graded with --reward {reward}. Give that again, or another --reward.")
    return reward


def make_plan(
    folder: Path,
    settings: EvalSettings,
    names: Sequence[str],
    options: BenchmarkOptions,
    samples: int | None,
    paper: bool,
) -> EvalPlan:
    """Check that the settings match any result in `folder`, and then load the benchmarks."""
    _earlier_result(folder, settings)
    loaded = load_benchmarks(resolve(names or PAPER_SUITE), options)
    counts = {name: samples or default_samples(name, paper=paper) for name in loaded}
    return EvalPlan(settings, loaded, counts, options.reward)


def evaluate(plan: EvalPlan, sampler: GroupSampler, folder: Path) -> Result:
    """Carry out `plan`. The result also covers what other commands evaluate into `folder`, earlier or meanwhile."""
    # All benchmarks share one queue, so the server does not idle while one benchmark's slowest samples finish.
    groups = plan.groups(*plan.benchmarks)
    sampler.check(groups)
    measures_again = sampler.begin(groups) > 0
    with locked(folder / PLAN_FILE):
        merged = _merge_plan(plan, folder)
        if measures_again:
            keep_earlier(folder / RESULT_FILE)
    if others := [name for name in merged.benchmarks if name not in plan.benchmarks]:
        logging.getLogger(__name__).warning(
            f"The result also holds {', '.join(others)}, from an earlier command. If {plan.settings.model} had other "
            "weights then, give -o another folder."
        )
    sampler.sample_all(groups, unfinished_by=tuple(Failure))  # A result that lacks any reply is marked incomplete.
    logging.getLogger(__name__).info(sampler.client.usage)
    return _write_result(plan, sampler, folder)


def regrade(folder: Path, reward: str | None = None) -> Result:
    settings, reward = read_plan(folder).settings, reward_for(folder, reward)
    connection = Connection(model=settings.model, extra_body=settings.extra_body)
    client = connection.client(folder / REPLIES_FOLDER, offline=True)
    return _write_result(EvalPlan(settings, {}, {}, reward), GroupSampler(client, reward), folder)


def _earlier_result(folder: Path, settings: EvalSettings) -> Result | None:
    result = read_stored(folder / RESULT_FILE, Result) if (folder / RESULT_FILE).is_file() else None
    if result and (found := result.settings.differences(settings)):
        raise CompositionError(
            f"{folder} holds a result with other settings ({'; '.join(found.values())}). "
            f"Give -o another folder, or remove its {RESULT_FILE}. No stored reply is lost."
        )
    return result


def _merge_plan(plan: EvalPlan, folder: Path) -> EvalPlan:
    """Add `plan` to the one stored in the folder, and warn if that replaces scores of a finished result."""
    result = _earlier_result(folder, plan.settings)
    if (folder / PLAN_FILE).is_file() and (earlier := read_plan(folder)).settings == plan.settings:
        plan = replace(plan, benchmarks=earlier.benchmarks | plan.benchmarks, samples=earlier.samples | plan.samples)
    for name, scored in result.benchmarks.items() if result else ():
        now = plan.benchmarks.get(name)
        if not now or now.origin.digest != scored.origin.digest or plan.samples[name] < scored.samples:
            logging.getLogger(__name__).warning(
                f"{name}: the scores that {folder / RESULT_FILE} has for {scored.origin.source} are replaced. "
                "Their replies stay, so the earlier command with --reuse brings them back."
            )
    write_stored(folder / PLAN_FILE, plan)
    return plan


def _write_result(plan: EvalPlan, sampler: GroupSampler, folder: Path) -> Result:
    """Grade `plan` together with the folder's other benchmarks."""
    with locked(folder / PLAN_FILE):
        sampler.client.store.refresh()
        result = grade(_merge_plan(plan, folder), sampler)
        if not any(outcome.graded for scored in result.benchmarks.values() for outcome in scored.outcomes):
            raise CompositionError(
                f"{sampler.client.store.folder} has no reply to these problems, so there is nothing to grade. "
                "Run `verl-compose eval` with --base-url, against a server whose context holds the prompts."
            )
        write_stored(folder / RESULT_FILE, result, {"summary": summary(result)})
    return result
