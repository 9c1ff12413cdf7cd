"""Draws the Chains of a data set.

Each anchor gets the same number of Chains, whose other Seeds are drawn at random. The anchors are the tails, or the
first problems under `--anchor head`.
"""

import hashlib
import random
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import islice

import pyarrow as pa

from verl_compose.build.plan import BuildPlan
from verl_compose.build.pool import SeedPool
from verl_compose.build.tokens import TokenCounter
from verl_composition.chains.composer import Composer, Rejection, Role
from verl_composition.chains.retries import draw_with_retries
from verl_composition.chains.rows import ROW_SCHEMA, schema_of, to_row
from verl_composition.chains.types import Chain, Seed
from verl_composition.errors import CompositionError
from verl_composition.mixed_columns import joined_type, json_columns
from verl_composition.progress import data_log

TOO_LONG = "too_many_tokens"
# Rejections that leniency does not lift, and that can therefore leave an anchor short of Chains.
_LASTING_REASONS = (TOO_LONG, Rejection.LABEL_IS_INTERMEDIATE.value, Rejection.NO_FREE_SYMBOL.value)
# An anchor makes this many strict tries, plus so many for each Chain asked of it, and then as many lenient ones.
_BASE_TRIES, _TRIES_PER_CHAIN = 200, 10
# How many seeds are tokenised at a time.
_TOKENISER_BATCH = 512


@dataclass
class BuildStats:
    """What happened, for the summary."""

    rows: int = 0
    lenient: int = 0
    """Rows that are sound but easier to shortcut, taken because no better Seeds were found."""
    fresh: int = 0
    """Problems, in all rows together, that have a fresh number."""
    fresh_tails: int = 0
    redrawn: Counter[str] = field(default_factory=Counter)
    """Draws that were rejected, by reason."""
    short: Counter[str] = field(default_factory=Counter)
    """Anchors that got fewer Chains than asked, by the commonest reason."""
    unused: Counter[str] = field(default_factory=Counter)
    """Seeds that cannot be anchors, by reason."""
    lengths: Counter[int] = field(default_factory=Counter)
    """Prompts by length, in tokens. Without a tokenizer it is in bytes, which track tokens in any language."""

    def add(self, other: "BuildStats") -> None:
        for name in ("rows", "lenient", "fresh", "fresh_tails"):
            setattr(self, name, getattr(self, name) + getattr(other, name))
        for name in ("redrawn", "short", "unused", "lengths"):
            getattr(self, name).update(getattr(other, name))


