"""The commands of the guide and the README, in order, on the guide's own script.

Where the script would train on GPUs, verl's real trainer runs a toy model on a CPU instead. test_install.py runs the
README's `pip install` commands, and tests/optional/test_demo.py runs `make demo`.
"""

import json
import re
import shlex
import sys

import pandas as pd
import pytest

from manual import blocks, commands, run_line
from tiny_policy import ANSWERS, write_model
from user_rows import GSM8K, sums, write

pytestmark = pytest.mark.slow

GUIDE = "docs/guide.md"
TOY_SIZES = (
    "data.train_batch_size=4 actor_rollout_ref.actor.ppo_mini_batch_size=4 actor_rollout_ref.rollout.n=4 "
    "data.max_response_length=4 trainer.total_training_steps=4"
)
PYTHON3 = f"""#!/bin/sh
[ "$2" = verl.trainer.main_ppo ] || exec {shlex.quote(sys.executable)} "$@"
shift 2
exec {shlex.quote(sys.executable)} -m verl_composition.cpu "$@" {TOY_SIZES}
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("guide")
    (script,) = blocks(GUIDE, "bash")
    (folder / "train.sh").write_text(script.replace('"$@"', '+data.cache_dir=cache "$@"'))
    (folder / "bin").mkdir()
    (folder / "bin/python3").write_text(PYTHON3)
    (folder / "bin/python3").chmod(0o755)
    says = {f"Problem 1: \\boxed{{{first}}}\n#### {last}": 0.25 for first in ANSWERS for last in ANSWERS}
    write_model(folder / "model", says)
    write(folder / "data/train.parquet", sums(24))
    write(folder / "data/test.parquet", sums(32)[24:])
    return folder


def run(line, folder):
    return run_line(line, folder, MODEL="model", HF_DATASETS_CACHE=str(folder / "datasets"))


@pytest.fixture(scope="module")
def printed(folder):
    lines = dict.fromkeys([*commands(GUIDE), *commands("README.md")])
    return {
        line: run(re.sub(r"--tokens \S+", "--tokens 100", line), folder)
        for line in lines
        if not line.startswith(("pip install", "make "))
    }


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
    seeds, rows = pd.read_csv(folder / "suspects.csv"), pd.read_parquet(folder / "data/train.parquet")
    assert len(seeds) == 24
    assert all(seed.problem in rows.prompt[seed.row][-1]["content"] for seed in seeds.itertuples())


def test_the_run_is_handed_over_without_its_weights(printed, folder):
    assert list((folder / "runs/main").rglob("model_*.pt")) and not list((folder / "received").rglob("model_*.pt"))
    here, there = (output_of(printed, f"seeds {run}").splitlines() for run in ("runs/main", "received/main"))
    assert len(here) > 20 and here[1:] == there[1:]


def test_a_real_small_model_trains_without_a_gpu(printed, folder):
    assert set(pd.read_parquet(folder / "runs/cpu/groups").step) == {1, 2}


@pytest.mark.parametrize("key", ["overlong_buffer_cfg", "reward_model.enable"])
def test_the_overrides_for_other_scripts_pass_the_check(key, folder):
    (overrides,) = (" ".join(block.split()) for block in blocks("docs/scripts.md", "text") if key in block)
    assert "OK." in run(f"MAIN=verl_composition.plugin bash train.sh +composition=adaptive {overrides}", folder)
