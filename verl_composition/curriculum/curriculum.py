"""The Curriculum: draw a Chain, observe its group, end the step."""

import random
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from verl_composition.analysis.bank import Bank
from verl_composition.chains.composer import Composer
from verl_composition.chains.nouns import Chain
from verl_composition.chains.wording import load_wording
from verl_composition.curriculum import constants as tuned
from verl_composition.curriculum.assembler import TOO_LONG, Fits, LiveAssembler
from verl_composition.curriculum.fingerprint import fingerprint, is_same_run
from verl_composition.curriculum.key import Key
from verl_composition.curriculum.laps import Laps
from verl_composition.curriculum.listing import SeedRow, list_seeds
from verl_composition.curriculum.metrics import GroupTally
from verl_composition.curriculum.policies.adaptive.mode import Adaptive
from verl_composition.curriculum.roles import Roles
from verl_composition.curriculum.settings import CurriculumSettings
from verl_composition.curriculum.stages import StageSchedule
from verl_composition.curriculum.state import State, reading
from verl_composition.curriculum.suspects import Suspects
from verl_composition.curriculum.verdicts import PartCounts, checked_parts, count, surely_lucky
from verl_composition.errors import CompositionError
from verl_composition.formats import Format


class Curriculum:
    """Decides which Chain comes next, from the outcomes of earlier groups. Use it from one thread.

    `settings` holds keys of `CurriculumSettings`. `fits(messages)` says whether a prompt is short enough; one that is
    not is never cut, but drawn again. `sources` names a Seed's source by its id, where that is not its `data_source`.
    """

    def __init__(
        self,
        bank: Bank,
        settings: Mapping[str, Any] | CurriculumSettings | None = None,
        fits: Fits | None = None,
        sources: Mapping[str, str] | None = None,
    ) -> None:
        if not isinstance(settings, CurriculumSettings):
            settings = CurriculumSettings.from_mapping({} if settings is None else settings)
        self.settings = settings
        self._fits = fits
        self.composer = Composer(
            bank.style,
            settings.sites,
            settings.answer,
            settings.shape,
            settings.relations,
            load_wording(settings.wording),
            settings.partial_credit,
        )
        self._roles = Roles(bank, self.composer, settings, sources or {})
        self.sources = tuple(dict.fromkeys(self._roles.source_of.values()))
        """The names that `draw` takes."""
        self._stage_depths = settings.depths if settings.mode == "stages" else settings.depths[:1]
        self._depths_checked = False
        self._plain_owed: float
        self._fingerprint = fingerprint(settings, self._roles)
        self._reset()

    def draw(self, source: str | None = None) -> Chain:
        """The next Chain, with a tail of any source or of the one named. None has to be observed before the next."""
        if source is not None and source not in self.sources:
            raise CompositionError(f"No tail has the source {source!r}. Choose among: {', '.join(self.sources)}.")
        if len(self.sources) == 1:
            source = None
        if not self._depths_checked:
            self._check_depths()
        owed = self._plain_owed + self.settings.plain_share
        chain = self._next(source, plain=owed > 1e-9)
        # Plain prompts beyond the floor excuse only a few later ones.
        self._plain_owed = max(owed - (chain.depth == 1), -tuned.PLAIN_CREDIT * (1 - self.settings.plain_share))
        return chain

    def observe(
        self,
        key: str,
        correct: int,
        total: int,
        cut_off: int = 0,
        tokens: int = 0,
        timeouts: int = 0,
        parts: Sequence[PartCounts] | None = None,
        lucky: int | None = None,
    ) -> None:
        """Report one group, whether or not it is trained on, in any order.

        `total` counts the rollouts that ran, so not those that failed. Of the ones that are not `correct`, `cut_off`
        reached the length limit and the grader gave up on `timeouts`. `tokens` is summed over the group's responses.
        `parts` holds a verdict for each problem, and `lucky` counts the rollouts with a right tail after a wrong step.
        """
        drawn = Key.load(key)
        correct, total = count("correct", correct), count("total", total)
        if correct > total:
            raise CompositionError(f"observe: correct ({correct}) exceeds total ({total}). Both count rollouts.")
        cut_off = min(count("cut_off", cut_off), total - correct)
        timeouts = min(count("timeouts", timeouts), total - correct - cut_off)
        tokens = count("tokens", tokens)
        parts = [] if parts is None else checked_parts(parts, len(drawn.seed_ids), total)
        if lucky is not None:
            lucky = min(count("lucky", lucky), total)
        elif parts and self.settings.answer == "tail":
            lucky = surely_lucky(parts, correct, total)
        if not total:
            return
        self._tally.add(len(drawn.seed_ids), correct, total, cut_off, tokens, timeouts, parts, lucky)
        alone = len(drawn.seed_ids) == 1
        retried = alone and self._roles.place.get(drawn.seed_ids[0]) in self._suspects.barred
        own = [{"tried": total - cut_off - timeouts, "right": correct, "answers": {}}] if alone else []
        self._suspects.observe(drawn.seed_ids, parts or own)
        if self._adaptive:
            self._adaptive.observe(drawn, correct, total, cut_off, timeouts, tokens, parts)
        elif not retried and not drawn.uniform:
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
        metrics["suspect_seeds"] = metrics["ambiguous_seeds"] = self._suspects.end_step()
        if self._adaptive:
            metrics |= self._adaptive.end_step()
        elif self.settings.mode == "stages":
            metrics["stage"] = self._schedule.stage + 1.0
        self._schedule.end_step()
        return metrics

    def seeds(self) -> list[SeedRow]:
        """What has been learnt of each Seed, suspects first: `id`, `groups`, `pass_rate`, `suspect` and more."""
        return list_seeds(self.state_dict(), self._roles.seeds)

    def set_step(self, step: int) -> None:
        """Say that `step` steps have ended, when training goes on from a checkpoint that has no Curriculum."""
        self._schedule.set_step(step)

    def advance(self, reason: str = "the trainer asked for it") -> bool:
        """Begin the next stage now. False if there is none."""
        return self._schedule.advance(reason)

    def state_dict(self) -> State:
        """Plain data that JSON can hold, with Seeds known by id. It may be taken at any moment."""
        return {
            "version": Format.CURRICULUM.version if self._adaptive else 1,
            "fingerprint": self._fingerprint,
            "rng": list(self._assembler.rng.getstate()[1]),
            "counts": dict(self._assembler.counts),
            "plain_owed": self._plain_owed,
            "turns": self._laps.state_dict(),
            "schedule": self._schedule.state_dict(),
            "tally": self._tally.state_dict(),
            "ledger": self._suspects.state_dict(),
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

    def _next(self, source: str | None, plain: bool) -> Chain:
        stage = self._schedule.stage
        for suspect in self._suspects.retries(source):
            if chain := self._assembler.ending_in(suspect, 1):
                return chain.with_key(Key(chain.seed_ids, stage).dump())
        if self._adaptive:
            return self._adaptive.draw(source, plain)
        depth = self._stage_depths[stage]
        chain = self._assembler.draw_uniformly(self._laps, 1 if plain else depth, source)
        return chain.with_key(Key(chain.seed_ids, stage, uniform=plain and depth > 1).dump())

    def _reset(self) -> None:
        settings, roles = self.settings, self._roles
        self._suspects = Suspects(roles, bars=settings.suspects == "bar", asks=settings.mode == "adaptive")
        rng = random.Random(settings.seed)
        self._assembler = LiveAssembler(roles, self.composer, self._fits, rng, self._suspects.barred)
        self._schedule = StageSchedule(settings, len(self._stage_depths))
        self._tally = GroupTally(settings.depths)
        self._laps = Laps(roles, settings.seed)
        self._plain_owed = 0.0
        self._adaptive = None
        if settings.mode == "adaptive":
            self._adaptive = Adaptive(self._assembler, settings, self._laps)

    def _load(self, state: State) -> None:
        self._assembler.rng.setstate((random.Random.VERSION, tuple(state["rng"]), None))
        self._assembler.counts = Counter(state["counts"])
        self._plain_owed = float(state.get("plain_owed", 0))
        self._laps.load_state_dict(state["turns"])
        self._schedule.load_state_dict(state["schedule"])
        self._tally.load_state_dict(state["tally"])
        if "ledger" in state:
            self._suspects.load_state_dict(state["ledger"])
        if self._adaptive and state["adaptive"]:
            same_run = is_same_run(state["fingerprint"], self.settings, self._roles)
            self._adaptive.load_state_dict(state["adaptive"], same_run)

    def _check_depths(self) -> None:
        """Fail now, and not days later, if some stage can yield no Chain. The trial leaves no trace in the state."""
        for depth in self._stage_depths:
            trial = LiveAssembler(self._roles, self.composer, self._fits, random.Random(0))
            trial.draw_uniformly(Laps(self._roles, 0), depth)
        self._depths_checked = True
