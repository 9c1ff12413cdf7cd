"""The Curriculum: draw a Chain, observe its group, end the step."""

import random
from collections import Counter
from collections.abc import Mapping
from typing import Any

from verl_composition.banks.bank import Bank
from verl_composition.chains.composer import Composer
from verl_composition.chains.nouns import Chain
from verl_composition.curriculum.adaptive.mode import Adaptive
from verl_composition.curriculum.assembler import TOO_LONG, Fits, LiveAssembler
from verl_composition.curriculum.fingerprint import fingerprint, is_same_run
from verl_composition.curriculum.key import Key
from verl_composition.curriculum.metrics import GroupTally
from verl_composition.curriculum.roles import Roles
from verl_composition.curriculum.rotation import Rotation
from verl_composition.curriculum.settings import CurriculumSettings
from verl_composition.curriculum.stages import StageSchedule
from verl_composition.curriculum.state import State, reading
from verl_composition.errors import CompositionError
from verl_composition.formats import Format


class Curriculum:
    """Decides which Chain comes next, from the outcomes of earlier groups. Use it from one thread.

    `settings` holds keys of `CurriculumSettings`. `fits(messages)` says whether a prompt is short enough; one that is
    not is never cut, but drawn again.
    """

    def __init__(
        self, bank: Bank, settings: Mapping[str, Any] | CurriculumSettings | None = None, fits: Fits | None = None
    ) -> None:
        if not isinstance(settings, CurriculumSettings):
            settings = CurriculumSettings.from_mapping({} if settings is None else settings)
        self.settings = settings
        self._fits = fits
        self._composer = Composer(bank.style, settings.sites, settings.answer)
        self._roles = Roles(bank, self._composer, settings)
        self._stage_depths = settings.depths if settings.mode == "stages" else settings.depths[:1]
        self._depths_checked = False
        self._fingerprint = fingerprint(settings, self._roles)
        self._reset()

    def draw(self) -> Chain:
        """The next Chain. Any number may be drawn before one is observed, and none has to be."""
        if not self._depths_checked:
            self._check_depths()
        if self._adaptive:
            return self._adaptive.draw()
        depth = self._stage_depths[self._schedule.stage]
        chain = self._assembler.draw_uniformly(self._tails[depth], depth)
        return chain.with_key(Key(chain.seed_ids, self._schedule.stage).dump())

    def observe(self, key: str, correct: int, total: int, cut_off: int = 0, tokens: int = 0, timeouts: int = 0) -> None:
        """Report one group, whether or not it is trained on, in any order.

        `total` counts the rollouts that ran, so not those that failed. Of the ones that are not `correct`, `cut_off`
        reached the length limit and the grader gave up on `timeouts`. `tokens` is summed over the group's responses.
        """
        drawn = Key.load(key)
        correct, total = _count("correct", correct), _count("total", total)
        if correct > total:
            raise CompositionError(f"observe: correct ({correct}) exceeds total ({total}). Both count rollouts.")
        cut_off = min(_count("cut_off", cut_off), total - correct)
        timeouts = min(_count("timeouts", timeouts), total - correct - cut_off)
        tokens = _count("tokens", tokens)
        if not total:
            return
        self._tally.add(len(drawn.seed_ids), correct, total, cut_off, tokens, timeouts)
        if self._adaptive:
            self._adaptive.observe(drawn, correct, total, cut_off, timeouts)
        else:
            self._schedule.observe(correct, total, drawn.stage)

    def end_step(self, kept: int | None = None) -> dict[str, float]:
        """Call once for each update of the policy; returns the step's metrics.

        `kept` is how many groups were trained on, if that is not just the mixed ones.
        """
        metrics = self._tally.end_step(kept)
        counts = self._assembler.counts
        if counts["joined"]:
            metrics["redrawn"] = counts[TOO_LONG] / (counts[TOO_LONG] + counts["joined"])
            metrics["lenient"] = counts["lenient"] / counts["joined"]
        counts.clear()
        if self._adaptive:
            metrics |= self._adaptive.end_step()
        elif self.settings.mode == "stages":
            metrics["stage"] = self._schedule.stage + 1.0
        self._schedule.end_step()
        return metrics

    def set_step(self, step: int) -> None:
        """Say that `step` steps have ended, when training goes on from a checkpoint that has no Curriculum."""
        self._schedule.set_step(step)

    def advance(self, reason: str = "the trainer asked for it") -> bool:
        """Begin the next stage now. False if there is none."""
        return self._schedule.advance(reason)

    def state_dict(self) -> State:
        """Plain data that JSON can hold, with Seeds known by id. It may be taken at any moment."""
        return {
            "version": Format.CURRICULUM.version,
            "fingerprint": self._fingerprint,
            "rng": list(self._assembler.rng.getstate()[1]),
            "counts": dict(self._assembler.counts),
            "turns": {str(depth): tails.turn for depth, tails in self._tails.items()},
            "schedule": self._schedule.state_dict(),
            "tally": self._tally.state_dict(),
            "adaptive": self._adaptive.state_dict() if self._adaptive else None,
        }

    def load_state_dict(self, state: State) -> None:
        """Go on exactly where `state` was taken; with another bank or other settings, keep all that still applies."""
        before = dict(vars(self))
        try:
            with reading(state, Format.CURRICULUM, "the curriculum"):
                self._reset()
                self._load(state)
        except CompositionError:
            vars(self).update(before)
            raise

    def _reset(self) -> None:
        settings, roles = self.settings, self._roles
        self._assembler = LiveAssembler(roles, self._composer, self._fits, random.Random(settings.seed))
        self._schedule = StageSchedule(settings, len(self._stage_depths))
        self._tally = GroupTally(settings.depths)
        self._tails = {depth: Rotation(roles.tails_at(depth), (settings.seed, depth)) for depth in self._stage_depths}
        self._adaptive = None
        if settings.mode == "adaptive":
            self._adaptive = Adaptive(self._assembler, settings, self._tails[settings.min_depth])

    def _load(self, state: State) -> None:
        self._assembler.rng.setstate((random.Random.VERSION, tuple(state["rng"]), None))
        self._assembler.counts = Counter(state["counts"])
        for depth, tails in self._tails.items():
            tails.turn = int(state["turns"].get(str(depth), 0))
        self._schedule.load_state_dict(state["schedule"])
        self._tally.load_state_dict(state["tally"])
        if self._adaptive and state["adaptive"]:
            same_run = is_same_run(state["fingerprint"], self.settings, self._roles)
            self._adaptive.load_state_dict(state["adaptive"], same_run)

    def _check_depths(self) -> None:
        """Fail now, and not days later, if some stage can yield no Chain. The trial leaves no trace in the state."""
        for depth in self._stage_depths:
            trial = LiveAssembler(self._roles, self._composer, self._fits, random.Random(0))
            trial.draw_uniformly(Rotation(self._roles.tails_at(depth), (0,)), depth)
        self._depths_checked = True


def _count(name: str, value: Any) -> int:
    """Trainers sum rewards, so 5.0 and numpy's numbers are welcome; 0.625 is a mean given by mistake."""
    try:
        if value >= 0 and value == int(value):
            return int(value)
    except (OverflowError, TypeError, ValueError):
        pass
    raise CompositionError(f"observe: {name} must be a count, whole and not negative, got {value!r}.")
