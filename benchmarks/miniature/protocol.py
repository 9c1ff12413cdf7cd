"""The arms, the budget and the margins, as docs/miniature.md states them."""

from dataclasses import dataclass
from typing import Any

from demo import in_verl

ARMS: dict[str, dict[str, Any]] = {
    "plain": {"mode": "static"},
    "selection": {"mode": "adaptive", "max_depth": 1},
    "depth-2": {"mode": "stages", "stage_depths": [2]},
    "stages": {"mode": "stages"},
    "adaptive": {"mode": "adaptive", "max_depth": 4},
    "bound": {"mode": "adaptive", "max_depth": 4, "answer": "bound"},
    "depth-4": {"mode": "stages", "stage_depths": [4]},
}
DEVELOPMENT_SEEDS = (1, 2, 3)
FRESH_SEEDS = (101, 102, 103)
CHAIN_DEPTHS = (2, 3, 4, 5)
"""Of the held-out Chains. Neither the warm start nor any arm trains on the last."""
ACCURACY_MARGIN = 0.02
SHARE_MARGIN = 0.03
VERL_UPDATES = 20


@dataclass(frozen=True)
class Budget(in_verl.Budget):
    """A run goes on until it has made `updates` updates and generated `tokens` tokens, and is measured at each."""

    updates: int = 100
    tokens: int = 500_000
    batch: int = 32
    rollouts: int = 8
    learning_rate: float = 3e-4
    held_out_prompts: int = 600
    """At each depth."""
    held_out_samples: int = 2
    held_out_temperature: float = 0.6
