"""Replay a real GRPO run at depth 1: how many groups would have been mixed, had the Seeds been chosen otherwise.

    python benchmarks/trace_replay.py --data FOLDER      # a folder with oneshot_grpo_trace.jsonl

A Seed drawn at some share of the replay gets the outcome at that share of its real sightings. One that was already used
gives way to a neighbour while there is one, so that no arm profits from seeing the same group twice. A replay cannot
show how other choices would have changed learning.
"""

import argparse
import json
import logging
from collections.abc import Callable, Sequence
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
from selection_peers import Arm, RealCurriculum, Skipping, Thompson, effective_share
from simulated_policies import Groups, synthetic_bank

ROLLOUTS, NEIGHBOURS = 8, (0, 1, -1, 2, -2, 3, -3)


def read_trace(data: Path) -> list[list[int]]:
    return [json.loads(line)["correct"] for line in (data / "oneshot_grpo_trace.jsonl").read_text().splitlines()]


def replay(trace: Sequence[Sequence[int]], arm: Arm, steps: int, batch: int) -> list[float]:
    """Per cent of mixed groups, and the effective share of Seeds among those and among all. Every step counts."""
    drawn, outcomes, used = [], [], [[0] * len(seen) for seen in trace]
    for step in range(steps):
        chains, correct = arm.draw(batch), []
        for seed in chains[:, 0].tolist():
            now = step * len(trace[seed]) // steps
            near = [now + shift for shift in NEIGHBOURS if 0 <= now + shift < len(trace[seed])]
            sighting = min(near, key=used[seed].__getitem__)
            used[seed][sighting] += 1
            correct.append(trace[seed][sighting])
        nothing = np.zeros(batch, np.int64)
        arm.observe(chains, Groups(np.array(correct), nothing, nothing), ROLLOUTS)
        arm.end_step()
        drawn.append(chains[:, 0])
        outcomes.append(correct)
    tails, mixed = np.concatenate(drawn), np.concatenate(outcomes) % ROLLOUTS > 0
    return [100 * mixed.mean(), *(100 * effective_share(some, len(trace)) for some in (tails[mixed], tails))]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--half", type=int, choices=(0, 1), help="only the even or the odd Seeds; 0 was tuned on")
    for name, default in {"batch": 128, "laps": 25, "runs": 3}.items():
        parser.add_argument(f"--{name}", type=int, default=default, help=f"default: {default}")
    options = parser.parse_args()
    logging.disable(logging.WARNING)
    trace = read_trace(options.data)
    trace = trace if options.half is None else trace[options.half :: 2]
    bank, rng = synthetic_bank(len(trace)), np.random.default_rng(0)
    arms: dict[str, Callable[[int], Arm]] = {
        "uniform": lambda run: RealCurriculum(bank, {"mode": "static", "seed": run}),
        "adaptive": lambda run: RealCurriculum(bank, {"max_depth": 1, "seed": run}),
        "adaptive, revisit_laps=8": lambda run: RealCurriculum(bank, {"max_depth": 1, "seed": run, "revisit_laps": 8}),
        "GRESO-style": lambda run: Skipping(len(trace), rng),
    }
    for pool, memory in product((1.75, 2, 2.25, 4), (0.7, 1)):
        arms[f"Thompson, pool {pool}, memory {memory}"] = partial(
            lambda pool, memory, run: Thompson(len(trace), rng, pool, memory), pool, memory
        )
    print("| arm | mixed % | effective seeds, kept % | effective seeds, drawn % |\n|---|---:|---:|---:|")
    for name, arm in arms.items():
        steps = options.laps * len(trace) // options.batch
        means = np.mean([replay(trace, arm(run), steps, options.batch) for run in range(options.runs)], axis=0)
        print(f"| {name} | {' | '.join(f'{mean:.1f}' for mean in means)} |", flush=True)


if __name__ == "__main__":
    main()
