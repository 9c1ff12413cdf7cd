"""Checks a frozen dataclass of `composition.*` settings, and names the key in each error."""

import difflib
from collections.abc import Collection, Iterable
from typing import Any, NoReturn

from verl_composition.errors import CompositionError
from verl_composition.options import check_fields


def validate(settings: Any) -> None:
    """Call this from `__post_init__`."""
    check_fields(settings, "composition.{}".format)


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
