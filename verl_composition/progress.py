"""How preparing and other long work report to people. Nothing here prints unless the command asks for it."""

import logging
import re
import time
from collections.abc import Callable, Iterable, Iterator
from contextvars import ContextVar
from typing import Any, TypeVar

T = TypeVar("T")

# A log gets its first line of progress after this many seconds, and the gaps then double up to the second figure.
_FIRST_GAP, _LONGEST_GAP = 2, 30
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")

# docs/python.md promises this name for the warnings of `prepare` and `compose`, whichever package gives them.
data_log = logging.getLogger("verl_compose")

# The command sets this to a function that wraps (items, description, total) in a progress bar.
display: ContextVar[Callable[[Iterable[Any], str, int | None], Iterable[Any]] | None] = ContextVar(
    "display", default=None
)


def progress(items: Iterable[T], description: str, total: int | None = None) -> Iterable[T]:
    show = display.get()
    return show(items, description, total) if show else items


def logged(write: Callable[[str], None], items: Iterable[T], description: str, total: int | None) -> Iterator[T]:
    """Show progress as whole lines, which suit a pipe or a log file."""
    gap, last = _FIRST_GAP, time.monotonic()
    for done, item in enumerate(items, 1):
        if time.monotonic() - last > gap:
            gap, last = min(2 * gap, _LONGEST_GAP), time.monotonic()
            write(f"{description}: {done:,}" + (f" of {total:,}" if total else ""))
        yield item


def printable(text: str) -> str:
    """Escape control characters, so that users' text cannot send commands to the terminal."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text)
