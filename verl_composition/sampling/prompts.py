"""Where training rows come from, and where the outcomes of their groups go back to."""

import random
from collections.abc import Mapping, Sequence
from typing import Any

from verl_composition.chains.record import record_of
from verl_composition.chains.rows import Row
from verl_composition.curriculum import Curriculum, CurriculumSettings
from verl_composition.curriculum.metrics import GroupTally
from verl_composition.curriculum.outcome import GroupOutcome as Counts
from verl_composition.curriculum.policies.stages import StageSchedule
from verl_composition.errors import CompositionError
from verl_composition.sampling.lengths import LengthLimit
from verl_composition.sampling.outcomes import GroupOutcome
from verl_composition.sampling.source_mix import SourceMix
from verl_composition.sampling.source_rows import JoinedRows, SourceLaps

SOURCE_KEY = "composition_source"
"""In a training row's `extra_info`, which is all of the row that comes back with its rollouts."""
_STAGE_KEY = "composition_stage"
_MAX_REDRAWS, _REDRAWS_IN_A_SOURCE = 1000, 20


class Prompts:
    """By itself, the prompts of a user's own dataset class: it draws nothing, and only counts outcomes."""

    kind = "own"
    """Saved state is restored only into Prompts of the same kind."""
    phase = ""
    """Changes whenever the prompts do so abruptly that the yield measured so far is void."""
    harder = "Use harder prompts: compose them with `verl-compose build`, or train on a bank with +composition=adaptive"
    easier = "Use easier prompts or a stronger model"
    shares: SourceMix | None = None
    _stages: StageSchedule | Curriculum | None = None

    def __init__(self) -> None:
        self._tally = GroupTally()

    def __len__(self) -> int:
        raise NotImplementedError

    def __getitem__(self, index: int) -> Row:
        raise NotImplementedError

    def drew(self, extra_info: Mapping[str, Any]) -> bool:
        """Whether a row with this `extra_info` has what `observe` needs."""
        return True

    def observe(self, outcome: GroupOutcome) -> None:
        record = record_of(outcome.extra_info)
        depth = record.depth if record else None
        self._tally.add(Counts(outcome.correct, outcome.total, **details(outcome)), depth)

    def end_step(self, kept: int) -> dict[str, float]:
        return self._tally.end_step(kept)

    def set_step(self, steps_done: int) -> None:
        if self._stages:
            self._stages.set_step(steps_done)

    def give_way(self, reason: str) -> bool:
        """Begin the next stage now. False if there is none, or if the user has said when it begins."""
        return self._stages is not None and not self._stages.settings.stage_steps and self._stages.advance(reason)

    def state_dict(self) -> dict[str, Any]:
        return {}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        pass


class DrawnPrompts(Prompts):
    """Rows that we draw, each from the source that `shares` calls for. Another stands in for one that is too long."""

    shares: SourceMix

    def __init__(self, limit: LengthLimit, shares: SourceMix) -> None:
        super().__init__()
        self._limit, self.shares = limit, shares
        self._drawn = self._redrawn = 0.0

    def __getitem__(self, index: int) -> Row:
        for first in range(0, _MAX_REDRAWS, _REDRAWS_IN_A_SOURCE):
            source = self.shares.draw()
            for attempt in range(first, first + _REDRAWS_IN_A_SOURCE):
                self._drawn += 1
                if row := self._fitting(source, index, attempt):
                    return row | {"extra_info": {**(row.get("extra_info") or {}), SOURCE_KEY: source}}
                self._redrawn += 1
            self.shares.ended(source)
        raise CompositionError(f"{_MAX_REDRAWS} prompts in a row were too long. Raise {self._limit.name}.")

    def end_step(self, kept: int) -> dict[str, float]:
        metrics = {**super().end_step(kept), "redrawn": self._redrawn / max(self._drawn, 1)}
        self._drawn = self._redrawn = 0
        return metrics

    def _fitting(self, source: str, index: int, attempt: int) -> Row | None:
        """The next row of `source`, or None if that is too long."""
        raise NotImplementedError

    def _if_fits(self, row: Row | None) -> Row | None:
        return row if row and self._limit.row_fits(row) else None


