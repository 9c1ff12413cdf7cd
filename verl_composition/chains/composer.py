"""Turns Seeds in solving order into a Chain, or says why they cannot be joined."""

import random
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import Enum
from functools import lru_cache
from operator import attrgetter

from verl_composition.answers.identity import readings
from verl_composition.chains.nouns import ANSWER, Chain, Head, Part, Seed, Site
from verl_composition.chains.render import Label, PromptStyle, render
from verl_composition.chains.text import letters_in_use, numbers_in
from verl_composition.errors import CompositionError

MAX_DEPTH = 12
# A, E, I and O read as words, constants or zero.
_SYMBOLS = "XYZWUVPQRSTMNKJHGFDCBL"
_USUAL_VALUES = frozenset((-1, 0, 1, 2))
# "Y is 9995 less than X" all but says that X is 10000 and Y is 5.
_MAX_HEAD_TO_SITE, _SMALL_HEAD = 30, 100
# Numbers up to here are printed in so many problems that only the head's own are a clue.
_SMALL_SITE = 12
_ID = attrgetter("id")


class Rejection(Enum):
    """Why some Seeds were not joined."""

    SAME_SEED = "same_seed"
    NO_HEAD = "no_head"
    NO_SITE = "no_site"
    NO_FREE_SYMBOL = "no_free_symbol"
    LABEL_IS_INTERMEDIATE = "label_is_intermediate"
    # These make a Chain easier to shortcut but leave it sound, so `lenient` lets them pass.
    GUESSABLE_HEAD = "guessable_head"
    SITE_VALUE_ON_SHOW = "site_value_on_show"
    OFFSET_LEAKS = "offset_leaks"


@dataclass(frozen=True, slots=True)
class Composer:
    """The rules for joining Seeds. It keeps no state, so the same Seeds and random numbers give the same Chain."""

    style: PromptStyle = field(default_factory=PromptStyle)
    sites: str = "safe"
    """"safe" takes a strict Site where the Seed has one and any other where not; "strict" takes no other."""
    answer: str = "tail"
    """"tail" asks for the last answer; "bound" asks for the sum of every problem's value."""

    def __post_init__(self) -> None:
        for name, allowed in (("sites", ("safe", "strict")), ("answer", ("tail", "bound"))):
            if getattr(self, name) not in allowed:
                raise CompositionError(f"{name} must be {' or '.join(allowed)}, got {getattr(self, name)!r}")

    def can_start(self, seed: Seed) -> bool:
        return bool(seed.heads)

    def can_continue(self, seed: Seed) -> bool:
        """Whether `seed` can stand between two others."""
        return bool(seed.heads and self._sites(seed))

    def can_end(self, seed: Seed) -> bool:
        """Whether `seed` can be the tail of a Chain of depth 2 or more."""
        return bool(seed.heads if self.answer == "bound" else self._sites(seed))

    def plain(self, seed: Seed) -> Chain:
        """`seed` alone, as a Chain of depth 1."""
        return render([Part(seed)], "tail", self.style)

    def concatenated(self, chain: Chain) -> Chain:
        """The Seeds of `chain` one after another with no links: the paper's control."""
        return render([Part(part.seed) for part in chain.parts], "concatenated", self.style)

    def compose(self, seeds: Sequence[Seed], rng: random.Random, *, lenient: bool = False) -> Chain | Rejection:
        """Join `seeds`, drawing a Site for each link. Try other Seeds first, and `lenient` when none will do."""
        if len(seeds) == 1:
            return self.plain(seeds[0])
        if len(set(map(_ID, seeds))) < len(seeds):
            return Rejection.SAME_SEED
        bound = self.answer == "bound"
        parts = list(map(Part, seeds))
        for part in parts if bound else parts[:-1]:
            if not part.seed.heads:
                return Rejection.NO_HEAD
            part.head = unguessable_head(part.seed)
            if part.head is None:
                if not lenient and part is not parts[-1]:
                    return Rejection.GUESSABLE_HEAD
                part.head = part.seed.heads[0]
        for index in range(1, len(parts)):
            rejection = self._link(parts, index, rng, lenient)
            if rejection:
                return rejection
        if _label_is_intermediate(parts, bound):
            return Rejection.LABEL_IS_INTERMEDIATE
        if not _name_symbols(parts):
            return Rejection.NO_FREE_SYMBOL
        label: Label = "bound" if bound else "tail"
        return render(parts, label, self.style)

    def _sites(self, seed: Seed) -> Sequence[Site]:
        strict = [site for site in seed.sites if site.strict]
        return strict if strict or self.sites == "strict" else seed.sites

    def _link(self, parts: list[Part], index: int, rng: random.Random, lenient: bool) -> Rejection | None:
        """Give `parts[index]` a Site: the first without a flaw, from a random start."""
        part = parts[index]
        sites = self._sites(part.seed)
        if not sites:
            # A bound answer needs the earlier values whether or not they flow into the tail.
            return None if self.answer == "bound" and part is parts[-1] else Rejection.NO_SITE
        earlier, first = parts[index - 1], int(rng.random() * len(sites))
        best, flaw = earlier.head, None
        for head in earlier.seed.heads:
            # Another Head may suit where the best does not, such as the remainder of a large answer.
            if head is best or not _guessable(head, earlier.seed):
                for shift in range(len(sites)):
                    earlier.head, part.site = head, sites[first - shift]
                    flaw = _shortcut(parts, index)
                    if flaw is None:
                        return None
        earlier.head, part.site = best, sites[first]
        return None if lenient else flaw


