"""The sampler in verl's real trainer, on a real TransferQueue."""

import random
from pathlib import Path

import pytest

from plugin_harness import ALL_RIGHT, ALL_WRONG, MIXED, RIGHT, WRONG, Group, write_rows
from verl_composition import CompositionError

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("queue")]

OWN = str(Path(__file__).with_name("own_classes.py"))
ALONE = {
    "trainer.v1.sampler.custom_sampler.path": "pkg://verl_composition.plugin",
    "trainer.v1.sampler.custom_sampler.name": "CompositionSampler",
    "data.dataloader_num_workers": 0,
}


def in_turn(*groups):
    return lambda row: groups[row["number"] % len(groups)]


def first(*groups, then=MIXED):
    return lambda row: groups[row["number"]] if row["number"] < len(groups) else then


def numbers(rows):
    return [row["number"] for row in rows]


def test_unmixed_groups_are_replaced_and_still_logged(harness):
    step = harness("static", first(ALL_RIGHT, MIXED, ALL_WRONG, ALL_RIGHT)).step()
    count = len(step.submitted)
    assert numbers(step.trained) == [1, 4, 5, 6]
    assert step.metrics["groups"] == step.metrics["prompts"] == count
    assert step.metrics["solve_all"] == step.metrics["depth_1/solve_all"] == 2 / count
    assert step.metrics["solve_none"] == 1 / count
    assert step.metrics["surplus"] == (count - 7) / 4
    assert step.metrics["rollouts_per_kept_group"] == count
    assert step.metrics["reward"] == pytest.approx((2 + (count - 3) / 2) / count)
    assert all(type(value) is float for value in step.metrics.values())


def test_every_group_reaches_the_curriculum_once(harness, monkeypatch):
    from verl_composition import Curriculum

    seen, observe = [], Curriculum.observe
    monkeypatch.setattr(
        Curriculum, "observe", lambda self, key, *a, **k: seen.append(key) or observe(self, key, *a, **k)
    )
    rng = random.Random(0)
    run = harness("adaptive", lambda row: Group(rng.choice([ALL_RIGHT, ALL_WRONG, MIXED]), polls=rng.randrange(4)))
    steps = [run.step() for _ in range(6)]
    assert sum(step.metrics["surplus"] for step in steps) > 0
    assert sorted(seen) == sorted(row["extra_info"]["curriculum_key"] for row in run.rollouts.rows)


def test_a_dataset_class_that_drops_the_extra_info_of_chains_is_told_so(harness, monkeypatch):
    from verl_composition.plugin import CompositionDataset

    run, get = harness("adaptive", lambda row: MIXED), CompositionDataset.__getitem__
    monkeypatch.setattr(CompositionDataset, "__getitem__", lambda *given: get(*given) | {"extra_info": {"index": 0}})
    with pytest.raises(CompositionError, match="must keep the rows' extra_info"):
        run.step()


def test_slow_groups_are_not_passed_over_for_quick_ones(harness):
    run = harness("static", in_turn(MIXED, ALL_RIGHT), {"data.train_batch_size": 8})
    run.step()
    start = len(run.rollouts.rows)
    run.rollouts.script = lambda row: Group(MIXED, polls=9 if row["number"] < start + 4 else 1)
    step = run.step()
    assert step.metrics["surplus"] > 0.5
    assert numbers(step.trained) == list(range(start, start + 8))


def test_the_measured_yield_is_submitted_before_any_group_ends(harness):
    run = harness(
        "static", lambda row: Group(ALL_RIGHT if row["number"] % 4 else MIXED, 5), {"data.train_batch_size": 16}
    )
    run.step()
    began, run.rollouts.submissions = run.rollouts.now, []
    step = run.step()
    assert 56 <= sum(count for moment, count in run.rollouts.submissions if moment == began) <= 72
    assert step.metrics["surplus"] <= 0.125


def test_the_band_of_kept_pass_rates_is_a_setting(harness):
    groups = [[RIGHT] * right + [WRONG] * (4 - right) for right in range(5)]
    step = harness("static", in_turn(*groups), {"composition.keep_above": 0.25, "composition.keep_below": 0.8}).step()
    assert numbers(step.trained) == [2, 3, 7, 8]


