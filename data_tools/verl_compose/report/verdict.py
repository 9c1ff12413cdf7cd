"""Compares runs with a baseline at equal generated tokens. docs/guide.md says how to read the result.

The runs are compared at the last validation of the one that ends first. Another run's score on each problem is
interpolated between its validations before and after that point. The runs of one arm are averaged problem by problem.

The interval is Student's 95% interval for the mean difference over the problems that all validations share, widened by
what the interpolation may be off. It covers the choice of problems and the sampling of answers, but not the luck of
training, even with several runs in an arm. Each validation set has its own interval, with no correction for their
number. A log that has only mean accuracies, such as plain verl's, gives a difference with no interval.

benchmarks/verdict_coverage.py measures how often the interval holds the truth.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import Literal, NamedTuple

import numpy as np

from verl_compose.intervals import paired_margin
from verl_compose.report.arms import Arm, arms_of, differing_methods
from verl_compose.report.runs import TrainingRun

# A validation is far from the point of comparison if they are apart by more than this share of that point's tokens.
_FAR = 0.25
_ROUNDING = 1e-9

Outcome = Literal["better", "worse", "cannot_be_told_apart", "no_interval"]


@dataclass(frozen=True)
class Side:
    """An arm's figures on one validation set."""

    name: str
    accuracy: float
    """At the tokens of the comparison."""
    accuracy_by_run: list[float]
    best: float
    tokens_to_baseline_best: int | None
    """The tokens at the first validation that was as good as the baseline's best, or None if none was."""
    curve: list[tuple[int, float]]
    """Tokens and accuracy."""


@dataclass(frozen=True)
class SetVerdict:
    source: str
    outcome: Outcome
    tokens: int
    difference: float
    interval: tuple[float, float] | None
    """None unless both arms kept each problem's result, for two problems or more."""
    problems: int | None
    baseline: Side
    run: Side
    best_is_within_noise: bool
    """Whether the run missed the baseline's best by less than the interval's margin."""


@dataclass
class Comparison:
    arms: list[Arm]
    verdicts: list[SetVerdict] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


class _NotComparable(Exception):
    """The message completes a sentence that says why."""


class _Validations(NamedTuple):
    tokens: np.ndarray
    scores: np.ndarray
    """A row for each validation, and a column for each problem."""

    def at(self, tokens: int) -> tuple[np.ndarray, float]:
        """Each problem's score, interpolated between two validations, and how far off the mean of those may be."""
        after = int(np.searchsorted(self.tokens, tokens))
        if self.tokens[after] == tokens:
            return self.scores[after], 0.0
        start, end = self.tokens[after - 1 : after + 1]
        way, rise = (tokens - start) / (end - start), self.scores[after] - self.scores[after - 1]
        if min(tokens - start, end - tokens) > _FAR * tokens:  # The truth may be anywhere between the two.
            error = max(way, 1 - way) * abs(rise.mean())
        else:  # Allow for any parabola that does not turn. The interval already covers the noise in the rise.
            error = way * (1 - way) * max(abs(rise.mean()) - rise.std() / np.sqrt(len(rise)), 0)
        return self.scores[after - 1] + way * rise, float(error)


def compare(runs: Sequence[TrainingRun]) -> Comparison:
    """Compare every arm with the first, on each validation set."""
    comparison = Comparison(arms_of(runs))
    for arm in comparison.arms:
        if len(arm.runs) > 1:
            comparison.notes.append(f"{arm.name} is the mean of {len(arm.runs)} runs.")
            if keys := differing_methods([run for run in arm.runs if run.settings]):
                comparison.notes.append(f"The runs of {arm.name} differ in more than their seeds: {', '.join(keys)}.")
    for arm in comparison.arms[1:]:
        baseline = comparison.arms[0]
        sources = sorted({source for run in (*baseline.runs, *arm.runs) for source in run.accuracies})
        if not sources:
            comparison.notes.append(f"{arm.name} is not compared with {baseline.name}: neither logged a validation.")
        for source in sources:
            try:
                comparison.verdicts.append(_verdict(baseline, arm, source, comparison.notes))
            except _NotComparable as reason:
                comparison.notes.append(f"{arm.name} is not compared with {baseline.name} on {source}: {reason}.")
    comparison.notes = list(dict.fromkeys(comparison.notes))
    return comparison


