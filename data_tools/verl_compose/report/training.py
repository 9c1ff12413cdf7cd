"""What the report says about training runs."""

from collections.abc import Iterator, Sequence
from itertools import chain
from math import ceil
from statistics import fmean
from typing import NamedTuple

from verl_compose.evaluate.catalogue import title_of
from verl_compose.evaluate.tables import Cell, ReportTable
from verl_compose.forecast.tables import short
from verl_compose.report import charts
from verl_compose.report.charts import Chart, Line
from verl_compose.report.runs import Series, TrainingRun


class Metric(NamedTuple):
    key: str
    title: str
    caption: str
    share: bool = True
    """Whether it is shown as a percentage."""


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
_SKIPPING = Metric("composition/right_after_wrong", "Skipping", "Last problem right after a wrong earlier one")
_CHAINS = (
    Metric("composition/wrong_link", "Wrong link", "Right answer after a wrong intermediate value"),
    Metric("composition/link_acc", "Link accuracy", "Intermediate values found"),
    Metric("composition/suspect_seeds", "Suspect seeds", "Seeds whose rollouts agree on another answer"),
)
_RESPONSES = (
    Metric("response_length/mean", "Response length", "Mean tokens", False),
    Metric("composition/cut_off", "Cut off", "Rollouts that reached the length limit"),
    Metric("critic/score/mean", "Training score", "Measured after filtering, so it hides progress", False),
)
# A chart has this many colours, so it shows only the sources that were trained on most.
_SOURCES_IN_A_CHART = 7
_UNMEASURED = Cell("not measurable")
_UNIFORM_GROUPS = "composition/uniform_groups"
_TENTHS = "the means over the first and the last tenth of the steps"
_WINDOWS = (
    "the accuracy on training problems that were drawn at random. For an adaptive run, the figures are moving means "
    f"after a tenth of the steps and at the end. For other runs, they are {_TENTHS}"
)


def training_tables(runs: Sequence[TrainingRun]) -> list[ReportTable]:
    """The tables of progress and of cost, if any run logged them, and the table of each run's latest metrics."""
    metrics = _logged(runs, *_GROUPS, _DEPTH)
    rows = [[Cell(run.name), Cell(f"{max(run.steps):,}"), *(_late(run, one) for one in metrics)] for run in runs]
    notes = [f"{run.name}: {note}" for run in runs for note in _notes(run)]
    header = ["Run", "Steps", *(metric.title for metric in metrics)]
    if any(map(_has_chains, runs)):
        header.append(_SKIPPING.title)
        for row, run in zip(rows, runs, strict=True):
            row.append(_skipping(run))
        notes.append("Skipping is the share of responses whose last answer is right after a wrong earlier one.")
    if any(row[-1] == _UNMEASURED for row in rows):
        notes.append("Skipping is measured only on responses that state an earlier problem's answer, and none did.")
    latest = ReportTable("Training: means over the last tenth of the steps", header, rows, notes)
    return [*_progress_table(runs), *_cost_table(runs), latest]


def source_tables(runs: Sequence[TrainingRun]) -> Iterator[ReportTable]:
    for run in runs:
        if len(sources := run.sources()) > 1:
            header = ["Source", "Weight", "Trained on", "Prompts", "Yield", "Pass rate: first → last tenth"]
            yield ReportTable(f"Sources of {run.name}", header, [_source_row(run, source) for source in sources])


def training_charts(runs: Sequence[TrainingRun]) -> dict[str, list[Chart]]:
    """The charts of each section. All span the same steps, and a run has the same line style in each."""
    steps = min(min(run.steps) for run in runs), max(max(run.steps) for run in runs)

    def plotted(*metrics: Metric) -> Iterator[Chart]:
        for metric in _logged(runs, *metrics):
            lines = _lines(runs, [_series(run, metric) for run in runs])
            # The shares of the three kinds of group add up to 1, so they are drawn to the same scale.
            top = 1.02 if metric in _GROUPS else None
            # The uniform pass rate is already a moving mean.
            svg = charts.over_steps(lines, steps, share=metric.share, smooth=metric != _UNIFORM, top=top)
            yield Chart(metric.title, metric.caption, svg)

    progress = _progress_metric(runs)
    sections = {
        "Progress": chain(plotted(progress), _validation_charts(runs, steps), plotted(_DEPTH)),
        "Groups": plotted(*_GROUPS),
        "Cost and depth": chain(plotted(*reversed(_COST)), _depth_charts(runs, steps)),
        "Within chains": chain(_position_chart(runs), plotted(_SKIPPING, *_CHAINS)),
        "Responses": plotted(*(one for one in (_PASS_RATE, *_RESPONSES) if one != progress)),
        "Sources": _source_charts(runs, steps),
    }
    return {heading: found for heading, made in sections.items() if (found := list(made))}


