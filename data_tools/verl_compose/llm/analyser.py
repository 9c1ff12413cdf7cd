"""Has a model find the head and the sites of each seed. It is the paper's LLM composer, run once for each seed.

The model proposes a head (an integer defined from the answer), and picks sites from the constants that the rules can
replace. This code makes all edits and comparisons, so the model cannot alter a problem, and its output is never run.
Its only words that reach a prompt are the head's definition. If it derives the same wrong value twice, nothing notices.

A seed that gets no head or no site records one of these reasons, after `llm_`:

- `declined`: the model saw no good definition or constant.
- `definition_not_a_phrase`, `definition_ignores_answer`, `definition_has_fresh_letters`: the words cannot stand in a
  prompt, since they are no plain phrase, do not mention the answer, or use a letter that the problem lacks.
- `definition_shows_value`, `definition_shows_answer`: the words give away the value, or a number of the answer.
- `answer_not_an_integer`, `value_contradicts_answer`, `too_large`: the value fails one of our exact checks.
- `ill_defined`, `values_differ`: the second call, which does not see the value, found none or another.
- `mask_changes_problem`, `constant_not_needed`: the model did not confirm the problem with its number hidden.
- `reply_cut_off`, `reply_not_json`, `reply_off_schema`: the reply holds no answer that can be read.
- The values of `Failure`: there was no reply, and the same command asks again.
"""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from verl_compose.llm import questions
from verl_compose.llm.client import Client
from verl_compose.llm.questions import Answer, Ask, Question, Rejected
from verl_compose.llm.request import DEFAULT_MAX_TOKENS, Request
from verl_compose.llm.variants import add_variants, wants_variants
from verl_compose.wording import counts_line
from verl_composition.analysis import rules
from verl_composition.analysis.bank import Bank
from verl_composition.chains.render import mask
from verl_composition.chains.text import numbers_in
from verl_composition.chains.types import ANSWER, RULES, Head, Seed, Site
from verl_composition.progress import progress

_LLM, _HYBRID = "llm", "hybrid"
# A definition may use these even if the answer contains them, as in "at x = 2" or "100 times the answer".
_HARMLESS_NUMBERS = frozenset((0, 1, 2, 10, 100))
_THE_ANSWER = re.compile(r"\bthe (?:final )?answer\b(?: to (?:the|this) problem\b)?", re.IGNORECASE)
# A definition goes into training prompts, so it may hold only words and arithmetic: no line break, tag or LaTeX.
_PHRASE = re.compile(r"(?:[A-Za-z0-9 ,'()+*/^=%°π-]|(?<=\d)\.(?=\d)){1,200}")
_SENTENCE = re.compile(r"(?:the (?:final )?answer|x) (?:is|are|was|has|equals|must|can|=) |let ", re.IGNORECASE)
# What a dry run assumes for a reply that is not stored yet: the answers that lead to the most further calls.
_COSTLIEST_ANSWERS = {
    "possible": True,
    "definition": "a number that depends on the answer",
    "value": 0,
    "well_defined": False,
    "best": 1,
    "second_best": 2,
    "same_problem": True,
    "needed": True,
    "given_away": True,
    "option": 1,
    "formula": "",
    "first_value": 1_000_003,
    "second_value": 1_000_033,
    "well_posed": True,
    **dict.fromkeys(("first_answer", "second_answer", "answer"), "1000037"),
}


@dataclass(frozen=True)
class _Task:
    """What to ask about one seed."""

    seed: Seed
    wants_head: bool
    candidates: Sequence[Site]
    may_vary: bool = False


def analyse_bank(
    bank: Bank,
    client: Client,
    *,
    hybrid: bool = False,
    variants: bool = False,
    dry_run: bool = False,
    max_tokens: int = DEFAULT_MAX_TOKENS,
) -> tuple[Bank, str]:
    """Return `bank` as analysed by the model, and a summary of the cost. A dry run returns `bank` unchanged.

    `hybrid` keeps what the rules found and asks only for a missing head or site. A user's own analysis is kept.
    With `variants`, the model is also asked to vary each seed that has a site and no variant.
    """
    tasks = [_task(seed, hybrid, variants) for seed in progress(bank, "Finding constants", len(bank))]
    asked = [
        task for task in tasks if task.wants_head or task.candidates or (task.may_vary and wants_variants(task.seed))
    ]
    opening = f"{len(asked):,} of {len(bank):,} seeds go to {client.model}."
    expected: list[tuple[Request, int]] = []
    varied: list[str] = []

    async def ask(question: Question) -> Answer:
        request, sample = question.request(max_tokens), question.sample or 0
        if not dry_run:
            return question.read(await client.ask(request, sample))
        expected.append((request, sample))
        return question.read(reply) if (reply := client.stored(request, sample)) else _COSTLIEST_ANSWERS

    async def analyse(task: _Task) -> Seed:
        seed = await _analyse(ask, task)
        if task.may_vary and wants_variants(seed):
            try:
                seed = await add_variants(ask, seed)
                varied.append("")
            except Rejected as reason:
                varied.append(f"llm_{reason}")
        return seed

    analysed = client.run(analyse, asked)
    seeds = [seed for _, seed in progress(analysed, "Counting calls" if dry_run else "Asking the model", len(asked))]
    if dry_run:
        return bank, f"{opening}\n{client.estimate(expected)}"
    result = Bank([*seeds, *(task.seed for task in tasks)], bank.style)
    heads = _summary_line("Heads", (result[task.seed.id].no_head for task in asked if task.wants_head))
    sites = _summary_line("Sites", (result[task.seed.id].no_site for task in asked if task.candidates))
    lines = [
        opening,
        heads,
        sites,
        *([_summary_line("Variants", sorted(varied))] if variants else []),
        str(client.usage),
    ]
    return result, "\n".join(lines)


