"""What `eval`, `forecast` and `report` print."""

import shlex
from collections.abc import Collection
from pathlib import Path

from verl_compose.cli.terminal import say, show_table
from verl_compose.evaluate.result import RESULT_FILE, Result
from verl_compose.evaluate.tables import ReportTable, result_tables
from verl_compose.forecast.result import Forecast
from verl_compose.forecast.tables import forecast_tables
from verl_composition.errors import CompositionError


def show_result(result: Result, folder: Path, asked: Collection[str]) -> None:
    """Print the scores. Then raise an error if one of the benchmarks in `asked` has samples without a reply."""
    for table in result_tables(result):
        show_report_table(table)
    say(f"Wrote {folder / RESULT_FILE}")
    if incomplete := [name for name in asked if result.benchmarks[name].missing]:
        raise CompositionError(
            f"Some samples of {', '.join(incomplete)} have no reply. They are left out of the scores, not counted as "
            "wrong. Evaluate these into the same folder again, which asks only for what is missing."
        )


def show_forecast(forecast: Forecast) -> None:
    say()
    for table in forecast_tables(forecast) if forecast.depths else ():
        show_report_table(table)
    for sentence in (*forecast.notes, *forecast.advice.sentences):
        say(sentence)
    if forecast.advice.overrides:
        say(f"\nAdd to verl's command:\n  {shlex.join(forecast.advice.overrides)}")


def show_report_table(table: ReportTable, *, transposed: bool = False) -> None:
    lines = [list(table.header), *([str(cell) for cell in row] for row in table.rows)]
    header, *rows = zip(*lines, strict=True) if transposed else lines
    say(table.title)
    show_table(header, rows)
    for note in table.notes:
        say(note)
    say()
