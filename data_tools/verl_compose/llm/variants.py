"""Has a model propose variants of a seed, and keeps those that separate solutions of the changed problem confirm.

The model may also give a formula for the answer, which our own arithmetic evaluates. The summary counts the seeds that
get no variant by these reasons, after `llm_`:

- `declined`: the model saw no number that can change.
- `formula_misses_label`, `formula_contradicts_answer`: the formula fails at the old value, or at the new one.
- `value_unsuitable`: the new value is below 3, too large, or printed in the problem.
- `answer_unreadable`, `answer_guessable`: the new answer cannot be graded, or equals the old answer or the new value.
- `ill_posed`, `solutions_disagree`: a separate solution found the problem faulty, or reached another answer.
"""

import asyncio
import re
from collections.abc import Sequence
from dataclasses import replace

from verl_compose.llm import questions
from verl_compose.llm.questions import Answer, Ask, Rejected
from verl_composition.analysis.rules.refusals import MAX_VALUE
from verl_composition.analysis.rules.sentences import without_drawings
from verl_composition.analysis.seeds.answers import answer_in_cell
from verl_composition.analysis.spelling import same_answer
from verl_composition.analysis.variants import variant_of
from verl_composition.analysis.variants.formulas import value_of_formula
from verl_composition.analysis.variants.values import SMALLEST_VALUE
from verl_composition.chains.types import Seed, Site, Variant
from verl_composition.chains.variants import changed_problem
from verl_composition.reward.comparison import gold_fault

_SOLUTIONS = 2  # How many separate solutions must agree with a proposal.
_UNIT = re.compile(r"^\\\$|(?:\^\{?\\circ\}?|\\%|\\text\{[ a-z]+\})$")
_VARIABLE = re.compile(r"(?<![A-Za-z\\])N(?![A-Za-z])")


def wants_variants(seed: Seed) -> bool:
    """A drawing is made to the scale of the original numbers, so a seed with one is left alone."""
    return bool(seed.sites) and not seed.has_variants and not without_drawings(seed.problem)[1]


async def add_variants(ask: Ask, seed: Seed) -> Seed:
    """Return `seed` with variants of one site, or raise Rejected. It takes at most five calls."""
    sites = seed.sites[: questions.MAX_OPTIONS]
    proposal = await ask(questions.vary(seed.problem, seed.answer, questions.options(seed.problem, sites)))
    if not proposal["option"]:
        raise Rejected("declined")
    site, formula = sites[proposal["option"] - 1], proposal["formula"].strip()
    if formula and not _gives(formula, site.value, seed.answer):
        raise Rejected("formula_misses_label")
    variants: list[Variant] = []
    rejections = []
    for value, answer in _pairs(proposal):
        try:
            variants.append(await _confirmed(ask, seed, site, formula, value, answer))
        except Rejected as rejected:
            rejections.append(rejected)
    if not variants:
        raise rejections[0]
    return replace(seed, sites=_with_variants(seed.sites, site, variants))


def _pairs(proposal: Answer) -> list[tuple[int, str]]:
    return list({proposal[f"{nth}_value"]: proposal[f"{nth}_answer"] for nth in ("first", "second")}.items())


def _with_variants(sites: Sequence[Site], changed: Site, variants: Sequence[Variant]) -> tuple[Site, ...]:
    return tuple(replace(site, variants=tuple(variants)) if site is changed else site for site in sites)


async def _confirmed(ask: Ask, seed: Seed, site: Site, formula: str, value: int, proposed: str) -> Variant:
    if not (SMALLEST_VALUE <= value <= MAX_VALUE and site.value > 0) or value in (site.value, *seed.numbers):
        raise Rejected("value_unsuitable")
    answer = answer_in_cell(proposed)
    if not isinstance(answer, str) or gold_fault(answer):
        raise Rejected("answer_unreadable")
    if formula and not _gives(formula, value, answer):
        raise Rejected("formula_contradicts_answer")
    if answer == str(value) or await _same(answer, seed.answer):
        raise Rejected("answer_guessable")
    problem = changed_problem(seed.problem, site, value)
    for sample in range(_SOLUTIONS):
        solution = await ask(questions.solve(problem, sample))
        if not solution["well_posed"]:
            raise Rejected("ill_posed")
        solved = answer_in_cell(solution["answer"])
        if not (isinstance(solved, str) and await _same(solved, answer)):
            raise Rejected("solutions_disagree")
    return variant_of(seed, site, value, answer)


def _gives(formula: str, value: int, answer: str) -> bool:
    """Whether our arithmetic finds that `formula` equals `answer` where N has this value."""
    computed = value_of_formula(_VARIABLE.sub(f"({value})", formula))
    return computed is not None and computed == value_of_formula(_UNIT.sub("", answer))


async def _same(first: str, second: str) -> bool:
    """The comparison may wait for the symbolic engine, which must not hold up the other requests."""
    return await asyncio.to_thread(same_answer, first, second)
