"""What `forecast` prints."""

import shlex

from verl_compose.cli.printing.evaluation import show_report_table
from verl_compose.cli.terminal import say
from verl_compose.forecast.result import Forecast
from verl_compose.forecast.tables import forecast_tables


def show_forecast(forecast: Forecast) -> None:
    say()
    for table in forecast_tables(forecast) if forecast.depths else ():
        show_report_table(table)
    for sentence in (*forecast.notes, *forecast.advice.sentences):
        say(sentence)
    if forecast.advice.overrides:
        say(f"\nAdd to verl's command:\n  {shlex.join(forecast.advice.overrides)}")
