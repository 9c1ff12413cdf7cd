"""Long loops say how far they are. Nothing is shown unless the command is listening."""

from collections.abc import Callable, Iterable
from contextvars import ContextVar
from typing import Any, TypeVar

T = TypeVar("T")

display: ContextVar[Callable[[Iterable[Any], str, int | None], Iterable[Any]] | None] = ContextVar(
    "display", default=None
)


def progress(items: Iterable[T], description: str, total: int | None = None) -> Iterable[T]:
    show = display.get()
    return show(items, description, total) if show else items
