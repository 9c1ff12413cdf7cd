"""Finds the seeds whose responses run so long that a chain which holds one of them is cut off."""

import math
from collections.abc import Sequence

import numpy as np

from verl_composition.chains.types import Seed
from verl_composition.curriculum import constants as tuned
from verl_composition.curriculum.policies.adaptive.levels import Floats, Ints
from verl_composition.curriculum.state import State

_PRIOR = float(np.float16(tuned.LONG_PRIOR))


class LongSeeds:
    """The chance that each seed is long. The last entry stands for an unknown seed, whose index is -1.

    A group is cut off either because it holds a long seed, or at the rate that is usual for its depth. So where all
    the chains of a depth are cut off alike, no seed takes the blame, and the depth cap acts instead.
    """

    def __init__(self, seeds: Sequence[Seed]) -> None:
        self._seeds = seeds
        self._chances = np.full(len(seeds) + 1, _PRIOR, np.float16)
        self.count = 0
        """How many seeds are more likely long than not."""

    def discount(self, indices: Ints) -> Floats:
        """A factor on the score of a chain that holds the seed. It is 1 unless the seed has been cut off."""
        return np.minimum((1 - self._chances[indices].astype(float)) / (1 - _PRIOR), 1)

    def is_long(self, index: int) -> bool:
        return bool(self._chances.item(index) > 0.5)

    def observe(self, indices: Sequence[int], cut_off: float, usual: float) -> float:
        """Learn from the share of a group that was cut off. Returns the chance that none of its seeds is long."""
        chances = [self._chances.item(index) for index in indices]
        if not (cut_off or usual or max(chances) > _PRIOR):
            return 1.0  # Nothing has been cut off, so there is nothing to explain.
        ratio = _likelihood_ratio(cut_off, usual)
        none_long = math.prod(1 - chance for chance in chances)
        total = none_long + (1 - none_long) * ratio
        low, high = tuned.LONG_CHANCES
        for index, chance in zip(indices, chances, strict=True):
            if len(indices) == 1 and ratio < 1:
                # A seed that fits alone may still be too long for a chain, so it is only forgiven a little.
                chance = min(chance, _PRIOR + tuned.LONG_FADE * (chance - _PRIOR))
            else:
                chance *= ratio / total
            if index >= 0:
                self.count -= self.is_long(index)
                self._chances[index] = min(max(chance, low), high)
                self.count += self.is_long(index)
        return none_long / total

    def state_dict(self) -> State:
        known = np.flatnonzero(self._chances != _PRIOR).tolist()
        return {self._seeds[index].id: self._chances.item(index) for index in known}

    def load_state_dict(self, state: State) -> None:
        self._chances[:-1] = [float(state.get(seed.id, _PRIOR)) for seed in self._seeds]
        self.count = int((self._chances > 0.5).sum())


def _likelihood_ratio(cut_off: float, usual: float) -> float:
    """How much likelier this share of cut-off rollouts is with a long seed than without one."""
    usual = min(max(usual, tuned.MIN_USUAL_CUT_OFF), tuned.LONG_CUT_OFF)
    cut, whole = tuned.LONG_CUT_OFF / usual, (1 - tuned.LONG_CUT_OFF) / (1 - usual)
    ratio = (cut**cut_off * whole ** (1 - cut_off)) ** tuned.LONG_ROLLOUTS
    return float(min(ratio, tuned.MAX_LONG_RATIO))
