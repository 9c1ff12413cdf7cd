"""Fit the simulated policies to the outcomes of real models, and show the fit on data that it did not use.

    python benchmarks/simulator_fit.py --data FOLDER

It prints the numbers that stand in benchmarks/simulated_policies.py. There are three sources, of different models:

- The seeds' pass rates are those of Qwen2.5-Math-7B, with 128 rollouts on each MATH problem that AdaRFT sampled
  (github.com/limenlp/verl; adarft_pass_rates.parquet and math_train.json). Those problems were sampled by difficulty,
  so they are no natural mix.
- Learning and drift come from a GRPO run of Qwen2.5-Math-1.5B that saw 1,209 problems about 50 times each
  (github.com/ypwang61/One-Shot-RLVR; oneshot_grpo_trace.jsonl).
- Accuracy, skippable links and tokens by depth are read off the figures of R-HORIZON for its MATH-500 chains
  (arXiv 2510.08189; rhorizon_accuracy_by_depth.csv and rhorizon_length_by_depth.csv).

Pass rates and drift are fitted on every other seed and checked on the rest. Depths 1, 4 and 8 are fitted, and 2 and 16
are checked. The fit misses R1-Qwen-7B at depth 8, which is deeper than any simulated curriculum goes. The 3% of wrong
labels is not fitted: it is about what benchmarks/rule_audit.py found.
"""

import argparse
import json
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import pairwise
from math import comb
from pathlib import Path

import numpy as np
import pandas as pd
from simulated_policies import SHAPES, Counts, Floats, Policy, Shape, sigmoid
from trace_replay import read_trace

BATCH, SIGHTINGS, PERIODS = 256, 45, 5
FITTED_DEPTHS = (1, 4, 8)


def minimise(loss: Callable[..., float], start: Sequence[float], step: float, rounds: int = 7) -> list[float]:
    """A pattern search, which needs no gradient of a simulation. Its step halves in each round."""
    best, lowest = np.array(start, float), loss(*start)
    moves = np.vstack([np.eye(len(best)), -np.eye(len(best))])
    for size in step / 2.0 ** np.arange(rounds):
        while (found := min((loss(*best + size * move), n) for n, move in enumerate(moves)))[0] < lowest * 0.99999:
            lowest, best = found[0], best + size * moves[found[1]]
    return best.tolist()


def fit_kinds(correct: Counts, total: int, mislabelled: float) -> tuple[tuple[float, float, float], ...]:
    """Two kinds of Seed, each normal in the logit, by maximum likelihood."""
    grid, right = np.linspace(-14, 14, 141), np.arange(total + 1)[:, None]
    ways = np.array([[float(comb(total, k))] for k in range(total + 1)])
    chances = (1 - mislabelled) * ways * sigmoid(grid) ** right * sigmoid(-grid) ** (total - right)
    chances[0] += mislabelled

    def kinds(odds: float, *normals: float) -> tuple[tuple[float, float, float], ...]:
        share = 1 / (1 + np.exp(-odds))
        return (share, normals[0], normals[1]), (1 - share, normals[2], normals[3])

    def loss(*numbers: float) -> float:
        weights = sum(share / abs(sd) * np.exp(-0.5 * ((grid - mean) / sd) ** 2) for share, mean, sd in kinds(*numbers))
        return -np.log(chances @ weights / np.sum(weights))[correct].mean()

    return kinds(*minimise(loss, (0, -2, 3.1, 2, 1.6), 0.5))


def seed_rates(data: Path, shape: Shape) -> Shape:
    rows = pd.read_parquet(data / "adarft_pass_rates.parquet")
    math = {row["problem"].strip() for row in json.loads((data / "math_train.json").read_text())}
    correct = rows[rows.problem.str.strip().isin(math)].drop_duplicates("problem").correct.to_numpy()
    shape = replace(shape, kinds=fit_kinds(correct[::2], 128, shape.mislabelled), ease=0, length_limit=np.inf)
    simulated = Policy(shape, 30_000, np.random.default_rng(0)).roll_out(np.arange(30_000)[:, None], 128).correct
    edges = [0, 1, 16, 64, 112, 128, 129]
    print(
        f"\nAdaRFT, {len(correct)} MATH problems; fitted on every other one: kinds={np.round(shape.kinds, 2).tolist()}"
    )
    shares = {"real": correct[1::2], "simulated": simulated}
    labels = [f"{low} to {high - 1}" for low, high in pairwise(edges)]
    _show({name: 100 * np.histogram(one, edges)[0] / len(one) for name, one in shares.items()}, labels)
    return shape


