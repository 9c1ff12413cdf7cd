"""From the rollouts of a group to its outcome, and from a step's rollouts to the means of their reward's keys."""

from collections import Counter
from dataclasses import dataclass
from numbers import Real
from typing import Any, Protocol

import numpy as np

from verl_composition.errors import CompositionError
from verl_composition.sampling.settings import StepSettings

_LINK_KEYS = ("link_acc", "wrong_link")
# Logged under other names, or only a denominator.
_NOT_LOGGED = ("links", "timeout")


class RolloutConfig(Protocol):
    """How a group is sampled. verl's `actor_rollout_ref.rollout` is one."""

    n: int
    response_length: int
    max_model_len: int | None


@dataclass
class Rollout:
    """What the queue holds on one rollout. One with several outputs has the reward of its last."""

    extra_info: dict[str, Any]
    """Of the row."""
    result: dict[str, Any]
    """What the reward function returned."""
    reward: float
    """What is trained on, after any shaping by the reward manager."""
    tokens: int
    """Generated, in all outputs."""
    prompt_length: int
    response_length: int


@dataclass(frozen=True)
class GroupOutcome:
    """Counts of rollouts. Those that failed are in none of them."""

    extra_info: dict[str, Any]
    correct: int
    total: int
    cut_off: int
    """Wrong, and at the length limit."""
    timeouts: int
    """Wrong because the grader ran out of time, and not cut off."""
    tokens: int


def judge(rollouts: list[Rollout], settings: StepSettings, limits: RolloutConfig) -> GroupOutcome:
    wrong = [one for one in rollouts if not correctness(one, settings.correct_metric) > settings.correct_above]
    complete = [one for one in wrong if not _at_limit(one, limits)]
    return GroupOutcome(
        extra_info=rollouts[0].extra_info,
        correct=len(rollouts) - len(wrong),
        total=len(rollouts),
        cut_off=len(wrong) - len(complete),
        timeouts=sum(bool(_number(one.result.get("timeout"))) for one in complete),
        tokens=sum(one.tokens for one in rollouts),
    )


def correctness(rollout: Rollout, metric: str) -> float:
    if metric == "reward":
        return rollout.reward
    for key in ("acc", "score") if metric == "auto" else (metric,):
        if (value := _number(rollout.result.get(key))) is not None:
            return value
    if metric == "auto":
        return rollout.reward
    numeric = [key for key, value in rollout.result.items() if _number(value) is not None]
    raise CompositionError(
        f"composition.correct_metric={metric}, but the reward function returned no number under that key. "
        f"Return one for every row, or choose among {', '.join([*numeric, 'reward'])}."
    )


class RewardMeans:
    """verl logs the keys of a reward's result only in validation. These are their means over training rollouts."""

    def __init__(self) -> None:
        self._sums: dict[str, float] = {}
        self._counts: Counter[str] = Counter()

    def add(self, rollout: Rollout) -> None:
        self._add("reward", rollout.reward)
        for key, cell in rollout.result.items():
            if (value := _number(cell)) is None or key in _NOT_LOGGED:
                continue
            if key in _LINK_KEYS:
                if rollout.result.get("links"):
                    self._add(key, value)
            else:
                self._add(key if key == "no_answer" else f"reward/{key}", value)

    def metrics(self) -> dict[str, float]:
        return {name: total / self._counts[name] for name, total in self._sums.items()}

    def _add(self, name: str, value: float) -> None:
        self._sums[name] = self._sums.get(name, 0.0) + value
        self._counts[name] += 1


def _at_limit(rollout: Rollout, limits: RolloutConfig) -> bool:
    if rollout.response_length >= limits.response_length:
        return True
    return 0 < (limits.max_model_len or 0) <= rollout.prompt_length + rollout.response_length


def _number(value: Any) -> float | None:
    """A Python, numpy or torch scalar as a float, and None for anything else."""
    if hasattr(value, "item") and np.ndim(value) == 0:
        value = value.item()
    return float(value) if isinstance(value, Real) else None
