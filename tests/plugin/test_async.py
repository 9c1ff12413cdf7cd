"""verl's async trainers, with a script for the rollouts. tests/sampling/test_async_step.py has the finer decisions."""

import math
import random
from collections import Counter

import pytest

from async_harness import MODES, AsyncRun
from plugin_harness import ALL_RIGHT, ALL_WRONG, MIXED, RIGHT, WRONG, Group, write_bank, write_rows
from verl_composition import CompositionError

pytestmark = pytest.mark.usefixtures("queue")

WARM_UP = "trainer.v1.colocate_async.num_warmup_batches"


@pytest.fixture
def start(harness, tmp_path):
    """All runs of one test share their checkpoints."""

    def build(mode, preset, script, steps, changes=None):
        usual = {
            "trainer.default_local_dir": str(tmp_path / "checkpoints"),
            "trainer.total_training_steps": steps,
            "trainer.val_before_train": False,
            "trainer.logger": ["console"],
            "composition.check_scorers": False,
        }
        return AsyncRun(harness(preset, script, MODES[mode] | usual | (changes or {})))

    return build


def uneven(row):
    """Quick and slow groups, of which a third are dropped. A wrong answer names its group, and so the log does."""
    wrong = WRONG | {"pred": row["uid"]}
    results = [[RIGHT, wrong] * 2, [wrong] * 4, [RIGHT, RIGHT, RIGHT, wrong]][row["number"] % 3]
    return Group(results, polls=random.Random(row["number"]).choice([0, 0, 1, 4]))


def logged(run):
    return [answers[0]["answer"] for answers in run.log.wrong_answers]


def groups_of_seeds(run):
    """As the curriculum has counted them."""
    return +Counter({row["id"]: row["groups"] for row in run.trainer.train_dataset.prompts.curriculum.seeds()})


@pytest.mark.parametrize(
    ("mode", "preset"),
    [
        ("colocate", "static"),
        ("colocate", "stages"),
        ("colocate", "adaptive"),
        ("separate", "static"),
        ("separate", "stages"),
        ("lending", "adaptive"),
    ],
)
def test_every_group_is_observed_once_across_a_kill(start, mode, preset):
    changes = {"trainer.save_freq": 2, "data.train_batch_size": 4}
    killed, at_checkpoint = start(mode, preset, uneven, 9, changes), {}
    killed.trainer.checkpoint_callback.on_save = lambda **_: at_checkpoint.update(drawn=killed.rows, held=killed.queued)
    killed.fit(kill_after=3)
    assert {"pending", "finished"} <= set(at_checkpoint["held"].values())

    resumed = start(mode, preset, uneven, 4, changes).fit()
    drawn = at_checkpoint["drawn"] | resumed.rows
    assert sorted([*logged(resumed), *resumed.queued]) == sorted(drawn)
    assert set(at_checkpoint["held"]) & set(resumed.rewards)
    assert {key.split("_")[0] for key in resumed.queue} == set(resumed.queued), "nothing else may stay in the queue"

    log, steps = resumed.log, [*killed.metrics[:2], *resumed.metrics]
    assert log.groupby("step").size().tolist() == [step["groups"] for step in steps]
    assert log[log.trained].groupby("step").size().tolist() == [4] * 4
    assert set(log[log.trained].outcome) == {"mixed"} and "solve_none" in set(log.outcome)
    assert {
        uid for uid, step, trained in zip(logged(resumed), log.step, log.trained, strict=True) if trained and step > 2
    } == set(resumed.rewards)
    assert 4 + sum(step["prompts"] for step in steps) == len(drawn)
    assert {len(update) for update in resumed.trained} == {4 if mode == "colocate" else 2}
    if preset != "static":
        assert groups_of_seeds(resumed) == Counter(log.seed_ids.explode())


def test_lent_gpus_go_back_to_training_when_enough_groups_have_passed_the_filter(start):
    script = [Group(ALL_WRONG), Group(MIXED, polls=2), Group(ALL_RIGHT), Group(MIXED, polls=5)]
    run, seen = start("lending", "static", lambda row: script[row["number"] % 4], 1), []
    count = run.trainer.replay_buffer.get_sampleable_count
    run.trainer.checkpoint_manager.sleep_replicas = lambda: seen.append((run.rollouts.now, count(1, "train")))
    run.fit()
    assert seen == [(2, 4)]


