"""Turns the numbers of a problem into Sites: refuses the unsafe, joins copies, and marks the strict."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator

from verl_compose.rules.context import Context
from verl_compose.rules.names import naming_fault
from verl_compose.rules.notation import notation_fault, span_of
from verl_compose.rules.reasons import NoSite
from verl_compose.rules.regions import find_regions
from verl_compose.rules.shortcuts import Shortcuts
from verl_compose.rules.tokens import Literal
from verl_composition.chains.nouns import Site

_IN_CODE = re.compile(r"(?<![0-9.])[0-9]{1,13}(?![0-9]|\.0*[1-9])")
_NOUN = re.compile(r"[- ]?([a-z]{3,}|%|\^\\circ)")
_NOT_NOUNS = frozenset(("and", "more", "less", "times", "for", "the", "are", "per", "each", "fewer", "than", "with"))
# Two different quantities seldom share a value above this, unless it is round.
_COMMON_VALUES = 12


def judge(
    context: Context, answer_value: int | None, *, exact_only: bool = False
) -> Iterator[tuple[Literal, NoSite | None]]:
    """Each number with the reason why it cannot be a Site. `exact_only` leaves out the rules that guess at meaning."""
    drawn = {int(digits) for digits in _IN_CODE.findall(context.drawing)}
    regions = [] if exact_only else find_regions(context)
    for literal in context.literals:
        fault = notation_fault(literal, context)
        if not fault and literal.value == answer_value:
            fault = NoSite.EQUALS_ANSWER
        if not fault and literal.is_word and (literal.value or 0) < 2:
            fault = NoSite.NOTATION  # "one" is mostly a pronoun or an article
        if not fault and not exact_only:
            fault = next((region.reason for region in regions if region.start <= literal.start < region.end), None)
            fault = fault or (NoSite.IN_FIGURE if literal.value in drawn else naming_fault(literal, context))
        yield literal, fault


def sites_for(context: Context, answer: str, answer_value: int | None) -> tuple[Site, ...] | NoSite:
    """Strict Sites first."""
    judged = list(judge(context, answer_value))
    usable = [literal for literal, fault in judged if not fault]
    if not usable:
        faults = Counter(fault for _, fault in judged if fault)
        return faults.most_common(1)[0][0] if faults else NoSite.NO_NUMBER
    shortcuts = Shortcuts(context, answer, answer_value)
    ranked = [(_rank(copies, not shortcuts.any_for(copies), context), copies) for copies in quantities(usable)]
    best = min(rank for rank, _ in ranked)
    # A Composer draws evenly among the Sites that it may use, so a weak one is kept only for want of a better.
    kept = sorted((entry for entry in ranked if entry[0] <= max(best, _OFTEN_NEEDED)), key=lambda entry: entry[0])
    return tuple(site_of(copies, context, strict=rank == best <= _STRICT_BUT_SMALL) for rank, copies in kept)


def site_of(copies: list[Literal], context: Context, *, strict: bool) -> Site:
    assert copies[0].value is not None
    return Site(copies[0].value, tuple(span_of(literal, context) for literal in copies), strict)


def quantities(literals: list[Literal]) -> Iterator[list[Literal]]:
    """The copies of a value together where they are certainly one quantity, and each by itself where not."""
    by_value: dict[int | None, list[Literal]] = defaultdict(list)
    for literal in literals:
        by_value[literal.value].append(literal)
    for copies in by_value.values():
        if len(copies) == 1 or _are_one_quantity(copies):
            yield copies
        else:
            yield from ([literal] for literal in copies)


def _are_one_quantity(copies: list[Literal]) -> bool:
    value = copies[0].value or 0
    if value <= 2:
        return False
    if value > _COMMON_VALUES and value % 5:
        return True
    nouns = {noun[1].removesuffix("s") if (noun := _NOUN.match(copy.after)) else None for copy in copies}
    if len(nouns) == 1 and nouns != {None} and not nouns & _NOT_NOUNS:
        return True
    # The same term written again, as in `\log_5 x + \log_5 y` or two congruences modulo 7.
    return len({(copy.owner, copy.left[-3:].replace(" ", "")[-2:]) for copy in copies}) == 1 and all(
        copy.in_math and not copy.left.endswith("$") for copy in copies
    )


_STRICT, _STRICT_BUT_SMALL, _OFTEN_NEEDED, _USUAL, _ON_SHOW = range(5)


def _rank(copies: list[Literal], strict: bool, context: Context) -> int:
    value = copies[0].value or 0
    if strict:
        return _STRICT if value > 3 and not copies[0].is_word else _STRICT_BUT_SMALL
    if len(copies) < context.counts[value]:
        return _ON_SHOW
    return _OFTEN_NEEDED if value > 2 else _USUAL
