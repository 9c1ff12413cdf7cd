"""Takes the trainer's weights to rollout servers of their own, as verl's `separate_async` mode needs."""

import asyncio
import secrets
from collections.abc import AsyncIterator, Iterable
from pathlib import Path
from typing import Any

import torch
from verl.checkpoint_engine.base import CheckpointEngine, CheckpointEngineRegistry

from verl_composition.cpu.launch import TRANSFER_NAME

_POLL_SECONDS = 0.02


@CheckpointEngineRegistry.register(TRANSFER_NAME)
class FileTransfer(CheckpointEngine):
    """The first training worker writes a file in `folder`, and every rollout worker reads it."""

    def __init__(self, folder: str, is_master: bool = False, **_: object) -> None:
        self._folder, self._is_master = Path(folder), is_master

    def prepare(self) -> dict[str, Any]:
        return {}

    @classmethod
    def build_topology(
        cls, actor_wg_world_size: int, rollout_world_size: int, metadata: list[dict[str, Any]]
    ) -> tuple[dict[str, list[str]], dict[str, list[str]]]:
        name = f"weights-{secrets.token_hex(8)}.pt"
        return {"name": [name] * actor_wg_world_size}, {"name": [name] * rollout_world_size}

    def init_process_group(self, name: str) -> None:
        self._file = self._folder / name

    async def send_weights(self, weights: Iterable[tuple[str, torch.Tensor]], global_steps: int | None = None) -> None:
        # Every worker must go through the weights, because that gathers their shards.
        state = dict(weights)
        if self._is_master:
            torch.save(state, partial := self._file.with_suffix(".partial"))
            partial.rename(self._file)

    async def receive_weights(self, global_steps: int | None = None) -> AsyncIterator[tuple[str, torch.Tensor]]:
        while not self._file.exists():
            await asyncio.sleep(_POLL_SECONDS)
        for named in torch.load(self._file).items():
            yield named

    def finalize(self) -> None:
        self._file.unlink(missing_ok=True)