@pytest.mark.parametrize("mode", ["colocate", "separate"])
@pytest.mark.parametrize(
    ("trouble", "message"),
    [
        (ALL_WRONG, "too hard"),
        (Group([None] * 4, polls=5), "groups failed"),
        (Group(MIXED, polls=math.inf), "stall_timeout"),
    ],
)
def test_a_stop_saves_the_queue_as_of_the_last_update(start, mode, trouble, message):
    changes = {"composition.max_gen_batches": 3, "composition.stall_timeout": 6, "trainer.save_freq": 25}
    # The first part of step 3 can still be filled, where there are two.
    stopped = start(mode, "adaptive", lambda row: trouble if row["number"] >= 15 else uneven(row), 9, changes)
    update, marks = stopped.trainer._update_actor, []
    stopped.trainer._update_actor = lambda batch, metrics: marks.append(stopped.rows) or update(batch, metrics)
    saved = "Step 2 is saved in \\S+, and" if mode == "colocate" else "Step 3 is saved in \\S+ as far as it was trained"
    with pytest.raises(CompositionError, match=f"{message}.*{saved}"):
        stopped.fit()
    assert stopped.trainer.checkpoint_manager.sleep_replicas.call_count == (3 if mode == "colocate" else 1)

    resumed = start(mode, "adaptive", uneven, 5, changes).fit()
    log = resumed.log
    assert len(log) + len(resumed.queued) == len(marks[-1] | resumed.rows)
    assert not set(stopped.rewards) & set(resumed.rewards)
    assert log.trained.sum() == len(stopped.rewards) + len(resumed.rewards)
    assert groups_of_seeds(resumed) == Counter(log.seed_ids.explode().dropna())
    assert {key.split("_")[0] for key in resumed.queue} == set(resumed.queued)


def test_failures_in_a_checkpoint_do_not_stop_every_resume_from_it(start):
    changes = {WARM_UP: 3, "trainer.save_freq": 25}
    stopped = start("colocate", "static", lambda row: MIXED if row["number"] < 4 else Group([None] * 4, 1), 2, changes)
    with pytest.raises(CompositionError, match=r"groups failed.*Step 1 is saved"):
        stopped.fit()
    assert start("colocate", "static", lambda row: MIXED, 2, changes).fit().series("failed") == [12 / 16]


def test_a_cut_off_response_loses_its_reward_once_however_long_its_group_waits(start):
    group = Group([RIGHT, RIGHT, WRONG, WRONG], lengths=[8, 7, 2, 2], penalty=0.25)
    changes = {WARM_UP: 2, "trainer.save_freq": 1}
    runs = [start("colocate", "static", lambda row: group, steps, changes).fit() for steps in (2, 3)]
    assert [paid for run in runs for paid in run.rewards.values()] == [[-0.25, 0.75, -0.25, -0.25]] * 12


@pytest.mark.parametrize("earlier", [None, "static", "adaptive"])
def test_the_queue_of_another_kind_of_run_is_trained_on(start, tmp_path, earlier):
    files = write_rows(tmp_path / "rows.parquet", [f"Row {n}" for n in range(16)])
    if earlier == "adaptive":
        files = write_bank(tmp_path / "other.parquet", range(50, 90))
    changes = {"trainer.save_freq": 1, "data.dataloader_num_workers": 0, "data.train_files": files}
    first = start("colocate", earlier, lambda row: MIXED, 1, changes | {"data.val_files": files}).fit()
    held = set(first.queued)
    resumed = start("colocate", "adaptive", lambda row: MIXED, 3).fit()
    assert resumed.trained[0] == held
    assert resumed.series("groups") == [4 * (earlier == "adaptive"), 4]


def test_groups_of_an_earlier_stage_do_not_end_the_next(start, tmp_path):
    files = [write_rows(tmp_path / f"{name}.parquet", [name] * 8) for name in ("easy", "right", "hard")]
    changes = {"data.train_files": files, "composition.filter": "off", "composition.saturation_window": 1, WARM_UP: 2}
    run = start("colocate", "stages", lambda row: ALL_RIGHT if row["text"] == "easy" else MIXED, 4, changes).fit()
    assert run.series("stage") == [1, 2, 2, 2] and run.series("solve_all") == [1, 1, 1, 0]


def test_a_stage_that_is_too_easy_ends_within_its_step(start):
    def script(row):
        return ALL_RIGHT if row["extra_info"]["depth"] == 1 else MIXED

    run = start("separate", "stages", script, 1, {"composition.max_gen_batches": 2}).fit()
    assert {run.rows[uid]["extra_info"]["depth"] for uid in run.rewards} == {2}


def test_weights_hold_for_files_with_other_columns(start, tmp_path):
    files = [
        write_rows(tmp_path / "a.parquet", ["a"] * 9, data_source="a", ability="math"),
        write_rows(tmp_path / "b.parquet", ["b"] * 9, data_source="b", tests=[1, 2]),
    ]
    changes = {"data.train_files": files, "composition.weights": {"a": 3, "b": 1}, "trainer.save_freq": 1}

    def script(row):
        return Group(MIXED if row["text"] == "b" or row["number"] % 2 else ALL_WRONG, polls=row["number"] % 4)

    start("separate", "static", script, 3, changes).fit()
    log = start("separate", "static", script, 8, changes).fit().log
    assert Counter(log[log.trained].source) == pytest.approx({"a": 24, "b": 8}, abs=2)


def test_it_works_beside_a_dataset_class_that_is_not_ours(start, root):
    own = {"data.custom_cls.path": str(root / "tests/plugin/own_classes.py"), "data.custom_cls.name": "Bare"}
    run = start("colocate", "static", uneven, 2, own).fit()
    assert sorted([*logged(run), *run.queued]) == sorted(run.rows)
