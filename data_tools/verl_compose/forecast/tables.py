"""A forecast's figures as text, for the terminal and the report."""

from collections.abc import Callable

from verl_compose.evaluate.tables import Cell, ReportTable
from verl_compose.forecast.result import DepthForecast, Figure, Forecast
from verl_compose.intervals import CONFIDENCE


def forecast_tables(forecast: Forecast) -> list[ReportTable]:
    def table(title: str, header: list[str], cells: Callable[[DepthForecast], list[Cell]]) -> ReportTable:
        rows = [[Cell(str(one.depth)), *cells(one)] for one in forecast.depths]
        return ReportTable(f"{title}, with {CONFIDENCE:.0%} intervals", ["depth", *header], rows)

    settings = forecast.settings
    return [
        table(
            f"Groups of {settings.samples}",
            ["groups", "all right", "mixed", "all wrong"],
            lambda one: [Cell(f"{one.groups:,}"), *map(percent, (one.all_right, one.mixed, one.all_wrong))],
        ),
        table(
            "Rollouts",
            ["right", "cut off", "no answer", "tail solved alone"],
            lambda one: [*map(percent, (one.pass_rate, one.cut_off, one.no_answer, one.skipping))],
        ),
        table(
            "Generated tokens",
            ["a response", "a kept group", f"a run of {settings.steps:,} steps of {settings.batch_size:,} groups"],
            lambda one: [*map(amount, (one.response_tokens, one.kept_group_tokens, one.run_tokens))],
        ),
    ]


def percent(figure: Figure | None) -> Cell:
    return _with_interval(figure, "{:.0%}".format)


def amount(figure: Figure | None) -> Cell:
    return _with_interval(figure, short)


def short(count: float) -> str:
    rounded = float(f"{count:.3g}")
    units = ((1e12, "T"), (1e9, "B"), (1e6, "M"), (1e3, "K"))
    return next((f"{rounded / size:g}{letter}" for size, letter in units if rounded >= size), f"{rounded:g}")


def _with_interval(figure: Figure | None, write: Callable[[float], str]) -> Cell:
    return Cell(write(figure.value), f"({write(figure.low)} to {write(figure.high)})") if figure else Cell()
