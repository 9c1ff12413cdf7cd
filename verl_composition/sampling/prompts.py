"""Where training rows come from, and where the outcomes of their groups go back to."""

import random
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any

from verl_composition.chains.record import record_of
from verl_composition.chains.rows import Row
from verl_composition.curriculum.metrics import GroupTally
from verl_composition.curriculum.outcome import GroupOutcome
from verl_composition.curriculum.policies.stages import StageSchedule
from verl_composition.curriculum.settings import CurriculumSettings
from verl_composition.errors import CompositionError
from verl_composition.sampling.filter import SOURCE_KEY
from verl_composition.sampling.lengths import LengthLimit
from verl_composition.sampling.source_mix import SourceMix
from verl_composition.sampling.source_rows import JoinedRows, SourceLaps, with_extra_info
from verl_composition.sampling.topup import TopUp

# This key goes in a row's `extra_info`, because that is the part of the row that comes back with its rollouts.
_STAGE_KEY = "composition_stage"
# After this many over-long prompts in a row, the draw chooses a source anew.
_REDRAWS_IN_A_SOURCE = 20
# After this many, the run stops.
_MAX_REDRAWS = 1000


class Prompts:
    """What a step knows about its prompts. This base only counts outcomes, and serves a user's own dataset class."""

    advice_if_too_easy = (
        "Use harder prompts: compose them with `verl-compose build`, or train on a bank with +composition=adaptive"
    )
    advice_if_too_hard = "Use easier prompts or a stronger model"
    mix: SourceMix | None = None
    _stages: StageSchedule | None = None

    def __init__(self) -> None:
        self.topup = TopUp()
        self.topup_phase = ""
        """The `phase` in which `topup` measured its yield."""
        self._tally = GroupTally()

    @property
    def phase(self) -> str:
        """Changes when a new stage begins, which makes the yield measured so far useless."""
        return ""

    def drew(self, extra_info: Mapping[str, Any]) -> bool:
        """Whether a row with this `extra_info` has the keys that `observe` needs."""
        return True

    def observe(self, extra_info: Mapping[str, Any], outcome: GroupOutcome) -> None:
        self._tally.add(outcome, depth_of(extra_info))

    def end_step(self, kept: int) -> dict[str, float]:
        return self._tally.end_step(kept)

    def set_step(self, steps_done: int) -> None:
        if self._stages:
            self._stages.set_step(steps_done)

    def advance_stage(self, reason: str) -> bool:
        """Begin the next stage now. False if there is none, or if the user has fixed the step at which it begins."""
        return self._stages is not None and not self._stages.settings.stage_steps and self._stages.advance(reason)


class DrawnPrompts(Prompts, ABC):
    """Rows that we draw ourselves, each from the source that `mix` asks for. An over-long row is drawn again."""

    kind: str
    """A checkpoint's state is restored only into prompts of the same kind."""
    mix: SourceMix

    def __init__(self, length: int, limit: LengthLimit, mix: SourceMix) -> None:
        super().__init__()
        self._length, self._limit, self.mix = length, limit, mix
        self._drawn = self._redrawn = 0.0

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, index: int) -> Row:
        for first in range(0, _MAX_REDRAWS, _REDRAWS_IN_A_SOURCE):
            source = self.mix.draw()
            for attempt in range(first, first + _REDRAWS_IN_A_SOURCE):
                self._drawn += 1
                if row := self._draw(source, index, attempt):
                    return with_extra_info(row, SOURCE_KEY, source)
                self._redrawn += 1
            self.mix.observe(source)
        raise CompositionError(f"{_MAX_REDRAWS} prompts in a row were too long. Raise {self._limit.name}.")

    def end_step(self, kept: int) -> dict[str, float]:
        return super().end_step(kept) | self._redrawn_metric()

    @abstractmethod
    def state_dict(self) -> dict[str, Any]: ...

    def mark(self) -> dict[str, Any]:
        """As `state_dict`, but cheap enough for every step. Only this object can load the result."""
        return self.state_dict()

    @abstractmethod
    def load_state_dict(self, state: dict[str, Any]) -> None: ...

    @abstractmethod
    def _draw(self, source: str, index: int, attempt: int) -> Row | None:
        """The next row of `source`, or None if that row is too long. `index` is the one that verl asked for."""

    def _if_fits(self, row: Row | None) -> Row | None:
        return row if row and self._limit.row_fits(row) else None

    def _redrawn_metric(self) -> dict[str, float]:
        share = self._redrawn / max(self._drawn, 1)
        self._drawn = self._redrawn = 0
        return {"redrawn": share}


