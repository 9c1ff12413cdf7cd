"""Estimates from sampled answers, and intervals that resample problems.

An interval is the 95% percentile interval of a bootstrap over the problems. Chains with the same tail are resampled
together, since they share an answer. The difference between two models is paired: the bootstrap resamples its value on
each problem that both were asked. No interval covers the variation between training runs.
"""

import zlib
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from math import comb, fsum
from statistics import fmean

import numpy as np
from numpy.typing import NDArray

from verl_compose.intervals import CONFIDENCE, wilson

RESAMPLES = 10_000  # The size of the bootstrap behind each interval.
_RESAMPLES_PER_BATCH = 500  # How many are drawn at once, which bounds the memory.


def pass_at_k(samples: int, correct: int, k: int) -> float:
    """The chance that `k` of the samples, drawn without replacement, hold a right one: unbiased for pass@k."""
    return 1 - comb(samples - correct, k) / comb(samples, k)


def majority_vote(votes: Iterable[tuple[str, bool]]) -> float:
    """Whether the commonest answer is right, given (answer, right) pairs. A tie scores the mean of the tied."""
    groups: dict[str, list[bool]] = defaultdict(list)
    for answer, right in votes:
        groups[answer].append(right)
    if not groups:
        return 0.0
    most = max(map(len, groups.values()))
    return fmean(fmean(group) for group in groups.values() if len(group) == most)


@dataclass(frozen=True, eq=False)
class ScoreEstimate:
    """A mean over problems. `resample` returns that mean for each bootstrap sample of the problems."""

    value: float
    resample: Callable[[], NDArray[np.float64]]
    fixed_interval: tuple[float, float] | None = None

    @property
    def interval(self) -> tuple[float, float]:
        if self.fixed_interval:
            return self.fixed_interval
        low, high = np.quantile(self.resample(), [(1 - CONFIDENCE) / 2, (1 + CONFIDENCE) / 2])
        return float(low), float(high)


def estimate(scores: Iterable[tuple[str, float]], rng_name: str, *, share: bool = False) -> ScoreEstimate | None:
    """The mean of (cluster, score) pairs, resampling whole clusters. None if there are no scores.

    `rng_name` seeds the draws, so an interval repeats exactly and two benchmarks are resampled independently.
    `share` says that scores lie between 0 and 1.
    """
    clusters: dict[str, list[float]] = defaultdict(list)
    for cluster, score in scores:
        clusters[cluster].append(score)
    if not clusters:
        return None
    # Clusters have few distinct (sum, size) pairs. Drawing a count for each pair is equal to the bootstrap, and faster.
    found = Counter((fsum(group), len(group)) for group in clusters.values())
    kinds = np.array(sorted(found))
    counts = np.array([found[kind] for kind in sorted(found)])

    @cache
    def resample() -> NDArray[np.float64]:
        rng = np.random.default_rng(zlib.crc32(rng_name.encode(errors="replace")))
        batches = range(RESAMPLES // _RESAMPLES_PER_BATCH)
        totals = np.vstack(
            [rng.multinomial(len(clusters), counts / len(clusters), _RESAMPLES_PER_BATCH) @ kinds for _ in batches]
        )
        return totals[:, 0] / totals[:, 1]

    total, size = counts @ kinds
    if share and total in (0, size):
        # If all scores are 0, or all are 1, the bootstrap would give an interval of no width.
        return ScoreEstimate(float(total / size), resample, wilson(len(clusters) if total else 0, len(clusters)))
    return ScoreEstimate(float(total / size), resample)


def average(estimates: Sequence[ScoreEstimate]) -> ScoreEstimate:
    """The plain mean of several benchmarks' scores, each resampled within itself."""
    return ScoreEstimate(
        fmean(one.value for one in estimates), lambda: np.mean([one.resample() for one in estimates], 0)
    )
