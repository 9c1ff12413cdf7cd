"""The rule analyser's entry points. All are pure, and none raises on any text."""

import re
from dataclasses import replace

from verl_compose.rules.heads.answers import tidy
from verl_compose.rules.heads.kinds import heads_for
from verl_compose.rules.limits import MAX_LITERALS
from verl_compose.rules.reasons import NoHead, NoSite, Refused, Unusable
from verl_compose.rules.screening import screen
from verl_compose.rules.sentences import question_start, without_drawings
from verl_compose.rules.sites.context import Context
from verl_compose.rules.sites.selection import judge_exactly, quantities, site_of, sites_for
from verl_compose.rules.sites.tokens import Scanner
from verl_composition.chains.nouns import Head, Seed, Site
from verl_composition.chains.text import dollars_are_money, seed_id

_LONE_INTEGER = re.compile(r"(?:[A-Za-z] ?= ?)?(?:\\\$)?(-?[0-9]{1,13})(?:\.0*)?(?: ?(?:\\?%|\^\\circ|\\text.*))?")
_MONEY_MEETS_MATH = re.compile(r"(?<![\\0-9])\$[A-Za-z\\(]")


def analyse(problem: str, answer: str, domain: str = "math") -> Seed:
    """The Seed with its Heads and Sites, or the reason why it has none."""
    fault = screen(problem, answer)
    if fault is Unusable.TOO_LONG:
        # Even listing the letters and numbers of such a text would be work for nothing.
        return Seed(seed_id(problem), problem, answer, domain, "", (), False, (), (), fault.value, fault.value)
    seed = Seed.create(problem, answer, domain)
    if fault:
        return replace(seed, no_head=fault.value, no_site=fault.value)
    text, drawing = without_drawings(problem)
    asked = question_start(text)
    heads = _heads(text, asked, answer, domain)
    context = _context(text, drawing, asked, seed.money)
    sites = context if isinstance(context, NoSite) else sites_for(context, answer, _integer_answer(answer))
    seed = replace(seed, no_head=heads.value) if isinstance(heads, NoHead) else replace(seed, heads=heads)
    return replace(seed, no_site=sites.value) if isinstance(sites, NoSite) else replace(seed, sites=sites)


def seed_fault(problem: str, answer: str) -> str:
    """Why a Seed may not be composed at all, whoever analyses it, or ""."""
    fault = screen(problem, answer)
    return fault.value if fault else ""


def find_heads(problem: str, answer: str) -> tuple[Head, ...]:
    """The Heads that `analyse` finds, best first."""
    if screen(problem, answer):
        return ()
    text, _ = without_drawings(problem)
    heads = _heads(text, question_start(text), answer, "math")
    return () if isinstance(heads, NoHead) else heads


def candidate_sites(problem: str, answer: str) -> list[Site]:
    """Every number that a symbol can replace exactly, for a judge that reads the problem. None is marked strict.

    Labels, dates, examples and the other numbers that `analyse` refuses by their likely meaning are among them.
    """
    if screen(problem, answer):
        return []
    text, drawing = without_drawings(problem)
    context = _context(text, drawing, question_start(text), dollars_are_money(problem))
    if isinstance(context, NoSite):
        return []
    usable = [literal for literal, fault in judge_exactly(context, _integer_answer(answer)) if not fault]
    sites = [site_of(copies, context, strict=False) for copies in quantities(usable)]
    return sorted(sites, key=lambda site: site.spans[0].start)


def _heads(text: str, asked: int, answer: str, domain: str) -> tuple[Head, ...] | NoHead:
    try:
        return heads_for(text, text[asked:], answer, domain)
    except Refused as refused:
        return refused.reason


def _context(text: str, drawing: str, asked: int, money: bool) -> Context | NoSite:
    scanner = Scanner(text, money).scan()
    if scanner.tangled or (money and _MONEY_MEETS_MATH.search(text)):
        return NoSite.UNCLEAR_DELIMITERS
    if len(scanner.literals) > MAX_LITERALS:
        return NoSite.TOO_MANY_NUMBERS
    return Context(text, drawing, asked, money, scanner.literals)


def _integer_answer(answer: str) -> int | None:
    match = _LONE_INTEGER.fullmatch(re.sub(r",(?=[0-9]{3})", "", tidy(answer)))
    return int(match[1]) if match else None
