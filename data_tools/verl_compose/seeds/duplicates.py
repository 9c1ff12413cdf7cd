"""Merges copies of a problem. Which copy survives depends on their content and never on their order."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace

from verl_compose.seeds.layouts import Entry
from verl_compose.seeds.matching import fingerprint, same_answer
from verl_composition.chains.nouns import PassRate

_MEANINGLESS = re.compile(r"(?<!\d) | (?!\d)|\$")


def merge(entries: Iterable[Entry]) -> tuple[list[Entry], list[Entry]]:
    """One entry for each problem, and the entries whose copies disagree about the answer."""
    by_text = defaultdict(list)
    for entry in entries:
        by_text[_plain(entry.problem)].append(entry)

    conflicting: list[Entry] = []
    by_fingerprint = defaultdict(list)
    for copies in by_text.values():
        first = _joined(copies)
        if all(same_answer(answer, first.answer) for answer in {copy.answer for copy in copies} - {first.answer}):
            by_fingerprint[fingerprint(first.problem)].append(first)
        else:
            conflicting += copies

    # A near copy would show the value that its twin hides. With another answer, it is another problem:
    # the fingerprint ignores brackets, which can matter.
    kept: list[Entry] = []
    for alike in by_fingerprint.values():
        by_answer = defaultdict(list)
        for entry in alike:
            by_answer[fingerprint(entry.answer) if len(alike) > 1 else ""].append(entry)
        kept += map(_joined, by_answer.values())
    return kept, conflicting


def _plain(problem: str) -> str:
    """Texts that are equal here cannot have two answers. It is coarser than a Seed's id, so ids stay distinct."""
    return _MEANINGLESS.sub("", " ".join(unicodedata.normalize("NFKC", problem).casefold().split()))


def _joined(copies: list[Entry]) -> Entry:
    if len(copies) == 1:
        return copies[0]
    ranked = sorted(copies, key=_rank)
    rates: dict[str, PassRate] = {}
    for copy in reversed(ranked):
        for rate in copy.pass_rates:
            earlier = rates.pop(rate.model, rate)
            rates[rate.model] = max(rate, earlier, key=lambda one: one.total)
    return replace(ranked[0], pass_rates=tuple(rates.values()))


def _rank(entry: Entry) -> tuple[object, ...]:
    """An analysis that is already paid for comes first, and the more useful of two."""
    seed = entry.seed
    analysis = (
        (-bool(seed.heads) - bool(seed.sites), repr((seed.heads, seed.sites, seed.analyser))) if seed else (1, "")
    )
    return (*analysis, entry.problem, len(entry.answer), entry.answer, entry.domain, repr(entry.pass_rates))
