"""Imports point one way, and the light entry points stay light."""

import ast
import subprocess
import sys
from collections import Counter

import pytest

TRAINER = {"verl", "torch", "ray", "transformers", "transfer_queue", "hydra"}
# Each room may import those before it, and no later one.
ROOMS = [
    *(f"verl_composition.{name}" for name in ("answers", "chains", "reward", "tables", "analysis", "curriculum")),
    *(f"verl_composition.{name}" for name in ("sampling", "plugin")),
    *(f"verl_compose.{name}" for name in ("llm", "build", "check", "evaluate", "forecast", "report", "cli")),
]
TERMINAL = {"typer", "click", "rich"}


def barred_in(room):
    # verl's wheel installs top-level `tests` and `scripts` packages.
    barred = {"tests", "scripts", *ROOMS[ROOMS.index(room) + 1 :], "verl_composition.cpu"}
    if room.startswith("verl_compose."):
        barred |= TRAINER - {"transformers"} | {"verl_composition.plugin"}
    else:
        barred |= {"verl_compose"} if room == "verl_composition.plugin" else TRAINER | {"verl_compose"}
    return barred if room == "verl_compose.cli" else barred | TERMINAL


def sources(root, package):
    folder = root / ("data_tools" if package.split(".")[0] == "verl_compose" else "") / package.replace(".", "/")
    files = list(folder.rglob("*.py"))
    assert files
    return files


def imported(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{path} has a relative import"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


@pytest.mark.parametrize("room", [*ROOMS, "verl_composition.cpu"])
def test_imports_point_one_way(root, room):
    barred = barred_in(room) if room in ROOMS else {"tests", "scripts", *ROOMS}
    found = [
        f"{path.name} imports {name}"
        for path in sources(root, room)
        for name in imported(path)
        if any(f"{name}.".startswith(f"{package}.") for package in barred)
    ]
    assert found == []


def test_no_two_classes_share_a_name(root):
    files = sources(root, "verl_composition") + sources(root, "verl_compose")
    names = Counter(
        node.name for path in files for node in ast.parse(path.read_text()).body if isinstance(node, ast.ClassDef)
    )
    assert [name for name, count in names.items() if count > 1] == []


@pytest.mark.parametrize(
    "code",
    [
        "from verl_composition import *",
        "from verl_compose.cli.app import make_app; make_app()(['--help'], standalone_mode=False)",
    ],
)
def test_no_heavy_import(code):
    probe = f"{code}\nimport sys\nprint('loaded:', *{{'torch', 'ray', 'verl', 'sympy'}} & set(sys.modules))"
    result = subprocess.run([sys.executable, "-c", probe], capture_output=True, text=True, check=True)
    assert result.stdout.splitlines()[-1] == "loaded:"
