"""Keeps the training set varied: no earlier seed is used too often, and no tail too seldom."""

import math
from collections.abc import Sequence

import numpy as np

from verl_composition.curriculum import constants as tuned
from verl_composition.curriculum.policies.adaptive.levels import Floats, Ints
from verl_composition.curriculum.pools import SeedPools
from verl_composition.curriculum.settings import CurriculumSettings
from verl_composition.curriculum.state import State

_BARS = np.linspace(*tuned.BAR_GRID)[:, None]
_GOLDEN = 0.6180339887498949  # Its multiples, modulo 1, are spread evenly.


class Exposure:
    def __init__(self, pools: SeedPools, settings: CurriculumSettings) -> None:
        self._pools = pools
        self._settings = settings
        # Each seed has a leaky bucket. `_clock` is the number of uses that a seed has been allowed so far, and
        # `_free_at` is the reading of the clock at which a seed's bucket is empty again.
        self._clock = 0.0
        self._free_at = np.zeros(len(pools.seeds))
        # A tail earns credit in each lap and is served when it has 1. Unequal starts spread the revisits over the laps.
        self._credit = np.full(len(pools.seeds), np.nan)
        self._tails_weighed = 0
        self._best = 0.0
        self._kept = np.ones((2, len(_BARS)))

    def discount(self, indices: Ints) -> Floats:
        """A factor on the score: 1, or next to nothing for a seed at the cap."""
        return np.where(self._free_at[indices] - self._clock > tuned.BURST - 1, tuned.OVER_THE_CAP, 1)

    def allows(self, earlier: Sequence[int]) -> bool:
        return max(map(self._free_at.item, earlier), default=0) - self._clock <= tuned.BURST - 1

    def use(self, earlier: Sequence[int]) -> None:
        """Count a chain with these earlier seeds."""
        self._clock += self._settings.max_exposure * (len(earlier) + 1) / max(1, len(self._pools.starts))
        for index in earlier:
            self._free_at[index] = max(self._free_at.item(index), self._clock) + 1

    def admit(self, tails: Ints, scores: Floats, worths: Floats) -> list[bool]:
        """Which of `tails` to serve in this lap, given each one's best score, and that chain's worth before pricing."""
        self._tails_weighed += len(tails)
        weight = len(tails) / min(self._tails_weighed, tuned.TAIL_WINDOW)
        self._best += max(weight, tuned.MIN_BEST_RATE) * (float(scores.max()) - self._best)
        relative = scores / max(self._best, 1e-9)
        # A bar is a threshold on the relative score. For each bar, this is the share of laps that serve each tail.
        by_bar = np.clip(1 - (1 - relative / _BARS) / tuned.RAMP, 1 / self._settings.revisit_laps, 1)
        kept = by_bar * worths
        self._kept += weight * (np.array([kept.mean(axis=1), (kept**2).mean(axis=1)]) - self._kept)
        # Take the highest bar that leaves the kept groups varied enough, interpolating between two bars of the grid.
        variety = self._kept[0] ** 2 / np.maximum(self._kept[1], 1e-18)
        margin = np.append(variety - np.interp(variety.max(), *tuned.VARIETY), -np.inf)
        bar = np.flatnonzero(margin >= 0)[-1]
        beyond = margin[bar] / (margin[bar] - margin[bar + 1])
        rates = by_bar[bar] + beyond * (by_bar[min(bar + 1, len(_BARS) - 1)] - by_bar[bar])
        admitted = []
        for tail, rate in zip(tails.tolist(), rates.tolist(), strict=True):
            credit = self._credit.item(tail)
            if math.isnan(credit):
                # A tail that was never probed is served in the first lap, so that even a short run sees them all.
                credit = tail * _GOLDEN % 1 + (0 if self._pools.seeds[tail].pass_rates else 1 - rate)
            credit += rate + 1e-9
            admitted.append(credit >= 1)
            self._credit[tail] = credit % 1
        return admitted

    def state_dict(self) -> State:
        def by_id(values: Floats, wanted: np.ndarray) -> dict[str, float]:
            ids = [self._pools.seeds[index].id for index in np.flatnonzero(wanted).tolist()]
            return dict(zip(ids, values[wanted].tolist(), strict=True))

        return {
            "clock": self._clock,
            "free_at": by_id(self._free_at, self._free_at > self._clock),
            "credit": by_id(self._credit, ~np.isnan(self._credit)),
            "tails_weighed": self._tails_weighed,
            "best": self._best,
            "kept": self._kept.tolist(),
        }

    def load_state_dict(self, state: State) -> None:
        self._clock, self._best = float(state["clock"]), float(state["best"])
        self._tails_weighed = int(state["tails_weighed"])
        self._kept = np.array(state["kept"], float).reshape(self._kept.shape)
        self._free_at = np.array([state["free_at"].get(seed.id, 0) for seed in self._pools.seeds], float)
        self._credit = np.array([state["credit"].get(seed.id, np.nan) for seed in self._pools.seeds], float)
