"""Runs the rule analyser over many entries, on every core."""

import os
import signal
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import replace

from verl_compose.rules import analyse
from verl_compose.seeds.layouts import Entry
from verl_compose.terminal import progress
from verl_composition.chains.nouns import Seed

_CHUNK = 200


def analysed(entries: Sequence[Entry]) -> list[Seed]:
    """The Seed of each entry. One that comes from a bank keeps its analysis."""
    fresh = [entry for entry in entries if entry.seed is None]
    with _analyses(fresh) as results:
        pairs = list(zip(fresh, progress(results, "Analysing", len(fresh)), strict=True))
    pairs += [(entry, entry.seed) for entry in entries if entry.seed]
    return [
        seed
        if (seed.pass_rates, seed.domain) == (entry.pass_rates, entry.domain)
        else replace(seed, pass_rates=entry.pass_rates, domain=entry.domain)
        for entry, seed in pairs
    ]


@contextmanager
def _analyses(entries: Sequence[Entry]) -> Iterator[Iterator[Seed]]:
    arguments = [e.problem for e in entries], [e.answer for e in entries], [e.domain for e in entries]
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    workers = min(cores, len(entries) // (2 * _CHUNK))
    if workers < 2:
        yield map(analyse, *arguments)
        return
    # Ctrl-C reaches every process of the terminal's group, and only this one should answer it.
    pool = ProcessPoolExecutor(workers, initializer=signal.signal, initargs=(signal.SIGINT, signal.SIG_IGN))
    try:
        yield pool.map(analyse, *arguments, chunksize=_CHUNK)
    finally:
        pool.shutdown(cancel_futures=True)
