"""`composition.reward=auto`: the built-in reward for our rows, and for any other what verl alone would have used."""

import threading
from collections.abc import Mapping
from typing import Any

from verl.utils.reward_score import default_compute_score

from verl_composition.reward.grader import Grader

GRADER = Grader("auto", verl_scorer=default_compute_score)
_SANDBOX_SLOTS: dict[int, threading.Semaphore] = {}
"""Limits the calls to the sandbox. Each reward worker has its own semaphore, as in verl."""


def compute_score(*args: Any, sandbox_fusion: Mapping[str, Any] | None = None, **kwargs: Any) -> dict[str, Any]:
    """`sandbox_fusion` is verl's `reward.sandbox_fusion`, which verl does not pass to a custom reward function."""
    if sandbox_fusion:
        kwargs["sandbox_fusion_url"] = sandbox_fusion["url"]
        kwargs["memory_limit_mb"] = sandbox_fusion["memory_limit_mb"]
        limit = sandbox_fusion["max_concurrent"]
        kwargs["concurrent_semaphore"] = _SANDBOX_SLOTS.setdefault(limit, threading.Semaphore(limit))
    return GRADER.compute_score(*args, **kwargs)
