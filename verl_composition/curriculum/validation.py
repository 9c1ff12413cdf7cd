"""Lets pydantic check a frozen dataclass of `composition.*` settings, and names the key in each error.

Every `import verl` reads the defaults, and loading pydantic takes 0.1 s. So the settings are standard dataclasses, and
pydantic is loaded only for a value that is not the default.
"""

import difflib
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import Field, field, fields
from functools import cache
from typing import Annotated, Any, NoReturn, get_origin

from verl_composition.errors import CompositionError


def number(default: float | None, low: float | None = None, high: float | None = None) -> Any:
    """A field for a finite number, from `low` to `high` inclusive."""
    return field(default=default, metadata={"ge": low, "le": high, "allow_inf_nan": False})


def validate(settings: Any) -> None:
    """Call this from `__post_init__`. Each value is refused, or replaced by a plain Python value of its type."""
    for one in fields(settings):
        if (value := getattr(settings, one.name)) is one.default:
            continue
        if get_origin(one.type) is tuple and (isinstance(value, str) or not isinstance(value, Sequence)):
            value = () if value is None else (value,)  # A single value stands for a list of one.
        try:
            # Without `strict`, pydantic would read `true` as 1.
            object.__setattr__(settings, one.name, _adapter(one).validate_python(_plain(value), strict=True))
        except ValueError as error:
            first = error.errors()[0]  # type: ignore[attr-defined]
            rule = first["msg"].replace("Input should", "must")
            raise CompositionError(f"composition.{one.name} {rule}, got {first['input']!r}.") from None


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
    """Convert numpy's numbers and Hydra's containers. Hydra reads a name such as 2024 as a number."""
    if isinstance(value, Mapping):
        return {str(name): _plain(item) for name, item in value.items()}
    if isinstance(value, Sequence) and not isinstance(value, str):
        return tuple(map(_plain, value))
    return value.item() if getattr(value, "ndim", None) == 0 else value
