"""Lists, for each tail whose turn it is, the chains that could end in it, and substitutes for their seeds."""

import math
import random
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from verl_composition.chains.composer import Role
from verl_composition.chains.types import Chain, Seed
from verl_composition.curriculum import constants as tuned
from verl_composition.curriculum.policies.adaptive.depth_cap import DepthCap
from verl_composition.curriculum.policies.adaptive.exposure import Exposure
from verl_composition.curriculum.policies.adaptive.lengths import Lengths
from verl_composition.curriculum.policies.adaptive.levels import MAX_ROLLOUTS, Ints, worth_weights
from verl_composition.curriculum.policies.adaptive.long_seeds import LongSeeds
from verl_composition.curriculum.policies.adaptive.posterior import Posterior
from verl_composition.curriculum.policies.adaptive.search import Candidates, Found, search
from verl_composition.curriculum.pools import SeedPools
from verl_composition.curriculum.settings import CurriculumSettings

_FORCED = 100
"""Added to the scores of the depth that a tail must take."""


class TailPlan(NamedTuple):
    """A tail and its options, best first."""

    tail: int
    earlier: list[int]
    """The earlier seeds of every option, one option after another, each padded with -1 to the same length."""
    scores: list[float]
    rates: list[float]
    """The pass rates that are expected, if any are."""
    failures: int
    """How many earlier plans for this tail gave no chain."""

    def option(self, number: int) -> list[int]:
        width = len(self.earlier) // len(self.scores)
        return [index for index in self.earlier[number * width : (number + 1) * width] if index >= 0]

    def is_for_plain_share(self) -> bool:
        """Its tail would be better in a chain, but loses least by being served alone."""
        return self.scores[0] >= _FORCED and not self.option(0)


