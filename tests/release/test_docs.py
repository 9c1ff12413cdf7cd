"""The commands in the docs run, or where they need a GPU, a server or the hub, at least name real flags and keys."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import typer

from user_rows import sums, write
from verl_compose.cli.app import make_app
from verl_composition.plugin.settings import defaults

ROOT = Path(__file__).resolve().parents[2]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("patches/**/*.md")])
OFFLINE = re.compile(r"verl-compose (prepare|build|check|show) (?!.*(--tokenizer|--base-url|\$LLM))")


def blocks(page, languages="sh|bash"):
    return re.findall(rf"^```(?:{languages})\n(.*?)^```", page.read_text(), re.S | re.M)


def commands(page):
    return [line.strip() for block in blocks(page) for line in block.replace("\\\n", " ").splitlines()]


@pytest.mark.slow
@pytest.mark.parametrize("page", ["README.md", "docs/data.md"])
def test_data_commands_run_as_written(page, tmp_path):
    pairs = [(jars, crates) for jars in range(23, 53) for crates in range(7, 22)]
    seeds = [{"problem": f"One crate holds {a} jars. How many are in {b} crates?", "answer": a * b} for a, b in pairs]
    (tmp_path / "seeds.jsonl").write_text("\n".join(map(json.dumps, seeds)))
    write(tmp_path / "gsm8k.parquet", sums(24))
    script = [line for line in commands(ROOT / page) if OFFLINE.match(line)]
    env = {**os.environ, "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    result = subprocess.run(["bash", "-exc", "\n".join(script)], cwd=tmp_path, env=env, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    assert "OK." in result.stdout


@pytest.mark.parametrize("page", ["rules.md", "reward.md", "scoring.md"])
def test_python_examples_run(page):
    examples = blocks(ROOT / "docs" / page, "python")
    assert examples
    for example in examples:
        exec(example, {})


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_flags_keys_scripts_and_links_exist(page):
    known = typer.main.get_command(make_app()).commands
    text, unknown = page.read_text(), []
    for line in commands(page):
        if match := re.match(r"verl-compose (\S+)", line):
            flags = {flag for option in known[match[1]].params for flag in option.opts}
            unknown += [flag for flag in re.findall(r" (--?[a-z][\w-]*)", line.split(" #")[0]) if flag not in flags]
    unknown += [key for key in re.findall(r"(?<![\w-])composition\.([a-z_]+)", text) if key not in defaults()]
    scripts = re.findall(r"(?<![\w/])(?:recipes|benchmarks|data_tools|tests)/[\w/]+\.(?:sh|py)", text)
    unknown += [path for path in scripts if not (ROOT / path).exists() and "tests/trainer/ppo" not in path]
    links = re.findall(r"\]\((?!https?:|#)([\w./-]+)(?:#[\w-]+)?\)", text)
    unknown += [link for link in links if not (page.parent / link).exists()]
    assert unknown == []
