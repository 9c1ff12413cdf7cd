"""The Curriculum: draw a chain, observe its group, end the step."""

import json
import logging
from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from typing import Any

from verl_composition.analysis.bank import Bank
from verl_composition.chains.composer import Composer
from verl_composition.chains.seed_options import guesser_of
from verl_composition.chains.types import Chain, Messages, Seed
from verl_composition.chains.variants import can_be_relabelled
from verl_composition.chains.wording import load_wording
from verl_composition.curriculum import constants as tuned
from verl_composition.curriculum.assembler import ChainAssembler, Fits
from verl_composition.curriculum.key import ChainKey, keyed
from verl_composition.curriculum.listing import SeedRow, list_seeds
from verl_composition.curriculum.matching import SeedMatch, Tables, fitted_to_bank, label_checksums
from verl_composition.curriculum.metrics import GroupTally
from verl_composition.curriculum.outcome import GroupOutcome, PartCounts
from verl_composition.curriculum.policies.adaptive.policy import AdaptivePolicy
from verl_composition.curriculum.policies.registry import policy_class
from verl_composition.curriculum.policies.stages import StageSchedule
from verl_composition.curriculum.pools import SeedPools
from verl_composition.curriculum.settings import CurriculumSettings
from verl_composition.curriculum.state import State, reading
from verl_composition.curriculum.suspects import Suspects
from verl_composition.errors import CompositionError
from verl_composition.formats import Format

logger = logging.getLogger(__name__)


