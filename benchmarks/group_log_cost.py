"""What the group log costs for a step, in CPU time and on disk.

    python benchmarks/group_log_cost.py --data FOLDER      # a folder with math_train.json

The prompts are real chains of MATH's problems. Their verdicts and wrong answers are random.
"""

import argparse
import random
import tempfile
import time
from collections import Counter
from pathlib import Path
from statistics import median

from verl_compose import prepare
from verl_composition import Chain, Curriculum
from verl_composition.chains.rows import to_row
from verl_composition.curriculum.outcome import GroupOutcome, PartCounts
from verl_composition.sampling.filter import FilteredGroup, Rollout
from verl_composition.sampling.group_log import GroupLog

ROLLOUTS, STEPS = 8, 5


def ended(chain: Chain, rng: random.Random) -> FilteredGroup:
    def answers() -> Counter[str]:
        return Counter(str(rng.randrange(1000)) for _ in range(ROLLOUTS // 2))

    row = to_row(chain, "math", 0)
    parts: list[PartCounts] = [{"tried": ROLLOUTS, "right": ROLLOUTS // 2, "answers": answers()} for _ in chain.seeds]
    outcome = GroupOutcome(ROLLOUTS // 2, ROLLOUTS, tokens=rng.randrange(99_999), parts=parts, wrong_answers=answers())
    rollout = Rollout(row["extra_info"], {}, 0, 0, 0, 0, row=row | {"raw_prompt": row["prompt"]})
    return FilteredGroup(rollout, outcome=outcome, failed=False)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, required=True, help="a folder with math_train.json")
    bank, rng = prepare([str(parser.parse_args().data / "math_train.json")]), random.Random(0)
    print("| groups a step | depth | CPU seconds a step | MB a step |\n|---:|---:|---:|---:|")
    for size, depth in ((300, 4), (600, 2), (1600, 1), (1600, 4)):
        curriculum = Curriculum(bank, {"mode": "stages", "stage_depths": [depth], "max_depth": depth})
        with tempfile.TemporaryDirectory() as folder:
            log, seconds = GroupLog(folder), []
            for step in range(STEPS):
                groups = {str(uid): ended(curriculum.draw(), rng) for uid in range(size)}
                started = time.process_time()
                log.write(step, groups, list(groups)[:256])
                seconds.append(time.process_time() - started)
            written = sum(file.stat().st_size for file in log.folder.iterdir())
        print(f"| {size:,} | {depth} | {median(seconds):.3f} | {written / STEPS / 1e6:.2f} |", flush=True)


if __name__ == "__main__":
    main()
