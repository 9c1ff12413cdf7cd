"""Finds a Seed's Heads and Sites by rule, with no model. See docs/rules.md."""

from verl_composition.analysis.rules.analysis import analyse, candidate_sites, find_heads, seed_fault
from verl_composition.analysis.rules.heads.kinds import head_fault
from verl_composition.analysis.rules.limits import (
    MAX_ANSWER_CHARS,
    MAX_LITERALS,
    MAX_NESTING,
    MAX_PROBLEM_CHARS,
    MAX_VALUE,
)
from verl_composition.analysis.rules.reasons import NoHead, NoSite, SeedFault

__all__ = [
    "MAX_ANSWER_CHARS",
    "MAX_LITERALS",
    "MAX_NESTING",
    "MAX_PROBLEM_CHARS",
    "MAX_VALUE",
    "NoHead",
    "NoSite",
    "SeedFault",
    "analyse",
    "candidate_sites",
    "find_heads",
    "head_fault",
    "seed_fault",
]
