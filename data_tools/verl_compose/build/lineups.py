"""The Seeds that can join an anchor, and every way to line them up, in random order."""

import random
from collections.abc import Callable, Iterator, Sequence
from math import perm

from verl_composition.chains.nouns import Seed
from verl_composition.chains.offers import Role


class Partners:
    """Partners for the far end of a Chain. Those that can also stand in the middle come first."""

    def __init__(self, seeds: Sequence[Seed], can_continue: Callable[[Seed], bool], depth: int) -> None:
        middles = [seed for seed in seeds if can_continue(seed)] if depth > 2 else []
        in_middle = {seed.id for seed in middles}
        self._seeds = middles + [seed for seed in seeds if seed.id not in in_middle]
        self._places = {seed.id: place for place, seed in enumerate(self._seeds)}
        self._middles = len(middles)
        self._between = depth - 2

    def lineups(self, anchor: Seed, rng: random.Random, *, anchor_is_tail: bool) -> Iterator[list[Seed]]:
        """Each list of distinct Seeds once, in solving order. It ends only when none is left.

        The lists are numbered, and the numbers shuffled lazily, so 3 Seeds and 3 million take the same path.
        """
        own = [self._places[anchor.id]] if anchor.id in self._places else []
        middles = self._middles - sum(place < self._middles for place in own)
        ends = len(self._seeds) - len(own) - self._between
        if not self._between:  # the usual depth, where the one partner needs no arithmetic
            for place in _shuffled(ends, rng):
                partner = self._seeds[place + (bool(own) and own[0] <= place)]
                yield [partner, anchor] if anchor_is_tail else [anchor, partner]
            return
        choices = [*range(middles, middles - self._between, -1), ends]
        for number in _shuffled(perm(middles, self._between) * max(ends, 0), rng):
            taken, lineup = own.copy(), [anchor]
            for count in choices:
                number, place = divmod(number, count)
                for used in sorted(taken):
                    place += used <= place
                taken.append(place)
                lineup.append(self._seeds[place])
            yield lineup[::-1] if anchor_is_tail else lineup

    def spare(self, rng: random.Random, anchor_is_tail: bool, place: int, role: Role) -> Seed | None:
        """Any partner for an earlier `place`. Where the anchor is the first Seed, only middles are exchanged."""
        if not (anchor_is_tail or place):
            return None
        count = len(self._seeds) if anchor_is_tail and role is Role.FIRST else self._middles
        return self._seeds[int(rng.random() * count)]


def _shuffled(size: int, rng: random.Random) -> Iterator[int]:
    """Fisher-Yates over `range(size)`, storing only the entries that have moved."""
    moved: dict[int, int] = {}
    while size:
        if (pick := rng.getrandbits(size.bit_length())) >= size:  # as `randrange` draws, at a third of its cost
            continue
        size -= 1
        yield moved.get(pick, pick)
        moved[pick] = moved.pop(size, size)
