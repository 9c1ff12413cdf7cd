"""verl's real trainer on CPU. A launch is dear, so each is a fixture on which several tests assert."""

import re
import shutil
from collections import Counter
from statistics import fmean

import pandas as pd
import pyarrow.parquet as pq
import pytest

from tiny_policy import TWO_ANSWERS, make_tiny_policy
from trainer_launch import depth_of, groups, launch
from verl_composition import Bank
from verl_composition.sampling.run_folder import RunFolder

pytestmark = pytest.mark.slow

OUR_SOURCE = "DigitalLearningGmbH/MATH-lighteval"


def test_static_run_does_the_steps_asked_for_and_saves_the_last(static_run):
    assert static_run.series("training/global_step") == [1, 2, 3]
    assert (static_run.checkpoints / "latest_checkpointed_iteration.txt").read_text() == "3"
    assert static_run.output.count("[composition] verl-composition") == 1


def test_static_run_trains_on_mixed_groups_and_logs_all_groups(static_run):
    for number, step in enumerate(static_run.metrics, 1):
        trained = groups(static_run.dumped("rollouts", number))
        assert [{row["score"] for row in group} for group in trained] == [{0, 1}] * 4
        shares = [step[f"composition/{name}"] for name in ("solve_all", "solve_none", "mixed")]
        assert sum(shares) == pytest.approx(1)
        assert shares[2] * step["composition/prompts"] == pytest.approx(4 + 4 * step["composition/surplus"])
        assert step["composition/mean_depth"] == 2
        assert step["composition/depth_2/mixed"] == shares[2]
        assert step["composition/rollouts_per_kept_group"] == pytest.approx(step["composition/prompts"])
        assert step["composition/tokens_per_kept_group"] == pytest.approx(2 * step["composition/prompts"])
        assert step["composition/no_answer"] == step["composition/timeout"] == step["composition/cut_off"] == 0
        assert step["composition/link_acc"] == 0  # the policy states no intermediate value


def test_static_run_changes_the_weights_and_the_rollout_engine_follows(static_run):
    import torch
    from safetensors.torch import load_file

    before = load_file(static_run.model / "model.safetensors")
    (shard,) = (static_run.checkpoints / "global_step_3" / "actor").glob("model_*.pt")
    after = torch.load(shard, weights_only=False)["lm_head.weight"]
    after = after.to_local() if hasattr(after, "to_local") else after
    assert (after - before["lm_head.weight"]).abs().max() > 5e-5
    assert min(static_run.series("actor/grad_norm")) > 0
    assert max(static_run.series("training/rollout_probs_diff_max")) < 1e-5


def test_validation_is_whole_and_each_row_has_its_own_scorer(static_run, toy):
    rows = static_run.dumped("validation", 3)
    labels = [cell["ground_truth"] for cell in pq.read_table(toy.depth2)["reward_model"].to_pylist()]
    assert Counter(row["gts"] for row in rows) == Counter([*labels, "17", "19"] * 4)
    last = static_run.metrics[-1]
    assert last["val-core/openai/gsm8k/acc/mean@4"] == 0
    assert last[f"val-core/{OUR_SOURCE}/acc/mean@4"] > 0


def test_a_moved_static_run_lists_its_seeds_and_each_problems_result(static_run, toy, cli, tmp_path):
    moved = RunFolder(
        shutil.copytree(static_run.checkpoints, tmp_path / "moved", ignore=shutil.ignore_patterns("actor"))
    )
    gsm8k = [(one.label, one.correct, one.total) for one in moved.validation()[3] if one.source == "openai/gsm8k"]
    assert sorted(gsm8k) == [("17", 0, 4), ("19", 0, 4)]
    assert (
        moved.metrics()[3][f"val-core/{OUR_SOURCE}/acc/mean@4"]
        == static_run.metrics[-1][f"val-core/{OUR_SOURCE}/acc/mean@4"]
    )
    cli("seeds", moved.root, "-o", tmp_path / "listed.jsonl")
    listed, bank = pd.read_json(tmp_path / "listed.jsonl", lines=True, dtype=False), Bank.read(toy.bank)
    rows = pq.read_table(toy.depth2)["extra_info"].to_pylist()
    assert len(listed) and set(listed.file) == {str(toy.depth2)}
    for seed in listed.itertuples():
        assert (seed.problem, seed.answer) == (bank[seed.id].problem, bank[seed.id].answer)
        assert seed.id in rows[seed.row]["seed_ids"]


@pytest.fixture(scope="module")
def stages_run(toy, static_run, tmp_path_factory):
    """The paper's route: stages from the checkpoint of another run. The bank is also the validation file."""
    return launch(
        tmp_path_factory.mktemp("stages"),
        toy.policy,
        [toy.varied_bank],
        [toy.varied_bank],
        "composition.numbers=fresh",
        "composition.stage_steps=[4,6]",
        "trainer.total_training_steps=7",
        "trainer.resume_mode=resume_path",
        f"trainer.resume_from_path='{static_run.checkpoints}/global_step_3'",
        "actor_rollout_ref.rollout.val_kwargs.n=1",
        "data.dataloader_num_workers=2",
        recipe="stages",
    )


