"""A user's own reward function, ±1 and shaped, which makes the tiny policy as able as a test needs."""

import hashlib
import json
import os
from pathlib import Path


def compute_score(data_source, solution_str, ground_truth, extra_info, edge):
    """Chains shorter than `edge` are always right, those of that depth half the time, and longer ones never."""
    if not (note := Path(f"scored-with-edge-{edge}.json")).exists():
        token = hashlib.sha256(os.environ.get("HF_TOKEN", "").encode()).hexdigest()
        note.write_text(json.dumps({"home": str(Path.home()), "hf_home": os.environ.get("HF_HOME"), "token": token}))
    right = extra_info["depth"] < edge or (extra_info["depth"] == edge and "17" in solution_str)
    score = (1.0 if right else -1.0) + 0.01 * ("19" in solution_str)
    return {"score": score, "acc": right, "mentions_17": "17" in solution_str}
