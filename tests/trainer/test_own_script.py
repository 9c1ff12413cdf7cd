"""A user's own script, rows and reward in verl's real trainer, with one override added."""

import os
import re
import shlex
import sys
from collections import defaultdict
from pathlib import Path

import pandas as pd
import pytest

from tiny_policy import write_model
from trainer_launch import run_command
from user_rows import GSM8K, chats, sums, write
from verl_composition import Bank

pytestmark = pytest.mark.slow

SCRIPT = Path(__file__).with_name("own_script") / "run_gsm8k.sh"


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """The script's one epoch of four steps, and then a second with weights of its own."""
    folder = tmp_path_factory.mktemp("own script")
    model = write_model(folder / "model", {"#### 17": 0.5, "#### 19": 0.5})
    write(folder / "data/gsm8k/train.parquet", sums(24))
    write(folder / "data/gsm8k/test.parquet", sums(4))
    write(folder / "data/chat/train.parquet", chats(8))
    # The script's `python3 -m verl.trainer.main_ppo` becomes the same trainer on a CPU.
    python = folder / "python3"
    python.write_text(f'#!/bin/sh\nshift 2\nexec {shlex.quote(sys.executable)} -m verl_composition.cpu "$@"\n')
    python.chmod(0o755)
    variables = {"PATH": f"{folder}{os.pathsep}{os.environ['PATH']}"}

    def run(*overrides):
        preset = ["+composition=adaptive", "composition.answer=tail"]  # This policy writes only one answer.
        return run_command(folder, model, ["bash", SCRIPT, *preset, *overrides], variables)

    return run(), run("trainer.total_epochs=2", "composition.weights={openai/gsm8k:0.5,chat:0.5}")


def test_the_files_are_prepared_once_and_the_scorers_tried_before_ray_starts(runs):
    first, resumed = runs
    early = first.output.partition("Started a local Ray instance")[0]
    assert early.count(f"Preparing {first.folder}/data/") == 2 == first.output.count("] Preparing ")
    assert f"{GSM8K}: 24 rows, 24 composed" in early and "chat: 8 rows, 0 composed, 8 pass through" in early
    assert re.search(r"scorer: +compute_score from", early) and first.output.count("24 composed") == 1
    assert "Preparing" not in resumed.output


def test_it_trains_on_chains_in_the_users_format_and_on_the_other_source(runs):
    first, _ = runs
    assert first.series("training/global_step") == [1, 2, 3, 4]
    assert min(first.series("actor/grad_norm")) > 0
    # The tiny tokenizer keeps only numbers, names and things. Hana is in the system prompt, and Gus in the chats.
    prompts = [row["input"] for step in range(1, 5) for row in first.dumped("rollouts", step)]
    assert all(text.startswith(("Hana", "Gus")) for text in prompts)
    assert any(len(re.findall("Ada|Ben|Cleo|Dev|Eli|Fay", text)) > 2 for text in prompts)
    assert 1 <= first.metrics[-1][f"val-core/{GSM8K}/reward/mean@1"] <= 3


def test_a_shaped_reward_and_fractional_scores_train_the_groups_that_teach(runs):
    scores = defaultdict(set)
    for step in range(1, 9):
        for row in runs[0].dumped("rollouts", step):
            scores[row["input"].startswith("Gus"), row["uid"].split("_")[0]].add(round(row["score"], 3))
    kinds = {(is_chat, *sorted(group)) for (is_chat, _), group in scores.items()}
    assert kinds == {(False, 1, 3), (True, 0.6, 1), (True, 0, 0.4)}
    (groups,) = runs[0].folder.rglob("groups")
    shaped = pd.read_parquet(groups).query(f"source == '{GSM8K}'")
    assert set(shaped[shaped.trained].outcome) == {"mixed"}


def test_each_source_keeps_its_share_after_filtering(runs):
    for run, steps, share in zip(runs, (range(1, 5), range(5, 9)), (0.25, 0.5), strict=True):
        trained = [row["input"].startswith("Gus") for step in steps for row in run.dumped("rollouts", step)]
        assert sum(trained) / len(trained) == share
        assert run.series("composition/source/chat/share") == [share] * 4
        assert min(run.series("composition/source/chat/yield")) < 1


def test_the_users_reward_yields_answers_and_the_run_lists_its_seeds(runs, cli, tmp_path):
    _, resumed = runs
    (groups,) = resumed.folder.rglob("groups")
    log = pd.read_parquet(groups).dropna(subset="depth")
    assert len(log) and log.parts.map(len).tolist() == log.depth.tolist()
    for group in log[log.depth == 1].itertuples():
        wrong = {"answer": str(17 + 19 - int(group.label)), "count": group.total - group.correct}
        assert list(group.parts[0]["answers"]) == [wrong] * (group.correct < group.total)
    assert ", step 8: " in cli("seeds", groups.parent, "-o", tmp_path / "bank.parquet").stdout
    bank = Bank.read(tmp_path / "bank.parquet")
    assert len(bank) == 24 and any(seed.pass_rates for seed in bank) and all(seed.format for seed in bank)


def test_it_resumes(runs):
    _, resumed = runs
    assert resumed.series("training/global_step") == [5, 6, 7, 8]
    assert "Restored the curriculum" in resumed.output
