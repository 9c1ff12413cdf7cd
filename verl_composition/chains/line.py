"""The paper's way to join Seeds: each feeds the next by a difference, and a line-up with a flaw is given up whole."""

import random
from collections.abc import Sequence

from verl_composition.chains.nouns import Head, Site
from verl_composition.chains.offers import SMALL_SITE, Offer, Rejection, definition_facts, why_no_site
from verl_composition.chains.relations import Offset, Relation
from verl_composition.chains.wording import ANSWER

Feed = tuple[tuple[int, ...], Relation, int, Site]
"""A Link with no symbols yet: the places of its Variables, its Relation, and the place and Site that it feeds."""
Joints = tuple[dict[int, Head], list[Feed]]
"""The Head of each problem that gets a Variable, by place, and the Feeds in the order of their places."""


def join_line(offers: Sequence[Offer], rng: random.Random, bound: bool, lenient: bool) -> Joints | Rejection:
    heads: dict[int, Head] = {}
    feeds: list[Feed] = []
    for place, offer in enumerate(offers if bound else offers[:-1]):
        if not offer.heads:
            return Rejection.NO_HEAD
        if not (offer.good_heads or lenient or offer is offers[-1]):
            return Rejection.GUESSABLE_HEAD
        heads[place] = (offer.good_heads or offer.heads)[0]
    for later in range(1, len(offers)):
        if sites := offers[later].sites:
            site, offset, flaw = _feed(offers, heads, later, int(rng.random() * len(sites)))
            if flaw and not lenient:
                return flaw
            feeds.append(((later - 1,), offset, later, site))
        elif not (bound and later == len(offers) - 1):
            return why_no_site(offers[later].seed)
    return heads, feeds


def _feed(
    offers: Sequence[Offer], heads: dict[int, Head], later: int, first: int
) -> tuple[Site, Relation, Rejection | None]:
    """The first Site without a flaw, counting from `first`; or else that one, with a flaw.

    It may exchange the Head before `later`: another, such as the remainder of a large answer, can suit where the
    best does not.
    """
    sites, best, flaw = offers[later].sites, heads[later - 1], None
    for head in offers[later - 1].good_heads or (best,):
        heads[later - 1] = head
        for shift in range(len(sites)):
            site = sites[first - shift]
            if _on_show(site.value, offers, heads, later):
                flaw = Rejection.SITE_VALUE_ON_SHOW
            elif (offset := Offset(site.value - head.value)).leaks((head.value,)):
                flaw = Rejection.OFFSET_LEAKS
            else:
                return site, offset, None
    heads[later - 1] = best
    return sites[first], Offset(sites[first].value - best.value), flaw


def _on_show(value: int, offers: Sequence[Offer], heads: dict[int, Head], later: int) -> bool:
    """Whether a solver could copy the value that the problem at `later` hides from elsewhere in the prompt."""
    if value in offers[later - 1].seed.numbers:
        return True
    if value > SMALL_SITE and len(offers) > 2:
        for offer in offers:
            if offer is not offers[later] and value in offer.seed.numbers:
                return True
    for head in heads.values():  # noqa: SIM110 (a generator would double the cost)
        if head.definition != ANSWER and value in definition_facts(head.definition)[1]:
            return True
    return False
