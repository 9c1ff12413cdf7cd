"""Compare curricula on a simulated policy: what a kept group costs, how many groups are mixed, and how varied they are.

    python benchmarks/curricula.py                                  # every arm, on the policy calibrated to the paper
    python benchmarks/curricula.py --policy held-out --arm adaptive --arm "depth 2" --runs 1
    python benchmarks/curricula.py --arm adaptive --set EXPLORATION=0       # with one of the constants changed

An arm is one way of choosing prompts. One that is named for a setting, such as `max_depth=5`, is `adaptive` with it.
Each step samples dynamically: groups are generated until a batch of them is mixed, and the policy trains on those.

The cost of a kept group is all the tokens generated for it, in units of an average group of plain seeds. The effective
tails are (sum of n) ** 2 / (sum of n ** 2), where n counts the kept groups of each tail, as a share of the bank. A kept
group has noise if it holds a bad label, or is mixed only because some rollouts were cut off.

The curriculum's constants were tuned on `--policy tuning`. With `answer=all` the simulated policy never skips a link,
although a real model can, and only policies of the form "product" report a verdict for each problem. The synthetic
seeds have no variants, so `numbers=fresh` changes nothing here.
"""

import argparse
import ast
import logging
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from selection_peers import BatchPolicy, IndexedCurriculum, Skipping, Thompson, effective_share, peer_settings
from simulated_policies import HELD_OUT, SHAPES, TUNING, Chains, Policy, synthetic_bank

from verl_compose import prepare
from verl_composition import Bank, Chain
from verl_composition.curriculum import constants
from verl_composition.curriculum.settings import CurriculumSettings

MAX_DEPTH = 5
MAX_BATCHES_PER_STEP = 10
CURRICULA: dict[str, dict[str, Any]] = {
    "plain": {"mode": "static"},
    "depth 2": {"mode": "stages", "stage_depths": [2]},
    "depth 3": {"mode": "stages", "stage_depths": [3]},
    "stages": {"mode": "stages"},
    "adaptive": {},
    "max_depth=1": {"max_depth": 1},
    "max_depth=5": {"max_depth": MAX_DEPTH},
    "answer=tail": {"answer": "tail"},
    "length_price=0": {"length_price": 0},
    "length_price=1": {"length_price": 1},
}
ARMS = [*CURRICULA, "Thompson", "GRESO-style", "oracle"]
POLICIES = {"all": [*SHAPES], "tuning": [*TUNING], "held-out": [*HELD_OUT], **{name: [name] for name in SHAPES}}


class Oracle(BatchPolicy):
    """Knows the true rates. For each tail in turn, it takes the likeliest to be mixed of 32 random Chains a depth.

    It serves a tail that is unlikely to be mixed in one lap of eight. It pays nothing for depth,
    draws nothing uniformly, has no cap on exposure or cut-offs, and none of its Chains is ever rejected.
    """

    model: Policy

    def setup(self) -> None:
        super().setup()
        self._has_site = np.array([bool(seed.sites) for seed in self.seeds])
        has_head = np.array([bool(seed.heads) for seed in self.seeds])
        self._starts, self._middles = np.flatnonzero(has_head), np.flatnonzero(has_head & self._has_site)
        self._order, self._turn = self.generator.permutation(len(self.seeds)), 0

    def choose(self, count: int) -> Chains:
        chains = np.empty((0, MAX_DEPTH), np.int64)
        while len(chains) < count:
            laps, positions = np.divmod(self._turn + np.arange(count - len(chains)), len(self._order))
            self._turn += len(laps)
            tails = self._order[positions]
            options = self._options(tails)
            rates = self.model.rates(options) * (1 - self.model.cut_off_rates(options))
            mixed = 1 - rates**self.group_size - (1 - rates) ** self.group_size
            mixed[~self._has_site[tails], 1:] = -1
            served = (mixed.max(axis=1) > 0.5) | ((laps + tails) % 8 == 0)
            chains = np.vstack([chains, options[np.arange(len(tails)), mixed.argmax(axis=1)][served]])
        return chains

    def chain_of(self, choice: Any) -> Chain:
        """The simulation reads only a chain's seeds, so they need not be joined."""
        return replace(super().chain_of(choice[-1]), seeds=tuple(self.seeds[index] for index in choice if index >= 0))

    def _options(self, tails: Chains) -> Chains:
        depths = np.array([1, *np.repeat(np.arange(2, MAX_DEPTH + 1), 32)])
        options = self.generator.choice(self._middles, (len(tails), len(depths), MAX_DEPTH))
        options[:, np.arange(len(depths)), MAX_DEPTH - depths] = self.generator.choice(self._starts, options.shape[:2])
        options[:, np.arange(MAX_DEPTH) < MAX_DEPTH - depths[:, None]] = -1
        options[..., -1] = tails[:, None]
        return options


