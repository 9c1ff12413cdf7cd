"""The paper's curriculum: random chains of one depth at a time, and the schedule that moves on to the next depth."""

import logging
from bisect import bisect_right
from itertools import accumulate

from verl_composition.chains.types import Chain
from verl_composition.curriculum import constants as tuned
from verl_composition.curriculum.key import ChainKey, keyed
from verl_composition.curriculum.outcome import GroupOutcome
from verl_composition.curriculum.policies.base import SelectionPolicy
from verl_composition.curriculum.settings import CurriculumSettings
from verl_composition.curriculum.state import State, reading
from verl_composition.errors import CompositionError
from verl_composition.formats import Format

logger = logging.getLogger(__name__)


class StagesPolicy(SelectionPolicy):
    """Serves every tail once a lap, after random earlier problems, at the depth of the current stage."""

    harder = "Use deeper stages (composition.stage_depths), or switch sooner (composition.stage_steps)"
    easier = "Use shallower stages (composition.stage_depths), switch later, or use easier seeds"

    @property
    def depth(self) -> int:
        return self.settings.depths[self._schedule.stage]

    @property
    def phase(self) -> str:
        return f"depth {self.depth}"

    def draw(self, source: str | None) -> Chain:
        return keyed(self.random_chain(self.depth, source), self._schedule.stage)

    def draw_plain(self, source: str | None) -> Chain:
        return keyed(self.random_chain(1, source), self._schedule.stage, uniform=self.depth > 1)

    def observe(self, key: ChainKey, outcome: GroupOutcome) -> None:
        """A retried suspect, or a plain prompt in a deeper stage, does not show whether the stage has saturated."""
        retried = key.depth == 1 and self._assembler.pools.index_of.get(key.seed_ids[0]) in self._assembler.barred
        if not retried and not key.uniform:
            self._schedule.observe(outcome, key.stage)

    def end_step(self) -> dict[str, float]:
        return {"stage": self._schedule.stage + 1.0}


class StaticPolicy(StagesPolicy):
    """Serves every seed by itself, once a lap. That is a single stage of depth 1."""

    def end_step(self) -> dict[str, float]:
        return {}


class StageSchedule:
    """Moves to the next stage after the steps in `stage_steps` or, without them, when the current stage saturates.

    It needs no bank, so it also serves a run that has one file for each stage.
    """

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
        # Each row holds a step's groups, the sum of their pass rates, and how many were all right and all wrong.
        self._current = [0.0] * 4
        self._history: list[list[float]] = []
        self._peak = 0.0
        """The best pass rate of any window of this stage, less what chance could explain."""

    def observe(self, outcome: GroupOutcome, stage: int | None = None) -> None:
        """Count a group, kept or not, unless it was drawn in another `stage`."""
        if outcome.total and stage in (None, self.stage):
            amounts = (1, outcome.pass_rate, outcome.correct == outcome.total, outcome.correct == 0)
            for column, amount in enumerate(amounts):
                self._current[column] += amount

    def end_step(self) -> bool:
        """Close a step. Returns True if the next one begins a new stage."""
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
        """Begin the next stage now. Returns False if there is none."""
        if self.stage + 1 == self.stages:
            return False
        self._enter(self.stage + 1)
        # This is a warning because trainers hide lower log levels, and a new stage explains the curves after it.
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
            rows = [[float(row[column]) for column in range(4)] for row in (state["current"], *state["history"])]
            self.stage, self._peak = int(state["stage"]), float(state.get("peak", 0))
            self._current, *self._history = rows
            rescheduled = self.settings.stage_steps not in ((), tuple(state["stage_steps"]))
            self._enter(0 if rescheduled else min(self.stage, self.stages - 1))
            self.set_step(int(state["step"]))

    def _enter(self, stage: int) -> None:
        if stage != self.stage:
            self.stage, self._current, self._history, self._peak = stage, [0.0] * 4, [], 0.0

    def _saturation(self) -> str:
        """The reason why the stage has saturated, or "" if it has not."""
        window = self.settings.saturation_window
        if len(self._history) < window or self._falling():
            return ""
        pass_rate, solve_all, solve_none = _shares(self._history[-window:])
        if solve_all >= self.settings.saturation_solve_all:
            return f"{solve_all:.0%} of the groups of the last {window} steps were all right"
        # Deeper prompts would not help after a collapse, or while more groups are all wrong than all right.
        collapsed = self._peak - pass_rate > tuned.COLLAPSE
        if len(self._history) >= 2 * window and solve_all > solve_none and not collapsed:
            earlier = _shares(self._history[-2 * window : -window])[0]
            if pass_rate - earlier < self.settings.saturation_gain:
                return f"the pass rate only went from {earlier:.3f} to {pass_rate:.3f} in {window} steps"
        return ""

    def _falling(self) -> bool:
        """Whether the steps since some point have a clearly lower pass rate than the stage's steps before it."""
        groups, rates = zip(*(row[:2] for row in self._history), strict=True)
        all_groups, all_rates = sum(groups), sum(rates)
        for before, summed in zip(accumulate(groups[:-1]), accumulate(rates[:-1]), strict=True):
            since = all_groups - before
            if summed / before - (all_rates - summed) / since > max(tuned.COLLAPSE, _noise(before, since)):
                return True
        return False


def _noise(*groups: float) -> float:
    """How far chance may move a mean pass rate, or the difference of two. A rate's deviation is at most 0.5."""
    return float(tuned.COLLAPSE_NOISES * 0.5 * sum(1 / count for count in groups) ** 0.5)


def _shares(rows: list[list[float]]) -> list[float]:
    groups, *sums = map(sum, zip(*rows, strict=True))
    return [amount / groups for amount in sums]
