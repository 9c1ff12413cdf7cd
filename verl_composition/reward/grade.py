"""The grade of one response, and the one rule that decides whether a response is correct."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Any, NamedTuple

import orjson

from verl_composition.errors import CompositionError
from verl_composition.reward.scale import BINARY, Scale


@dataclass(frozen=True)
class CorrectnessRule:
    """A response is correct if a number in the reward function's result is greater than a threshold."""

    metric: str = "auto"
    """`composition.correct_metric`: a key of the result, `auto` for `acc` or else `score`, or `reward`."""
    above: float | None = None
    """`composition.correct_above`."""
    scale: Scale = BINARY
    """That of the row's scorer. It gives the threshold unless the user has set either of the above."""

    @property
    def follows_scale(self) -> bool:
        return self.metric == "auto" and self.above is None

    @property
    def is_guess(self) -> bool:
        """Whether nobody knows which values mean a right answer, so that `is_correct` is only an estimate."""
        return self.follows_scale and not self.scale.is_known

    @property
    def threshold(self) -> float:
        if self.above is not None:
            return self.above
        return (self.scale if self.follows_scale else BINARY).above

    def on(self, scale: Scale) -> "CorrectnessRule":
        return replace(self, scale=scale)

    def value(self, result: Mapping[str, Any], reward: float | None = None) -> float | None:
        """`reward` is what verl trains on, after any length penalty. Until it is known, the score is used."""
        if self.metric == "reward":
            candidates = [reward, result.get("score")]
        else:
            candidates = [result.get(self.metric), result.get("acc"), result.get("score"), reward]
        return next((value for value in map(as_number, candidates) if value is not None), None)

    def is_correct(self, result: Mapping[str, Any], reward: float | None = None) -> bool:
        return (value := self.value(result, reward)) is not None and value > self.threshold

    def __str__(self) -> str:
        if self.follows_scale:
            return str(self.scale)
        return f"{'acc (or else score)' if self.metric == 'auto' else self.metric} > {self.threshold:g}"

    def require_metric(self, result: Mapping[str, Any]) -> None:
        """Raise if the user named a key under which this result has no number."""
        if self.metric in ("auto", "reward") or as_number(result.get(self.metric)) is not None:
            return
        numeric = [key for key, value in result.items() if as_number(value) is not None]
        raise CompositionError(
            f"composition.correct_metric={self.metric}, but the reward function returned no number under that key. "
            f"Return one for every row, or choose among {', '.join([*numeric, 'reward'])}."
        )


DEFAULT_RULE = CorrectnessRule()


class PartGrade(NamedTuple):
    """The verdict on one problem of a chain."""

    right: bool | None = None
    """None if the response says nothing about the problem, or if the comparison timed out."""
    answer: str | None = None
    """The response's answer, if it could be read. A `Grade` keeps only a wrong one, as its vote key."""


@dataclass(frozen=True)
class Grade:
    """Everything that is known about one response."""

    correct: bool
    score: float = 0.0
    """On the scorer's own scale, with any partial credit, and before any length penalty."""
    vote: str | None = None
    """A key that equal answers share. It is empty if there is no answer, and None if the scorer names no answers."""
    parts: tuple[PartGrade, ...] = ()
    """A verdict for each problem of a chain, in the order of the prompt. Empty for any other row."""
    timed_out: bool = False
    """A comparison with the gold ran out of time or memory, so the response may have been right."""
    cut_off: bool = False
    """Generation stopped at the length limit, or an agent was stopped while it waited for a tool."""
    tokens: int = 0
    answered: bool = True
    """False if no final answer was found."""
    link_acc: float | None = None
    """The share of a chain's intermediate values that the response states correctly. None if the row has none."""
    result: Mapping[str, Any] = field(default_factory=dict, repr=False, compare=False)
    """The reward function's result, with every key that it returned."""

    @classmethod
    def from_result(
        cls,
        result: Mapping[str, Any],
        rule: CorrectnessRule = DEFAULT_RULE,
        *,
        reward: float | None = None,
        tokens: int = 0,
        cut_off: bool = False,
        pay_cut_off: bool = False,
    ) -> "Grade":
        """Read the result of any reward function. `reward` is what verl trains on, after any length penalty.

        A response that was cut off is wrong and scores at most 0, unless `pay_cut_off` is set.
        """
        rule.require_metric(result)
        score = score_before_shaping(result, reward or 0.0)
        unpaid = cut_off and not pay_cut_off
        return cls(
            correct=rule.is_correct(result, reward) and not unpaid,
            score=min(score, 0.0) if unpaid else score,
            vote=None if result.get("pred") is None else str(result["pred"]),
            parts=_read_parts(result.get("parts")),
            timed_out=bool(as_number(result.get("timeout"))),
            cut_off=cut_off,
            tokens=tokens,
            answered=not as_number(result.get("no_answer")),
            link_acc=as_number(result.get("link_acc")) if as_number(result.get("links")) else None,
            result=result,
        )


def as_number(value: Any) -> float | None:
    """A Python, numpy or torch scalar as a float, and None for anything else."""
    if getattr(value, "ndim", None) == 0:
        value = value.item()
    return float(value) if isinstance(value, Real) else None


def score_before_shaping(result: Mapping[str, Any], reward: float) -> float:
    """What the reward function gave. verl's reward managers store a bare number under `acc`, and no `score`."""
    scores = (as_number(result.get(key)) for key in ("score", "acc"))
    return next((score for score in scores if score is not None), reward)


def finite_score(result: Mapping[str, Any]) -> float | None:
    """A result's `score`, or None if it is missing, NaN or infinite."""
    score = as_number(result.get("score"))
    return score if score is not None and math.isfinite(score) else None


def _read_parts(text: Any) -> tuple[PartGrade, ...]:
    """Empty for a row that is not a chain, and if a user's reward means something else by its key `parts`."""
    if not isinstance(text, str) or not text:
        return ()
    try:
        return tuple(PartGrade(right, answer and str(answer)) for right, answer in orjson.loads(str(text)))
    except (TypeError, ValueError):
        return ()
