"""Turns Seeds in solving order into a Chain, or says why they cannot be joined."""

import random
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import Enum
from functools import lru_cache
from operator import attrgetter
from typing import NamedTuple

from verl_composition.answers.identity import readings
from verl_composition.chains.nouns import ANSWER, Chain, Head, Link, Seed, Site, Variable
from verl_composition.chains.relations import Offset
from verl_composition.chains.render import PromptStyle, render
from verl_composition.chains.text import letters_in_use, numbers_in
from verl_composition.errors import CompositionError

# A, E, I and O read as words, constants or zero.
_SYMBOLS = "XYZWUVPQRSTMNKJHGFDCBL"
_USUAL_VALUES = frozenset((-1, 0, 1, 2))
# Numbers up to here are printed in so many problems that only the head's own are a clue.
_SMALL_SITE = 12
_ID = attrgetter("id")


class Role(Enum):
    """A place in a Chain of depth 2 or more."""

    FIRST = "first"
    MIDDLE = "middle"
    TAIL = "tail"


class Rejection(Enum):
    """Why some Seeds were not joined."""

    SAME_SEED = "same_seed"
    NO_HEAD = "no_head"
    NO_SITE = "no_site"
    NO_STRICT_SITE = "no_strict_site"
    NO_FREE_SYMBOL = "no_free_symbol"
    LABEL_IS_INTERMEDIATE = "label_is_intermediate"
    # These make a Chain easier to shortcut but leave it sound, so `lenient` lets them pass.
    GUESSABLE_HEAD = "guessable_head"
    SITE_VALUE_ON_SHOW = "site_value_on_show"
    OFFSET_LEAKS = "offset_leaks"


class _Offer(NamedTuple):
    """What a Seed brings to any Chain."""

    seed: Seed
    head: Head | None
    """The best that is hard to guess."""
    sites: Sequence[Site]
    values: tuple[int | str, ...]
    """What its answer may be paid as."""