def _logged(runs: Sequence[TrainingRun], *metrics: Metric) -> list[Metric]:
    return [metric for metric in metrics if any(_series(run, metric) for run in runs)]


def _series(run: TrainingRun, metric: Metric) -> Series:
    """Where no curriculum steers the prompts, they are all drawn at random, so the pass rate is the uniform one."""
    return run.series(_PASS_RATE.key if metric == _UNIFORM and not run.may_be_adaptive else metric.key)


def _progress_metric(runs: Sequence[TrainingRun]) -> Metric:
    return _UNIFORM if any(run.may_be_adaptive for run in runs) else _PASS_RATE


def _progress_table(runs: Sequence[TrainingRun]) -> Iterator[ReportTable]:
    metrics = _logged(runs, _progress_metric(runs))
    curves = [run.validation() for run in runs]
    keys = sorted({key for found in curves for key in found})
    rows = [
        [
            Cell(run.name),
            *(_progress(run, metric) for metric in metrics),
            *(_first_and_last(found.get(key), key[1] == "acc") for key in keys),
        ]
        for run, found in zip(runs, curves, strict=True)
    ]
    notes = [
        f"{metric.title}: {_WINDOWS if any(run.series(_UNIFORM_GROUPS) for run in runs) else _TENTHS}."
        for metric in metrics
    ]
    if metrics and any(run.stage_switches() for run in runs):
        notes.append("A new stage has harder prompts, so compare pass rates only within one.")
    if keys:
        notes.append("A column that is named after a source gives the results on its validation problems.")
    if metrics or keys:
        header = ["Run", *(metric.title for metric in metrics), *(_validation_title(*key) for key in keys)]
        yield ReportTable("Progress: first → last", header, rows, notes)


def _progress(run: TrainingRun, metric: Metric) -> Cell:
    """The pass rate early and late, with the number of groups behind each figure."""
    if not (series := _series(run, metric)):
        return Cell()
    steps, tenth = list(series), ceil(len(series) / 10)
    if sizes := run.series(_UNIFORM_GROUPS):  # Each value is the mean of a window, and windows overlap.
        rates = {step: series[step] for step in (steps[tenth - 1], steps[-1])}
        counts = [sizes.get(step, 0) for step in rates]
    else:
        rates, sizes = _tenths(series), {} if run.may_be_adaptive else run.series("composition/groups")
        counts = [sum(sizes.get(step, 0) for step in some) for some in (steps[:tenth], steps[-tenth:])][: len(rates)]
    size = " → ".join(f"{count:,.0f}" for count in counts)
    return Cell(_first_and_last(rates).text, f"({size} groups)" if all(counts) else "(sample size not logged)")


def _cost_table(runs: Sequence[TrainingRun]) -> Iterator[ReportTable]:
    totals = (
        ("tokens", "Generated tokens", short),
        ("prompt_tokens", "Prompt tokens", short),
        ("seconds", "Wall time", lambda value: f"{value / 3600:,.1f} h" if value > 5400 else f"{value / 60:.1f} min"),
        ("gpu_hours", "GPU-hours", lambda value: _number(value, share=False)),
    )
    columns = {
        title: [Cell(write(value)) if (value := run.cost()[key]) else Cell() for run in runs]
        for key, title, write in totals
    }
    for metric in _COST:  # Every step trains on as many groups, so the mean over steps is that of the whole run.
        found = (run.series(metric.key).values() for run in runs)
        columns[metric.title] = [Cell(_number(fmean(values), share=False)) if values else Cell() for values in found]
    if columns := {title: cells for title, cells in columns.items() if set(cells) != {Cell()}}:
        rows = [[Cell(run.name), *cells] for run, *cells in zip(runs, *columns.values(), strict=True)]
        notes = [
            f"{run.name}: its tokens are those of the batches that it trained on. verl logs none that its filter drops."
            for run in runs
            if run.cost()["tokens"] and not run.series("composition/groups") and not run.manifest
        ]
        yield ReportTable("Cost of the whole run, with dropped groups", ["Run", *columns], rows, notes)