class FilePrompts(DrawnPrompts):
    """The rows of the given files: in verl's order if they have one source, or else in laps for each source."""

    kind = "files"

    def __init__(self, table: JoinedRows, limit: LengthLimit, shares: SourceMix, rng_seed: int, shuffle: bool) -> None:
        super().__init__(limit, shares)
        limit.check_table(table.name, table)
        self._table, self._rng_seed = table, rng_seed
        self._laps = SourceLaps(table, [rng_seed], shuffle)
        shares.weigh(self._laps.rows)

    def __len__(self) -> int:
        return len(self._table)

    def state_dict(self) -> dict[str, Any]:
        return {"laps": self._laps.state_dict()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._laps.load_state_dict(state.get("laps", {}))

    def _fitting(self, source: str, index: int, attempt: int) -> Row | None:
        if len(self._laps.rows) > 1:
            return self._if_fits(self._laps.next(source))
        if attempt:
            index = random.Random(f"{self._rng_seed}:{index}:{attempt}").randrange(len(self))
        return self._if_fits(self._table[index % len(self)])


class StageFilePrompts(DrawnPrompts):
    """One file a stage. Each is gone through in shuffled laps of its own."""

    kind = "stage files"
    harder = "Add a harder file to data.train_files, or switch sooner (composition.stage_steps)"
    easier = "Put an easier file first in data.train_files, or switch later (composition.stage_steps)"

    def __init__(
        self, tables: Sequence[JoinedRows], limit: LengthLimit, shares: SourceMix, settings: CurriculumSettings
    ) -> None:
        super().__init__(limit, shares)
        self._stages = self._schedule = StageSchedule(settings, len(tables))
        for number, table in enumerate(tables, 1):
            limit.check_table(f"{table.name} (stage {number})", table)
        self._laps = [SourceLaps(table, (settings.seed, n)) for n, table in enumerate(tables)]
        self._weigh()

    def __len__(self) -> int:
        return sum(laps.rows.total() for laps in self._laps)

    def __getitem__(self, index: int) -> Row:
        self.phase = f"file {self._schedule.stage}"
        self._weigh()
        row = super().__getitem__(index)
        row["extra_info"][_STAGE_KEY] = self._schedule.stage
        return row

    def drew(self, extra_info: Mapping[str, Any]) -> bool:
        return _STAGE_KEY in extra_info

    def observe(self, outcome: GroupOutcome) -> None:
        super().observe(outcome)
        self._schedule.observe(Counts(outcome.correct, outcome.total), outcome.extra_info.get(_STAGE_KEY))

    def end_step(self, kept: int) -> dict[str, float]:
        metrics = {**super().end_step(kept), "stage": self._schedule.stage + 1.0}
        self._schedule.end_step()
        return metrics

    def state_dict(self) -> dict[str, Any]:
        states = [laps.state_dict() for laps in self._laps]
        turns = [sum(state.values()) for state in states]
        return {"schedule": self._schedule.state_dict(), "turns": turns, "laps": states}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._schedule.load_state_dict(state["schedule"])
        for number, (laps, turn) in enumerate(zip(self._laps, state["turns"], strict=False)):
            laps.load_state_dict(state["laps"][number] if "laps" in state else dict.fromkeys(laps.rows, turn))

    def _weigh(self) -> None:
        self.shares.weigh(self._laps[self._schedule.stage].rows)

    def _fitting(self, source: str, index: int, attempt: int) -> Row | None:
        return self._if_fits(self._laps[self._schedule.stage].next(source))


def details(outcome: GroupOutcome) -> dict[str, Any]:
    """What a tally and a Curriculum are told of a group, beyond its two counts."""
    return {name: getattr(outcome, name) for name in ("cut_off", "tokens", "timeouts", "parts", "lucky")}
