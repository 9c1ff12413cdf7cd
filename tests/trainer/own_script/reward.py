"""The reward function of run_gsm8k.sh. It fails on a row that has lost its own `extra_info` or `data_source`."""


def compute_score(data_source, solution_str, ground_truth, extra_info):
    said = solution_str.rpartition("####")[2].strip() if "####" in solution_str else None
    accepted = {
        "openai/gsm8k": [extra_info["answer"].rpartition("#### ")[2]],
        "chat": extra_info["answer"].split(" or "),
    }[data_source]
    return {"score": float(said in accepted), "is_chat": data_source == "chat"}
