"""Derives a command's arguments, flags and help from its parameters.

A positional parameter is an argument and a keyword-only one is a flag; the default of each is made with `option`.
A parameter whose type is an `Options` class stands for one flag for each of that class's options.
"""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import Field, dataclass, field, fields
from inspect import Parameter
from pathlib import Path
from types import GenericAlias
from typing import Annotated, Any, Literal, get_args, get_origin

import typer
from typer.core import TyperCommand

from verl_compose.evaluate.catalogue import CATALOGUE
from verl_composition.options import REQUIRED, Options, checked, flag, option

# Arguments and flags that several commands share.
SOURCES = option(REQUIRED, "Files, folders, hub names or banks.", "SEEDS_OR_BANK")
BENCHMARKS = option(
    (),
    f"{', '.join(CATALOGUE)}; NAME=FILE for a local or another hub copy; or any seed file or composed file.",
    "BENCHMARK",
)
PARQUET_OUTPUT = option(REQUIRED, "The parquet file to write.", "FILE", "-o")
FORCE = option(False, "Replace a file that is not an earlier output of this command.")
REWARD = option(
    None,
    "auto (default) scores each row as training would, boxed grades the last box, FILE is your own function.",
    "auto|boxed|FILE[:NAME]",
)

_METAVARS = {bool: None, int: "N", float: "X", Path: "PATH", str: "TEXT"}


@dataclass
class _Changes:
    without: Sequence[str] = ()
    defaults: dict[str, Any] = field(default_factory=dict)


def changed(without: Sequence[str] = (), **defaults: Any) -> Any:
    """The default of an `Options` parameter, in a command that leaves some of its flags out or has other defaults."""
    return _Changes(without, defaults)


class _Command(TyperCommand):
    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        """Write a required argument as FILE, where typer has {FILE}."""
        return [piece.replace("{", "").replace("}", "") for piece in super().collect_usage_pieces(ctx)]


def add_command(app: typer.Typer, name: str, command: Callable[..., None]) -> None:
    own = inspect.signature(command).parameters
    parameters: dict[str, Parameter] = {}
    groups: dict[str, list[str]] = {}  # the flags that fill each `Options` parameter
    paragraphs = [inspect.getdoc(command) or ""]
    for key, one in own.items():
        if isinstance(one.default, Field):
            is_argument = one.kind is not Parameter.KEYWORD_ONLY
            parameters[key] = _for_typer(key, one.annotation, one.default, one.default.default, is_argument)
            if is_argument:
                paragraphs.append("{metavar}: {help}".format_map(one.default.metadata))
        elif issubclass(one.annotation, Options):
            changes = _Changes() if one.default is one.empty else one.default
            options = [each for each in fields(one.annotation) if each.metadata and each.name not in changes.without]
            groups[key] = [each.name for each in options]
            for each in options:  # a flag that the command has declared itself keeps that declaration
                default = changes.defaults.get(each.name, each.default)
                parameters.setdefault(each.name, _for_typer(each.name, each.type, each, default))
        else:
            parameters[key] = one  # typer's Context

    def run(**given: Any) -> None:
        for key, one in own.items():
            if key in groups:
                given[key] = one.annotation(**{each: given[each] for each in groups[key]})
            elif isinstance(one.default, Field):
                given[key] = checked(flag(key), given[key], one.annotation, **one.default.metadata["limits"])
        command(**{key: given[key] for key in own})

    run.__signature__ = inspect.Signature(list(parameters.values()))  # type: ignore[attr-defined]
    app.command(name, cls=_Command, help="\n\n".join(paragraphs), short_help=paragraphs[0].partition("\n")[0])(run)


def _for_typer(name: str, kind: Any, declared: Field[Any], default: Any, is_argument: bool = False) -> Parameter:
    """Typer only parses the text, as the first type that `kind` names. The value is checked afterwards."""
    about, parsed = declared.metadata, kind
    while get_args(parsed):
        parsed = get_args(parsed)[0]
    parsed = parsed if parsed in _METAVARS else str
    metavar = about["metavar"] or ("|".join(get_args(kind)) if get_origin(kind) is Literal else _METAVARS[parsed])
    help = about["help"]
    if default == () or get_origin(kind) is tuple:
        parsed, help = GenericAlias(list, parsed), f"{help} Repeatable."
    if is_argument:  # hidden, because typer would list it with its Python type
        info = typer.Argument(metavar=metavar, hidden=True)
    else:
        info = typer.Option(*filter(None, (flag(name), about["short"])), metavar=metavar, help=help)
    return Parameter(name, Parameter.KEYWORD_ONLY, default=default, annotation=Annotated[parsed, info])