def _has_chains(run: TrainingRun) -> bool:
    return bool(run.positions()) or any(depth > 1 for depth in run.series(_DEPTH.key).values())


def _skipping(run: TrainingRun) -> Cell:
    """An early value must not stand in for the last steps, in which the policy may have stopped showing its work."""
    late = list(run.steps.values())[-ceil(len(run.steps) / 10) :]
    if values := [metrics[_SKIPPING.key] for metrics in late if _SKIPPING.key in metrics]:
        return Cell(_number(fmean(values), share=True))
    return _UNMEASURED if _has_chains(run) else Cell()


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
        _first_and_last(_tenths(rate)),
    ]


def _lines(runs: Sequence[TrainingRun], curves: Sequence[Series | None]) -> list[Line]:
    return [
        Line(charts.line_style(index), points, run.stage_switches())
        for index, (run, points) in enumerate(zip(runs, curves, strict=True))
        if points
    ]


def _depth_charts(runs: Sequence[TrainingRun], steps: tuple[int, int]) -> Iterator[Chart]:
    mixes = [run.depth_shares() for run in runs]
    deepest = max((depth for mix in mixes for depth in mix), default=1)
    for run, mix in zip(runs, mixes, strict=True):
        if mix:
            lines = {f"depth {depth}": Line(charts.depth_style(depth, deepest), mix[depth]) for depth in mix}
            svg = charts.stacked(list(lines.values()), steps, run.stage_switches())
            legend = {name: line.style for name, line in lines.items()}
            yield Chart(f"Depth mix of {run.name}", "Share of groups", svg, legend)


def _position_chart(runs: Sequence[TrainingRun]) -> Iterator[Chart]:
    lines = []
    for index, run in enumerate(runs):
        positions, style = run.positions(), charts.line_style(index)
        steps = sorted({step for series in positions.values() for step in series})
        quarter = ceil(len(steps) / 4)
        for some, shown in ((steps[:quarter], style._replace(dashes="dotted")), (steps[-quarter:], style)):
            values = {n: [series[step] for step in some if step in series] for n, series in positions.items()}
            if points := {n: fmean(found) for n, found in values.items() if found}:
                lines.append(Line(shown, points))
    if lines:
        ticks = range(1, max(max(line.points) for line in lines) + 1)
        svg = charts.over_counts(lines, "position in the chain", ticks, share=True)
        yield Chart("Accuracy by position", "Solid: the last quarter of the steps. Dotted: the first", svg)


def _source_charts(runs: Sequence[TrainingRun], steps: tuple[int, int]) -> Iterator[Chart]:
    for run in runs:
        if len(sources := run.sources()[:_SOURCES_IN_A_CHART]) < 2:
            continue
        for figure, title in (("pass_rate", "Pass rate"), ("yield", "Yield"), ("share", "Share trained on")):
            lines = {
                source: Line(charts.line_style(index), points)
                for index, source in enumerate(sources)
                if (points := run.series(f"composition/source/{source}/{figure}"))
            }
            if lines:
                svg = charts.over_steps(list(lines.values()), steps, share=True)
                yield Chart(title, f"By source, in {run.name}", svg, {name: line.style for name, line in lines.items()})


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
    if run.latest("composition/needs_more_depth"):
        yield "Even the deepest chains allowed are too easy. The run's output names the limit to raise."
    yield from run.notes


def _validation_title(source: str, variable: str) -> str:
    return title_of(source) if variable == "acc" else f"{title_of(source)} (reward)"


def _number(value: float, share: bool) -> str:
    return f"{value:.1%}" if share else f"{value:,.{2 if abs(value) < 100 else 0}f}"


def _tenths(series: Series) -> Series:
    """The means over the first and the last tenth of the steps, keyed by the first and the last step."""
    values, tenth = list(series.values()), ceil(len(series) / 10)
    return {min(series): fmean(values[:tenth]), max(series): fmean(values[-tenth:])} if series else {}


def _late(run: TrainingRun, metric: Metric) -> Cell:
    means = _tenths(run.series(metric.key))
    return Cell(_number(means[max(means)], metric.share)) if means else Cell()


def _first_and_last(series: Series | None, share: bool = True) -> Cell:
    if not series:
        return Cell()
    return Cell(" → ".join(_number(series[step], share) for step in sorted({min(series), max(series)})))
