"""What the report says about training runs."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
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
    older: str = ""
    """What stands in for it in a run that lacks it."""

    def of(self, run: TrainingRun) -> Series:
        return run.series(self.key) or run.series(self.older)


_GROUPS = (
    Metric("composition/solve_all", "solve_all", "Groups with every rollout right, before filtering"),
    Metric("composition/solve_none", "solve_none", "Groups with every rollout wrong, before filtering"),
    Metric("composition/mixed", "mixed", "Groups that give a gradient, before filtering"),
)
_UNIFORM = Metric("composition/uniform_pass_rate", "Uniform pass rate", "Prompts drawn at random, not by difficulty")
_PASS_RATE = Metric("composition/pass_rate", "Pass rate", "Right rollouts, before filtering")
_DEPTH = Metric("composition/mean_depth", "Mean depth", "Problems in a prompt", False)
_COST = (
    Metric("composition/rollouts_per_kept_group", "Rollouts a kept group", "The cost of one useful group", False),
    Metric("composition/tokens_per_kept_group", "Tokens a kept group", "Dropped groups included", False),
)
_CHAINS = (
    Metric(
        "composition/right_after_wrong", "Skipping", "Right tails after a wrong step", older="composition/wrong_link"
    ),
    Metric("composition/link_acc", "Link accuracy", "Intermediate values found"),
    Metric("composition/suspect_seeds", "Suspect seeds", "Of the bank: rollouts agree on another answer"),
)
_RESPONSES = (
    Metric("response_length/mean", "Response length", "Mean tokens", False),
    Metric("composition/cut_off", "Cut off", "Rollouts that reached the length limit"),
    Metric("critic/score/mean", "Training score", "Of the groups that pass the filter, so it hides progress", False),
)
_SOURCES_IN_A_CHART = 7


def training_tables(runs: Sequence[TrainingRun]) -> list[ReportTable]:
    """Progress comes first, if any run shows it."""
    metrics = [one for one in (*_GROUPS, *_COST, _DEPTH, _CHAINS[0]) if any(map(one.of, runs))]
    rows = [
        [Cell(run.name), Cell(f"{max(run.steps):,}"), *(_late(m.of(run), m.share) for m in metrics)] for run in runs
    ]
    notes = [f"{run.name}: {note}" for run in runs for note in _notes(run)]
    header = ["Run", "Steps", *(metric.title for metric in metrics)]
    return [
        *_progress_table(runs),
        ReportTable("Training: means over the last tenth of the steps", header, rows, notes),
    ]


def source_tables(runs: Sequence[TrainingRun]) -> Iterator[ReportTable]:
    for run in runs:
        if len(sources := run.sources()) > 1:
            header = ["Source", "Weight", "Trained on", "Prompts", "Yield", "Pass rate: first → last tenth"]
            yield ReportTable(f"Sources of {run.name}", header, [_source_row(run, source) for source in sources])


def training_charts(runs: Sequence[TrainingRun]) -> dict[str, list[Chart]]:
    """Charts under their headings. Every chart has the same steps, and a run has the same look in each."""
    steps = min(min(run.steps) for run in runs), max(max(run.steps) for run in runs)

    def plotted(*metrics: Metric) -> Iterator[Chart]:
        return _metric_charts(runs, metrics, steps)

    progress = _progress_metrics(runs)
    sections = {
        "Progress": chain(plotted(*progress), _validation_charts(runs, steps), plotted(_DEPTH)),
        "Groups": plotted(*_GROUPS),
        "Cost and depth": chain(plotted(*reversed(_COST)), _depth_charts(runs, steps)),
        "Within chains": chain(_position_chart(runs), plotted(*_CHAINS)),
        "Responses": plotted(*(one for one in (_PASS_RATE, *_RESPONSES) if one not in progress)),
        "Sources": _source_charts(runs, steps),
    }
    return {heading: found for heading, made in sections.items() if (found := list(made))}


def _progress_metrics(runs: Sequence[TrainingRun]) -> list[Metric]:
    return [_UNIFORM] if any(run.may_be_steered for run in runs) else [_PASS_RATE]


def _progress_table(runs: Sequence[TrainingRun]) -> Iterator[ReportTable]:
    metrics = [one for one in _progress_metrics(runs) if any(map(one.of, runs))]
    curves = [run.validation() for run in runs]
    keys = sorted({key for found in curves for key in found})
    rows = [
        [
            Cell(run.name),
            *(_early_and_late(metric.of(run)) for metric in metrics),
            *(_first_and_last(found.get(key), key[1] == "acc") for key in keys),
        ]
        for run, found in zip(runs, curves, strict=True)
    ]
    notes = [f"{metric.title}: means over the first and the last tenth of the steps." for metric in metrics]
    if _PASS_RATE in metrics and any(run.stage_switches() for run in runs):
        notes.append("A new stage has harder prompts, so compare pass rates only within one.")
    if metrics or keys:
        header = ["Run", *(metric.title for metric in metrics), *(_validation_title(*key) for key in keys)]
        yield ReportTable("Progress: first → last", header, rows, notes)


def _source_row(run: TrainingRun, source: str) -> list[Cell]:
    weight, share, prompts, yields, rate = (
        run.series(f"composition/source/{source}/{name}")
        for name in ("weight", "share", "prompts", "yield", "pass_rate")
    )
    steps, drawn = len(run.series("composition/groups")) or len(share), sum(prompts.values())
    kept = sum(value * prompts.get(step, 0) for step, value in yields.items())
    return [
        Cell(source),
        *(Cell(f"{sum(series.values()) / steps:.1%}") if series else Cell() for series in (weight, share)),
        Cell(f"{drawn:,.0f}"),
        Cell(f"{kept / drawn:.1%}") if yields and drawn else Cell(),
        _early_and_late(rate),
    ]


def _lines(runs: Sequence[TrainingRun], curves: Sequence[Series | None]) -> list[Line]:
    return [
        Line(charts.look_of(index), points, run.stage_switches())
        for index, (run, points) in enumerate(zip(runs, curves, strict=True))
        if points
    ]


def _metric_charts(runs: Sequence[TrainingRun], metrics: Sequence[Metric], steps: tuple[int, int]) -> Iterator[Chart]:
    for metric in metrics:
        if lines := _lines(runs, [metric.of(run) for run in runs]):
            # The three kinds of group make up a whole, so they are drawn to one scale.
            top = 1.02 if metric in _GROUPS else None
            # The uniform pass rate is a moving mean already.
            svg = charts.over_steps(lines, steps, share=metric.share, smooth=metric != _UNIFORM, top=top)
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


def _position_chart(runs: Sequence[TrainingRun]) -> Iterator[Chart]:
    lines = []
    for index, run in enumerate(runs):
        positions, look = run.positions(), charts.look_of(index)
        steps = sorted({step for series in positions.values() for step in series})
        quarter = ceil(len(steps) / 4)
        for some, shown in ((steps[:quarter], replace(look, dashes="dotted")), (steps[-quarter:], look)):
            values = {place: [series[step] for step in some if step in series] for place, series in positions.items()}
            if points := {place: fmean(found) for place, found in values.items() if found}:
                lines.append(Line(shown, points))
    if lines:
        places = range(1, max(max(line.points) for line in lines) + 1)
        svg = charts.over_counts(lines, "position in the chain", places, share=True)
        yield Chart("Accuracy by position", "In the last quarter of the steps, and dotted, the first", svg)


def _source_charts(runs: Sequence[TrainingRun], steps: tuple[int, int]) -> Iterator[Chart]:
    for run in runs:
        if len(sources := run.sources()[:_SOURCES_IN_A_CHART]) < 2:
            continue
        for figure, title in (("pass_rate", "Pass rate"), ("yield", "Yield"), ("share", "Share trained on")):
            lines = {
                source: Line(charts.look_of(index), points)
                for index, source in enumerate(sources)
                if (points := run.series(f"composition/source/{source}/{figure}"))
            }
            if lines:
                svg = charts.over_steps(list(lines.values()), steps, share=True)
                yield Chart(title, f"By source, in {run.name}", svg, {name: line.look for name, line in lines.items()})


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
    if run.suspects:
        yield f"Suspect seeds at step {run.suspects_step:,}: {len(run.suspects):,}. `verl-compose seeds` lists them."
    if any(list(run.series("composition/needs_more_depth").values())[-1:]):
        yield "Even the deepest chains allowed are too easy. The run's output names the limit to raise."
    yield from run.notes


def _validation_title(source: str, variable: str) -> str:
    return title_of(source) if variable == "acc" else f"{title_of(source)} (reward)"


def _number(value: float, share: bool) -> str:
    return f"{value:.1%}" if share else f"{value:,.{2 if abs(value) < 100 else 0}f}"


def _late(series: Series, share: bool) -> Cell:
    values = list(series.values())
    return Cell(_number(fmean(values[-ceil(len(values) / 10) :]), share)) if values else Cell()


def _early_and_late(series: Series) -> Cell:
    early, late = _late(dict(reversed(series.items())), True), _late(series, True)
    return Cell(f"{early} → {late}") if len(series) > 1 else late


def _first_and_last(series: Series | None, share: bool) -> Cell:
    if not series:
        return Cell()
    return Cell(" → ".join(_number(series[step], share) for step in sorted({min(series), max(series)})))
