"""The commands of the guide and the README, in order, on the guide's own script.

The steps that train take the guide's route without a GPU, with a toy model. test_install.py runs the
README's `pip install` commands, and tests/optional/test_demo.py runs `make demo`.
"""

import json
import re

import pandas as pd
import pytest

from manual import blocks, commands, run_line
from tiny_policy import ANSWERS, write_model
from user_rows import GSM8K, sums, write

pytestmark = pytest.mark.slow

GUIDE = "docs/guide.md"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("guide")
    for name, script in zip(("train.sh", "cpu.sh"), blocks(GUIDE, "bash"), strict=True):
        (folder / name).write_text(script)
    says = {f"Problem 1: \\boxed{{{first}}}\n#### {last}": 0.25 for first in ANSWERS for last in ANSWERS}
    write_model(folder / "model", says)
    write(folder / "data/train.parquet", sums(24))
    write(folder / "data/test.parquet", sums(32)[24:])
    return folder


def run(line, folder):
    return run_line(line, folder, MODEL="'~/model'", HOME=str(folder), HF_DATASETS_CACHE=str(folder / "datasets"))


def without_a_gpu(line):
    return (
        line if line.startswith("MAIN=") else re.sub(r"--tokens \S+", "--tokens 10", line).replace("train.sh", "cpu.sh")
    )


@pytest.fixture(scope="module")
def printed(folder):
    lines = dict.fromkeys([*commands(GUIDE), *commands("README.md")])
    return {line: run(without_a_gpu(line), folder) for line in lines if not line.startswith(("pip install", "make "))}


def output_of(printed, part):
    return next(text for line, text in printed.items() if part in line)


def test_the_plan_shows_the_source_and_a_chain(printed):
    plan = output_of(printed, "verl_composition.plugin")
    assert f"{GSM8K}: 24 rows, 24 composed" in plan and "Problem 2." in plan


def test_the_pilot_and_the_comparison_each_give_a_verdict(printed, folder):
    assert GSM8K in output_of(printed, "pilot --tokens") and (folder / "runs/pilot/report.html").exists()
    (verdict,) = json.loads((folder / "comparison.json").read_text())["verdicts"]
    assert GSM8K in json.dumps(verdict)


def test_each_seed_is_traced_to_its_row(printed, folder):
    seeds, rows = pd.read_csv(folder / "seeds.csv"), pd.read_parquet(folder / "data/train.parquet")
    assert len(seeds) == 24
    assert all(seed.problem in rows.prompt[seed.row][-1]["content"] for seed in seeds.itertuples())


def test_the_run_is_handed_over_without_its_weights(printed, folder):
    assert list((folder / "runs/main").rglob("model_*.pt")) and not list((folder / "received").rglob("model_*.pt"))
    here, there = (output_of(printed, f"seeds {run}").splitlines() for run in ("runs/main", "received/main"))
    assert len(here) > 5 and here[1:] == there[1:]


def test_a_run_on_the_cpu_finds_the_model_and_the_checkers_bank_in_the_home_folder(printed, folder):
    assert set(pd.read_parquet(folder / "runs/main/groups").step) == {1, 2}
    assert "Preparing" in output_of(printed, "verl_composition.plugin")
    assert "Preparing" not in printed["bash train.sh +composition=adaptive"]


@pytest.mark.parametrize("key", ["overlong_buffer_cfg", "reward_model.enable"])
def test_the_overrides_for_other_scripts_pass_the_check(key, folder):
    (overrides,) = (" ".join(block.split()) for block in blocks("docs/scripts.md", "text") if key in block)
    assert "OK." in run(f"MAIN=verl_composition.plugin bash train.sh +composition=adaptive {overrides}", folder)