def simulate(bank: Bank, shape: str, name: str, run: int, options: argparse.Namespace) -> dict[str, float]:
    """One training run. The measures cover the steps after the warm-up."""
    settings, rng = CURRICULA.get(name, {}), np.random.default_rng([run, 1])
    all_answers = name in CURRICULA and CurriculumSettings.from_mapping(settings).answer == "all"
    policy = Policy(SHAPES[shape], len(bank), np.random.default_rng(run), all_answers)
    if name == "oracle":
        settings = peer_settings(Oracle, MAX_DEPTH, generator=rng, model=policy)
    elif name not in CURRICULA:
        settings = peer_settings(Thompson if name == "Thompson" else Skipping, generator=rng)
    arm = IndexedCurriculum(bank, {**settings, "seed": run}, options.rollouts)
    drawn, outcomes, errors, capped = [], [], [], []
    for step in range(options.steps):
        kept: list[Chains] = []
        generated = 0
        while len(kept) < options.batch and generated < MAX_BATCHES_PER_STEP * options.batch:
            chains = arm.draw(options.batch - len(kept))
            groups = policy.roll_out(chains, options.rollouts)
            arm.observe(groups.outcomes(chains, options.rollouts))
            kept += list(chains[groups.correct % options.rollouts > 0])
            generated += len(chains)
            if step >= options.warm_up:
                drawn.append(chains)
                outcomes.append(np.column_stack(groups[:3]))
        if kept:
            policy.train(np.array(kept), options.batch)
        metrics = arm.curriculum.end_step()
        if step >= options.warm_up and "predicted_pass_rate" in metrics:
            errors.append(metrics["predicted_pass_rate"] - metrics["observed_pass_rate"])
        if step >= options.warm_up and "depth_cap" in metrics:
            capped.append(metrics["depth_cap"] == 1)
    measures = _measures(np.vstack(drawn), np.vstack(outcomes), policy, len(bank), options.rollouts)
    measures["steps capped at 1 %"] = 100 * float(np.mean(capped)) if capped else np.nan
    return measures | {"prediction bias %": 100 * float(np.mean(errors)) if errors else np.nan}


def _measures(chains: Chains, outcomes: Chains, policy: Policy, seeds: int, rollouts: int) -> dict[str, float]:
    correct, cut_off, tokens = outcomes.T
    mixed, depths = correct % rollouts > 0, (chains >= 0).sum(axis=1)
    noise = (correct + cut_off == rollouts) | policy.badly_labelled(chains)
    plain_tokens = policy.roll_out(np.arange(seeds)[:, None], rollouts).tokens.mean()
    return {
        "cost of a kept group": tokens.sum() / mixed.sum() / plain_tokens,
        "mixed %": 100 * mixed.mean(),
        "mean depth": depths.mean(),
        "chain rollouts cut off %": 100 * cut_off[depths > 1].sum() / max(rollouts * (depths > 1).sum(), 1),
        "plain %": 100 * (depths == 1).mean(),
        "effective tails %": 100 * effective_share(chains[mixed, -1], seeds),
        "kept with noise %": 100 * noise[mixed].mean(),
        "kept with a skip %": 100 * (policy.needed(chains).sum(axis=1) < depths)[mixed].mean(),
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
    parser.add_argument("--policy", choices=POLICIES, action="append", help="default: paper")
    parser.add_argument("--arm", choices=ARMS, action="append", help="default: all")
    parser.add_argument("--data", type=Path, help="a folder with math_train.json, to use in place of synthetic seeds")
    parser.add_argument("--set", action="append", default=[], metavar="NAME=VALUE", help="of curriculum/constants.py")
    for name, default in {"seeds": 7500, "batch": 256, "rollouts": 8, "steps": 250, "warm-up": 50, "runs": 3}.items():
        parser.add_argument(f"--{name}", type=int, default=default, help=f"default: {default}")
    options = parser.parse_args()
    logging.disable(logging.WARNING)
    for name, _, value in (change.partition("=") for change in options.set):
        if not hasattr(constants, name):
            parser.error(f"curriculum/constants.py has no {name}")
        setattr(constants, name, ast.literal_eval(value))
    bank = prepare([str(options.data / "math_train.json")]) if options.data else synthetic_bank(options.seeds)
    for shape in [name for some in options.policy or ["paper"] for name in POLICIES[some]]:
        print(f"\nPolicy {shape}, {len(bank)} seeds. {calibration(bank, shape, options)}\n")
        for number, arm in enumerate(options.arm or ARMS):
            runs = [simulate(bank, shape, arm, run, options) for run in range(options.runs)]
            means = {name: np.mean([one[name] for one in runs]) for name in runs[0]}
            cells = ["" if np.isnan(mean) else f"{mean:.{1 if '%' in name else 2}f}" for name, mean in means.items()]
            if not number:
                print(f"| arm | {' | '.join(means)} |\n|---|{'---:|' * len(cells)}")
            print(f"| {arm} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
