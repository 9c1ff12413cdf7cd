"""Lists, for each tail whose turn it is, the Chains that could end in it."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from verl_composition.curriculum import constants as tuned
from verl_composition.curriculum.policies.adaptive.ceiling import Ceiling
from verl_composition.curriculum.policies.adaptive.exposure import Exposure
from verl_composition.curriculum.policies.adaptive.lengths import Lengths
from verl_composition.curriculum.policies.adaptive.levels import WORTH, Floats, Ints
from verl_composition.curriculum.policies.adaptive.posterior import Posterior
from verl_composition.curriculum.policies.adaptive.search import Candidates, Found, search
from verl_composition.curriculum.roles import Roles
from verl_composition.curriculum.settings import CurriculumSettings

_FORCED = 100
"""Added to the scores of the depth that a tail must take."""


class TailPlan(NamedTuple):
    """A tail and its options, best first."""

    tail: int
    earlier: list[int]
    """The earlier Seeds of every option, one option after another, each padded with -1 to the same length."""
    scores: list[float]
    rates: list[float]
    """The pass rates that are expected, if any are."""
    failures: int
    """How many earlier Plans for this tail gave no Chain."""

    def option(self, number: int) -> list[int]:
        width = len(self.earlier) // len(self.scores)
        return [place for place in self.earlier[number * width : (number + 1) * width] if place >= 0]

    def is_for_the_floor(self) -> bool:
        """Its tail would be better in a Chain, but loses least by being served alone."""
        return self.scores[0] >= _FORCED and not self.option(0)


class Planner:
    def __init__(self, roles: Roles, settings: CurriculumSettings, suspects: Collection[int]) -> None:
        self._suspects = suspects
        self.depths = max(settings.max_depth, tuned.FIRST_MAX_DEPTH)
        """How many depths it keeps account of."""
        self.posterior = Posterior(roles.seeds, self.depths)
        self.exposure = Exposure(roles, settings)
        self.ceiling = Ceiling(settings, roles.deepest, self.depths)
        self.lengths = Lengths(roles.seeds, self.depths)
        self._settings = settings
        self._price = max(settings.length_price, tuned.MIN_PRICE)
        places = np.arange(len(roles.seeds))
        self._can_end = np.isin(places, roles.ends)
        self._first_only = ~np.isin(places, roles.middles)
        shuffled = np.random.default_rng(settings.seed).permutation
        # Seeds without a Site come first in a row of candidates, as `search` expects.
        self._pools = [shuffled(np.setdiff1d(roles.starts, roles.middles)), shuffled(roles.middles)]
        share = len(self._pools[0]) / max(1, len(roles.starts))
        offered = tuned.DEEP_CANDIDATES * self.depths if self.depths > tuned.FIRST_MAX_DEPTH else tuned.CANDIDATES
        first_only = min(int(np.ceil(offered * min(share, tuned.MAX_FIRST_ONLY))), len(self._pools[0]))
        self._sizes = [first_only, min(offered - first_only, len(self._pools[1]))]

    def allows(self, earlier: list[int]) -> bool:
        return self.exposure.allows(earlier) and not any(map(self._suspects.__contains__, earlier))

    def parts(self) -> dict[str, Posterior | Exposure | Ceiling | Lengths]:
        """All that has state, by the key under which it is stored."""
        return {
            "beliefs": self.posterior,
            "exposure": self.exposure,
            "ceiling": self.ceiling,
            "lengths": self.lengths,
        }

    def plan(self, retries: list[tuple[int, int]], fresh: list[int], rng: np.random.Generator) -> list[TailPlan]:
        """Plans for `retries`, which are tails with their failures, and for those of `fresh` whose turn it is."""
        tails = np.array([tail for tail, _ in retries] + fresh)
        cap, probes = self.ceiling.cap, self.ceiling.take_probes()
        deepest = cap + bool(probes)
        offered = np.column_stack([tails, self._candidates(len(tails), rng)] if deepest > 1 else [tails])
        depths, all_scores, rates, tokens, picks = self._options(offered, deepest)
        scores = np.where(depths > cap, -np.inf, all_scores)
        top = np.arange(len(tails)), scores.argmax(axis=1)
        best = np.maximum(scores[top], 0)
        worth = best * (tokens[top] * self.lengths.of_depths(depths)[top[1]]) ** self._price
        new = slice(len(retries), None)
        rows = np.flatnonzero([True] * len(retries) + self.exposure.admit(tails[new], best[new], worth[new]))

        # Some tails must take a certain depth, whatever it scores.
        forced = np.where(rng.random(len(tails)) < tuned.EXPLORATION, depths[top[1]] + 1, 0)
        if self._settings.min_depth == 1:
            losses = best - scores[:, 0]
            floor = rows[np.argsort(losses[rows], kind="stable")[: round(self._settings.plain_share * len(rows))]]
            forced[floor] = losses[floor] > 0
        forced[forced > cap] = 0
        forced[rows[self._can_end[tails[rows]]][:probes]] = deepest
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

    def _options(self, offered: Ints, deepest: int) -> Found:
        """Options at each depth up to `deepest`. Each row of `offered` is a tail and then its candidates."""
        parts, tails = [], offered[:, 0]
        if self._settings.min_depth == 1:
            own = self.posterior.seed_moments(tails, [1])[:, 0]
            empty = np.zeros((deepest - 1, len(tails), 1), np.int64)
            parts.append(Found(np.array([1]), own @ self._values([1]).T, own[:, 1:2], own[:, :1], empty))
        if depths := list(range(max(2, self._settings.min_depth), deepest + 1)):
            allowed = ~np.isin(offered, list(self._suspects)) & (offered != tails[:, None])
            candidates = Candidates(
                self.posterior.seed_moments(offered, depths),
                self.lengths.of_seeds(offered),
                self.exposure.discount(offered) * allowed,
                self._first_only[offered],
            )
            links = self.posterior.link_moments[np.array(depths) - 1]
            parts.append(search(candidates, depths, self._values(depths), links, self._price))
            parts[-1].scores[~self._can_end[tails]] = -np.inf
        return Found(*(np.concatenate(arrays, axis=-1) for arrays in zip(*parts, strict=True)))

    def _values(self, depths: list[int]) -> Floats:
        """What turns moments into a score at each depth, before the Seeds' own lengths are priced."""
        return np.outer(self.lengths.of_depths(depths) ** -self._price, WORTH)

    def _candidates(self, count: int, rng: np.random.Generator) -> Ints:
        """For each tail, distinct Seeds of each pool: one from each of that many equal stretches of it."""
        rows = []
        for pool, size in zip(self._pools, self._sizes, strict=True):
            if size:
                stride = len(pool) // size
                steps = np.arange(size) * stride + rng.integers(stride, size=(count, size))
                rows.append(pool[(rng.integers(len(pool), size=(count, 1)) + steps) % len(pool)])
        return np.concatenate(rows, axis=1)
