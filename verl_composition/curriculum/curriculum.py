"""The Curriculum: draw a Chain, observe its group, end the step."""

import random
from collections import Counter
from collections.abc import Mapping
from typing import Any

from verl_composition.chains.bank import Bank
from verl_composition.chains.composer import Composer
from verl_composition.chains.nouns import Chain
from verl_composition.curriculum.assembler import TOO_LONG, Assembler, Fits
from verl_composition.curriculum.key import Key
from verl_composition.curriculum.roles import Roles
from verl_composition.curriculum.rotation import Rotation
from verl_composition.curriculum.settings import CurriculumSettings
from verl_composition.curriculum.stages import StageSchedule
from verl_composition.curriculum.state import STATE_VERSION, State, reading
from verl_composition.curriculum.tally import GroupTally


class Curriculum:
    def __init__(
        self, bank: Bank, settings: Mapping[str, Any] | CurriculumSettings | None = None, fits: Fits | None = None
    ) -> None:
        if not isinstance(settings, CurriculumSettings):
            settings = CurriculumSettings.from_mapping({} if settings is None else settings)
        self.settings = settings
        composer = Composer(bank.style, settings.sites, settings.answer)
        self._roles = Roles(bank, composer, settings)
        self._rng = random.Random(settings.seed)
        self._assembler = Assembler(self._roles, composer, fits, self._rng)
        self._depths = settings.depths if settings.mode == "stages" else settings.depths[:1]
        self._schedule = StageSchedule(settings, len(self._depths))
        self._tails = {d: Rotation(self._roles.tails_at(d), (settings.seed, d)) for d in self._depths}
        self._tally = GroupTally(settings.depths)

    def draw(self) -> Chain:
        depth = self._depths[self._schedule.stage]
        chain = self._assembler.draw_uniformly(self._tails[depth], depth)
        chain.key = Key(chain.seed_ids, self._schedule.stage).dump()
        return chain

    def observe(self, key: str, correct: int, total: int, cut_off: int = 0, tokens: int = 0, timeouts: int = 0) -> None:
        drawn = Key.load(key)
        self._tally.add(len(drawn.seed_ids), correct, total, cut_off, tokens, timeouts)
        self._schedule.observe(correct, total, drawn.stage)

    def end_step(self, kept: int | None = None) -> dict[str, float]:
        metrics = self._tally.end_step(kept)
        counts = self._assembler.counts
        metrics["redrawn"] = counts[TOO_LONG] / max(1, counts[TOO_LONG] + counts["joined"])
        counts.clear()
        metrics["stage"] = self._schedule.stage + 1.0
        self._schedule.end_step()
        return metrics

    def set_step(self, step: int) -> None:
        self._schedule.set_step(step)

    def state_dict(self) -> State:
        return {
            "version": STATE_VERSION,
            "rng": list(self._rng.getstate()[1]),
            "schedule": self._schedule.state_dict(),
            "tally": self._tally.state_dict(),
            "counts": dict(self._assembler.counts),
            "turns": {str(depth): tails.turn for depth, tails in self._tails.items()},
        }

    def load_state_dict(self, state: State) -> None:
        with reading(state, "the curriculum"):
            self._rng.setstate((3, tuple(state["rng"]), None))
            self._schedule.load_state_dict(state["schedule"])
            self._tally.load_state_dict(state["tally"])
            self._assembler.counts = Counter(state["counts"])
            for depth, tails in self._tails.items():
                tails.turn = state["turns"].get(str(depth), 0)
