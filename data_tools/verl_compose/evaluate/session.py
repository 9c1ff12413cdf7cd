"""The steps of an evaluation on its output folder: plan, generate, and grade."""

import logging
from collections.abc import Sequence
from pathlib import Path

from verl_compose.evaluate.catalogue import PAPER_SUITE, default_samples
from verl_compose.evaluate.grading import grade
from verl_compose.evaluate.loading import Loading, load_benchmarks, resolve
from verl_compose.evaluate.plan import PLAN_FILE, REPLIES_FOLDER, EvalPlan, read_plan
from verl_compose.evaluate.result import RESULT_FILE, EvalSettings, Result, read_stored, write_stored
from verl_compose.evaluate.scores import summary
from verl_compose.llm.client import Client
from verl_compose.llm.connection import Connection
from verl_compose.progress import progress
from verl_composition.errors import CompositionError


def make_plan(
    folder: Path, settings: EvalSettings, names: Sequence[str], loading: Loading, samples: int | None, paper: bool
) -> EvalPlan:
    """Load the benchmarks, once it is sure that the settings are valid and would replace no finished result."""
    settings.sampling()
    if (folder / RESULT_FILE).is_file():
        found = read_stored(folder / RESULT_FILE, Result).settings.differences(settings)
        if found:
            raise CompositionError(
                f"{folder} holds a result with other settings ({'; '.join(found.values())}). "
                f"Give -o another folder, or remove its {RESULT_FILE}."
            )
    loaded = load_benchmarks(resolve(names or PAPER_SUITE), loading)
    return EvalPlan(settings, loaded, {name: samples or default_samples(name, paper=paper) for name in loaded})


def evaluate(plan: EvalPlan, client: Client, folder: Path) -> Result:
    """Carry out `plan`. The result also covers what `folder` evaluated before with the same settings."""
    whole = plan
    if (folder / PLAN_FILE).is_file() and (earlier := read_plan(folder)).settings == plan.settings:
        whole = EvalPlan(plan.settings, earlier.benchmarks | plan.benchmarks, earlier.samples | plan.samples)
    write_stored(folder / PLAN_FILE, whole)
    _generate(plan, client)
    return _conclude(whole, client, folder)


def regrade(folder: Path) -> Result:
    plan = read_plan(folder)
    connection = Connection(model=plan.settings.model, extra_body=plan.settings.extra_body)
    return _conclude(plan, connection.client(folder / REPLIES_FOLDER, offline=True), folder)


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


def _conclude(plan: EvalPlan, client: Client, folder: Path) -> Result:
    result = grade(plan, client)
    if not any(outcome.graded for scored in result.benchmarks.values() for outcome in scored.outcomes):
        raise CompositionError(
            f"{client.store.folder} has no reply to these problems, so there is nothing to grade. "
            "Run `verl-compose eval` with --base-url, against a server whose context holds the prompts."
        )
    write_stored(folder / RESULT_FILE, result, {"summary": summary(result)})
    return result
