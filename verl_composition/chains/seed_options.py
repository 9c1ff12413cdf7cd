"""The Heads and Sites of a Seed that a Chain may use, and the reasons why Seeds cannot be joined."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import Enum
from functools import lru_cache

from verl_composition.answers.identity import readings
from verl_composition.chains.guesser import Guesser
from verl_composition.chains.text import letters_in_use, numbers_in
from verl_composition.chains.types import Head, Seed, Site
from verl_composition.chains.wording import Wording

# The letters that name values, in order of preference. A, E, I and O would read as words, constants or zero.
SYMBOLS = "XYZWUVPQRSTMNKJHGFDCBL"
ALL_SYMBOLS = (1 << len(SYMBOLS)) - 1
# A Head with one of these values is guessed too easily.
_USUAL_VALUES = frozenset((-1, 0, 1, 2))
_letters_in = lru_cache(maxsize=1 << 12)(letters_in_use)  # for Heads' definitions, which repeat


class Role(Enum):
    """Where a Seed stands in a Chain of depth 2 or more."""

    FIRST = "first"
    MIDDLE = "middle"
    TAIL = "tail"


class Rejection(Enum):
    """Why some Seeds were not joined."""

    SAME_SEED = "same_seed"
    NO_HEAD = "no_head"
    NO_SITE = "no_site"
    NO_STRICT_SITE = "no_strict_site"
    ONLY_LEAKY_SITES = "only_leaky_sites"  # `probe --sites` found that a model does without each of them
    NO_FREE_SYMBOL = "no_free_symbol"  # the problems use every letter of `SYMBOLS`
    LABEL_IS_INTERMEDIATE = "label_is_intermediate"  # an earlier value equals the label, so stopping there is paid
    # These make a Chain easier to shortcut but leave it sound, so `lenient` lets them pass.
    GUESSABLE_HEAD = "guessable_head"  # it is -1, 0, 1, 2 or a number that its problem prints
    SITE_VALUE_ON_SHOW = "site_value_on_show"  # the hidden number is printed elsewhere in the prompt
    OFFSET_LEAKS = "offset_leaks"  # the link's words give its values away (see guesser.py)


@dataclass(frozen=True, slots=True)
class SeedOptions:
    """What joining needs to know about a Seed, worked out once."""

    seed: Seed
    heads: Sequence[Head]
    """The Heads that the wording can express."""
    good_heads: Sequence[Head]
    """Those of `heads` that are hard to guess."""
    sites: Sequence[Site]
    values: frozenset[int | str]
    """The values that the reward would accept as the Seed's answer."""
    letters: int
    """The `SYMBOLS` that the Seed, its Heads or the wording use as letters, with one bit for each."""

    @classmethod
    def of(cls, seed: Seed, strict_only: bool, wording: Wording) -> "SeedOptions":
        heads = tuple(head for head in seed.heads if wording.define(head.definition))
        good = tuple(head for head in heads if not _guessable(head, seed))
        sound = sound_sites(seed)
        strict = tuple(site for site in sound if site.strict)
        values = readings(seed.answer)
        for head in seed.heads:
            if head.kind in ("integer", "unit") and head.value not in values:
                values |= {head.value}
        sites = strict if strict or strict_only else sound
        letters = seed.letters + wording.letters + "".join(_letters_in(head.definition) for head in heads)
        return cls(seed, heads, good, sites, values, _as_bits(letters))


def sound_sites(seed: Seed) -> Sequence[Site]:
    """The Seed's Sites, except those that a model was able to do without."""
    if not seed.leaks:
        return seed.sites
    return [site for site in seed.sites if all(site.value != leak.value for leak in seed.leaks)]


def why_no_site(seed: Seed) -> Rejection:
    """The reason why a Seed has no usable Site."""
    if sound_sites(seed):
        return Rejection.NO_STRICT_SITE
    return Rejection.ONLY_LEAKY_SITES if seed.sites else Rejection.NO_SITE


def unguessable_head(seed: Seed) -> Head | None:
    """The best Head whose value is neither a usual guess nor printed in the problem."""
    return next((head for head in seed.heads if not _guessable(head, seed)), None)


def guesser_of(seeds: Iterable[Seed], numbers: str) -> Guesser:
    """The Guesser that knows how common each value is among the Heads and Sites that these Seeds will offer."""
    heads, sites = [], []
    for seed in seeds:
        if numbers == "fresh" and (variants := [one for site in seed.sites for one in site.variants]):
            heads.append([head.value for one in variants for head in one.heads if not _guessable(head, seed)])
            sites.append([one.value for one in variants])
        else:
            heads.append([head.value for head in seed.heads if not _guessable(head, seed)])
            sites.append([site.value for site in seed.sites if site.strict] or [site.value for site in seed.sites])
    return Guesser(heads, sites)


@lru_cache(maxsize=1 << 12)
def numbers_in_definition(definition: str) -> tuple[int, ...]:
    return tuple(numbers_in(definition))


def free_symbols(taken: str, needed: int) -> Sequence[str]:
    """`needed` symbols that avoid the letters `taken`, with subscripts if too few are free. Empty if none is."""
    return symbols_outside(_as_bits(taken), needed)


@lru_cache(maxsize=1 << 14)
def symbols_outside(taken: int, needed: int) -> Sequence[str]:
    """As `free_symbols`, for letters that are given as in `SeedOptions.letters`."""
    free = [symbol for position, symbol in enumerate(SYMBOLS) if not taken >> position & 1]
    if free and len(free) < needed:
        return tuple(f"{free[0]}_{{{n}}}" for n in range(1, needed + 1))
    return tuple(free[:needed])


@lru_cache(maxsize=1 << 12)
def _as_bits(letters: str) -> int:
    return sum(1 << position for position, symbol in enumerate(SYMBOLS) if symbol in letters)


def _guessable(head: Head, seed: Seed) -> bool:
    return head.value in _USUAL_VALUES or abs(head.value) in seed.numbers
