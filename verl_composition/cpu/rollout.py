"""The two ends of verl's rollout interface: one starts a server, and the other sends it the trainer's weights."""

import os
from typing import Any

import ray
from verl.utils.config import omega_conf_to_dataclass
from verl.workers.config import HFModelConfig
from verl.workers.rollout.base import BaseRollout
from verl.workers.rollout.replica import RolloutReplica

from verl_composition.cpu.launch import ROLLOUT_NAME
from verl_composition.cpu.server import CpuServer
from verl_composition.errors import CompositionError


def _server_name(replica_rank: int) -> str:
    return f"{ROLLOUT_NAME}_server_{replica_rank}"


class CpuReplica(RolloutReplica):
    server_class = CpuServer

    async def launch_servers(self) -> None:
        name = _server_name(self.replica_rank)
        model_config = omega_conf_to_dataclass(self.model_config, dataclass_type=HFModelConfig)
        # The limit on concurrent calls is the one that verl gives its GPU servers, so a run hangs where theirs would.
        actor = ray.remote(self.server_class).options(name=name, num_cpus=0, max_concurrency=self.max_concurrency)
        server = actor.remote(self.config, model_config, self.replica_rank)
        self.servers, self._server_handle, self._server_address = [server], server, name


class CpuAdapter(BaseRollout):
    """Runs in a training worker, and sends its weights to the rollout server of the same rank."""

    def __init__(self, config: Any, model_config: Any, device_mesh: Any, replica_rank: int = -1, **_: object) -> None:
        super().__init__(config, model_config, device_mesh)
        self.replica_rank = replica_rank if replica_rank >= 0 else int(os.environ["RANK"])

    async def resume(self, tags: list[str]) -> None:
        """There is no accelerator memory to take."""

    async def release(self) -> None:
        """There is no accelerator memory to give back."""

    async def update_weights(self, weights: Any, global_steps: int | None = None, **options: object) -> None:
        if options.get("peft_config") is not None:
            raise CompositionError("The CPU rollout has no LoRA adapters. Set actor_rollout_ref.model.lora_rank=0.")
        if hasattr(weights, "__aiter__"):
            state = {name: tensor.detach().clone() async for name, tensor in weights}
        else:
            state = {name: tensor.detach().clone() for name, tensor in weights}
        await ray.get_actor(_server_name(self.replica_rank)).set_weights.remote(state, global_steps)
