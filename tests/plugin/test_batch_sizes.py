"""Batch sizes and token limits that verl's validation lets through."""

import subprocess
import sys

import pytest
from omegaconf import OmegaConf

from plugin_harness import compose, configure, write_bank
from verl_composition import CompositionError
from verl_composition.plugin import batch_sizes, verl_config

pytestmark = pytest.mark.slow

ACTOR, ROLLOUT, REF = (f"actor_rollout_ref.{name}" for name in ("actor", "rollout", "ref"))
TOKENS = f"{ACTOR}.ppo_max_token_len_per_gpu"
USUAL = {"algorithm.adv_estimator": "grpo", "data.train_batch_size": 256, f"{ROLLOUT}.n": 8}
PACKED = {**USUAL, f"{ACTOR}.use_dynamic_bsz": True}
FIXED = {**USUAL, f"{ACTOR}.ppo_micro_batch_size_per_gpu": 4, f"{ROLLOUT}.log_prob_micro_batch_size_per_gpu": 4}
LONG = {**PACKED, "data.max_prompt_length": 2048, "data.max_response_length": 32768}
SEPARATE = {"trainer.v1.trainer_mode": "separate_async", "trainer.v1.separate_async.parameter_sync_step": 4}


@pytest.mark.parametrize("nodes, sizes", [(3, (255, 258)), (5, (255, 260)), (6, (252, 258)), (7, (252, 259))])
def test_nodes_that_cannot_share_the_batch_are_refused_with_sizes_that_work(nodes, sizes):
    with pytest.raises(CompositionError, match=f"ppo_mini_batch_size to {sizes[0]} or {sizes[1]},"):
        batch_sizes.check(configure("static", {**PACKED, "trainer.nnodes": nodes}))
    for size in sizes:
        batch_sizes.check(
            configure("static", {**PACKED, "trainer.nnodes": nodes, f"{ACTOR}.ppo_mini_batch_size": size})
        )


@pytest.mark.parametrize(
    "changes, message",
    [
        ({**PACKED, "trainer.n_gpus_per_node": 1}, "rollout engine takes 2 GPUs"),
        ({**PACKED, f"{ACTOR}.ulysses_sequence_parallel_size": 3}, "take 3 GPUs for each replica"),
        (
            {**PACKED, "critic.enable": True, "critic.ppo_mini_batch_size": 3, "trainer.nnodes": 2},
            "Set critic.ppo_mini",
        ),
        ({**FIXED, f"{ACTOR}.ppo_micro_batch_size_per_gpu": 40}, "worker's 256 rollouts. Set it to 32"),
        ({**FIXED, f"{ROLLOUT}.log_prob_micro_batch_size_per_gpu": 512}, "rollout.log_prob_micro_batch_size_per_gpu"),
        ({**FIXED, f"{ACTOR}.use_kl_loss": True, f"{REF}.log_prob_micro_batch_size_per_gpu": 3}, "ref.log_prob_micro"),
        (
            {
                **FIXED,
                **SEPARATE,
                f"{ACTOR}.ppo_mini_batch_size": 64,
                f"{ROLLOUT}.log_prob_micro_batch_size_per_gpu": 128,
            },
            "worker's 64 rollouts",
        ),
    ],
)
def test_other_sizes_that_would_fail_after_models_load(changes, message):
    with pytest.raises(CompositionError, match=message):
        batch_sizes.check(configure("static", changes))


@pytest.mark.parametrize(
    "changes",
    [
        {**PACKED, "trainer.nnodes": 4},
        {**PACKED, "trainer.nnodes": 3, f"{ACTOR}.fsdp_config.ulysses_sequence_parallel_size": 3},
        {**PACKED, "trainer.nnodes": 3, "trainer.val_only": True},
        {**PACKED, f"{ACTOR}.ppo_micro_batch_size_per_gpu": 40},
        {**FIXED, f"{REF}.log_prob_micro_batch_size_per_gpu": 3},
        # verl pads 300 prompts to 512.
        {**FIXED, "data.train_batch_size": 300, f"{ROLLOUT}.log_prob_micro_batch_size_per_gpu": 512},
    ],
)
def test_sizes_that_verl_can_train_on_are_let_through(changes):
    batch_sizes.check(configure("static", changes))