def test_stages_switch_at_the_given_steps_of_the_trainer(stages_run):
    assert stages_run.series("training/global_step") == [4, 5, 6, 7]
    assert stages_run.series("composition/stage") == stages_run.series("composition/mean_depth") == [1, 2, 2, 3]
    for step, depth in zip([4, 5, 6, 7], [1, 2, 2, 3], strict=True):
        assert {depth_of(row) for row in stages_run.dumped("rollouts", step)} == {depth}
    assert "Stage 3 of 3 begins after step 6" in stages_run.output


def test_fresh_numbers_are_paid_for_the_new_answer_and_never_for_the_remembered_one(stages_run, toy):
    assert stages_run.series("composition/fresh_share") == [1] * 4
    bank, (folder,) = Bank.read(toy.bank), stages_run.checkpoints.rglob("groups")
    log = pd.read_parquet(folder).query("step >= 4")
    assert len(log) and all(group.label != bank[group.seed_ids[-1]].answer for group in log.itertuples())
    for row in stages_run.dumped("rollouts", 4):
        total = sum(map(int, re.findall(r"\d+", row["input"])))
        assert row["gts"] == str(total) and row["score"] == (str(total) in row["output"])


def test_the_bank_that_is_being_composed_validates_as_it_is(stages_run, toy):
    rows = stages_run.dumped("validation", 7)
    assert len({row["input"] for row in rows}) == len(rows) == pq.read_metadata(toy.bank).num_rows
    assert {depth_of(row) for row in rows} == {1}


def test_ppo_trains_a_critic_and_observes_groups_of_one(toy, tmp_path):
    run = launch(
        tmp_path,
        toy.policy,
        [toy.bank],
        [toy.depth2],
        "trainer.total_training_steps=2",
        "trainer.test_freq=-1",
        recipe="ppo",
        batch=16,
        rollouts=1,
    )
    assert min(run.series("critic/grad_norm")) > 0 and min(run.series("actor/grad_norm")) > 0
    assert (run.checkpoints / "global_step_2" / "critic").is_dir()
    assert run.series("composition/prompts") == run.series("composition/groups") == [16, 16]
    assert run.series("composition/pass_rate") == pytest.approx(run.series("critic/score/mean"))
    assert "off, because rollout.n is 1" in run.output


@pytest.fixture(scope="module")
def credit_runs(toy, tmp_path_factory):
    """The policy answers two problems. At depth 3 only partial credit is left, which the first run filters out."""
    folder = tmp_path_factory.mktemp("credit")
    policy = make_tiny_policy(folder / "policy", says=TWO_ANSWERS)
    settings = (
        "+composition=stages",
        "composition.stage_depths=[2,3]",
        "composition.stage_steps=[2]",
        "composition.max_gen_batches=6",
        "trainer.total_training_steps=30",
        "trainer.test_freq=-1",
    )
    given = (folder, policy, [toy.bank], [toy.depth2], *settings)
    stopped = launch(*given, "composition.keep_above=0.01", recipe="partial_credit", code=1)
    budget = stopped.series("composition/tokens_total")[-1] + 1
    return stopped, launch(*given, f"composition.token_budget={budget}", recipe="partial_credit")


def test_all_answers_are_graded_and_part_of_the_score_is_paid_by_problem(credit_runs):
    run, _ = credit_runs
    rows = [*run.dumped("rollouts", 1), *run.dumped("rollouts", 2)]
    paid = {}
    for row in rows:
        # No earlier answer is the label, and there are only two answers.
        first, second = re.findall(r"\d\d", row["output"])
        paid.setdefault((first != row["gts"], second == row["gts"]), set()).add(row["score"])
    assert paid == {(True, True): {1}, (True, False): {0.25}, (False, True): {0}, (False, False): {0}}
    for name in ("position_1/acc", "position_2/acc", "right_after_wrong"):
        assert 0 < fmean(run.series(f"composition/{name}")) < 1


def test_a_starved_run_says_why_and_saves_the_step_before(credit_runs):
    stopped, resumed = credit_runs
    assert "Step 3 has kept 0 of 4 groups from 24 prompts: 0 were all right, and 24 at a pass rate" in stopped.output
    assert "too hard" in stopped.output and "Step 2 is saved" in stopped.output
    assert (stopped.series("training/global_step"), resumed.series("training/global_step")) == ([1, 2], [3])
    assert resumed.series("composition/groups") == resumed.series("composition/prompts")
    assert resumed.series("composition/stage") == [2]


def test_the_budget_saves_and_validates_the_step_that_spends_it(credit_runs):
    folder = RunFolder.find(credit_runs[1].folder)
    assert list(folder.metrics())[-3:] == [1, 2, 3] and len(folder.validation()[3]) == 6
    assert folder.metrics()[3]["composition/tokens_total"] == pd.read_parquet(folder.groups_folder).tokens.sum()
    assert (folder.root / "latest_checkpointed_iteration.txt").read_text() == "3"


def test_groups_with_no_right_rollout_teach_by_their_partial_credit(credit_runs):
    _, run = credit_runs
    (step,) = run.metrics
    assert step["composition/solve_none"] == 1 and step["composition/partly_paid"] == step["composition/yield"]
    assert all(len({row["score"] for row in group}) > 1 for group in groups(run.dumped("rollouts", 3)))
    assert step["actor/grad_norm"] > 0
