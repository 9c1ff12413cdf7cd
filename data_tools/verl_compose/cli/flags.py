"""Derives a command's arguments, flags and help from its parameters.

A positional parameter is an argument and a keyword-only one is a flag; the default of each is made with `option`.
A parameter whose type is an `Options` class stands for one flag for each of that class's options.
"""

import inspect
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import Field, dataclass, field, fields
from inspect import Parameter
from pathlib import Path
from types import GenericAlias
from typing import Annotated, Any, Literal, NamedTuple, get_args, get_origin

import typer
from typer.core import TyperCommand

from verl_compose.evaluate.catalogue import CATALOGUE
from verl_composition.manual import terms_in
from verl_composition.options import REQUIRED, Options, checked, flag, option

# Arguments and flags that several commands share.
SOURCES = option(
    REQUIRED,
    "Seeds as parquet, JSON, JSONL, CSV, TSV or XLSX, as a folder, as `OWNER/NAME[:SPLIT]` on the hub, or as a bank.",
    "SEEDS_OR_BANK",
)
BENCHMARKS = option(
    (),
    f"One of {', '.join(CATALOGUE)}; `NAME=FILE` for your copy of one; or any file of seeds or chains.",
    "BENCHMARK",
)
PARQUET_OUTPUT = option(REQUIRED, "The parquet file to write.", "FILE", "-o")
FORCE = option(False, "Replace a file that this command did not write, or that was edited.")
REWARD = option(
    None,
    "`auto` scores rows as training would, `boxed` uses the built-in reward, and FILE holds your function. "
    "[default: auto]",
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


class Declared(NamedTuple):
    """One argument or flag of a command."""

    name: str
    kind: Any
    option: Field[Any]
    default: Any
    is_argument: bool = False
    fills: str = ""
    """The name of the `Options` parameter that it belongs to, if any."""

    @property
    def metavar(self) -> str | None:
        choices = get_args(self.kind) if get_origin(self.kind) is Literal else ()
        return self.option.metadata["metavar"] or "|".join(choices) or _METAVARS[self.parsed_as]

    @property
    def parsed_as(self) -> type:
        """Typer only parses the text, as the first type that `kind` names. The value is checked afterwards."""
        parsed = self.kind
        while get_args(parsed):
            parsed = get_args(parsed)[0]
        return parsed if parsed in _METAVARS else str

    @property
    def repeats(self) -> bool:
        return self.default == () or get_origin(self.kind) is tuple


def declarations(command: Callable[..., None]) -> Iterator[Declared]:
    for key, one in inspect.signature(command).parameters.items():
        if isinstance(one.default, Field):
            is_argument = one.kind is not Parameter.KEYWORD_ONLY
            yield Declared(key, one.annotation, one.default, one.default.default, is_argument)
        elif issubclass(one.annotation, Options):
            changes = _Changes() if one.default is one.empty else one.default
            for each in fields(one.annotation):
                if each.metadata and each.name not in changes.without:
                    yield Declared(each.name, each.type, each, changes.defaults.get(each.name, each.default), fills=key)


def distinct(declared: Iterable[Declared]) -> list[Declared]:
    """A flag that is declared twice keeps its first declaration."""
    first: dict[str, Declared] = {}
    return [one for one in declared if first.setdefault(one.name, one) is one]


def add_command(app: typer.Typer, name: str, command: Callable[..., None]) -> None:
    own, declared = inspect.signature(command).parameters, list(declarations(command))
    groups = {one.fills: [each.name for each in declared if each.fills == one.fills] for one in declared if one.fills}
    shown = distinct(declared)
    parameters = [_for_typer(one) for one in shown] + [one for one in own.values() if one.annotation is typer.Context]
    paragraphs = [inspect.getdoc(command) or ""]
    for one in (one for one in shown if one.is_argument):
        default = "" if one.default in (REQUIRED, ()) else f" [default: {one.default}]"
        paragraphs.append(f"{one.metavar}: {one.option.metadata['help']}{default}")
    terms = terms_in(" ".join([*paragraphs, *(one.option.metadata["help"] for one in shown)]))

    def run(**given: Any) -> None:
        for key, one in own.items():
            if key in groups:
                given[key] = one.annotation(**{each: given[each] for each in groups[key]})
            elif isinstance(one.default, Field):
                given[key] = checked(flag(key), given[key], one.annotation, **one.default.metadata["limits"])
        command(**{key: given[key] for key in own})

    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    summary = paragraphs[0].partition("\n")[0]
    app.command(name, cls=_Command, help="\n\n".join(paragraphs), short_help=summary, epilog=epilog(terms))(run)


def epilog(terms: Sequence[str], *paragraphs: str) -> str:
    """The end of a help text. Click does not wrap a paragraph that begins with a backspace."""
    return "\n\n".join([*(["\n".join(["\b", *terms])] if terms else []), *paragraphs])


def _for_typer(one: Declared) -> Parameter:
    about = one.option.metadata
    parsed = GenericAlias(list, one.parsed_as) if one.repeats else one.parsed_as
    if one.is_argument:  # hidden, because typer would list it with its Python type
        info = typer.Argument(metavar=one.metavar, hidden=True)
    else:
        help = about["help"] + " Repeatable." * one.repeats
        info = typer.Option(*filter(None, (flag(one.name), about["short"])), metavar=one.metavar, help=help)
    return Parameter(one.name, Parameter.KEYWORD_ONLY, default=one.default, annotation=Annotated[parsed, info])
