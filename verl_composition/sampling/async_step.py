"""A step of an async trainer, which generates ahead of training, so that groups outlive the step that submitted them.

A group is observed only when it leaves the queue, to be trained on or dropped. So no group in a checkpoint's queue has
been observed, and a step needs to know nothing about the one before it.
"""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, Protocol

from verl_composition.sampling.filter import SOURCE_KEY, FilteredGroup, GroupRules
from verl_composition.sampling.prompts import Prompts
from verl_composition.sampling.settings import StepSettings
from verl_composition.sampling.step import BaseStep, GroupQueue, Submit

_UNKNOWN_SOURCE = "restored"
"""The source of a group that comes from the checkpoint of a run without the plugin."""


class AsyncGroupQueue(GroupQueue, Protocol):
    steps: dict[str, int]
    """The step that submitted each group."""

    def extra_infos(self, uids: list[str]) -> list[dict[str, Any]]:
        """The `extra_info` of each group's row, whether or not the group has a rollout yet."""


@dataclass(frozen=True)
class Window:
    """How far generation runs ahead of training."""

    ahead: int
    """How many groups stay in the queue when a step has taken its batch."""
    max_span: int | None = None
    """The most steps that a group may span, from its submission to its training, both included."""
    waits: bool = False
    """Whether to wait for a running group that has reached `max_span`. If not, one that has passed it is dropped."""


class AsyncStep(BaseStep):
    """The trainer may take the batch in several parts. `is_first` marks the first step after a start or a resume."""

    _queue: AsyncGroupQueue

    def __init__(
        self,
        number: int,
        size: int,
        prompts: Prompts,
        queue: AsyncGroupQueue,
        settings: StepSettings,
        rules: GroupRules,
        window: Window,
        is_first: bool = False,
    ) -> None:
        super().__init__(number, size, prompts, queue, settings, rules)
        self._window, self._is_first = window, is_first
        self.queued_at_last_update: set[str] = set()
        """If the run stops, it saves this queue. So these groups stay in it, even if dropped, until the next `take`."""
        self._ended: dict[str, FilteredGroup] = {}
        self._dropped: list[str] = []
        self._stale: set[str] = set()
        self._inherited: int | None = None  # how many groups the step found in the queue beside its own batch
        self._maybe_restored: set[str] = set()

    def ready(self) -> int:
        """How many groups could be taken now. This observes nothing, so it may be asked before the step begins."""
        self._queue.refresh()
        self._sort_ended()
        return len(self.kept)

    def gather(self, count: int, submit: Submit) -> None:
        """Return when `count` groups can be taken. Each group that is dropped meanwhile is replaced."""
        super().gather(count, submit)
        # Refill the queue only once. On a large cluster every poll finds more to replace, and training would wait.
        if room := self._room():
            submit(room)
            self._top_ups += 1
            super().gather(count, submit)
        if (missing := count - len(self.kept)) > 0:
            self.kept += self._fill_or_stop(missing)

    def take(self, count: int) -> list[str]:
        self.kept.sort(key=self._order.__getitem__)
        chosen, self.kept = self.kept[:count], self.kept[count:]
        self.trained += chosen
        self._observe_leaving(chosen)
        self._lower_rewards(self._ended[uid] for uid in chosen)
        if self.is_full:
            self._observe_leaving(self._spare)
            self._dropped, self._spare = self._dropped + self._spare, []
        self._queue.discard(self._dropped)
        self._dropped, self.queued_at_last_update = [], {*self._running, *self.kept, *self._spare}
        return chosen

    def finish(self) -> dict[str, float]:
        metrics = {
            **self._end_step(self._window.ahead),
            "prompts": self._counts.submitted - (self._inherited or 0),
            "stale": len(self._stale) / len(self.observed),
            "running": len(self._running),
            "waiting": len(self.kept),
        }
        # The trainer draws the next batch before the next step has seen the queue.
        self._update_mix(self.kept)
        return metrics

    def _collect(self) -> None:
        self._sort_ended()
        if self._inherited is None:
            # This is the step's first poll. The budget begins with the batch that the trainer has just submitted.
            self._inherited = max(len(self._order) - self.size, 0)
            self._budget += self._inherited
            self.queued_at_last_update = set(self._order)
            self._maybe_restored = set(self._order) if self._is_first else set()
        if self._mix and (uids := [uid for uid in self._order if uid not in self._sources]):
            sources = [info.get(SOURCE_KEY) for info in self._queue.extra_infos(uids)]
            if not any(sources):
                self._stop_mixing()
            self._sources.update((uid, source or _UNKNOWN_SOURCE) for uid, source in zip(uids, sources, strict=True))
        self._observe_leaving(self._dropped)
        self._queue.discard(uid for uid in self._dropped if uid not in self.queued_at_last_update)
        self._dropped = [uid for uid in self._dropped if uid in self.queued_at_last_update]
        self._update_mix([*self.trained, *self.kept])

    def _sort_ended(self) -> None:
        """Sort the groups that have ended into kept, spare and dropped."""
        steps = self._queue.steps
        self._register(sorted(self._queue.uids, key=steps.__getitem__))
        for uid, group in self._filter_ended().items():
            self._ended[uid] = group
            if group.failed and self._is_first and steps[uid] < self.number:
                # It failed before the checkpoint. If that counted towards `max_failed`, every resume could stop.
                self._budget += 1
            elif not group.failed and not self._window.waits and self._steps_overdue(uid) > 0:
                self._budget += 1
                self._stale.add(uid)
                self._ended[uid] = replace(group, keep=False)
            else:
                self._counts.add(group, self._settings)
            if group.failed or uid in self._stale:
                self._dropped.append(uid)
            elif group.keep:
                self.kept.append(uid)
            else:
                (self._spare if len(self._spare) < self._max_spare else self._dropped).append(uid)

    def _observe_leaving(self, uids: Iterable[str]) -> None:
        for uid in uids:
            if uid not in self.observed:
                group = self._ended[uid]
                # A checkpoint may hold the groups of a run without the plugin, or with another preset.
                is_ours = uid not in self._maybe_restored or self._prompts.drew(group.extra_info)
                self._observe(uid, group, tell_prompts=is_ours)

    def _update_mix(self, kept: list[str]) -> None:
        if self._mix:
            self._mix.set_counts(*(Counter(self._sources[uid] for uid in uids) for uids in (self._running, kept)))

    def _steps_overdue(self, uid: str) -> int:
        if self._window.max_span is None:
            return -1
        return self.number - self._queue.steps[uid] + 1 - self._window.max_span

    def _room(self) -> int:
        """How many prompts would fill the queue again, within the budget."""
        room = self._window.ahead + self.size - len(self.trained) - len(self.kept) - len(self._running)
        return max(min(room, self._budget_left()), 0)

    def _prompts_wanted(self, count: int) -> int:
        return 0 if self._is_ready(count) else self._room()

    def _is_ready(self, count: int) -> bool:
        if self._window.waits and any(self._steps_overdue(uid) >= 0 for uid in self._running):
            return False
        return len(self.kept) >= count

    def _begin_stage(self) -> None:
        if self._mix:
            self._mix.restart(self.size)
