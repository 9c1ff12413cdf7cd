"""One step of dynamic sampling: watch the queue, judge each group as it ends, and top up."""

import time
from collections import Counter
from collections.abc import Callable, Iterable
from typing import Protocol

from verl_composition.errors import CompositionError
from verl_composition.sampling import diagnosis
from verl_composition.sampling.diagnosis import say
from verl_composition.sampling.group_log import EndedGroup
from verl_composition.sampling.outcomes import GroupOutcome, GroupRules, RewardMeans, Rollout, judge, settle
from verl_composition.sampling.prompts import SOURCE_KEY, Prompts
from verl_composition.sampling.settings import StepSettings
from verl_composition.sampling.topup import TopUp

# The queue is polled after a hundredth of the time waited so far, within these bounds. The upper is verl's own.
_QUICKEST_POLL, _SLOWEST_POLL = 0.05, 2.0
_REPORT_SECONDS = 60


class GroupQueue(Protocol):
    """The trainer's groups by uid, as of the last `refresh`."""

    uids: list[str]
    finished: set[str]
    failed: set[str]
    """Ended, with at least one rollout missing."""
    outputs: int
    """How many are stored."""

    def refresh(self) -> None: ...
    def read(self, uids: Iterable[str]) -> dict[str, list[Rollout]]: ...
    def discard(self, uids: Iterable[str]) -> None: ...
    def withhold(self, rollouts: list[Rollout]) -> None:
        """Lower the stored reward of each by its `withheld`."""


