"""How many tokens a response to a chain is expected to take, learnt from those that were reported."""

from collections.abc import Sequence

import numpy as np

from verl_composition.chains.types import Seed
from verl_composition.curriculum import constants as tuned
from verl_composition.curriculum.policies.adaptive.evidence import Evidence
from verl_composition.curriculum.policies.adaptive.levels import Floats, Ints, overlaid
from verl_composition.curriculum.state import State


class Lengths:
    """A response takes the sum of its seeds' lengths, times a factor for its depth and one that all chains share.

    All three are kept as logarithms. Until tokens are reported, they are taken to be in proportion to depth.
    """

    def __init__(self, seeds: Sequence[Seed], depths: int) -> None:
        self._seeds = seeds
        self._of_seeds = np.zeros(len(seeds) + 1, np.float16)
        self._of_depths: Floats = np.zeros(depths)
        self._groups: Floats = np.zeros(depths)
        self._shared = 0.0

    def of_seeds(self, indices: Ints) -> Floats:
        """As multiples of a usual seed's."""
        return np.exp(self._of_seeds[indices].astype(np.float32))

    def of_depths(self, depths: Sequence[int] | Ints) -> Floats:
        return np.exp(self._of_depths[np.array(depths) - 1])

    def learn(self, groups: Sequence[Evidence]) -> None:
        """Correct the shared factor first and each depth's factor next. The seeds share the error that remains."""
        if not (groups := [group for group in groups if group.tokens]):
            return
        links = np.array([len(group.indices) - 1 for group in groups])
        indices = np.array([index for group in groups for index in group.indices])
        owner = np.repeat(np.arange(len(groups)), links + 1)
        own = self.of_seeds(indices)
        sums = np.bincount(owner, own)
        errors = np.log([group.tokens for group in groups] / sums) - self._of_depths[links] - self._shared
        counts = np.bincount(links, minlength=len(self._groups))
        self._groups += counts

        step = errors.sum() / max(min(self._groups.sum(), tuned.DEPTH_WINDOW), len(groups))
        self._shared += float(step)
        errors -= step
        windows = np.maximum(self._groups.clip(1, tuned.DEPTH_WINDOW), counts)
        steps = np.bincount(links, errors, len(counts)) / windows
        self._of_depths += steps
        errors -= steps[links]
        # A depth that has not been tried takes the factor of the last that has.
        deepest = np.flatnonzero(self._groups)[-1]
        self._of_depths[deepest:] = self._of_depths[deepest]

        distinct, which, times = np.unique(indices, return_inverse=True, return_counts=True)
        blame = np.bincount(which, errors[owner] * own / sums[owner]) / times
        self._of_seeds[distinct] += tuned.LENGTH_RATE * blame * (distinct >= 0)

    def state_dict(self) -> State:
        known = np.flatnonzero(self._of_seeds)
        ids = [self._seeds[index].id for index in known.tolist()]
        return {
            "shared": self._shared,
            "depths": self._of_depths.tolist(),
            "groups": self._groups.tolist(),
            "seeds": dict(zip(ids, self._of_seeds[known].tolist(), strict=True)),
        }

    def load_state_dict(self, state: State) -> None:
        self._shared = float(state["shared"])
        self._of_depths = overlaid(self._of_depths, state["depths"])
        self._groups = overlaid(self._groups, state["groups"])
        self._of_seeds[:-1] = [float(state["seeds"].get(seed.id, 0)) for seed in self._seeds]
