"""Finds a Seed's Heads and Sites by rule, with no model."""

import re
from dataclasses import replace

from verl_composition.chains.nouns import ANSWER, Head, Seed, Site, Span

MAX_PROBLEM_CHARS = 8000
MAX_ANSWER_CHARS = 400
MAX_NESTING = 30


def find_heads(problem: str, answer: str) -> tuple[Head, ...]:
    return (Head(int(answer)),) if re.fullmatch(r"-?\d{1,9}", answer.strip()) else ()


def candidate_sites(problem: str, answer: str) -> list[Site]:
    found = list(re.finditer(r"(?<= )[0-9]{1,9}(?= |[.?] |[.?]$)", problem))
    return [
        Site(int(m[0]), (Span(m.start(), m.end(), problem.count("$", 0, m.start()) % 2 == 1),), int(m[0]) > 2)
        for m in found
        if m[0] != answer and [other[0] for other in found].count(m[0]) == 1
    ]


def head_fault(head: Head, problem: str) -> str:
    return "" if ANSWER in head.definition else "no_answer_in_definition"


def analyse(problem: str, answer: str, domain: str = "math") -> Seed:
    seed = Seed.create(
        problem, answer, domain, heads=find_heads(problem, answer), sites=candidate_sites(problem, answer)
    )
    return replace(seed, no_head="" if seed.heads else "unparsed", no_site="" if seed.sites else "no_number")
