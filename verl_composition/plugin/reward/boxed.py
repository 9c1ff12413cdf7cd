"""`composition.reward=boxed`: our reward for every row."""

from verl_composition.reward import compute_score

__all__ = ["compute_score"]
