"""Seeds in turn, so that none comes twice before every other has come once."""

from collections.abc import Sequence

import numpy as np


class Rotation:
    """Goes through `places` lap after lap, each lap in an order of its own. `turn` is its whole state."""

    def __init__(self, places: Sequence[int], rng_seed: Sequence[int]) -> None:
        self.turn = 0
        self._places = np.asarray(places)
        self._rng_seed = rng_seed
        self._lap = -1
        self._order = self._places

    def __len__(self) -> int:
        return len(self._places)

    def next(self) -> int:
        lap, position = divmod(self.turn, len(self._places))
        if lap != self._lap:
            self._lap, self._order = lap, np.random.default_rng([*self._rng_seed, lap]).permutation(self._places)
        self.turn += 1
        return int(self._order[position])
