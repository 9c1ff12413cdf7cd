"""Compare curricula on a simulated policy: how many groups are mixed, at what cost, and with how much variety.

    python benchmarks/curricula.py                                  # every arm, on the policy calibrated to the paper
    python benchmarks/curricula.py --policy all --arm adaptive --arm oracle --runs 1

Each step samples dynamically: groups are generated until a batch of them is mixed, and the policy trains on those.
"""

import argparse
import logging
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np
from simulated_policies import SHAPES, Chains, Policy, synthetic_bank

from verl_compose import prepare
from verl_composition import Bank, Curriculum

MAX_DEPTH = 5
MAX_BATCHES_PER_STEP = 10
ARMS: dict[str, dict[str, Any]] = {
    "plain": {"mode": "static"},
    "depth 2": {"mode": "stages", "stage_depths": [2]},
    "depth 3": {"mode": "stages", "stage_depths": [3]},
    "stages": {"mode": "stages"},
    "selection only": {"mode": "adaptive", "max_depth": 1},
    "adaptive": {"mode": "adaptive"},
}


class RealCurriculum:
    """The Curriculum through its public methods, with Chains as places of Seeds."""

    def __init__(self, bank: Bank, settings: dict[str, Any]) -> None:
        self._curriculum = Curriculum(bank, settings)
        self._place = {seed.id: place for place, seed in enumerate(bank)}
        self._keys: list[str] = []

    def draw(self, count: int) -> Chains:
        chains = [self._curriculum.draw() for _ in range(count)]
        self._keys = [chain.key for chain in chains]
        return np.array([[-1] * (MAX_DEPTH - c.depth) + [self._place[id_] for id_ in c.seed_ids] for c in chains])

    def observe(self, total: int, outcomes: list[list[int]]) -> None:
        for key, (correct, cut_off, tokens) in zip(self._keys, outcomes, strict=True):
            self._curriculum.observe(key, correct, total, cut_off=cut_off, tokens=tokens)

    def end_step(self) -> dict[str, float]:
        return self._curriculum.end_step()


class Oracle:
    """Knows the true rates. For each tail in turn, it takes the likeliest to be mixed of 32 random Chains a depth.

    As `adaptive` does, it serves a tail that is unlikely to be mixed in one lap of eight. It pays nothing for depth,
    draws nothing uniformly, has no cap on exposure or cut-offs, and none of its Chains is ever rejected.
    """

    def __init__(self, bank: Bank, policy: Policy, rollouts: int, rng: np.random.Generator) -> None:
        self._policy, self._rollouts, self._rng = policy, rollouts, rng
        self._has_site = np.array([bool(seed.sites) for seed in bank])
        has_head = np.array([bool(seed.heads) for seed in bank])
        self._starts, self._middles = np.flatnonzero(has_head), np.flatnonzero(has_head & self._has_site)
        self._order, self._turn = rng.permutation(len(bank)), 0

    def draw(self, count: int) -> Chains:
        chains = np.empty((0, MAX_DEPTH), np.int64)
        while len(chains) < count:
            laps, positions = np.divmod(self._turn + np.arange(count - len(chains)), len(self._order))
            self._turn += len(laps)
            tails = self._order[positions]
            options = self._options(tails)
            rates = self._policy.rates(options) * (1 - self._policy.cut_off_rates(options))
            mixed = 1 - rates**self._rollouts - (1 - rates) ** self._rollouts
            mixed[~self._has_site[tails], 1:] = -1
            served = (mixed.max(axis=1) > 0.5) | ((laps + tails) % 8 == 0)
            chains = np.vstack([chains, options[np.arange(len(tails)), mixed.argmax(axis=1)][served]])
        return chains

    def observe(self, total: int, outcomes: list[list[int]]) -> None:
        """It has nothing to learn."""

    def end_step(self) -> dict[str, float]:
        return {}

    def _options(self, tails: Chains) -> Chains:
        depths = np.array([1, *np.repeat(np.arange(2, MAX_DEPTH + 1), 32)])
        options = self._rng.choice(self._middles, (len(tails), len(depths), MAX_DEPTH))
        options[:, np.arange(len(depths)), MAX_DEPTH - depths] = self._rng.choice(self._starts, options.shape[:2])
        options[:, np.arange(MAX_DEPTH) < MAX_DEPTH - depths[:, None]] = -1
        options[..., -1] = tails[:, None]
        return options


