"""Keeps verl's async trainers from hanging on a rollout server that has run out of call slots.

A rollout server is a Ray actor, and verl lets it run max(1000, rollout.max_num_seqs + 16) calls at once. An async
trainer pauses the servers to update their weights. Aborted requests come back a second later, and like new ones they
wait inside the server, each in a slot. If they take every slot, the call that would end the pause never starts.

Submitting fewer prompts cannot rule that out. verl itself submits a batch at every step, and on a resume the whole
saved queue. Nor are the requests spread evenly: a conversation stays with its server, and under `full_determinism`
all may go to one. So we lift the limit, which leaves the engine's own queue to hold the requests.
"""

from collections.abc import Iterator, Mapping
from threading import Event, Thread
from typing import Any

from omegaconf import DictConfig, OmegaConf

from verl_composition.sampling.diagnosis import say

_ROLLOUT = "actor_rollout_ref.rollout"
_LEAST_SLOTS, _CONTROL_SLOTS = 1000, 16
# More requests than any run has in flight. Ray only counts the slots, so those that stay free cost nothing.
_LIFTED = 1_000_000
# The entry of `engine_kwargs` that overrides `max_num_seqs` for each engine. TensorRT-LLM has none for its CUDA graphs.
_ENGINE_KEYS = {"vllm": "max_num_seqs", "sglang": "max_running_requests", "hf_cpu": "max_num_seqs"}
_PINGS_PER_TIMEOUT = 20


def lift(config: DictConfig) -> Iterator[str]:
    """Raise `max_num_seqs`, and give the engine its former value by another key. Yields a note if that is possible."""
    rollout = config.actor_rollout_ref.rollout
    if (name := rollout.get("name", None)) not in _ENGINE_KEYS:
        return
    key, before = f"{_ROLLOUT}.engine_kwargs.{name}.{_ENGINE_KEYS[name]}", rollout.max_num_seqs
    kept = OmegaConf.select(config, key) or before
    OmegaConf.update(config, key, kept, force_add=True)
    rollout.max_num_seqs = _LIFTED
    yield (
        f"{_ROLLOUT}.max_num_seqs is {_LIFTED}, not {before}: it also limits the calls to a rollout server, and an "
        f"async run hangs at that limit. The engine still runs {kept} sequences at once, by {key}"
    )


def shortage(config: DictConfig, groups: int, servers: int) -> Iterator[str]:
    """Yields a fault if the limit cannot be lifted, and a server's share of these `groups` would reach it."""
    rollout = config.actor_rollout_ref.rollout
    if rollout.get("name", None) in (None, *_ENGINE_KEYS):
        return
    requests = -(-groups * rollout.n // (1 if rollout.full_determinism else servers))
    if requests > (slots := max(_LEAST_SLOTS - _CONTROL_SLOTS, rollout.max_num_seqs)):
        mode = config.trainer.v1.trainer_mode
        yield (
            f"A paused {rollout.name} server could hold {requests} requests, and the run may hang beyond {slots}. Set "
            f"{_ROLLOUT}.max_num_seqs={requests} or more, or lower trainer.v1.{mode}.num_warmup_batches."
        )


class ServerWatch:
    """Ends the run if a rollout server takes no call for `timeout` seconds. `servers` has each one's Ray handle.

    The trainer would be waiting inside verl, where the sampler cannot notice it. Killing the server makes that wait
    fail. The training workers may be in the midst of sending weights, so nothing can be saved.
    """

    def __init__(self, servers: Mapping[str, Any], timeout: float) -> None:
        self._servers, self._timeout, self._stopped = servers, timeout, Event()
        self._thread = Thread(target=self._watch, daemon=True)
        self._thread.start()

    def stop(self) -> None:
        self._stopped.set()
        self._thread.join()

    def _watch(self) -> None:
        import ray

        while not self._stopped.wait(self._timeout / _PINGS_PER_TIMEOUT):
            # Ray gives every actor this method. Like any other call, it needs a slot.
            pings = {server.__ray_ready__.remote(): name for name, server in self._servers.items()}
            if silent := [pings[one] for one in ray.wait([*pings], num_returns=len(pings), timeout=self._timeout)[1]]:
                say(
                    f"error: the rollout server at {', '.join(silent)} has taken no call for {self._timeout:g} seconds "
                    "(composition.stall_timeout). It hangs, or waiting requests hold all its call slots, of which "
                    f"{_ROLLOUT}.max_num_seqs sets the number. It is killed to end the run, which can be resumed from "
                    "its last checkpoint."
                )
                for name in silent:
                    ray.kill(self._servers[name])
                return