class RowAssembler:
    """Every anchor has random numbers of its own, so its Chains depend on neither order nor `limit`."""

    def __init__(
        self,
        tails: Sequence[Seed],
        earlier: Sequence[Seed],
        composer: Composer,
        plan: BuildPlan,
        counter: TokenCounter | None = None,
    ) -> None:
        self._composer, self._plan, self._counter = composer, plan, counter
        self.style, self.counts_tokens = composer.style, counter is not None
        self.tally = BuildStats()
        self.per_anchor = plan.per_seed if plan.depth > 1 else 1
        by_tail = plan.anchor == "tail"
        uncounted: Counter[str] = Counter()
        self.tails = self._usable(tails, "tail", plan.max_tails, self.tally.unused if by_tail else uncounted)
        self.earlier = (
            self._usable(earlier, "head", plan.max_heads, uncounted if by_tail else self.tally.unused)
            if plan.depth > 1
            else []
        )
        self.anchors, others = (self.tails, self.earlier) if by_tail else (self.earlier, self.tails)
        self._pool = SeedPool(others, lambda seed: not composer.lacks(seed, Role.MIDDLE), plan.depth)

    @property
    def wanted(self) -> int:
        most = len(self.anchors) * self.per_anchor
        return min(most, self._plan.limit or most)

    def fresh_numbers(self) -> list[str]:
        """Sentences that say how many of the problems drawn so far have a fresh number. None unless asked for."""
        if self._plan.numbers != "fresh":
            return []
        tally = self.tally
        sentences = [
            f"with a fresh number: {tally.fresh / (tally.rows * self._plan.depth):.1%} of problems, "
            f"and {tally.fresh_tails / tally.rows:.1%} of tails"
        ]
        if kept := sum(bool(seed.format and seed.has_variants) for seed in self.tails):
            sentences.append(
                f"tails that keep their own format and so their numbers: {kept:,} (the file's future scorer may "
                "read a copy of the gold; leave out --keep-format, or compose during training)"
            )
        elif not any(seed.has_variants for seed in (*self.tails, *self.earlier)):
            sentences.append("no seed has a variant; `verl-compose prepare` makes them")
        return sentences

    def schema(self) -> pa.Schema:
        """The schema of the rows. Tails that keep a user's format bring their own columns."""
        if not any(seed.format for seed in self.tails):
            return ROW_SCHEMA
        rows = partial(map, lambda seed: to_row(self._composer.plain(seed), self.style.data_source, 0), self.tails)
        with suppress(CompositionError):
            return schema_of(rows())
        schema = pa.schema(joined_type(list(rows())))
        if names := list(json_columns(schema)):
            data_log.warning(
                f"The sources differ in the type of {', '.join(names)}, which is therefore stored as JSON. verl gets "
                "each row's own value back, if it has datasets 4.7 or later."
            )
        return schema

    def take(self, anchor: Seed, skip: int, count: int, tally: BuildStats) -> list[Chain]:
        """The anchor's next `count` Chains after its first `skip`, or as many as there are."""
        rejected: Counter[str] = Counter()
        candidates = self._candidates(anchor, rejected)
        if skip:
            self._short_enough(candidates, skip, rejected)
            rejected.clear()
        found = self._short_enough(candidates, count, rejected)
        chains, lengths = [chain for chain, _, _ in found], [length for _, _, length in found]
        if self._plan.concatenate:
            # Chosen as linked Chains, so that the control has the very same Seeds as the real thing.
            chains = [self._composer.concatenated(chain) for chain in chains]
            lengths = self._lengths(chains)

        tally.rows += len(chains)
        tally.lenient += sum(lenient for _, lenient, _ in found)
        if self._plan.numbers == "fresh":
            tally.fresh += sum(bool(seed.change) for chain in chains for seed in chain.seeds)
            tally.fresh_tails += sum(bool(chain.tail.change) for chain in chains)
        tally.redrawn.update(rejected)
        tally.lengths.update(lengths)
        if missing := count - len(chains):
            usual = max(_LASTING_REASONS, key=rejected.__getitem__)
            tally.short[usual if rejected[usual] >= missing else "too_few_seeds"] += 1
        return chains

    def _usable(self, seeds: Sequence[Seed], end: str, most: int | None, unused: Counter[str]) -> list[Seed]:
        """The Seeds that can stand at one `end` of a Chain, named as in `--anchor`, shuffled by their ids."""
        usable, role = [], Role.TAIL if end == "tail" else Role.FIRST
        for seed in seeds:
            if self._plan.depth > 1 and (lack := self._composer.lacks(seed, role)):
                unused[lack.value] += 1
            else:
                usable.append(seed)
        if most_tokens := self._plan.max_prompt_tokens:
            fits: list[bool] = []
            for start in range(0, len(usable), _TOKENISER_BATCH):
                alone = [self._composer.plain(seed) for seed in usable[start : start + _TOKENISER_BATCH]]
                fits += [length <= most_tokens for length in self._lengths(alone)]
            unused.update(TOO_LONG for fit in fits if not fit)
            usable = [seed for seed, fit in zip(usable, fits, strict=True) if fit]
        usable.sort(key=lambda seed: hashlib.sha256(f"{self._plan.seed}:{end}:{seed.id}".encode()).digest())
        unused.update(f"beyond_max_{end}s" for _ in usable[most or len(usable) :])
        return usable[:most]

    def _short_enough(
        self, candidates: Iterator[tuple[Chain, bool]], count: int, rejected: Counter[str]
    ) -> list[tuple[Chain, bool, int]]:
        found: list[tuple[Chain, bool, int]] = []
        most = self._plan.max_prompt_tokens
        while batch := list(islice(candidates, count - len(found))):
            for (chain, lenient), length in zip(batch, self._lengths([chain for chain, _ in batch]), strict=True):
                if most and length > most:
                    rejected[TOO_LONG] += 1
                else:
                    found.append((chain, lenient, length))
        return found

    def _lengths(self, chains: Sequence[Chain]) -> list[int]:
        if self._counter:
            return self._counter.count([chain.messages for chain in chains])
        return [sum([len(message["content"].encode()) for message in chain.messages]) for chain in chains]

    def _candidates(self, anchor: Seed, rejected: Counter[str]) -> Iterator[tuple[Chain, bool]]:
        """Chains with distinct lists of Seeds, and whether each needed leniency. Those that do not come first."""
        rng = random.Random(f"{self._plan.seed}:{anchor.id}")
        if self._plan.depth == 1:
            return iter([(self._composer.alone(anchor, rng), False)])
        by_tail, tries = self._plan.anchor == "tail", _BASE_TRIES + _TRIES_PER_CHAIN * self._plan.per_seed
        seed_lists = self._pool.arrangements(anchor, rng, anchor_is_tail=by_tail)
        spare = partial(self._pool.spare, rng, by_tail)
        chains = draw_with_retries(self._composer, seed_lists, rng, rejected, tries, tries, distinct=True, spare=spare)
        return _without_repeats(chains) if self._composer.replaces_seeds(self._plan.depth) else chains


def _without_repeats(candidates: Iterator[tuple[Chain, bool]]) -> Iterator[tuple[Chain, bool]]:
    """Replacing Seeds can make two different lists equal."""
    seen = set()
    for chain, lenient in candidates:
        if (ids := tuple(chain.seed_ids)) not in seen:
            seen.add(ids)
            yield chain, lenient
