"""How often the intervals of `forecast` hold the truth, over many forecasts of a scripted model.

Each prompt has a pass rate and a length of its own, so a group's rollouts go together as a real model's do. The truth
is counted from a million groups of the same script. Replies are handed over without HTTP, which would change no figure.
"""

import argparse
import sys
from collections import defaultdict
from pathlib import Path
from statistics import fmean
from typing import cast

import numpy as np

from verl_compose.forecast.plan import make_plan
from verl_compose.forecast.result import Forecast, ForecastSettings
from verl_compose.forecast.session import ForecastSession
from verl_compose.llm.client import Client
from verl_compose.llm.connection import Connection
from verl_compose.llm.groups import GroupSampler
from verl_compose.llm.request import Reply, Request, SamplingParams
from verl_compose.llm.store import ReplyStore
from verl_composition import Bank

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests" / "support"))
from prompt_solver import synthetic_seeds

DEPTHS, GROUPS, ROLLOUTS, MAX_TOKENS = (1, 2, 4), 64, 8, 16384
RATES, SHARES = (1, 0.9, 0.5, 0), (0.65, 0.2, 0.1, 0.05)
"""Of a problem. A chain's rate is their product."""
LEAKY_SHARE, LEAKY_RATE = 0.15, 0.8


def groups_of(rng: np.random.Generator, count: int, depth: int, tail_alone: bool) -> tuple[np.ndarray, np.ndarray]:
    """Whether each rollout is right, and its tokens. Hard prompts run longer, and a cut-off is wrong."""
    rate = rng.choice(RATES, (count, depth), p=SHARES).prod(axis=1, keepdims=True)
    if tail_alone:
        rate = LEAKY_RATE * (rng.random((count, 1)) < LEAKY_SHARE)
    usual = 1200 * (1 if tail_alone else depth) * (2 - rate) * rng.lognormal(0, 0.5, (count, 1))
    tokens = np.ceil(usual * rng.lognormal(0, 0.4, (count, ROLLOUTS))).clip(max=MAX_TOKENS)
    return (rng.random((count, ROLLOUTS)) < rate) & (tokens < MAX_TOKENS), tokens


def truth(depth: int) -> dict[str, float]:
    rng = np.random.default_rng([1, depth])
    right, tokens = groups_of(rng, 10**6, depth, tail_alone=False)
    mixed = (right.any(axis=1) & ~right.all(axis=1)).mean()
    return {
        "all_right": right.all(axis=1).mean(),
        "mixed": mixed,
        "all_wrong": 1 - right.any(axis=1).mean(),
        "pass_rate": right.mean(),
        "cut_off": (tokens == MAX_TOKENS).mean(),
        "skipping": groups_of(rng, 10**6, depth, tail_alone=True)[0].mean(),
        "response_tokens": tokens.mean(),
        "kept_group_tokens": ROLLOUTS * tokens.mean() / mixed,
    }


class ScriptedClient(Client):
    def __init__(self, bank: Bank, settings: ForecastSettings) -> None:
        super().__init__(Connection(model="scripted"), [], "", {}, cast(ReplyStore, None))
        self.replies, rng = {}, np.random.default_rng(settings.sampling.seed)
        for group in make_plan(bank, settings).groups():
            (right,), (tokens,) = groups_of(rng, 1, group.depth, group.tail_alone)
            for index, is_right, length in zip(group.indexes, right, tokens, strict=False):
                answer = group.row["reward_model"]["ground_truth"] if is_right else -1
                ending = "length" if length == MAX_TOKENS else "stop"
                self.replies[repr(group.request.messages), index] = Reply(
                    rf"\boxed{{{answer}}}", "", ending, int(length)
                )

    def stored(self, request: Request, index: int = 0) -> Reply:
        return self.replies[repr(request.messages), index]

    async def ask(self, request: Request, index: int = 0) -> Reply:
        return self.stored(request, index)


def forecast(bank: Bank, seed: int) -> Forecast:
    sampling = SamplingParams(max_tokens=MAX_TOKENS, seed=seed)
    settings = ForecastSettings(
        "scripted", sampling, DEPTHS, GROUPS, ROLLOUTS, 1, 1, None, {"answer": "tail", "numbers": "original"}
    )
    return ForecastSession(bank, "synthetic", settings, GroupSampler(ScriptedClient(bank, settings))).forecast()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--forecasts", type=int, default=200)
    bank, truths = Bank(synthetic_seeds(200)), {depth: truth(depth) for depth in DEPTHS}
    covered: defaultdict[tuple[str, int], list[bool]] = defaultdict(list)
    for seed in range(parser.parse_args().forecasts):
        for found in forecast(bank, seed).depths:
            for name, value in truths[found.depth].items():
                if figure := getattr(found, name):
                    covered[name, found.depth].append(figure.low <= value <= figure.high)
    print("| figure |", " | ".join(f"depth {depth}" for depth in DEPTHS), "|\n|---|" + "--:|" * len(DEPTHS))
    for name in truths[1]:
        cells = (f"{fmean(hits):.1%}" if (hits := covered.get((name, depth))) else "" for depth in DEPTHS)
        print(f"| {name} |", " | ".join(cells), "|")
    print(f"\nAll: {fmean(hit for hits in covered.values() for hit in hits):.1%}")


if __name__ == "__main__":
    main()
