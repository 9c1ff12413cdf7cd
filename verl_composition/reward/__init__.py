"""Grades the last box of a response. Safe from any thread, and loads neither sympy nor torch in the caller."""

from verl_composition.answers.boxes import final_answer
from verl_composition.answers.identity import vote_key
from verl_composition.reward.comparison import Verdict, compare
from verl_composition.reward.score import RESULT_KEYS, compute_score

__all__ = ["RESULT_KEYS", "Verdict", "compare", "compute_score", "final_answer", "vote_key"]
