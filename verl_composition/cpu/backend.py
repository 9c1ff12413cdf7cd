"""Registers the CPU platform, rollout and engines. verl imports this through `VERL_USE_EXTERNAL_MODULES`."""

import os

from verl.plugin.platform.platform_manager import PlatformRegistry

from verl_composition.cpu.device import CpuPlatform
from verl_composition.cpu.launch import ROLLOUT_NAME


def _replica_class() -> type:
    from verl_composition.cpu.rollout import CpuReplica

    return CpuReplica


def _register() -> None:
    if "WG_PREFIX" in os.environ and os.environ.get("DIST_INIT_METHOD", "").startswith("file://"):
        # Give each worker group its own rendezvous file.
        os.environ["DIST_INIT_METHOD"] += f"-{os.environ['WG_PREFIX']}"
    PlatformRegistry.register(platform="cpu")(CpuPlatform)
    # Import these after registering the platform, because importing them looks it up.
    from verl.workers.rollout.base import _ROLLOUT_REGISTRY
    from verl.workers.rollout.replica import RolloutReplicaRegistry

    RolloutReplicaRegistry.register(ROLLOUT_NAME, _replica_class)
    _ROLLOUT_REGISTRY[ROLLOUT_NAME, "async"] = "verl_composition.cpu.rollout.CpuAdapter"
    # Only training workers have a rank, only they need the engines, and the import is slow.
    if "RANK" in os.environ:
        import verl_composition.cpu.engines  # noqa: F401


_register()
