"""Whether a group that has ended is trained on. Asking changes nothing, so it may be asked again after a resume."""

from dataclasses import dataclass

from verl_composition.sampling.outcomes import GroupOutcome, GroupRules, Rollout, judge, settle
from verl_composition.sampling.settings import StepSettings


@dataclass(frozen=True)
class GroupVerdict:
    first: Rollout | None
    """The first rollout that was stored, for its row."""
    rollouts: list[Rollout]
    """Those with a usable reward."""
    broken: int
    """How many have none."""
    outcome: GroupOutcome | None
    failed: bool
    keep: bool

    @property
    def pass_rate(self) -> float | None:
        return self.outcome.correct / self.outcome.total if self.outcome and not self.failed else None

    @property
    def unpaid(self) -> list[Rollout]:
        return [rollout for rollout in self.rollouts if rollout.withheld]


def verdict_on(stored: list[Rollout], lost_some: bool, settings: StepSettings, rules: GroupRules) -> GroupVerdict:
    rollouts = settle(stored, rules)
    broken = len(stored) - len(rollouts)
    outcome = judge(rollouts, settings, rules) if rollouts else None
    failed = lost_some or broken > 0 or not rollouts
    keep = outcome is not None and not failed and _passes(outcome, settings, rules)
    return GroupVerdict(stored[0] if stored else None, rollouts, broken, outcome, failed, keep)


def _passes(outcome: GroupOutcome, settings: StepSettings, rules: GroupRules) -> bool:
    if not settings.filters(rules.n) or settings.keeps(outcome.correct, outcome.total):
        return True
    # A raised `keep_above` drops groups with a right rollout too, so it asks for more than these have.
    return outcome.partly_paid and not settings.keep_above
