"""Makes a class of `composition.*` settings into a frozen pydantic dataclass whose errors name the key."""

import difflib
from collections.abc import Collection, Iterable, Sequence
from functools import wraps
from typing import Annotated, Any, NoReturn, TypeVar

import pydantic
from pydantic import BeforeValidator, Field, Strict, ValidationError
from typing_extensions import dataclass_transform

from verl_composition.errors import CompositionError

T = TypeVar("T")


def _from_numpy(value: Any) -> Any:
    return value.item() if getattr(value, "ndim", None) == 0 else value


def _as_tuple(value: Any) -> tuple[Any, ...]:
    """A single value stands for a list of one, and null for an empty list."""
    if isinstance(value, Sequence) and not isinstance(value, str):
        return tuple(value)
    return () if value is None else (value,)


# These are strict, because pydantic would otherwise read `true` as 1.
Whole = Annotated[int, Strict(), BeforeValidator(_from_numpy)]
Number = Annotated[float, Strict(), Field(allow_inf_nan=False), BeforeValidator(_from_numpy)]
Share = Annotated[Number, Field(ge=0, le=1)]
Listed = Annotated[tuple[T, ...], BeforeValidator(_as_tuple)]


@dataclass_transform(frozen_default=True)
def settings_class(cls: type[T]) -> type[T]:
    checked: Any = pydantic.dataclasses.dataclass(cls, frozen=True)
    validate = checked.__init__

    @wraps(validate)
    def init(self: T, *args: Any, **values: Any) -> None:
        require_known(values, checked.__dataclass_fields__)
        try:
            validate(self, *args, **values)
        except ValidationError as error:
            first = error.errors()[0]
            if not first["loc"]:  # `__post_init__` raised it, with a whole message.
                raise first["ctx"]["error"] from None
            rule = first["msg"].replace("Input should", "must")
            raise CompositionError(f"composition.{first['loc'][0]} {rule}, got {first['input']!r}.") from None

    checked.__init__ = init
    return checked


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
