"""The steps of `verl-compose eval` on its output folder: estimate, generate, and grade."""

import sys
import time
from collections.abc import Collection
from pathlib import Path

from verl_compose.cli.options.model import make_client
from verl_compose.cli.terminal import say, warn
from verl_compose.evaluate.grading import grade
from verl_compose.evaluate.plan import REPLIES_FOLDER, Plan, read_plan
from verl_compose.evaluate.result import RESULT_FILE, write_stored
from verl_compose.evaluate.scores import summary
from verl_compose.evaluate.tables import result_tables
from verl_compose.llm.client import Client
from verl_compose.progress import progress
from verl_composition.errors import CompositionError

_SECONDS_BETWEEN_LOG_LINES = 60


def show_estimate(plan: Plan, client: Client) -> None:
    for name, samples in plan.samples.items():
        say(f"{name}: {client.estimate(plan.requests(name), samples)}")


def generate(plan: Plan, client: Client) -> None:
    """Ask for every sample that the store lacks. All benchmarks share one queue, so none waits for another's tail."""
    total = sum(samples * len(plan.benchmarks[name].problems) for name, samples in plan.samples.items())
    wanted = (
        (request, index)
        for name, samples in plan.samples.items()
        for request in plan.requests(name)
        for index in range(samples)
    )
    logged = time.monotonic()
    for done, _ in enumerate(progress(client.run(lambda one: client.ask(*one), wanted), "Generating", total), 1):
        if not sys.stderr.isatty() and time.monotonic() - logged > _SECONDS_BETWEEN_LOG_LINES:
            logged = time.monotonic()
            warn(f"{done:,} of {total:,} samples")
    warn(str(client.usage))


def regrade(folder: Path) -> None:
    plan = read_plan(folder)
    model, extra_body = plan.settings.model, plan.settings.extra_body
    client = make_client(None, model, folder / REPLIES_FOLDER, extra_body=extra_body, offline=True)
    conclude(plan, client, folder, asked=plan.benchmarks)


def conclude(plan: Plan, client: Client, folder: Path, asked: Collection[str]) -> None:
    """Grade, write the result and show it. A reply that `asked` lacks is an error, once the rest is written."""
    result = grade(plan, client)
    if not any(outcome.graded for scored in result.benchmarks.values() for outcome in scored.outcomes):
        raise CompositionError(
            f"{client.store.folder} has no reply to these problems, so there is nothing to grade. "
            "Run `verl-compose eval` with --base-url, against a server whose context holds the prompts."
        )
    write_stored(folder / RESULT_FILE, result, {"summary": summary(result)})
    for table in result_tables(result):
        table.show()
    say(f"Wrote {folder / RESULT_FILE}")
    if incomplete := [name for name in asked if result.benchmarks[name].missing]:
        raise CompositionError(
            f"Some samples of {', '.join(incomplete)} have no reply. They are left out of the scores, not counted as "
            "wrong. Evaluate these into the same folder again, which asks only for what is missing."
        )
