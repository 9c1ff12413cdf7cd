"""Has a model find the head and the sites of each seed. It is the paper's LLM composer, run once for each seed.

The model proposes a head (an integer defined from the answer), and picks sites from the constants that the rules can
replace. This code makes all edits and comparisons, so the model cannot alter a problem, and its output is never run.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from enum import Enum

from verl_compose.llm import questions
from verl_compose.llm.client import Client
from verl_compose.llm.questions import Answer, Question
from verl_compose.llm.request import DEFAULT_MAX_TOKENS, Reply, Request
from verl_compose.wording import counts_line
from verl_composition.analysis import rules
from verl_composition.analysis.bank import Bank
from verl_composition.chains.nouns import ANSWER, RULES, Head, Seed, Site
from verl_composition.chains.render import mask
from verl_composition.chains.text import numbers_in
from verl_composition.progress import progress

_LLM, _HYBRID = "llm", "hybrid"
_MAX_OPTIONS = 20  # The most constants that the model is asked to choose from.
_CONTEXT_CHARS = 25  # How much text is shown on each side of such a constant.
# A definition may use these even if the answer contains them, as in "at x = 2" or "100 times the answer".
_HARMLESS_NUMBERS = frozenset((0, 1, 2, 10, 100))
_THE_ANSWER = re.compile(r"\bthe (?:final )?answer\b(?: to (?:the|this) problem\b)?", re.IGNORECASE)
# A definition goes into training prompts, so it may hold only words and arithmetic: no line break, tag or LaTeX.
_PHRASE = re.compile(r"(?:[A-Za-z0-9 ,'()+*/^=%°π-]|(?<=\d)\.(?=\d)){1,200}")
_SENTENCE = re.compile(r"(?:the (?:final )?answer|x) (?:is|are|was|has|equals|must|can|=) |let ", re.IGNORECASE)


class Refusal(Enum):
    """Why the model's proposal was not used. `Failure`, `ReplyFault` and `rules.head_fault` name the other reasons."""

    DECLINED = "declined"
    NOT_A_PHRASE = "definition_not_a_phrase"
    NOT_AN_INTEGER = "answer_not_an_integer"
    SHOWS_ANSWER = "definition_shows_answer"
    CONTRADICTS_RULES = "value_contradicts_answer"
    ILL_DEFINED = "ill_defined"
    VALUES_DIFFER = "values_differ"
    CHANGES_PROBLEM = "mask_changes_problem"
    NOT_NEEDED = "constant_not_needed"


class _Rejection(Exception):
    def __init__(self, reason: Refusal | str) -> None:
        self.reason = f"llm_{reason.value if isinstance(reason, Refusal) else reason}"


@dataclass(frozen=True)
class _Task:
    """What to ask about one seed."""

    seed: Seed
    wants_head: bool
    candidates: Sequence[Site]


def analyse_bank(
    bank: Bank, client: Client, *, hybrid: bool = False, dry_run: bool = False, max_tokens: int = DEFAULT_MAX_TOKENS
) -> tuple[Bank, str]:
    """Return `bank` as analysed by the model, and a summary of the cost. A dry run returns `bank` unchanged.

    `hybrid` keeps what the rules found and asks only for a missing head or site. A user's own analysis is kept.
    """
    tasks = [_task(seed, hybrid) for seed in progress(bank, "Finding constants", len(bank))]
    asked = [task for task in tasks if task.wants_head or task.candidates]
    analyser = _Analyser(client, max_tokens)
    opening = f"{len(asked):,} of {len(bank):,} seeds go to {client.model}."
    if dry_run:
        samples = ((request, 0) for task in asked for request in analyser.expected_requests(task))
        return bank, f"{opening}\n{client.estimate(samples)}"
    seeds = [seed for _, seed in progress(client.run(analyser.analyse, asked), "Asking the model", len(asked))]
    result = Bank([*seeds, *(task.seed for task in tasks)], bank.style)
    heads = _summary_line("Heads", (result[task.seed.id].no_head for task in asked if task.wants_head))
    sites = _summary_line("Sites", (result[task.seed.id].no_site for task in asked if task.candidates))
    return result, "\n".join([opening, heads, sites, str(client.usage)])


