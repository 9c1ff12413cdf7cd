"""Stand-ins for the Seeds of a planned Chain that do not fit, chosen so that its pass rate hardly changes."""

import math
import random
from collections.abc import Sequence

import numpy as np

from verl_composition.chains.composer import Role
from verl_composition.chains.nouns import Chain, Seed
from verl_composition.curriculum import constants as tuned
from verl_composition.curriculum.policies.adaptive.planner import Planner
from verl_composition.curriculum.roles import Roles


class Spares:
    """The Composer's `spare`, for one try at the Chain with these `earlier` Seeds."""

    def __init__(self, earlier: Sequence[int], roles: Roles, planner: Planner, rng: random.Random) -> None:
        self._earlier, self._roles, self._planner, self._rng = earlier, roles, planner, rng
        self._rates: dict[int, float] = {}
        self._unused: dict[Role, list[int]] = {Role.FIRST: [], Role.MIDDLE: []}

    def __call__(self, position: int, role: Role) -> Seed | None:
        unused = self._unused[role]
        if len(unused) < tuned.SPARES // 2:
            drawn = self._rng.choices(self._roles.pool(role), k=tuned.SPARES)
            unused[:] = [place for place in drawn if self._planner.allows([place])]
            places = [*self._earlier, *unused]
            rates = self._planner.posterior.seed_moments(np.array(places), [len(self._earlier) + 1])[:, 0, 1]
            self._rates.update(zip(places, rates.tolist(), strict=True))
        if not unused:
            return None
        wanted = self._rates[self._earlier[position]]
        closest = min(unused, key=lambda place: abs(self._rates[place] - wanted))
        unused.remove(closest)
        return self._roles.seeds[closest]

    def change(self, chain: Chain) -> float:
        """The factor by which the exchanges changed the expected pass rate."""
        joined = [self._roles.place[seed.id] for seed in chain.seeds[:-1]]
        pairs = zip(joined, self._earlier, strict=True)
        return math.prod(self._rates[new] / self._rates[old] for new, old in pairs if new != old)