def unguessable_head(seed: Seed) -> Head | None:
    """The best Head whose value is neither a usual guess nor printed in the problem."""
    for head in seed.heads:
        if not _guessable(head, seed):
            return head
    return None


def _guessable(head: Head, seed: Seed) -> bool:
    return head.value in _USUAL_VALUES or abs(head.value) in seed.numbers


def _shortcut(parts: list[Part], index: int) -> Rejection | None:
    """How a solver could find the Site value of `parts[index]` without solving the problem before it."""
    earlier, part = parts[index - 1], parts[index]
    assert earlier.head and part.site
    x, y = earlier.head.value, part.site.value
    if y in earlier.seed.numbers:
        return Rejection.SITE_VALUE_ON_SHOW
    for other in parts:
        if y > _SMALL_SITE and other is not part and y in other.seed.numbers:
            return Rejection.SITE_VALUE_ON_SHOW
        if other.head and other.head.definition != ANSWER and y in _definition_facts(other.head.definition)[1]:
            return Rejection.SITE_VALUE_ON_SHOW
    if x == y or abs(y - x) == abs(y) or abs(x) > max(_SMALL_HEAD, _MAX_HEAD_TO_SITE * abs(y)):
        return Rejection.OFFSET_LEAKS
    return None


def _label_is_intermediate(parts: list[Part], bound: bool) -> bool:
    """Whether a solver who stops early, and boxes a symbol's value or an earlier answer, would be rewarded."""
    labels = set([sum(part.head.value for part in parts if part.head)] if bound else _answer_values(parts[-1].seed))
    for part in parts:
        if (part.head and part.head.value in labels) or (part.site and part.site.value in labels):
            return True
        if (bound or part is not parts[-1]) and not labels.isdisjoint(_answer_values(part.seed)):
            return True
    return False


def _answer_values(seed: Seed) -> list[int | str]:
    """Forms of the answer that are equal whenever two answers plainly are."""
    values: list[int | str] = list(readings(seed.answer))
    for head in seed.heads:
        if head.kind in ("integer", "unit"):
            values.append(head.value)
    return values


@lru_cache(maxsize=1 << 12)
def _definition_facts(definition: str) -> tuple[str, frozenset[int]]:
    return letters_in_use(definition), numbers_in(definition)


def _name_symbols(parts: list[Part]) -> bool:
    """Give each Head and Site a symbol that occurs nowhere in the prompt. False if every letter is taken."""
    taken, needed = "", 0
    for part in parts:
        taken += part.seed.letters
        if part.head:
            taken += _definition_facts(part.head.definition)[0]
        needed += (part.head is not None) + (part.site is not None)
    free = ""
    for letter in _SYMBOLS:
        if letter not in taken:
            free += letter
            if len(free) == needed:
                break
    if not free:
        return False
    symbols = iter(free if len(free) >= needed else [f"{free[0]}_{{{n}}}" for n in range(1, needed + 1)])
    for part in parts:
        if part.site:
            part.site_symbol = next(symbols)
        if part.head:
            part.head_symbol = next(symbols)
    return True
