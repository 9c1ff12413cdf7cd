"""Lowers the depth limit while deep chains are cut off or do not fit, and warns when the limit is too shallow."""

import logging
from statistics import fmean

from verl_composition.chains import MAX_DEPTH
from verl_composition.curriculum import constants as tuned
from verl_composition.curriculum.settings import CurriculumSettings
from verl_composition.curriculum.state import State

logger = logging.getLogger(__name__)


class _MovingAverage:
    """The weighted mean of about the last `window` values."""

    def __init__(self, window: int = tuned.DEPTH_WINDOW) -> None:
        self.mean, self.count, self._window = 0.0, 0, window
        self.mean_weight = 1.0

    def add(self, value: float, weight: float = 1.0) -> None:
        self.count += 1
        values = min(self.count, self._window)
        self.mean_weight += (weight - self.mean_weight) / values
        self.mean += (value - self.mean) * weight / (values * self.mean_weight)

    def exceeds(self, limit: float, enough: int = tuned.ENOUGH_TO_CAP) -> bool:
        return self.count >= enough and self.mean > limit


class DepthCap:
    """The lists are indexed by depth. A probe is a chain just above the cap, served to see if the cap can be lifted."""

    def __init__(self, settings: CurriculumSettings, deepest: int, depths: int) -> None:
        self._settings = settings
        self.highest = min(settings.max_depth, deepest)
        self.cut_off = [_MovingAverage() for _ in range(depths + 1)]
        self.too_long = [_MovingAverage() for _ in range(depths + 1)]
        self._solve_all = _MovingAverage(tuned.WARNING_WINDOW)
        self._at_cap = _MovingAverage(tuned.WARNING_WINDOW)
        self.cap = self.highest
        self.too_low = False
        self._probes_taken = False
        self._clean: list[float] = []
        """The results of the latest probes, for as long as their mean has stayed below half of the limit."""

    def usual_cut_off(self, depth: int) -> float:
        """The share of rollouts that are cut off at this depth without a long seed. It starts from 0."""
        average = self.cut_off[depth]
        return average.mean * min(average.count / tuned.ENOUGH_TO_CAP, 1)

    def observe(self, depth: int, all_right: bool, cut_off: float, no_long_seed: float, chosen: bool) -> None:
        """A group's cut-offs count against its depth by `no_long_seed`, the chance that no seed is to blame."""
        self._add(self.cut_off, depth, cut_off, self._settings.max_cut_off, no_long_seed)
        if chosen:
            self._solve_all.add(all_right)
            self._at_cap.add(depth >= self.cap)

    def observe_prompt(self, depth: int, too_long: bool) -> None:
        self._add(self.too_long, depth, too_long, tuned.MAX_TOO_LONG)

    def take_probes(self) -> int:
        """How many chains to serve just above the cap: one a step, and twice as many after each step of good ones."""
        if self._probes_taken or self.cap == self.highest:
            return 0
        self._probes_taken = True
        return 1 + len(self._clean)

    def update(self) -> None:
        """Set `cap` below the first depth whose responses are cut off too often, or whose prompts hardly ever fit."""
        self.cap = self._settings.min_depth
        while self.cap < self.highest and not self._obstacle(self.cap + 1):
            self.cap += 1

    def end_step(self) -> None:
        self.update()
        self._probes_taken = False
        limit = tuned.EASY_NO_MORE if self.too_low else tuned.TOO_EASY
        was_too_low = self.too_low
        self.too_low = self._solve_all.exceeds(limit, tuned.ENOUGH_TO_WARN) and self._at_cap.exceeds(limit)
        if self.too_low and not was_too_low:
            logger.warning(
                "Depth %d no longer suffices: %.0f%% of recent groups were all right. %s",
                self.cap,
                100 * self._solve_all.mean,
                self._remedy(),
            )

    def state_dict(self) -> State:
        averages = [self._solve_all, self._at_cap, *self.cut_off, *self.too_long]
        state = {"means": [[one.mean, one.count, one.mean_weight] for one in averages], "too_low": self.too_low}
        probing = self._probes_taken or self._clean
        return state | ({"probes": [self._probes_taken, list(self._clean)]} if probing else {})

    def load_state_dict(self, state: State) -> None:
        # The saved run may have had more depths, or fewer.
        solve_all, at_cap, *by_depth = state["means"]
        half = len(by_depth) // 2
        for average, (mean, count, *weight) in (
            (self._solve_all, solve_all),
            (self._at_cap, at_cap),
            *zip(self.cut_off, by_depth[:half], strict=False),
            *zip(self.too_long, by_depth[half:], strict=False),
        ):
            average.mean, average.count = float(mean), int(count)
            average.mean_weight = float(weight[0]) if weight else 1.0
        self.too_low = bool(state["too_low"])
        taken, clean = state.get("probes", (False, ()))
        self._probes_taken, self._clean = bool(taken), list(map(float, clean))
        self.update()

    def _add(self, averages: list[_MovingAverage], depth: int, value: float, limit: float, weight: float = 1.0) -> None:
        """Several good probes in a row mean that a length limit was raised, so the barred depths start afresh."""
        if depth == self.cap + 1 and averages[depth].exceeds(limit):
            self._clean.append(float(value))
            if fmean(self._clean) > limit / 2:
                self._clean = []
            elif len(self._clean) >= tuned.CLEAN_PROBES:
                averages[depth:], self._clean = [_MovingAverage() for _ in averages[depth:]], []
        averages[depth].add(value, weight)
        if depth > self._settings.min_depth:
            self.update()

    def _obstacle(self, depth: int) -> str:
        if self.cut_off[depth].exceeds(self._settings.max_cut_off):
            return "Deeper chains are cut off: raise data.max_response_length or composition.max_cut_off."
        if self.too_long[depth].exceeds(tuned.MAX_TOO_LONG):
            return "Deeper prompts do not fit: raise data.max_prompt_length."
        return ""

    def _remedy(self) -> str:
        if self.cap < self.highest:
            return self._obstacle(self.cap + 1)
        if self.cap == self._settings.max_depth < MAX_DEPTH:
            return "Raise composition.max_depth, or add harder seeds."
        return "No deeper chain can be made of this bank: add more seeds, and harder ones."
