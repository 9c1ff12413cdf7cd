"""From graded groups to figures. The group is the unit of every interval, since its rollouts share a prompt."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import exp, log, sqrt
from statistics import correlation, fmean, pvariance, stdev

from verl_compose.forecast.plan import PlannedGroup
from verl_compose.forecast.result import DepthForecast, Figure
from verl_compose.intervals import Z_SCORE, wilson


@dataclass(frozen=True)
class MeasuredGroup:
    planned: PlannedGroup
    correct: int
    total: int
    cut_off: int
    tokens: int
    prompt_tokens: int
    counted: bool = True
    """Whether the server counted the tokens. If not, they are guessed from the text."""

    @property
    def mixed(self) -> bool:
        return 0 < self.correct < self.total


def depth_forecast(depth: int, measured: Sequence[MeasuredGroup], kept_in_a_run: int) -> DepthForecast | None:
    """None if no group of that depth was measured."""
    own = [one for one in measured if one.planned.depth == depth]
    groups = [one for one in own if not one.planned.skips]
    if not groups:
        return None
    size, tokens, mixed = groups[0].total, [one.tokens for one in groups], [one.mixed for one in groups]
    kept = tokens_for_a_kept_group(tokens, mixed)
    return DepthForecast(
        depth,
        len(groups),
        all_right=group_share([one.correct == size for one in groups]),
        mixed=group_share(mixed),
        all_wrong=group_share([one.correct == 0 for one in groups]),
        pass_rate=rollout_share([one.correct for one in groups], size),
        cut_off=rollout_share([one.cut_off for one in groups], size),
        skipping=skipping(own),
        response_tokens=_times(_mean(tokens), 1 / size),
        kept_group_tokens=kept,
        run_tokens=kept and _times(kept, kept_in_a_run),
        longest_prompt=max(one.prompt_tokens for one in groups),
    )


def skipping(measured: Sequence[MeasuredGroup]) -> Figure | None:
    alone = [one for one in measured if one.planned.skips]
    return rollout_share([one.correct for one in alone], alone[0].total) if alone else None


def group_share(hits: Sequence[bool]) -> Figure:
    return Figure(fmean(hits), *wilson(sum(hits), len(hits)))


def rollout_share(hits: Sequence[int], size: int) -> Figure:
    """Wilson's interval for as many independent rollouts as the groups are worth: from one each, to all of them."""
    # Two imagined groups stand for rare prompts on which all rollouts agree, and which a sample easily misses.
    shares = [0.0, 1.0, *(count / size for count in hits)]
    middle = fmean(shares)
    worth = len(hits) * min(middle * (1 - middle) / pvariance(shares), size)
    value = fmean(hits) / size
    return Figure(value, *wilson(value * worth, worth))


def tokens_for_a_kept_group(tokens: Sequence[int], kept: Sequence[bool]) -> Figure | None:
    """A mean over a share. Their two intervals are joined on a log scale, with their correlation."""
    cost, share = _mean(tokens), group_share(kept)
    if not (cost.value and share.value):
        return None
    together = correlation(tokens, [*map(float, kept)]) if len(set(tokens)) > 1 and not all(kept) else 0.0

    def reach(of_cost: float, of_share: float) -> float:
        one, other = log(of_cost), log(of_share)
        return exp(sqrt(max(one**2 + other**2 - 2 * together * one * other, 0)))

    value = cost.value / share.value
    below = reach(cost.value / cost.low, share.high / share.value)
    above = reach(cost.high / cost.value, share.value / share.low)
    return Figure(value, value / below, value * above)


def _mean(values: Sequence[int]) -> Figure:
    """On a log scale, as lengths have a long tail."""
    mean = fmean(values)
    relative_error = stdev(values) / mean / sqrt(len(values)) if mean and len(values) > 1 else 1.0
    return Figure(mean, mean / exp(Z_SCORE * relative_error), mean * exp(Z_SCORE * relative_error))


def _times(figure: Figure, factor: float) -> Figure:
    return Figure(figure.value * factor, figure.low * factor, figure.high * factor)
