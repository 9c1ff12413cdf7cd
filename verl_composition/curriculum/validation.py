"""Checks a frozen dataclass of `composition.*` settings against its annotations, with pydantic.

Every `import verl` reads the defaults, so pydantic is loaded only for a value that is not the default.
"""

import difflib
from collections.abc import Collection, Iterable, Sequence
from dataclasses import Field, field, fields
from functools import cache
from numbers import Integral, Real
from typing import Annotated, Any, NoReturn, get_args, get_origin

from verl_composition.errors import CompositionError

_RULES: dict[Any, str] = {
    bool: "true or false",
    int: "a whole number",
    float: "a number",
    str: "a name",
    tuple[int, ...]: "a list of whole numbers",
    tuple[str, ...]: "a list of names",
}


def number(default: float | None, low: float | None = None, high: float | None = None) -> Any:
    """A field for a finite number, from `low` to `high` inclusive."""
    return field(default=default, metadata={"ge": low, "le": high, "allow_inf_nan": False})


def validate(settings: Any) -> None:
    """Call from `__post_init__`. Each value is refused, or replaced by the plain Python value of its type."""
    for one in fields(settings):
        if (value := getattr(settings, one.name)) is one.default:
            continue
        if get_origin(one.type) is tuple:
            # A lone value stands for a list of one, and null for an empty list.
            several = isinstance(value, Sequence) and not isinstance(value, str)
            value = tuple(map(_plain, value if several else [] if value is None else [value]))
        try:
            object.__setattr__(settings, one.name, _adapter(one).validate_python(_plain(value), strict=True))
        except ValueError:
            refuse(settings, one.name, _rule(one))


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


@cache
def _adapter(one: Field[Any]) -> Any:
    import pydantic

    constrained: Any = Annotated[one.type, pydantic.Field(**one.metadata)]
    return pydantic.TypeAdapter(constrained)


def _plain(value: Any) -> Any:
    """Strict pydantic takes no numpy numbers; lax pydantic would take `true` for 1."""
    if isinstance(value, bool) or not isinstance(value, Real):
        return value
    return int(value) if isinstance(value, Integral) else float(value)


def _rule(one: Field[Any]) -> str:
    kind = _RULES.get(one.type) or f"one of {', '.join(get_args(one.type))}"
    low, high = one.metadata.get("ge"), one.metadata.get("le")
    if low is None:
        return kind
    return f"{kind} of {low} or more" if high is None else f"{kind} from {low} to {high}"
