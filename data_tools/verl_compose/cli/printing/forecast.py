"""What `forecast` prints."""

import shlex

from verl_compose.cli.terminal import say, show_table
from verl_compose.forecast.result import Forecast
from verl_compose.forecast.tables import tables
from verl_compose.intervals import CONFIDENCE


def show_forecast(forecast: Forecast) -> None:
    for title, header, rows in tables(forecast) if forecast.depths else ():
        say(f"\n{title}, with {CONFIDENCE:.0%} intervals:")
        show_table(header, rows)
    say()
    for sentence in (*forecast.notes, *forecast.advice.sentences):
        say(sentence)
    if forecast.advice.overrides:
        say(f"\nAdd to verl's command:\n  {shlex.join(forecast.advice.overrides)}")
