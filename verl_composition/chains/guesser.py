"""Measures how much the words of a Link give away, to someone who knows only which numbers are common.

"Y is 963 less than X" suggests that X is 1000. The guesser counts how common each number is as a Head and as a Site in
the bank, or takes general frequencies if the bank is small. A Link's exposure is the probability that it then gives to
the true values. A Link is refused if that is several times what a blind guess achieves, or if it prints either value.
Where the bank is counted, the more exposed of the other Links are kept only some of the time.

The guesser does not read the problems, so it cannot stop a model that remembers a seed or infers the number from its
story.
"""

import heapq
import random
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from itertools import repeat
from operator import add, mul, sub
from typing import NamedTuple, TypeVar

from verl_composition.chains.relations import Relation, offset, simplest

# A link is refused if the guesser's chance of its true values is over _MAX_GAIN times its blind chance. In a bank of
# _FEWEST_TO_COUNT seeds or more, one whose chance is over _FREE_EXPOSURE is kept only some of the time.
# benchmarks/link_guessing.py measures the effect.
_MAX_GAIN, _LEAST_BLIND_CHANCE = 6.0, 0.01
_FREE_EXPOSURE, _FEWEST_TO_COUNT = 0.05, 1000
# Where a bank's numbers are counted, the general frequencies keep this weight, so that no number is impossible.
_GENERAL_SHARE = 0.05
# The guesser weighs the true values against this many of the commonest Sites, and as many of the commonest Heads.
_RIVALS = 64
_MOST_REMEMBERED = 1 << 16
_Key = TypeVar("_Key")
_Value = TypeVar("_Value")


class _Curve(NamedTuple):
    """How common a number is in general: less so with its size, and more so with each zero at its end."""

    scale: float
    shift: float
    power: float
    per_zero: float

    def __call__(self, value: int) -> float:
        digits = str(value)
        roundness = self.per_zero ** (len(digits) - len(digits.rstrip("0")))
        return self.scale * roundness / (abs(value) + self.shift) ** self.power * (1 if value > 2 else 0.03)


# Rough fits to the Heads and Sites of MATH and GSM8K together.
_GENERAL_HEADS, _GENERAL_SITES = _Curve(2.1, 12, 1.57, 3.8), _Curve(1.35, 2.4, 1.67, 6.0)


class _Table(dict[_Key, _Value]):
    """Remembers the results of a function. Unlike `lru_cache`, it can be copied and pickled with its owner."""

    def __init__(self, function: Callable[[_Key], _Value]) -> None:
        self._function = function

    def __missing__(self, key: _Key) -> _Value:
        if len(self) >= _MOST_REMEMBERED:
            self.clear()
        value = self[key] = self._function(key)
        return value


def _frequency(general: _Curve, counted: Mapping[int, float], value: int) -> float:
    if not counted:
        return general(value)
    return _GENERAL_SHARE * general(value) + (1 - _GENERAL_SHARE) * counted.get(value, 0)