class FilePrompts(DrawnPrompts):
    """The rows of finished files, in laps for each source. One source keeps verl's order, until its files change."""

    kind = "files"

    def __init__(self, table: JoinedRows, limit: LengthLimit, mix: SourceMix, rng_seed: int, shuffle: bool) -> None:
        super().__init__(len(table), limit, mix)
        limit.check_table(table.name, table)
        self._table, self._rng_seed = table, rng_seed
        self._laps = SourceLaps(table, limit.prompt_key, [rng_seed], shuffle)
        mix.set_sources(self._laps.rows)

    def state_dict(self) -> dict[str, Any]:
        return self._laps.state_dict()

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._laps.load_state_dict(state)

    def _draw(self, source: str, index: int, attempt: int) -> Row | None:
        if len(self._laps.rows) > 1 or self._laps.was_edited:
            return self._if_fits(self._laps.next(source))
        if attempt:
            other = random.Random(f"{self._rng_seed}:{index}:{attempt}").randrange(len(self))
            return self._if_fits(self._table.with_origin(other))
        return self._if_fits(self._laps.take(source, index % len(self)))


class StageFilePrompts(DrawnPrompts):
    """One finished file for each stage, gone through in shuffled laps."""

    kind = "stage files"
    advice_if_too_easy = "Add a harder file to data.train_files, or switch sooner (composition.stage_steps)"
    advice_if_too_hard = "Put an easier file first in data.train_files, or switch later (composition.stage_steps)"
    _stages: StageSchedule

    def __init__(
        self, tables: Sequence[JoinedRows], limit: LengthLimit, mix: SourceMix, settings: CurriculumSettings
    ) -> None:
        super().__init__(sum(map(len, tables)), limit, mix)
        self._stages = StageSchedule(settings, len(tables))
        for number, table in enumerate(tables, 1):
            limit.check_table(f"{table.name} (stage {number})", table)
        self._laps = [SourceLaps(table, limit.prompt_key, (settings.seed, n)) for n, table in enumerate(tables)]
        mix.set_sources(self._laps[0].rows)

    @property
    def phase(self) -> str:
        return f"file {self._stages.stage}"

    def __getitem__(self, index: int) -> Row:
        self.mix.set_sources(self._laps[self._stages.stage].rows)
        return with_extra_info(super().__getitem__(index), _STAGE_KEY, self._stages.stage)

    def drew(self, extra_info: Mapping[str, Any]) -> bool:
        return _STAGE_KEY in extra_info

    def observe(self, extra_info: Mapping[str, Any], outcome: GroupOutcome) -> None:
        super().observe(extra_info, outcome)
        self._stages.observe(outcome, extra_info.get(_STAGE_KEY))

    def end_step(self, kept: int) -> dict[str, float]:
        metrics = {**super().end_step(kept), "stage": self._stages.stage + 1.0}
        self._stages.end_step()
        return metrics

    def state_dict(self) -> dict[str, Any]:
        files = [laps.state_dict() for laps in self._laps]
        return {"schedule": self._stages.state_dict()} | {key: [one[key] for one in files] for key in files[0]}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._stages.load_state_dict(state["schedule"])
        # The oldest checkpoints have only `turns`, with one position for each file and not for each source.
        turns = state["laps"] if "laps" in state else state["turns"]
        for laps, saved, served in zip(self._laps, turns, state.get("served") or [None] * len(turns), strict=False):
            by_source = dict.fromkeys(laps.rows, saved) if isinstance(saved, int) else saved
            laps.load_state_dict({"laps": by_source, "served": served})

    def _draw(self, source: str, index: int, attempt: int) -> Row | None:
        return self._if_fits(self._laps[self._stages.stage].next(source))


def depth_of(extra_info: Mapping[str, Any]) -> int | None:
    """The depth of a row that we wrote or composed, and None for any other row."""
    record = record_of(extra_info)
    return record.depth if record else None
