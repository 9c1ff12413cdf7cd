"""verl's async trainers on CPU, each killed without warning and resumed until its token budget is spent."""

import os
from collections import Counter
from pathlib import Path

import pandas as pd
import pytest

from trainer_launch import launch
from verl_composition import Bank, Curriculum
from verl_composition.sampling.run_folder import RunFolder

pytestmark = pytest.mark.slow

SAVED, LAST_STEP, BATCH = 3, 4, 4
SETTINGS = {
    "colocate_async": ["+composition=adaptive", "composition.answer=tail"],
    "separate_async": [
        "+composition=stages",
        "composition.stage_steps=[1,2]",
        "trainer.v1.separate_async.parameter_sync_step=2",
        "trainer.v1.separate_async.hybrid_rollout.enable_switch=true",
        f"actor_rollout_ref.actor.ppo_mini_batch_size={BATCH // 2}",
    ],
}


@pytest.fixture(scope="module", params=SETTINGS)
def runs(request, toy, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param)
    settings = [
        *SETTINGS[request.param],
        f"trainer.v1.trainer_mode={request.param}",
        # Two groups at a time, so that a checkpoint is likely to find some unfinished.
        f"trainer.v1.{request.param}.num_warmup_batches=2",
        "actor_rollout_ref.rollout.max_num_seqs=8",
        # The second step waits for the groups that the first one's update has interrupted.
        "trainer.v1.sampler.max_off_policy_strategy=wait",
        "trainer.v1.sampler.max_off_policy_threshold=2",
        # With this, verl alone marks no checkpoint as whole, under FSDP as under Megatron.
        "actor_rollout_ref.actor.checkpoint.async_save=true",
        "trainer.total_training_steps=1000",
        "trainer.max_actor_ckpt_to_keep=1",
    ]
    given = folder, toy.policy, [toy.bank], [toy.depth2], *settings
    tracker = folder / "checkpoints" / "latest_checkpointed_iteration.txt"
    later_step = folder / "checkpoints" / "groups" / f"step_{SAVED + 1:07d}.parquet"
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", str(Path(__file__).parent), prepend=os.pathsep)
        patch.setenv("VERL_USE_EXTERNAL_MODULES", "lingering_server")
        killed = launch(*given, f"trainer.save_freq={SAVED}", kill_when=later_step.exists)
    assert tracker.read_text() == str(SAVED)
    budget = killed.series("composition/tokens_total")[SAVED - 1] + 1
    return killed, launch(*given, f"composition.token_budget={budget}", "trainer.save_freq=-1", "trainer.test_freq=-1")


def steps_of(runs):
    return [*runs[0].metrics[:SAVED], *runs[1].metrics]


def test_it_trains_on_mixed_groups_and_validates(runs):
    _, resumed = runs
    assert [step["training/global_step"] for step in steps_of(runs)] == [1, 2, 3, 4]
    assert min(step["actor/grad_norm"] for step in steps_of(runs)) > 0
    for step in range(1, LAST_STEP + 1):
        scores = pd.DataFrame(resumed.dumped("rollouts", step))
        assert list(scores.groupby(scores.uid.str.partition("_")[0]).score.agg(set)) == [{0, 1}] * BATCH
    # The servers begin with random weights, which would give no box.
    assert resumed.series("composition/no_answer") == [0]
    assert len(resumed.dumped("validation", LAST_STEP)) == 6
    assert "[composition] warning" not in resumed.output


def test_interrupted_responses_are_continued_and_then_graded_and_counted_whole(runs):
    killed, resumed = runs
    assert "A response was aborted after 1 tokens." in killed.output
    # Every whole response is a box and an end of turn. One that began anew or was not continued would differ.
    log = pd.read_parquet(resumed.checkpoints / "groups")
    assert set(log.tokens) == {4 * 2} and not log.cut_off.any()
    for step, metrics in enumerate(killed.metrics[:SAVED], 1):
        assert (metrics["response_length/min"], metrics["response_length/max"]) == (2, 2)
        assert metrics["training/rollout_probs_diff_max"] < 0.1
        for row in killed.dumped("rollouts", step):
            assert row["output"] in ("\\boxed{17}", "\\boxed{19}") and row["score"] == (row["gts"] in row["output"])


def test_every_group_is_observed_once(runs, toy):
    import torch

    _, resumed = runs
    steps, log = steps_of(runs), pd.read_parquet(resumed.checkpoints / "groups")
    assert list(resumed.checkpoints.glob(f"groups/_replaced_*/step_*{SAVED + 1}.parquet"))
    assert log.groupby("step").size().tolist() == [step["composition/groups"] for step in steps]
    restored, left = (
        step["composition/running"] + step["composition/waiting"] for step in (steps[SAVED - 1], steps[-1])
    )
    # At each start, verl fills the queue to two batches.
    warm_up = 2 * BATCH + (2 * BATCH - restored)
    assert warm_up + sum(step["composition/prompts"] for step in steps) == len(log) + left
    assert restored and f"Restored {restored:.0f} training prompt groups" in resumed.output

    saved = torch.load(resumed.checkpoints / f"global_step_{LAST_STEP}" / "data.pt", weights_only=False)
    curriculum = Curriculum(Bank.read(toy.bank))
    curriculum.load_state_dict(saved["dataset_state"]["verl_composition"]["prompts"])
    assert +Counter({row["id"]: row["groups"] for row in curriculum.seeds()}) == Counter(log.seed_ids.explode())
    trained = Counter(row["uid"] for step in range(1, LAST_STEP + 1) for row in resumed.dumped("rollouts", step))
    assert set(trained.values()) == {1}


def test_the_run_folder_holds_both_launches_and_only_the_last_weights(runs):
    folder = RunFolder.find(runs[1].folder)
    logged = [line for step, line in folder.metrics().items() if step]
    for ours, verls in zip(logged, steps_of(runs), strict=True):
        assert {name: ours[name] for name in verls if verls[name] is not None} == pytest.approx(
            {name: value for name, value in verls.items() if value is not None}
        )
    assert logged[-1]["composition/tokens_total"] == pd.read_parquet(folder.groups_folder).tokens.sum()
    seconds = [line["composition/seconds_total"] for line in logged]
    assert seconds == sorted(seconds) and len(folder.manifest()["launches"]) == 2
    results = folder.validation()[LAST_STEP]
    assert sum(one.correct for one in results) == sum(row["acc"] for row in runs[1].dumped("validation", LAST_STEP))
    assert len(results) == 6 and folder.notes == []
    for part in ("actor", "transfer_queue"):
        assert [path.parent.name for path in folder.root.glob(f"*/{part}")] == [f"global_step_{LAST_STEP}"]
