"""The report as one HTML file that loads nothing and runs no script."""

import shlex
from collections.abc import Iterator, Sequence
from dataclasses import asdict

import jinja2

from verl_compose.evaluate import scores
from verl_compose.evaluate.catalogue import title_of
from verl_compose.evaluate.result import Result
from verl_compose.evaluate.tables import ReportTable, result_tables
from verl_compose.forecast.result import Figure, Forecast
from verl_compose.forecast.tables import forecast_tables
from verl_compose.report import charts, summary
from verl_compose.report.charts import Chart, Line
from verl_compose.report.inputs import ReportInputs
from verl_compose.report.training import source_tables, training_charts, training_tables
from verl_compose.report.verdict import Comparison
from verl_composition import __version__

# The title and caption of each chart of a forecast, and the fields that it plots, with their names in the legend.
_FORECAST_CHARTS = (
    ("Groups", "Training keeps the mixed ones", {"all_right": "all right", "mixed": "mixed", "all_wrong": "all wrong"}),
    ("Tokens a kept group", "All that is generated for one mixed group", {"kept_group_tokens": ""}),
    (
        "Rollouts",
        "A tail that is solved alone can be reached by skipping",
        {"pass_rate": "right", "cut_off": "cut off", "no_answer": "no answer", "skipping": "tail solved alone"},
    ),
)


def render_page(inputs: ReportInputs, comparison: Comparison, evaluations: ReportTable | None) -> str:
    runs, results, forecasts = inputs
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("verl_compose.report", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return environment.get_template("page.jinja").render(
        version=__version__,
        verdicts=[(one.outcome, summary.sentence(one)) for one in comparison.verdicts],
        caveats=summary.caveats(comparison),
        verdict_charts=list(summary.verdict_charts(comparison, runs)),
        setup_tables=list(summary.setup_tables(runs)),
        run_legend={run.name: charts.line_style(index) for index, run in enumerate(runs)},
        runs=runs,
        run_tables=training_tables(runs) if runs else [],
        source_tables=list(source_tables(runs)),
        sections=training_charts(runs) if runs else {},
        any_switch=any(run.stage_switches() for run in runs),
        results=results,
        result_legend={name: charts.line_style(index) for index, name in enumerate(results)},
        evaluations=evaluations,
        pass_charts=list(_pass_charts(list(results.values()))),
        result_tables=result_tables,
        title_of=title_of,
        forecasts=forecasts,
        forecast_charts=_forecast_charts,
        forecast_tables=forecast_tables,
        asdict=asdict,
        command_line=shlex.join,
    )


def _pass_charts(results: Sequence[Result]) -> Iterator[Chart]:
    for name in dict.fromkeys(name for result in results for name in result.benchmarks):
        lines = []
        for index, result in enumerate(results):
            if scored := result.benchmarks.get(name):
                points = {k: one.value for k, one in scores.pass_curve(scored).items()}
                lines.append(Line(charts.line_style(index), points))
        if any(len(line.points) > 1 for line in lines):
            yield Chart(title_of(name), "Problems solved by at least one of k samples", charts.over_k(lines))


def _forecast_charts(forecast: Forecast) -> Iterator[Chart]:
    for title, caption, names in _FORECAST_CHARTS:
        lines = {}
        for index, (field, name) in enumerate(names.items()):
            found: dict[int, Figure] = {one.depth: figure for one in forecast.depths if (figure := getattr(one, field))}
            if found:
                points = {depth: figure.value for depth, figure in found.items()}
                intervals = [(figure.low, figure.high) for figure in found.values()]
                lines[name] = Line(charts.line_style(index), points, intervals=intervals)
        if lines:
            depths = [one.depth for one in forecast.depths]
            svg = charts.over_counts(list(lines.values()), "depth", depths, share=len(names) > 1)
            yield Chart(title, caption, svg, {name: line.style for name, line in lines.items() if name})