@pytest.mark.parametrize(
    ("easy", "mixed", "changes"),
    [
        ([{"score": 1.0}, {"score": 0.9}] * 2, [{"score": 1.0}, {"score": -1.0}] * 2, {}),
        ([{"score": 0.2, "acc": True}, RIGHT] * 2, [{"score": 0.7, "acc": False}, RIGHT] * 2, {}),
        (Group(ALL_RIGHT, penalty=0.9), Group(MIXED, penalty=0.9), {}),
        (
            [{**WRONG, "tests": 5}, {**RIGHT, "tests": 4}] * 2,
            [{**RIGHT, "tests": 3}, {**RIGHT, "tests": 4}] * 2,
            {"composition.correct_metric": "tests", "composition.correct_above": 3},
        ),
        (Group(MIXED, penalty=-1), MIXED, {"composition.correct_metric": "reward"}),
    ],
)
def test_correct_is_a_named_metric_above_a_threshold(harness, easy, mixed, changes):
    step = harness("static", in_turn(easy, mixed), changes).step()
    assert numbers(step.trained) == [1, 3, 5, 7]
    assert step.metrics["solve_none"] == 0


def test_a_metric_that_the_reward_lacks_is_named(harness):
    with pytest.raises(CompositionError, match=r"correct_metric=passed.*score, acc, reward"):
        harness("static", changes={"composition.correct_metric": "passed"}).step()


@pytest.mark.parametrize("changes", [{"actor_rollout_ref.rollout.n": 1}, {"composition.filter": False}])
def test_without_a_filter_groups_are_all_kept_and_still_observed(harness, changes):
    step = harness("adaptive", in_turn([RIGHT], [WRONG], [None], [RIGHT]), changes).step()
    assert numbers(step.trained) == [0, 1, 3, 4]
    assert (step.metrics["groups"], step.metrics["pass_rate"], step.metrics["failed"]) == (4, 0.75, 0.2)


def test_reward_flags_cut_offs_and_link_accuracy_are_logged(harness):
    plain = {**WRONG, "no_answer": 0.0, "timeout": 0.0, "links": 0.0, "link_acc": 0.0, "wrong_link": 0.0, "pred": "x"}
    results = [
        {**plain, **RIGHT, "links": 2.0, "link_acc": 0.5, "wrong_link": 1.0},
        {**plain, "links": 2.0, "link_acc": 1.0, "timeout": 1.0},
        {**plain, "no_answer": 1.0},
        plain,
    ]
    metrics = harness("static", lambda row: Group(results, lengths=[7, 3, 8, 1])).step().metrics
    assert (metrics["link_acc"], metrics["wrong_link"]) == (0.75, 0.5)
    assert metrics["no_answer"] == metrics["timeout"] == metrics["cut_off"] == 0.25
    assert metrics["tokens_per_kept_group"] == 19


def test_a_rollout_with_several_outputs_counts_once(harness):
    step = harness("static", lambda row: Group(MIXED, outputs=3)).step()
    assert (step.metrics["rollouts_per_kept_group"], step.metrics["tokens_per_kept_group"]) == (4, 24)


def test_failed_rollouts_are_not_wrong_answers(harness, capsys):
    step = harness("adaptive", first([RIGHT, RIGHT, None, None], [None] * 4)).step()
    count = len(step.submitted)
    assert numbers(step.trained) == [2, 3, 4, 5]
    assert step.metrics["failed"] == 2 / count
    assert (step.metrics["solve_all"], step.metrics["solve_none"]) == (1 / (count - 1), 0)
    assert "2 groups failed" in capsys.readouterr().out


@pytest.mark.parametrize("changes", [{}, {"composition.filter": "off"}, {"composition.on_starved": "fill"}])
def test_a_reward_that_raises_stops_the_run_with_its_own_message(harness, changes):
    with pytest.raises(CompositionError, match=r"4 of 4 groups failed.*max_failed") as caught:
        harness("static", lambda row: [None] * 4, changes).step()
    assert "too hard" not in str(caught.value)


@pytest.mark.parametrize(
    ("preset", "script", "message"),
    [
        ("static", in_turn(ALL_RIGHT), "12 were all right.*too easy.*verl-compose build"),
        ("adaptive", in_turn(ALL_RIGHT), "too easy.*composition.max_depth"),
        ("stages", in_turn(ALL_WRONG), "12 all wrong.*too hard.*composition.stage_depths"),
        ("static", in_turn(ALL_RIGHT, ALL_WRONG), "too easy and the rest too hard"),
        ("static", in_turn(Group(ALL_WRONG, lengths=[8] * 4)), "100% of the responses were cut off"),
        ("static", in_turn([{**WRONG, "no_answer": 1.0}] * 4), "had no .boxed"),
        ("static", in_turn([{**WRONG, "timeout": 1.0}] * 4), "grader ran out of time"),
        ("static", in_turn([{"score": 0.4}] * 4), "composition.correct_above"),
        ("static", first([None] * 4, then=ALL_WRONG), "from 13 prompts.*1 groups failed, and count as neither"),
    ],
)
def test_a_starved_step_stops_within_its_budget_and_says_what_to_change(harness, preset, script, message):
    with pytest.raises(CompositionError, match=f"{message}.*on_starved=fill"):
        harness(preset, script, {"composition.max_gen_batches": 3}).step()


