"""A step of a trainer that generates ahead, so that groups outlive the step that submitted them.

A group is observed when it leaves the queue, to be trained on or dropped. So whatever the queue holds between two
batches, and with it in a checkpoint, has not been observed, and a step needs to know nothing of the one before.
"""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any, Protocol

from verl_composition.sampling.outcomes import GroupRules
from verl_composition.sampling.prompts import SOURCE_KEY, Prompts
from verl_composition.sampling.settings import StepSettings
from verl_composition.sampling.step import BaseStep, GroupQueue
from verl_composition.sampling.verdict import GroupVerdict

_FOREIGN = "restored"
"""The source of a group from the checkpoint of a plain run."""


class LastingQueue(GroupQueue, Protocol):
    steps: dict[str, int]
    """The step that submitted each group."""

    def extra_infos(self, uids: list[str]) -> list[dict[str, Any]]:
        """Of each group's row, whether or not it has a rollout yet."""


@dataclass(frozen=True)
class Window:
    """How far generation runs ahead of training."""

    ahead: int
    """The groups that stay in the queue when a step has taken its batch."""
    max_span: int | None = None
    """The most steps that a group may span, from its submission to its training, both included."""
    waits: bool = False
    """For a running group that has reached `max_span`. Otherwise one that has passed it is dropped."""


