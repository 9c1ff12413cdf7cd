"""One step of dynamic sampling: watch the queue, judge each group as it ends, and submit more."""

import time
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable
from typing import Protocol

from verl_composition.errors import CompositionError
from verl_composition.sampling import diagnosis
from verl_composition.sampling.diagnosis import say
from verl_composition.sampling.group_log import EndedGroup
from verl_composition.sampling.outcomes import GroupRules, RewardMeans, Rollout
from verl_composition.sampling.prompts import SOURCE_KEY, Prompts
from verl_composition.sampling.settings import StepSettings
from verl_composition.sampling.topup import TopUp
from verl_composition.sampling.verdict import GroupVerdict, verdict_on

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


class BaseStep(ABC):
    """What a step decides alike in every mode of the trainer: the budget, the stops, and what a group tells."""

    queue: GroupQueue

    def __init__(self, number: int, size: int, prompts: Prompts, settings: StepSettings, rules: GroupRules) -> None:
        self.size, self.prompts, self.settings, self.rules = size, prompts, settings, rules
        self.counts = diagnosis.StepCounts(number, size)
        self.means = RewardMeans()
        self.order: dict[str, int] = {}
        self.running: set[str] = set()
        self.kept: list[str] = []
        self.spare: list[str] = []
        self.spare_room = size if settings.on_starved == "fill" else 0
        self.shares = prompts.shares
        self.sources: dict[str, str] = {}
        self.ended: dict[str, EndedGroup] = {}
        """The groups that have been observed."""
        self.top_ups = 0
        self.budget = settings.budget(size)

    def generate(self, submit: Callable[[int], object]) -> None:
        """Return when there are enough groups, or when the budget is spent and nothing is running."""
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
            if self._is_ready():
                return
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

    @abstractmethod
    def _collect(self) -> None:
        """Note the new groups, and deal with those that have ended."""

    @abstractmethod
    def _wanted(self) -> int:
        """How many more prompts to submit now."""

    @abstractmethod
    def _is_ready(self) -> bool: ...

    @abstractmethod
    def _begin_stage(self) -> None:
        """The step goes on with the prompts of the next stage."""

    def _budget_left(self) -> int:
        return self.budget + self.counts.failed - self.counts.submitted

    def _note(self, uids: Iterable[str]) -> list[str]:
        """Those of `uids` that are new to this step."""
        new = [uid for uid in uids if uid not in self.order]
        self.order.update((uid, place) for place, uid in enumerate(new, len(self.order)))
        self.running.update(new)
        self.counts.submitted += len(new)
        return new

    def _judge_ended(self) -> dict[str, GroupVerdict]:
        """The groups that have ended since the last call, in order. Nobody is told of them yet."""
        ended = sorted(self.running & (self.queue.finished | self.queue.failed), key=self.order.__getitem__)
        self.running.difference_update(ended)
        return {
            uid: verdict_on(stored, uid in self.queue.failed, self.settings, self.rules)
            for uid, stored in (self.queue.read(ended) if ended else {}).items()
        }

    def _observe(self, uid: str, verdict: GroupVerdict, tell_prompts: bool = True) -> None:
        """Each group passes through here once."""
        if verdict.outcome and tell_prompts:
            self.prompts.observe(verdict.outcome)
        for rollout in verdict.rollouts:
            self.means.add(rollout)
        if self.shares and uid in self.sources:
            self.shares.ended(self.sources[uid], verdict.keep, verdict.pass_rate)
        self.ended[uid] = EndedGroup(verdict.first, verdict.outcome, verdict.failed)

    def _without_sources(self) -> None:
        if self.settings.weights:
            raise CompositionError("composition.weights cannot act: your dataset class must keep the rows' extra_info.")
        self.shares = None

    def _next_stage(self) -> bool:
        """A stage that is too easy to fill a batch has saturated. Go on in the next, with a new budget."""
        if not self.counts.too_easy:
            return False
        if not self.prompts.give_way(f"it was too easy to fill the batch of step {self.counts.step}"):
            return False
        self.budget += self.settings.budget(self.size)
        self.counts.easy = self.counts.hard = 0
        self._begin_stage()
        return True

    def _starve(self, missing: int) -> None:
        """Stop, unless spare groups may take the places that are `missing`."""
        remedies = self.prompts.harder, self.prompts.easier
        message = diagnosis.starved(self.counts, self.settings, self.means.metrics(), *remedies)
        if self.settings.on_starved == "stop":
            raise CompositionError(f"{message} {diagnosis.OR_GO_ON}")
        say(f"warning: {message} The batch is filled with {missing} groups that the filter would drop.")

    def _end(self, trained: Iterable[str], ahead: int | None = None) -> dict[str, float]:
        """Close the step, and give the metrics that every mode has. `ahead` is for `SourceMix.end_step`."""
        if self.counts.failed:
            say(f"warning: step {self.counts.step}: {self.counts.failed} groups failed. {self.counts.cause}")
        by_source = Counter(self.sources[uid] for uid in trained if uid in self.sources)
        return {
            **self.means.metrics(),
            **(self.shares.end_step(by_source, ahead) if self.shares else {}),
            # A stage may end here, before verl saves the step's checkpoint.
            **self.prompts.end_step(self.size),
            "top_ups": self.top_ups,
        }


