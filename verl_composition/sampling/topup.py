"""Decides how many extra prompts a step submits, so that it ends with a full batch of kept groups and few to spare.

A group takes as long as its longest response, so a late top-up costs a whole generation. It is better to submit
enough at once, going by the yield (the share of groups kept) of earlier steps, and to add more only when the batch is
about to fall short.

The groups that finish first are mostly the short, easy ones, and their yield says little about the rest. So the
yield is learnt by finishing rank: that of the first twentieth of a submission to finish, of the second, and so on.
"""

import math
from bisect import bisect_left
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from statistics import NormalDist
from typing import Any

# The number of finishing ranks that each have a yield of their own.
_RANKS = 20
# The expected surplus that a step's first top-up may cause, as a share of the batch.
_FIRST_SURPLUS = 0.07
# The same for its later top-ups. It is lower because a correction can only ever add to the surplus.
_LATER_SURPLUS = 0.03
# No top-up aims more than this many standard deviations above a full batch.
_MAX_MARGIN = 2.0
# A later top-up is made only when the batch is expected to fall short by this many standard deviations.
_MIN_SHORTFALL = 1.0
# The counts of earlier steps are multiplied by this after each step.
_DECAY = 0.75
# A step's yield counts as changed when it is this many standard deviations from that of the earlier steps.
_MIN_CHANGE = 2.0
# Each running group counts as this many finished ones that showed no change, so the first few do not decide for all.
_INERTIA = 0.2
_NORMAL = NormalDist()


@dataclass
class _Submission:
    """Groups that were submitted together, with none finishing in between."""

    size: int = 0
    finished: int = 0


class TopUp:
    """Call `submitted` and `finished` as groups come and go, `wanted` at any time, and `end_step` after each step."""

    def __init__(self) -> None:
        self.forget()
        self._begin_step()

    def _begin_step(self) -> None:
        self._submissions: list[_Submission] = []
        self._running: dict[Hashable, _Submission] = {}
        self._growing: _Submission | None = None
        self._counts = [[0, 0] for _ in range(_RANKS)]
        self._done = self._kept = 0
        self._predicted = 0.0  # how many of the finished groups the earlier steps' yield would have kept

    def forget(self) -> None:
        """Drop what earlier steps showed, because the prompts are about to change."""
        self._history = [[0.0, 0.0] for _ in range(_RANKS)]  # groups dropped and kept, by rank
        self._yields: list[float] = []

    def submitted(self, groups: Iterable[Hashable]) -> None:
        for group in groups:
            if self._growing is None:
                self._growing = _Submission()
                self._submissions.append(self._growing)
            self._growing.size += 1
            self._running[group] = self._growing

    def finished(self, group: Hashable, kept: bool) -> None:
        submission = self._running.pop(group)
        rank = int(_RANKS * (submission.finished + 0.5) / submission.size)
        self._counts[rank][kept] += 1
        if self._yields:
            self._predicted += self._yields[rank]
        self._done += 1
        self._kept += kept
        submission.finished += 1
        self._growing = None

    def wanted(self, batch_size: int) -> int:
        """How many more prompts to submit now."""
        missing = batch_size - self._kept
        if missing <= 0:
            return 0
        mean = variance = 0.0  # of the number of running groups that will be kept
        for submission in self._submissions:
            if running := submission.size - submission.finished:
                chance = self._yield_after(submission.finished / submission.size)
                mean += running * chance
                variance += running * chance * (1 - chance)
        if self._done and mean + _MIN_SHORTFALL * math.sqrt(variance) >= missing:
            # The running groups may well fill the batch, and the step would have to wait for a top-up.
            return 0
        new_yield = self._yield_after(0)
        allowed = batch_size * (_LATER_SURPLUS if self._done else _FIRST_SURPLUS)

        def too_many(count: int) -> bool:
            spare = mean + count * new_yield - missing
            spread = math.sqrt(variance + count * new_yield * (1 - new_yield)) or 1e-9
            surplus = spare * _NORMAL.cdf(spare / spread) + spread * _NORMAL.pdf(spare / spread)
            return spare > _MAX_MARGIN * spread or surplus > allowed

        # A streak of dropped groups looks like a yield of 0, so a correction at most triples what was submitted.
        most = 2 * (self._done + len(self._running)) if self._done else math.ceil(2 * batch_size / new_yield)
        count = bisect_left(range(most + 1), True, key=too_many) - 1
        return max(count, missing - len(self._running), 0)

    def end_step(self) -> None:
        decay = _DECAY
        # After a large change of yield, the earlier steps say almost nothing about the next.
        if self._yields and abs(self._change()) > math.sqrt(self._done) / 2:
            decay /= 10
        for old, new in zip(self._history, self._counts, strict=True):
            old[:] = [decay * before + now for before, now in zip(old, new, strict=True)]
        self._estimate_yields()
        self._begin_step()

    def state_dict(self) -> dict[str, Any]:
        return {"history": [list(counts) for counts in self._history]}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._history = [list(counts) for counts in state["history"]]
        self._estimate_yields()

    def _estimate_yields(self) -> None:
        dropped, kept = (sum(column) for column in zip(*self._history, strict=True))
        overall = (kept + 0.5) / (dropped + kept + 0.5)
        self._yields = [(k + overall) / (d + k + 1) for d, k in self._history] if dropped + kept else []

    def _yield_after(self, share: float) -> float:
        """The chance that a group is kept, given that `share` of its submission has finished before it."""
        if not self._yields:
            # With no history, assume the highest yield that this step could still have, to avoid a large surplus.
            return (self._kept + len(self._running) + 1) / (self._done + len(self._running) + 1)
        rank, passed = divmod(share * _RANKS, 1)
        later = self._yields[int(rank) :]
        usual = (sum(later) - passed * later[0]) / (len(later) - passed)
        # Scale the usual odds by how far this step's kept and dropped groups are from what was predicted.
        change, inertia = self._change(), 1 + _INERTIA * len(self._running)
        keep = usual * (1 + change / (self._predicted + inertia))
        drop = (1 - usual) * (1 - change / (self._done - self._predicted + inertia))
        return keep / (keep + drop)

    def _change(self) -> float:
        """How many more groups this step has kept than the earlier steps predicted, beyond what chance explains."""
        gap = self._kept - self._predicted
        chance = _MIN_CHANGE * math.sqrt(1 + min(self._predicted, self._done - self._predicted))
        return math.copysign(max(0.0, abs(gap) - chance), gap)
