"""The CPU as one of verl's platforms."""

import os
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from verl.plugin.platform.platform_base import PlatformBase


def _no_op(*_: object, **__: object) -> None:
    """Replaces the operations that only an accelerator needs."""


class _CpuModule:
    """`torch.cpu`, and the functions of `torch.cuda` that verl calls on every platform."""

    empty_cache = ipc_collect = reset_peak_memory_stats = _no_op
    get_rng_state = staticmethod(torch.get_rng_state)
    set_rng_state = staticmethod(torch.set_rng_state)

    def __getattr__(self, name: str) -> Any:
        return getattr(torch.cpu, name)

    def get_device_name(self, *_: object) -> str:
        return "CPU"

    def mem_get_info(self, *_: object) -> tuple[int, int]:
        return 0, 0

    def memory_allocated(self, *_: object) -> int:
        return 0

    memory_reserved = max_memory_allocated = max_memory_reserved = memory_allocated


class CpuPlatform(PlatformBase):
    device_name = vendor_name = "cpu"
    device_module = _CpuModule()
    set_device = synchronize = set_allocator_settings = empty_cache = _no_op
    profiler_start = profiler_stop = cudart = _no_op

    def is_available(self) -> bool:
        return True

    def is_platform_available(self, use_smi_check: bool = False) -> bool:
        # Never auto-detect the CPU: a job whose GPU is missing should fail, not run slowly.
        return False

    def current_device(self) -> str:
        # verl hands this to `Tensor.to`, where 0 would mean cuda:0.
        return "cpu"

    def device_count(self) -> int:
        return 1

    def manual_seed(self, seed: int) -> None:
        torch.manual_seed(seed)

    manual_seed_all = manual_seed

    def get_device_capability(self, device_index: int = 0) -> tuple[None, None]:
        return None, None

    def visible_devices_envvar(self) -> str:
        return "CUDA_VISIBLE_DEVICES"

    def nvtx_range(self, msg: str) -> AbstractContextManager[None]:
        return nullcontext()

    def ray_resource_name(self) -> str:
        # verl's check of the cluster's resources does not count a resource of another name.
        return "GPU"

    def ray_noset_envvars(self) -> list[str]:
        return []

    def is_ipc_supported(self) -> bool:
        return False

    def communication_backend_name(self) -> str:
        # Unless a group exists, verl goes on to ask torch for "cpu:gloo,cpu:gloo", which torch rejects.
        if "RANK" in os.environ and not torch.distributed.is_initialized():
            torch.distributed.init_process_group(
                "gloo",
                rank=int(os.environ["RANK"]),
                world_size=int(os.environ["WORLD_SIZE"]),
                init_method=os.environ.get("DIST_INIT_METHOD"),
            )
        return "gloo"
