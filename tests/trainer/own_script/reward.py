"""The reward function of run_gsm8k.sh. It fails on a row that has lost its own `extra_info` or `data_source`."""


def compute_score(data_source, solution_str, ground_truth, extra_info):
    """A sum earns 1 for the format and 2 more for the value. A chat earns a fraction, as code does for its tests."""
    said = solution_str.rpartition("####")[2].strip() if "####" in solution_str else None
    if data_source == "openai/gsm8k":
        score = (said is not None) + 2.0 * (said == extra_info["answer"].rpartition("#### ")[2])
    elif extra_info["answer"] == "17 or 19":
        score = float(said in ("17", "19"))
    else:
        score = ({"17": 1.0, "19": 0.6} if extra_info["index"] % 4 else {"19": 0.4}).get(said, 0.0)
    return {"score": score, "is_chat": {"openai/gsm8k": False, "chat": True}[data_source]}
