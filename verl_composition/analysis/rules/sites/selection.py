"""Turns the numbers of a problem into Sites: refuses unsafe ones, joins copies of a value, and marks strict ones."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from enum import IntEnum

from verl_composition.analysis.rules.refusals import NoSite
from verl_composition.analysis.rules.sites.context import ProblemContext
from verl_composition.analysis.rules.sites.meaning import find_regions, naming_fault
from verl_composition.analysis.rules.sites.notation import notation_fault
from verl_composition.analysis.rules.sites.relevance import answer_is_guessable, may_be_irrelevant
from verl_composition.analysis.rules.sites.shortcuts import is_given_away, is_usual
from verl_composition.analysis.rules.sites.spans import span_of
from verl_composition.analysis.rules.sites.tokens import Literal
from verl_composition.chains.types import Site

_IN_CODE = re.compile(r"(?<![0-9.])[0-9]{1,13}(?![0-9]|\.0*[1-9])")
_NOUN = re.compile(r"[- ]?([a-z]{3,}|%|\^\\circ)")
_NOT_NOUNS = frozenset(("and", "more", "less", "times", "for", "the", "are", "per", "each", "fewer", "than", "with"))
# Two different quantities seldom share a value above this, unless it is round.
_COMMON_VALUES = 12
# Up to this, the value is the first that anyone would try, and a 1 is given away by its singular noun.
_FIRST_GUESSES = 2
# A blind guess hits these more often than other values.
_SMALL, _ROUND = 5, (10, 100, 1000)


class _Rank(IntEnum):
    """How good a site is, best first. Sites are drawn evenly, so a weak one is offered only if none is better."""

    STRICT = 0
    STRICT_BUT_SMALL = 1
    PERHAPS_IRRELEVANT = 2
    USUAL = 3
    GIVEN_AWAY = 4


def _exact_fault(literal: Literal, context: ProblemContext, answer_value: int | None) -> NoSite | None:
    return notation_fault(literal, context) or (NoSite.EQUALS_ANSWER if literal.value == answer_value else None)


def _faults(literals: list[Literal], context: ProblemContext, answer_value: int | None) -> list[NoSite | None]:
    """Why each number cannot be a Site, if it cannot. Exact rules come before those that guess its meaning."""
    drawn = {int(digits) for digits in _IN_CODE.findall(context.drawing)}
    faults = [_exact_fault(literal, context, answer_value) for literal in literals]
    regions = [] if all(faults) else find_regions(context)
    for index, literal in enumerate(literals):
        fault = faults[index]
        if regions and not fault:
            fault = next((region.reason for region in regions if region.start <= literal.start < region.end), None)
        faults[index] = fault or (NoSite.IN_FIGURE if literal.value in drawn else naming_fault(literal, context))
    return faults


def sites_for(context: ProblemContext, answer: str, answer_value: int | None) -> tuple[Site, ...] | NoSite:
    """Return the Sites, strict ones first, or the commonest reason why a number cannot be one."""
    large = [literal for literal in context.literals if (literal.value or 0) > _FIRST_GUESSES]
    usable = [one for one, fault in zip(large, _faults(large, context, answer_value), strict=True) if not fault]
    if not usable:
        faults = Counter(fault or NoSite.TOO_SMALL for fault in _faults(context.literals, context, answer_value))
        return faults.most_common(1)[0][0] if faults else NoSite.NO_NUMBER
    guessable = answer_is_guessable(context, answer, answer_value)
    ranked = [(_rank(copies, context, answer, guessable), copies) for copies in _quantities(usable)]
    ranked.sort(key=lambda entry: entry[0])
    best = ranked[0][0]
    return tuple(
        _site_of(copies, context, strict=rank == best <= _Rank.STRICT_BUT_SMALL)
        for rank, copies in ranked
        if rank <= max(best, _Rank.PERHAPS_IRRELEVANT)
    )


def replaceable(context: ProblemContext, answer_value: int | None) -> list[Site]:
    """Every number that a symbol can replace exactly, whatever it means, in the order of the text."""
    usable = [literal for literal in context.literals if not _exact_fault(literal, context, answer_value)]
    sites = [_site_of(copies, context, strict=False) for copies in _quantities(usable)]
    return sorted(sites, key=lambda site: site.spans[0].start)


def _site_of(copies: list[Literal], context: ProblemContext, *, strict: bool) -> Site:
    assert copies[0].value is not None
    return Site(copies[0].value, tuple(span_of(literal, context) for literal in copies), strict)


def _quantities(literals: list[Literal]) -> Iterator[list[Literal]]:
    """Group the copies of a value if they are one quantity, and yield each by itself if that is in doubt."""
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
    # A constant that recurs in formulas is a parameter of the problem. An exponent of that value is not the same one.
    return all(copy.in_math for copy in copies) and len({copy.command == "^" for copy in copies}) == 1


def _rank(copies: list[Literal], context: ProblemContext, answer: str, guessable: bool) -> _Rank:
    value = copies[0].value
    assert value is not None
    if len(copies) < context.counts[value] or any(is_given_away(copy, value, context) for copy in copies):
        return _Rank.GIVEN_AWAY
    if any(is_usual(copy, value, context) for copy in copies):
        return _Rank.USUAL
    if guessable or all(may_be_irrelevant(copy, value, context, answer) for copy in copies):
        return _Rank.PERHAPS_IRRELEVANT
    small = value <= _SMALL or value in _ROUND or copies[0].is_word
    return _Rank.STRICT_BUT_SMALL if small else _Rank.STRICT
