"""Imports point one way, and the light entry points stay light."""

import ast
import subprocess
import sys

import pytest

TRAINER = {"verl", "torch", "ray", "transformers", "transfer_queue", "hydra"}
OURS = {f"verl_composition.{name}" for name in ("chains", "curriculum", "reward", "plugin", "cpu")} | {"verl_compose"}
# Each folder, and what it may import of the above.
ALLOWED = {
    "verl_composition/chains": set(),
    "verl_composition/curriculum": {"verl_composition.chains"},
    "verl_composition/reward": {"verl_composition.chains"},
    "verl_composition/plugin": TRAINER | (OURS - {"verl_compose", "verl_composition.cpu"}),
    "verl_composition/cpu": TRAINER,
    # transformers only where it happens to be installed, to count tokens exactly as verl does.
    "data_tools/verl_compose": {"transformers"} | (OURS - {"verl_composition.plugin", "verl_composition.cpu"}),
}


def imported(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{path} has a relative import"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


@pytest.mark.parametrize("folder", ALLOWED)
def test_imports_point_one_way(root, folder):
    own = folder.removeprefix("data_tools/").replace("/", ".")
    # verl's wheel installs top-level `tests` and `scripts` packages.
    barred = (TRAINER | OURS | {"tests", "scripts"}) - ALLOWED[folder] - {own}
    files = list((root / folder).rglob("*.py"))
    found = [
        f"{path.name} imports {name}"
        for path in files
        for name in imported(path)
        if any(f"{name}.".startswith(f"{package}.") for package in barred)
    ]
    assert files and found == []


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
