"""`composition.reward=auto`: our reward for our rows, and for any other what verl alone would have used."""

from typing import Any

from verl.utils.reward_score import default_compute_score

from verl_composition.reward.routing import score_row


def compute_score(*args: Any, **kwargs: Any) -> dict[str, Any]:
    return score_row(default_compute_score, *args, **kwargs)
