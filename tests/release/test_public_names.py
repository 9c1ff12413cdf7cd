"""What users' programs and scripts may rely on. A line is added to public_names.json; none is changed or removed."""

import importlib
import inspect
import json
from dataclasses import fields, is_dataclass
from pathlib import Path

import typer

from verl_compose.cli.app import make_app
from verl_composition.plugin.settings import defaults

PINNED = json.loads(Path(__file__).with_name("public_names.json").read_text())
MODULES = (
    "verl_compose",
    "verl_composition",
    "verl_composition.reward",
    "verl_composition.curriculum",
    "verl_composition.cpu",
)


def parameters(function):
    """Each parameter with its place, and `=` if it may be left out."""
    return [
        f"{place}:{one.name}{'' if one.default is one.empty else '='}"
        for place, one in enumerate(inspect.signature(function).parameters.values())
    ]


def python_names():
    found = {"verl_compose.rules.analyse": parameters(importlib.import_module("verl_compose.rules").analyse)}
    for module in map(importlib.import_module, MODULES):
        for name in module.__all__:
            thing, path = getattr(module, name), f"{module.__name__}.{name}"
            if not inspect.isclass(thing):
                found[path] = parameters(thing) if callable(thing) else list(thing)
                continue
            own = {key for key in vars(thing) if not key.startswith("_")}
            found[path] = sorted(own | {field.name for field in fields(thing)} if is_dataclass(thing) else own)
            for key in own | (set() if is_dataclass(thing) else {"__init__"} & set(vars(thing))):
                if inspect.isroutine(getattr(thing, key)):
                    found[f"{path}.{key}"] = parameters(getattr(thing, key))
    found["verl_composition.plugin"] = importlib.import_module("verl_composition.plugin").__all__
    return found


def flags():
    commands = typer.main.get_command(make_app()).commands
    return {
        name: sorted(flag for option in command.params for flag in option.opts if flag.startswith("-"))
        for name, command in commands.items()
    }


def current():
    recipes = Path(__file__).resolve().parents[2] / "recipes"
    return {
        **python_names(),
        **{f"verl-compose {name}": options for name, options in flags().items()},
        "composition.*": sorted(defaults()),
        "recipes": sorted(path.name for path in recipes.glob("*.sh")),
    }


def missing(wanted, present):
    return [f"{owner}: {name}" for owner in wanted for name in ("", *wanted[owner]) if not has(present, owner, name)]


def has(names, owner, name):
    return owner in names and (not name or name in names[owner])


def test_no_released_name_is_gone():
    assert missing(PINNED, current()) == []


def test_every_public_name_is_pinned():
    assert missing(current(), PINNED) == []
