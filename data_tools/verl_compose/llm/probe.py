"""Measures how often a model solves each Seed."""

from collections import Counter
from collections.abc import Iterator
from enum import Enum

from verl_compose.llm.client import Client
from verl_compose.llm.grading import GradedReply, grade_reply
from verl_compose.llm.request import Request, SamplingParams
from verl_compose.progress import progress
from verl_composition.banks.bank import Bank
from verl_composition.chains.composer import Composer
from verl_composition.chains.nouns import PassRate


class SampleOutcome(Enum):
    """What became of one sample."""

    RIGHT = "right"
    WRONG = "wrong"
    NO_ANSWER = "no boxed answer"
    CUT_OFF = "cut off unsolved"
    # These two say nothing about the model, so they are no part of a pass rate.
    FAILED = "request failed (not counted)"
    UNGRADED = "grading timed out (not counted)"


def requests(bank: Bank, sampling: SamplingParams) -> Iterator[Request]:
    """Each Seed, worded as training words it."""
    composer = Composer(bank.style)
    return (Request(composer.plain(seed).messages, sampling) for seed in bank)


def measure(
    bank: Bank, client: Client, sampling: SamplingParams, n: int
) -> tuple[dict[str, PassRate], Counter[SampleOutcome]]:
    """The pass rate of each Seed that has one, by id, and the outcomes of all samples."""
    seeds, rates, outcomes = list(bank), {}, Counter[SampleOutcome]()
    for position, replies in progress(client.sample(requests(bank, sampling), n), "Probing", len(seeds)):
        seed = seeds[position]
        counts = Counter(_outcome(grade_reply(reply, bank.style.data_source, seed.answer)) for reply in replies)
        outcomes += counts
        if total := n - counts[SampleOutcome.FAILED] - counts[SampleOutcome.UNGRADED]:
            rates[seed.id] = PassRate(client.model, counts[SampleOutcome.RIGHT], total, counts[SampleOutcome.CUT_OFF])
    return rates, outcomes


def _outcome(graded: GradedReply) -> SampleOutcome:
    if graded.reply.failure:
        return SampleOutcome.FAILED
    # As in training, a reply that boxes the right answer and then runs on to the limit is right.
    if graded.right:
        return SampleOutcome.RIGHT
    if graded.scores["timeout"]:
        return SampleOutcome.UNGRADED
    if graded.reply.cut_off:
        return SampleOutcome.CUT_OFF
    return SampleOutcome.NO_ANSWER if graded.answer is None else SampleOutcome.WRONG
