"""Evaluation results as tables, which the terminal and the page both show."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from verl_compose.evaluate import scores
from verl_compose.evaluate.catalogue import CATALOGUE, PAPER_AVERAGES, title_of
from verl_compose.evaluate.result import Result
from verl_compose.evaluate.statistics import ScoreEstimate


@dataclass(frozen=True)
class Cell:
    text: str = "-"
    interval: str = ""
    sign: int = 0
    """For a difference: 1 or -1 if its interval lies wholly on that side of zero."""

    def __str__(self) -> str:
        return f"{self.text} {self.interval}".rstrip()


@dataclass(frozen=True)
class ReportTable:
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    notes: Sequence[str] = ()


def result_tables(result: Result) -> list[ReportTable]:
    """One result in full: every benchmark, then the depths of its composed files."""
    rows, depth_rows = [], []
    for name, scored in result.benchmarks.items():
        tokens = scores.mean_tokens(scored)
        rows.append(
            [
                Cell(title_of(name) + "*" * bool(scored.missing)),
                Cell(f"{len(scored.outcomes):,}"),
                Cell(str(scored.samples)),
                *(percent(scores.score(scored, key)) for key in ("avg", "pass", "majority")),
                Cell() if tokens is None else Cell(f"{tokens:,.0f}"),
                *(Cell(percent(scores.score(scored, key)).text) for key in ("cut_off", "no_answer")),
            ]
        )
        for depth in scores.composed_depths(scored):
            problems = sum(outcome.depth == depth for outcome in scored.outcomes)
            by_depth = [percent(scores.score(scored, measure, depth)) for measure in scores.MEASURES_BY_DEPTH]
            depth_rows.append([Cell(title_of(name)), Cell(str(depth)), Cell(f"{problems:,}"), *by_depth])
    header = ["Benchmark", "Problems", "k", "avg@k", "pass@k", "Majority", "Tokens", "Cut off", "No answer"]
    for title, value in scores.paper_averages(scores.accuracies(result)).items():
        marked = any(result.benchmarks[name].missing for name in PAPER_AVERAGES[title])
        rows.append([Cell(title + "*" * marked), Cell(""), Cell(""), percent(value), *[Cell("")] * 5])
    tables = [ReportTable("Scores in %, with 95% intervals", header, rows, list(_result_notes(result)))]
    if depth_rows:
        header = ["File", "Depth", "Problems", "avg@k", "Last answer", "All answers", "Link accuracy"]
        tables.append(ReportTable("By depth, in %", header, depth_rows))
    return tables


def paper_table(results: Mapping[str, Result]) -> ReportTable:
    """avg@k of each result, and each later one's paired difference from the first."""
    present = dict.fromkeys(name for result in results.values() for name in result.benchmarks)
    names = [name for name in CATALOGUE if name in present] + [name for name in present if name not in CATALOGUE]
    accuracies = {label: scores.accuracies(result) for label, result in results.items()}
    averages = [t for t in PAPER_AVERAGES if any(t in scores.paper_averages(one) for one in accuracies.values())]

    def line(found: Mapping[str, ScoreEstimate]) -> list[ScoreEstimate | None]:
        means = scores.paper_averages(found)
        return [*(found.get(name) for name in names), *(means.get(title) for title in averages)]

    rows, notes = [], []
    for label, result in results.items():
        missing = sum(scored.missing for scored in result.benchmarks.values())
        rows.append([Cell(label + "*" * bool(missing)), *map(percent, line(accuracies[label]))])
        if missing:
            notes.append(f"* {label} is incomplete: {missing:,} samples have no reply and are left out.")
        notes += [
            f"{label} has {len(scored.outcomes):,} of {title_of(name)}'s {CATALOGUE[name].problems:,} problems."
            for name, scored in result.benchmarks.items()
            if name in CATALOGUE and len(scored.outcomes) < CATALOGUE[name].problems
        ]
    (first, baseline), *others = results.items()
    for label, result in others:
        gains = line(scores.differences(result, baseline))
        rows.append([Cell(f"{label} − {first}"), *(percent(gain, signed=True) for gain in gains)])
        notes += [f"{label} and {first} {fault}" for fault in _comparison_caveats(result, baseline)]
    return ReportTable("avg@k in %, with 95% intervals", ["Result", *map(title_of, names), *averages], rows, notes)


def percent(value: ScoreEstimate | None, signed: bool = False) -> Cell:
    if value is None:
        return Cell()
    # Adding zero turns the -0.0 that rounding can leave into 0.0.
    middle, low, high = (f"{round(100 * x, 1) + 0:{'+' if signed else ''}.1f}" for x in (value.value, *value.interval))
    least, most = (round(end, 12) for end in value.interval)
    return Cell(middle, f"[{low}, {high}]", (least > 0) - (most < 0) if signed else 0)


def _result_notes(result: Result) -> Iterator[str]:
    for name, scored in result.benchmarks.items():
        if scored.missing:
            asked = scored.samples * len(scored.outcomes)
            yield f"* {title_of(name)} is incomplete: {scored.missing:,} of {asked:,} samples have no reply."
        if timeouts := sum(outcome.timeouts for outcome in scored.outcomes):
            yield f"{title_of(name)}: {timeouts:,} answers took too long to compare, and count as wrong."


def _comparison_caveats(result: Result, baseline: Result) -> Iterator[str]:
    """Everything besides the model that could explain a difference between two results."""
    unlike = [text for key, text in result.settings.differences(baseline.settings).items() if key != "model"]
    if unlike:
        yield f"were sampled differently: {'; '.join(unlike)}."
    if result.software != baseline.software:
        yield "were graded by different software. `verl-compose eval --regrade` grades a result again."
    for name, ours in result.benchmarks.items():
        theirs = baseline.benchmarks.get(name)
        if theirs and ours.origin.digest != theirs.origin.digest:
            shared = len(scores.paired(ours, theirs))
            yield f"used different versions of {title_of(name)}. The difference is over {shared:,} shared problems."