def test_a_starved_step_can_be_filled_up_instead(harness, capsys):
    changes = {"composition.max_gen_batches": 3, "composition.on_starved": "fill"}
    run = harness("static", lambda row: MIXED if row["number"] == 9 else ALL_WRONG, changes)
    step = run.step()
    assert numbers(step.trained) == [0, 1, 2, 9]
    assert (step.metrics["filled"], step.metrics["prompts"]) == (0.75, 12)
    assert "too hard" in capsys.readouterr().out
    assert run.step().metrics["filled"] == 1


def test_a_stage_that_is_too_easy_gives_way_unless_its_steps_were_given(harness):
    def script(row):
        return MIXED if row["extra_info"]["depth"] == 3 else ALL_RIGHT

    run = harness("stages", script, {"composition.max_gen_batches": 2})
    step = run.step()
    assert (step.depths, step.metrics["stage"], len(step.trained)) == ({1, 2, 3}, 3, 4)
    assert run.step().depths == {3}
    with pytest.raises(CompositionError, match=r"too easy.*stage_steps"):
        harness("stages", script, {"composition.max_gen_batches": 2, "composition.stage_steps": [5, 9]}).step()


def test_the_yield_of_one_stage_does_not_size_the_next(harness):
    def script(row):
        return Group(ALL_RIGHT if row["extra_info"]["depth"] == 1 and row["number"] % 5 else MIXED, polls=1)

    run = harness("stages", script, {"composition.stage_steps": [2, 9]})
    assert [len(run.step().submitted) > 12 for _ in range(3)] == [True, True, False]


def test_rollouts_that_never_end_stop_the_run(harness, capsys):
    run = harness(
        "static", first(Group(MIXED, polls=float("inf")), Group(MIXED, 80)), {"composition.stall_timeout": 100}
    )
    with pytest.raises(CompositionError, match=r"1 still running has ended for 100 seconds"):
        run.step()
    assert run.rollouts.now == 181
    assert "Step 1 has kept 2 of 4 groups" in capsys.readouterr().out


def test_validation_groups_are_neither_filtered_nor_observed(harness):
    import transfer_queue as tq
    from verl.utils import tensordict_utils

    run = harness("adaptive", in_turn(ALL_WRONG))
    rows = next(iter(run.trainer.val_dataloader))
    uids = [f"v{index}" for index in range(len(rows["raw_prompt"]))]
    batch = tensordict_utils.get_tensordict({**rows, "uid": uids}, {"validate": True})
    tags = [{"is_prompt": True, "status": "pending", "global_steps": 0} for _ in uids]
    tq.kv_batch_put(keys=uids, partition_id="val", tags=tags)
    run.rollouts.generate_sequences(batch)
    sampled, metrics = run.trainer.replay_buffer.sample(global_steps=0, partition_id="val", batch_size=len(uids))
    assert (len(sampled.keys), metrics) == (4 * 40, {})
    run.rollouts.script = in_turn(MIXED)
    assert run.step().metrics["solve_none"] == 0


@pytest.mark.parametrize(("preset", "changes"), [(None, ALONE), ("static", {"data.dataloader_num_workers": 0})])
def test_the_sampler_works_beside_a_users_dataset_class(harness, preset, changes):
    own = {"data.custom_cls.path": OWN, "data.custom_cls.name": "Bare", "composition.keep_below": 0.7}
    step = harness(preset, in_turn([RIGHT] * 3 + [WRONG], MIXED), {**changes, **own}).step()
    assert numbers(step.trained) == [1, 3, 5, 7]
    assert step.texts[0].startswith("own") and "mean_depth" not in step.metrics


def test_the_sampler_works_alone_on_verls_own_dataset_with_workers(harness, tmp_path):
    file = write_rows(tmp_path / "rows.parquet", [f"row {n}" for n in range(6)], extra_info={"depth": "deep"})
    changes = {**ALONE, "data.train_files": file, "data.dataloader_num_workers": 1}
    step = harness(None, in_turn(ALL_WRONG, MIXED), changes).step()
    assert numbers(step.trained) == [1, 3, 5, 7]
