"""A forecast's figures as text, for the terminal and the report."""

from collections.abc import Callable

from verl_compose.forecast.result import Figure, Forecast

TextTable = tuple[str, list[str], list[list[str]]]
"""A title, a header and rows."""


def tables(forecast: Forecast) -> list[TextTable]:
    settings = forecast.settings
    groups = [
        [str(one.depth), f"{one.groups:,}", *map(percent, (one.all_right, one.mixed, one.all_wrong))]
        for one in forecast.depths
    ]
    rollouts = [[str(one.depth), *map(percent, (one.pass_rate, one.cut_off, one.skipping))] for one in forecast.depths]
    tokens = [
        [str(one.depth), *map(amount, (one.response_tokens, one.kept_group_tokens, one.run_tokens))]
        for one in forecast.depths
    ]
    run = f"a run of {settings.steps:,} steps of {settings.batch_size:,} groups"
    return [
        (f"Groups of {settings.samples}", ["depth", "groups", "all right", "mixed", "all wrong"], groups),
        ("Rollouts", ["depth", "right", "cut off", "tail solved alone"], rollouts),
        ("Generated tokens", ["depth", "a response", "a kept group", run], tokens),
    ]


def percent(figure: Figure | None) -> str:
    return _with_interval(figure, "{:.0%}".format)


def amount(figure: Figure | None) -> str:
    return _with_interval(figure, _short)


def _with_interval(figure: Figure | None, write: Callable[[float], str]) -> str:
    return f"{write(figure.value)} ({write(figure.low)} to {write(figure.high)})" if figure else "-"


def _short(count: float) -> str:
    rounded = float(f"{count:.3g}")
    units = ((1e12, "T"), (1e9, "B"), (1e6, "M"), (1e3, "K"))
    return next((f"{rounded / size:g}{letter}" for size, letter in units if rounded >= size), f"{rounded:g}")
