"""Joins chosen seeds into a chain that is sound and fits, and draws chains uniformly."""

import random
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from itertools import islice

from verl_composition.chains.composer import Composer, Rejection, Role, SpareSeed
from verl_composition.chains.retries import draw_with_retries
from verl_composition.chains.types import Chain, Messages, Seed
from verl_composition.curriculum import constants as tuned
from verl_composition.curriculum.pools import SeedPools
from verl_composition.curriculum.rotation import Rotation
from verl_composition.curriculum.state import State
from verl_composition.curriculum.suspects import Suspects
from verl_composition.errors import CompositionError

Fits = Callable[[Messages], bool]

TOO_LONG = "too_long"


class ChainAssembler:
    def __init__(
        self, pools: SeedPools, composer: Composer, fits: Fits | None, rng_seed: int, suspects: Suspects | None = None
    ) -> None:
        self.pools = pools
        self.composer = composer
        self.fits = fits
        self.rng = random.Random(rng_seed)
        self.suspects = suspects
        self.barred: Collection[int] = suspects.barred if suspects else ()
        """The indices of the seeds that no chain may hold. It is a live view, which `Suspects` updates."""
        self.counts: Counter[str] = Counter()
        """Counts the step's `joined` chains, the `lenient` ones among them, and the failed tries by their reason."""
        self._rng_seed = rng_seed
        self._rotations: dict[str, Rotation] = {}

    def join(self, indices: Sequence[int], lenient: bool = False, spare: SpareSeed | None = None) -> Chain | str:
        """The chain of these seeds, or why there is none: `TOO_LONG` or the name of a Rejection."""
        seeds = self.pools.seeds
        chain = self.composer.compose([seeds[index] for index in indices], self.rng, lenient=lenient, spare=spare)
        if isinstance(chain, Rejection):
            self.counts[chain.value] += 1
            return chain.value
        return chain if self._accept(chain, lenient) else TOO_LONG

    def as_it_is(self, seed: Seed) -> Chain | None:
        """Exactly this problem alone, with no other variant chosen for it, or None if it is too long."""
        chain = self.composer.plain(seed)
        return chain if self._accept(chain, False) else None

    def fits_alone(self, index: int) -> bool:
        return not self.fits or self.fits(self.composer.plain(self.pools.seeds[index]).messages)

    def draw_uniformly(self, depth: int, source: str | None = None, unbiased: bool = False) -> Chain:
        """The next tail that can be served at `depth`, after earlier problems drawn at random.

        A `source` with no such tail is served at depth 1. Where the suspects leave too few seeds, the chain is shorter.
        An `unbiased` draw at depth 1 may be a suspect.
        """
        tails = self._rotation(depth, source)
        # Two laps hold every tail, wherever the first began. A small bank gets more tries before the run stops.
        extra = tuned.EXTRA_TAIL_TRIES if source is None and not self.barred else 0
        tries = min(tuned.MAX_TAILS_PER_DRAW, 2 * len(tails) + extra)
        skipped = () if unbiased and depth == 1 else self.barred
        for _ in range(tries):
            if (tail := tails.next()) not in skipped and (chain := self.ending_in(tail, depth)):
                return chain
        if skipped:
            return self.draw_uniformly(max(depth - 1, 1), source, unbiased or depth == 1)
        if source is not None and depth > 1:
            return self.draw_uniformly(1, source)
        raise self._impossible(depth)

    def ending_in(self, tail: int, depth: int) -> Chain | None:
        """A chain of `tail` after random seeds, or None if a bounded number of tries gives none."""
        for chain, lenient in islice(self._chains(tail, depth), tuned.TOO_LONG_PER_TAIL):
            if self._accept(chain, lenient):
                return chain
        return None

    def end_step(self) -> dict[str, float]:
        counts, metrics = self.counts, {}
        if accepted := counts["joined"]:
            metrics = {
                "redrawn": counts[TOO_LONG] / (counts[TOO_LONG] + accepted),
                "lenient": counts["lenient"] / accepted,
            }
        if counts["problems"]:
            metrics["fresh_share"] = counts["changed"] / counts["problems"]
        counts.clear()
        return metrics

    def count_numbers(self, chain: Chain) -> None:
        """Count the problems of a chain that is served, and those of them that have a fresh number."""
        self.counts.update(problems=chain.depth, changed=sum(map(bool, chain.variants)))

    def state_dict(self) -> State:
        turns = {name: tails.dump(self.pools) for name, tails in self._rotations.items()}
        return {"rng": list(self.rng.getstate()[1]), "counts": dict(self.counts), "turns": turns}

    def load_state_dict(self, state: State) -> None:
        self.rng.setstate((random.Random.VERSION, tuple(state["rng"]), None))
        self.counts = Counter(state["counts"])
        for name, saved in state["turns"].items():
            depth, _, source = name.partition(" ")
            self._rotation(int(depth), source or None).load(saved, self.pools)

    def _rotation(self, depth: int, source: str | None) -> Rotation:
        """Each depth and source goes through its tails in laps of its own. It may have no tails."""
        name = str(depth) if source is None else f"{depth} {source}"
        if name not in self._rotations:
            self._rotations[name] = Rotation(self.pools.tails_at(depth, source), (self._rng_seed, depth))
        return self._rotations[name]

    def _chains(self, tail: int, depth: int) -> Iterator[tuple[Chain, bool]]:
        lineups = self._lineups(tail, depth)
        tries = (tuned.STRICT_TRIES, tuned.LENIENT_TRIES) if depth > 1 else (1, 0)
        yield from draw_with_retries(self.composer, lineups, self.rng, self.counts, *tries, spare=self._spare)
        if self.composer.replaces_seeds(depth):
            # In a very small bank most substitutes are in the chain already, so try without them too.
            yield from draw_with_retries(self.composer, lineups, self.rng, self.counts, 0, tries[1])

    def _spare(self, position: int, role: Role) -> Seed | None:
        drawn = (self.rng.choice(self.pools.pool(role)) for _ in range(tuned.SUBSTITUTES))
        return next((self.pools.seeds[one] for one in drawn if one not in self.barred), None)

    def _lineups(self, tail: int, depth: int) -> Iterator[list[Seed]]:
        by_position = [self.pools.starts, *[self.pools.middles] * (depth - 2)][: depth - 1]
        while True:
            indices = [tail]
            for pool in reversed(by_position):
                # If the seed is taken, step to its neighbour. Drawing again could fail in a very small bank.
                start = int(self.rng.random() * len(pool))
                lowest = max(-min(depth + len(self.barred), len(pool)), start - depth - tuned.SUBSTITUTES)
                while (pool[start] in indices or pool[start] in self.barred) and start > lowest:
                    start -= 1
                if pool[start] in self.barred:
                    return
                indices.append(pool[start])
            yield [self.pools.seeds[index] for index in reversed(indices)]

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
            f"No sound chain of depth {depth} was found among the bank's {len(self.pools.seeds)} seeds "
            f"(rejected for: {reasons}). Add seeds with other answers, or lower the depth."
        )
