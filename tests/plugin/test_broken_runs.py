"""Rewards that must not be trained on, and stops that must lose nothing."""

import math
from unittest.mock import Mock

import pytest

from plugin_harness import ALL_RIGHT, ALL_WRONG, MIXED, RIGHT, WRONG, Group
from verl_composition import CompositionError
from verl_composition.sampling.lengths import LengthLimit

pytestmark = pytest.mark.usefixtures("queue")

OWN_REWARD = {"reward.custom_reward_function.path": "mine.py"}


@pytest.mark.parametrize(
    "broken",
    [{"score": math.nan}, {"score": -math.inf, "acc": 0.0}, {"score": None, "acc": 1.0}, {**RIGHT, "acc": math.nan}],
)
def test_a_reward_that_is_no_finite_number_fails_its_group(harness, capsys, broken):
    step = harness("adaptive", lambda row: MIXED if row["number"] else [RIGHT, WRONG, broken, WRONG]).step()
    assert [row["number"] for row in step.trained] == [1, 2, 3, 4]
    assert step.metrics["failed"] == 1 / len(step.submitted)
    assert all(map(math.isfinite, step.metrics.values()))
    assert "1 rollouts was NaN, infinite or None" in capsys.readouterr().out


def test_a_reward_that_is_always_broken_stops_the_run(harness):
    with pytest.raises(CompositionError, match=r"4 of 4 groups failed.*NaN"):
        harness("static", lambda row: [{"score": math.nan}] * 4).step()


@pytest.mark.parametrize(
    ("changes", "paid"),
    [
        ({}, 0),
        ({"composition.cut_off_score": "keep"}, 1),
        (OWN_REWARD, 1),
        ({**OWN_REWARD, "composition.cut_off_score": "zero"}, 0),
    ],
)
def test_a_right_answer_that_was_cut_off_is_not_paid(harness, changes, paid):
    group = Group([RIGHT, RIGHT, WRONG, WRONG], lengths=[8, 7, 8, 2], penalty=0.25, outputs=2)
    step = harness("static", lambda row: group, changes | {"composition.check_scorers": False}).step()
    assert step.rewards == [[paid - 0.25] * 2 + [0.75] * 2 + [-0.25] * 4] * 4
    assert step.metrics["pass_rate"] == step.metrics["reward/acc"] == (1 + paid) / 4
    assert step.metrics["cut_off"] == (2 - paid) / 4


def test_being_cut_off_never_pays_more_than_a_wrong_answer(harness):
    group = Group([RIGHT, RIGHT, {"score": -1.0, "acc": 0.0}, RIGHT], lengths=[8, 7, 2, 2])
    assert harness("static", lambda row: group).step().rewards[0] == [-1, 1, -1, 1]


def test_a_response_that_ends_with_its_last_allowed_token_is_whole(harness):
    run = harness("static", lambda row: Group(MIXED, lengths=[8] * 4, last_token=run.trainer.tokenizer.eos_token_id))
    step = run.step()
    assert (step.rewards[0], step.metrics["cut_off"]) == ([1, 0, 1, 0], 0)


@pytest.mark.parametrize(("engine", "cut_off"), [("vllm", 0.25), ("sglang", 0.75)])
@pytest.mark.parametrize("given", [None, 40])
def test_the_context_cuts_off_too(harness, plugin_model, engine, cut_off, given):
    from transformers import AutoConfig

    room = (given or AutoConfig.from_pretrained(plugin_model).max_position_embeddings) - 5
    changes = {
        "actor_rollout_ref.rollout.name": engine,
        "actor_rollout_ref.rollout.max_model_len": given,
        "data.max_response_length": 2 * room,
    }
    group = Group([RIGHT, WRONG, WRONG, WRONG], lengths=[room - 3, room - 2, room - 1, room])
    assert harness("static", lambda row: group, changes).step().metrics["cut_off"] == cut_off


def with_workers(run):
    run.trainer.actor_rollout_wg = run.trainer.checkpoint_manager = workers = Mock()
    run.trainer.checkpoint_callback = Mock()
    return workers


@pytest.mark.parametrize(
    ("preset", "trouble", "message"),
    [
        ("adaptive", ALL_RIGHT, "too easy"),
        ("static", ALL_WRONG, "too hard"),
        ("stages", [None] * 4, "groups failed"),
        ("static", Group(MIXED, polls=math.inf), "stall_timeout"),
    ],
)
def test_a_stop_saves_the_last_whole_step(harness, tmp_path, preset, trouble, message):
    import transfer_queue as tq

    changes = {
        "trainer.default_local_dir": str(tmp_path),
        "trainer.save_freq": 25,
        "composition.max_gen_batches": 2,
        "composition.stall_timeout": 2,
    }
    whole = harness(preset, changes=changes)
    *_, expected = whole.step(), whole.step(), whole.step()

    stopped = harness(preset, lambda row: MIXED if stopped.trainer.global_steps < 3 else trouble, changes)
    workers = with_workers(stopped)
    stopped.step(), stopped.step()
    with pytest.raises(CompositionError, match=f"{message}.*Step 2 is saved.*begins with step 3"):
        stopped.step()
    assert [name for name, *_ in workers.method_calls] == ["abort_replicas", "sleep_replicas", "save_checkpoint"]
    if left := tq.kv_list().get("train"):
        tq.kv_clear(keys=list(left), partition_id="train")

    resumed = harness(preset, changes=changes)
    with_workers(resumed)
    resumed.trainer._load_checkpoint()
    assert resumed.trainer.global_steps == 2
    again = resumed.step()
    assert (again.texts, again.metrics) == (expected.texts, expected.metrics)


def test_a_stop_while_drawing_the_first_batch_saves_too(harness, tmp_path, monkeypatch):
    run = harness("static", changes={"trainer.default_local_dir": str(tmp_path)})
    with_workers(run)
    run.step()
    monkeypatch.setattr(LengthLimit, "row_fits", lambda self, row: False)
    with pytest.raises(CompositionError, match=r"too long.*Step 1 is saved"):
        run.step()
    assert (tmp_path / "latest_checkpointed_iteration.txt").read_text() == "1"


def test_a_stop_saves_nothing_twice_and_says_when_it_cannot_save(harness, tmp_path):
    def stop(save_freq):
        changes = {"trainer.default_local_dir": str(tmp_path), "trainer.save_freq": save_freq}
        run = harness("static", lambda row: MIXED if run.trainer.global_steps < 2 else [None] * 4, changes)
        with_workers(run).save_checkpoint.side_effect = OSError("disk full")
        run.step()
        with pytest.raises(CompositionError, match="groups failed") as caught:
            run.step()
        return str(caught.value)

    assert "saved" not in stop(1)
    assert "Step 1 could not be saved (OSError('disk full'))" in stop(2)
