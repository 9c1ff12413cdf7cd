"""One training step of dynamic sampling: poll the queue, filter each group as it ends, and submit more prompts."""

import time
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable
from typing import Protocol

from verl_composition.errors import CompositionError
from verl_composition.sampling import diagnosis
from verl_composition.sampling.diagnosis import reward_means, say
from verl_composition.sampling.filter import FilteredGroup, GroupRules, Rollout, filter_group
from verl_composition.sampling.prompts import Prompts
from verl_composition.sampling.settings import StepSettings

# The pause between polls is a hundredth of the time waited so far, within these seconds. The upper bound is verl's.
_QUICKEST_POLL, _SLOWEST_POLL = 0.05, 2.0
# A step that is still waiting prints its progress this often.
_REPORT_SECONDS = 60

Submit = Callable[[int], object]
"""Draws this many more prompts, and starts generating their groups."""


class GroupQueue(Protocol):
    """The trainer's groups by uid, as of the last `refresh`."""

    uids: list[str]
    finished: set[str]
    failed: set[str]
    """The groups that ended with at least one rollout missing."""
    outputs: int
    """How many outputs are stored. While this changes, generation is making progress."""

    def refresh(self) -> None: ...
    def read(self, uids: Iterable[str]) -> dict[str, list[Rollout]]: ...
    def discard(self, uids: Iterable[str]) -> None: ...
    def lower_rewards(self, rollouts: list[Rollout]) -> None:
        """Lower the stored reward of each rollout by its `deduction`."""