@dataclass(frozen=True, slots=True)
class Composer:
    """The rules for joining Seeds. The same Seeds and random numbers always give the same Chain."""

    style: PromptStyle = field(default_factory=PromptStyle)
    sites: str = "safe"
    """"safe" takes a strict Site where the Seed has one and any other where not; "strict" takes no other."""
    answer: str = "tail"
    """"tail" asks for the last answer; "bound" asks for the sum of every problem's value."""
    _offers: dict[str, _Offer] = field(default_factory=dict, init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        for name, allowed in (("sites", ("safe", "strict")), ("answer", ("tail", "bound"))):
            if getattr(self, name) not in allowed:
                raise CompositionError(f"{name} must be {' or '.join(allowed)}, got {getattr(self, name)!r}")

    def lacks(self, seed: Seed, role: Role) -> Rejection | None:
        """What keeps `seed` out of `role`, whatever its partners. None if nothing does."""
        # A bound answer needs the tail's value, and needs the earlier ones whether or not they flow into the tail.
        bound = self.answer == "bound"
        if not seed.heads and (bound or role is not Role.TAIL):
            return Rejection.NO_HEAD
        if role is Role.FIRST or (bound and role is Role.TAIL) or self._sites(seed):
            return None
        return Rejection.NO_STRICT_SITE if seed.sites else Rejection.NO_SITE

    def plain(self, seed: Seed) -> Chain:
        """`seed` alone, as a Chain of depth 1."""
        return render((seed,), (), (), "tail", self.style)

    def concatenated(self, chain: Chain) -> Chain:
        """The Seeds of `chain` one after another with no Links: the paper's control."""
        return render(chain.seeds, (), (), "concatenated", self.style)

    def compose(self, seeds: Sequence[Seed], rng: random.Random, *, lenient: bool = False) -> Chain | Rejection:
        """Join `seeds` in a line, drawing a Site for each Link. `chains.retries` says when to be `lenient`."""
        depth, bound = len(seeds), self.answer == "bound"
        if depth == 1:
            return self.plain(seeds[0])
        if len(set(map(_ID, seeds))) < depth:
            return Rejection.SAME_SEED
        offers, heads, feeds = list(map(self._offer, seeds)), [], []
        for seed, head, _, _ in offers if bound else offers[:-1]:
            if not seed.heads:
                return Rejection.NO_HEAD
            if not (head or lenient or seed is seeds[-1]):
                return Rejection.GUESSABLE_HEAD
            heads.append(head or seed.heads[0])
        for later in range(1, depth):
            if not (sites := offers[later].sites):
                if lack := self.lacks(seeds[later], Role.MIDDLE if later < depth - 1 else Role.TAIL):
                    return lack
                continue
            site, offset, flaw = _feed(seeds, heads, later, sites, int(rng.random() * len(sites)))
            if flaw and not lenient:
                return flaw
            feeds.append((site, offset))
        if _label_is_intermediate(offers, heads, feeds, bound):
            return Rejection.LABEL_IS_INTERMEDIATE
        symbols = iter(free := _free_symbols(seeds, heads, len(heads) + len(feeds)))
        if not free:
            return Rejection.NO_FREE_SYMBOL
        variables, links = [], []
        for place, head in enumerate(heads):
            variables.append(variable := Variable(next(symbols), place, head))
            if place < len(feeds):
                site, offset = feeds[place]
                links.append(Link((variable,), offset, place + 1, site, next(symbols)))
        return render(seeds, variables, links, "bound" if bound else "tail", self.style)

    def _sites(self, seed: Seed) -> Sequence[Site]:
        strict = tuple(site for site in seed.sites if site.strict)
        return strict if len(strict) < len(seed.sites) and (strict or self.sites == "strict") else seed.sites

    def _offer(self, seed: Seed) -> _Offer:
        offer = self._offers.get(seed.id)
        if offer is None or offer.seed is not seed:
            values = {*readings(seed.answer), *(head.value for head in seed.heads if head.kind in ("integer", "unit"))}
            offer = self._offers[seed.id] = _Offer(seed, unguessable_head(seed), self._sites(seed), tuple(values))
        return offer


def unguessable_head(seed: Seed) -> Head | None:
    """The best Head whose value is neither a usual guess nor printed in the problem."""
    for head in seed.heads:
        if not _guessable(head, seed):
            return head
    return None


def _guessable(head: Head, seed: Seed) -> bool:
    return head.value in _USUAL_VALUES or abs(head.value) in seed.numbers


def _feed(
    seeds: Sequence[Seed], heads: list[Head], later: int, sites: Sequence[Site], first: int
) -> tuple[Site, Offset, Rejection | None]:
    """The first of `sites` without a flaw, counting from `first`; or else that one, with a flaw.

    It may exchange the Head before `later`: another, such as the remainder of a large answer, can suit where the
    best does not.
    """
    earlier, best, flaw = seeds[later - 1], heads[later - 1], None
    for head in earlier.heads:
        if head is best or not _guessable(head, earlier):
            heads[later - 1] = head
            for shift in range(len(sites)):
                site = sites[first - shift]
                if _on_show(site.value, seeds, heads, later):
                    flaw = Rejection.SITE_VALUE_ON_SHOW
                elif (offset := Offset.between(head.value, site.value)).leaks((head.value,)):
                    flaw = Rejection.OFFSET_LEAKS
                else:
                    return site, offset, None
    heads[later - 1] = best
    return sites[first], Offset.between(best.value, sites[first].value), flaw


def _on_show(value: int, seeds: Sequence[Seed], heads: Sequence[Head], later: int) -> bool:
    """Whether a solver could copy the value that `seeds[later]` hides from elsewhere in the prompt."""
    if value in seeds[later - 1].numbers:
        return True
    if value > _SMALL_SITE and len(seeds) > 2:
        for seed in seeds:
            if seed is not seeds[later] and value in seed.numbers:
                return True
    for head in heads:  # noqa: SIM110 (a generator would double the cost)
        if head.definition != ANSWER and value in _definition_facts(head.definition)[1]:
            return True
    return False


def _label_is_intermediate(
    offers: Sequence[_Offer], heads: Sequence[Head], feeds: Sequence[tuple[Site, Offset]], bound: bool
) -> bool:
    """Whether a solver who stops early, and boxes a symbol's value or an earlier answer, would be rewarded."""
    met: set[int | str] = set()
    for head in heads:
        met.add(head.value)
    for site, _ in feeds:
        met.add(site.value)
    for offer in offers if bound else offers[:-1]:
        met.update(offer.values)
    return sum(head.value for head in heads) in met if bound else not met.isdisjoint(offers[-1].values)


@lru_cache(maxsize=1 << 12)
def _definition_facts(definition: str) -> tuple[str, frozenset[int]]:
    return letters_in_use(definition), numbers_in(definition)


def _free_symbols(seeds: Sequence[Seed], heads: Sequence[Head], needed: int) -> Sequence[str]:
    """So many symbols that occur nowhere in the prompt. None at all if every letter is taken."""
    taken = free = ""
    for seed in seeds:
        taken += seed.letters
    for head in heads:
        taken += _definition_facts(head.definition)[0]
    for letter in _SYMBOLS:
        if letter not in taken:
            free += letter
            if len(free) == needed:
                return free
    return free and [f"{free[0]}_{{{n}}}" for n in range(1, needed + 1)]
