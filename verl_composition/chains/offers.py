"""What a Seed brings to any Chain, and the reasons why Seeds are not joined."""

from collections.abc import Sequence
from enum import Enum
from functools import lru_cache
from typing import NamedTuple, TypeVar

from verl_composition.answers.identity import readings
from verl_composition.chains.nouns import Head, Seed, Site
from verl_composition.chains.text import letters_in_use, numbers_in
from verl_composition.chains.wording import Wording

T = TypeVar("T")

# A, E, I and O read as words, constants or zero.
SYMBOLS = "XYZWUVPQRSTMNKJHGFDCBL"
SMALL_SITE = 12
"""Numbers up to here are printed in so many problems that only those of the problems that feed a Site are a clue."""
_USUAL_VALUES = frozenset((-1, 0, 1, 2))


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
    ONLY_LEAKY_SITES = "only_leaky_sites"
    NO_FREE_SYMBOL = "no_free_symbol"
    LABEL_IS_INTERMEDIATE = "label_is_intermediate"
    # These make a Chain easier to shortcut but leave it sound, so `lenient` lets them pass.
    GUESSABLE_HEAD = "guessable_head"
    SITE_VALUE_ON_SHOW = "site_value_on_show"
    OFFSET_LEAKS = "offset_leaks"


class Offer(NamedTuple):
    seed: Seed
    heads: Sequence[Head]
    """Those that the wording has words for."""
    good_heads: Sequence[Head]
    """Those of them that are hard to guess."""
    sites: Sequence[Site]
    values: tuple[int | str, ...]
    """What its answer may be paid as."""


def offer_of(seed: Seed, strict_only: bool, wording: Wording) -> Offer:
    heads = _subset(seed.heads, [head for head in seed.heads if wording.define(head.definition)])
    good = _subset(heads, [head for head in heads if not _guessable(head, seed)])
    sound = sound_sites(seed)
    strict = [site for site in sound if site.strict]
    sites = _subset(sound, strict) if strict or strict_only else sound
    values = {*readings(seed.answer), *(head.value for head in seed.heads if head.kind in ("integer", "unit"))}
    return Offer(seed, heads, good, sites, tuple(values))


def sound_sites(seed: Seed) -> Sequence[Site]:
    """Its Sites, but for those that a model was found not to need."""
    if not seed.leaks:
        return seed.sites
    return [site for site in seed.sites if all(site.value != leak.value for leak in seed.leaks)]


def why_no_site(seed: Seed) -> Rejection:
    """For a Seed that offers none."""
    if sound_sites(seed):
        return Rejection.NO_STRICT_SITE
    return Rejection.ONLY_LEAKY_SITES if seed.sites else Rejection.NO_SITE


def unguessable_head(seed: Seed) -> Head | None:
    """The best Head whose value is neither a usual guess nor printed in the problem."""
    return next((head for head in seed.heads if not _guessable(head, seed)), None)


@lru_cache(maxsize=1 << 12)
def definition_facts(definition: str) -> tuple[str, frozenset[int]]:
    """The letters and the numbers that a Head's definition prints."""
    return letters_in_use(definition), numbers_in(definition)


def free_symbols(taken: str, needed: int) -> Sequence[str]:
    """So many symbols that are none of the letters `taken`. None at all if every letter is."""
    free = ""
    for letter in SYMBOLS:
        if letter not in taken:
            free += letter
            if len(free) == needed:
                return free
    return free and [f"{free[0]}_{{{n}}}" for n in range(1, needed + 1)]


def _guessable(head: Head, seed: Seed) -> bool:
    return head.value in _USUAL_VALUES or abs(head.value) in seed.numbers


def _subset(whole: Sequence[T], part: list[T]) -> Sequence[T]:
    """Shares `whole` where it can: there is an Offer for every Seed of a bank."""
    return whole if len(part) == len(whole) else tuple(part)