class BaseStep(ABC):
    """What the sync and async modes share. Call `gather` and `take` until the batch `is_full`, and then `finish`."""

    def __init__(
        self, number: int, size: int, prompts: Prompts, queue: GroupQueue, settings: StepSettings, rules: GroupRules
    ) -> None:
        self.number, self.size = number, size
        self.trained: list[str] = []
        self.observed: dict[str, FilteredGroup] = {}
        """The groups that have been counted in the metrics and reported to the prompts."""
        self.unlogged: dict[str, FilteredGroup] = {}
        """The same groups, until the caller has logged them and clears this."""
        self.unpaid: Counter[str] = Counter()
        """Their `tokens` and `prompt_tokens`, until the caller has added them to the run's cost and clears this."""
        self.kept: list[str] = []
        self._prompts, self._queue, self._settings, self._rules = prompts, queue, settings, rules
        self._counts = diagnosis.StepCounts(number, size)
        self._order: dict[str, int] = {}  # each group's position in the order of submission
        self._running: set[str] = set()
        self._spare: list[str] = []  # groups that the filter dropped, held back in case the batch falls short
        self._max_spare = size if settings.on_starved == "fill" else 0
        self._mix = prompts.mix
        self._sources: dict[str, str] = {}
        self._tokens: dict[str, dict[str, int]] = {}
        self._top_ups = 0
        self._budget = settings.budget(size)

    @property
    def is_full(self) -> bool:
        return len(self.trained) >= self.size

    def gather(self, count: int, submit: Submit) -> None:
        """Return when `count` groups have been kept, or when the budget is spent and nothing is running."""
        began = progressed = reported = time.monotonic()
        queue, counts, settings, outputs = self._queue, self._counts, self._settings, 0
        while True:
            queue.refresh()
            now = time.monotonic()
            if queue.outputs != outputs or self._running & queue.failed:
                progressed = now
            self._collect()
            outputs = queue.outputs
            if counts.failed > settings.max_failed * counts.submitted:
                raise CompositionError(diagnosis.failing(counts, settings))
            if wanted := self._prompts_wanted(count):
                submit(wanted)
                self._top_ups += 1
                continue
            if self._is_ready(count):
                return
            if not self._running:
                if self._advance_stage():
                    continue
                return
            if 0 < settings.stall_timeout < now - progressed:
                raise CompositionError(diagnosis.stalled(counts, len(self._running), settings))
            if now - reported > _REPORT_SECONDS:
                reported = now
                say(f"{diagnosis.progress(counts)}; {len(self._running)} are running.")
            time.sleep(min(max((now - began) / 100, _QUICKEST_POLL), _SLOWEST_POLL))

    @abstractmethod
    def take(self, count: int) -> list[str]:
        """The uids of the groups to train on. The caller removes them from the queue."""

    @abstractmethod
    def finish(self) -> dict[str, float]:
        """End the step, and return its metrics."""

    @abstractmethod
    def _collect(self) -> None:
        """Register the queue's new groups, and deal with those that have ended."""

    @abstractmethod
    def _prompts_wanted(self, count: int) -> int: ...

    @abstractmethod
    def _is_ready(self, count: int) -> bool: ...

    @abstractmethod
    def _begin_stage(self) -> None:
        """Prepare to go on with the prompts of the next stage."""

    def _budget_left(self) -> int:
        return self._budget + self._counts.failed - self._counts.submitted

    def _register(self, uids: Iterable[str]) -> list[str]:
        """Count the groups that this step has not seen yet as running, and return them."""
        new = [uid for uid in uids if uid not in self._order]
        self._order.update((uid, position) for position, uid in enumerate(new, len(self._order)))
        self._running.update(new)
        self._counts.submitted += len(new)
        return new

    def _filter_ended(self) -> dict[str, FilteredGroup]:
        """The groups that have ended since the last call, in the order of submission."""
        queue = self._queue
        ended = sorted(self._running & (queue.finished | queue.failed), key=self._order.__getitem__)
        self._running.difference_update(ended)
        stored = queue.read(ended) if ended else {}
        for uid, rollouts in stored.items():  # rollouts with no usable reward were generated too
            tokens, prompt_tokens = sum(one.tokens for one in rollouts), sum(one.prompt_length for one in rollouts)
            self._tokens[uid] = {"tokens": tokens, "prompt_tokens": prompt_tokens}
        return {uid: filter_group(stored[uid], uid in queue.failed, self._settings, self._rules) for uid in stored}

    def _lower_rewards(self, groups: Iterable[FilteredGroup]) -> None:
        if rollouts := [rollout for group in groups for rollout in group.rollouts if rollout.deduction]:
            self._queue.lower_rewards(rollouts)

    def _observe(self, uid: str, group: FilteredGroup, tell_prompts: bool = True) -> None:
        """Every group passes through here exactly once."""
        outcome = group.outcome
        for warning in group.warnings:
            say(f"warning: step {self.number}: {warning}")
        if outcome and tell_prompts:
            self._prompts.observe(group.extra_info, outcome)
        if self._mix and uid in self._sources:
            pass_rate = outcome.pass_rate if outcome and not group.failed else None
            self._mix.observe(self._sources[uid], group.keep, pass_rate)
        self.observed[uid] = self.unlogged[uid] = group
        self.unpaid.update(self._tokens[uid])

    def _stop_mixing(self) -> None:
        """The rows came back without their sources, because a user's subclass replaced `extra_info`."""
        if self._settings.weights:
            raise CompositionError("composition.weights cannot act: your dataset class must keep the rows' extra_info.")
        self._mix = None

    def _advance_stage(self) -> bool:
        """If the stage is too easy to fill a batch, go on in the next one with a new budget."""
        reason = f"it was too easy to fill the batch of step {self.number}"
        if not (self._counts.too_easy and self._prompts.advance_stage(reason)):
            return False
        self._budget += self._settings.budget(self.size)
        self._counts.easy = self._counts.hard = 0
        self._begin_stage()
        return True

    def _fill_or_stop(self, missing: int) -> list[str]:
        """The spare groups that complete the batch, if `composition.on_starved` allows that."""
        advice = self._prompts.advice_if_too_easy, self._prompts.advice_if_too_hard
        message = diagnosis.starved(self._counts, self._settings, reward_means(self.observed.values()), *advice)
        if self._settings.on_starved == "stop":
            raise CompositionError(
                f"{message} To go on regardless, raise composition.max_gen_batches, or set composition.on_starved=fill."
            )
        say(f"warning: {message} The batch is filled with {missing} groups that the filter would drop.")
        fillers, self._spare = self._spare[:missing], self._spare[missing:]
        return fillers

    def _end_step(self, ahead: int | None = None) -> dict[str, float]:
        """End the step, and return the metrics that every mode has. `ahead` is for `SourceMix.end_step`."""
        if self._counts.failed:
            say(f"warning: step {self.number}: {self._counts.failed} groups failed. {self._counts.failure_cause}")
        groups = self.observed.values()
        partly_paid = sum(one.outcome.partly_paid for one in groups if one.outcome and not one.failed)
        by_source = Counter(self._sources[uid] for uid in self.trained if uid in self._sources)
        return {
            **reward_means(groups),
            **(self._mix.end_step(by_source, ahead) if self._mix else {}),
            # A stage may end here, before verl saves the step's checkpoint.
            **self._prompts.end_step(self.size),
            "top_ups": self._top_ups,
            "yield": sum(one.keep for one in groups) / len(groups),
            "failed": sum(one.failed for one in groups) / len(groups),
            "partly_paid": partly_paid / len(groups),
            "filled": sum(not self.observed[uid].keep for uid in self.trained) / self.size,
        }