def simulate(bank: Bank, shape: str, arm: str, run: int, options: argparse.Namespace) -> dict[str, float]:
    """One training run. The measures cover the steps after the warm-up."""
    policy = Policy(SHAPES[shape], len(bank), np.random.default_rng(run))
    source: Oracle | RealCurriculum
    if arm == "oracle":
        source = Oracle(bank, policy, options.rollouts, np.random.default_rng([run, 1]))
    else:
        source = RealCurriculum(bank, {**ARMS[arm], "seed": run})
    drawn, outcomes, errors = [], [], []
    for step in range(options.steps):
        kept, generated = np.empty((0, MAX_DEPTH), np.int64), 0
        while len(kept) < options.batch and generated < MAX_BATCHES_PER_STEP * options.batch:
            chains = source.draw(options.batch - len(kept))
            outcome = np.column_stack(policy.roll_out(chains, options.rollouts))
            source.observe(options.rollouts, outcome.tolist())
            kept = np.vstack([kept, chains[outcome[:, 0] % options.rollouts > 0]])
            generated += len(chains)
            if step >= options.warm_up:
                drawn.append(chains)
                outcomes.append(outcome)
        policy.train(kept, options.batch)
        metrics = source.end_step()
        if step >= options.warm_up and "predicted_pass_rate" in metrics:
            errors.append(metrics["predicted_pass_rate"] - metrics["observed_pass_rate"])
    measures = _measures(np.vstack(drawn), np.vstack(outcomes), policy, len(bank), options.rollouts)
    return measures | ({"prediction bias %": 100 * float(np.mean(errors))} if errors else {})


def _measures(chains: Chains, outcomes: Chains, policy: Policy, seeds: int, rollouts: int) -> dict[str, float]:
    correct, cut_off, tokens = outcomes.T
    mixed = correct % rollouts > 0
    noise = mixed & ((correct + cut_off == rollouts) | policy.ambiguous[chains].any(axis=1))
    kept_tails = np.bincount(chains[mixed, -1], minlength=seeds)
    places = np.sort(np.bincount(chains[chains >= 0], minlength=seeds))
    return {
        "mixed %": 100 * mixed.mean(),
        "solve_all %": 100 * (correct == rollouts).mean(),
        "mixed with noise %": 100 * noise.mean(),
        "tokens thrown away %": 100 * tokens[~mixed].sum() / tokens.sum(),
        "k tokens a kept group": tokens.sum() / mixed.sum() / 1000,
        "mean depth": places.sum() / len(chains),
        "seeds as tails %": 100 * len(np.unique(chains[:, -1])) / seeds,
        "effective tails %": 100 * kept_tails.sum() ** 2 / (kept_tails**2).sum() / seeds,
        "top 5% places %": 100 * places[-seeds // 20 :].sum() / places.sum(),
    }


def calibration(bank: Bank, shape: str, options: argparse.Namespace) -> str:
    """The figures that the paper gives for a plain run, as this policy has them."""
    policy = Policy(SHAPES[shape], len(bank), np.random.default_rng(0))

    def groups(depth: int, count: int) -> tuple[Chains, Chains]:
        chains = policy.rng.integers(len(bank), size=(count, depth))
        return chains, policy.roll_out(chains, options.rollouts)[0]

    def share(depth: int, correct: int) -> str:
        return f"{(groups(depth, 20_000)[1] == correct).mean():.0%}"

    solve_all = []
    for step in range(options.steps + 1):
        if step in (0, options.warm_up, options.steps):
            solve_all.append(f"{share(1, options.rollouts)} at step {step}")
        chains, correct = groups(1, MAX_BATCHES_PER_STEP * options.batch)
        policy.train(chains[correct % options.rollouts > 0][: options.batch], options.batch)
    return (
        f"Trained on plain seeds, solve_all is {', '.join(solve_all)}. At the end solve_none is {share(1, 0)}, and "
        f"solve_all on chains of depth 2 is {share(2, options.rollouts)}."
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--policy", choices=[*SHAPES, "all"], action="append", help="default: paper")
    parser.add_argument("--arm", choices=[*ARMS, "oracle"], action="append", help="default: all")
    parser.add_argument("--data", type=Path, help="a folder with math_train.json, to use in place of synthetic seeds")
    for name, default in {"seeds": 7500, "batch": 256, "rollouts": 8, "steps": 250, "warm-up": 50, "runs": 3}.items():
        parser.add_argument(f"--{name}", type=int, default=default, help=f"default: {default}")
    options = parser.parse_args()
    logging.disable(logging.WARNING)
    bank = prepare([str(options.data / "math_train.json")]) if options.data else synthetic_bank(options.seeds)
    shapes = options.policy or ["paper"]
    for shape in SHAPES if "all" in shapes else shapes:
        print(f"\nPolicy {shape}, {len(bank)} seeds. {calibration(bank, shape, options)}\n")
        for number, arm in enumerate(options.arm or [*ARMS, "oracle"]):
            runs = defaultdict(list)
            for run in range(options.runs):
                for name, value in simulate(bank, shape, arm, run, options).items():
                    runs[name].append(value)
            bias = runs.pop("prediction bias %", None)
            cells = {name: f"{np.mean(values):.1f}" for name, values in runs.items()}
            if options.runs > 1:
                cells["mixed %"] += f" ({min(runs['mixed %']):.1f} to {max(runs['mixed %']):.1f})"
            cells["prediction bias %"] = f"{np.mean(bias):+.1f}" if bias else ""
            if not number:
                print(f"| arm | {' | '.join(cells)} |\n|---|{'---:|' * len(cells)}")
            print(f"| {arm} | {' | '.join(cells.values())} |", flush=True)


if __name__ == "__main__":
    main()
