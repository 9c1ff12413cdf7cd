"""`make test-demo` runs the README's `make demo` in a clone, which takes too long for `make test`."""

import json
import subprocess

import pytest


@pytest.mark.timeout(3600)
def test_the_demo_installs_itself_and_ends_with_a_comparison(root, cli, tmp_path):
    subprocess.run(["git", "clone", "--quiet", root, tmp_path], check=True)
    subprocess.run(["make", "demo"], cwd=tmp_path, check=True)
    assert "<svg" in (tmp_path / "runs/demo/report.html").read_text()
    cli("report", "runs/demo/static", "runs/demo/adaptive", "-o", "figures.json", cwd=tmp_path)
    assert len(json.loads((tmp_path / "figures.json").read_text())["verdicts"]) == 2