class Step:
    """The groups of one step, from the batch that the trainer has already submitted to the last top-up."""

    def __init__(
        self,
        number: int,
        size: int,
        prompts: Prompts,
        queue: GroupQueue,
        topup: TopUp,
        settings: StepSettings,
        rules: GroupRules,
    ) -> None:
        self.size, self.prompts, self.queue = size, prompts, queue
        self.topup, self.settings, self.rules = topup, settings, rules
        self.filtering = self.settings.filters(self.rules.n)
        self.counts = diagnosis.StepCounts(number, size)
        self.means = RewardMeans()
        self.order: dict[str, int] = {}
        self.running: set[str] = set()
        self.kept: list[str] = []
        self.spare: list[str] = []
        self.shares = prompts.shares
        self.sources: dict[str, str] = {}
        self.ended: dict[str, EndedGroup] = {}
        self.top_ups = 0
        self.budget = self.settings.budget(size)
        self.carried = 0
        """Groups kept in an earlier stage of this very step."""

    def generate(self, submit: Callable[[int], object]) -> None:
        """Return when nothing is running, and the batch is full or the budget spent."""
        began = moved = reported = time.monotonic()
        outputs = 0
        while True:
            self.queue.refresh()
            now = time.monotonic()
            if self.queue.outputs != outputs or self.running & self.queue.failed:
                moved = now
            self._collect()
            outputs = self.queue.outputs
            if self.counts.failed > self.settings.max_failed * self.counts.submitted:
                raise CompositionError(diagnosis.failing(self.counts, self.settings))
            if wanted := self._wanted():
                submit(wanted)
                self.top_ups += 1
                continue
            if not self.running:
                if self._next_stage():
                    continue
                return
            if 0 < self.settings.stall_timeout < now - moved:
                raise CompositionError(diagnosis.stalled(self.counts, len(self.running), self.settings))
            if now - reported > _REPORT_SECONDS:
                reported = now
                say(f"{diagnosis.progress(self.counts)}; {len(self.running)} are running.")
            time.sleep(min(max((now - began) / 100, _QUICKEST_POLL), _SLOWEST_POLL))

    def finish(self) -> tuple[list[str], dict[str, float]]:
        """The groups to train on, which alone are left in the queue, and the step's metrics."""
        # The first submitted, not the first to finish: those would be the ones with short responses.
        kept = sorted(self.kept, key=self.order.__getitem__)
        chosen = kept[: self.size]
        if self.shares:
            chosen[self.carried :] = self.shares.choose({uid: self.sources[uid] for uid in kept[self.carried :]})
        if missing := self.size - len(chosen):
            remedies = self.prompts.harder, self.prompts.easier
            message = diagnosis.starved(self.counts, self.settings, self.means.metrics(), *remedies)
            if self.settings.on_starved == "stop":
                raise CompositionError(f"{message} {diagnosis.OR_GO_ON}")
            say(f"warning: {message} The batch is filled with {missing} groups that the filter would drop.")
            chosen += self.spare[:missing]
        if self.counts.failed:
            say(f"warning: step {self.counts.step}: {self.counts.failed} groups failed. {self.counts.cause}")
        self.queue.discard({*self.kept, *self.spare}.difference(chosen))
        self.topup.end_step()
        metrics = {
            **self.means.metrics(),
            **(self.shares.end_step(Counter(map(self.sources.__getitem__, chosen))) if self.shares else {}),
            # A stage may end here, before verl saves the step's checkpoint.
            **self.prompts.end_step(self.size),
            "prompts": self.counts.submitted,
            "top_ups": self.top_ups,
            "yield": len(self.kept) / self.counts.submitted,
            "surplus": max(len(self.kept) - self.size, 0) / self.size,
            "filled": missing / self.size,
            "failed": self.counts.failed / self.counts.submitted,
            "partly_paid": self.counts.partly_paid / self.counts.submitted,
        }
        return chosen, metrics

    def _collect(self) -> None:
        """Note the new groups, and judge those that have ended. Each passes through here once."""
        new = [uid for uid in self.queue.uids if uid not in self.order]
        self.order.update((uid, place) for place, uid in enumerate(new, len(self.order)))
        self.running.update(new)
        self.topup.submitted(new)
        self.counts.submitted += len(new)

        ended = sorted(self.running & (self.queue.finished | self.queue.failed), key=self.order.__getitem__)
        if not ended:
            return
        self.running.difference_update(ended)
        dropped, unpaid = [], []
        for uid, stored in self.queue.read(ended).items():
            rollouts, keep = settle(stored, self.rules), False
            self.counts.broken += len(stored) - len(rollouts)
            if rollouts:
                outcome = judge(rollouts, self.settings, self.rules)
                self.prompts.observe(outcome)
                for rollout in rollouts:
                    self.means.add(rollout)
            if failed := not rollouts or len(rollouts) < len(stored) or uid in self.queue.failed:
                self.counts.failed += 1
                dropped.append(uid)
            else:
                keep = self._keeps(outcome)
                self.counts.add(outcome, keep, self.settings)
                (self.kept if keep else self.spare).append(uid)
                unpaid += [rollout for rollout in rollouts if rollout.withheld]
            self.topup.finished(uid, keep)
            self.ended[uid] = EndedGroup(stored[0] if stored else None, outcome if rollouts else None, failed)
            if stored:
                self._credit(uid, stored[0], keep, None if failed else outcome.correct / outcome.total)
        if self.shares and not self.running:
            self.shares.nothing_runs()
        if unpaid:
            self.queue.withhold(unpaid)
        self.spare.sort(key=self.order.__getitem__)
        room = self.size if self.settings.on_starved == "fill" else 0
        self.queue.discard(dropped + self.spare[room:])
        del self.spare[room:]

    def _credit(self, uid: str, rollout: Rollout, kept: bool, pass_rate: float | None) -> None:
        """Count a group for its source."""
        if self.shares and SOURCE_KEY in rollout.extra_info:
            self.sources[uid] = rollout.extra_info[SOURCE_KEY]
            self.shares.ended(self.sources[uid], kept, pass_rate)
        elif self.settings.weights:
            raise CompositionError("composition.weights cannot act: your dataset class must keep the rows' extra_info.")
        else:
            self.shares = None

    def _keeps(self, outcome: GroupOutcome) -> bool:
        if not self.filtering or self.settings.keeps(outcome.correct, outcome.total):
            return True
        # A raised `keep_above` drops groups with a right rollout too, so it asks for more than these have.
        return outcome.partly_paid and not self.settings.keep_above

    def _wanted(self) -> int:
        if not self.filtering:
            return self.size - len(self.kept) - len(self.running)
        left = self.budget + self.counts.failed - self.counts.submitted
        excess = self.shares.excess() if self.shares else 0
        return min(self.topup.wanted(self.size - self.carried + excess), left)

    def _next_stage(self) -> bool:
        """A stage that is too easy to fill a batch has saturated. Go on in the next, with a new budget."""
        if len(self.kept) >= self.size or not self.counts.too_easy:
            return False
        if not self.prompts.give_way(f"it was too easy to fill the batch of step {self.counts.step}"):
            return False
        self.budget += self.settings.budget(self.size)
        self.carried = len(self.kept)
        if self.shares:
            self.shares.restart(self.size - self.carried)
        self.counts.easy = self.counts.hard = 0
        self.topup.end_step()
        self.topup.forget()
        return True