def drift(data: Path, shape: Shape) -> Shape:
    """Fitted on half of the trace's Seeds, whose start has kinds of its own."""
    trace = np.array([[seen[n * len(seen) // SIGHTINGS] for n in range(SIGHTINGS)] for seen in read_trace(data)])
    start = replace(shape, kinds=fit_kinds(trace[::2, :3].sum(axis=1), 24, shape.mislabelled))

    def figures(correct: Counts) -> Floats:
        periods = correct.reshape(len(correct), PERIODS, -1)
        shares = [one.mean(axis=(0, 2)) for one in (periods / 8, periods == 0, periods == 8)]
        return 100 * np.array([*shares, np.corrcoef(periods.mean(axis=2).T)[0]])

    def changed(shape: Shape, skill_gain: float, lesson: float, walk: float) -> Shape:
        return replace(shape, skill_gain=10 * skill_gain, lesson=abs(lesson) / 10, walk=abs(walk) / 10)

    def simulated(*numbers: float) -> Floats:
        seeds = np.arange(2 * len(trace))[:, None]
        policy, laps = Policy(changed(start, *numbers), len(seeds), np.random.default_rng(0)), []
        for _ in range(SIGHTINGS):
            laps.append(policy.roll_out(seeds, 8).correct)
            policy.train(seeds[laps[-1] % 8 > 0], 2 * BATCH)
        return figures(np.column_stack(laps))

    def change(figures: Floats) -> Floats:
        return figures - figures[:, :1]

    real = change(figures(trace[::2]))
    numbers = minimise(lambda *some: ((change(simulated(*some)) - real) ** 2).sum(), (0.8, 0.2, 1), 0.4, rounds=4)
    shape = changed(shape, *numbers)
    print(
        f"\nThe trace, by fifths: skill_gain={shape.skill_gain:.2f}, lesson={shape.lesson:.3f}, walk={shape.walk:.3f}"
    )
    rows = zip(figures(trace[1::2]), simulated(*numbers), strict=True)
    for name, pair in zip(("pass rate", "all wrong", "all right", "correlation with the first"), rows, strict=True):
        _show({f"{name}, real": pair[0], f"{name}, simulated": pair[1]}, range(1, PERIODS + 1))
    return shape


def at_depths(shape: Shape, depths: Sequence[int], all_answers: bool = True) -> Floats:
    """Accuracy on random Chains, with every label right. A real model's figures include its cut-offs."""
    rng = np.random.default_rng(0)
    policy = Policy(replace(shape, mislabelled=0), 3000, rng, all_answers)
    lineups = np.column_stack([rng.permutation(3000) for _ in range(max(depths))])
    return np.array([100 * policy.rates(lineups[:, :depth]).mean() for depth in depths])


def fit_accuracy(shape: Shape, real: pd.Series) -> Shape:
    """`real` is by depth, in per cent. Depth 1 gives the ease, and the other `FITTED_DEPTHS` the crowding."""
    (ease,) = minimise(lambda ease: abs(at_depths(replace(shape, ease=ease), [1])[0] - real[1]), [4], 2)

    def changed(crowding: float, power: float) -> Shape:
        return replace(shape, ease=ease, crowding=crowding, crowding_power=max(power, 0.5))

    depths = list(FITTED_DEPTHS[1:])
    return changed(
        *minimise(lambda *two: ((at_depths(changed(*two), depths) - real[depths]) ** 2).sum(), (1, 1), 0.4, 5)
    )


def tokens_at(shape: Shape, depths: Sequence[int]) -> Floats:
    rng = np.random.default_rng(0)
    policy = Policy(shape, 1000, rng)
    return np.array([policy.roll_out(rng.integers(1000, size=(1000, depth)), 1).tokens.mean() for depth in depths])


def one_model(shape: Shape, rows: pd.DataFrame, limit: int) -> None:
    shape = fit_accuracy(replace(shape, length_limit=limit), 100 * rows.acc_all)
    used = rows.loc[list(FITTED_DEPTHS)]
    gap, tokens = 100 * (used.acc_last - used.acc_all).dropna(), used.output_tokens.dropna()

    def gap_error(share: float) -> float:
        leaky = replace(shape, skippable=share)
        return ((at_depths(leaky, [*gap.index], False) - at_depths(leaky, [*gap.index]) - gap) ** 2).sum()

    def length_error(thousands: float, power: float) -> float:
        simulated = tokens_at(replace(shape, length=1000 * thousands, length_power=power), [*tokens.index])
        return (np.log(simulated / tokens) ** 2).sum()

    (skippable,), (thousands, power) = minimise(gap_error, [0.1], 0.04, 4), minimise(length_error, (3, 0.7), 0.2, 5)
    shape = replace(shape, skippable=skippable, length=1000 * thousands, length_power=power)
    names = ("ease", "crowding", "crowding_power", "skippable", "length", "length_power")
    print(f"\n{rows.model.iloc[0]}:", ", ".join(f"{name}={getattr(shape, name):.2f}" for name in names))
    depths = list(rows.index)
    table = {
        "all answers, real": 100 * rows.acc_all,
        "all answers, simulated": at_depths(shape, depths),
        "last answer, real": 100 * rows.acc_last,
        "last answer, simulated": at_depths(shape, depths, False),
        "k tokens, real": rows.output_tokens / 1000,
        "k tokens, simulated": tokens_at(shape, depths) / 1000,
    }
    _show(table, depths)


def every_model(data: Path, shape: Shape) -> None:
    rows = pd.read_csv(data / "rhorizon_accuracy_by_depth.csv").query("benchmark == 'MATH500'")
    others = np.array(sorted({*rows.depth} - {*FITTED_DEPTHS}))
    fitted, product = [], []
    for _, one in rows.groupby("model"):
        real = one.set_index("depth").acc_all_pct
        fitted.append(abs(at_depths(fit_accuracy(shape, real), others.tolist()) - real[others]))
        product.append(abs(100 * (real[1] / 100) ** others - real[others]))
    print(f"\nThe mean error in points over {len(fitted)} models, at the depths that were not fitted")
    _show({"simulated": np.mean(fitted, axis=0), "product of plain rates": np.mean(product, axis=0)}, others)


def _show(rows: dict[str, Floats], columns: Sequence[object] | Counts) -> None:
    table = pd.DataFrame({name: list(row) for name, row in rows.items()}, index=list(columns))
    print(table.T.round(1).to_string(na_rep=""), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, required=True)
    data = parser.parse_args().data
    shape = drift(data, seed_rates(data, replace(SHAPES["qwen-math"], skippable=0)))
    rows = pd.read_csv(data / "rhorizon_length_by_depth.csv").query("benchmark == 'MATH500'").set_index("depth")
    for model, limit in (("R1-Qwen-7B", 16384), ("R1-Qwen-32B", 32768)):
        one_model(shape, rows[rows.model == model], limit)
    every_model(data, shape)


if __name__ == "__main__":
    main()