def test_megatrons_replicas_share_the_batch_and_its_context_splits_the_tokens():
    given = [f"{key}={value}" for key, value in {**LONG, "trainer.nnodes": 3}.items()]
    config = compose("+composition=static", "model_engine=megatron", *given)
    engine = config.actor_rollout_ref.actor.megatron
    engine.tensor_model_parallel_size = engine.context_parallel_size = 2
    with pytest.raises(CompositionError, match="6 data-parallel workers"):
        batch_sizes.check(config)
    engine.pipeline_model_parallel_size = 3
    batch_sizes.check(config)
    assert (TOKENS, 16384, 17408) in batch_sizes.token_limits(config)


def adjusted(changes):
    config = configure("static", changes)
    OmegaConf.resolve(config)
    return config, [note for note in verl_config.adjust(config, verl_config.check(config)) if "token_len" in note]


def test_every_micro_batch_is_made_to_hold_the_longest_rollout():
    import torch
    from tensordict import TensorDict
    from verl.utils.config import omega_conf_to_dataclass
    from verl.utils.seqlen_balancing import rearrange_micro_batches

    config, notes = adjusted({**LONG, "algorithm.adv_estimator": "gae", f"{ACTOR}.use_kl_loss": True})
    assert len(notes) == 5 and notes[0].startswith(f"{TOKENS} is 34816, not 16384")
    config.critic.model = None  # verl would read the model's files
    models, critic = config.actor_rollout_ref, omega_conf_to_dataclass(config.critic)
    assert type(critic).ppo_infer_max_token_len_per_gpu == batch_sizes._CRITIC_TOKENS
    longest = TensorDict({name: torch.ones(1, 34816, dtype=torch.long) for name in ("input_ids", "attention_mask")}, 1)
    with pytest.raises(AssertionError, match="max_token_len must be greater"):
        rearrange_micro_batches(longest, 34815)
    for limit in (
        models.actor.ppo_max_token_len_per_gpu,
        models.rollout.log_prob_max_token_len_per_gpu,
        models.ref.log_prob_max_token_len_per_gpu,
        critic.ppo_infer_max_token_len_per_gpu,
    ):
        assert len(rearrange_micro_batches(longest, limit)[0]) == 1


@pytest.mark.parametrize(
    "changes",
    [
        {**LONG, TOKENS: 40000},
        {**LONG, f"{ACTOR}.ulysses_sequence_parallel_size": 4},
        {**LONG, f"{ROLLOUT}.max_model_len": 16384},
        {**LONG, f"{ACTOR}.use_dynamic_bsz": False},
    ],
)
def test_a_limit_that_is_enough_or_unused_stays(changes):
    assert adjusted(changes)[1] == []


def test_the_check_before_queueing_refuses_or_says_what_will_change(tmp_path, plugin_model):
    bank = write_bank(tmp_path / "bank.parquet")
    given = {**LONG, "data.train_files": bank, "data.val_files": bank, f"{ROLLOUT}.name": "vllm"}
    given |= {"actor_rollout_ref.model.path": plugin_model, "+data.cache_dir": tmp_path}
    given["actor_rollout_ref.model.lora_rank"] = 8  # verl's own check of this imports vLLM
    command = [sys.executable, "-m", "verl_composition.plugin", "+composition=adaptive"]
    command += [f"{key}={value}" for key, value in given.items()]
    passed, refused = (
        subprocess.run([*command, f"trainer.nnodes={nodes}"], cwd=tmp_path, capture_output=True, text=True)
        for nodes in (2, 3)
    )
    assert passed.returncode == 0 and f"{TOKENS} is 34816" in passed.stdout, passed.stderr
    assert "40 rows, 40 composed" in passed.stdout and "Problem 2" in passed.stdout
    assert refused.returncode == 1 and "error: 24 data-parallel workers cannot share" in refused.stderr
