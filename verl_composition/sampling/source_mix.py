"""Gives each source its share of the groups that are trained on, whatever the filter drops.

Prompts are drawn from the source that is furthest behind, counting its running groups at its measured yield. What a
source is short of in one step, by rounding or by chance, it is owed in the next.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

from verl_composition.errors import CompositionError
from verl_composition.sampling.diagnosis import say

# A source may try this many prompts for each group that is its due. With a yield too low for that to fill its share
# it may try fewer, down to the few that would show a recovery.
_EFFORT = 20
# A step is not prolonged for the sake of this share of the batch: the next one makes up for it.
_SLACK = 0.05
# Poor sources leave this many times the prompts that the best would need to fill the batch.
_RESERVE = 1.5
# The weight that earlier steps keep at the end of a step, and that of the kept group with which a yield begins.
_MEMORY, _PRIOR = 0.8, 0.25


def require_sources(given: Collection[str], known: Collection[str]) -> None:
    if unknown := [name for name in given if name not in known]:
        raise CompositionError(
            f"composition.weights names {unknown[0]!r}, which is no source of the training rows. "
            f"They are: {_listed(known)}."
        )


def weigh(given: Mapping[str, float], rows: Mapping[str, int]) -> dict[str, float]:
    """The share of each source of `rows`. Those that are not `given` divide what is left of 1 by their rows."""
    weights = {name: given[name] for name in rows if name in given}
    if others := {name: count for name, count in rows.items() if name not in given}:
        if (left := 1 - sum(weights.values())) < 1e-9:
            raise CompositionError(
                f"composition.weights leaves no share for {_listed(others)}. Give every source a weight (0 leaves one "
                "out), or give shares that add up to less than 1."
            )
        weights |= {name: left * count / sum(others.values()) for name, count in others.items()}
    if not (total := sum(weights.values())):
        raise CompositionError(f"composition.weights is 0 for all of {_listed(rows)}. Give one of them more.")
    return {name: weights[name] / total for name in sorted(weights) if weights[name]}


@dataclass
class _Record:
    """Of one source, over the steps. The counts of groups fade."""

    ended: float = 0.0
    kept: float = 0.0
    failed: float = 0.0
    owed: float = 0.0
    vanished: bool = False


class SourceMix:
    """A step trains on `size` groups, and may try `budget` prompts. `given` is `composition.weights`."""

    def __init__(self, given: Mapping[str, float], size: int, budget: int) -> None:
        self._given, self._batch, self._budget = given, size, budget
        self._weights: dict[str, float] = {}
        self._records: defaultdict[str, _Record] = defaultdict(_Record)
        self._begin_step()

    def weigh(self, rows: Mapping[str, int]) -> None:
        """Say which sources there are, and how many rows each has."""
        self._weights = weigh(self._given, rows)

    def restart(self, size: int) -> None:
        """The step goes on with other prompts and a new budget, and `size` groups are still to be found."""
        self._size = size
        self._drawn: Counter[str] = Counter()
        self._running: Counter[str] = Counter()
        self._kept: Counter[str] = Counter()

    def draw(self) -> str:
        """The source of the next prompt."""
        if names := self._open():
            name = min(names, key=lambda one: self._lead(one, self._expected(one) + self._yield(one) / 2))
        else:
            name = max(self._weights, key=lambda one: self._promise(one) / (self._drawn[one] + 1))
        self._drawn[name] += 1
        self._running[name] += 1
        return name

    def ended(self, name: str, kept: bool = False, pass_rate: float | None = None) -> None:
        """A group has ended. Without a `pass_rate`, it failed or its prompt was too long."""
        record, sums = self._records[name], self._sums[name]
        record.ended += 1
        record.kept += kept
        record.failed += pass_rate is None
        self._running[name] = max(self._running[name] - 1, 0)
        self._kept[name] += kept
        sums["prompts"] += 1
        sums["kept"] += kept
        sums["groups"] += pass_rate is not None
        sums["pass_rate"] += pass_rate or 0

    def hold(self, running: Counter[str], kept: Counter[str]) -> None:
        """Say what each source has, where groups outlive their step. `kept` includes the step's trained groups."""
        self._running, self._kept = running, kept

    def nothing_runs(self) -> None:
        """A group that left no rollout does not say where it came from, so it is written off here."""
        for name in list(self._running.elements()):
            self.ended(name)

    def excess(self) -> int:
        """How many kept groups would take the place of a source that may still fill it."""
        open_ = self._open()
        seats = self._seats({name: math.inf if name in open_ else self._kept[name] for name in self._weights})
        slack = int(_SLACK * self._size)
        return sum(max(self._kept[name] - seats[name] - slack, 0) for name in self._weights)

    def choose(self, kept: Mapping[str, str]) -> list[str]:
        """The groups to train on: the first of each source. `kept` has each group's source, in order."""
        seats, chosen = self._seats(self._kept), []
        for group, name in kept.items():
            if seats[name] > 0:
                seats[name] -= 1
                chosen.append(group)
        return chosen

    def end_step(self, trained: Mapping[str, int], ahead: int | None = None) -> dict[str, float]:
        """`trained` counts the batch's groups by source. Returns the step's metrics.

        With `ahead` groups in flight, the batch was taken as it came, and only the later draws can even it out.
        """
        seats, open_ = self._seats(self._kept) if ahead is None else Counter(trained), self._open()
        spent = [name for name in self._weights if name not in open_ and seats[name] < self._due(name)]
        self._settle(seats, [name for name in self._weights if name not in spent], self._batch + (ahead or 0))
        metrics: dict[str, float] = {}
        for name in sorted({*self._weights, *self._sums}):
            sums = self._sums[name]
            figures = {"weight": self._weights.get(name, 0), "share": trained.get(name, 0) / self._batch}
            figures |= {"prompts": sums["prompts"]}
            figures |= {"yield": sums["kept"] / sums["prompts"]} if sums["prompts"] else {}
            figures |= {"pass_rate": sums["pass_rate"] / sums["groups"]} if sums["groups"] else {}
            metrics |= {f"source/{name}/{figure}": value for figure, value in figures.items()}
            if name in self._weights and len(self._weights) > 1:
                self._watch(name, name in spent, figures)
        for record in self._records.values():
            record.ended *= _MEMORY
            record.kept *= _MEMORY
            record.failed *= _MEMORY
        self._begin_step()
        return metrics

    def state_dict(self) -> dict[str, Any]:
        records = {
            name: [record.ended, record.kept, record.failed, record.owed] for name, record in self._records.items()
        }
        return {"given": dict(self._given), "records": records}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Yields are kept by name. Debts are not those of other weights."""
        for name, (ended, kept, failed, owed) in state["records"].items():
            self._records[name] = _Record(ended, kept, failed, owed if state["given"] == self._given else 0.0)

    def _begin_step(self) -> None:
        self._sums: defaultdict[str, defaultdict[str, float]] = defaultdict(lambda: defaultdict(float))
        self.restart(self._batch)

    def _yield(self, name: str) -> float:
        record = self._records[name]
        return (record.kept + _PRIOR) / (record.ended + _PRIOR)

    def _promise(self, name: str) -> float:
        return self._weights[name] * self._yield(name) ** 2

    def _due(self, name: str) -> float:
        return self._weights[name] * self._size

    def _expected(self, name: str) -> float:
        return self._kept[name] + self._running[name] * self._yield(name)

    def _lead(self, name: str, groups: float) -> float:
        return (groups - self._records[name].owed) / self._weights[name]

    def _allowance(self, name: str) -> float:
        record, due = self._records[name], max(self._due(name), 1)
        # More prompts for a source that mostly fails would only carry the step past `max_failed`.
        most = 1 if record.failed > record.ended / 2 else _EFFORT
        return due * min(_EFFORT**2 * self._yield(name), most)

    def _open(self) -> list[str]:
        """The sources that may have more prompts in this step."""
        yields = {name: self._yield(name) for name in self._weights}
        best, missing = max(yields.values()), self._size - sum(map(self._expected, yields))
        is_tight = self._budget - self._drawn.total() <= _RESERVE * missing / best
        return [
            name
            for name, chance in yields.items()
            if self._drawn[name] < self._allowance(name) and not (is_tight and chance < best / 2)
        ]

    def _seats(self, most: Mapping[str, float]) -> Counter[str]:
        """Sainte-Laguë's apportionment of the batch, within the `most` that each source has."""
        seats: Counter[str] = Counter()
        for _ in range(self._size):
            if able := [name for name in self._weights if seats[name] < most[name]]:
                seats[min(able, key=lambda name: self._lead(name, seats[name] + 0.5))] += 1
        return seats

    def _settle(self, seats: Counter[str], names: list[str], most: int) -> None:
        """Note what these sources owe one another. One that could not fill its share is owed nothing for it."""
        groups, weight = sum(seats[name] for name in names), sum(self._weights[name] for name in names)
        for name in names:
            record = self._records[name]
            owed = record.owed + groups * self._weights[name] / weight - seats[name]
            record.owed = min(max(owed, -most), most)

    def _watch(self, name: str, is_short: bool, figures: Mapping[str, float]) -> None:
        record = self._records[name]
        vanished = is_short and (not record.kept or self._yield(name) < 1 / _EFFORT)
        if vanished and not record.vanished:
            rate = figures.get("pass_rate")
            cause = "its groups failed or its prompts are too long" if rate is None else f"its pass rate is {rate:.0%}"
            say(
                f"warning: the source {name} is vanishing from training. It has {figures['share']:.0%} of the batch, "
                f"not {figures['weight']:.0%}, after {figures['prompts']:.0f} prompts: {cause}. The other sources fill "
                "its place for as long as that lasts. Check its scorer and its difficulty."
            )
        record.vanished = is_short and (vanished or record.vanished)


def _listed(names: Collection[str]) -> str:
    return ", ".join(sorted(names)[:20]) + (", …" if len(names) > 20 else "")
