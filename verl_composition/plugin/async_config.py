"""Finds the settings under which verl's async trainers fail after Ray has started, or silently train wrongly."""

import math
import os
from collections.abc import Iterator
from importlib import import_module

from omegaconf import DictConfig, OmegaConf

from verl_composition.errors import CompositionError
from verl_composition.plugin import call_slots
from verl_composition.plugin.batch_sizes import engine_gpus, has_lora
from verl_composition.sampling.async_step import Window

_ACTOR, _ROLLOUT = "actor_rollout_ref.actor", "actor_rollout_ref.rollout"
_SEPARATE, _SAMPLER = "trainer.v1.separate_async", "trainer.v1.sampler"
_BACKEND = f"{_ROLLOUT}.checkpoint_engine.backend"
_LOG_LEVEL = "ray_kwargs.ray_init.runtime_env.env_vars.VERL_LOGGING_LEVEL"


def window_of(config: DictConfig) -> Window:
    """How far an async mode generates ahead of training."""
    v1 = config.trainer.v1
    return Window(
        ahead=max(math.floor(v1[v1.trainer_mode].num_warmup_batches * config.data.train_batch_size), 0),
        max_span=v1.sampler.max_off_policy_threshold,
        waits=v1.sampler.max_off_policy_strategy == "wait",
    )


