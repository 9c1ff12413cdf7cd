"""The filter: grades the rollouts of one prompt (a group), and decides whether the group is trained on.

A group whose rollouts are all right or all wrong has no advantage to learn from, so by default it is dropped. It is
kept if some of them solve more of the problem than others, or if we cannot tell that from the scores that differ.
"""

import math
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from typing import Any

from verl_composition.chains.record import record_of
from verl_composition.curriculum.outcome import GroupOutcome
from verl_composition.reward.grade import CorrectnessRule, Grade, as_number, score_before_shaping
from verl_composition.reward.scale import UNKNOWN
from verl_composition.sampling.settings import StepSettings
from verl_composition.sampling.watch import ListingWatch, SourceScales, listed_answers

SOURCE_KEY = "composition_source"
"""The key of `extra_info` under which a row that we drew names its source."""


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
    awaits_tool: bool = False
    """Its last turn calls a tool that never answered, because the agent reached its limit of turns or of tokens."""

    @property
    def score(self) -> float:
        """The reward before shaping."""
        return score_before_shaping(self.result, self.reward)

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
    scales: SourceScales = field(default_factory=SourceScales)
    listing: ListingWatch = field(default_factory=ListingWatch)

    def is_cut_off(self, rollout: Rollout) -> bool:
        room = min(self.response_length, self.context - rollout.prompt_length)
        return rollout.awaits_tool or (rollout.response_length >= room and rollout.last_token not in self.end_tokens)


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
    unlisted: int = 0
    """How many rollouts did not state every earlier answer, although the chain asks for them."""
    warnings: Collection[str] = ()

    @property
    def extra_info(self) -> dict[str, Any]:
        return self.first.extra_info if self.first else {}


def filter_group(
    stored: list[Rollout], is_incomplete: bool, settings: StepSettings, rules: GroupRules
) -> FilteredGroup:
    """Judge a group from its `stored` rollouts. No saved state changes, so it can be repeated after a resume."""
    rollouts = [one for one in stored if not one.is_broken]
    broken = len(stored) - len(rollouts)
    if not rollouts:
        return FilteredGroup(stored[0] if stored else None, broken=broken)

    if not rules.pay_cut_off:
        # A response that was cut off scores 0, or as the group's worst if that is less.
        lowest = {
            "score": min(0.0, *(one.score for one in rollouts)),
            "acc": min(0.0, *(as_number(one.result.get("acc")) or 0.0 for one in rollouts)),
        }
        rollouts = [_as_wrong(one, lowest) if rules.is_cut_off(one) else one for one in rollouts]

    first, rule, warnings = stored[0], settings.rule, []
    values = [rule.value(one.result, one.reward) or 0.0 for one in rollouts]
    if rule.follows_scale:
        source = str(first.extra_info.get(SOURCE_KEY, first.row.get("data_source")))
        warnings.append(rules.scales.observe(source, values))
        rule = rule.on(rules.scales[source])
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
    record = record_of(first.extra_info)
    outcome = GroupOutcome.from_grades(grades, record, rules.partial_credit)
    if rule.follows_scale and not outcome.mixed and rule.scale.sets_apart(values):
        outcome = replace(outcome, partly_paid=True)
    if _is_estimate(rule, values):
        # A seed must not be barred as mislabelled for an answer that was perhaps right.
        parts = outcome.parts and [{**part, "answers": {}} for part in outcome.parts]
        outcome = replace(outcome, wrong_answers={}, parts=parts)
    listed = listed_answers(grades, record)
    warnings.append(rules.listing.observe(listed))

    failed = is_incomplete or broken > 0
    keep = not settings.filters(rules.n) or settings.keeps(outcome.correct, outcome.total, outcome.partly_paid)
    said = tuple(filter(None, warnings))
    return FilteredGroup(first, rollouts, outcome, broken, failed, keep and not failed, listed.count(False), said)


def _is_estimate(rule: CorrectnessRule, values: list[float]) -> bool:
    """Whether the verdicts are in doubt. Those of an untried scorer are not, as long as it gives only 0, 1 or -1."""
    return rule.is_guess and not (rule.scale == UNKNOWN and set(values) <= {-1, 0, 1})


def _as_wrong(rollout: Rollout, lowest: dict[str, float]) -> Rollout:
    """The rollout with this `score` and `acc`. Shaping, such as a length penalty, stays in its reward."""
    deduction = rollout.score - lowest["score"]
    result = rollout.result | {key: value for key, value in lowest.items() if key in rollout.result}
    return replace(rollout, result=result, reward=rollout.reward - deduction, deduction=deduction)
