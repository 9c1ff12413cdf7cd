"""The filter: grades the rollouts of one prompt (a group), and decides whether the group is trained on.

A group whose rollouts are all right or all wrong has no advantage to learn from, so by default it is dropped.
"""

import math
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from typing import Any

from verl_composition.chains.record import record_of
from verl_composition.curriculum.outcome import GroupOutcome
from verl_composition.reward.grade import CorrectnessRule, Grade, as_number
from verl_composition.sampling.settings import StepSettings


@dataclass
class Rollout:
    """One rollout as the trainer stored it. A rollout with several outputs has the reward of its last."""

    extra_info: dict[str, Any]
    """The `extra_info` of the prompt's row."""
    result: dict[str, Any]
    """What the reward function returned."""
    reward: float
    """What is trained on, after any shaping by the reward manager."""
    tokens: int
    """How many were generated, in all outputs."""
    prompt_length: int
    response_length: int
    last_token: int | None = None
    keys: tuple[str, ...] = ()
    """The keys of its outputs in the trainer's queue."""
    deduction: float = 0.0
    """What the filter took off its reward because it was cut off."""
    row: dict[str, Any] = field(default_factory=dict)
    """The row's `raw_prompt`, `data_source` and `reward_model`, for the log. Only a group's first rollout has them."""

    @property
    def score(self) -> float:
        """The reward before shaping."""
        score = as_number(self.result.get("score"))
        return self.reward if score is None else score

    @property
    def is_broken(self) -> bool:
        """Whether the reward function returned NaN, an infinity or None."""
        numbers = [as_number(self.result.get(key)) or 0.0 for key in ("score", "acc")]
        return self.result.get("score", 0) is None or not all(map(math.isfinite, (self.reward, *numbers)))


@dataclass(frozen=True)
class GroupRules:
    """How the run generates and pays the `n` rollouts of a group."""

    n: int
    response_length: int
    context: float = math.inf
    """The combined length of prompt and response at which the engine stops."""
    end_tokens: Collection[int] = ()
    pay_cut_off: bool = False
    """Whether a response that was cut off keeps what the reward function gave it."""
    partial_credit: float = 0.0

    def is_cut_off(self, rollout: Rollout) -> bool:
        room = min(self.response_length, self.context - rollout.prompt_length)
        return rollout.response_length >= room and rollout.last_token not in self.end_tokens


@dataclass(frozen=True)
class FilteredGroup:
    """A group that has ended, and the filter's decision on it."""

    first: Rollout | None = None
    """The first rollout that was stored, which carries the prompt's row."""
    rollouts: Collection[Rollout] = ()
    """The rollouts that have a usable reward."""
    outcome: GroupOutcome | None = None
    """What those rollouts showed. None if there are none."""
    broken: int = 0
    """How many stored rollouts have no usable reward."""
    failed: bool = True
    """Whether any rollout is missing or broken. Such a group is never trained on."""
    keep: bool = False

    @property
    def extra_info(self) -> dict[str, Any]:
        return self.first.extra_info if self.first else {}


def filter_group(
    stored: list[Rollout], is_incomplete: bool, settings: StepSettings, rules: GroupRules
) -> FilteredGroup:
    """Judge a group from its `stored` rollouts. This has no side effect, so it can be repeated after a resume."""
    rollouts = [one for one in stored if not one.is_broken]
    broken = len(stored) - len(rollouts)
    if not rollouts:
        return FilteredGroup(stored[0] if stored else None, broken=broken)

    if not rules.pay_cut_off:
        # A response that was cut off scores 0, or as the group's worst if that is less.
        lowest = min(0.0, *(one.score for one in rollouts))
        rollouts = [_with_score(one, lowest) if rules.is_cut_off(one) else one for one in rollouts]

    rule = CorrectnessRule(settings.correct_metric, settings.correct_above)
    grades = [
        Grade.from_result(
            one.result,
            rule,
            reward=one.reward,
            tokens=one.tokens,
            cut_off=rules.is_cut_off(one),
            pay_cut_off=rules.pay_cut_off,
        )
        for one in rollouts
    ]
    outcome = GroupOutcome.from_grades(grades, record_of(stored[0].extra_info), rules.partial_credit)

    failed = is_incomplete or broken > 0
    keep = not settings.filters(rules.n) or settings.keeps(outcome.correct, outcome.total)
    # Unequal partial credit gives an all-wrong group an advantage, unless the user asked for a higher pass rate.
    keep = keep or (outcome.partly_paid and not settings.keep_above)
    return FilteredGroup(stored[0], rollouts, outcome, broken, failed, keep and not failed)


def _with_score(rollout: Rollout, score: float) -> Rollout:
    """The rollout as a wrong one with this score. Shaping, such as a length penalty, stays in its reward."""
    deduction = rollout.score - score
    result = rollout.result | {key: value for key, value in (("score", score), ("acc", 0.0)) if key in rollout.result}
    return replace(rollout, result=result, reward=rollout.reward - deduction, deduction=deduction)