def check(config: DictConfig) -> None:
    """Name all faults at once, since a script for another mode usually has several."""
    if (mode := config.trainer.v1.trainer_mode) == "sync":
        return
    faults, pool = [*_staleness(config)], config.trainer
    if mode == "separate_async":
        pool = config.actor_rollout_ref.rollout
        faults += [*_parts(config), *_rollout_gpus(config), *_weight_transfer(config), *_lent_gpus(config)]
    if (servers := pool.nnodes * pool.n_gpus_per_node // max(engine_gpus(config), 1)) > 0:
        faults += call_slots.shortage(config, window_of(config).ahead, servers)
    if faults:
        raise CompositionError(
            "\n  ".join([f"trainer.v1.trainer_mode={mode} cannot run with these settings.", *faults])
        )


def check_backend(config: DictConfig) -> None:
    if fault := missing_backend(config):
        raise CompositionError(fault)


def missing_backend(config: DictConfig) -> str:
    """Why this machine cannot load the checkpoint engine that sends the weights, or nothing if it can."""
    engine = config.actor_rollout_ref.rollout.checkpoint_engine
    if engine.backend == "naive":
        return ""
    from verl.checkpoint_engine import CheckpointEngineRegistry
    from verl.utils.import_utils import import_external_libs

    try:
        import_external_libs(engine.get("custom_backend_module"))
        CheckpointEngineRegistry.get(engine.backend)
    except (ImportError, ValueError) as error:
        return (
            f"{_BACKEND}={engine.backend} cannot be loaded on this machine. nccl, nixl and delta_sharded need cupy on "
            f"every node: `pip install cupy-cuda13x`, or cupy-cuda12x for CUDA 12. verl says: {error}"
        )
    return ""


def _staleness(config: DictConfig) -> Iterator[str]:
    sampler = config.trainer.v1.sampler
    threshold, strategy = sampler.max_off_policy_threshold, sampler.max_off_policy_strategy
    if threshold is not None and not (isinstance(threshold, int) and threshold > 0):
        yield f"{_SAMPLER}.max_off_policy_threshold must be a whole number from 1, or null, not {threshold}."
    if strategy not in ("drop", "wait"):
        yield f"{_SAMPLER}.max_off_policy_strategy must be drop or wait, not {strategy}."


def _parts(config: DictConfig) -> Iterator[str]:
    """A step makes `parameter_sync_step` updates, each on one part of its batch."""
    actor, key = config.actor_rollout_ref.actor, f"{_SEPARATE}.parameter_sync_step"
    batch, mini, parts = config.data.train_batch_size, actor.ppo_mini_batch_size, OmegaConf.select(config, key)
    if batch != parts * mini:
        remedies = [f"{key}={batch // mini}"] if mini > 0 and batch % mini == 0 else []
        remedies += [f"{_ACTOR}.ppo_mini_batch_size={batch // parts}"] if parts > 0 and batch % parts == 0 else []
        yield (
            f"data.train_batch_size={batch} must be parameter_sync_step={parts} times ppo_mini_batch_size={mini}. "
            f"Set {' or '.join(remedies) or f'{key}=1 {_ACTOR}.ppo_mini_batch_size={batch}'}."
        )
    if OmegaConf.select(config, "algorithm.rollout_correction.bypass_mode"):
        return
    # Otherwise verl sets the weights aside, to compute the old log-probabilities with those of the step's beginning.
    bypass = "algorithm.rollout_correction.bypass_mode=true"
    if actor.strategy not in ("fsdp", "fsdp2", "veomni", "megatron"):
        yield f"verl cannot set aside the weights of {_ACTOR}.strategy={actor.strategy}. Use fsdp2, or set {bypass}."
    engine = {"fsdp2": "fsdp_config", "veomni": "veomni"}.get(actor.strategy)
    if engine and parts > 1 and actor[engine].param_offload and not actor[engine].get("offload_policy"):
        # `fsdp2_sharded_save_to_cpu` makes no copy of a tensor that is on the CPU already.
        yield (
            f"With {_ACTOR}.{engine}.param_offload, verl would overwrite a step's earlier updates with its old "
            f"weights. Set that to false, or set {key}=1 {_ACTOR}.ppo_mini_batch_size={batch}, or {bypass}."
        )


def _rollout_gpus(config: DictConfig) -> Iterator[str]:
    rollout, engine = config.actor_rollout_ref.rollout, engine_gpus(config)
    nodes, on_node = rollout.nnodes, rollout.n_gpus_per_node
    if nodes < 1 or on_node < 1:
        yield (
            f"The rollout engines need GPUs of their own, besides the trainer's. Set {_ROLLOUT}.nnodes and "
            f"{_ROLLOUT}.n_gpus_per_node to 1 or more. They are {nodes} and {on_node}."
        )
    elif engine > nodes * on_node or (engine > on_node and engine % on_node):
        yield (
            f"A rollout engine takes {engine} GPUs, which {_ROLLOUT}.nnodes={nodes} with {on_node} each cannot supply. "
            f"Set {_ROLLOUT}.n_gpus_per_node={engine}, or lower {_ROLLOUT}.tensor_model_parallel_size."
        )


def _weight_transfer(config: DictConfig) -> Iterator[str]:
    backend, name = OmegaConf.select(config, _BACKEND), OmegaConf.select(config, f"{_ROLLOUT}.name")
    if backend == "naive":
        yield f"The backend naive cannot send weights to other GPUs. Set {_BACKEND}=nccl."
    elif backend == "delta_sharded" and name not in ("vllm", "sglang"):
        yield f"The backend delta_sharded works only with vLLM and SGLang. Set {_BACKEND}=nccl."
    if has_lora(config) and not OmegaConf.select(config, "actor_rollout_ref.model.lora.merge"):
        yield (
            "verl would send the rollout engines the base model without its LoRA adapter. "
            "Set actor_rollout_ref.model.lora.merge=true."
        )


def _lent_gpus(config: DictConfig) -> Iterator[str]:
    """The training GPUs have rollout engines too, unless `hybrid_engine` is false."""
    key = f"{_SEPARATE}.hybrid_rollout"
    lending, is_hybrid = OmegaConf.select(config, key), config.actor_rollout_ref.get("hybrid_engine", True)
    if not 0 < lending.switch_threshold_ratio <= 1:
        yield f"{key}.switch_threshold_ratio must be over 0 and at most 1, not {lending.switch_threshold_ratio}."
    if lending.switch_cost_window_size < 1:
        yield f"{key}.switch_cost_window_size must be 1 or more, not {lending.switch_cost_window_size}."
    if is_hybrid and lending.enable_switch and OmegaConf.select(config, f"{_ROLLOUT}.disaggregation.enabled"):
        yield f"{_ROLLOUT}.disaggregation.enabled needs {key}.enable_switch=false."
    level = OmegaConf.select(config, _LOG_LEVEL) or os.environ.get("VERL_LOGGING_LEVEL", "INFO")
    if not is_hybrid and level in ("INFO", "DEBUG") and import_module("verl").__version__.startswith("0.9.1"):
        yield (
            "With actor_rollout_ref.hybrid_engine=false, verl 0.9.1 fails in a log call after the models have loaded. "
            f"Add ++{_LOG_LEVEL}=WARN, which skips that call."
        )
