"""Joins chosen Seeds into a Chain that is sound and fits, and draws Chains uniformly."""

import random
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from itertools import islice

from verl_composition.chains.composer import Composer, Rejection, Role, SpareSeed
from verl_composition.chains.nouns import Chain, Messages, Seed
from verl_composition.chains.retries import joined
from verl_composition.curriculum import constants as tuned
from verl_composition.curriculum.laps import Laps
from verl_composition.curriculum.roles import Roles
from verl_composition.errors import CompositionError

Fits = Callable[[Messages], bool]

TOO_LONG = "too_long"


class LiveAssembler:
    def __init__(
        self, roles: Roles, composer: Composer, fits: Fits | None, rng: random.Random, suspects: Collection[int] = ()
    ) -> None:
        self.roles = roles
        self.composer = composer
        self.fits = fits
        self.rng = rng
        self.suspects = suspects
        """The places that no Chain may hold. Their owner keeps them up to date."""
        self.counts: Counter[str] = Counter()
        """Chains `joined`, those of them that were `lenient`, and failed tries by their reason."""

    def join(self, places: Sequence[int], lenient: bool = False, spare: SpareSeed | None = None) -> Chain | str:
        """The Chain of these Seeds, or why there is none: `TOO_LONG` or the name of a Rejection."""
        seeds = self.roles.seeds
        chain = self.composer.compose([seeds[place] for place in places], self.rng, lenient=lenient, spare=spare)
        if isinstance(chain, Rejection):
            self.counts[chain.value] += 1
            return chain.value
        return chain if self._accept(chain, lenient) else TOO_LONG

    def fits_alone(self, place: int) -> bool:
        return not self.fits or self.fits(self.composer.plain(self.roles.seeds[place]).messages)

    def draw_uniformly(self, laps: Laps, depth: int, source: str | None = None, unbiased: bool = False) -> Chain:
        """The next tail that can be served at `depth`, after earlier Seeds drawn at random.

        A `source` with no such tail is served at depth 1. Where the suspects leave too few Seeds, the Chain is shorter.
        An `unbiased` draw at depth 1 may be a suspect.
        """
        tails = laps.of(depth, source)
        # Two laps hold every tail, wherever the first began.
        tries = min(tuned.MAX_TAILS_PER_DRAW, 2 * len(tails) + 200 * (source is None and not self.suspects))
        skipped = () if unbiased and depth == 1 else self.suspects
        for _ in range(tries):
            if (tail := tails.next()) not in skipped and (chain := self.ending_in(tail, depth)):
                return chain
        if skipped:
            return self.draw_uniformly(laps, max(depth - 1, 1), source, unbiased or depth == 1)
        if source is not None and depth > 1:
            return self.draw_uniformly(laps, 1, source)
        raise self._impossible(depth)

    def ending_in(self, tail: int, depth: int) -> Chain | None:
        """A Chain of `tail` after random Seeds, or None if a bounded number of tries gives none."""
        for chain, lenient in islice(self._chains(tail, depth), tuned.TOO_LONG_PER_TAIL):
            if self._accept(chain, lenient):
                return chain
        return None

    def _chains(self, tail: int, depth: int) -> Iterator[tuple[Chain, bool]]:
        lineups = self._lineups(tail, depth)
        tries = (tuned.STRICT_TRIES, tuned.LENIENT_TRIES) if depth > 1 else (1, 0)
        yield from joined(self.composer, lineups, self.rng, self.counts, *tries, spare=self._spare)
        if self.composer.exchanges(depth):
            # In a bank hardly larger than the Chain, most spares are in it already.
            yield from joined(self.composer, lineups, self.rng, self.counts, 0, tries[1])

    def _spare(self, place: int, role: Role) -> Seed | None:
        drawn = (self.rng.choice(self.roles.pool(role)) for _ in range(tuned.SPARES))
        return next((self.roles.seeds[one] for one in drawn if one not in self.suspects), None)

    def _lineups(self, tail: int, depth: int) -> Iterator[list[Seed]]:
        pools = [self.roles.starts, *[self.roles.middles] * (depth - 2)][: depth - 1]
        while True:
            places = [tail]
            for pool in reversed(pools):
                # Stepping on from a Seed that is taken keeps a bank hardly larger than the Chain from failing.
                start = int(self.rng.random() * len(pool))
                lowest = max(-min(depth + len(self.suspects), len(pool)), start - depth - tuned.SPARES)
                while (pool[start] in places or pool[start] in self.suspects) and start > lowest:
                    start -= 1
                if pool[start] in self.suspects:
                    return
                places.append(pool[start])
            yield [self.roles.seeds[place] for place in reversed(places)]

    def _accept(self, chain: Chain, lenient: bool) -> bool:
        if self.fits and not self.fits(chain.messages):
            self.counts[TOO_LONG] += 1
            return False
        self.counts["joined"] += 1
        self.counts["lenient"] += lenient
        return True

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
