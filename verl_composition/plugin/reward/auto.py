"""`composition.reward=auto`: our reward for our rows, and for any other what verl alone would have used."""

from typing import Any

from verl.utils.reward_score import default_compute_score

from verl_composition import reward
from verl_composition.chains.record import has_record


def compute_score(
    data_source: Any, solution_str: str, ground_truth: Any, extra_info: Any = None, **kwargs: Any
) -> dict[str, float]:
    """The result has the keys of our own reward, whoever scored the row."""
    if not has_record(extra_info):
        try:
            theirs = default_compute_score(str(data_source), solution_str, ground_truth, extra_info, **kwargs)
        except NotImplementedError:
            pass  # verl has no scorer for this data source
        else:
            result = theirs if isinstance(theirs, dict) else {"score": theirs}
            padded = {"acc": result["score"], **result}
            return {key: float(padded.get(key, 0)) for key in reward.RESULT_KEYS}
    return reward.compute_score(data_source, solution_str, ground_truth, extra_info)
