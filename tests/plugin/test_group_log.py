"""The group log, from the sampler in verl's real trainer."""

import json
import resource
import signal

import pandas as pd
import pytest

from plugin_harness import ALL_RIGHT, ALL_WRONG, MIXED, RIGHT, WRONG, write_rows
from verl_composition import CompositionError

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("queue")]


@pytest.fixture
def logged(harness, tmp_path):
    def build(preset, script=lambda row: MIXED, **changes):
        return harness(preset, script, {"trainer.default_local_dir": str(tmp_path), **changes})

    return build


def test_every_group_is_there_with_its_verdicts_and_whether_it_was_trained_on(logged, tmp_path):
    slip = WRONG | {"pred": "7", "parts": json.dumps([[False, "41"], [False, "7"]])}
    right = RIGHT | {"pred": "8", "parts": json.dumps([[True, None], [True, None]])}
    groups = [ALL_RIGHT, [right, slip, slip, slip], ALL_WRONG, [RIGHT, None, WRONG, RIGHT], [None] * 4]
    run = logged("stages", lambda row: (groups + [MIXED] * 99)[row["number"]], **{"composition.stage_depths": [2]})
    first, second = run.step(), run.step()
    log = pd.read_parquet(tmp_path / "groups")
    assert list(log.step) == [1] * len(first.submitted) + [2] * len(second.submitted)
    assert list(log.outcome[:5]) == ["solve_all", "mixed", "solve_none", "failed", "failed"]
    assert list(log.prompt[log.trained]) == [row["text"] for row in first.trained + second.trained]
    mixed, row = log.iloc[1], first.submitted[1]
    assert (mixed.correct, mixed.total, mixed.tokens, mixed.depth) == (1, 4, 8, 2)
    assert (list(mixed.seed_ids), mixed.label) == (row["extra_info"]["seed_ids"], row["reward_model"]["ground_truth"])
    assert [(part["tried"], part["right"], list(part["answers"])) for part in mixed.parts] == [
        (4, 1, [{"answer": "41", "count": 3}]),
        (1, 1, []),
    ]
    assert list(mixed.wrong_answers) == [{"answer": "7", "count": 3}]


def test_a_resume_doubles_no_step_and_destroys_none(logged, tmp_path):
    run = logged("static", **{"data.train_files": write_rows(tmp_path / "theirs.parquet", list("abcdefgh"))})
    run.step()
    saved = run.save(tmp_path / "data.pt")
    run.step(), run.step()
    again = logged("static", **{"data.train_files": str(tmp_path / "theirs.parquet")}).resume(saved, 1).step()
    log = pd.read_parquet(tmp_path / "groups")
    assert set(log.step) == {1, 2} and list(log.prompt[log.step == 2]) == again.texts
    assert set(log.source) == {"theirs"} and len(list(tmp_path.glob("groups/_replaced_*/*.parquet"))) == 2


def test_a_step_that_stops_the_run_is_logged_too(logged, tmp_path):
    with pytest.raises(CompositionError, match="too easy"):
        logged("static", lambda row: ALL_RIGHT, **{"composition.max_gen_batches": 2}).step()
    log = pd.read_parquet(tmp_path / "groups")
    assert len(log) == 8 and not log.trained.any()


def test_a_full_disk_warns_once_and_the_run_goes_on(logged, tmp_path, capsys):
    run, limits = logged("static"), resource.getrlimit(resource.RLIMIT_FSIZE)
    handler = signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (500, limits[1]))
    try:
        run.step(), run.step()
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
    run.step()
    assert capsys.readouterr().out.count("the group log lacks step") == 1
    assert set(pd.read_parquet(tmp_path / "groups").step) == {3}


def test_it_can_be_turned_off(logged, tmp_path):
    logged("static", **{"composition.group_log": False}).step()
    assert not (tmp_path / "groups").exists()
