"""What the Curriculum costs for each prompt, in CPU time, at two sizes of bank.

    python benchmarks/curriculum_cost.py --data FOLDER      # a folder with math_train.json

The larger banks repeat MATH's Seeds under new ids. Outcomes come from a simulated policy, whose time is not counted.
"""

import argparse
import dataclasses
import json
import logging
import time
from collections import Counter
from itertools import cycle, islice
from pathlib import Path

import numpy as np
from simulated_policies import SHAPES, Policy

from verl_compose import prepare
from verl_composition import Bank, Curriculum

BATCH, ROLLOUTS, MAX_DEPTH = 256, 8, 5
MODES: dict[str, dict[str, object]] = {
    "adaptive": {},
    "adaptive, price 0": {"length_price": 0, "max_depth": MAX_DEPTH},
    "stages, depth 3": {"mode": "stages", "stage_depths": [3]},
}


def measure(bank: Bank, settings: dict[str, object], steps: int) -> list[str]:
    started = time.process_time()
    curriculum = Curriculum(bank, settings)
    start_up = time.process_time() - started
    policy = Policy(SHAPES["frozen"], len(bank), np.random.default_rng(0))
    index_of = {seed.id: number for number, seed in enumerate(bank)}
    sums: Counter[str] = Counter()
    for _ in range(steps):
        started = time.process_time_ns()
        chains = [curriculum.draw() for _ in range(BATCH)]
        sums["draw"] += time.process_time_ns() - started
        indices = np.array([[-1] * (MAX_DEPTH - c.depth) + [index_of[id_] for id_ in c.seed_ids] for c in chains])
        outcomes = np.column_stack(policy.roll_out(indices, ROLLOUTS)[:3]).tolist()
        started = time.process_time_ns()
        for chain, (correct, cut_off, tokens) in zip(chains, outcomes, strict=True):
            curriculum.observe(chain.key, correct, ROLLOUTS, cut_off, tokens)
        curriculum.end_step()
        sums["observe"] += time.process_time_ns() - started
        sums["seeds"] += sum(chain.depth for chain in chains)
    draw, observe = (sums[name] / 1000 / steps / BATCH for name in ("draw", "observe"))
    return [
        f"{sums['seeds'] / steps / BATCH:.1f}",
        *(f"{micros:.0f}" for micros in (draw, observe, draw + observe)),
        f"{start_up:.2f}",
        f"{len(json.dumps(curriculum.state_dict())) / 1e6:.2f}",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, required=True, help="a folder with math_train.json")
    parser.add_argument("--steps", type=int, default=100)
    options = parser.parse_args()
    logging.disable(logging.WARNING)
    math = prepare([str(options.data / "math_train.json")])
    print("| mode | seeds | mean depth | draw µs | observe + end_step µs | µs a prompt | start-up s | state MB |")
    print("|---|" + "---:|" * 7)
    for size in (12_000, 120_000):
        copies = enumerate(islice(cycle(math), size))
        bank = Bank(dataclasses.replace(seed, id=f"{seed.id[:10]}{number:06x}") for number, seed in copies)
        for name, settings in MODES.items():
            cells = measure(bank, settings, options.steps)
            print(f"| {name} | {size:,} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