def _task(seed: Seed, hybrid: bool, may_vary: bool) -> _Task:
    has_a_role = bool(seed.heads or seed.sites)
    if seed.analyser not in (RULES, _LLM, _HYBRID) or rules.seed_fault(seed.problem, seed.answer, trusted=has_a_role):
        return _Task(seed, False, ())
    known = {site.spans: site for site in seed.sites}
    if not hybrid:
        seed = replace(seed, heads=(), sites=(), no_site=seed.no_site or rules.NoSite.NO_NUMBER.value, analyser=_LLM)
    candidates = [] if seed.sites else rules.candidate_sites(seed.problem, seed.answer)
    # A site is strict only if neither the rules nor the model can tell its value from the rest of the problem.
    candidates = [known.get(site.spans, site) for site in candidates]
    return _Task(
        seed, not seed.heads, sorted(candidates, key=lambda site: not site.strict)[: questions.MAX_OPTIONS], may_vary
    )


async def _analyse(ask: Ask, task: _Task) -> Seed:
    """Makes at most five calls for a seed: two for its head, one to choose two sites, and one to confirm each."""
    seed = task.seed
    if task.wants_head:
        try:
            seed = replace(seed, heads=(await _find_head(ask, seed),), no_head="")
        except Rejected as reason:
            seed = replace(seed, no_head=f"llm_{reason}")
    if task.candidates:
        try:
            seed = replace(seed, sites=await _find_sites(ask, seed, task.candidates), no_site="")
        except Rejected as reason:
            seed = replace(seed, no_site=f"llm_{reason}")
    if (seed.heads, seed.sites) == (task.seed.heads, task.seed.sites):
        return seed
    return replace(seed, analyser=_HYBRID if task.seed.heads or task.seed.sites else _LLM)


async def _find_head(ask: Ask, seed: Seed) -> Head:
    head = _proposed_head(await ask(questions.define(seed.problem, seed.answer)), seed)
    again = await ask(questions.derive(seed.problem, seed.answer, head.definition.replace(ANSWER, "the answer")))
    if not again["well_defined"]:
        raise Rejected("ill_defined")
    if again["value"] != head.value:
        raise Rejected("values_differ")
    return head


async def _find_sites(ask: Ask, seed: Seed, candidates: Sequence[Site]) -> tuple[Site, ...]:
    if len(candidates) > 1:
        candidates = await _choose(ask, seed, candidates)
    sites, rejections = [], []
    for site in candidates:
        try:
            given_away = await _confirm(ask, seed, site)
        except Rejected as rejected:
            rejections.append(rejected)
            continue
        sites.append(replace(site, strict=site.strict and not given_away))
        if not given_away:
            break
    if not sites:
        raise rejections[0]
    return tuple(reversed(sites))  # if there are two, the first choice was guessable, so it goes last


def _proposed_head(answer: Answer, seed: Seed) -> Head:
    if not answer["possible"]:
        raise Rejected("declined")
    phrase = answer["definition"].strip().removeprefix("Let X be ").removesuffix(".")
    if not _PHRASE.fullmatch(phrase) or _SENTENCE.match(phrase):
        raise Rejected("definition_not_a_phrase")
    head = Head(answer["value"], _THE_ANSWER.sub(ANSWER, re.sub(r"^The\b", "the", phrase)), "llm")
    if fault := rules.head_fault(head, seed.problem):
        raise Rejected(fault)
    if numbers_in(phrase) & numbers_in(seed.answer) - _HARMLESS_NUMBERS:
        raise Rejected("definition_shows_answer")
    # Where the rules can evaluate the definition, their value overrules the model's.
    exact = rules.find_heads(seed.problem, seed.answer)
    values = [known.value for known in exact if known.definition == head.definition]
    if head.definition == ANSWER and not values:
        raise Rejected("answer_not_an_integer")
    if values and head.value not in values:
        raise Rejected("value_contradicts_answer")
    # The composer relies on these kinds to keep a chain's label different from the earlier problems' answers.
    kinds = [known.kind for known in exact if known.value == head.value and known.kind in ("integer", "unit")]
    return replace(head, kind=kinds[0]) if kinds else head


async def _choose(ask: Ask, seed: Seed, candidates: Sequence[Site]) -> list[Site]:
    """The model's first choice, and its second if it has one."""
    answer = await ask(questions.choose(seed.problem, questions.options(seed.problem, candidates)))
    if not answer["best"]:
        raise Rejected("declined")
    return [candidates[number - 1] for number in dict.fromkeys((answer["best"], answer["second_best"])) if number]


async def _confirm(ask: Ask, seed: Seed, site: Site) -> bool:
    """Reject a site that cannot be masked. Return whether the rest of the problem gives its value away."""
    symbol = next((letter for letter in "YZWUVPQ" if letter not in seed.letters), "Y_{99}")
    masked = mask(seed.problem, site, symbol, "" if seed.money else "$")
    verdicts = await ask(questions.confirm(seed.problem, masked, symbol, site.value))
    if not verdicts["same_problem"]:
        raise Rejected("mask_changes_problem")
    if not verdicts["needed"]:
        raise Rejected("constant_not_needed")
    return verdicts["given_away"]


def _summary_line(what: str, reasons: Iterable[str]) -> str:
    counts = Counter(reasons)
    total, accepted = counts.total(), counts.pop("", 0)
    return f"{what} accepted: {accepted:,} of {total:,}." + (f" Rejected: {counts_line(counts)}." if counts else "")
