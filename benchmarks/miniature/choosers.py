"""The curriculum of each arm of the miniature."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from benchmarks.selection_peers import Thompson, peer_settings
from verl_composition import Bank, Curriculum


def make_chooser(bank: Bank, arm: Mapping[str, Any], batch: int, rng_seed: int) -> Curriculum:
    """An arm asks for the last answer only, unless it says otherwise."""
    if arm["mode"] == "thompson":
        arm = peer_settings(Thompson, batch=batch, generator=np.random.default_rng(rng_seed))
    return Curriculum(bank, {"answer": "tail", **arm, "seed": rng_seed})
