"""Replay a real GRPO run at depth 1: how many groups would have been mixed, had the Seeds been chosen otherwise.

    python benchmarks/trace_replay.py --data FOLDER      # a folder with oneshot_grpo_trace.jsonl

A Seed drawn at some share of the replay gets the outcome at that share of its real sightings. One that was already used
gives way to a neighbour while there is one, so that no arm profits from seeing the same group twice. A replay cannot
show how other choices would have changed learning.
"""

import argparse
import json
import logging
from collections.abc import Sequence
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from selection_peers import IndexedCurriculum, Skipping, Thompson, effective_share, peer_settings
from simulated_policies import synthetic_bank

from verl_composition import GroupOutcome

ROLLOUTS, NEIGHBOURS = 8, (0, 1, -1, 2, -2, 3, -3)


def read_trace(data: Path) -> list[list[int]]:
    return [json.loads(line)["correct"] for line in (data / "oneshot_grpo_trace.jsonl").read_text().splitlines()]


def replay(trace: Sequence[Sequence[int]], arm: IndexedCurriculum, steps: int, batch: int) -> list[float]:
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
        arm.observe([GroupOutcome(count, ROLLOUTS) for count in correct])
        arm.curriculum.end_step()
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
    arms: dict[str, dict[str, Any]] = {
        "uniform": {"mode": "static"},
        "adaptive": {"max_depth": 1},
        "adaptive, revisit_laps=8": {"max_depth": 1, "revisit_laps": 8},
        "GRESO-style": peer_settings(Skipping, generator=rng),
    }
    for pool, memory in product((1.75, 2, 2.25, 4), (0.7, 1)):
        arms[f"Thompson, pool {pool}, memory {memory}"] = peer_settings(
            Thompson, generator=rng, pool=pool, memory=memory
        )
    print("| arm | mixed % | effective seeds, kept % | effective seeds, drawn % |\n|---|---:|---:|---:|")
    for name, settings in arms.items():
        steps = options.laps * len(trace) // options.batch
        runs = (IndexedCurriculum(bank, {**settings, "seed": run}, ROLLOUTS) for run in range(options.runs))
        means = np.mean([replay(trace, arm, steps, options.batch) for arm in runs], axis=0)
        print(f"| {name} | {' | '.join(f'{mean:.1f}' for mean in means)} |", flush=True)


if __name__ == "__main__":
    main()
