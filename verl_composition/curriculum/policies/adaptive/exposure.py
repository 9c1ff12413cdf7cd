"""Keeps the training set varied: no earlier Seed is used too often, and no tail too seldom."""

import math
from collections.abc import Sequence

import numpy as np

from verl_composition.curriculum import constants as tuned
from verl_composition.curriculum.policies.adaptive.levels import Floats, Ints
from verl_composition.curriculum.roles import Roles
from verl_composition.curriculum.settings import CurriculumSettings
from verl_composition.curriculum.state import State

_BARS = np.linspace(*tuned.BAR_GRID)[:, None]
_GOLDEN = 0.6180339887498949


class Exposure:
    def __init__(self, roles: Roles, settings: CurriculumSettings) -> None:
        self._roles = roles
        self._settings = settings
        # A leaky bucket for each Seed: the clock is every Seed's allowance so far, and a use sets it back by one.
        self._clock = 0.0
        self._free_at = np.zeros(len(roles.seeds))
        # A tail earns credit in each lap and is served when it has 1. Unequal starts spread the revisits over the laps.
        self._credit = np.full(len(roles.seeds), np.nan)
        self._tails_weighed = 0
        self._best = 0.0
        self._kept = np.ones((2, len(_BARS)))

    def discount(self, places: Ints) -> Floats:
        """A factor on the score: 1, or next to nothing for a Seed at the cap."""
        return np.where(self._free_at[places] - self._clock > tuned.BURST - 1, tuned.OVER_THE_CAP, 1)

    def allows(self, earlier: Sequence[int]) -> bool:
        return max(map(self._free_at.item, earlier), default=0) - self._clock <= tuned.BURST - 1

    def use(self, earlier: Sequence[int]) -> None:
        """Count a Chain with these earlier Seeds."""
        self._clock += self._settings.max_exposure * (len(earlier) + 1) / max(1, len(self._roles.starts))
        for place in earlier:
            self._free_at[place] = max(self._free_at.item(place), self._clock) + 1

    def admit(self, tails: Ints, scores: Floats, worths: Floats) -> list[bool]:
        """Which of `tails` to serve in this lap, given each one's best score, and that Chain's worth before pricing."""
        self._tails_weighed += len(tails)
        weight = len(tails) / min(self._tails_weighed, tuned.TAIL_WINDOW)
        self._best += max(weight, tuned.MIN_BEST_RATE) * (float(scores.max()) - self._best)
        relative = scores / max(self._best, 1e-9)
        by_bar = np.clip(1 - (1 - relative / _BARS) / tuned.RAMP, 1 / self._settings.revisit_laps, 1)
        kept = by_bar * worths
        self._kept += weight * (np.array([kept.mean(axis=1), (kept**2).mean(axis=1)]) - self._kept)
        # The highest bar that leaves the kept groups varied enough; it mostly lies between two of the grid.
        variety = self._kept[0] ** 2 / np.maximum(self._kept[1], 1e-18)
        spare = np.append(variety - np.interp(variety.max(), *tuned.VARIETY), -np.inf)
        bar = np.flatnonzero(spare >= 0)[-1]
        beyond = spare[bar] / (spare[bar] - spare[bar + 1])
        rates = by_bar[bar] + beyond * (by_bar[min(bar + 1, len(_BARS) - 1)] - by_bar[bar])
        admitted = []
        for tail, rate in zip(tails.tolist(), rates.tolist(), strict=True):
            credit = self._credit.item(tail)
            if math.isnan(credit):
                # A tail that was never probed is served in the first lap, so that even a short run sees them all.
                credit = tail * _GOLDEN % 1 + (0 if self._roles.seeds[tail].pass_rates else 1 - rate)
            credit += rate + 1e-9
            admitted.append(credit >= 1)
            self._credit[tail] = credit % 1
        return admitted

    def state_dict(self) -> State:
        def by_id(values: Floats, wanted: np.ndarray) -> dict[str, float]:
            ids = [self._roles.seeds[place].id for place in np.flatnonzero(wanted).tolist()]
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
        self._free_at = np.array([state["free_at"].get(seed.id, 0) for seed in self._roles.seeds], float)
        self._credit = np.array([state["credit"].get(seed.id, np.nan) for seed in self._roles.seeds], float)
