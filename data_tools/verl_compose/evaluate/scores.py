"""A result's scores, and the paired differences between two results."""

from collections.abc import Iterable, Mapping
from statistics import fmean
from typing import Any

from verl_compose.evaluate.catalogue import PAPER_AVERAGES
from verl_compose.evaluate.result import BenchmarkResult, ProblemResult, Result
from verl_compose.evaluate.statistics import ScoreEstimate, average, estimate, pass_at_k

MEASURES = ("avg", "pass", "majority", "cut_off", "no_answer", "link_acc")
MEASURES_BY_DEPTH = ("avg", "last_answer", "all_answers", "link_acc")


def _measures(one: ProblemResult, k: int) -> dict[str, float | None]:
    """Every measure of one problem, or None where it does not apply."""
    return {
        "avg": one.accuracy,
        "pass": pass_at_k(one.graded, one.correct, k) if one.graded >= k else None,
        "majority": one.majority,
        "cut_off": one.cut_off / one.graded,
        "no_answer": one.no_answer / one.graded,
        "link_acc": one.link_acc,
        "last_answer": one.accuracy if one.last_correct is None else one.last_correct / one.graded,
        # A chain whose prompt asks only for the final answer has no verdict on the others.
        "all_answers": None if one.depth > 1 and one.last_correct is None else one.accuracy,
    }


def score(scored: BenchmarkResult, measure: str = "avg", depth: int | None = None, k: int = 0) -> ScoreEstimate | None:
    """The mean of `measure` over the problems that have a reply, or those of one depth. `k` defaults to all samples."""
    outcomes = (one for one in scored.outcomes if one.graded and depth in (None, one.depth))
    pairs = ((one.cluster, _measures(one, k or scored.samples)[measure]) for one in outcomes)
    return estimate(((cluster, value) for cluster, value in pairs if value is not None), scored.origin.name, share=True)


def mean_tokens(scored: BenchmarkResult) -> float | None:
    """The mean length of a response, if the server reported any."""
    lengths = [outcome.mean_tokens for outcome in scored.outcomes if outcome.mean_tokens is not None]
    return fmean(lengths) if lengths else None


def composed_depths(scored: BenchmarkResult) -> list[int]:
    """The depths in a composed file; none for a plain benchmark."""
    depths = sorted({outcome.depth for outcome in scored.outcomes})
    return depths if depths != [1] else []


def pass_curve(scored: BenchmarkResult) -> dict[int, ScoreEstimate]:
    """pass@k at each power of two, and at the number of samples."""
    ks = sorted({scored.samples, *(2**power for power in range(scored.samples.bit_length()))})
    return {k: found for k in ks if (found := score(scored, "pass", k=k))}


def accuracies(result: Result) -> dict[str, ScoreEstimate]:
    """avg@k of each benchmark."""
    return {name: found for name, scored in result.benchmarks.items() if (found := score(scored))}


def differences(result: Result, baseline: Result) -> dict[str, ScoreEstimate]:
    """avg@k of `result` less that of `baseline`, problem by problem, for each benchmark that they share."""
    found = {}
    for name, ours in result.benchmarks.items():
        pairs = paired(ours, baseline.benchmarks[name]) if name in baseline.benchmarks else []
        if gain := estimate(((one.cluster, one.accuracy - other.accuracy) for one, other in pairs), name):
            found[name] = gain
    return found


def paired(ours: BenchmarkResult, theirs: BenchmarkResult) -> list[tuple[ProblemResult, ProblemResult]]:
    by_id = {outcome.id: outcome for outcome in theirs.outcomes if outcome.graded}
    return [(outcome, by_id[outcome.id]) for outcome in ours.outcomes if outcome.graded and outcome.id in by_id]


def paper_averages(scores: Mapping[str, ScoreEstimate]) -> dict[str, ScoreEstimate]:
    """The paper's three averages. One that lacks a benchmark is left out, since it would not be comparable."""
    return {
        title: average([scores[name] for name in names])
        for title, names in PAPER_AVERAGES.items()
        if all(name in scores for name in names)
    }


def summary(result: Result) -> dict[str, Any]:
    """Every score as plain data, for scripts that read `result.json`."""
    benchmarks = {}
    for name, scored in result.benchmarks.items():
        benchmarks[name] = {
            "missing": scored.missing,
            "tokens": mean_tokens(scored),
            **_plain((measure, score(scored, measure)) for measure in MEASURES),
            "pass_at": _plain(pass_curve(scored).items()),
            "by_depth": {
                str(depth): _plain((measure, score(scored, measure, depth)) for measure in MEASURES_BY_DEPTH)
                for depth in composed_depths(scored)
            },
        }
    return {"benchmarks": benchmarks, "averages": _plain(paper_averages(accuracies(result)).items())}


def _plain(scores: Iterable[tuple[object, ScoreEstimate | None]]) -> dict[str, Any]:
    return {str(name): {"value": one.value, "interval": one.interval} for name, one in scores if one}
