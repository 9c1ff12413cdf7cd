"""How preparing and other long work report to people. Nothing here prints unless the command asks for it."""

import logging
from collections.abc import Callable, Iterable
from contextvars import ContextVar
from typing import Any, TypeVar

T = TypeVar("T")

# docs/python.md promises this name for the warnings of `prepare` and `compose`, whichever package gives them.
data_log = logging.getLogger("verl_compose")

# The command sets this to a function that wraps (items, description, total) in a progress bar.
display: ContextVar[Callable[[Iterable[Any], str, int | None], Iterable[Any]] | None] = ContextVar(
    "display", default=None
)


def progress(items: Iterable[T], description: str, total: int | None = None) -> Iterable[T]:
    show = display.get()
    return show(items, description, total) if show else items
