"""Draws the Chains of a data set: each anchor gets its share, with freshly drawn partners."""

import hashlib
import random
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import islice

import pyarrow as pa

from verl_compose.build.lineups import Partners
from verl_compose.build.plan import BuildPlan
from verl_compose.build.tokens import TokenCounter
from verl_composition.chains.composer import Composer, Rejection, Role
from verl_composition.chains.nouns import Chain, Seed
from verl_composition.chains.retries import joined
from verl_composition.chains.rows import ROW_SCHEMA, schema_of, to_row

TOO_LONG = "too_many_tokens"
_FIRM_OBSTACLES = (TOO_LONG, Rejection.LABEL_IS_INTERMEDIATE.value, Rejection.NO_FREE_SYMBOL.value)
# An anchor may try this many line-ups, plus so many for each Chain that it is owed: once strictly, once leniently.
_BASE_TRIES, _TRIES_PER_CHAIN = 200, 10


@dataclass
class Tally:
    """What happened, for the summary."""

    rows: int = 0
    lenient: int = 0
    """Rows that are sound but easier to shortcut, taken because no better partner was found."""
    redrawn: Counter[str] = field(default_factory=Counter)
    """Line-ups that were passed over, by reason."""
    short: Counter[str] = field(default_factory=Counter)
    """Anchors that got fewer Chains than they were owed, by their commonest obstacle."""
    unused: Counter[str] = field(default_factory=Counter)
    """Seeds that cannot be anchors, by reason."""
    lengths: Counter[int] = field(default_factory=Counter)
    """Prompts by their length: in tokens if there is a tokenizer, else in bytes, which follow tokens in any script."""

    def add(self, other: "Tally") -> None:
        self.rows += other.rows
        self.lenient += other.lenient
        for name in ("redrawn", "short", "unused", "lengths"):
            getattr(self, name).update(getattr(other, name))


