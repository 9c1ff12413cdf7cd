"""Serves seeds in turn, so that none comes twice before every other has come once."""

from collections.abc import Sequence

import numpy as np


class Rotation:
    """Goes through `indices` in laps, each in a new shuffled order. `turn` is its whole state."""

    def __init__(self, indices: Sequence[int], rng_seed: Sequence[int], turn: int = 0) -> None:
        self.turn, self._indices, self._rng_seed = turn, np.asarray(indices), rng_seed
        self._lap, self._order = -1, self._indices

    def __len__(self) -> int:
        return len(self._indices)

    def next(self) -> int:
        lap, position = divmod(self.turn, len(self))
        if lap != self._lap:
            self._lap, self._order = lap, np.random.default_rng([*self._rng_seed, lap]).permutation(self._indices)
        self.turn += 1
        return int(self._order[position])
