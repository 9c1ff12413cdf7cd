"""What a step counts, and what it tells the user: how far it is, why it cannot be completed, and what to change."""

import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from statistics import fmean

from verl_composition.reward.grade import as_number
from verl_composition.sampling.filter import FilteredGroup
from verl_composition.sampling.settings import StepSettings
from verl_composition.sampling.watch import LISTING_REMEDY

# A step blames the data's difficulty when one kind of dropped group, easy or hard, is this many times as common.
_CLEAR_MAJORITY = 2
# A step that finds the data too hard also names cut-offs or time-outs, if they hit this share of its rollouts.
_MANY_LOST = 0.25
# Likewise for rollouts that have no answer.
_MANY_UNANSWERED = 0.5


@dataclass
class StepCounts:
    """The counts of one step. `rollouts` and the fields after it count rollouts, and the others count groups."""

    step: int
    size: int
    submitted: int = 0
    kept: int = 0
    easy: int = 0
    hard: int = 0
    failed: int = 0
    rollouts: int = 0
    cut_off: int = 0
    timeouts: int = 0
    unlisted: int = 0
    broken: int = 0

    @property
    def failure_cause(self) -> str:
        if self.broken:
            return (
                f"The reward of {self.broken} rollouts was NaN, infinite or None: make the reward function return a "
                "finite number. Any other cause is in the log above, after 'Error in _run_prompt'."
            )
        return (
            "The reward function, the chat template or the rollout engine raised an error, which is in the log above, "
            "after 'Error in _run_prompt'."
        )

    @property
    def too_easy(self) -> bool:
        return self.easy >= _CLEAR_MAJORITY * self.hard

    def add(self, group: FilteredGroup, settings: StepSettings) -> None:
        self.broken += group.broken
        if group.failed or not (outcome := group.outcome):
            self.failed += 1
            return
        if group.keep:
            self.kept += 1
        elif outcome.pass_rate >= settings.keep_below:
            self.easy += 1
        else:
            self.hard += 1
        self.rollouts += outcome.total
        self.cut_off += outcome.cut_off
        self.timeouts += outcome.timeouts
        self.unlisted += group.unlisted


def reward_means(groups: Iterable[FilteredGroup]) -> dict[str, float]:
    """The mean of each number in the reward function's results. verl logs these only in validation."""
    values = defaultdict(list)
    for rollout in (rollout for group in groups for rollout in group.rollouts):
        values["reward"].append(rollout.reward)
        for key, cell in rollout.result.items():
            # `links` is only a denominator, and the groups' tally already logs `timeout`.
            if (value := as_number(cell)) is None or not math.isfinite(value) or key in ("links", "timeout"):
                continue
            if key not in ("link_acc", "wrong_link"):
                values[key if key == "no_answer" else f"reward/{key}"].append(value)
            elif rollout.result.get("links"):
                values[key].append(value)
    return {name: fmean(numbers) for name, numbers in values.items()}


def say(message: str) -> None:
    print(f"[composition] {message}", flush=True)


def progress(counts: StepCounts) -> str:
    return f"Step {counts.step} has kept {counts.kept} of {counts.size} groups from {counts.submitted} prompts"


def starved(counts: StepCounts, settings: StepSettings, means: dict[str, float], harder: str, easier: str) -> str:
    """Why the budget did not fill the batch. `harder` and `easier` tell the user how to get such prompts."""
    right = "all right" if settings.keep_below == 1 else f"at a pass rate of {settings.keep_below:g} or more"
    wrong = "all wrong" if settings.keep_above == 0 else f"at a pass rate of {settings.keep_above:g} or less"
    sentences = [f"{progress(counts)}: {counts.easy} were {right}, and {counts.hard} {wrong}."]
    if counts.too_easy:
        sentences.append(f"The data is too easy for this policy. {harder}.")
    elif counts.hard >= _CLEAR_MAJORITY * counts.easy:
        sentences += [f"The data is too hard for this policy. {easier}.", _other_cause(counts, means)]
    else:
        sentences.append(
            "Some prompts are too easy and the rest too hard, with few between. Raise actor_rollout_ref.rollout.n or "
            "its temperature, or let +composition=adaptive choose among the seeds of a bank."
        )
    if counts.failed:
        sentences.append(f"Another {counts.failed} groups failed, and count as neither. {counts.failure_cause}")
    return " ".join(filter(None, sentences))


def failing(counts: StepCounts, settings: StepSettings) -> str:
    return (
        f"Step {counts.step}: {counts.failed} of {counts.submitted} groups failed, more than composition.max_failed="
        f"{settings.max_failed:g} allows. This says nothing about the data's difficulty. {counts.failure_cause}"
    )


def stalled(counts: StepCounts, running: int, settings: StepSettings) -> str:
    return (
        f"{progress(counts)}, and no rollout of the {running} still running has ended for {settings.stall_timeout:g} "
        "seconds. A worker has probably died or a reward function hangs: look in the log above. "
        "If rollouts do take this long, raise composition.stall_timeout (0 waits for ever)."
    )


def _other_cause(counts: StepCounts, means: dict[str, float]) -> str:
    """What may have made the rollouts wrong, apart from difficulty."""
    if (share := counts.cut_off / counts.rollouts) >= _MANY_LOST:
        return f"{share:.0%} of the responses were cut off: raise data.max_response_length, or an agent's turn limit."
    if (share := counts.timeouts / counts.rollouts) >= _MANY_LOST:
        return f"The grader ran out of time on {share:.0%} of the responses: the reward workers may lack CPUs."
    if (share := counts.unlisted / counts.rollouts) >= _MANY_UNANSWERED:
        return f"{share:.0%} of the responses did not state every earlier answer readably. {LISTING_REMEDY}"
    if (share := means.get("no_answer", 0)) >= _MANY_UNANSWERED:
        return f"{share:.0%} of the responses had no \\boxed{{}} answer: check that the prompts ask for one."
    if means.get("reward", 0) > 0 and not counts.kept and not counts.easy:
        return (
            f"Yet the mean reward was {means['reward']:.3g}: if it is shaped, check composition.correct_metric and "
            "composition.correct_above."
        )
    return ""
