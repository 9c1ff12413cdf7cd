"""The series in patches/ applies to verl's released source, and its own tests pass there."""

import re
import sys

import pytest

from other_verls import git, patched_source, run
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


@pytest.fixture(scope="module")
def patched(tmp_path_factory):
    return patched_source(tmp_path_factory.mktemp("upstream"))


def changed(source, pattern):
    return [name for name in git("diff", "--name-only", "released", cwd=source).split() if re.search(pattern, name)]


@pytest.mark.slow
def test_series_keeps_verls_style(patched):
    for subject in git("log", "--format=%s", "released..", cwd=patched).splitlines():
        assert re.match(r"\[[a-z, ]+\] (feat|fix): ", subject), subject
    for tool in (("check",), ("format", "--check")):
        run(sys.executable, "-m", "ruff", *tool, *changed(patched, r"\.py$"), cwd=patched)


@pytest.mark.slow
def test_series_passes_its_own_tests(patched):
    tests = changed(patched, r"^tests/")
    assert len(tests) == 2
    with scratch_folder() as scratch:
        env = {**environment(scratch), "PYTHONPATH": str(patched)}
        output = run(sys.executable, "-c", RUN_ON_LOOPBACK, str(scratch), *tests, cwd=patched, env=env)
    assert "skipped" not in output
