"""The examples in the manual run, or where they need a GPU, a server or the hub, at least name real flags and keys."""

import json
import re
import subprocess
import sys

import pytest
import typer

from manual import ROOT, blocks, commands, run_line
from user_rows import sums, write
from verl_compose.cli.app import make_app
from verl_composition.plugin.settings import defaults

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("patches/**/*.md")])


def anchors(page):
    headings = re.findall(r"^#+ (.+)", page.read_text(), re.M)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.slow
def test_data_commands_run_as_written(tmp_path):
    pairs = [(jars, crates) for jars in range(23, 53) for crates in range(7, 22)]
    seeds = [{"problem": f"One crate holds {a} jars. How many are in {b} crates?", "answer": a * b} for a, b in pairs]
    (tmp_path / "seeds.jsonl").write_text("\n".join(map(json.dumps, seeds)))
    write(tmp_path / "gsm8k.parquet", sums(24))
    assert "OK." in run_line("\n".join(commands("docs/data.md")), tmp_path)


@pytest.mark.parametrize("page", ["chains.md", "python.md", "reward.md"])
def test_python_examples_run(page, tmp_path):
    examples = blocks(f"docs/{page}", "python")
    assert examples
    result = subprocess.run([sys.executable, "-c", "\n".join(examples)], cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_flags_keys_scripts_and_links_exist(page):
    known = typer.main.get_command(make_app()).commands
    text, unknown = page.read_text(), []
    for line in commands(page):
        if match := re.match(r"verl-compose (\S+)", line):
            flags = {flag for option in known[match[1]].params for flag in option.opts}
            unknown += [flag for flag in re.findall(r" (--?[a-z][\w-]*)", line.split(" #")[0]) if flag not in flags]
    unknown += [key for key in re.findall(r"(?<![\w/-])composition\.([a-z_]+)", text) if key not in defaults()]
    scripts = re.findall(r"(?<![\w/])(?:recipes|benchmarks|data_tools|examples|tests)/[\w/]+\.(?:sh|py)", text)
    unknown += [path for path in scripts if not (ROOT / path).exists() and "tests/trainer/ppo" not in path]
    for link, anchor in re.findall(r"\]\((?!https?:)([\w./-]*)(?:#([\w-]+))?\)", text):
        target = page.parent / link if link else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            unknown.append(f"{link}#{anchor}")
    assert unknown == []
