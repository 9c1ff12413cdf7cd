"""The series in patches/ applies to verl's released source, and its own tests pass there."""

import os
import re
import subprocess
import sys
import tarfile

import pytest

from verl_composition.cpu import environment, scratch_folder

# The series' tests join a Ray that is already running, so ours, on loopback, is the only one.
RUN_ON_LOOPBACK = """
import sys, pytest, ray, verl
from pathlib import Path
from verl_composition.cpu import ray_options
assert Path(verl.__file__).is_relative_to(Path.cwd()), verl.__file__
ray.init(**ray_options(Path(sys.argv[1])))
sys.exit(pytest.main(["-q", "-p", "no:cacheprovider", *sys.argv[2:]]))
"""


def run(*command, cwd, env=None):
    result = subprocess.run(command, cwd=cwd, env={**os.environ, **(env or {})}, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout[-6000:] + result.stderr[-6000:]
    return result.stdout


def git(*arguments, cwd):
    identity = ("-c", "user.name=test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false")
    return run("git", *identity, *arguments, cwd=cwd)


@pytest.fixture(scope="module")
def patched(root, tmp_path_factory):
    folder = tmp_path_factory.mktemp("upstream")
    download = ("download", "--no-deps", "--no-binary", "verl", "verl==0.9.1")
    run(sys.executable, "-m", "pip", *download, cwd=folder)
    with tarfile.open(folder / "verl-0.9.1.tar.gz") as archive:
        archive.extractall(folder, filter="data")
    source = folder / "verl-0.9.1"
    git("init", cwd=source)
    git("add", "-A", cwd=source)
    git("commit", "-m", "v0.9.1", cwd=source)
    git("tag", "released", cwd=source)
    git("am", "-k", *sorted(map(str, (root / "patches").glob("*.patch"))), cwd=source)
    return source


def changed(source, pattern):
    return [name for name in git("diff", "--name-only", "released", cwd=source).split() if re.search(pattern, name)]


@pytest.mark.slow
def test_series_keeps_verls_style(patched):
    for subject in git("log", "--format=%s", "released..", cwd=patched).splitlines():
        assert re.match(r"\[[a-z, ]+\] (feat|fix): ", subject), subject
    for tool in (("check",), ("format", "--check")):
        run(sys.executable, "-m", "ruff", *tool, *changed(patched, r"\.py$"), cwd=patched)


@pytest.mark.slow
def test_series_passes_its_own_tests(patched, root):
    tests = changed(patched, r"^tests/")
    assert len(tests) == 2
    with scratch_folder() as scratch:
        env = {**environment(scratch), "PYTHONPATH": str(patched)}
        output = run(sys.executable, "-c", RUN_ON_LOOPBACK, str(scratch), *tests, cwd=patched, env=env)
    claimed = re.search(r"\d+ passed", (root / "patches" / "PULL_REQUEST.md").read_text())[0]
    assert claimed in output and "skipped" not in output
