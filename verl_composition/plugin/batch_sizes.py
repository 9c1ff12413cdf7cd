"""Finds batch sizes and token limits that pass verl's validation, but fail an assertion after the models load."""

from collections.abc import Iterator
from math import gcd, lcm
from typing import NamedTuple

from omegaconf import DictConfig, OmegaConf

from verl_composition.errors import CompositionError

_ACTOR, _ROLLOUT, _REFERENCE = (f"actor_rollout_ref.{name}" for name in ("actor", "rollout", "ref"))
_CRITIC_TOKENS = 32768
"""The default of `critic.ppo_infer_max_token_len_per_gpu`, which verl's dataclass has and its YAML lacks."""


class Parallelism(NamedTuple):
    replica: int
    """GPUs that work on the same rollouts."""
    sequence: int
    """GPUs among which one rollout's tokens are split."""


def check(config: DictConfig) -> None:
    """Refuse a batch that the GPUs cannot share. Its size is part of the experiment, so we never change it."""
    gpus = config.trainer.n_gpus_per_node * config.trainer.nnodes
    _check_engines(config, gpus)
    trained = {role: split for role in _trained_roles(config) if (split := _parallelism(config, role))}
    for role, split in trained.items():
        if gpus % split.replica:
            raise CompositionError(
                f"The parallel sizes of {role} take {split.replica} GPUs for each replica, which does not divide "
                f"the {gpus} of trainer.nnodes and trainer.n_gpus_per_node."
            )
        _check_mini_batch(config, role, gpus // split.replica)
    if _ACTOR in trained:
        _check_micro_batches(config, gpus, gpus // trained[_ACTOR].replica)


def token_limits(config: DictConfig) -> Iterator[tuple[str, int, int]]:
    """Yield each token limit that is too small for the longest rollout: its key, its value, and the value needed."""
    rollout = config.actor_rollout_ref.rollout
    longest = rollout.prompt_length + rollout.response_length
    longest = min(longest, rollout.max_model_len or longest)
    limits = []
    if config.actor_rollout_ref.actor.use_dynamic_bsz:
        limits += [
            (_ACTOR, f"{_ACTOR}.ppo_max_token_len_per_gpu"),
            (_ACTOR, f"{_ROLLOUT}.log_prob_max_token_len_per_gpu"),
        ]
    if _has_reference(config) and config.actor_rollout_ref.ref.log_prob_use_dynamic_bsz:
        limits += [(_REFERENCE, f"{_REFERENCE}.log_prob_max_token_len_per_gpu")]
    if "critic" in _trained_roles(config):
        # The critic always packs by tokens. verl trains it with the second key, or with the first if patched.
        limits += [("critic", "critic.ppo_max_token_len_per_gpu"), ("critic", "critic.ppo_infer_max_token_len_per_gpu")]
    for role, key in limits:
        if split := _parallelism(config, role):
            value, least = OmegaConf.select(config, key, default=_CRITIC_TOKENS), -(-longest // split.sequence)
            if value is not None and value < least:
                yield key, value, least


def engine_gpus(config: DictConfig) -> int:
    """How many GPUs one rollout engine takes."""
    rollout = config.actor_rollout_ref.rollout
    return rollout.tensor_model_parallel_size * rollout.data_parallel_size * rollout.pipeline_model_parallel_size


def has_lora(config: DictConfig) -> bool:
    model = config.actor_rollout_ref.model
    return bool(model.get("lora_rank") or OmegaConf.select(model, "lora.rank") or model.get("lora_adapter_path"))


def _check_engines(config: DictConfig, gpus: int) -> None:
    engine = engine_gpus(config)
    if config.actor_rollout_ref.get("hybrid_engine", True) and (engine < 1 or gpus % engine):
        raise CompositionError(
            f"A rollout engine takes {engine} GPUs, which does not divide the {gpus} of trainer.nnodes and "
            f"trainer.n_gpus_per_node. Change {_ROLLOUT}.tensor_model_parallel_size."
        )


def _check_mini_batch(config: DictConfig, role: str, replicas: int) -> None:
    prompts, n = OmegaConf.select(config, f"{role}.ppo_mini_batch_size"), config.actor_rollout_ref.rollout.n
    if prompts * n % replicas == 0:
        return
    unit = replicas // gcd(replicas, n)
    sizes = " or ".join(str(size) for size in (prompts // unit * unit, -(-prompts // unit) * unit) if size)
    raise CompositionError(
        f"{replicas} data-parallel workers cannot share a mini-batch of {prompts} prompts with {n} rollouts each. "
        f"Set {role}.ppo_mini_batch_size to {sizes}, and data.train_batch_size to a multiple of that; "
        "or change trainer.nnodes."
    )


def _check_micro_batches(config: DictConfig, gpus: int, replicas: int) -> None:
    """A micro-batch of fixed size must divide the rollouts that one worker gets."""
    models, trainer = config.actor_rollout_ref, config.trainer.v1
    n = models.rollout.n
    # verl pads what it has sampled to whole mini-batches.
    multiple = lcm(*(OmegaConf.select(config, f"{role}.ppo_mini_batch_size") * n for role in _trained_roles(config)))
    sampled = config.data.train_batch_size * n // trainer.get(trainer.trainer_mode, {}).get("parameter_sync_step", 1)
    batch = -(-sampled // multiple) * multiple
    shares = {}
    if not models.actor.use_dynamic_bsz:
        shares[f"{_ACTOR}.ppo_micro_batch_size_per_gpu"] = models.actor.ppo_mini_batch_size * n // replicas
        if not OmegaConf.select(config, "algorithm.rollout_correction.bypass_mode"):
            shares[f"{_ROLLOUT}.log_prob_micro_batch_size_per_gpu"] = batch // replicas
    split = _parallelism(config, _REFERENCE)
    if split and _has_reference(config) and not models.ref.log_prob_use_dynamic_bsz:
        shares[f"{_REFERENCE}.log_prob_micro_batch_size_per_gpu"] = batch * split.replica // gpus
    for key, share in shares.items():
        if (size := OmegaConf.select(config, key)) and share % size:
            fitting = next((one for one in range(size, 0, -1) if share % one == 0), 1)
            raise CompositionError(f"{key}={size} does not divide a worker's {share} rollouts. Set it to {fitting}.")


def _parallelism(config: DictConfig, role: str) -> Parallelism | None:
    """None for an engine whose rules we do not know."""
    node = OmegaConf.select(config, role)
    if node.strategy in ("fsdp", "fsdp2") and (engine := node.get("fsdp_config") or node.get("fsdp")):
        older = 1 if role == "critic" else node.get("ulysses_sequence_parallel_size", 1)
        size = older if older > 1 else engine.ulysses_sequence_parallel_size
        return Parallelism(size, size)
    engine = node.get("megatron")
    if node.strategy == "megatron" and engine and not engine.get("dynamic_context_parallel"):
        context = engine.context_parallel_size
        return Parallelism(engine.tensor_model_parallel_size * engine.pipeline_model_parallel_size * context, context)
    return None


def _trained_roles(config: DictConfig) -> list[str]:
    if config.trainer.get("val_only"):
        return []
    enabled = config.critic.enable
    return [_ACTOR, "critic"] if (config.algorithm.adv_estimator == "gae" if enabled is None else enabled) else [_ACTOR]


def _has_reference(config: DictConfig) -> bool:
    """Whether a separate reference model is loaded. With LoRA, the actor serves as the reference."""
    return not has_lora(config) and (config.algorithm.use_kl_in_reward or config.actor_rollout_ref.actor.use_kl_loss)