class AsyncStep(BaseStep):
    """Call `gather` and `take` for each part of the batch, and then `finish`. `is_first` is the first after a start."""

    queue: LastingQueue

    def __init__(
        self,
        number: int,
        size: int,
        prompts: Prompts,
        queue: LastingQueue,
        window: Window,
        settings: StepSettings,
        rules: GroupRules,
        is_first: bool = False,
    ) -> None:
        super().__init__(number, size, prompts, settings, rules)
        self.queue, self.window, self._is_first = queue, window, is_first
        self.trained: list[str] = []
        self._verdicts: dict[str, GroupVerdict] = {}
        self._needed = 0
        self._inherited: int | None = None
        """How many groups the step found beside its own batch."""
        self._restored: set[str] = set()
        """At most these come from a checkpoint."""
        self._excused: set[str] = set()
        """Had ended before the checkpoint. If their failures counted, they could stop every resume from it."""
        self.lasting: set[str] = set()
        """Were in the queue when the last part was taken. A stop goes back there, so they stay until the next is."""
        self._stale: set[str] = set()
        self._dropped: list[str] = []

    def ready(self) -> int:
        """How many groups could be taken now. It may be asked before the step begins, and observes nothing."""
        self.queue.refresh()
        self._look()
        return len(self.kept)

    def gather(self, count: int, submit: Callable[[int], object]) -> None:
        """Return when `count` groups can be taken. Each group that is dropped meanwhile is replaced."""
        self._needed = count
        self.generate(submit)
        # Only once: on a large cluster every look at the queue finds more to replace, and training would wait.
        if room := self._room():
            submit(room)
            self.top_ups += 1
            self.generate(submit)
        if (missing := count - len(self.kept)) > 0:
            self._starve(missing)
            self.kept += self.spare[:missing]
            del self.spare[:missing]

    def take(self, count: int) -> list[str]:
        """The oldest groups that were gathered. The caller takes them out of the queue."""
        self.kept.sort(key=self.order.__getitem__)
        chosen, self.kept = self.kept[:count], self.kept[count:]
        self.trained += chosen
        self._leave(chosen)
        if unpaid := [rollout for uid in chosen for rollout in self._verdicts[uid].unpaid]:
            self.queue.withhold(unpaid)
        if self.is_full:
            self._leave(self.spare)
            self._dropped, self.spare = self._dropped + self.spare, []
        self.queue.discard(self._dropped)
        self._dropped, self.lasting = [], {*self.running, *self.kept, *self.spare}
        return chosen

    @property
    def is_full(self) -> bool:
        return len(self.trained) >= self.size

    def finish(self) -> dict[str, float]:
        """The step's metrics. Its shares are of the groups that it observed."""
        left = [self._verdicts[uid] for uid in self.ended]
        partly_paid = sum(one.outcome.partly_paid for one in left if one.outcome and not one.failed)
        metrics = {
            **self._end(self.trained, self.window.ahead),
            "prompts": self.counts.submitted - (self._inherited or 0),
            "yield": sum(one.keep for one in left) / len(left),
            "filled": sum(not self._verdicts[uid].keep for uid in self.trained) / self.size,
            "failed": sum(one.failed for one in left) / len(left),
            "partly_paid": partly_paid / len(left),
            "stale": len(self._stale) / len(left),
            "running": len(self.running),
            "waiting": len(self.kept),
        }
        # The trainer draws the next batch before the next step has seen the queue.
        self._tell_shares(self.kept)
        return metrics

    def _collect(self) -> None:
        self._look()
        if self._inherited is None:
            self._begin()
        if self.shares and (unknown := [uid for uid in self.order if uid not in self.sources]):
            self._find_sources(unknown)
        self._leave(self._dropped)
        self.queue.discard(uid for uid in self._dropped if uid not in self.lasting)
        self._dropped = [uid for uid in self._dropped if uid in self.lasting]
        self._tell_shares([*self.trained, *self.kept])

    def _begin(self) -> None:
        """The trainer has submitted the step's own batch, with which the budget begins."""
        self._inherited = max(len(self.order) - self.size, 0)
        self.budget += self._inherited
        self.lasting = set(self.order)
        if self._is_first:
            self._restored = set(self.order)

    def _look(self) -> None:
        steps, number = self.queue.steps, self.counts.step
        new = self._note(sorted(self.queue.uids, key=steps.__getitem__))
        if self._is_first:
            # The trainer submits what was running at the checkpoint anew, in this step.
            self._excused.update(uid for uid in new if steps[uid] < number)
        for uid, verdict in self._judge_ended().items():
            self._verdicts[uid] = verdict
            if verdict.failed and uid in self._excused:
                self.budget += 1
            elif not verdict.failed and not self.window.waits and self._overdue(uid) > 0:
                self.budget += 1
                self._stale.add(uid)
                self._verdicts[uid] = replace(verdict, keep=False)
            else:
                self.counts.add(verdict, self.settings)
            if verdict.failed or uid in self._stale:
                self._dropped.append(uid)
            elif verdict.keep:
                self.kept.append(uid)
            else:
                (self.spare if len(self.spare) < self.spare_room else self._dropped).append(uid)

    def _leave(self, uids: Iterable[str]) -> None:
        for uid in uids:
            if uid not in self.ended:
                verdict = self._verdicts[uid]
                # A checkpoint may hold the groups of a plain run, or of another preset.
                is_foreign = uid in self._restored and verdict.first and not self.prompts.drew(verdict.first.extra_info)
                self._observe(uid, verdict, tell_prompts=not is_foreign)

    def _find_sources(self, uids: list[str]) -> None:
        found = [info.get(SOURCE_KEY) for info in self.queue.extra_infos(uids)]
        if not any(found):
            self._without_sources()
        self.sources.update((uid, source or _FOREIGN) for uid, source in zip(uids, found, strict=True))

    def _tell_shares(self, kept: list[str]) -> None:
        if self.shares:
            self.shares.hold(*(Counter(map(self.sources.__getitem__, uids)) for uids in (self.running, kept)))

    def _overdue(self, uid: str) -> int:
        """By how many steps a group is past `max_span`."""
        if self.window.max_span is None:
            return -1
        return self.counts.step - self.queue.steps[uid] + 1 - self.window.max_span

    def _wanted(self) -> int:
        return 0 if self._is_ready() else self._room()

    def _room(self) -> int:
        room = self.window.ahead + self.size - len(self.trained) - len(self.kept) - len(self.running)
        return max(min(room, self._budget_left()), 0)

    def _is_ready(self) -> bool:
        if self.window.waits and any(self._overdue(uid) >= 0 for uid in self.running):
            return False
        return len(self.kept) >= self._needed

    def _begin_stage(self) -> None:
        if self.shares:
            self.shares.restart(self.size)
