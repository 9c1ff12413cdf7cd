"""Gives each data source its share of the groups that are trained on, however many of them the filter drops.

A source's yield is the share of its groups that the filter keeps. Each prompt is drawn from the source that is furthest
behind its share, counting its running groups at its yield. What a source falls short by in one step is its deficit,
which the next steps make up.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

from verl_composition.errors import CompositionError
from verl_composition.sampling.diagnosis import say

# The most prompts that a source may try for each group of its share. Below a yield of 1 in this many it gets fewer.
_PROMPTS_PER_GROUP = 20
# A source may exceed its share by this part of the batch before the step submits more prompts for the others.
_TOLERANCE = 0.05
# Low-yield sources stop drawing when the budget is down to this many times what the best source needs for the batch.
_RESERVE = 1.5
# A source's counts are multiplied by this after each step, so that its yield follows the recent steps.
_DECAY = 0.8
# A source starts with this many imaginary kept groups, so that its yield begins at 1 and never reaches 0.
_PRIOR = 0.25


def require_sources(given: Collection[str], known: Collection[str]) -> None:
    if unknown := [name for name in given if name not in known]:
        raise CompositionError(
            f"composition.weights names {unknown[0]!r}, which is no source of the training rows. "
            f"They are: {_listed(known)}."
        )


def source_weights(given: Mapping[str, float], rows: Mapping[str, int]) -> dict[str, float]:
    """Each source's share. The sources without a `given` weight divide the rest of 1 by their numbers of `rows`."""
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
class _SourceHistory:
    ended: float = 0.0
    kept: float = 0.0
    failed: float = 0.0
    deficit: float = 0.0
    warned: bool = False


