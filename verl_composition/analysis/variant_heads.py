"""Derives the Heads of Variants that were given without any."""

from dataclasses import replace

from verl_composition.analysis.rules import analyse
from verl_composition.chains.types import Head, Seed, Site, Variant
from verl_composition.chains.variants import changed_problem
from verl_composition.chains.wording import ANSWER


def with_variant_heads(seed: Seed) -> Seed:
    """A Seed without Heads may have been meant to have none, so its Variants get none either."""
    if not seed.heads or all(one.heads for site in seed.sites for one in site.variants):
        return seed
    sites = (
        replace(site, variants=tuple(_with_heads(seed, site, one) for one in site.variants)) for site in seed.sites
    )
    return replace(seed, sites=tuple(sites))


def _with_heads(seed: Seed, site: Site, variant: Variant) -> Variant:
    if variant.heads:
        return variant
    # If the user's Head is the answer itself, it is so for a new whole number too, whatever the problem is about.
    is_answer = any(head.definition == ANSWER and str(head.value) == seed.answer for head in seed.heads)
    if is_answer and variant.answer.removeprefix("-").isdecimal() and len(variant.answer) <= 18:
        return replace(variant, heads=(Head(int(variant.answer)),))
    problem = changed_problem(seed.problem, site, variant.value)
    return replace(variant, heads=analyse(problem, variant.answer, seed.domain).heads)
