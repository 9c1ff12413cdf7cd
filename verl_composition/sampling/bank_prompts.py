"""Chains that the Curriculum assembles at the moment they are submitted, among the rows that cannot be composed."""

from collections.abc import Mapping
from typing import Any

from verl_composition.analysis.bank import Bank
from verl_composition.chains.rows import Row
from verl_composition.curriculum import Curriculum, CurriculumSettings
from verl_composition.sampling.lengths import PROBES, LengthLimit
from verl_composition.sampling.outcomes import GroupOutcome
from verl_composition.sampling.prompts import DrawnPrompts, details
from verl_composition.sampling.rests import Rests
from verl_composition.sampling.source_mix import SourceMix
from verl_composition.sampling.source_rows import JoinedRows, SourceLaps, chain_row

_CHAIN_KEY, _ROW_KEY = "curriculum_key", "composition_row"


class BankPrompts(DrawnPrompts):
    """`sources` names the source of each Seed, and `chains` says how many rows each source's Seeds stand for."""

    kind = "bank"

    def __init__(
        self,
        bank: Bank,
        sources: Mapping[str, str],
        chains: Mapping[str, int],
        whole: JoinedRows,
        limit: LengthLimit,
        shares: SourceMix,
        settings: CurriculumSettings,
    ) -> None:
        super().__init__(limit, shares)
        self._style, self._settings, self._staged = bank.style, settings, settings.mode == "stages"
        self._stages = self._curriculum = Curriculum(bank, settings, limit.fits, sources) if len(bank) else None
        served = {source: chains[source] for source in self._curriculum.sources} if self._curriculum else {}
        self._laps = SourceLaps(whole, [settings.seed], chains=served)
        self._length, self._has_whole = len(whole) + sum(chains.values()), bool(len(whole))
        self._rests = Rests(1 if self._staged else settings.revisit_laps, limit.prompt_key)
        self._chains_drawn = 0
        shares.weigh(self._laps.rows)
        if self._curriculum:
            self._advise()
            self._check_lengths(bank)

    def __len__(self) -> int:
        return self._length

    def drew(self, extra_info: Mapping[str, Any]) -> bool:
        return _ROW_KEY in extra_info or _CHAIN_KEY in extra_info

    def observe(self, outcome: GroupOutcome) -> None:
        super().observe(outcome)
        info = outcome.extra_info
        if _ROW_KEY in info:
            self._rests.observe(info[_ROW_KEY], 0 < outcome.correct < outcome.total or outcome.partly_paid)
        elif self._curriculum:
            self._curriculum.observe(info[_CHAIN_KEY], outcome.correct, outcome.total, **details(outcome))

    def end_step(self, kept: int) -> dict[str, float]:
        of_chains = self._curriculum.end_step(kept) if self._curriculum else {}
        share = of_chains.get("redrawn", 0)
        too_long = self._chains_drawn * share / (1 - share)
        self._drawn, self._redrawn, self._chains_drawn = self._drawn + too_long, self._redrawn + too_long, 0
        of_all = super().end_step(kept)
        return of_chains | of_all if self._has_whole else of_chains

    def state_dict(self) -> dict[str, Any]:
        state = self._curriculum.state_dict() if self._curriculum else {}
        return state | {"whole": {"laps": self._laps.state_dict(), "rests": self._rests.state_dict()}}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        of_chains = dict(state)
        if whole := of_chains.pop("whole", None):
            self._laps.load_state_dict(whole["laps"])
            self._rests.load_state_dict(whole["rests"])
        if self._curriculum and of_chains:
            self._curriculum.load_state_dict(of_chains)

    def _fitting(self, source: str, index: int, attempt: int) -> Row | None:
        while row := self._laps.next(source):
            if not self._rests.sits_out(id_ := self._rests.id_of(row)):
                return self._if_fits(row | {"extra_info": {**(row.get("extra_info") or {}), _ROW_KEY: id_}})
        assert self._curriculum
        chain = self._curriculum.draw(source)
        self._chains_drawn += 1
        self.phase = self._curriculum.phase
        row = chain_row(chain, self._style, self._limit.prompt_key, index)
        row["extra_info"][_CHAIN_KEY] = chain.key
        return row

    def _advise(self) -> None:
        if self._staged:
            self.harder = "Use deeper stages (composition.stage_depths), or switch sooner (composition.stage_steps)"
            self.easier = "Use shallower stages (composition.stage_depths), switch later, or use easier seeds"
        else:
            self.harder = "Raise composition.max_depth or composition.min_depth, or add harder seeds"
            self.easier = "Lower composition.min_depth, or use easier seeds or a stronger model"

    def _check_lengths(self, bank: Bank) -> None:
        assert self._curriculum
        for depth, prompts in self._curriculum.trial_prompts(PROBES).items():
            self._limit.check_prompts(f"chains of depth {depth}", prompts)
