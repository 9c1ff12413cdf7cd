"""A wheel and a git URL each install into a new environment, with no torch, and do the main job there."""

import json
import os
import subprocess
import sys

import pytest

pytestmark = pytest.mark.slow

USE_FROM_PYTHON = r"""
from importlib.metadata import entry_points
from importlib.util import find_spec
import sys, verl_composition
from verl_composition import Bank, Curriculum, compute_score

assert verl_composition.__file__.startswith(sys.prefix), verl_composition.__file__
assert not any(map(find_spec, ("torch", "verl", "ray")))
assert [point.name for point in entry_points(group="verl.plugins")] == ["composition"]
curriculum = Curriculum(Bank.read("bank.parquet"), {"mode": "adaptive", "min_depth": 2})
chain = curriculum.draw()
assert compute_score("math", rf"\boxed{{{chain.answer}}}", chain.answer)["score"] == 1
assert compute_score("math", r"\boxed{\sin^2 x}", r"1 - \cos^2 x")["score"] == 1  # needs a worker
curriculum.observe(chain.key, correct=5, total=8)
assert curriculum.end_step()["mixed"] == 1
"""


def run(*command, cwd):
    env = {name: value for name, value in os.environ.items() if name not in ("PYTHONPATH", "VIRTUAL_ENV")}
    result = subprocess.run(list(map(str, command)), cwd=cwd, env=env, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout[-4000:] + result.stderr[-4000:]
    return result.stdout


@pytest.fixture(scope="module")
def clone(root, tmp_path_factory):
    """The last commit, so that a file that was never added cannot help."""
    if not (root / ".git").exists():
        pytest.skip("needs a git checkout")
    folder = tmp_path_factory.mktemp("clone")
    run("git", "clone", "--quiet", root, folder, cwd=folder)
    return folder


@pytest.fixture(scope="module")
def tools(tmp_path_factory):
    folder = tmp_path_factory.mktemp("environment")
    run(sys.executable, "-m", "venv", folder, cwd=folder)
    return folder / "bin"


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_install_does_the_main_job(source, clone, tools, tmp_path):
    requirement = f"git+{clone.as_uri()}"
    if source == "wheel":
        run(sys.executable, "-m", "build", "--outdir", tmp_path, clone, cwd=tmp_path)
        (requirement,) = tmp_path.glob("*.whl")
    run(tools / "pip", "uninstall", "--yes", "verl-composition", cwd=tmp_path)
    run(tools / "pip", "install", "--no-compile", requirement, cwd=tmp_path)

    seeds = [
        {"problem": f"One crate holds {n} jars. How many are in 7 crates?", "answer": 7 * n} for n in range(11, 31)
    ]
    (tmp_path / "seeds.json").write_text(json.dumps(seeds))
    (tmp_path / "log.jsonl").write_text('{"step": 1, "data": {"composition/mixed": 0.5}}\n')
    command = tools / "verl-compose"
    run(command, "prepare", "seeds.json", "-o", "bank.parquet", cwd=tmp_path)
    run(command, "build", "bank.parquet", "-o", "train.parquet", "--per-seed", 2, cwd=tmp_path)
    assert "OK. 40 rows" in run(command, "check", "train.parquet", "--bank", "bank.parquet", cwd=tmp_path)
    run(command, "report", "log.jsonl", "-o", "report.html", cwd=tmp_path)
    assert "<svg" in (tmp_path / "report.html").read_text()
    run(tools / "python", "-c", USE_FROM_PYTHON, cwd=tmp_path)
