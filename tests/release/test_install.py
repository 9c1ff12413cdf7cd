"""A wheel and a git URL each install into a new environment, with no torch, and bring everything that a user needs."""

import json
import os
import re
import shlex
import subprocess
import sys

import pytest

from manual import commands

pytestmark = pytest.mark.slow
from_the_wheel = pytest.mark.parametrize("tools", ["wheel"], indirect=True, scope="module")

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


def run(*command, cwd, **variables):
    env = {name: value for name, value in os.environ.items() if name not in ("PYTHONPATH", "VIRTUAL_ENV")} | variables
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
def environment(tmp_path_factory):
    folder = tmp_path_factory.mktemp("environment")
    run(sys.executable, "-m", "venv", folder, cwd=folder)
    return folder / "bin"


@pytest.fixture(scope="module", params=["wheel", "readme"])
def tools(request, clone, environment, tmp_path_factory):
    """The programs of an environment that has the project. The wheel is built from the sdist.

    The README's commands install it from a clone and then from a git URL.
    """
    lines = [line for line in commands("README.md") if line.startswith("pip install")]
    assert "git+" in lines[-1]
    if request.param == "wheel":
        folder = tmp_path_factory.mktemp("built")
        run(sys.executable, "-m", "build", "--outdir", folder, clone, cwd=folder)
        lines = [f"pip install --no-compile {shlex.quote(str(folder))}/*.whl"]
    path = f"{environment}{os.pathsep}{os.environ['PATH']}"
    for line in lines:
        run(environment / "pip", "uninstall", "--yes", "verl-composition", cwd=clone)
        run("bash", "-c", line, cwd=clone, PATH=path, REPO_URL=f"file://localhost{clone}")  # Old pips need a host.
        run(environment / "verl-compose", "--version", cwd=environment)
    return environment


def test_install_does_the_main_job(tools, tmp_path):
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


@from_the_wheel
def test_every_copied_recipe_works_without_the_repository(tools, clone, tmp_path):
    run(tools / "verl-compose", "recipes", cwd=tmp_path)
    copy, path = tmp_path / "recipes", f"{tools}{os.pathsep}{os.environ['PATH']}"
    for original, folder in ((clone / "recipes", copy), (clone / "data_tools/datasets", copy / "datasets")):
        assert {file.name for file in original.iterdir()} == {file.name for file in folder.glob("*.*")}

    (tmp_path / "rows.parquet").touch()
    files = {"TRAIN_FILES": "rows.parquet", "VAL_FILES": "rows.parquet"}
    for script in sorted({*copy.glob("*.sh")} - {copy / "common.sh", copy / "smoke.sh"}):
        serves = script.stem in ("serve", "eval")
        printed = run(script, *["Qwen/Qwen3-4B-Base"] * serves, cwd=tmp_path, PATH=path, DRY_RUN="1", GPUS="8", **files)
        assert ("vllm" if serves else "+composition=") in printed
    for script in copy.rglob("*.sh"):
        assert script.name == "common.sh" or "default" in run(script, "-h", cwd=tmp_path)

    run(tools / "python", copy / "smoke.py", "data", tmp_path, "Qwen/Qwen3-4B-Base", "", cwd=tmp_path)
    assert (tmp_path / "test.parquet").is_file()


def test_the_copied_manual_is_whole(tools, clone, tmp_path):
    run(tools / "verl-compose", "docs", cwd=tmp_path)
    copy = tmp_path / "verl-composition-docs"
    for file in (clone / "README.md", clone / "CHANGELOG.md", *(clone / "docs").rglob("*.*")):
        assert (copy / file.relative_to(clone)).read_bytes() == file.read_bytes()
    for page in copy.rglob("*.md"):
        links = re.findall(r"\]\(([\w./-]+\.(?:md|png|svg))[#)]", page.read_text())
        assert [link for link in links if not (page.parent / link).exists()] == [], page.name


@from_the_wheel
@pytest.mark.parametrize("module", ["verl_compose", "verl_composition.plugin", "verl_composition.cpu"])
def test_help_needs_no_verl_and_ends_with_the_way_to_the_manual(module, tools, tmp_path):
    assert "verl-compose docs" in run(tools / "python", "-m", module, "-h", cwd=tmp_path).splitlines()[-1]
