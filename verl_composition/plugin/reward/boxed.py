"""`composition.reward=boxed`: our reward for every row."""

from verl_composition.reward.score import score_with_parts

compute_score = score_with_parts