def _task(seed: Seed, hybrid: bool) -> _Task:
    if seed.analyser not in (RULES, _LLM, _HYBRID) or rules.seed_fault(seed.problem, seed.answer):
        return _Task(seed, False, ())
    strict = {site.spans for site in seed.sites if site.strict}
    if not hybrid:
        seed = replace(seed, heads=(), sites=(), no_site=seed.no_site or rules.NoSite.NO_NUMBER.value, analyser=_LLM)
    candidates = [] if seed.sites else rules.candidate_sites(seed.problem, seed.answer)
    # A site is strict only if neither the rules nor the model can tell its value from the rest of the problem.
    candidates = [replace(site, strict=site.spans in strict) for site in candidates]
    return _Task(seed, not seed.heads, sorted(candidates, key=lambda site: not site.strict)[:_MAX_OPTIONS])


@dataclass(frozen=True)
class _Analyser:
    """Makes at most five calls for a seed: two for its head, one to choose two sites, and one to confirm each."""

    client: Client
    max_tokens: int

    async def analyse(self, task: _Task) -> Seed:
        seed = task.seed
        if task.wants_head:
            try:
                seed = replace(seed, heads=(await self._head(seed),), no_head="")
            except _Rejection as rejected:
                seed = replace(seed, no_head=rejected.reason)
        if task.candidates:
            try:
                seed = replace(seed, sites=await self._sites(seed, task.candidates), no_site="")
            except _Rejection as rejected:
                seed = replace(seed, no_site=rejected.reason)
        if (seed.heads, seed.sites) == (task.seed.heads, task.seed.sites):
            return seed
        return replace(seed, analyser=_HYBRID if task.seed.heads or task.seed.sites else _LLM)

    def expected_requests(self, task: _Task) -> Iterator[Request]:
        """For a dry run: the requests that `analyse` would make, assuming the worst where no reply is stored yet."""
        seed = task.seed
        if task.wants_head:
            question = questions.define(seed.problem, seed.answer)
            yield question.request(self.max_tokens)
            with suppress(_Rejection):
                answer = self._stored(question)
                head = _proposed_head(answer, seed) if answer else Head(0, f"a number that depends on {ANSWER}")
                yield _derive(seed, head).request(self.max_tokens)
        with suppress(_Rejection):
            chosen = task.candidates[:2]
            if len(task.candidates) > 1:
                question = _choose(seed, task.candidates)
                yield question.request(self.max_tokens)
                if answer := self._stored(question):
                    chosen = _chosen(answer, task.candidates)
            for site in chosen:
                question = _confirm(seed, site)
                yield question.request(self.max_tokens)
                with suppress(_Rejection):
                    if (answer := self._stored(question)) and _is_good_site(answer):
                        break

    async def _head(self, seed: Seed) -> Head:
        head = _proposed_head(await self._ask(questions.define(seed.problem, seed.answer)), seed)
        again = await self._ask(_derive(seed, head))
        if not again["well_defined"]:
            raise _Rejection(Refusal.ILL_DEFINED)
        if again["value"] != head.value:
            raise _Rejection(Refusal.VALUES_DIFFER)
        return head

    async def _sites(self, seed: Seed, candidates: Sequence[Site]) -> tuple[Site, ...]:
        if len(candidates) > 1:
            candidates = _chosen(await self._ask(_choose(seed, candidates)), candidates)
        sites, rejections = [], []
        for site in candidates:
            try:
                verdicts = await self._ask(_confirm(seed, site))
                sites.append(_confirmed(verdicts, site))
            except _Rejection as rejected:
                rejections.append(rejected)
            else:
                if _is_good_site(verdicts):
                    break
        if not sites:
            raise rejections[0]
        return tuple(reversed(sites))  # if there are two, the first choice was guessable, so it goes last

    async def _ask(self, question: Question) -> Answer:
        return _answer(question, await self.client.ask(question.request(self.max_tokens)))

    def _stored(self, question: Question) -> Answer | None:
        reply = self.client.stored(question.request(self.max_tokens))
        return _answer(question, reply) if reply else None