class Curriculum:
    """Serves the chains that a SelectionPolicy chooses, and tells it how their groups turned out. Use one thread.

    `settings` holds keys of `CurriculumSettings`. `fits(messages)` says whether a prompt is short enough; one that is
    too long is drawn again. `sources` names a seed's source by its id, where that is not its `data_source`.
    `group_size` is the number of rollouts for each prompt. Without it, that is learnt from the outcomes.
    `may_change_tail(seed)` says whether a tail that keeps its own format may get a fresh number. By default none may.
    """

    def __init__(
        self,
        bank: Bank,
        settings: Mapping[str, Any] | CurriculumSettings | None = None,
        fits: Fits | None = None,
        sources: Mapping[str, str] | None = None,
        group_size: int | None = None,
        may_change_tail: Callable[[Seed], bool] | None = None,
    ) -> None:
        if not isinstance(settings, CurriculumSettings):
            settings = CurriculumSettings.from_mapping({} if settings is None else settings)
        if group_size is not None and not (isinstance(group_size, int) and group_size > 0):
            raise CompositionError(f"group_size must be a whole number of 1 or more, got {group_size!r}.")
        self.settings, self._fits, self._given_group_size = settings, fits, group_size
        self._policy_class = policy_class(settings)
        self.composer = Composer(
            bank.style,
            settings.sites,
            settings.answer,
            settings.shape,
            settings.relations,
            load_wording(settings.wording),
            settings.partial_credit,
            settings.numbers,
            lambda id_, name: self._suspects.bars_variant(id_, name),
            may_change_tail,
            guesser_of(bank, settings.numbers),
        )
        self._pools = SeedPools(bank, self.composer, settings, sources or {})
        self.sources = tuple(dict.fromkeys(self._pools.source_of.values()))
        """The names that `draw` takes."""
        self._depths_checked = False
        self.match: SeedMatch | None = None
        """How the seeds of the state that was last loaded compare with the bank."""
        self._absent: Tables = {}
        self._plain_owed: dict[str, float]
        self._largest_group: int
        self._reset()

    def draw(self, source: str | None = None) -> Chain:
        """The next chain, with a tail of any source or of the one named. Earlier chains need not be observed yet."""
        if source is not None and source not in self.sources:
            raise CompositionError(f"No tail has the source {source!r}. Choose among: {', '.join(self.sources)}.")
        if len(self.sources) == 1:
            source = None
        if not self._depths_checked:
            # Fail now, and not days later, if some stage can yield no chain.
            for depth in self.settings.required_depths:
                self._trial_assembler(self._fits).draw_uniformly(depth)
            self._depths_checked = True
        owed = self._plain_owed.get(source or "", 0) + self.settings.plain_share
        chain = self._retried_suspect(source) or self._chosen_chain(source, plain=owed > 1e-9)
        # Plain prompts beyond `plain_share` count towards later draws, but only a few of them do.
        credit = tuned.PLAIN_CREDIT * (1 - self.settings.plain_share)
        self._plain_owed[source or ""] = max(owed - (chain.depth == 1), -credit)
        if self.settings.numbers == "fresh":
            self._assembler.count_numbers(chain)
        return chain

    def observe(
        self,
        key: str,
        correct: GroupOutcome | int,
        total: int | None = None,
        cut_off: int = 0,
        tokens: int = 0,
        timeouts: int = 0,
        parts: Sequence[PartCounts] | None = None,
        lucky: int | None = None,
    ) -> None:
        """Report one group, whether or not it is trained on, in any order. Give a GroupOutcome, or its counts."""
        drawn = ChainKey.load(key)
        if isinstance(correct, GroupOutcome):
            outcome = correct
        else:
            outcome = GroupOutcome(correct, total, cut_off, tokens, timeouts, parts, lucky)  # type: ignore[arg-type]
        outcome = outcome.checked(drawn.depth, infer_lucky=self.settings.answer == "tail")
        if outcome.total:
            self._largest_group = max(self._largest_group, outcome.total)
            self.tally.add(outcome, drawn.depth)
            self._suspects.observe(drawn, outcome)
            self.policy.observe(drawn, outcome)

    def end_step(self, kept: int | None = None) -> dict[str, float]:
        """Call once for each update of the model. Returns the step's metrics.

        `kept` is the number of groups that were trained on, if those are not just the mixed ones.
        """
        metrics = self.tally.end_step(kept) | self._assembler.end_step()
        metrics["suspect_seeds"] = self._suspects.end_step()
        if self.settings.numbers == "fresh":
            metrics["suspect_variants"] = float(len(self._suspects.variants))
        metrics |= self.policy.end_step() or {}
        self._schedule.end_step()
        # Failed rollouts make a group smaller, so the step's largest group shows the real size.
        self.policy.group_size = self._given_group_size or self._largest_group or self.policy.group_size
        self._largest_group = 0
        return metrics

    @property
    def phase(self) -> str:
        """A name that changes whenever the prompts change abruptly, as they do when a stage begins."""
        return self.policy.phase

    def trial_prompts(self, count: int, depths: Sequence[int] = ()) -> dict[int, list[Messages]]:
        """Random prompts, however long, of `depths` or else of those that must fit. Later draws are not affected."""
        assemblers = {depth: self._trial_assembler(None) for depth in sorted(depths or self.settings.required_depths)}
        return {depth: [one.draw_uniformly(depth).messages for _ in range(count)] for depth, one in assemblers.items()}

    def seeds(self) -> list[SeedRow]:
        """What has been learnt about each seed, suspects first: `id`, `groups`, `pass_rate`, `suspect` and more."""
        return list_seeds(self.state_dict(), self._pools.seeds)

    def set_step(self, step: int) -> None:
        """Say that `step` steps have ended, when training goes on from a checkpoint that has no curriculum."""
        self._schedule.set_step(step)

    def advance(self, reason: str = "the trainer asked for it") -> bool:
        """Begin the next stage now. Returns False if there is none."""
        return self._schedule.advance(reason)

    def state_dict(self) -> State:
        """Plain data that JSON can hold, with seeds known by their ids. It may be taken at any moment."""
        state = {
            "version": Format.CURRICULUM.version,
            "fingerprint": "",  # This version of the format has the key, but nothing depends on its value.
            "plain_owed": dict(self._plain_owed),
            "group_size": [self.policy.group_size, self._largest_group],
            "schedule": self._schedule.state_dict(),
            "tally": self.tally.state_dict(),
            "ledger": self._suspects.state_dict(),
            "adaptive": None,
            **self._assembler.state_dict(),
            **self._policy_state(),
        }
        return state | {"labels": label_checksums(state, self._pools), "absent": deepcopy(self._absent)}

    def load_state_dict(self, state: State) -> None:
        """Go on exactly where `state` was taken. With another bank or other settings, keep all that still applies."""
        before = dict(vars(self))
        try:
            with reading(state, Format.CURRICULUM, "the curriculum"):
                self._reset()
                self._load(state)
        except CompositionError:
            vars(self).update(before)
            raise
        if self.match and (self.match.absent or self.match.relabelled):
            logger.warning("The curriculum's saved state is of another bank. %s", self.match)

    def _retried_suspect(self, source: str | None) -> Chain | None:
        for seed in self._suspects.retries(source):
            if self._may_be_tail(seed) and (chain := self._assembler.as_it_is(seed)):
                return keyed(chain, self._schedule.stage)
        return None

    def _may_be_tail(self, seed: Seed) -> bool:
        """A variant that came into doubt as an earlier problem may be one that its row's own scorer cannot grade."""
        if not seed.variant:
            return True
        may_change = self.composer.may_change_tail
        is_gradable = not seed.format or bool(may_change and may_change(seed.original) and can_be_relabelled(seed))
        return self.settings.numbers == "fresh" and is_gradable

    def _chosen_chain(self, source: str | None, plain: bool) -> Chain:
        chain = self.policy.draw_plain(source) if plain else self.policy.draw(source)
        if not isinstance(chain, Chain):
            raise CompositionError(f"{self.settings.policy_name}.draw must return a Chain, got {chain!r:.200}.")
        if source is not None and self._pools.source_of.get(self._pools.index_of[chain.tail.id]) != source:
            raise CompositionError(f"{self.settings.policy_name}.draw must return a tail of the source {source!r}.")
        return chain if chain.key else keyed(chain)

    def _trial_assembler(self, fits: Fits | None) -> ChainAssembler:
        return ChainAssembler(self._pools, self.composer, fits, self.settings.seed)

    def _reset(self) -> None:
        settings = self.settings
        self._suspects = Suspects(self._pools, settings.suspects == "bar", self._policy_class._checks_doubts)
        self._assembler = ChainAssembler(self._pools, self.composer, self._fits, settings.seed, self._suspects)
        self._schedule = StageSchedule(settings, len(settings.required_depths))
        self.tally = GroupTally(settings.depths)
        """A trainer adds to it the groups of rows that the curriculum did not draw."""
        self._plain_owed, self._largest_group = {}, 0
        group_size = self._given_group_size or tuned.GROUP
        self.policy = self._policy_class(settings, self._assembler, self._schedule, group_size)

    def _load(self, state: State) -> None:
        state, absent, self.match = fitted_to_bank(state, self._pools)
        self._absent = deepcopy(absent)
        owed = state.get("plain_owed", 0)  # Before version 4, it is one number for all sources.
        self._plain_owed = {name: float(one) for name, one in (owed if isinstance(owed, dict) else {"": owed}).items()}
        group_size, self._largest_group = map(int, state.get("group_size", (tuned.GROUP, 0)))
        self.policy.group_size = self._given_group_size or group_size
        self._assembler.load_state_dict(state)
        self._schedule.load_state_dict(state["schedule"])
        self.tally.load_state_dict(state["tally"])
        if "ledger" in state:
            self._suspects.load_state_dict(state["ledger"])
        if state.get("adaptive") and isinstance(self.policy, AdaptivePolicy):
            self.policy.load_state_dict(state["adaptive"])
        saved, name = state.get("policy"), type(self.policy).__name__
        if saved and saved["name"] == name:
            self.policy.load_state_dict(json.loads(json.dumps(saved["state"])))
        elif saved:
            logger.warning("The saved state is that of the policy %s, so %s starts afresh.", saved["name"], name)

    def _policy_state(self) -> State:
        """A user's policy is stored with its name, so that one class is never given the state of another."""
        if isinstance(self.policy, AdaptivePolicy):
            return {"adaptive": self.policy.state_dict()}
        try:
            # The copy also keeps a saved state from changing as training goes on.
            state = json.loads(json.dumps(self.policy.state_dict()))
        except (TypeError, ValueError) as error:
            name = self.settings.policy_name
            raise CompositionError(f"{name}.state_dict must return data that JSON can hold: {error}.") from error
        return {"policy": {"name": type(self.policy).__name__, "state": state}} if state else {}
