"""Output for people. Results go to stdout; warnings and progress go to stderr. Users' text is never markup."""

import sys
from collections.abc import Iterable, Sequence
from typing import TypeVar

from rich.console import Console
from rich.progress import track
from rich.table import Table
from rich.text import Text

from verl_composition.progress import logged, printable

T = TypeVar("T")


def say(text: str = "") -> None:
    print(printable(text))


def warn(text: str) -> None:
    print(printable(text), file=sys.stderr)


def show_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a table whose first column is names and whose others are figures."""
    table = Table(box=None, pad_edge=False)
    for index, name in enumerate(header):
        table.add_column(Text(printable(name)), justify="right" if index else "left", overflow="fold")
    for row in rows:
        table.add_row(*(Text(printable(str(cell))) for cell in row))
    Console(width=None if sys.stdout.isatty() else 400).print(table)


def progress_bar(items: Iterable[T], description: str, total: int | None) -> Iterable[T]:
    """Iterate over `items` with a progress bar if stderr is a terminal, and otherwise with a line now and then."""
    if sys.stderr.isatty():
        return track(items, description, total=total, console=Console(stderr=True), transient=True)
    return logged(warn, items, description, total)
