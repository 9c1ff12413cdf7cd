"""From graded groups to figures. The group is the unit of every interval, since its rollouts share a prompt.

All intervals are at 95%, and benchmarks/forecast_coverage.py measures how often they hold the truth. The tokens of a
run are those of a kept group, times the groups that the run trains on. They leave out the prompts' tokens, validation
and surplus groups, and take the model to stay as it is today.
"""

from collections.abc import Sequence
from math import exp, log, sqrt
from statistics import correlation, fmean, pvariance, stdev

from verl_compose.forecast.result import DepthForecast, Figure
from verl_compose.intervals import Z_SCORE, wilson
from verl_compose.llm.groups import GradedGroup


def depth_forecast(
    depth: int, groups: Sequence[GradedGroup], tails_alone: Sequence[GradedGroup], kept_in_a_run: int
) -> DepthForecast:
    """`tails_alone` are the groups in which the tails of these chains were asked without the earlier problems."""
    outcomes = [group.outcome for group in groups]
    tokens = [group.outcome.tokens + group.uncounted_tokens for group in groups]
    size, mixed = outcomes[0].total, [outcome.mixed for outcome in outcomes]
    kept = tokens_for_a_kept_group(tokens, mixed)
    return DepthForecast(
        depth,
        len(groups),
        all_right=group_share([outcome.correct == size for outcome in outcomes]),
        mixed=group_share(mixed),
        all_wrong=group_share([outcome.correct == 0 for outcome in outcomes]),
        pass_rate=rollout_share([outcome.correct for outcome in outcomes], size),
        cut_off=rollout_share([outcome.cut_off for outcome in outcomes], size),
        skipping=skipping(tails_alone),
        response_tokens=_times(_mean(tokens), 1 / size),
        kept_group_tokens=kept,
        run_tokens=kept and _times(kept, kept_in_a_run),
        longest_prompt=max(group.prompt_tokens for group in groups),
        no_answer=rollout_share([_unanswered(group) for group in groups], size),
    )


def _unanswered(group: GradedGroup) -> int:
    return sum(not (one.correct or one.cut_off or one.timed_out or one.answered) for one in group.grades)


def skipping(tails_alone: Sequence[GradedGroup]) -> Figure | None:
    if not tails_alone:
        return None
    return rollout_share([group.outcome.correct for group in tails_alone], tails_alone[0].outcome.total)


def group_share(hits: Sequence[bool]) -> Figure:
    return Figure(fmean(hits), *wilson(sum(hits), len(hits)))


def rollout_share(hits: Sequence[int], size: int) -> Figure:
    """Wilson's interval at the effective sample size, which is smaller the more the rollouts of a group agree."""
    # Add an all-wrong and an all-right group, as a prior for rare prompts that a small sample easily misses.
    shares = [0.0, 1.0, *(count / size for count in hits)]
    middle = fmean(shares)
    effective_size = len(hits) * min(middle * (1 - middle) / pvariance(shares), size)
    value = fmean(hits) / size
    return Figure(value, *wilson(value * effective_size, effective_size))


def tokens_for_a_kept_group(tokens: Sequence[int], kept: Sequence[bool]) -> Figure | None:
    """Mean tokens divided by the share of kept groups. The two intervals are combined on a log scale (MOVER)."""
    cost, share = _mean(tokens), group_share(kept)
    if not (cost.value and share.value):
        return None
    rho = correlation(tokens, [*map(float, kept)]) if len(set(tokens)) > 1 and not all(kept) else 0.0

    def joint_factor(of_cost: float, of_share: float) -> float:
        one, other = log(of_cost), log(of_share)
        return exp(sqrt(max(one**2 + other**2 - 2 * rho * one * other, 0)))

    value = cost.value / share.value
    below = joint_factor(cost.value / cost.low, share.high / share.value)
    above = joint_factor(cost.high / cost.value, share.value / share.low)
    return Figure(value, value / below, value * above)


def _mean(values: Sequence[int]) -> Figure:
    """The mean, with an interval that is normal on a log scale, because lengths are skewed."""
    mean = fmean(values)
    relative_error = stdev(values) / mean / sqrt(len(values)) if mean and len(values) > 1 else 1.0
    return Figure(mean, mean / exp(Z_SCORE * relative_error), mean * exp(Z_SCORE * relative_error))


def _times(figure: Figure, factor: float) -> Figure:
    return Figure(figure.value * factor, figure.low * factor, figure.high * factor)
