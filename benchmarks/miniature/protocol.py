"""The arms, the budget and the margins, as docs/miniature.md states them."""

from dataclasses import dataclass
from typing import Any

RELEASE = "7b69823"
ARMS: dict[str, dict[str, Any]] = {
    "plain": {"mode": "static", "suspects": "keep"},
    "thompson": {"mode": "thompson"},
    "depth-2": {"mode": "stages", "stage_depths": [2], "suspects": "keep"},
    "stages": {"mode": "stages"},
    "released": {"mode": "released"},
    "adaptive": {"mode": "adaptive"},
    "all-answers": {"mode": "adaptive", "answer": "all"},
    "partial-credit": {"mode": "adaptive", "answer": "all", "partial_credit": 0.5},
    "trees": {"mode": "adaptive", "shape": "tree"},
    "depth-1": {"mode": "adaptive", "max_depth": 1},
}
"""Settings of `Curriculum`, but for the two modes that `choosers` adds."""
DEVELOPMENT_SEEDS = (1, 2, 3)
FRESH_SEEDS = (201, 202, 203, 204, 205)
CHAIN_DEPTHS = (2, 3, 4, 5)
"""Of the held-out Chains."""
ACCURACY_MARGIN = 0.01
SHARE_MARGIN = 0.03


@dataclass(frozen=True)
class Budget:
    tokens: int = 1_000_000
    """Generated in training, whether kept or not."""
    batch: int = 32
    rollouts: int = 8
    learning_rate: float = 3e-4
    hard_prompts: int = 4000
    chain_prompts: int = 500
    """At each depth, and for each question."""
    held_out_temperature: float = 0.6
