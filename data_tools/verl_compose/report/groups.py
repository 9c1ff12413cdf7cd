"""What the report takes from a run's group log: a few prompts, and the metrics if it has no other log."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from verl_composition.curriculum.metrics import GroupTally
from verl_composition.curriculum.outcome import GroupOutcome
from verl_composition.sampling.group_log import GROUP_SCHEMA
from verl_composition.sampling.run_folder import RunFolder

LoggedGroup = dict[str, Any]
"""A row of the log."""

_COUNTS = ("correct", "total", "cut_off", "tokens", "timeouts", "parts", "lucky")
# Example prompts are taken from this many of the latest steps.
_STEPS_FOR_EXAMPLES = 3


def example_groups(folder: RunFolder) -> list[LoggedGroup]:
    """Pick recent groups to show: one that was trained on, the deepest such one, one all right and one all wrong."""
    latest = list(folder.groups(GROUP_SCHEMA.names, last=_STEPS_FOR_EXAMPLES))
    groups = [group for _, logged in reversed(latest) for group in logged if group["prompt"]]
    trained = [group for group in groups if group["trained"]]
    chosen = [*trained[:1], max(trained, key=lambda group: group["depth"] or 0, default=None)]
    chosen += [next((one for one in groups if one["outcome"] == kind), None) for kind in ("solve_all", "solve_none")]
    return list({id(group): group for group in chosen if group}.values())


def group_metrics(folder: RunFolder) -> dict[int, dict[str, float]]:
    """Compute each step's metrics from the group log, under the names that the sampler logs them by."""
    steps, tally = {}, GroupTally()
    for step, groups in folder.groups((*_COUNTS, "depth", "source", "outcome", "trained")):
        for group in groups:
            tally.add(GroupOutcome(**{name: group[name] for name in _COUNTS}), group["depth"])
        kept = sum(group["trained"] for group in groups)
        metrics = tally.end_step(kept) | dict(_by_source(groups, kept))
        steps[step] = {f"composition/{name}": value for name, value in metrics.items()}
    return steps


def _by_source(groups: Sequence[LoggedGroup], kept: int) -> Iterator[tuple[str, float]]:
    sums: Mapping[str, Counter[str]] = defaultdict(Counter)
    for group in groups:
        if group["source"] is not None and group["outcome"] != "failed":
            rate = group["correct"] / group["total"]
            sums[group["source"]].update(prompts=1, trained=int(group["trained"]), rate=rate)
    for source, one in sums.items():
        yield f"source/{source}/prompts", one["prompts"]
        yield f"source/{source}/share", one["trained"] / max(kept, 1)
        yield f"source/{source}/pass_rate", one["rate"] / one["prompts"]
