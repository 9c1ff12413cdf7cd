"""The group log's folder after a kill, a failure and odd rows. tests/plugin has it in verl's trainer."""

import signal
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pandas as pd

from verl_composition.curriculum.outcome import GroupOutcome
from verl_composition.sampling.filter import FilteredGroup, Rollout
from verl_composition.sampling.group_log import GroupLog
from verl_composition.sampling.recorder import Recorder

KILLED_IN_STEP_2 = """
import os, signal, sys
import pyarrow.parquet as pq
from verl_composition.sampling.filter import FilteredGroup
from verl_composition.sampling.group_log import GroupLog

log, groups = GroupLog(sys.argv[1]), {"a": FilteredGroup()}
log.write(1, groups, ())
pq.ParquetWriter.close = lambda writer: os.kill(os.getpid(), signal.SIGKILL)
log.write(2, groups, ())
"""


def group(content="2 + 2?", wrong=(), **row):
    row = {"raw_prompt": [{"role": "user", "content": content}], **row}
    outcome = GroupOutcome(1, 8, tokens=80, wrong_answers=Counter(wrong))
    return {"a": FilteredGroup(Rollout({}, {}, 0, 10, 5, 10, row=row), outcome=outcome, failed=False)}


def launch(folder, step=0, after=None):
    recorder = Recorder(folder, 1, {})
    recorder.begin(step, after.state_dict() if after else {}, {})
    return recorder


def read(folder):
    return pd.read_parquet(folder / "groups")


def test_a_kill_in_the_middle_of_a_write_leaves_a_table_and_the_resume_tidies_up(tmp_path):
    assert subprocess.run([sys.executable, "-c", KILLED_IN_STEP_2, tmp_path], check=False).returncode == -signal.SIGKILL
    (half,) = tmp_path.glob("groups/.*")
    assert half.stat().st_size and list(read(tmp_path).step) == [1]
    GroupLog(tmp_path).write(2, group(), "a")
    assert list(read(tmp_path).step) == [1, 2] and not half.exists()


def test_a_step_that_samples_twice_keeps_both_and_a_resume_replaces_both(tmp_path):
    log = launch(tmp_path)
    for step, text in ((1, "a"), (1, "b"), (2, "c"), (2, "d")):
        log.add_groups(step, group(text), ())
    assert list(read(tmp_path).prompt) == list("abcd")
    launch(tmp_path, 1, log).add_groups(2, group("e"), ())
    assert list(read(tmp_path).prompt) == list("abe")


def test_a_resume_on_a_full_disk_keeps_no_abandoned_step_once_there_is_room(tmp_path, monkeypatch):
    killed, resumed = launch(tmp_path), Recorder(tmp_path, 1, {})
    for step in (1, 2, 3):
        killed.add_groups(step, group("old"), ())

    def full(*_, **__):
        raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(Path, "mkdir", full)
        patch.setattr("builtins.print", full)
        resumed.begin(1, killed.state_dict(), {})
        resumed.add_groups(2, group("lost"), ())
    resumed.add_groups(3, group("new"), ())
    assert read(tmp_path)[["step", "prompt"]].to_numpy().tolist() == [[1, "old"], [3, "new"]]


def test_turns_pictures_and_odd_answers(tmp_path):
    turns = [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": [{"type": "image", "image": object()}, {"type": "text", "text": "How many?"}]},
    ]
    wrong = {"": 9, " | ": 8, "\ud800": 4, "7" * 999: 3, "5": 2, "6": 1}
    GroupLog(tmp_path).write(1, group(raw_prompt=turns, wrong=wrong, reward_model={"ground_truth": [3]}), ())
    (row,) = read(tmp_path).itertuples()
    assert (row.prompt, list(row.earlier_messages), row.label) == ("How many?", turns[:1], "[3]")
    assert [(one["answer"], one["count"]) for one in row.wrong_answers] == [("?", 4), ("7" * 200, 3), ("5", 2)]


def test_a_row_that_cannot_be_logged_ends_no_run(tmp_path, capsys):
    launch(tmp_path).add_groups(1, group(raw_prompt=7), ())
    assert "the group log lacks step 1" in capsys.readouterr().out
