"""A forecast's charts."""

from collections.abc import Iterator

from verl_compose.forecast.result import Figure, Forecast
from verl_compose.report import charts
from verl_compose.report.charts import Chart, Line

# Each chart's title and caption, and the fields of the forecast that it plots, with their names in the legend.
_CHARTS = (
    ("Groups", "Training keeps the mixed ones", {"all_right": "all right", "mixed": "mixed", "all_wrong": "all wrong"}),
    ("Tokens a kept group", "All that is generated for one mixed group", {"kept_group_tokens": ""}),
    (
        "Rollouts",
        "A tail that is solved alone can be reached by skipping",
        {"pass_rate": "right", "cut_off": "cut off", "skipping": "tail solved alone"},
    ),
)


def forecast_charts(forecast: Forecast) -> Iterator[Chart]:
    for title, caption, names in _CHARTS:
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
