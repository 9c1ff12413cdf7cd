"""Declares an option once, as a dataclass field. Its flag or key, its help and its checks follow from that field.

Every `import verl` loads this module, and loading pydantic takes 0.1 s. So pydantic is loaded only to check a value.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import field, fields
from functools import cache
from typing import Annotated, Any, TypeVar, get_origin

from verl_composition.errors import CompositionError

T = TypeVar("T", bound="Options")

REQUIRED = ...


def option(default: Any, help: str, metavar: str = "", short: str = "", **limits: float) -> Any:
    """A field that is also a flag or a `composition.*` key. Run `make docs` after changing one.

    `limits` are pydantic's `ge`, `gt` and `le`. A default of () makes a flag repeatable.
    """
    return field(default=default, metadata={"help": help, "metavar": metavar, "short": short, "limits": limits})


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


class Options:
    """The base of a dataclass whose fields are made with `option`. A field of type Any is left as it was given."""

    def __post_init__(self) -> None:
        check_fields(self, flag)

    @classmethod
    def of(cls: type[T], given: Mapping[str, Any]) -> T:
        """Take this class's options from `given`, which may hold others too."""
        return cls(**{one.name: given[one.name] for one in fields(cls) if one.name in given})  # type: ignore[arg-type]


def check_fields(options: Any, name_of: Callable[[str], str]) -> None:
    """Refuse each value of a dataclass, or replace it by a plain Python value of its type. Defaults are trusted."""
    for one in fields(options):
        if (value := getattr(options, one.name)) is not one.default and one.type is not Any:
            value = checked(name_of(one.name), value, one.type, **one.metadata.get("limits", {}))
            object.__setattr__(options, one.name, value)


def checked(name: str, value: Any, kind: Any, **limits: Any) -> Any:
    """Return `value` as a plain Python value of type `kind`, or raise an error that calls it `name`."""
    if get_origin(kind) is tuple and (isinstance(value, str) or not isinstance(value, Sequence)):
        value = () if value is None else (value,)  # A single value stands for a list of one.
    try:
        # Without `strict`, pydantic would read `true` as 1.
        return _adapter(kind, **limits).validate_python(_plain(value), strict=True)
    except ValueError as error:
        first = error.errors()[0]  # type: ignore[attr-defined]
        raise CompositionError(
            f"{name} {first['msg'].replace('Input should', 'must')}, got {first['input']!r}."
        ) from None


@cache
def _adapter(kind: Any, **limits: Any) -> Any:
    from pydantic import ConfigDict, Field, TypeAdapter

    constrained: Any = Annotated[kind, Field(**limits)]
    return TypeAdapter(constrained, config=ConfigDict(allow_inf_nan=False))


def _plain(value: Any) -> Any:
    """Convert numpy's numbers and Hydra's containers. Hydra reads a name such as 2024 as a number."""
    if isinstance(value, Mapping):
        return {str(name): _plain(item) for name, item in value.items()}
    if isinstance(value, Sequence) and not isinstance(value, str):
        return tuple(map(_plain, value))
    return value.item() if getattr(value, "ndim", None) == 0 else value
