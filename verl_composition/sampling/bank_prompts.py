"""Chains that the Curriculum composes as they are submitted, mixed with the rows that cannot be composed."""

from collections.abc import Mapping
from hashlib import blake2b
from operator import methodcaller
from typing import Any

import orjson

from verl_composition.chains.rows import Row
from verl_composition.curriculum.curriculum import Curriculum
from verl_composition.curriculum.outcome import GroupOutcome
from verl_composition.curriculum.settings import CurriculumSettings
from verl_composition.errors import CompositionError
from verl_composition.sampling.journal import Journal
from verl_composition.sampling.lengths import PROBES, LengthLimit
from verl_composition.sampling.prompts import DrawnPrompts, depth_of
from verl_composition.sampling.source_mix import SourceMix
from verl_composition.sampling.source_rows import JoinedRows, SourceLaps, chain_row, with_extra_info

# A row's `extra_info` has the first key if it is a chain, and the second if it is used as it is.
_CHAIN_KEY, _ROW_KEY = "curriculum_key", "composition_row"


class BankPrompts(DrawnPrompts):
    """`chains` says how many of each source's rows became seeds, and `as_is` holds the other rows.

    `curriculum` is None if no row became a seed.
    """

    kind = "bank"

    def __init__(
        self,
        curriculum: Curriculum | None,
        chains: Mapping[str, int],
        as_is: JoinedRows,
        limit: LengthLimit,
        mix: SourceMix,
        settings: CurriculumSettings,
    ) -> None:
        super().__init__(len(as_is) + sum(chains.values()), limit, mix)
        self.curriculum, self._settings = curriculum, settings
        self._journal = Journal(curriculum, sum(chains.values())) if curriculum else None
        self._unused_state: dict[str, Any] = {}  # a checkpoint's curriculum, kept while this run has none
        served = {source: chains[source] for source in curriculum.sources} if curriculum else {}
        self._laps = SourceLaps(as_is, limit.prompt_key, [settings.seed], chains=served)
        self._backoff = RowBackoff(settings.revisit_laps if settings.policy_name == "adaptive" else 1)
        self._chains_drawn = 0
        mix.set_sources(self._laps.rows)
        if curriculum:
            self.advice_if_too_easy, self.advice_if_too_hard = curriculum.policy.harder, curriculum.policy.easier
            for depth, prompts in curriculum.trial_prompts(PROBES).items():
                limit.check_prompts(f"chains of depth {depth}", prompts)

    @property
    def phase(self) -> str:
        return self.curriculum.phase if self.curriculum else ""

    def drew(self, extra_info: Mapping[str, Any]) -> bool:
        return _ROW_KEY in extra_info or _CHAIN_KEY in extra_info

    def observe(self, extra_info: Mapping[str, Any], outcome: GroupOutcome) -> None:
        if _ROW_KEY in extra_info:
            # A group of one is never mixed, so it says nothing about whether the row is useful.
            self._backoff.observe(extra_info[_ROW_KEY], outcome.mixed or outcome.partly_paid or outcome.total == 1)
        if not self._journal:
            super().observe(extra_info, outcome)
        elif _ROW_KEY in extra_info:
            depth = depth_of(extra_info)
            self._journal.apply(lambda curriculum: curriculum.tally.add(outcome, depth))
        elif key := extra_info.get(_CHAIN_KEY):
            self._journal.apply(methodcaller("observe", key, outcome))
        else:
            raise CompositionError("The curriculum cannot learn: your dataset class must keep the rows' extra_info.")

    def end_step(self, kept: int) -> dict[str, float]:
        if not self._journal:
            return super().end_step(kept)
        metrics = self._journal.apply(methodcaller("end_step", kept))
        # The Curriculum redraws over-long chains by itself. Count those together with the over-long rows.
        share = metrics.get("redrawn", 0)
        too_long = self._chains_drawn * share / (1 - share)
        self._drawn, self._redrawn, self._chains_drawn = self._drawn + too_long, self._redrawn + too_long, 0
        return metrics | self._redrawn_metric()

    def set_step(self, steps_done: int) -> None:
        if self._journal:
            self._journal.apply(methodcaller("set_step", steps_done))

    def advance_stage(self, reason: str) -> bool:
        if not self._journal or self._settings.stage_steps:
            return False
        return self._journal.apply(methodcaller("advance", reason))

    def state_dict(self) -> dict[str, Any]:
        return (self._journal.state_dict() if self._journal else self._unused_state) | self._rows_state()

    def mark(self) -> dict[str, Any]:
        return {"mark": self._journal.mark()} | self._rows_state() if self._journal else self.state_dict()

    def load_state_dict(self, state: dict[str, Any]) -> None:
        curriculum_state = dict(state)
        if as_is := curriculum_state.pop("whole", None):
            self._laps.load_state_dict(as_is)
            self._backoff.load_state_dict(as_is["rests"])
        if not self._journal:
            self._unused_state = curriculum_state
        elif curriculum_state:
            self._journal.load(curriculum_state.get("mark", curriculum_state))

    def _rows_state(self) -> dict[str, Any]:
        return {"whole": {**self._laps.state_dict(), "rests": self._backoff.state_dict()}}

    def _draw(self, source: str, index: int, attempt: int) -> Row | None:
        while row := self._laps.next(source):
            id_ = _row_id(row, self._limit.prompt_key)
            if not self._backoff.skips(id_):
                return self._if_fits(with_extra_info(row, _ROW_KEY, id_))
        assert self.curriculum and self._journal  # Without them, a lap has no turns for chains.
        chain = self._journal.apply(methodcaller("draw", source))
        self._chains_drawn += 1
        row = chain_row(chain, self.curriculum.composer.style, self._limit.prompt_key, index)
        return with_extra_info(row, _CHAIN_KEY, chain.key)


class RowBackoff:
    """Serves an uncomposed row less often while its groups are all right or all wrong.

    The row comes in every second lap, then in every fourth, and so on up to `max_period`. One useful group resets that.
    """

    def __init__(self, max_period: int) -> None:
        self._max_period = max_period
        self._rows: dict[str, tuple[int, int]] = {}  # each row's period in laps, and the laps that it must still skip

    def skips(self, id_: str) -> bool:
        """Whether the row skips this lap. Call it once, when it is the row's turn."""
        period, left = self._rows.get(id_, (1, 0))
        if left:
            self._rows[id_] = period, left - 1
        return left > 0

    def observe(self, id_: str, was_useful: bool) -> None:
        period, _ = self._rows.pop(id_, (1, 0))
        period = 1 if was_useful else min(2 * period, self._max_period)
        if period > 1:
            self._rows[id_] = period, period - 1

    def state_dict(self) -> dict[str, Any]:
        return dict(self._rows)

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self._rows = {id_: (int(period), int(left)) for id_, (period, left) in state.items()}


def _row_id(row: Row, prompt_key: str) -> str:
    """A hash of the row's content, so that its state survives a change to the files."""
    # Rows with pictures may share their prompt and answer, so the index counts too.
    content = row[prompt_key], row.get("reward_model"), (row.get("extra_info") or {}).get("index")
    return blake2b(orjson.dumps(content, default=repr), digest_size=8).hexdigest()
