"""Output for people. Results go to stdout; warnings and progress go to stderr. Users' text is never markup."""

import re
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from typing import TypeVar

from rich.console import Console
from rich.progress import track
from rich.table import Table
from rich.text import Text

T = TypeVar("T")

_SECONDS_BETWEEN_LOG_LINES = 60
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


def printable(text: str) -> str:
    """Escape control characters, so that users' text cannot send commands to the terminal."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text)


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
    """Iterate over `items` with a progress bar if stderr is a terminal, and otherwise with a line every minute."""
    if sys.stderr.isatty():
        return track(items, description, total=total, console=Console(stderr=True), transient=True)
    return _logged(items, description, total)


def _logged(items: Iterable[T], description: str, total: int | None) -> Iterator[T]:
    logged = time.monotonic()
    for done, item in enumerate(items, 1):
        if time.monotonic() - logged > _SECONDS_BETWEEN_LOG_LINES:
            logged = time.monotonic()
            warn(f"{description}: {done:,}" + (f" of {total:,}" if total else ""))
        yield item
