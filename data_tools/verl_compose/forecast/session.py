"""Samples the groups of a forecast, and can report on them at any moment."""

import time
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from itertools import takewhile
from pathlib import Path

from verl_compose.evaluate.result import keep_earlier, write_stored
from verl_compose.forecast.advice import advise
from verl_compose.forecast.budget import TokenBudget, charge
from verl_compose.forecast.figures import depth_forecast, skipping
from verl_compose.forecast.plan import PlannedGroup, make_plan
from verl_compose.forecast.result import FORECAST_FILE, Forecast, ForecastSettings
from verl_compose.llm.client import CostEstimate
from verl_compose.llm.groups import GradedGroup, GroupSampler, PromptGroup, samples_of
from verl_compose.llm.probe import Measurements
from verl_compose.llm.request import Reply
from verl_composition.analysis.bank import Bank
from verl_composition.reward.context import asked_formats
from verl_composition.reward.grade import Grade

_TEMPLATE_ROUNDS = 4  # The replies of this many rounds decide whether the chat template opens the thinking.
_SECONDS_BETWEEN_WRITES = 10  # How often forecast.json is rewritten while sampling, in case the process is killed.


class ForecastSession:
    def __init__(
        self, bank: Bank, source: str, settings: ForecastSettings, sampler: GroupSampler, folder: Path | None = None
    ) -> None:
        self._source, self._settings, self._sampler, self._folder = source, settings, sampler, folder
        self._plan = make_plan(bank, settings)
        self._awaited: set[tuple[PromptGroup, int]] = set()
        self._failed: set[PromptGroup] = set()
        self._graded: dict[tuple[PlannedGroup, bool], GradedGroup] = {}
        self._ended = False
        self._measures_again = sampler.begin(self._plan.groups()) > 0
        spent = 0
        for group in self._plan.groups():
            for index in group.indexes:
                if reply := sampler.client.stored(group.request, index):
                    spent += charge(reply, settings.sampling.max_tokens)
                else:
                    self._awaited.add((group, index))
        self._budget = TokenBudget(sampler.client, settings.budget, spent)

    def estimate(self) -> CostEstimate:
        """The number of calls ignores the budget, because it is not known how long the replies will be."""
        estimate = self._sampler.client.estimate(samples_of(self._plan.groups()))
        if self._settings.budget is not None:
            estimate.max_tokens = min(estimate.max_tokens, max(self._settings.budget - self._budget.spent, 0))
        return estimate

    def sample(self) -> None:
        groups = self._plan.groups()
        self._sampler.check(groups)
        if self._folder and self._measures_again:
            keep_earlier(self._folder / FORECAST_FILE)
        written = time.monotonic()
        with closing(self._sampler.sample(groups, self._budget.ask)) as samples:
            for group, index, reply in samples:
                if reply is None:  # The budget has no room for it.
                    continue
                self._awaited.discard((group, index))
                if reply.failure:
                    self._failed.add(group)
                if self._folder and time.monotonic() - written > _SECONDS_BETWEEN_WRITES:
                    self.forecast()
                    written = time.monotonic()
        self._ended = True

    def forecast(self) -> Forecast:
        """What the finished rounds show. It is also written to the session's folder, if there is one."""
        settings, graded = self._settings, self._grade_finished()
        in_full = {group: one for group, one in graded.items() if not group.tail_alone}
        alone = {group: one for group, one in graded.items() if group.tail_alone}
        depths = []
        for depth in settings.depths:
            if groups := [one for group, one in in_full.items() if group.depth == depth]:
                tails = [one for group, one in alone.items() if group.depth == depth]
                depths.append(depth_forecast(depth, groups, tails, settings.steps * settings.batch_size))
        skipped, notes = skipping(list(alone.values())), [*self._plan.notes, *self._notes(graded)]
        advice = advise(depths, skipped, settings)
        forecast = Forecast(settings, self._source, self._budget.spent, depths, skipped, notes, advice)
        if self._folder and depths:
            write_stored(self._folder / FORECAST_FILE, forecast)
        return forecast

    def measurements(self) -> Measurements:
        """What `probe` would have recorded: the outcomes of plain seeds, and of tails with one site hidden."""
        measurements = Measurements(self._settings.model)
        for group, graded in self._grade_finished().items():
            if group.depth == 1:
                measurements.add(group.tail.id, None, graded.outcome)
            elif group.tail_alone and len(group.tail.sites) == 1 and not group.tail.change:
                measurements.add(group.tail.id, group.tail.sites[0], graded.outcome)
        return measurements

    def _finished_rounds(self) -> list[list[PlannedGroup]]:
        """Until sampling ends, stop at the first unfinished round: later ones would favour short replies."""

        def is_finished(round_: list[PlannedGroup]) -> bool:
            return not any((group, index) in self._awaited for group in round_ for index in group.indexes)

        return list((filter if self._ended else takewhile)(is_finished, self._plan.rounds))

    def _grade_finished(self) -> dict[PlannedGroup, GradedGroup]:
        """Grade the finished rounds, without the groups in which a request failed."""
        rounds = self._finished_rounds()
        first_groups = (group for round_ in rounds[:_TEMPLATE_ROUNDS] for group in round_)
        thinking_open = self._sampler.template_opens_thinking(first_groups)
        groups = [group for round_ in rounds for group in round_ if group not in self._failed]
        for group in groups:
            if (group, thinking_open) not in self._graded:
                self._graded[group, thinking_open] = self._grade(group, thinking_open)
        return {group: self._graded[group, thinking_open] for group in groups}

    def _grade(self, group: PlannedGroup, thinking_open: bool) -> GradedGroup:
        """A reply also counts as unanswered if it lacks an earlier answer that was asked for."""
        graded = self._sampler.grade(group, thinking_open)
        forms = asked_formats(group.row["prompt"], group.row["extra_info"])
        lists_all = self._settings.composing.get("answer", "all") == "all"

        def is_answered(grade: Grade, reply: Reply) -> bool:
            if lists_all and any(part.right is None for part in grade.parts[:-1]):
                return False
            # A user's own reward function does not say whether it found an answer.
            is_told = "no_answer" in grade.result or not forms
            return grade.answered if is_told else any(form.read(reply.text) for form in forms)

        replies = zip(graded.grades, self._sampler.stored_replies(group), strict=True)
        return replace(graded, grades=[replace(one, answered=is_answered(one, reply)) for one, reply in replies])

    def _notes(self, graded: dict[PlannedGroup, GradedGroup]) -> Iterator[str]:
        if (done := len(self._finished_rounds())) < self._settings.groups:
            after = f"after {done:,} of {self._settings.groups:,} groups at each depth"
            if self._ended:
                yield f"The budget of {self._settings.budget or 0:,} tokens ended {after}. Raise --budget to continue."
            else:
                yield f"Sampling stopped {after}. Run the same command to continue."
        if failed := [group for group in self._plan.groups() if group in self._failed]:
            depths = ", ".join(map(str, sorted({group.depth for group in failed})))
            yield f"{len(failed):,} groups, of depth {depths}, are left out because a request failed."
        if any(one.uncounted_tokens for one in graded.values()):
            yield "The server counts no tokens. They are estimated, and the budget charges --max-tokens for each reply."
