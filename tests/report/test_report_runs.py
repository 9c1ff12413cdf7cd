import numpy as np
import pytest

from stored_results import write_log
from verl_compose.report.charts import moving_mean
from verl_compose.report.inputs import find_inputs, read_inputs
from verl_composition.errors import CompositionError

MIXED, VAL = "composition/mixed", "val-core/HuggingFaceH4/MATH-500/acc/mean@4"


def read(*arguments):
    return read_inputs(find_inputs([str(argument) for argument in arguments]))[0]


def mixed(steps, value):
    return [(step, {MIXED: value}) for step in steps]


def test_a_resume_replaces_the_steps_after_its_checkpoint(tmp_path):
    write_log(tmp_path / "metrics/20260102.jsonl", [(2, {VAL: 0.5}), *mixed([3], 0.9)])
    write_log(tmp_path / "metrics/20260101.jsonl", [(0, {VAL: 0.1}), *mixed([1, 2, 3], 0.2), (4, {MIXED: 0, VAL: 1})])
    (run,) = read(tmp_path)
    assert run.series(MIXED) == {1: 0.2, 2: 0.2, 3: 0.9}
    assert run.validation() == {("HuggingFaceH4/MATH-500", "acc"): {0: 0.1, 2: 0.5}}
    assert run.notes == ["2 steps are left out, because a later launch resumed from before them."]


def test_steps_repeated_in_one_file_count_once(tmp_path):
    (run,) = read(write_log(tmp_path / "run.jsonl", mixed([1, 2, 3], 0.2) + mixed([2, 3, 4], 0.4)))
    assert run.series(MIXED) == {1: 0.2, 2: 0.4, 3: 0.4, 4: 0.4}


def test_launches_that_never_trained_lose_nothing(tmp_path):
    write_log(tmp_path / "metrics/1.jsonl", mixed([1, 2, 3], 0.2))
    write_log(tmp_path / "metrics/2.jsonl", [(2, {VAL: 0.5})])
    write_log(tmp_path / "metrics/3.jsonl", [])
    assert list(read(tmp_path)[0].series(MIXED)) == [1, 2, 3]


def test_a_half_written_last_line_is_left_out_and_named(tmp_path):
    (run,) = read(write_log(tmp_path / "run.jsonl", mixed([1], 0.2), tail='{"step":2,"data":{"compos'))
    assert list(run.steps) == [1]
    assert "half written" in run.notes[0]


def test_a_damaged_line_and_the_gap_that_it_leaves_are_named(tmp_path):
    (run,) = read(write_log(tmp_path / "run.jsonl", mixed([1], 0.2), tail='{"step":2,"da\n{"step":3,"data":{}}\n'))
    assert list(run.steps) == [1, 3]
    assert "line 2 is not" in run.notes[0] and "lacks step 2." in run.notes[1]


def test_values_that_are_no_numbers_are_gaps(tmp_path):
    (run,) = read(write_log(tmp_path / "run.jsonl", [(1, {MIXED: None}), (2, {MIXED: [1]}), (3, {MIXED: 1})]))
    assert run.series(MIXED) == {3: 1.0}


def test_stage_switches_and_depth_shares(tmp_path):
    records = [
        (step, {"composition/stage": stage, f"composition/depth_{stage}/share": 1})
        for step, stage in enumerate([1, 1, 2, 10], 1)
    ]
    (run,) = read(write_log(tmp_path / "run.jsonl", [(0, {VAL: 0}), *records]))
    assert run.stage_switches() == [3, 4]
    shares = {depth: list(series.values()) for depth, series in run.depth_shares().items()}
    assert list(shares.items()) == [(1, [1, 1, 0, 0]), (2, [0, 0, 1, 0]), (10, [0, 0, 0, 1])]


def test_smoothing_keeps_the_drop_at_a_stage_switch():
    values = np.array([0.8] * 50 + [0.1] * 50)
    assert moving_mean(range(1, 101), values, [51]) == pytest.approx(values)
    assert 0.1 < moving_mean(range(1, 101), values, [])[50] < 0.8


def test_a_folder_of_runs_gives_those_that_have_started(tmp_path):
    for name, steps in (("b", [1]), ("a", [1]), ("queued", [])):
        write_log(tmp_path / name / "metrics/1.jsonl", mixed(steps, 0.2))
    (tmp_path / "notes.txt").touch()
    assert [run.name for run in read(tmp_path)] == ["a", "b"]


def test_runs_get_short_distinct_names(tmp_path):
    for log in ("a/run/metrics/1.jsonl", "b/run/metrics/1.jsonl", "project/x.jsonl", "project/lr=1e-6.jsonl"):
        write_log(tmp_path / log, mixed([1], 0.2))
    (tmp_path / "project/seeds.jsonl").write_text('{"problem": "1+1", "answer": "2"}\n')
    project = tmp_path / "project"
    runs = read(tmp_path / "a/run", tmp_path / "b/run/metrics", project, f"x={project}/lr=1e-6.jsonl")
    assert [run.name for run in runs] == ["a/run", "b/run", "lr=1e-6", "x", "x (2)"]


@pytest.mark.parametrize(
    "text, message",
    [
        ("", "no step has been logged"),
        ("step:1 - actor/loss:0.1\n", "line 1 is not"),
        ('{"problem": "1+1"}\n', "line 1 is not"),
    ],
)
def test_a_file_that_is_no_log_is_refused(tmp_path, text, message):
    (tmp_path / "run.jsonl").write_text(text)
    with pytest.raises(CompositionError, match=f"run.jsonl.*{message}"):
        read(tmp_path / "run.jsonl")


@pytest.mark.parametrize("name, message", [("absent", "no such file"), (".", "trainer.logger")])
def test_a_path_without_logs_is_refused(tmp_path, name, message):
    with pytest.raises(CompositionError, match=message):
        read(tmp_path / name)