class Guesser:
    """Reads "Y is 963 less than X", and weighs each pair of values that fits by how common the two are.

    A Link's exposure is the weight that the true pair gets, as a share of the weight of all pairs that fit.
    """

    def __init__(self, heads: Iterable[Sequence[int]] = (), sites: Iterable[Sequence[int]] = ()) -> None:
        """`heads` and `sites` give the values that each Seed of a bank offers. A small bank's are not counted."""
        shares = _shares(heads), _shares(sites)
        head_shares, site_shares = shares if all(shares) else ({}, {})
        self._heads = _Table(partial(_frequency, _GENERAL_HEADS, head_shares))
        self._sites = _Table(partial(_frequency, _GENERAL_SITES, site_shares))
        self._common_heads, self._common_sites = (
            {
                value: table[value]
                for value in heapq.nlargest(_RIVALS, sorted(counted) or range(1001), table.__getitem__)
            }
            for table, counted in ((self._heads, head_shares), (self._sites, site_shares))
        )
        # If one value is hidden very often, no choice of Links can keep the guesser below its share.
        self._free = max(_FREE_EXPOSURE, max(site_shares.values()) / 2) if site_shares else 1.0
        self._rare_sites = _Table(self._rare_site)
        self._terms, self._totals = _Table(self._terms_of), _Table(self._total)
        self.offset_chances = _Table(self._offset_chance)
        """`chance` for an offset, by the values of its Site and its Head. Most pairs come up again and again."""

    def exposure(self, relation: Relation, inputs: Sequence[int]) -> float:
        term = relation.term(inputs)
        target, (frequencies, common_terms) = term + relation.amount, self._terms[type(relation), relation.by]
        weight = frequencies[term] * self._sites[target]
        is_rival = target in self._common_sites or term in common_terms
        return weight / (self._totals[relation] + (0 if is_rival else weight))

    def chance(self, relation: Relation, inputs: Sequence[int]) -> float:
        """The probability with which a Link is kept. It is 0 if the Link leaks.

        Keeping just the Links below some exposure would not do: a policy would learn which Links are missing.
        """
        if relation.prints_a_value(inputs):
            return 0.0
        term, exposure = relation.term(inputs), self.exposure(relation, inputs)
        head = self._heads[term if relation.has_several_inputs else inputs[0]]
        if exposure > _MAX_GAIN * max(head, self._sites[term + relation.amount], _LEAST_BLIND_CHANCE):
            return 0.0
        return self._free / max(exposure, self._free)

    def choose(
        self, kinds: Sequence[type[Relation]], target: int, inputs: Sequence[int], bar: float, rng: random.Random
    ) -> Relation | None:
        """A Relation that gives `target`, if its `chance` is above `bar`: of one of `kinds`, or else the simplest.

        A kind is passed over only if it leaks, or is more exposed than the simplest. Trying further kinds until one is
        above `bar` would make the kind itself a clue.
        """
        if not kinds and len(inputs) == 1:
            return offset(target - inputs[0]) if self.offset_chances[target, inputs[0]] > bar else None
        plain = simplest(target, inputs)
        kinds = [kind for kind in kinds or [type(plain)] if kind.has_several_inputs == (len(inputs) > 1)]
        rng.shuffle(kinds)
        most = self.exposure(plain, inputs)
        for kind in kinds:
            if constants := kind.candidates(target, inputs):
                relation = kind.giving(target, inputs, rng.choice(constants))
                if self.exposure(relation, inputs) <= most and (chance := self.chance(relation, inputs)):
                    return relation if chance > bar else None
        return None

    def _offset_chance(self, values: tuple[int, int]) -> float:
        return self.chance(offset(values[0] - values[1]), values[1:])

    def _rare_site(self, value: int) -> float:
        return 0 if value in self._common_sites else self._sites[value]

    def _terms_of(self, form: tuple[type[Relation], int]) -> tuple[Mapping[int, float], Mapping[int, float]]:
        """For a kind of Relation and its constant: how common any term is, and the terms of the commonest Heads."""
        relation = form[0](0, form[1])
        frequencies = _Table(partial(relation.frequency, heads=self._heads))
        terms = [value if relation.has_several_inputs else relation.term((value,)) for value in self._common_heads]
        return frequencies, {term: frequencies[term] for term in terms}

    def _total(self, relation: Relation) -> float:
        """The weight of the pairs that fit the Relation's words and have a common Site or a common Head."""
        (frequencies, terms), sites = self._terms[type(relation), relation.by], self._common_sites
        fitting_terms = map(frequencies.__getitem__, map(sub, sites, repeat(relation.amount)))
        fitting_sites = map(self._rare_sites.__getitem__, map(add, terms, repeat(relation.amount)))
        return sum(map(mul, sites.values(), fitting_terms)) + sum(map(mul, terms.values(), fitting_sites))


def _shares(offers: Iterable[Sequence[int]]) -> dict[int, float]:
    """How often each value is drawn, if each Seed offers its values equally often. Empty for too few Seeds."""
    counts: dict[int, float] = defaultdict(float)
    offers = list(filter(None, offers))
    for values in offers:
        for value in values:
            counts[value] += 1 / len(values)
    return {value: count / len(offers) for value, count in counts.items()} if len(offers) >= _FEWEST_TO_COUNT else {}
