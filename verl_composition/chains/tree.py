"""Joins Seeds in any shape and by any Relation, from the tail backwards.

Hardly any random line-up of 20 Seeds is free of flaws, so a Seed that does not fit is exchanged on the spot.
"""

import random
from collections.abc import Callable, Iterable, Sequence
from itertools import combinations, product
from typing import NamedTuple

from verl_composition.chains import relations
from verl_composition.chains.line import Feed, Joints
from verl_composition.chains.nouns import Head, Site
from verl_composition.chains.offers import SMALL_SITE, SYMBOLS, Offer, Rejection, Role, definition_facts, why_no_site

Shape = Sequence[Sequence[int]]
"""For each problem, the places of the earlier ones that feed it."""
Spare = Callable[[int, Role], Offer | None]
"""Another Seed for this place, which can play this role. None if the place has to keep its own."""

_MAX_SOURCES = 3
_EXCHANGES = 60
"""For one Link."""


def line_shape(depth: int) -> Shape:
    return [[place - 1] if place else [] for place in range(depth)]


def tree_shape(depth: int, rng: random.Random) -> Shape:
    """Each earlier problem feeds exactly one, and some problem is fed by several."""
    if depth < 3:
        return line_shape(depth)
    sources: list[list[int]] = [[]]
    waiting, branch = [0], rng.randrange(1, depth - 1)
    for place in range(1, depth - 1):
        fewest = int(len(waiting) == _MAX_SOURCES)
        kept = len(waiting) - (fewest if place == branch else rng.randint(fewest, len(waiting)))
        sources.append(waiting[kept:])
        waiting = [*waiting[:kept], place]
    return [*sources, waiting]


class WeaveRules(NamedTuple):
    bound: bool
    may_leave_unlinked: bool
    mixed: bool
    lenient: bool


