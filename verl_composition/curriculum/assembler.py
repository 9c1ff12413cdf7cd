"""Joins chosen Seeds into a Chain that is sound and fits, and draws Chains uniformly."""

import random
from collections import Counter
from collections.abc import Callable, Sequence

from verl_composition.chains.composer import Composer, Rejection
from verl_composition.chains.nouns import Chain, Messages
from verl_composition.curriculum.roles import Roles
from verl_composition.curriculum.rotation import Rotation
from verl_composition.errors import CompositionError

Fits = Callable[[Messages], bool]

TOO_LONG = "too_long"
_STRICT_TRIES, _LENIENT_TRIES, _MISFITS_PER_TAIL = 40, 8, 4
_MAX_TAILS_PER_DRAW = 2000


class Assembler:
    def __init__(self, roles: Roles, composer: Composer, fits: Fits | None, rng: random.Random) -> None:
        self.roles = roles
        self.composer = composer
        self.fits = fits
        self.rng = rng
        self.counts: Counter[str] = Counter()
        """Chains `joined`, those of them that were `lenient`, and failed tries by their reason."""

    def join(self, places: Sequence[int], lenient: bool = False) -> Chain | str:
        """The Chain of these Seeds, or why there is none: `TOO_LONG` or the name of a Rejection."""
        seeds = self.roles.seeds
        chain = self.composer.compose([seeds[place] for place in places], self.rng, lenient=lenient)
        if isinstance(chain, Rejection):
            reason = chain.value
        elif self.fits and not self.fits(chain.messages):
            reason = TOO_LONG
        else:
            self.counts["joined"] += 1
            self.counts["lenient"] += lenient
            return chain
        self.counts[reason] += 1
        return reason

    def fits_alone(self, place: int) -> bool:
        return not self.fits or self.fits(self.composer.plain(self.roles.seeds[place]).messages)

    def draw_uniformly(self, tails: Rotation, depth: int) -> Chain:
        """The next tail that can be served at `depth`, after earlier Seeds drawn at random."""
        # Two laps hold every tail, wherever the first began.
        for _ in range(min(_MAX_TAILS_PER_DRAW, 2 * len(tails) + 200)):
            if chain := self.ending_in(tails.next(), depth):
                return chain
        raise self._impossible(depth)

    def ending_in(self, tail: int, depth: int) -> Chain | None:
        """A Chain of `tail` after random Seeds, or None if a bounded number of tries gives none."""
        pools = [self.roles.starts, *[self.roles.middles] * (depth - 2)][: depth - 1]
        misfits = 0
        for attempt in range(_STRICT_TRIES + _LENIENT_TRIES if pools else 1):
            places = [tail]
            for pool in reversed(pools):
                # Stepping on from a Seed that is taken keeps a bank hardly larger than the Chain from failing.
                start = int(self.rng.random() * len(pool))
                while pool[start] in places and start > -min(depth, len(pool)):
                    start -= 1
                places.append(pool[start])
            chain = self.join(places[::-1], lenient=attempt >= _STRICT_TRIES)
            if isinstance(chain, Chain):
                return chain
            misfits += chain == TOO_LONG
            if misfits == _MISFITS_PER_TAIL:
                break
        return None

    def _impossible(self, depth: int) -> CompositionError:
        if self.counts[TOO_LONG]:
            shorter = ", or lower the depth" if depth > 1 else ""
            return CompositionError(
                f"No prompt of depth {depth} fits the length limit: {self.counts[TOO_LONG]} were too long. "
                f"Raise the limit (in verl, data.max_prompt_length){shorter}."
            )
        reasons = ", ".join(reason.value for reason in Rejection if self.counts[reason.value])
        return CompositionError(
            f"No sound chain of depth {depth} was found among the bank's {len(self.roles.seeds)} seeds "
            f"(rejected for: {reasons}). Add seeds with other answers, or lower the depth."
        )
