"""How deep Chains may go now, and whether that is deep enough."""

import logging

from verl_composition.chains import MAX_DEPTH
from verl_composition.curriculum import constants as tuned
from verl_composition.curriculum.settings import CurriculumSettings
from verl_composition.curriculum.state import State

logger = logging.getLogger(__name__)


class _MovingAverage:
    """The mean of about the last `window` values."""

    def __init__(self, window: int = tuned.DEPTH_WINDOW) -> None:
        self.mean, self.count, self._window = 0.0, 0, window

    def add(self, value: float) -> None:
        self.count += 1
        self.mean += (value - self.mean) / (self.count if self.count < self._window else self._window)

    def exceeds(self, limit: float, enough: int = tuned.ENOUGH_TO_CAP) -> bool:
        return self.count >= enough and self.mean > limit


class Ceiling:
    """Lists are indexed by depth."""

    def __init__(self, settings: CurriculumSettings, deepest: int, depths: int) -> None:
        self._settings = settings
        self.highest = min(settings.max_depth, deepest)
        self.cut_off = [_MovingAverage() for _ in range(depths + 1)]
        self.too_long = [_MovingAverage() for _ in range(depths + 1)]
        self._solve_all = _MovingAverage(tuned.WARNING_WINDOW)
        self._at_cap = _MovingAverage(tuned.WARNING_WINDOW)
        self.cap = self.highest
        self.too_low = False

    def observe(self, depth: int, all_right: bool, cut_off: float, chosen: bool) -> None:
        self.cut_off[depth].add(cut_off)
        if chosen:
            self._solve_all.add(all_right)
            self._at_cap.add(depth >= self.cap)

    def update(self) -> None:
        """Set `cap` below the first depth whose responses are cut off too often, or whose prompts hardly ever fit."""
        self.cap = self._settings.min_depth
        while self.cap < self.highest and not self._obstacle(self.cap + 1):
            self.cap += 1

    def end_step(self) -> None:
        self.update()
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
        return {"means": [[average.mean, average.count] for average in averages], "too_low": self.too_low}

    def load_state_dict(self, state: State) -> None:
        # The saved run may have had more depths, or fewer.
        solve_all, at_cap, *by_depth = state["means"]
        half = len(by_depth) // 2
        for average, (mean, count) in (
            (self._solve_all, solve_all),
            (self._at_cap, at_cap),
            *zip(self.cut_off, by_depth[:half], strict=False),
            *zip(self.too_long, by_depth[half:], strict=False),
        ):
            average.mean, average.count = float(mean), int(count)
        self.too_low = bool(state["too_low"])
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