class Weave:
    """One try at joining `offers`, which it changes where it exchanges a Seed."""

    def __init__(self, offers: list[Offer], shape: Shape, rules: WeaveRules, rng: random.Random, spare: Spare) -> None:
        self._offers, self._shape, self._rules, self._rng, self._spare = offers, shape, rules, rng, spare
        self._label = set(() if rules.bound else offers[-1].values)
        self._heads: dict[int, Head] = {}
        self._sites: dict[int, Sequence[Site]] = {}
        # Of the Seeds that are in place: their ids, the numbers that they print and hide, and the letters left.
        self._ids: set[str] = set()
        self._shown: set[int] = set()
        self._hidden: set[int] = set()
        self._free = set(SYMBOLS)

    def join(self) -> Joints | Rejection:
        tail, last = len(self._offers) - 1, self._offers[-1]
        sites = self._sites_for(tail, ())
        if isinstance(sites, Rejection):
            return sites
        self._place(tail, sites, next(iter(last.good_heads or last.heads), None), False)
        feeds: list[Feed] = []
        for place in range(tail, 0, -1):
            sources, sites = self._shape[place], self._sites[place]
            groups = [sources[:1], sources[1:]] if len(sites) == 2 else [sources]
            fed: Sequence[Site | None] = sites
            for group, site in reversed(list(zip(groups, fed or [None], strict=True))):
                if group and (flaw := self._feed(group, place, site, feeds)):
                    return flaw
        return self._heads, feeds[::-1]

    def _feed(self, group: Sequence[int], place: int, site: Site | None, feeds: list[Feed]) -> Rejection | None:
        """Put in place the Seeds of `group`, and link them to `site` if there is one."""
        for attempt in range(_EXCHANGES + 1):
            culprit, flaw = self._try(group, place, site, feeds, self._rules.lenient and attempt == _EXCHANGES)
            if not flaw:
                return None
            other = self._spare(culprit, Role.MIDDLE if self._shape[culprit] else Role.FIRST)
            if not other:
                return self._try(group, place, site, feeds, True)[1] if self._rules.lenient else flaw
            self._offers[culprit] = other
        return flaw

    def _try(
        self, group: Sequence[int], place: int, site: Site | None, feeds: list[Feed], lenient: bool
    ) -> tuple[int, Rejection | None]:
        """Which Seed to exchange, and why; or no flaw, and then `group` is in place."""
        choices, sites = [], []
        for source in group:
            offer, others = self._offers[source], [self._offers[one] for one in group if one != source]
            heads = self._heads_for(offer, others, site, lenient)
            if isinstance(heads, Rejection):
                return source, heads
            own = self._sites_for(source, others, lenient)
            if isinstance(own, Rejection):
                return source, own
            choices.append(heads)
            sites.append(own)
        heads = [choice[0] for choice in choices]
        if site:
            found = self._relation(choices, site.value)
            if not (found or lenient):
                return self._rng.choice(group), Rejection.OFFSET_LEAKS
            heads, relation = found or (heads, relations.plainest(site.value, [head.value for head in heads]))
            feeds.append((tuple(group), relation, place, site))
        for source, own, head in zip(group, sites, heads, strict=True):
            self._place(source, own, head, site is not None)
        return place, None

    def _heads_for(
        self, offer: Offer, others: Sequence[Offer], site: Site | None, lenient: bool
    ) -> Sequence[Head] | Rejection:
        """The Heads that `offer` could feed `site` with, beside the `others` of its group."""
        seed = offer.seed
        if seed.id in self._ids or any(other.seed.id == seed.id for other in others):
            return Rejection.SAME_SEED
        heads = offer.heads if not site or (lenient and not offer.good_heads) else offer.good_heads
        if not heads:
            return Rejection.GUESSABLE_HEAD if offer.heads else Rejection.NO_HEAD
        heads = [head for head in heads if head.value not in self._label]
        if not heads or not self._label.isdisjoint(offer.values):
            return Rejection.LABEL_IS_INTERMEDIATE
        if self._free.issubset(seed.letters):
            return Rejection.NO_FREE_SYMBOL
        if lenient:
            return heads
        unseen = self._hidden | {site.value} if site else self._hidden
        heads = [head for head in heads if unseen.isdisjoint(definition_facts(head.definition)[1])]
        return heads if heads and unseen.isdisjoint(seed.numbers) else Rejection.SITE_VALUE_ON_SHOW

    def _sites_for(self, place: int, others: Sequence[Offer], lenient: bool = False) -> Sequence[Site] | Rejection:
        """One Site for the sources of `place` to feed, or two. None where the question needs them anyway."""
        offer, sources = self._offers[place], len(self._shape[place])
        if not sources or (not offer.sites and self._rules.may_leave_unlinked):
            return ()
        if not offer.sites:
            return why_no_site(offer.seed)
        sound = [site for site in offer.sites if site.value not in self._label]
        if not sound:
            return () if self._rules.may_leave_unlinked else Rejection.LABEL_IS_INTERMEDIATE
        shown = [self._shown, *(other.seed.numbers for other in others)]
        sites = [one for one in sound if one.value <= SMALL_SITE or not any(one.value in some for some in shown)]
        if not (sites or lenient):
            return Rejection.SITE_VALUE_ON_SHOW
        if sources > 1 and self._rng.random() < 0.5 and (pairs := list(filter(_apart, combinations(sites, 2)))):
            return self._rng.choice(pairs)
        return [self._rng.choice(sites or sound)]

    def _relation(
        self, choices: Iterable[Sequence[Head]], target: int
    ) -> tuple[Sequence[Head], relations.Relation] | None:
        for heads in product(*choices):
            inputs = [head.value for head in heads]
            for one in (
                relations.mixed(target, inputs, self._rng)
                if self._rules.mixed
                else [relations.plainest(target, inputs)]
            ):
                if not one.leaks(inputs):
                    return heads, one
        return None

    def _place(self, place: int, sites: Sequence[Site], head: Head | None, feeds: bool) -> None:
        seed = self._offers[place].seed
        self._sites[place] = sites
        self._ids.add(seed.id)
        self._shown.update(seed.numbers)
        self._hidden.update(site.value for site in sites if site.value > SMALL_SITE)
        self._free.difference_update(seed.letters)
        if head and (feeds or self._rules.bound):
            self._heads[place] = head
            self._shown.update(definition_facts(head.definition)[1])


def _apart(pair: tuple[Site, Site]) -> bool:
    """Whether both can be hidden at once. Spans that touch would run two symbols together."""
    first, second = pair
    return first.value != second.value and all(
        one.end < other.start or other.end < one.start for one in first.spans for other in second.spans
    )
