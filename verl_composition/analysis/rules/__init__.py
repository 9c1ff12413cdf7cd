"""Finds a seed's heads and sites by rule (see docs/data.md). These functions are pure, and raise on no text."""

import re
from dataclasses import replace

from verl_composition.analysis.rules.heads.kinds import head_fault, heads_for
from verl_composition.analysis.rules.refusals import NoHead, NoSite, SeedFault
from verl_composition.analysis.rules.screening import screen
from verl_composition.analysis.rules.sentences import question_start, without_drawings
from verl_composition.analysis.rules.sites.context import read_context
from verl_composition.analysis.rules.sites.selection import replaceable, sites_for
from verl_composition.answers.forms import Named, Quantity, read_answer
from verl_composition.chains.text import dollars_are_money, seed_id
from verl_composition.chains.types import Head, Seed, Site

__all__ = ["NoHead", "NoSite", "SeedFault", "analyse", "candidate_sites", "find_heads", "head_fault", "seed_fault"]

_PLAIN_INTEGER = re.compile(r"-?[1-9][0-9]{0,12}")
# Answers that start like this are not integers, and skipping them saves most of the time spent on parsing.
_PLAINLY_NO_INTEGER = re.compile(r"-?\d* ?(?:\\(?:[dt]?frac|sqrt|pi|begin|left))|[(\[]")


def analyse(problem: str, answer: str, domain: str = "math", *, trusted: bool = False) -> Seed:
    """The Seed with its Heads and Sites, or the reason why it has none. A `trusted` one need not look quantitative."""
    fault = screen(problem, answer, trusted)
    if fault is SeedFault.TOO_LONG:
        # `Seed.create` would scan the whole text for its letters and numbers, which nothing will use.
        return Seed(seed_id(problem), problem, answer, domain, "", (), False, (), (), fault.value, fault.value)
    seed = Seed.create(problem, answer, domain)
    if fault:
        return replace(seed, no_head=fault.value, no_site=fault.value)
    text, drawing = without_drawings(problem)
    asked = question_start(text)
    heads = heads_for(text, text[asked:], answer, domain)
    context = read_context(text, drawing, asked, seed.money, answer)
    sites = context if isinstance(context, NoSite) else sites_for(context, answer, _integer_answer(answer))
    heads, no_head = ((), heads.value) if isinstance(heads, NoHead) else (heads, "")
    sites, no_site = ((), sites.value) if isinstance(sites, NoSite) else (sites, "")
    return replace(seed, heads=heads, sites=sites, no_head=no_head, no_site=no_site)


def seed_fault(problem: str, answer: str, *, trusted: bool = False) -> str:
    """Why a Seed may not be composed at all, whoever analyses it, or "". A model may get a number from a word."""
    fault = screen(problem, answer, trusted)
    return fault.value if fault and fault is not SeedFault.TEXT_ANSWER else ""


def find_heads(problem: str, answer: str) -> tuple[Head, ...]:
    """The Heads that `analyse` finds in a trusted problem, best first."""
    return analyse(problem, answer, trusted=True).heads


def candidate_sites(problem: str, answer: str) -> list[Site]:
    """Every number that a symbol can replace exactly, for the LLM analyser to choose from. None is marked strict.

    Labels, dates, examples and the other numbers that `analyse` refuses by their likely meaning are among them.
    """
    if screen(problem, answer, trusted=True):
        return []
    text, drawing = without_drawings(problem)
    context = read_context(text, drawing, question_start(text), dollars_are_money(problem), answer)
    return [] if isinstance(context, NoSite) else replaceable(context, _integer_answer(answer))


def _integer_answer(answer: str) -> int | None:
    """The integer that the answer spells out in digits, with or without a name and a unit."""
    if _PLAIN_INTEGER.fullmatch(answer):
        return int(answer)
    if _PLAINLY_NO_INTEGER.match(answer):
        return None
    read = read_answer(answer)
    form = read.form.value if isinstance(read.form, Named) else read.form
    whole = isinstance(form, Quantity) and re.fullmatch(r"(-?[0-9]{1,13})(?:\.0*)?", form.value)
    # "four" is also parsed into digits, so check that the answer really has them.
    return int(whole[1]) if whole and whole[1] in read.text.replace(",", "") else None