def _verdict(baseline: Arm, arm: Arm, source: str, notes: list[str]) -> SetVerdict:
    runs, split = [*baseline.runs, *arm.runs], len(baseline.runs)
    problems = _shared_problems(runs, source, notes)
    curves = [_curve(run, source, problems) for run in runs]
    # The most tokens that every run has been validated at or beyond. Nothing is extrapolated.
    tokens = int(min(curve.tokens[-1] for curve in curves))
    if not tokens or tokens < max(curve.tokens[0] for curve in curves):
        raise _NotComparable("their validations after training began cover no common number of tokens")
    if tokens < (1 - _FAR) * max(curve.tokens[-1] for curve in curves):
        shortest = next(run for run, curve in zip(runs, curves, strict=True) if curve.tokens[-1] == tokens)
        notes.append(f"The comparison is made at the last validation of {shortest.name}, which stopped earliest.")

    scores, errors = zip(*(curve.at(tokens) for curve in curves), strict=True)
    differences = np.mean(scores[split:], axis=0) - np.mean(scores[:split], axis=0)
    difference, margin, interval = float(differences.mean()), 0.0, None
    if len(problems) > 1:
        tries = [fmean(one.total for one in run.results[source][max(run.results[source])].values()) for run in runs]
        margin = paired_margin(differences.tolist(), min(sum(tries[:split]), sum(tries[split:])))
        reach = margin + fmean(errors[:split]) + fmean(errors[split:])
        interval = max(difference - reach, -1.0), min(difference + reach, 1.0)

    target = max(accuracy for _, accuracy in _mean_curve(curves[:split]))
    first = _side(baseline.name, curves[:split], scores[:split], target)
    second = _side(arm.name, curves[split:], scores[split:], target)
    is_close = second.tokens_to_baseline_best is None and target - second.best < margin
    outcome: Outcome = "no_interval"
    if interval:
        outcome = "better" if interval[0] > 0 else "worse" if interval[1] < 0 else "cannot_be_told_apart"
    return SetVerdict(source, outcome, tokens, difference, interval, len(problems) or None, first, second, is_close)


def _shared_problems(runs: Sequence[TrainingRun], source: str, notes: list[str]) -> list[str]:
    """The problems that have a result in every validation. Empty if a run kept only its mean accuracy."""
    for run in runs:
        if source not in run.accuracies:
            raise _NotComparable(f"{run.name} logged no accuracy for it")
    if not all(source in run.results for run in runs):
        return []
    found = [set(results) for run in runs for results in run.results[source].values()]
    shared, seen = set.intersection(*found), set.union(*found)
    if not shared:
        raise _NotComparable("their validations have no problem in common. Validate both on the same file")
    if shared != seen:
        notes.append(
            f"{len(seen - shared):,} of the {len(seen):,} problems of {source} are left out, because some validation "
            "lacks them."
        )
    return sorted(shared)


def _curve(run: TrainingRun, source: str, problems: Sequence[str]) -> _Validations:
    def rows() -> Iterator[tuple[int, list[float]]]:
        if problems:
            for step, results in run.results[source].items():
                yield step, [results[key].correct / results[key].total for key in problems]
        else:
            yield from ((step, [accuracy]) for step, accuracy in run.accuracies[source].items())

    points = dict(sorted((int(run.tokens[step]), row) for step, row in rows() if step in run.tokens))
    if not points:
        raise _NotComparable(f"the log of {run.name} does not say how many tokens it had generated")
    return _Validations(np.array(list(points)), np.array(list(points.values())))


def _mean_curve(curves: Sequence[_Validations]) -> list[tuple[int, float]]:
    """The mean accuracy of an arm's runs wherever one was validated, as far as they all go."""
    start, end = max(curve.tokens[0] for curve in curves), min(curve.tokens[-1] for curve in curves)
    grid = sorted({int(tokens) for curve in curves for tokens in curve.tokens if start <= tokens <= end})
    means = np.mean([np.interp(grid, curve.tokens, curve.scores.mean(axis=1)) for curve in curves], axis=0)
    return list(zip(grid, means.tolist(), strict=True))


def _side(name: str, curves: Sequence[_Validations], scores: Sequence[np.ndarray], target: float) -> Side:
    curve, by_run = _mean_curve(curves), [float(one.mean()) for one in scores]
    reached = next((tokens for tokens, accuracy in curve if accuracy >= target - _ROUNDING), None)
    return Side(name, fmean(by_run), by_run, max(accuracy for _, accuracy in curve), reached, curve)