class Step(BaseStep):
    """The groups of a synchronous step, from the batch that the trainer has already submitted to the last top-up."""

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
        super().__init__(number, size, prompts, settings, rules)
        self.queue, self.topup = queue, topup
        self.carried = 0
        """Groups kept in an earlier stage of this very step."""

    def finish(self) -> tuple[list[str], dict[str, float]]:
        """The groups to train on, which alone are left in the queue, and the step's metrics."""
        # The first submitted, not the first to finish: those would be the ones with short responses.
        kept = sorted(self.kept, key=self.order.__getitem__)
        chosen = kept[: self.size]
        if self.shares:
            chosen[self.carried :] = self.shares.choose({uid: self.sources[uid] for uid in kept[self.carried :]})
        if missing := self.size - len(chosen):
            self._starve(missing)
            chosen += self.spare[:missing]
        self.queue.discard({*self.kept, *self.spare}.difference(chosen))
        self.topup.end_step()
        metrics = {
            **self._end(chosen),
            "prompts": self.counts.submitted,
            "yield": len(self.kept) / self.counts.submitted,
            "surplus": max(len(self.kept) - self.size, 0) / self.size,
            "filled": missing / self.size,
            "failed": self.counts.failed / self.counts.submitted,
            "partly_paid": self.counts.partly_paid / self.counts.submitted,
        }
        return chosen, metrics

    def _collect(self) -> None:
        self.topup.submitted(self._note(self.queue.uids))
        if not (verdicts := self._judge_ended()):
            return
        dropped, unpaid = [], []
        for uid, verdict in verdicts.items():
            if verdict.first and self.shares and SOURCE_KEY in verdict.first.extra_info:
                self.sources[uid] = verdict.first.extra_info[SOURCE_KEY]
            elif verdict.first:
                self._without_sources()
            self._observe(uid, verdict)
            self.counts.add(verdict, self.settings)
            self.topup.finished(uid, verdict.keep)
            if verdict.failed:
                dropped.append(uid)
            else:
                (self.kept if verdict.keep else self.spare).append(uid)
                unpaid += verdict.unpaid
        if self.shares and not self.running:
            self.shares.nothing_runs()
        if unpaid:
            self.queue.withhold(unpaid)
        self.spare.sort(key=self.order.__getitem__)
        self.queue.discard(dropped + self.spare[self.spare_room :])
        del self.spare[self.spare_room :]

    def _wanted(self) -> int:
        if not self.settings.filters(self.rules.n):
            return self.size - len(self.kept) - len(self.running)
        excess = self.shares.excess() if self.shares else 0
        return min(self.topup.wanted(self.size - self.carried + excess), self._budget_left())

    def _is_ready(self) -> bool:
        return not self.running and len(self.kept) >= self.size

    def _begin_stage(self) -> None:
        self.carried = len(self.kept)
        if self.shares:
            self.shares.restart(self.size - self.carried)
        self.topup.end_step()
        self.topup.forget()
