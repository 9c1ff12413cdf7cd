"""The private names of verl that the CPU backend relies on, each seen through what verl does with it."""

import asyncio
import os
import subprocess
import sys
from unittest.mock import patch

import pytest

from plugin_harness import compose
from tiny_policy import write_model
from verl_composition.cpu import environment, overrides, scratch_folder


def verl_finds_the_rollout(config):
    from verl.workers.rollout.base import get_rollout_class
    from verl.workers.rollout.replica import get_rollout_replica_class

    assert get_rollout_class(config.rollout.name).__name__ == "CpuAdapter"
    replica = get_rollout_replica_class(config.rollout.name)(0, config.rollout, config.model)
    with patch("ray.remote") as remote:
        asyncio.run(replica.launch_servers())
    assert replica.server_handle is remote().options().remote() and replica.server_address


def engine(config, model_type, **options):
    from verl.trainer.config import CheckpointConfig
    from verl.utils.config import omega_conf_to_dataclass
    from verl.workers.config import FSDPEngineConfig, FSDPOptimizerConfig
    from verl.workers.engine import EngineRegistry

    model, fsdp = omega_conf_to_dataclass(config.model), FSDPEngineConfig(strategy="fsdp2", **options)
    built = EngineRegistry.new(model_type, "fsdp2", model, fsdp, FSDPOptimizerConfig(), CheckpointConfig())
    built.initialize()
    return built


def the_reference_policy_stays_in_memory_and_keeps_its_precision(config):
    import torch
    from tensordict import TensorDict

    options = {"param_offload": True, "optimizer_offload": True, "model_dtype": "fp32"}
    reference = engine(config, "language_model", forward_only=True, **options)
    assert not reference.is_param_offload_enabled and not reference.is_optimizer_offload_enabled
    reference.prepare_model_inputs = lambda micro_batch: ({"input_ids": torch.tensor([[1]])}, {})
    with patch.object(reference, "prepare_model_outputs", return_value={}) as outputs:
        reference.forward_step(TensorDict(), None, forward_only=True)
    assert outputs.call_args.kwargs["output"].logits.dtype == torch.float32


def the_critic_loads_without_flash_attention(config):
    critic = engine(config, "value_model").module
    assert (critic.config.num_labels, critic.config._attn_implementation) == (1, "sdpa")


@pytest.mark.slow
def test_verl_takes_up_the_cpu_backend(root, tmp_path):
    """In a process of its own, since verl chooses its platform as it is imported."""
    with scratch_folder() as scratch:
        worker = {"RANK": "0", "WORLD_SIZE": "1", "PYTHONPATH": os.pathsep.join([str(root), *sys.path])}
        command = [sys.executable, __file__, *overrides(scratch, [f"actor_rollout_ref.model.path={tmp_path}"])]
        write_model(tmp_path)
        result = subprocess.run(command, env=os.environ | environment(scratch) | worker, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


if __name__ == "__main__":
    from verl.utils.device import get_nccl_backend

    get_nccl_backend()
    actor = compose(*sys.argv[1:]).actor_rollout_ref
    verl_finds_the_rollout(actor)
    the_reference_policy_stays_in_memory_and_keeps_its_precision(actor)
    the_critic_loads_without_flash_attention(actor)
