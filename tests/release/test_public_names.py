"""The names that the user docs show keep working. public_names.json lists them, and no other name is pinned."""

import inspect
import json
from pathlib import Path
from pkgutil import resolve_name

import pytest
import typer

from verl_compose.cli.app import make_app
from verl_composition.plugin.settings import defaults

ROOT = Path(__file__).resolve().parents[2]
PINNED = json.loads(Path(__file__).with_name("public_names.json").read_text())


def parameters(function):
    """Each parameter as `position:name`, with `=` after it if it has a default."""
    return [
        f"{position}:{one.name}{'' if one.default is one.empty else '='}"
        for position, one in enumerate(inspect.signature(function).parameters.values())
    ]


def names_in(owner):
    if owner == "composition.*":
        return defaults()
    if owner == "recipes":
        return [path.name for path in (ROOT / "recipes").glob("*.sh")]
    if owner.startswith("verl-compose "):
        name = owner.removeprefix("verl-compose ")
        command = typer.main.get_command(make_app([name])).commands[name]
        return [flag for option in command.params for flag in option.opts]
    thing = resolve_name(owner)
    if inspect.isroutine(thing):
        # A parameter that gains a default breaks no caller.
        return [spelling for one in parameters(thing) for spelling in (one, one.removesuffix("="))]
    if inspect.isclass(thing):
        return [*dir(thing), *(name for base in thing.__mro__ for name in inspect.get_annotations(base))]
    if inspect.ismodule(thing):
        return getattr(thing, "__all__", dir(thing))
    return thing


@pytest.mark.parametrize("owner", PINNED)
def test_no_documented_name_is_gone(owner):
    assert set(PINNED[owner]) - set(names_in(owner)) == set()