def _answer(question: Question, reply: Reply) -> Answer:
    answer = question.read(reply)
    if isinstance(answer, str):
        raise _Rejection(answer)
    return answer


def _proposed_head(answer: Answer, seed: Seed) -> Head:
    if not answer["possible"]:
        raise _Rejection(Refusal.DECLINED)
    phrase = answer["definition"].strip().removeprefix("Let X be ").removesuffix(".")
    if not _PHRASE.fullmatch(phrase) or _SENTENCE.match(phrase):
        raise _Rejection(Refusal.NOT_A_PHRASE)
    head = Head(answer["value"], _THE_ANSWER.sub(ANSWER, re.sub(r"^The\b", "the", phrase)), "llm")
    if fault := rules.head_fault(head, seed.problem):
        raise _Rejection(fault)
    if numbers_in(phrase) & numbers_in(seed.answer) - _HARMLESS_NUMBERS:
        raise _Rejection(Refusal.SHOWS_ANSWER)
    # Where the rules can evaluate the definition, their value overrules the model's.
    exact = rules.find_heads(seed.problem, seed.answer)
    values = [known.value for known in exact if known.definition == head.definition]
    if head.definition == ANSWER and not values:
        raise _Rejection(Refusal.NOT_AN_INTEGER)
    if values and head.value not in values:
        raise _Rejection(Refusal.CONTRADICTS_RULES)
    # The composer relies on these kinds to keep a chain's label different from the earlier problems' answers.
    kinds = [known.kind for known in exact if known.value == head.value and known.kind in ("integer", "unit")]
    return replace(head, kind=kinds[0]) if kinds else head


def _derive(seed: Seed, head: Head) -> Question:
    return questions.derive(seed.problem, seed.answer, head.definition.replace(ANSWER, "the answer"))


def _choose(seed: Seed, candidates: Sequence[Site]) -> Question:
    options = []
    for site in candidates:
        span = site.spans[0]
        around = seed.problem[max(span.start - _CONTEXT_CHARS, 0) : span.end + _CONTEXT_CHARS]
        copies = f" (all {len(site.spans)} copies)" if len(site.spans) > 1 else ""
        options.append(f'the {site.value}{copies} in "{" ".join(around.split())}"')
    return questions.choose(seed.problem, options)


def _chosen(answer: Answer, candidates: Sequence[Site]) -> list[Site]:
    if not answer["best"]:
        raise _Rejection(Refusal.DECLINED)
    return [candidates[number - 1] for number in dict.fromkeys((answer["best"], answer["second_best"])) if number]


def _confirm(seed: Seed, site: Site) -> Question:
    symbol = next((letter for letter in "YZWUVPQ" if letter not in seed.letters), "Y_{99}")
    masked = mask(seed.problem, site, symbol, "" if seed.money else "$")
    return questions.confirm(seed.problem, masked, symbol, site.value)


def _confirmed(verdicts: Answer, site: Site) -> Site:
    if not verdicts["same_problem"]:
        raise _Rejection(Refusal.CHANGES_PROBLEM)
    if not verdicts["needed"]:
        raise _Rejection(Refusal.NOT_NEEDED)
    return replace(site, strict=site.strict and not verdicts["given_away"])


def _is_good_site(verdicts: Answer) -> bool:
    """Whether the site passed all three checks, so that the second choice need not be tried."""
    return verdicts["same_problem"] and verdicts["needed"] and not verdicts["given_away"]


def _summary_line(what: str, reasons: Iterable[str]) -> str:
    counts = Counter(reasons)
    total, accepted = counts.total(), counts.pop("", 0)
    return f"{what} accepted: {accepted:,} of {total:,}." + (f" Rejected: {counts_line(counts)}." if counts else "")