class RowAssembler:
    """Every anchor has random numbers of its own, so its Chains depend on neither order nor `limit`."""

    def __init__(
        self,
        tails: Sequence[Seed],
        heads: Sequence[Seed],
        composer: Composer,
        plan: BuildPlan,
        counter: TokenCounter | None = None,
    ) -> None:
        self._composer, self._plan, self._counter = composer, plan, counter
        self.style, self.counts_tokens = composer.style, counter is not None
        self.tally = Tally()
        self.per_anchor = plan.per_seed if plan.depth > 1 else 1
        by_tail = plan.anchor == "tail"
        uncounted: Counter[str] = Counter()
        self.tails = self._usable(tails, "tail", plan.max_tails, self.tally.unused if by_tail else uncounted)
        self.heads = (
            self._usable(heads, "head", plan.max_heads, uncounted if by_tail else self.tally.unused)
            if plan.depth > 1
            else []
        )
        self.anchors, partners = (self.tails, self.heads) if by_tail else (self.heads, self.tails)
        self._partners = Partners(partners, lambda seed: not composer.lacks(seed, Role.MIDDLE), plan.depth)

    @property
    def wanted(self) -> int:
        most = len(self.anchors) * self.per_anchor
        return min(most, self._plan.limit or most)

    def schema(self) -> pa.Schema:
        """Of the rows, which have their tails' columns where those keep a format of their own."""
        if not any(seed.format for seed in self.tails):
            return ROW_SCHEMA
        return schema_of(to_row(self._composer.plain(seed), self.style.data_source, 0) for seed in self.tails)

    def take(self, anchor: Seed, skip: int, count: int, tally: Tally) -> list[Chain]:
        """The anchor's next `count` Chains after its first `skip`, or as many as there are."""
        obstacles: Counter[str] = Counter()
        candidates = self._candidates(anchor, obstacles)
        if skip:
            self._fitting(candidates, skip, obstacles)
            obstacles.clear()
        found = self._fitting(candidates, count, obstacles)
        chains, lengths = [chain for chain, _, _ in found], [length for _, _, length in found]
        if self._plan.concatenate:
            # Chosen as linked Chains, so that the control has the very same Seeds as the real thing.
            chains = [self._composer.concatenated(chain) for chain in chains]
            lengths = self._lengths(chains)

        tally.rows += len(chains)
        tally.lenient += sum(lenient for _, lenient, _ in found)
        tally.redrawn.update(obstacles)
        tally.lengths.update(lengths)
        if missing := count - len(chains):
            usual = max(_FIRM_OBSTACLES, key=obstacles.__getitem__)
            tally.short[usual if obstacles[usual] >= missing else "too_few_seeds"] += 1
        return chains

    def _usable(self, seeds: Sequence[Seed], role: str, most: int | None, unused: Counter[str]) -> list[Seed]:
        """The Seeds that can play `role`, in an order that is random but fixed by their ids."""
        usable, place = [], Role.TAIL if role == "tail" else Role.FIRST
        for seed in seeds:
            if self._plan.depth > 1 and (lack := self._composer.lacks(seed, place)):
                unused[lack.value] += 1
            else:
                usable.append(seed)
        if most_tokens := self._plan.max_prompt_tokens:
            batches = (map(self._composer.plain, usable[at : at + 512]) for at in range(0, len(usable), 512))
            fits = [length <= most_tokens for batch in batches for length in self._lengths(list(batch))]
            unused.update(TOO_LONG for fit in fits if not fit)
            usable = [seed for seed, fit in zip(usable, fits, strict=True) if fit]
        usable.sort(key=lambda seed: hashlib.sha256(f"{self._plan.seed}:{role}:{seed.id}".encode()).digest())
        unused.update(f"beyond_max_{role}s" for _ in usable[most or len(usable) :])
        return usable[:most]

    def _fitting(
        self, candidates: Iterator[tuple[Chain, bool]], count: int, obstacles: Counter[str]
    ) -> list[tuple[Chain, bool, int]]:
        found: list[tuple[Chain, bool, int]] = []
        most = self._plan.max_prompt_tokens
        while batch := list(islice(candidates, count - len(found))):
            for (chain, lenient), length in zip(batch, self._lengths([chain for chain, _ in batch]), strict=True):
                if most and length > most:
                    obstacles[TOO_LONG] += 1
                else:
                    found.append((chain, lenient, length))
        return found

    def _lengths(self, chains: Sequence[Chain]) -> list[int]:
        if self._counter:
            return self._counter.count([chain.messages for chain in chains])
        return [sum([len(message["content"].encode()) for message in chain.messages]) for chain in chains]

    def _candidates(self, anchor: Seed, obstacles: Counter[str]) -> Iterator[tuple[Chain, bool]]:
        """Chains with distinct line-ups, and whether each needed leniency. Those that do not come first."""
        if self._plan.depth == 1:
            return iter([(self._composer.plain(anchor), False)])
        rng = random.Random(f"{self._plan.seed}:{anchor.id}")
        lineups = self._partners.lineups(anchor, rng, anchor_is_tail=self._plan.anchor == "tail")
        tries = _BASE_TRIES + _TRIES_PER_CHAIN * self._plan.per_seed
        if not self._composer.exchanges(self._plan.depth):
            return joined(self._composer, lineups, rng, obstacles, tries, tries, distinct=True)
        spare = partial(self._partners.spare, rng, self._plan.anchor == "tail")
        return _once_each(joined(self._composer, lineups, rng, obstacles, tries, tries, distinct=True, spare=spare))


def _once_each(candidates: Iterator[tuple[Chain, bool]]) -> Iterator[tuple[Chain, bool]]:
    """Exchanging Seeds can turn two line-ups into one."""
    seen = set()
    for chain, lenient in candidates:
        if (ids := tuple(chain.seed_ids)) not in seen:
            seen.add(ids)
            yield chain, lenient
