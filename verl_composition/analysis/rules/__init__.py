"""Finds a seed's heads and sites by rule, with no model. See docs/rules.md."""

from verl_composition.analysis.rules.analysis import analyse, candidate_sites, find_heads, seed_fault
from verl_composition.analysis.rules.heads.kinds import head_fault
from verl_composition.analysis.rules.refusals import NoHead, NoSite, SeedFault

__all__ = ["NoHead", "NoSite", "SeedFault", "analyse", "candidate_sites", "find_heads", "head_fault", "seed_fault"]
