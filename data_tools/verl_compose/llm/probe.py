"""Measures how often a model solves each Seed, as it stands or with a Site hidden."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from enum import Enum

from verl_compose.llm.client import Client
from verl_compose.llm.grading import GradedReply, ReplyGrader, template_opens_thinking
from verl_compose.llm.request import Request, SamplingParams
from verl_composition.analysis.bank import Bank
from verl_composition.chains.composer import Composer
from verl_composition.chains.nouns import PassRate, Seed, Site, SiteTrial
from verl_composition.chains.offers import free_symbols
from verl_composition.chains.render import PromptStyle, mask
from verl_composition.chains.rows import Row, to_row
from verl_composition.progress import progress


class SampleOutcome(Enum):
    """What became of one sample."""

    RIGHT = "right"
    WRONG = "wrong"
    NO_ANSWER = "no boxed answer"
    CUT_OFF = "cut off unsolved"
    # These two say nothing about the model, so they are no part of a pass rate.
    FAILED = "request failed (not counted)"
    UNGRADED = "grading timed out (not counted)"


def masked(seed: Seed, sites: Sequence[Site]) -> Seed:
    """`seed` with a symbol for each of `sites`, and nothing that says what they stand for. It keeps its id."""
    symbols = free_symbols(seed.letters, len(sites)) or [f"X_{{{place}}}" for place in range(len(sites))]
    pieces = [
        (replace(site, spans=(span,)), symbol)
        for site, symbol in zip(sites, symbols, strict=True)
        for span in site.spans
    ]
    problem = seed.problem
    # From the right, so that no edit moves a span that is still to come.
    for piece, symbol in sorted(pieces, key=lambda one: -one[0].spans[0].start):
        problem = mask(problem, piece, symbol, "" if seed.money else "$")
    return replace(seed, problem=problem, sites=tuple(sites))


def site_questions(seeds: Iterable[Seed]) -> list[Seed]:
    return [masked(seed, [site]) for seed in seeds for site in seed.sites]


def rows(seeds: Iterable[Seed], style: PromptStyle) -> Iterator[Row]:
    """Each Seed, as training serves it."""
    composer = Composer(style)
    return (to_row(composer.plain(seed), style.data_source, index) for index, seed in enumerate(seeds))


def requests(seeds: Iterable[Seed], style: PromptStyle, sampling: SamplingParams) -> Iterator[Request]:
    return (Request(row["prompt"], sampling) for row in rows(seeds, style))


def measure(
    bank: Bank, client: Client, sampling: SamplingParams, n: int, reward: str = "auto"
) -> tuple[dict[str, PassRate], Counter[SampleOutcome]]:
    """The pass rate of each Seed that has one, by id, and the outcomes of all samples."""
    rates, outcomes = _measure(list(bank), bank.style, client, sampling, n, reward)
    return {seed.id: rate for seed, rate in zip(bank, rates, strict=True) if rate}, outcomes


def measure_sites(
    bank: Bank, client: Client, sampling: SamplingParams, n: int, reward: str = "auto"
) -> tuple[dict[str, list[SiteTrial]], Counter[SampleOutcome]]:
    """The trials of each Seed's Sites, by its id, and the outcomes of all samples."""
    questions, trials = site_questions(bank), defaultdict(list)
    rates, outcomes = _measure(questions, bank.style, client, sampling, n, reward)
    for seed, rate in zip(questions, rates, strict=True):
        if rate:
            trials[seed.id].append(SiteTrial(rate.model, seed.sites[0].value, rate.correct, rate.total))
    # Two Sites with one value are recorded as one, and of equal trials the last decides.
    return {id_: sorted(some, key=lambda trial: trial.correct) for id_, some in trials.items()}, outcomes


def _measure(
    seeds: Sequence[Seed], style: PromptStyle, client: Client, sampling: SamplingParams, n: int, reward: str
) -> tuple[list[PassRate | None], Counter[SampleOutcome]]:
    grader, rates, outcomes = ReplyGrader(reward), [], Counter[SampleOutcome]()
    grader.check(rows(seeds, style))
    # Grading waits for all replies, which together show whether the template opens the thinking.
    sampled = progress(client.sample(requests(seeds, style, sampling), n), "Probing", len(seeds))
    thinking_open = template_opens_thinking(reply for _, replies in sampled for reply in replies)
    for row in progress(rows(seeds, style), "Grading", len(seeds)):
        replies = (client.stored(Request(row["prompt"], sampling), index) for index in range(n))
        counts = Counter(_outcome(grader.grade(reply, row, thinking_open) if reply else None) for reply in replies)
        outcomes += counts
        total = n - counts[SampleOutcome.FAILED] - counts[SampleOutcome.UNGRADED]
        rate = PassRate(client.model, counts[SampleOutcome.RIGHT], total, counts[SampleOutcome.CUT_OFF])
        rates.append(rate if total else None)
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
