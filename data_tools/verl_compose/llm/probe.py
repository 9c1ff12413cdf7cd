"""Measures how often a model solves each Seed."""

from collections import Counter
from collections.abc import Iterator
from enum import Enum

from verl_compose.llm.client import Client
from verl_compose.llm.grading import GradedReply, ReplyGrader, template_opens_thinking
from verl_compose.llm.request import Request, SamplingParams
from verl_compose.progress import progress
from verl_composition.banks.bank import Bank
from verl_composition.chains.composer import Composer
from verl_composition.chains.nouns import PassRate
from verl_composition.chains.rows import Row, to_row


class SampleOutcome(Enum):
    """What became of one sample."""

    RIGHT = "right"
    WRONG = "wrong"
    NO_ANSWER = "no boxed answer"
    CUT_OFF = "cut off unsolved"
    # These two say nothing about the model, so they are no part of a pass rate.
    FAILED = "request failed (not counted)"
    UNGRADED = "grading timed out (not counted)"


def rows(bank: Bank) -> Iterator[Row]:
    """Each Seed, as training serves it."""
    composer = Composer(bank.style)
    return (to_row(composer.plain(seed), bank.style.data_source, index) for index, seed in enumerate(bank))


def requests(bank: Bank, sampling: SamplingParams) -> Iterator[Request]:
    return (Request(row["prompt"], sampling) for row in rows(bank))


def measure(
    bank: Bank, client: Client, sampling: SamplingParams, n: int, reward: str = "auto"
) -> tuple[dict[str, PassRate], Counter[SampleOutcome]]:
    """The pass rate of each Seed that has one, by id, and the outcomes of all samples."""
    grader, rates, outcomes = ReplyGrader(reward), {}, Counter[SampleOutcome]()
    grader.check(rows(bank))
    # Grading waits for all replies, which together show whether the template opens the thinking.
    sampled = progress(client.sample(requests(bank, sampling), n), "Probing", len(bank))
    thinking_open = template_opens_thinking(reply for _, replies in sampled for reply in replies)
    for seed, row in progress(zip(bank, rows(bank), strict=True), "Grading", len(bank)):
        replies = (client.stored(Request(row["prompt"], sampling), index) for index in range(n))
        counts = Counter(_outcome(grader.grade(reply, row, thinking_open) if reply else None) for reply in replies)
        outcomes += counts
        if total := n - counts[SampleOutcome.FAILED] - counts[SampleOutcome.UNGRADED]:
            rates[seed.id] = PassRate(client.model, counts[SampleOutcome.RIGHT], total, counts[SampleOutcome.CUT_OFF])
    return rates, outcomes


def _outcome(graded: GradedReply | None) -> SampleOutcome:
    if graded is None:
        return SampleOutcome.FAILED
    if graded.right:
        return SampleOutcome.RIGHT
    if graded.timed_out:
        return SampleOutcome.UNGRADED
    if graded.reply.cut_off:
        return SampleOutcome.CUT_OFF
    return SampleOutcome.WRONG if graded.answered else SampleOutcome.NO_ANSWER
