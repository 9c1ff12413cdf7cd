"""What the report says about training runs."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from math import ceil
from statistics import fmean

from verl_compose.evaluate.catalogue import title_of
from verl_compose.evaluate.tables import Cell, ReportTable
from verl_compose.report import charts
from verl_compose.report.charts import Chart, Line
from verl_compose.report.runs import Series, TrainingRun


@dataclass(frozen=True)
class Metric:
    key: str
    title: str
    caption: str
    share: bool = True
    in_table: bool = True


_GROUPS = (
    Metric("composition/solve_all", "solve_all", "Groups with every rollout right, before filtering"),
    Metric("composition/solve_none", "solve_none", "Groups with every rollout wrong, before filtering"),
    Metric("composition/mixed", "mixed", "Groups that give a gradient, before filtering"),
)
_COST = (
    Metric("composition/rollouts_per_kept_group", "Rollouts a kept group", "The cost of one useful group", False),
    Metric("composition/mean_depth", "Mean depth", "Problems in a prompt", False),
)
_RESPONSES = (
    Metric("composition/pass_rate", "Pass rate", "Right rollouts, before filtering", in_table=False),
    Metric("critic/score/mean", "Training score", "Mean over the rollouts that were trained on", False),
    Metric("response_length/mean", "Response length", "Mean tokens", False, in_table=False),
    Metric("composition/link_acc", "Link accuracy", "Intermediate values found", in_table=False),
    Metric("composition/cut_off", "Cut off", "Rollouts that reached the length limit", in_table=False),
)


def training_tables(runs: Sequence[TrainingRun]) -> list[ReportTable]:
    tabled = [one for one in (*_GROUPS, *_COST, *_RESPONSES) if one.in_table]
    metrics = [one for one in tabled if any(run.series(one.key) for run in runs)]
    rows = [
        [Cell(run.name), Cell(f"{max(run.steps):,}"), *(_late_mean(run.series(m.key), m.share) for m in metrics)]
        for run in runs
    ]
    notes = [f"{run.name}: {note}" for run in runs for note in _notes(run)]
    header = ["Run", "Steps", *(metric.title for metric in metrics)]
    tables = [ReportTable("Training: means over the last tenth of the steps", header, rows, notes)]

    curves = [run.validation() for run in runs]
    if keys := sorted({key for found in curves for key in found}):
        rows = [
            [Cell(run.name), *(_first_and_last(found.get(key), key[1] == "acc") for key in keys)]
            for run, found in zip(runs, curves, strict=True)
        ]
        tables.append(
            ReportTable("Validation: first → last", ["Run", *(_validation_title(*key) for key in keys)], rows)
        )
    return tables


def training_charts(runs: Sequence[TrainingRun]) -> dict[str, list[Chart]]:
    """Charts under their headings. Every chart has the same steps, and a run has the same look in each."""
    steps = min(min(run.steps) for run in runs), max(max(run.steps) for run in runs)
    sections = {
        "Groups": _metric_charts(runs, _GROUPS, steps),
        "Cost and depth": chain(_metric_charts(runs, _COST, steps), _depth_charts(runs, steps)),
        "Validation": _validation_charts(runs, steps),
        "Responses": _metric_charts(runs, _RESPONSES, steps),
    }
    return {heading: found for heading, made in sections.items() if (found := list(made))}


def _lines(runs: Sequence[TrainingRun], curves: Sequence[Series | None]) -> list[Line]:
    return [
        Line(charts.look_of(index), points, run.stage_switches())
        for index, (run, points) in enumerate(zip(runs, curves, strict=True))
        if points
    ]


def _metric_charts(runs: Sequence[TrainingRun], metrics: Sequence[Metric], steps: tuple[int, int]) -> Iterator[Chart]:
    for metric in metrics:
        if lines := _lines(runs, [run.series(metric.key) for run in runs]):
            # The three kinds of group make up a whole, so they are drawn to one scale.
            svg = charts.over_steps(lines, steps, share=metric.share, top=1.02 if metric in _GROUPS else None)
            yield Chart(metric.title, metric.caption, svg)


def _depth_charts(runs: Sequence[TrainingRun], steps: tuple[int, int]) -> Iterator[Chart]:
    mixes = [run.depth_shares() for run in runs]
    deepest = max((depth for mix in mixes for depth in mix), default=1)
    for run, mix in zip(runs, mixes, strict=True):
        if mix:
            lines = {f"depth {depth}": Line(charts.depth_look(depth, deepest), mix[depth]) for depth in mix}
            svg = charts.stacked(list(lines.values()), steps, run.stage_switches())
            yield Chart(
                f"Depth mix of {run.name}", "Share of groups", svg, {name: line.look for name, line in lines.items()}
            )


def _validation_charts(runs: Sequence[TrainingRun], steps: tuple[int, int]) -> Iterator[Chart]:
    curves = [run.validation() for run in runs]
    for source, variable in sorted({key for found in curves for key in found}):
        lines = _lines(runs, [found.get((source, variable)) for found in curves])
        svg = charts.over_steps(lines, steps, share=variable == "acc", smooth=False)
        yield Chart(title_of(source), "Mean accuracy" if variable == "acc" else "Mean reward", svg)


def _notes(run: TrainingRun) -> Iterator[str]:
    if switches := run.stage_switches():
        yield f"A new stage begins at step {' and at step '.join(map(str, switches))}."
    if not any(key.startswith("composition/") for key in run.metric_names()):
        yield "No composition metrics. `+composition=static` logs them for any training file."
    yield from run.notes


def _validation_title(source: str, variable: str) -> str:
    return title_of(source) if variable == "acc" else f"{title_of(source)} (reward)"


def _number(value: float, share: bool) -> str:
    return f"{value:.1%}" if share else f"{value:,.2f}"


def _late_mean(series: Series, share: bool) -> Cell:
    values = list(series.values())
    return Cell(_number(fmean(values[-ceil(len(values) / 10) :]), share)) if values else Cell()


def _first_and_last(series: Series | None, share: bool) -> Cell:
    if not series:
        return Cell()
    return Cell(" → ".join(_number(series[step], share) for step in sorted({min(series), max(series)})))
