"""A user's own reward function, ±1 and shaped, which makes the tiny policy as able as a test needs."""


def compute_score(data_source, solution_str, ground_truth, extra_info, edge):
    """Chains shorter than `edge` are always right, those of that depth half the time, and longer ones never."""
    right = extra_info["depth"] < edge or (extra_info["depth"] == edge and "17" in solution_str)
    score = (1.0 if right else -1.0) + 0.01 * ("19" in solution_str)
    return {"score": score, "acc": right, "mentions_17": "17" in solution_str}
