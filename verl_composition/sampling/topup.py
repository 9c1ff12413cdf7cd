"""How many prompts to submit, and when, so that a step ends with a full batch of kept groups and few to spare.

A group takes as long as its longest response, so a late top-up costs a whole generation. It is better to submit
enough at once, from the yield of earlier steps, and to correct that only when the batch is about to fall short.

The groups that finish first are mostly the short, easy ones, and their yield says little about the rest. So the
yield is learnt by finishing rank: what share of the first twentieth of a wave is kept, of the second, and so on.
"""

import math
from bisect import bisect_left
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from statistics import NormalDist
from typing import Any

_RANKS = 20
# A top-up is as large as two limits allow. One is the expected surplus, as a share of the batch: less for a
# correction, which can only ever add. The other is the margin over the batch, in standard deviations.
_SURPLUS, _CORRECTION_SURPLUS, _MARGIN = 0.07, 0.03, 2.0
# The weight that the earlier steps keep at the end of a step.
_MEMORY = 0.75
# In standard deviations: how far short the batch must look for a second top-up, and how far a step must stray from
# the earlier ones before it counts as a change.
_PATIENCE, _SURPRISE = 1.0, 2.0
# How much each running group resists such a change.
_INERTIA = 0.2
_NORMAL = NormalDist()


@dataclass
class _Wave:
    """Groups that were submitted together."""

    size: int = 0
    finished: int = 0

    @property
    def rank(self) -> int:
        """The rank of the next group to finish."""
        return int(_RANKS * (self.finished + 0.5) / self.size)


class TopUp:
    """Call `submitted` and `finished` as groups come and go, `wanted` at any time, and `end_step` after each step."""

    def __init__(self) -> None:
        self.forget()
        self._begin_step()

    def _begin_step(self) -> None:
        self._waves: list[_Wave] = []
        self._open: _Wave | None = None
        self._running: dict[Hashable, _Wave] = {}
        self._counts = [[0, 0] for _ in range(_RANKS)]
        self._done = self._kept = 0
        self._foreseen = 0.0

    def forget(self) -> None:
        """Drop what earlier steps showed, because the prompts are about to change."""
        self._history = [[0.0, 0.0] for _ in range(_RANKS)]  # groups dropped and kept, by rank
        self._yields: list[float] = []

    def submitted(self, groups: Iterable[Hashable]) -> None:
        for group in groups:
            if self._open is None:
                self._open = _Wave()
                self._waves.append(self._open)
            self._open.size += 1
            self._running[group] = self._open

    def finished(self, group: Hashable, kept: bool) -> None:
        wave = self._running.pop(group)
        self._counts[wave.rank][kept] += 1
        if self._yields:
            self._foreseen += self._yields[wave.rank]
        self._done += 1
        self._kept += kept
        wave.finished += 1
        self._open = None

    def wanted(self, batch_size: int) -> int:
        """How many more prompts to submit now."""
        missing = batch_size - self._kept
        if missing <= 0:
            return 0
        mean = variance = 0.0
        for wave in self._waves:
            if running := wave.size - wave.finished:
                chance = self._yield_after(wave.finished / wave.size)
                mean += running * chance
                variance += running * chance * (1 - chance)
        if self._done and mean + _PATIENCE * math.sqrt(variance) >= missing:
            # What is running may well do, and a top-up would have to be waited for.
            return 0
        fresh = self._yield_after(0)
        allowed = batch_size * (_CORRECTION_SURPLUS if self._done else _SURPLUS)

        def too_many(count: int) -> bool:
            spare = mean + count * fresh - missing
            spread = math.sqrt(variance + count * fresh * (1 - fresh)) or 1e-9
            surplus = spare * _NORMAL.cdf(spare / spread) + spread * _NORMAL.pdf(spare / spread)
            return spare > _MARGIN * spread or surplus > allowed

        # A run of drops must not be taken for a yield of nothing, so a correction at most triples what was submitted.
        most = 2 * (self._done + len(self._running)) if self._done else math.ceil(2 * batch_size / fresh)
        count = bisect_left(range(most + 1), True, key=too_many) - 1
        return max(count, missing - len(self._running), 0)

    def end_step(self) -> None:
        decay = _MEMORY
        # A change of level that chance cannot explain makes the earlier steps worthless.
        if self._yields and abs(self._surprise()) > math.sqrt(self._done) / 2:
            decay /= 10
        for old, new in zip(self._history, self._counts, strict=True):
            old[:] = [decay * before + now for before, now in zip(old, new, strict=True)]
        self._estimate()
        self._begin_step()

    def state_dict(self) -> dict[str, Any]:
        return {"history": [list(counts) for counts in self._history]}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._history = [list(counts) for counts in state["history"]]
        self._estimate()

    def _estimate(self) -> None:
        dropped, kept = (sum(column) for column in zip(*self._history, strict=True))
        overall = (kept + 0.5) / (dropped + kept + 0.5)
        self._yields = [(k + overall) / (d + k + 1) for d, k in self._history] if dropped + kept else []

    def _yield_after(self, share: float) -> float:
        """The chance that a group is kept, given that `share` of its wave has finished before it."""
        if not self._yields:
            # The highest yield that this step could still turn out to have: it never overshoots by much.
            return (self._kept + len(self._running) + 1) / (self._done + len(self._running) + 1)
        rank, passed = divmod(share * _RANKS, 1)
        later = self._yields[int(rank) :]
        usual = (sum(later) - passed * later[0]) / (len(later) - passed)
        # A surprise moves the odds by its share of what was foreseen. The groups still running lend some inertia, or
        # the first few that were foreseen to be kept would speak for all.
        surprise, inertia = self._surprise(), 1 + _INERTIA * len(self._running)
        keep = usual * (1 + surprise / (self._foreseen + inertia))
        drop = (1 - usual) * (1 - surprise / (self._done - self._foreseen + inertia))
        return keep / (keep + drop)

    def _surprise(self) -> float:
        """How many more groups this step has kept than earlier steps foretold, beyond what chance explains."""
        gap = self._kept - self._foreseen
        chance = _SURPRISE * math.sqrt(1 + min(self._foreseen, self._done - self._foreseen))
        return math.copysign(max(0.0, abs(gap) - chance), gap)
