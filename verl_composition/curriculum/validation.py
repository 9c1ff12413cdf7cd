"""Checks a frozen dataclass of `composition.*` settings, and names the key in each error."""

import difflib
from collections.abc import Collection, Iterable
from dataclasses import field, fields
from typing import Any, NoReturn

from verl_composition.errors import CompositionError
from verl_composition.options import checked


def number(default: float | None, low: float | None = None, high: float | None = None) -> Any:
    """A field for a finite number, from `low` to `high` inclusive."""
    return field(default=default, metadata={"ge": low, "le": high})


def validate(settings: Any) -> None:
    """Call this from `__post_init__`. Each value is refused, or replaced by a plain Python value of its type."""
    for one in fields(settings):
        if (value := getattr(settings, one.name)) is not one.default:  # so that `import verl` loads no pydantic
            object.__setattr__(settings, one.name, checked(f"composition.{one.name}", value, one.type, **one.metadata))


def refuse(settings: Any, name: str, rule: str) -> NoReturn:
    value = getattr(settings, name)
    shown = list(value) if isinstance(value, tuple) else value
    raise CompositionError(f"composition.{name} must be {rule}, got {shown!r}.")


def require_known(keys: Iterable[str], known: Collection[str]) -> None:
    for key in keys:
        if key not in known:
            close = difflib.get_close_matches(str(key), known, n=1)
            hint = f"Did you mean composition.{close[0]}?" if close else f"The settings are {', '.join(known)}."
            raise CompositionError(f"composition.{key} is not a setting. {hint}")
