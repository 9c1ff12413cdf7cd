"""Finds the seeds whose responses run so long that a chain which holds one of them is cut off."""

import math
from collections import deque
from collections.abc import Sequence

import numpy as np

from verl_composition.curriculum import constants as tuned
from verl_composition.curriculum.policies.adaptive.levels import Floats, Ints
from verl_composition.curriculum.pools import SeedPools
from verl_composition.curriculum.state import State

_PRIOR = float(np.float16(tuned.LONG_PRIOR))


class LongSeeds:
    """The chance that each seed is long. The last entry stands for an unknown seed, whose index is -1.

    A group is cut off either because it holds a long seed, or at the rate that is usual for its depth. So where all
    the chains of a depth are cut off alike, no seed takes the blame, and the depth cap acts instead.
    """

    def __init__(self, pools: SeedPools) -> None:
        self._pools, self._middles = pools, set(pools.middles)
        self._chances = np.full(len(pools.seeds) + 1, _PRIOR, np.float16)
        self._blamed = 0.0
        """The share of recent groups that were cut off by a long seed."""
        self._short: deque[int] = deque(maxlen=tuned.SHORT_KEPT)
        """The latest seeds that were found to be short, and that can stand in the middle of a chain."""
        self.count = 0
        """How many seeds are more likely long than not."""

    def discount(self, indices: Ints, is_tail: bool = False) -> Floats:
        """A factor on a chain's score. It is 1 for an untried seed, except before the tail where many are long."""
        harmless = 0 if self._blamed > tuned.LONG_ARE_COMMON and not is_tail else _PRIOR
        return np.minimum((1 - self._chances[indices].astype(float)) / (1 - harmless), 1)

    def short_seeds(self) -> list[int]:
        """Seeds to offer as earlier problems where long ones are common. In a large bank, random seeds are untried."""
        return list(self._short) if self._blamed > tuned.LONG_ARE_COMMON else []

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
            was_untried = chance == _PRIOR
            if len(indices) == 1 and ratio < 1:
                chance *= tuned.LONG_FADE  # A seed that fits alone may still be too long for a chain.
            else:
                chance *= ratio / total
            if index >= 0:
                self.count -= self.is_long(index)
                self._chances[index] = min(max(chance, low), high)
                self.count += self.is_long(index)
                if was_untried and ratio < 1 and index in self._middles:
                    self._short.append(index)
        self._blamed += (cut_off * (1 - none_long / total) - self._blamed) / tuned.DEPTH_WINDOW
        return none_long / total

    def state_dict(self) -> State:
        known = np.flatnonzero(self._chances != _PRIOR).tolist()
        chances = dict(zip(self._pools.ids(known), self._chances[known].tolist(), strict=True))
        return {"seeds": chances, "blamed": self._blamed, "short": self._pools.ids(list(self._short))}

    def load_state_dict(self, state: State) -> None:
        self._chances[:-1] = [float(state["seeds"].get(seed.id, _PRIOR)) for seed in self._pools.seeds]
        self._blamed = float(state["blamed"])
        self._short.extend(index for index in self._pools.indices(state["short"]) if index in self._middles)
        self.count = int((self._chances > 0.5).sum())


def _likelihood_ratio(cut_off: float, usual: float) -> float:
    """How much likelier this share of cut-off rollouts is with a long seed than without one."""
    usual = min(max(usual, tuned.MIN_USUAL_CUT_OFF), tuned.LONG_CUT_OFF)
    cut, whole = tuned.LONG_CUT_OFF / usual, (1 - tuned.LONG_CUT_OFF) / (1 - usual)
    ratio = (cut**cut_off * whole ** (1 - cut_off)) ** tuned.LONG_ROLLOUTS
    return float(min(ratio, tuned.MAX_LONG_RATIO))
