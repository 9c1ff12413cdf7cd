"""Runs the rule analyser over many entries, on every core."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain

from verl_compose.progress import progress
from verl_compose.rules import analyse
from verl_compose.seeds.layouts import Entry
from verl_compose.workers import worker_map
from verl_composition.chains.nouns import Seed

_CHUNK = 200


def analysed(entries: Sequence[Entry]) -> list[Seed]:
    """The Seed of each entry. One that comes from a bank keeps its analysis."""
    fresh = [entry for entry in entries if entry.seed is None]

    def analyse_chunk(start: int) -> list[Seed]:
        return [analyse(entry.problem, entry.answer, entry.domain) for entry in fresh[start : start + _CHUNK]]

    with worker_map(analyse_chunk, most=len(fresh) // (2 * _CHUNK)) as run:
        seeds = chain.from_iterable(run(range(0, len(fresh), _CHUNK)))
        pairs = list(zip(fresh, progress(seeds, "Analysing", len(fresh)), strict=True))
    pairs += [(entry, entry.seed) for entry in entries if entry.seed]
    return [_with_notes(seed, entry) for entry, seed in pairs]


def _with_notes(seed: Seed, entry: Entry) -> Seed:
    if (seed.pass_rates, seed.domain) == (entry.pass_rates, entry.domain):
        return seed
    return replace(seed, pass_rates=entry.pass_rates, domain=entry.domain)
