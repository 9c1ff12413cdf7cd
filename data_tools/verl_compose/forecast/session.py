"""Samples a plan's groups, and at any moment says what they show."""

from collections import Counter, defaultdict
from collections.abc import Generator, Iterator
from contextlib import closing
from dataclasses import astuple
from itertools import takewhile

from verl_compose.forecast.advice import advise
from verl_compose.forecast.budget import TokenBudget, charge
from verl_compose.forecast.figures import MeasuredGroup, depth_forecast, skipping
from verl_compose.forecast.plan import PlannedGroup, make_plan
from verl_compose.forecast.result import Forecast, ForecastSettings
from verl_compose.llm.client import CHARACTERS_PER_TOKEN, Client, CostEstimate
from verl_compose.llm.grading import ReplyGrader, template_opens_thinking
from verl_compose.llm.request import Reply
from verl_composition.analysis.bank import Bank
from verl_composition.chains.nouns import PassRate, SiteTrial
from verl_composition.progress import progress

Sample = tuple[PlannedGroup, int]
_ROUNDS_THAT_SHOW_THE_TEMPLATE = 4


class ForecastSession:
    def __init__(self, bank: Bank, source: str, settings: ForecastSettings, client: Client, reward: str) -> None:
        self._source, self._settings, self._client = source, settings, client
        self._plan, self._grader = make_plan(bank, settings), ReplyGrader(reward)
        self._samples = [(group, index) for group in self._plan.groups() for index in group.indexes]
        self._answered: set[Sample] = set()
        self._failed: set[Sample] = set()
        self._graded: dict[tuple[PlannedGroup, bool], MeasuredGroup] = {}
        self._ended = False
        spent = 0
        for group, index in self._samples:
            if reply := client.stored(group.request, index):
                self._answered.add((group, index))
                spent += charge(reply, settings.sampling.max_tokens)
        self._budget = TokenBudget(client, settings.budget, spent)

    def estimate(self) -> CostEstimate:
        """Before the budget ends the calls, which depends on how long the replies are."""
        costs = [self._client.estimate([one.request], len(one.indexes), one.indexes[0]) for one in self._plan.groups()]
        total = CostEstimate(*map(sum, zip(*map(astuple, costs), strict=True)))
        if self._settings.budget is not None:
            total.max_tokens = min(total.max_tokens, max(self._settings.budget - self._budget.spent, 0))
        return total

    def sample(self) -> Generator[None, None, None]:
        """Yields after each reply, so that the caller can keep a forecast as it grows."""
        self._grader.check(group.row for group in self._plan.groups())
        replies = self._client.run(lambda sample: self._budget.ask(sample[0].request, sample[1]), self._samples)
        with closing(replies):
            for position, reply in progress(replies, "Sampling", len(self._samples)):
                if reply:
                    (self._failed if reply.failure else self._answered).add(self._samples[position])
                    yield
        self._ended = True

    def forecast(self) -> Forecast:
        settings, measured = self._settings, self._measured()
        found = (depth_forecast(depth, measured, settings.steps * settings.batch_size) for depth in settings.depths)
        depths, skipped = [one for one in found if one], skipping(measured)
        notes = [*self._plan.notes, *self._notes(measured)]
        return Forecast(
            settings, self._source, self._budget.spent, depths, skipped, notes, advise(depths, skipped, settings)
        )

    def findings(self) -> tuple[dict[str, PassRate], dict[str, list[SiteTrial]]]:
        """What a bank can keep, by Seed id: the rates of plain Seeds, and the trials of single Sites."""
        pooled: dict[tuple[str, int | None], Counter[str]] = defaultdict(Counter)
        for one in self._measured():
            tail = one.planned.tail
            if one.planned.depth == 1 or (one.planned.skips and len(tail.sites) == 1):
                site = tail.sites[0].value if one.planned.skips else None
                pooled[tail.id, site].update(correct=one.correct, total=one.total, cut_off=one.cut_off)
        rates, trials, model = {}, defaultdict(list), self._settings.model
        for (id_, site), counts in pooled.items():
            if site is None:
                rates[id_] = PassRate(model, **counts)
            else:
                trials[id_].append(SiteTrial(model, site, counts["correct"], counts["total"]))
        return rates, trials

    def _rounds(self) -> list[list[PlannedGroup]]:
        """Those that are over. While replies are awaited, only the first ones: later rounds would favour short ones."""
        over = self._answered | self._failed

        def is_over(round_: list[PlannedGroup]) -> bool:
            return all((group, index) in over for group in round_ for index in group.indexes)

        return list((filter if self._ended else takewhile)(is_over, self._plan.rounds))

    def _measured(self) -> list[MeasuredGroup]:
        rounds, failed = self._rounds(), {group for group, _ in self._failed}
        first = (group for round_ in rounds[:_ROUNDS_THAT_SHOW_THE_TEMPLATE] for group in round_)
        thinking_open = template_opens_thinking(reply for group in first for reply in self._replies(group))
        whole = [group for round_ in rounds for group in round_ if group not in failed]
        for group in whole:
            if (group, thinking_open) not in self._graded:
                self._graded[group, thinking_open] = self._grade(group, thinking_open)
        return [self._graded[group, thinking_open] for group in whole]

    def _replies(self, group: PlannedGroup) -> list[Reply]:
        return [reply for index in group.indexes if (reply := self._client.stored(group.request, index))]

    def _grade(self, group: PlannedGroup, thinking_open: bool) -> MeasuredGroup:
        replies = self._replies(group)
        guesses = [0 if one.tokens else round(len(one.reasoning + one.text) / CHARACTERS_PER_TOKEN) for one in replies]
        return MeasuredGroup(
            group,
            correct=sum(self._grader.grade(reply, group.row, thinking_open).right for reply in replies),
            total=len(replies),
            cut_off=sum(reply.cut_off for reply in replies),
            tokens=sum(reply.tokens for reply in replies) + sum(guesses),
            prompt_tokens=replies[0].prompt_tokens,
            counted=not any(guesses),
        )

    def _notes(self, measured: list[MeasuredGroup]) -> Iterator[str]:
        if (done := len(self._rounds())) < self._settings.groups:
            cause, remedy = (
                (f"The budget of {self._settings.budget or 0:,} tokens ended", "A higher --budget goes")
                if self._ended
                else ("Sampling stopped", "The same command goes")
            )
            yield f"{cause} after {done:,} of {self._settings.groups:,} groups at each depth. {remedy} on from there."
        if failed := {group for group, _ in self._failed}:
            depths = ", ".join(map(str, sorted({group.depth for group in failed})))
            yield f"{len(failed):,} groups, of depth {depths}, are left out because a request failed."
        if not all(one.counted for one in measured):
            yield "The server counts no tokens. They are guessed, and the budget takes each reply as a full one."
