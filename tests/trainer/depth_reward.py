"""A user's own reward function, ±1 and shaped, for a policy that has mastered every chain shorter than three."""


def compute_score(data_source, solution_str, ground_truth, extra_info):
    right = extra_info["depth"] < 3 or "17" in solution_str
    return {"score": (1.0 if right else -1.0) + 0.01 * ("19" in solution_str), "mentions_17": "17" in solution_str}
