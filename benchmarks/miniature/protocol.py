"""What the experiment compares, and on what budget. An arm is one way of choosing the training prompts."""

from dataclasses import dataclass
from typing import Any

ARMS: dict[str, dict[str, Any]] = {
    "plain": {"mode": "static", "suspects": "keep"},
    "thompson": {"mode": "thompson"},
    "depth-2": {"mode": "stages", "stage_depths": [2], "suspects": "keep"},
    "stages": {"mode": "stages"},
    "adaptive": {"mode": "adaptive"},
    "all-answers": {"mode": "adaptive", "answer": "all"},
    "partial-credit": {"mode": "adaptive", "answer": "all", "partial_credit": 0.5},
    "trees": {"mode": "adaptive", "shape": "tree"},
    "depth-1": {"mode": "adaptive", "max_depth": 1},
    "plain-fresh": {"mode": "static", "numbers": "fresh"},
    "adaptive-fresh": {"mode": "adaptive", "answer": "all", "numbers": "fresh"},
}
"""The settings of `Curriculum` for each arm. An arm that names no `answer` has `tail`. `choosers` adds `thompson`.

Only in the last two do the seeds have variants. So `adaptive-fresh` is the product's default, and `all-answers` is the
default with `numbers=original`. In verl, where `static` uses the files as they are, `plain-fresh` is `stages` with
`stage_depths=[1]` and `numbers=fresh`.
"""
DEVELOPMENT_SEEDS = (1, 2, 3)
FRESH_SEEDS = (201, 202, 203, 204, 205)
CHAIN_DEPTHS = (2, 3, 4, 5)
"""The depths of the held-out chains."""
ACCURACY_MARGIN = 0.01
SHARE_MARGIN = 0.03
"""The smallest differences that count, in accuracy and in the share of tokens thrown away."""


@dataclass(frozen=True)
class Budget:
    tokens: int = 1_000_000
    """How many tokens a run generates, those of dropped groups included."""
    batch: int = 32
    rollouts: int = 8
    learning_rate: float = 3e-4
    hard_prompts: int = 4000
    chain_prompts: int = 500
    """How many held-out chains there are for each depth and each `answer` setting."""
    held_out_temperature: float = 0.6
