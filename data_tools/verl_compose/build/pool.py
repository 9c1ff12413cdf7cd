"""The Seeds that can fill the rest of an anchor's Chain, and every way to arrange them, in random order."""

import random
from collections.abc import Callable, Iterator, Sequence
from math import perm

from verl_composition.chains.seed_options import Role
from verl_composition.chains.types import Seed


class SeedPool:
    """`seeds` are those that can stand at the other end of a Chain from its anchor."""

    def __init__(self, seeds: Sequence[Seed], can_be_middle: Callable[[Seed], bool], depth: int) -> None:
        middles = [seed for seed in seeds if can_be_middle(seed)] if depth > 2 else []
        in_middle = {seed.id for seed in middles}
        self._seeds = middles + [seed for seed in seeds if seed.id not in in_middle]
        self._indices = {seed.id: index for index, seed in enumerate(self._seeds)}
        self._middles = len(middles)
        self._between = depth - 2

    def arrangements(self, anchor: Seed, rng: random.Random, *, anchor_is_tail: bool) -> Iterator[list[Seed]]:
        """Yield every list of distinct Seeds for a Chain with `anchor` once, each in solving order.

        The lists are numbered and the numbers are shuffled lazily, so a large pool costs no more than a small one.
        """
        seeds, own = self._seeds, self._indices.get(anchor.id, len(self._seeds))
        middles = self._middles - (own < self._middles)
        ends = len(seeds) - (own < len(seeds)) - self._between
        if not self._between:  # a quicker path for depth 2, which is the usual one
            for index in _shuffled(ends, rng):
                other = seeds[index + (own <= index)]
                yield [other, anchor] if anchor_is_tail else [anchor, other]
            return
        choices = [*range(middles, middles - self._between, -1), ends]
        for number in _shuffled(perm(middles, self._between) * max(ends, 0), rng):
            taken, chosen = [own], [anchor]
            for count in choices:
                number, index = divmod(number, count)
                for used in sorted(taken):
                    index += used <= index
                taken.append(index)
                chosen.append(seeds[index])
            yield chosen[::-1] if anchor_is_tail else chosen

    def spare(self, rng: random.Random, anchor_is_tail: bool, index: int, role: Role) -> Seed | None:
        """A random Seed to replace the earlier problem at `index`, or None if that problem is the anchor."""
        if not (anchor_is_tail or index):
            return None
        count = len(self._seeds) if anchor_is_tail and role is Role.FIRST else self._middles
        return self._seeds[int(rng.random() * count)]


def _shuffled(size: int, rng: random.Random) -> Iterator[int]:
    """Fisher-Yates over `range(size)`, storing only the entries that have moved."""
    moved: dict[int, int] = {}
    while size:
        if (pick := rng.getrandbits(size.bit_length())) >= size:  # the draws of `randrange`, but quicker
            continue
        size -= 1
        yield moved.get(pick, pick)
        moved[pick] = moved.pop(size, size)
