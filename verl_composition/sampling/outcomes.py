"""From the rollouts of a group to its outcome, and from a step's rollouts to the means of their reward's keys."""

import math
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Any

import numpy as np

from verl_composition.chains.record import record_of
from verl_composition.curriculum.outcome import PartCounts
from verl_composition.errors import CompositionError
from verl_composition.sampling.parts import count_verdicts
from verl_composition.sampling.settings import StepSettings

_LINK_KEYS = ("link_acc", "wrong_link")
# Logged under other names, or only a denominator.
_NOT_LOGGED = ("links", "timeout")


@dataclass(frozen=True)
class GroupRules:
    """How the run samples and pays a group."""

    n: int
    response_length: int
    context: float = math.inf
    """The length of prompt and response at which the engine stops."""
    end_tokens: Collection[int] = ()
    pays_cut_off: bool = False
    """Whether a response that was cut off keeps what the reward function gave it."""
    partial_credit: float = 0.0

    def cut_off(self, rollout: "Rollout") -> bool:
        room = min(self.response_length, self.context - rollout.prompt_length)
        return rollout.response_length >= room and rollout.last_token not in self.end_tokens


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
    last_token: int | None = None
    keys: tuple[str, ...] = ()
    """Of its outputs, in the queue."""
    withheld: float = 0.0
    """What was taken from its reward because it was cut off."""
    row: dict[str, Any] = field(default_factory=dict)
    """For the log: the row's `raw_prompt`, `data_source` and `reward_model`, with a group's first rollout only."""

    @property
    def score(self) -> float:
        """The reward before shaping."""
        score = _number(self.result.get("score"))
        return self.reward if score is None else score

    @property
    def is_broken(self) -> bool:
        """The reward function returned NaN, an infinity or None."""
        verdicts = [_number(self.result.get(key)) or 0.0 for key in ("score", "acc")]
        return self.result.get("score", 0) is None or not all(map(math.isfinite, (self.reward, *verdicts)))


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
    partly_paid: bool = False
    """No rollout is right, but partial credit pays some more than others."""
    parts: list[PartCounts] | None = None
    """As `Curriculum.observe` takes them. None unless the reward gave a verdict for each problem of a chain."""
    lucky: int = 0
    """With a right tail after a wrong step."""
    wrong_answers: Counter[str] = field(default_factory=Counter)
    """Final answers, where the reward names them as `pred`."""


def settle(rollouts: list[Rollout], rules: GroupRules) -> list[Rollout]:
    """The rollouts with a usable reward. One that was cut off scores 0, or as the group's worst if that is less."""
    usable = [one for one in rollouts if not one.is_broken]
    if rules.pays_cut_off:
        return usable
    lowest = min([0.0, *(one.score for one in usable)])
    return [_unpaid(one, lowest) if rules.cut_off(one) else one for one in usable]


def judge(rollouts: list[Rollout], settings: StepSettings, rules: GroupRules) -> GroupOutcome:
    wrong = [
        one
        for one in rollouts
        if not correctness(one, settings.correct_metric) > settings.correct_above
        or (rules.cut_off(one) and not rules.pays_cut_off)
    ]
    complete = [one for one in wrong if not rules.cut_off(one)]
    record = record_of(rollouts[0].extra_info)
    # One that was cut off or not graded says nothing of the problems.
    graded = [one.result for one in rollouts if not rules.cut_off(one) and not _number(one.result.get("timeout"))]
    parts, lucky = count_verdicts(record, graded) if record else (None, 0)
    has_credit = record is not None and bool(rules.partial_credit or record.partial_credit)
    return GroupOutcome(
        extra_info=rollouts[0].extra_info,
        correct=len(rollouts) - len(wrong),
        total=len(rollouts),
        cut_off=len(wrong) - len(complete),
        timeouts=sum(bool(_number(one.result.get("timeout"))) for one in complete),
        tokens=sum(one.tokens for one in rollouts),
        partly_paid=has_credit and len(wrong) == len(rollouts) and len({one.score for one in rollouts}) > 1,
        parts=parts,
        lucky=lucky,
        wrong_answers=Counter(str(pred) for one in complete if (pred := one.result.get("pred")) is not None),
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
            if (value := _number(cell)) is None or not math.isfinite(value) or key in _NOT_LOGGED:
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


def _unpaid(rollout: Rollout, score: float) -> Rollout:
    """Shaping, such as a penalty for length, stays."""
    withheld = rollout.score - score
    result = rollout.result | {key: value for key, value in (("score", score), ("acc", 0.0)) if key in rollout.result}
    return replace(rollout, result=result, reward=rollout.reward - withheld, withheld=withheld)


def _number(value: Any) -> float | None:
    """A Python, numpy or torch scalar as a float, and None for anything else."""
    if hasattr(value, "item") and np.ndim(value) == 0:
        value = value.item()
    return float(value) if isinstance(value, Real) else None
