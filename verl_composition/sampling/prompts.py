"""Where training rows come from, and where the outcomes of their groups go back to."""

import random
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from verl_composition.banks.bank import Bank
from verl_composition.chains.record import record_of
from verl_composition.chains.rows import Row, to_row
from verl_composition.curriculum import Curriculum, CurriculumSettings
from verl_composition.curriculum.metrics import GroupTally
from verl_composition.curriculum.rotation import Rotation
from verl_composition.curriculum.stages import StageSchedule
from verl_composition.errors import CompositionError
from verl_composition.sampling.lengths import PROBES, LengthLimit
from verl_composition.sampling.outcomes import GroupOutcome

_KEY = "curriculum_key"
_MAX_REDRAWS = 1000


class Prompts:
    """By itself, the prompts of a user's own dataset class: it draws nothing, and only counts outcomes."""

    kind = "own"
    """Saved state is restored only into Prompts of the same kind."""
    phase = ""
    """Changes whenever the prompts do so abruptly that the yield measured so far is void."""
    harder = "Use harder prompts: compose them with `verl-compose build`, or train on a bank with +composition=adaptive"
    easier = "Use easier prompts or a stronger model"
    _stages: StageSchedule | Curriculum | None = None

    def __init__(self) -> None:
        self._tally = GroupTally()

    def __len__(self) -> int:
        raise NotImplementedError

    def __getitem__(self, index: int) -> Row:
        raise NotImplementedError

    def observe(self, outcome: GroupOutcome) -> None:
        record = record_of(outcome.extra_info)
        depth = record.depth if record else None
        self._tally.add(depth, outcome.correct, outcome.total, outcome.cut_off, outcome.tokens, outcome.timeouts)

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


class FilePrompts(Prompts):
    """The rows of the given files, in verl's order. Another row stands in for one that is too long."""

    kind = "files"

    def __init__(self, tables: dict[str, Sequence[Row]], limit: LengthLimit, rng_seed: int) -> None:
        super().__init__()
        for name, table in tables.items():
            limit.check_table(name, table)
        self._tables, self._limit, self._rng_seed = list(tables.values()), limit, rng_seed
        self._drawn = self._redrawn = 0

    def __len__(self) -> int:
        return sum(map(len, self._tables))

    def __getitem__(self, index: int) -> Row:
        for attempt in range(_MAX_REDRAWS):
            row = self._candidate(index, attempt)
            self._drawn += 1
            if self._limit.row_fits(row):
                return row
            self._redrawn += 1
        raise CompositionError(f"{_MAX_REDRAWS} prompts in a row were too long. Raise {self._limit.name}.")

    def end_step(self, kept: int) -> dict[str, float]:
        metrics = {**super().end_step(kept), "redrawn": self._redrawn / max(self._drawn, 1)}
        self._drawn = self._redrawn = 0
        return metrics

    def _candidate(self, index: int, attempt: int) -> Row:
        (table,) = self._tables
        if attempt:
            index = random.Random(f"{self._rng_seed}:{index}:{attempt}").randrange(len(table))
        return table[index % len(table)]


class StageFilePrompts(FilePrompts):
    """One file a stage. Each is gone through in shuffled laps of its own, so the files need share no schema."""

    kind = "stage files"
    harder = "Add a harder file to data.train_files, or switch sooner (composition.stage_steps)"
    easier = "Put an easier file first in data.train_files, or switch later (composition.stage_steps)"

    def __init__(self, tables: dict[str, Sequence[Row]], limit: LengthLimit, settings: CurriculumSettings) -> None:
        self._stages = self._schedule = StageSchedule(settings, len(tables))
        super().__init__(tables, limit, settings.seed)
        self._laps = [Rotation(range(len(table)), (settings.seed, n)) for n, table in enumerate(self._tables)]

    def observe(self, outcome: GroupOutcome) -> None:
        super().observe(outcome)
        self._schedule.observe(outcome.correct, outcome.total)

    def end_step(self, kept: int) -> dict[str, float]:
        metrics = {**super().end_step(kept), "stage": self._schedule.stage + 1.0}
        self._schedule.end_step()
        return metrics

    def state_dict(self) -> dict[str, Any]:
        return {"schedule": self._schedule.state_dict(), "turns": [laps.turn for laps in self._laps]}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._schedule.load_state_dict(state["schedule"])
        for laps, turn in zip(self._laps, state["turns"], strict=False):
            laps.turn = turn

    def _candidate(self, index: int, attempt: int) -> Row:
        stage = self._schedule.stage
        self.phase = f"file {stage}"
        return self._tables[stage][self._laps[stage].next()]


class BankPrompts(Prompts):
    """Chains that the Curriculum assembles at the moment they are submitted."""

    kind = "bank"

    def __init__(self, bank: Bank, limit: LengthLimit, settings: CurriculumSettings) -> None:
        self._stages = self._curriculum = Curriculum(bank, settings, limit.fits)
        self._bank, self._prompt_key, self._staged = bank, limit.prompt_key, settings.mode == "stages"
        if self._staged:
            self.harder = "Use deeper stages (composition.stage_depths), or switch sooner (composition.stage_steps)"
            self.easier = "Use shallower stages (composition.stage_depths), switch later, or use easier seeds"
        else:
            self.harder = "Raise composition.max_depth or composition.min_depth, or add harder seeds"
            self.easier = "Lower composition.min_depth, or use easier seeds or a stronger model"
        # Adaptive falls back on shorter Chains by itself, so only its shortest must fit.
        for depth in sorted(set(settings.depths)) if self._staged else settings.depths[:1]:
            trial = Curriculum(bank, replace(settings, mode="stages", stage_depths=(depth,), stage_steps=()))
            limit.check_prompts(f"chains of depth {depth}", [trial.draw().messages for _ in range(PROBES)])

    def __len__(self) -> int:
        return len(self._bank)

    def __getitem__(self, index: int) -> Row:
        chain = self._curriculum.draw()
        self.phase = f"depth {chain.depth}" if self._staged else "adaptive"
        row = to_row(chain, self._bank.style.data_source, index)
        row["extra_info"][_KEY] = chain.key
        row[self._prompt_key] = row.pop("prompt")
        return row

    def observe(self, outcome: GroupOutcome) -> None:
        counts = {"cut_off": outcome.cut_off, "tokens": outcome.tokens, "timeouts": outcome.timeouts}
        self._curriculum.observe(outcome.extra_info[_KEY], outcome.correct, outcome.total, **counts)

    def end_step(self, kept: int) -> dict[str, float]:
        return self._curriculum.end_step(kept)

    def state_dict(self) -> dict[str, Any]:
        return self._curriculum.state_dict()

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._curriculum.load_state_dict(state)
