"""A result's scores, and the paired differences between two results."""

from collections.abc import Callable, Iterable, Mapping
from statistics import fmean
from typing import Any

from verl_compose.evaluate.catalogue import PAPER_AVERAGES
from verl_compose.evaluate.result import BenchmarkResult, ProblemResult, Result
from verl_compose.evaluate.statistics import ScoreEstimate, average, estimate, pass_at_k

Measure = Callable[[ProblemResult], float | None]


def accuracy(outcome: ProblemResult) -> float:
    return outcome.correct / outcome.graded


def last_answer(outcome: ProblemResult) -> float:
    return accuracy(outcome) if outcome.last_correct is None else outcome.last_correct / outcome.graded


def all_answers(outcome: ProblemResult) -> float | None:
    """The share of samples with every answer right. None for a chain whose prompt asks only for the final answer."""
    return None if outcome.depth > 1 and outcome.last_correct is None else accuracy(outcome)


BY_DEPTH: dict[str, Measure] = {
    "avg": accuracy,
    "last_answer": last_answer,
    "all_answers": all_answers,
    "link_acc": lambda outcome: outcome.link_acc,
}


def passing(k: int) -> Measure:
    """pass@k, which a problem with fewer than `k` replies cannot estimate."""
    return lambda outcome: pass_at_k(outcome.graded, outcome.correct, k) if outcome.graded >= k else None


def measures(samples: int) -> dict[str, Measure]:
    """The measures that are reported for a benchmark with `samples` samples of each problem."""
    return {
        "avg": accuracy,
        "pass": passing(samples),
        "majority": lambda outcome: outcome.majority,
        "cut_off": lambda outcome: outcome.cut_off / outcome.graded,
        "no_answer": lambda outcome: outcome.no_answer / outcome.graded,
        "link_acc": BY_DEPTH["link_acc"],
    }


def score(scored: BenchmarkResult, measure: Measure = accuracy, depth: int | None = None) -> ScoreEstimate | None:
    """The mean of `measure` over the problems that have a reply, or over those of one depth."""
    outcomes = (one for one in scored.outcomes if one.graded and depth in (None, one.depth))
    pairs = ((one.cluster, measure(one)) for one in outcomes)
    present = ((cluster, value) for cluster, value in pairs if value is not None)
    return estimate(present, scored.origin.name, share=True)


def mean_tokens(scored: BenchmarkResult) -> float | None:
    """The mean length of a response, if the server reported any."""
    lengths = [outcome.mean_tokens for outcome in scored.outcomes if outcome.mean_tokens is not None]
    return fmean(lengths) if lengths else None


def composed_depths(scored: BenchmarkResult) -> list[int]:
    """The depths in a composed file; none for a plain benchmark."""
    depths = sorted({outcome.depth for outcome in scored.outcomes})
    return depths if depths != [1] else []


def pass_ks(samples: int) -> list[int]:
    return sorted({samples, *(2**power for power in range(samples.bit_length()))})


def accuracies(result: Result) -> dict[str, ScoreEstimate]:
    """avg@k of each benchmark."""
    return _present((name, score(scored)) for name, scored in result.benchmarks.items())


def differences(result: Result, baseline: Result) -> dict[str, ScoreEstimate]:
    """avg@k of `result` less that of `baseline`, problem by problem, for each benchmark that they share."""
    found = {}
    for name, ours in result.benchmarks.items():
        if name in baseline.benchmarks:
            pairs = paired(ours, baseline.benchmarks[name])
            found[name] = estimate(((one.cluster, accuracy(one) - accuracy(other)) for one, other in pairs), name)
    return _present(found.items())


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
        named = measures(scored.samples)
        benchmarks[name] = {
            "missing": scored.missing,
            "tokens": mean_tokens(scored),
            **_plain((key, score(scored, measure)) for key, measure in named.items()),
            "pass_at": _plain((str(k), score(scored, passing(k))) for k in pass_ks(scored.samples)),
            "by_depth": {
                str(depth): _plain((key, score(scored, measure, depth)) for key, measure in BY_DEPTH.items())
                for depth in composed_depths(scored)
            },
        }
    return {"benchmarks": benchmarks, "averages": _plain(paper_averages(accuracies(result)).items())}


def _present(scores: Iterable[tuple[str, ScoreEstimate | None]]) -> dict[str, ScoreEstimate]:
    return {name: one for name, one in scores if one}


def _plain(scores: Iterable[tuple[str, ScoreEstimate | None]]) -> dict[str, Any]:
    return {name: {"value": one.value, "interval": one.interval} for name, one in _present(scores).items()}
