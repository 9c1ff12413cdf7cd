"""How deep Chains may go now, and whether that is deep enough."""

import logging

from verl_composition.chains import MAX_DEPTH
from verl_composition.curriculum.settings import CurriculumSettings
from verl_composition.curriculum.state import State

logger = logging.getLogger(__name__)

_MEMORY, _LONG_MEMORY, _ENOUGH = 50, 400, 8
_MAX_MISFITS = 0.8
_TOO_EASY, _EASY_NO_MORE, _ENOUGH_TO_WARN = 0.25, 0.15, 64


class _Recent:
    """The mean of about the last `memory` values."""

    def __init__(self, memory: int = _MEMORY) -> None:
        self.mean, self.count, self._memory = 0.0, 0, memory

    def add(self, value: float) -> None:
        self.count += 1
        self.mean += (value - self.mean) / (self.count if self.count < self._memory else self._memory)

    def exceeds(self, limit: float, enough: int = _ENOUGH) -> bool:
        return self.count >= enough and self.mean > limit


class Ceiling:
    """Lists are indexed by depth."""

    def __init__(self, settings: CurriculumSettings, deepest: int) -> None:
        self._settings = settings
        self.highest = min(settings.max_depth, deepest)
        self.cut_off = [_Recent() for _ in range(MAX_DEPTH + 1)]
        self.misfits = [_Recent() for _ in range(MAX_DEPTH + 1)]
        self._solve_all = _Recent(_LONG_MEMORY)
        self._at_cap = _Recent(_LONG_MEMORY)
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
        limit = _EASY_NO_MORE if self.too_low else _TOO_EASY
        was_too_low = self.too_low
        self.too_low = self._solve_all.exceeds(limit, _ENOUGH_TO_WARN) and self._at_cap.exceeds(limit)
        if self.too_low and not was_too_low:
            logger.warning(
                "Depth %d no longer suffices: %.0f%% of recent groups were all right. %s",
                self.cap,
                100 * self._solve_all.mean,
                self._remedy(),
            )

    def state_dict(self) -> State:
        means = [[recent.mean, recent.count] for recent in self._means()]
        return {"means": means, "too_low": self.too_low}

    def load_state_dict(self, state: State) -> None:
        for recent, (mean, count) in zip(self._means(), state["means"], strict=True):
            recent.mean, recent.count = float(mean), int(count)
        self.too_low = bool(state["too_low"])
        self.update()

    def _means(self) -> list[_Recent]:
        return [self._solve_all, self._at_cap, *self.cut_off, *self.misfits]

    def _obstacle(self, depth: int) -> str:
        if self.cut_off[depth].exceeds(self._settings.max_cut_off):
            return "Deeper chains are cut off: raise data.max_response_length or composition.max_cut_off."
        if self.misfits[depth].exceeds(_MAX_MISFITS):
            return "Deeper prompts do not fit: raise data.max_prompt_length."
        return ""

    def _remedy(self) -> str:
        if self.cap < self.highest:
            return self._obstacle(self.cap + 1)
        if self.cap == self._settings.max_depth < MAX_DEPTH:
            return "Raise composition.max_depth, or add harder seeds."
        return "No deeper chain can be made of this bank: add more seeds, and harder ones."