class Planner:
    def __init__(self, pools: SeedPools, settings: CurriculumSettings, barred: Collection[int]) -> None:
        self._barred = barred
        self.depths = max(settings.max_depth, tuned.FIRST_MAX_DEPTH)
        """The number of depths for which statistics are kept."""
        self.posterior = Posterior(pools.seeds, self.depths)
        self.exposure = Exposure(pools, settings)
        self.depth_cap = DepthCap(settings, pools.deepest, self.depths)
        self.lengths = Lengths(pools.seeds, self.depths)
        self.long_seeds = LongSeeds(pools)
        self._settings = settings
        self._price = max(settings.length_price, tuned.MIN_PRICE)
        indices = np.arange(len(pools.seeds))
        self._can_end = np.isin(indices, pools.ends)
        self._first_only = ~np.isin(indices, pools.middles)
        shuffled = np.random.default_rng(settings.seed).permutation
        # Seeds without a site come first in a row of candidates, as `search` expects.
        self._candidate_pools = [shuffled(np.setdiff1d(pools.starts, pools.middles)), shuffled(pools.middles)]
        share = len(self._candidate_pools[0]) / max(1, len(pools.starts))
        offered = tuned.DEEP_CANDIDATES * self.depths if self.depths > tuned.FIRST_MAX_DEPTH else tuned.CANDIDATES
        first_only = min(int(np.ceil(offered * min(share, tuned.MAX_FIRST_ONLY))), len(self._candidate_pools[0]))
        self._sizes = [first_only, min(offered - first_only, len(self._candidate_pools[1]))]

    def allows(self, earlier: list[int]) -> bool:
        return self.exposure.allows(earlier) and not any(map(self._barred.__contains__, earlier))

    def parts(self) -> dict[str, Posterior | Exposure | DepthCap | Lengths | LongSeeds]:
        """All that has state, by the key under which it is stored."""
        return {
            "beliefs": self.posterior,
            "exposure": self.exposure,
            "ceiling": self.depth_cap,
            "lengths": self.lengths,
            "long_seeds": self.long_seeds,
        }

    def plan(
        self, retries: list[tuple[int, int]], fresh: list[int], group_size: int, rng: np.random.Generator
    ) -> list[TailPlan]:
        """Plans for `retries`, which are tails with their failures, and for those of `fresh` whose turn it is."""
        tails = np.array([tail for tail, _ in retries] + fresh)
        cap, probes = self.depth_cap.cap, self.depth_cap.take_probes()
        deepest = cap + bool(probes)
        offered = np.column_stack([tails, self._candidates(len(tails), rng)] if deepest > 1 else [tails])
        depths, all_scores, rates, tokens, picks = self._options(offered, deepest, group_size)
        scores = np.where(depths > cap, -np.inf, all_scores)
        top = np.arange(len(tails)), scores.argmax(axis=1)
        best = np.maximum(scores[top], 0)
        worth = best * (tokens[top] * self.lengths.of_depths(depths)[top[1]]) ** self._price
        new = slice(len(retries), None)
        rows = np.flatnonzero([True] * len(retries) + self.exposure.admit(tails[new], best[new], worth[new]))

        # Some tails must take a certain depth: to explore, to meet `plain_share`, or to probe above the depth cap.
        forced = np.where(rng.random(len(tails)) < tuned.EXPLORATION, depths[top[1]] + 1, 0)
        if self._settings.min_depth == 1:
            losses = best - scores[:, 0]
            plain = rows[np.argsort(losses[rows], kind="stable")[: round(self._settings.plain_share * len(rows))]]
            forced[plain] = losses[plain] > 0
        forced[forced > cap] = 0
        ends = rows[self._can_end[tails[rows]]]
        forced[ends[np.argsort(-self.long_seeds.discount(tails[ends]), kind="stable")[:probes]]] = deepest
        scores = np.where(depths == forced[:, None], all_scores + _FORCED, scores)

        rows = rows[:, None]
        order = np.argsort(-scores, axis=1, kind="stable")[rows[:, 0], : tuned.OPTIONS]
        offered[:, 0] = -1
        earlier = offered[rows, picks[:, rows, order]].transpose(1, 2, 0)
        columns = (
            tails[rows[:, 0]],
            earlier.reshape(len(rows), order.shape[1] * len(picks)),
            np.maximum(scores[rows, order], -1),
            rates[rows, order],
        )
        failures = [count for _, count in retries] + [0] * (len(rows) - len(retries))
        return list(map(TailPlan, *(column.tolist() for column in columns), failures))

    def _options(self, offered: Ints, deepest: int, group_size: int) -> Found:
        """Options at each depth up to `deepest`. Each row of `offered` is a tail and then its candidates."""
        parts, tails = [], offered[:, 0]
        # A group of one is never mixed, and the moments of a larger group than `MAX_ROLLOUTS` lose their precision.
        size = min(max(group_size, 2), MAX_ROLLOUTS)
        # A row for each depth, which turns moments into a score before the seeds' own lengths are priced.
        values = np.outer(self.lengths.of_depths(range(1, deepest + 1)) ** -self._price, worth_weights(size))
        if self._settings.min_depth == 1:
            own = self.posterior.seed_moments(tails, [1], size)[:, 0]
            empty = np.zeros((deepest - 1, len(tails), 1), np.int64)
            parts.append(Found(np.array([1]), own @ values[:1].T, own[:, 1:2], own[:, :1], empty))
        if depths := list(range(max(2, self._settings.min_depth), deepest + 1)):
            allowed = offered != tails[:, None]
            if self._barred:
                suspect = np.fromiter(map(self._barred.__contains__, offered.ravel().tolist()), bool)
                allowed &= ~suspect.reshape(offered.shape)
            candidates = Candidates(
                self.posterior.seed_moments(offered, depths, size),
                self.lengths.of_seeds(offered),
                self.exposure.discount(offered) * self.long_seeds.discount(offered) * allowed,
                self._first_only[offered],
            )
            links = self.posterior.link_moments[np.array(depths) - 1, : size + 1]
            parts.append(search(candidates, depths, values[depths[0] - 1 :], links, self._price))
            parts[-1].scores[:] *= self.long_seeds.discount(tails, is_tail=True)[:, None]
            parts[-1].scores[~self._can_end[tails]] = -np.inf
        return Found(*(np.concatenate(arrays, axis=-1) for arrays in zip(*parts, strict=True)))

    def _candidates(self, count: int, rng: np.random.Generator) -> Ints:
        """Distinct random seeds for each tail. Each pool is cut into equal stretches, and each gives one seed."""
        rows = []
        for pool, size in zip(self._candidate_pools, self._sizes, strict=True):
            if size:
                stride = len(pool) // size
                steps = np.arange(size) * stride + rng.integers(stride, size=(count, size))
                rows.append(pool[(rng.integers(len(pool), size=(count, 1)) + steps) % len(pool)])
        candidates = np.concatenate(rows, axis=1)
        short = np.array(self.long_seeds.short_seeds(), np.int64)
        if size := min(int(tuned.SHORT_OFFERED * self._sizes[1]), len(short)):
            # The last columns are of seeds with a site, as these are. A row takes no seed that it has already.
            offered = short[(rng.integers(len(short), size=(count, 1)) + np.arange(size)) % len(short)]
            is_new = (offered[..., None] != candidates[:, None]).all(axis=2)
            np.copyto(candidates[:, -size:], offered, where=is_new)
        return candidates


class Substitutes:
    """The composer's `spare` for one try at a planned chain. It offers the seeds that change the pass rate least."""

    def __init__(self, earlier: Sequence[int], pools: SeedPools, planner: Planner, rng: random.Random) -> None:
        self._earlier, self._pools, self._planner, self._rng = earlier, pools, planner, rng
        self._rates: dict[int, float] = {}
        self._unused: dict[Role, list[int]] = {Role.FIRST: [], Role.MIDDLE: []}

    def __call__(self, position: int, role: Role) -> Seed | None:
        unused = self._unused[role]
        if len(unused) < tuned.SUBSTITUTES // 2:
            is_long = self._planner.long_seeds.is_long
            drawn = self._rng.choices(self._pools.pool(role), k=tuned.SUBSTITUTES)
            unused[:] = [index for index in drawn if self._planner.allows([index]) and not is_long(index)]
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
