"""Substitutes for the seeds of a planned chain that do not fit, chosen so that its pass rate hardly changes."""

import math
import random
from collections.abc import Sequence

import numpy as np

from verl_composition.chains.composer import Role
from verl_composition.chains.nouns import Chain, Seed
from verl_composition.curriculum import constants as tuned
from verl_composition.curriculum.policies.adaptive.planner import Planner
from verl_composition.curriculum.pools import SeedPools


class Substitutes:
    """The composer calls this as its `spare`, during one try at the chain with these `earlier` seeds."""

    def __init__(self, earlier: Sequence[int], pools: SeedPools, planner: Planner, rng: random.Random) -> None:
        self._earlier, self._pools, self._planner, self._rng = earlier, pools, planner, rng
        self._rates: dict[int, float] = {}
        self._unused: dict[Role, list[int]] = {Role.FIRST: [], Role.MIDDLE: []}

    def __call__(self, position: int, role: Role) -> Seed | None:
        unused = self._unused[role]
        if len(unused) < tuned.SUBSTITUTES // 2:
            drawn = self._rng.choices(self._pools.pool(role), k=tuned.SUBSTITUTES)
            unused[:] = [index for index in drawn if self._planner.allows([index])]
            indices = [*self._earlier, *unused]
            rates = self._planner.posterior.seed_moments(np.array(indices), [len(self._earlier) + 1])[:, 0, 1]
            self._rates.update(zip(indices, rates.tolist(), strict=True))
        if not unused:
            return None
        wanted = self._rates[self._earlier[position]]
        closest = min(unused, key=lambda index: abs(self._rates[index] - wanted))
        unused.remove(closest)
        return self._pools.seeds[closest]

    def change(self, chain: Chain) -> float:
        """The factor by which the exchanges changed the expected pass rate."""
        joined = [self._pools.index_of[seed.id] for seed in chain.seeds[:-1]]
        pairs = zip(joined, self._earlier, strict=True)
        return math.prod(self._rates[new] / self._rates[old] for new, old in pairs if new != old)
