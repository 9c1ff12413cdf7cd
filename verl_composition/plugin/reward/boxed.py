"""`composition.reward=boxed`: the built-in reward for every row."""

from verl_composition.reward.grader import Grader

compute_score = Grader("boxed").compute_score