class SourceMix:
    """`given` is `composition.weights`. A step trains on `size` groups, and may try `budget` prompts to find them."""

    def __init__(self, given: Mapping[str, float], size: int, budget: int) -> None:
        self._given, self._batch_size, self._budget = given, size, budget
        self._weights: dict[str, float] = {}
        self._history: defaultdict[str, _SourceHistory] = defaultdict(_SourceHistory)
        self._step_sums: defaultdict[str, defaultdict[str, float]] = defaultdict(lambda: defaultdict(float))
        self.restart(size)

    def set_sources(self, rows: Mapping[str, int]) -> None:
        """Say which sources there are, and how many rows each has."""
        self._weights = source_weights(self._given, rows)

    def restart(self, size: int) -> None:
        """Start on a new budget with `size` groups to find, because a step or a stage begins."""
        self._size = size
        self._drawn: Counter[str] = Counter()
        self._running: Counter[str] = Counter()
        self._kept: Counter[str] = Counter()

    def draw(self) -> str:
        """The source of the next prompt."""
        if names := self._drawable():
            name = min(names, key=lambda one: self._progress(one, self._expected(one) + self._yield(one) / 2))
        else:
            # Every source has used up its prompts, so the rest of the budget goes mostly to high yields.
            weights = self._weights
            name = max(weights, key=lambda one: weights[one] * self._yield(one) ** 2 / (self._drawn[one] + 1))
        self._drawn[name] += 1
        self._running[name] += 1
        return name

    def observe(self, name: str, kept: bool = False, pass_rate: float | None = None) -> None:
        """Count a group that has ended. It has no `pass_rate` if it failed or its prompt was too long."""
        history, sums = self._history[name], self._step_sums[name]
        history.ended += 1
        history.kept += kept
        history.failed += pass_rate is None
        self._running[name] = max(self._running[name] - 1, 0)
        self._kept[name] += kept
        sums["prompts"] += 1
        sums["kept"] += kept
        sums["groups"] += pass_rate is not None
        sums["pass_rate"] += pass_rate or 0

    def set_counts(self, running: Counter[str], kept: Counter[str]) -> None:
        """Give each source's groups in an async trainer's queue. `kept` includes those that the step has trained on."""
        self._running, self._kept = running, kept

    def fail_running(self) -> None:
        """Count the groups that still seem to run as failed. A group that left no rollout does not name its source."""
        for name in list(self._running.elements()):
            self.observe(name)

    def excess(self) -> int:
        """How many kept groups exceed their source's share while another source could still fill its own."""
        drawable = self._drawable()
        slots = self._apportion({name: math.inf if name in drawable else self._kept[name] for name in self._weights})
        tolerance = int(_TOLERANCE * self._size)
        return sum(max(self._kept[name] - slots[name] - tolerance, 0) for name in self._weights)

    def choose(self, kept: Mapping[str, str]) -> list[str]:
        """The groups to train on: the earliest of each source. `kept` maps each group, in order, to its source."""
        slots, chosen = self._apportion(self._kept), []
        for group, name in kept.items():
            if slots[name] > 0:
                slots[name] -= 1
                chosen.append(group)
        return chosen

    def end_step(self, trained: Mapping[str, int], ahead: int | None = None) -> dict[str, float]:
        """Return the step's metrics. `trained` counts the batch's groups by source.

        An async trainer gives the number of groups that it generates `ahead`. It takes groups as they end, without
        `choose`, so only later draws can even the shares out.
        """
        slots = self._apportion(self._kept) if ahead is None else Counter(trained)
        drawable = self._drawable()
        short = [name for name in self._weights if name not in drawable and slots[name] < self._target(name)]
        # A source that ran out of prompts before it filled its share gains no deficit.
        others = [name for name in self._weights if name not in short]
        self._update_deficits(slots, others, self._batch_size + (ahead or 0))
        metrics: dict[str, float] = {}
        for name in sorted({*self._weights, *self._step_sums}):
            sums = self._step_sums[name]
            figures = {"weight": self._weights.get(name, 0), "share": trained.get(name, 0) / self._batch_size}
            figures |= {"prompts": sums["prompts"]}
            figures |= {"yield": sums["kept"] / sums["prompts"]} if sums["prompts"] else {}
            figures |= {"pass_rate": sums["pass_rate"] / sums["groups"]} if sums["groups"] else {}
            metrics |= {f"source/{name}/{figure}": value for figure, value in figures.items()}
            if name in self._weights and len(self._weights) > 1:
                self._warn_if_vanishing(name, name in short, figures)
        for history in self._history.values():
            history.ended *= _DECAY
            history.kept *= _DECAY
            history.failed *= _DECAY
        self._step_sums.clear()
        self.restart(self._batch_size)
        return metrics

    def state_dict(self) -> dict[str, Any]:
        records = {name: [one.ended, one.kept, one.failed, one.deficit] for name, one in self._history.items()}
        return {"given": dict(self._given), "records": records}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Restore each source's yield by its name. Reset each source's deficit if the weights changed."""
        for name, (ended, kept, failed, deficit) in state["records"].items():
            self._history[name] = _SourceHistory(ended, kept, failed, deficit if state["given"] == self._given else 0.0)

    def _yield(self, name: str) -> float:
        history = self._history[name]
        return (history.kept + _PRIOR) / (history.ended + _PRIOR)

    def _target(self, name: str) -> float:
        return self._weights[name] * self._size

    def _expected(self, name: str) -> float:
        """How many kept groups the source should have once its running groups have ended."""
        return self._kept[name] + self._running[name] * self._yield(name)

    def _progress(self, name: str, groups: float) -> float:
        """How far this many groups take the source towards its share. The source with the least goes next."""
        return (groups - self._history[name].deficit) / self._weights[name]

    def _max_prompts(self, name: str) -> float:
        history = self._history[name]
        # More prompts for a source that mostly fails would only carry the step past `max_failed`.
        most = 1 if history.failed > history.ended / 2 else _PROMPTS_PER_GROUP
        return max(self._target(name), 1) * min(_PROMPTS_PER_GROUP**2 * self._yield(name), most)

    def _drawable(self) -> list[str]:
        """The sources that may have more prompts in this step."""
        yields = {name: self._yield(name) for name in self._weights}
        best, missing = max(yields.values()), self._size - sum(map(self._expected, yields))
        budget_is_low = self._budget - self._drawn.total() <= _RESERVE * missing / best
        return [
            name
            for name, chance in yields.items()
            if self._drawn[name] < self._max_prompts(name) and not (budget_is_low and chance < best / 2)
        ]

    def _apportion(self, available: Mapping[str, float]) -> Counter[str]:
        """Divide the batch among the sources by the Sainte-Laguë method, giving none more than it has `available`."""
        slots: Counter[str] = Counter()
        for _ in range(self._size):
            if names := [name for name in self._weights if slots[name] < available[name]]:
                slots[min(names, key=lambda name: self._progress(name, slots[name] + 0.5))] += 1
        return slots

    def _update_deficits(self, slots: Counter[str], names: list[str], limit: int) -> None:
        groups, weight = sum(slots[name] for name in names), sum(self._weights[name] for name in names)
        for name in names:
            history = self._history[name]
            deficit = history.deficit + groups * self._weights[name] / weight - slots[name]
            history.deficit = min(max(deficit, -limit), limit)

    def _warn_if_vanishing(self, name: str, is_short: bool, figures: Mapping[str, float]) -> None:
        """Warn once, and again only after the source has filled its share in between."""
        history = self._history[name]
        is_vanishing = is_short and (not history.kept or self._yield(name) < 1 / _PROMPTS_PER_GROUP)
        if is_vanishing and not history.warned:
            rate = figures.get("pass_rate")
            cause = "its groups failed or its prompts are too long" if rate is None else f"its pass rate is {rate:.0%}"
            say(
                f"warning: the source {name} is vanishing from training. It has {figures['share']:.0%} of the batch, "
                f"not {figures['weight']:.0%}, after {figures['prompts']:.0f} prompts: {cause}. The other sources take "
                "its share until it recovers. Check its scorer and its difficulty."
            )
        history.warned = is_short and (is_vanishing or history.warned)


def _listed(names: Collection[str]) -> str:
    return ", ".join(sorted(names)[:20]) + (", …" if len(names) > 20 else "")
