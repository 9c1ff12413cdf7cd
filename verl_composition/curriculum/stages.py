"""When one stage gives way to the next. It needs no bank, so it also serves a run with one file a stage."""

import logging
from bisect import bisect_right
from itertools import accumulate

from verl_composition.curriculum import constants as tuned
from verl_composition.curriculum.settings import CurriculumSettings
from verl_composition.curriculum.state import State, reading
from verl_composition.errors import CompositionError
from verl_composition.formats import Format

logger = logging.getLogger(__name__)


class StageSchedule:
    """Switches after the steps in `stage_steps` or, without them, when the unfiltered training signal saturates."""

    def __init__(self, settings: CurriculumSettings, stages: int) -> None:
        if settings.stage_steps and len(settings.stage_steps) != stages - 1:
            raise CompositionError(
                f"composition.stage_steps must give the last step of every stage but the last: {stages - 1} for "
                f"{stages} stages, got {list(settings.stage_steps)}. Change it or the stages, or leave it empty to "
                "switch on saturation."
            )
        self.settings = settings
        self.stages = stages
        self.stage = 0
        """The current stage, from 0."""
        self.step = 0
        """How many steps have ended."""
        # For this step and for the stage's latest steps: groups, summed pass rates, all right, all wrong.
        self._current = [0.0] * 4
        self._history: list[list[float]] = []
        self._peak = 0.0
        """A pass rate that the stage has surely had."""

    def observe(self, correct: int, total: int, stage: int | None = None) -> None:
        """Count a group, kept or not. One that was drawn in another `stage` says nothing about this one."""
        if total and stage in (None, self.stage):
            for column, amount in enumerate((1, correct / total, correct == total, correct == 0)):
                self._current[column] += amount

    def end_step(self) -> bool:
        """Close a step. True if the next one begins a new stage."""
        if self._current[0]:
            self._history = [*self._history, self._current][-2 * self.settings.saturation_window :]
            latest = self._history[-self.settings.saturation_window :]
            self._peak = max(self._peak, _shares(latest)[0] - _noise(sum(row[0] for row in latest)))
        self._current = [0.0] * 4
        self.step += 1
        if self.settings.stage_steps:
            due = bisect_right(self.settings.stage_steps, self.step) > self.stage
            return due and self.advance("composition.stage_steps says so")
        reason = self._saturation()
        return bool(reason) and self.advance(reason)

    def advance(self, reason: str = "the trainer asked for it") -> bool:
        """Begin the next stage now. False if there is none."""
        if self.stage + 1 == self.stages:
            return False
        self._enter(self.stage + 1)
        # A warning, because trainers hide lower levels and a switch explains every curve that follows.
        logger.warning("Stage %d of %d begins after step %d: %s.", self.stage + 1, self.stages, self.step, reason)
        return True

    def set_step(self, step: int) -> None:
        """Say that `step` steps have ended, as when training goes on from the checkpoint of a plain run."""
        self.step = step
        self._enter(max(self.stage, bisect_right(self.settings.stage_steps, step)))

    def state_dict(self) -> State:
        return {
            "version": Format.STAGE_SCHEDULE.version,
            "step": self.step,
            "stage": self.stage,
            "stage_steps": list(self.settings.stage_steps),
            "current": list(self._current),
            "history": [list(row) for row in self._history],
            "peak": self._peak,
        }

    def load_state_dict(self, state: State) -> None:
        with reading(state, Format.STAGE_SCHEDULE, "the stage schedule"):
            step, stage = int(state["step"]), int(state["stage"])
            rows = [[float(row[column]) for column in range(4)] for row in (state["current"], *state["history"])]
            rescheduled = self.settings.stage_steps not in ((), tuple(state["stage_steps"]))
            peak = float(state.get("peak", 0))
        self.stage, self._current, self._history, self._peak = stage, rows[0], rows[1:], peak
        self._enter(0 if rescheduled else min(stage, self.stages - 1))
        self.set_step(step)

    def _enter(self, stage: int) -> None:
        if stage != self.stage:
            self.stage, self._current, self._history, self._peak = stage, [0.0] * 4, [], 0.0

    def _saturation(self) -> str:
        """Why the stage has no more to give, or "" while it has."""
        window = self.settings.saturation_window
        if len(self._history) < window or self._falling():
            return ""
        pass_rate, solve_all, solve_none = _shares(self._history[-window:])
        if solve_all >= self.settings.saturation_solve_all:
            return f"{solve_all:.0%} of the groups of the last {window} steps were all right"
        # A plateau after a collapse, or where most unmixed groups are all wrong, calls for no deeper prompts.
        collapsed = self._peak - pass_rate > tuned.COLLAPSE
        if len(self._history) >= 2 * window and solve_all > solve_none and not collapsed:
            earlier = _shares(self._history[-2 * window : -window])[0]
            if pass_rate - earlier < self.settings.saturation_gain:
                return f"the pass rate only went from {earlier:.3f} to {pass_rate:.3f} in {window} steps"
        return ""

    def _falling(self) -> bool:
        """Whether the pass rate of the latest steps, few or many, is clearly below that of the stage's steps before."""
        groups, rates = zip(*(row[:2] for row in self._history), strict=True)
        all_groups, all_rates = sum(groups), sum(rates)
        for before, summed in zip(accumulate(groups[:-1]), accumulate(rates[:-1]), strict=True):
            since = all_groups - before
            if summed / before - (all_rates - summed) / since > max(tuned.COLLAPSE, _noise(before, since)):
                return True
        return False


def _noise(*groups: float) -> float:
    """How far chance may move the mean pass rate of so many groups, or the difference of two. No spread exceeds 0.5."""
    return float(tuned.COLLAPSE_NOISES * 0.5 * sum(1 / count for count in groups) ** 0.5)


def _shares(rows: list[list[float]]) -> list[float]:
    groups, *sums = map(sum, zip(*rows, strict=True))
    return [amount / groups for amount in sums]
