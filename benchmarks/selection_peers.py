"""What benchmarks/curricula.py and benchmarks/trace_replay.py compare: the Curriculum, and two ways to select Seeds."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

import verl_composition

if TYPE_CHECKING:
    from simulated_policies import Chains, Groups

    from verl_composition import Bank


class Arm(Protocol):
    def draw(self, count: int) -> Chains: ...

    def observe(self, chains: Chains, groups: Groups, rollouts: int) -> None:
        """The outcomes of the latest draw."""

    def end_step(self) -> dict[str, float]:
        return {}


class RealCurriculum(Arm):
    """The Curriculum through its public methods, with Chains as places of Seeds."""

    def __init__(self, bank: Bank, settings: dict[str, Any]) -> None:
        self._curriculum = verl_composition.Curriculum(bank, settings)  # loaded late, after any `--set`
        self._place = {seed.id: place for place, seed in enumerate(bank)}
        self._keys: list[str] = []

    def draw(self, count: int) -> Chains:
        chains, width = [self._curriculum.draw() for _ in range(count)], max(self._curriculum.settings.depths)
        self._keys = [chain.key for chain in chains]
        return np.array([[-1] * (width - c.depth) + [self._place[id_] for id_ in c.seed_ids] for c in chains])

    def observe(self, chains: Chains, groups: Groups, rollouts: int) -> None:
        for key, report in zip(self._keys, groups.reports(chains), strict=True):
            self._curriculum.observe(key, total=rollouts, **report)

    def end_step(self) -> dict[str, float]:
        return self._curriculum.end_step()


class Thompson(Arm):
    """After MoPPS (arXiv 2507.04632): of `pool` times as many random Seeds, those whose sampled rate is nearest a half.

    Each Seed has a Beta posterior, whose counts shrink by `memory` at each sighting. A larger `pool` costs variety.
    """

    def __init__(self, seeds: int, rng: np.random.Generator, pool: float = 4, memory: float = 0.7) -> None:
        self._rng, self._pool, self._memory = rng, pool, memory
        self._counts = np.zeros((seeds, 2))

    def draw(self, count: int) -> Chains:
        offered = self._rng.choice(len(self._counts), min(round(self._pool * count), len(self._counts)), replace=False)
        sampled = self._rng.beta(*(1 + self._counts[offered].T))
        return offered[np.argsort(abs(sampled - 0.5))[:count], None]

    def observe(self, chains: Chains, groups: Groups, rollouts: int) -> None:
        outcomes = np.column_stack([groups.correct, rollouts - groups.correct])
        self._counts[chains[:, 0]] = self._memory * self._counts[chains[:, 0]] + outcomes


class Skipping(Arm):
    """After GRESO (arXiv 2506.02177): a Seed whose last z groups were not mixed is served with the chance p ** z.

    All-wrong and all-right Seeds each have a p, which moves a point a step towards a target share of such groups.
    """

    def __init__(self, seeds: int, rng: np.random.Generator, unmixed: float = 0.25) -> None:
        self._rng, self._targets = rng, unmixed * np.array([2 / 3, 1 / 3])
        self._streak, self._was_right = np.zeros(seeds, np.int64), np.zeros(seeds, np.int64)
        self._chances = np.full(2, 0.5)
        self._lap = np.empty(0, np.int64)
        self._outcomes: list[np.ndarray] = []

    def draw(self, count: int) -> Chains:
        while len(self._lap) < count:
            served = self._rng.random(len(self._streak)) < self._chances[self._was_right] ** self._streak
            self._lap = np.append(self._lap, self._rng.permutation(np.flatnonzero(served)))
        drawn, self._lap = np.split(self._lap, [count])
        return drawn[:, None]

    def observe(self, chains: Chains, groups: Groups, rollouts: int) -> None:
        seeds, unmixed = chains[:, 0], np.column_stack([groups.correct == 0, groups.correct == rollouts])
        self._streak[seeds] = (self._streak[seeds] + 1) * unmixed.any(axis=1)
        self._was_right[seeds] = unmixed[:, 1]
        self._outcomes.append(unmixed)

    def end_step(self) -> dict[str, float]:
        too_many = np.vstack(self._outcomes).mean(axis=0) > self._targets
        self._chances, self._outcomes = np.clip(self._chances + np.where(too_many, -0.01, 0.01), 0.05, 0.95), []
        return {}


def effective_share(tails: Chains, seeds: int) -> float:
    """Of the bank: how many Seeds, used evenly, would be as varied as `tails`."""
    return float(len(tails) ** 2 / (np.bincount(tails) ** 2).sum() / seeds)
