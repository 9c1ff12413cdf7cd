"""Serves seeds in turn, so that none comes twice before every other has come once."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from verl_composition.curriculum.pools import SeedPools


class Rotation:
    """Goes through `indices` in laps, each in a new shuffled order. While they stay the same, `turn` is its state."""

    def __init__(self, indices: Sequence[int], rng_seed: Sequence[int]) -> None:
        self.turn, self._indices, self._rng_seed = 0, np.asarray(indices), rng_seed
        self._lap, self._order = -1, self._indices

    def __len__(self) -> int:
        return len(self._indices)

    def next(self) -> int:
        lap, position = divmod(self.turn, len(self))
        self.turn += 1
        return int(self._order_of(lap)[position])

    def dump(self, pools: SeedPools) -> list[Any]:
        """For a rotation of seeds: the latest lap, and the ids that it has served. Those outlast a change of bank."""
        if not self.turn:
            return [0, []]
        lap, last = divmod(self.turn - 1, len(self))
        return [lap, pools.ids(self._order_of(lap)[: last + 1].tolist())]

    def load(self, saved: int | list[Any], pools: SeedPools) -> None:
        """Finish the saved lap with the seeds that it has not served. States before version 4 hold only the turn."""
        if isinstance(saved, int):
            self.turn = saved if len(self) else 0
            return
        lap, ids = saved
        served = np.array(pools.indices(ids), np.int64)
        served, order = served[np.isin(served, self._indices)], self._order_of(int(lap))
        self._order = np.concatenate([served, order[~np.isin(order, served)]])
        self.turn = int(lap) * len(self) + len(served)

    def _order_of(self, lap: int) -> np.ndarray:
        if lap != self._lap:
            self._lap, self._order = lap, np.random.default_rng([*self._rng_seed, lap]).permutation(self._indices)
        return self._order
