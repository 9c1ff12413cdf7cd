"""Two published ways to select plain prompts, as selection policies, and how the benchmarks drive a curriculum."""

from collections import deque
from collections.abc import Sequence
from typing import Any

import numpy as np

import verl_composition
from verl_composition import Bank, Chain, GroupOutcome, SelectionPolicy


class BatchPolicy(SelectionPolicy):
    """Chooses `batch` prompts at once, with numpy. Seeds are known by their index in the bank."""

    batch: int
    generator: np.random.Generator

    def setup(self) -> None:
        self.seeds = self.tails()
        self.index_of = {seed.id: index for index, seed in enumerate(self.seeds)}
        self._chosen: deque[Any] = deque()

    def choose(self, count: int) -> np.ndarray:
        raise NotImplementedError

    def draw(self, source: str | None) -> Chain:
        if not self._chosen:
            self._chosen.extend(self.choose(self.batch))
        return self.chain_of(self._chosen.popleft())

    def chain_of(self, choice: Any) -> Chain:
        chain = self.join([self.seeds[choice]])
        assert chain, "a seed by itself is always a chain"
        return chain


class Thompson(BatchPolicy):
    """After MoPPS (arXiv 2507.04632): of `pool` times as many random seeds, those whose sampled rate is nearest a half.

    Each seed has a Beta posterior, whose counts shrink by `memory` with each group. A larger `pool` costs variety.
    """

    pool, memory = 4.0, 0.7

    def setup(self) -> None:
        super().setup()
        self._counts = np.zeros((len(self.seeds), 2))

    def choose(self, count: int) -> np.ndarray:
        offered = self.generator.choice(len(self.seeds), min(round(self.pool * count), len(self.seeds)), replace=False)
        sampled = self.generator.beta(*(1 + self._counts[offered].T))
        return offered[np.argsort(abs(sampled - 0.5))[:count]]

    def observe(self, key: Any, outcome: GroupOutcome) -> None:
        index = self.index_of[key.seed_ids[0]]
        self._counts[index] = self.memory * self._counts[index] + (outcome.correct, outcome.total - outcome.correct)


class Skipping(BatchPolicy):
    """After GRESO (arXiv 2506.02177): a seed whose last z groups were not mixed is served with the chance p ** z.

    All-wrong and all-right seeds each have a p, which moves a point a step towards a target share of such groups.
    """

    targets = 0.25 * np.array([2 / 3, 1 / 3])

    def setup(self) -> None:
        super().setup()
        self._streak, self._was_right = np.zeros((2, len(self.seeds)), np.int64)
        self._chances = np.full(2, 0.5)
        self._lap = np.empty(0, np.int64)
        self._unmixed: list[tuple[bool, bool]] = []

    def choose(self, count: int) -> np.ndarray:
        while len(self._lap) < count:
            served = self.generator.random(len(self.seeds)) < self._chances[self._was_right] ** self._streak
            self._lap = np.append(self._lap, self.generator.permutation(np.flatnonzero(served)))
        chosen, self._lap = np.split(self._lap, [count])
        return chosen

    def observe(self, key: Any, outcome: GroupOutcome) -> None:
        index, all_right = self.index_of[key.seed_ids[0]], outcome.correct == outcome.total
        self._streak[index] = 0 if outcome.mixed else self._streak[index] + 1
        self._was_right[index] = all_right
        self._unmixed.append((outcome.correct == 0, all_right))

    def end_step(self) -> dict[str, float]:
        too_many = np.mean(self._unmixed, axis=0) > self.targets
        self._chances, self._unmixed = np.clip(self._chances + np.where(too_many, -0.01, 0.01), 0.05, 0.95), []
        return {}


def peer_settings(policy: type[BatchPolicy], max_depth: int = 1, **attributes: Any) -> dict[str, Any]:
    """The curriculum's settings for `policy`, with these class attributes. No peer takes suspect seeds out."""
    named = type(policy.__name__, (policy,), attributes)
    return {"policy": named, "max_depth": max_depth, "suspects": "keep", "answer": "tail"}


class IndexedCurriculum:
    """Drives a Curriculum a batch at a time. A chain is a row of its seeds' indices, padded with -1 on the left."""

    def __init__(self, bank: Bank, settings: dict[str, Any], rollouts: int) -> None:
        # Imported this late so that `curricula.py --set` can first change the constants that its tables are built from.
        self.curriculum = verl_composition.Curriculum(bank, settings, group_size=rollouts)
        self._index_of = {seed.id: index for index, seed in enumerate(bank)}
        self._keys: list[str] = []

    def draw(self, count: int) -> np.ndarray:
        if isinstance(self.curriculum.policy, BatchPolicy):
            self.curriculum.policy.batch = count
        chains, width = [self.curriculum.draw() for _ in range(count)], max(self.curriculum.settings.depths)
        self._keys = [chain.key for chain in chains]
        return np.array([[-1] * (width - c.depth) + [self._index_of[id_] for id_ in c.seed_ids] for c in chains])

    def observe(self, outcomes: Sequence[GroupOutcome]) -> None:
        """Report the outcomes of the latest draw."""
        for key, outcome in zip(self._keys, outcomes, strict=True):
            self.curriculum.observe(key, outcome)


def effective_share(tails: np.ndarray, seeds: int) -> float:
    """The share of the bank that, used evenly, would be as varied as `tails`."""
    return float(len(tails) ** 2 / (np.bincount(tails) ** 2).sum() / seeds)
