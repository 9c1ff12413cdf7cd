"""Chooses the Heads, Sites and Relations that join some Seeds into a line or a tree."""

import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import combinations, pairwise, product
from operator import itemgetter

from verl_composition.chains.guesser import Guesser
from verl_composition.chains.record import Question
from verl_composition.chains.relations import Relation, simplest
from verl_composition.chains.seed_options import (
    ALL_SYMBOLS,
    Rejection,
    Role,
    SeedOptions,
    numbers_in_definition,
    why_no_site,
)
from verl_composition.chains.types import Head, Site

Shape = Sequence[Sequence[int]]
"""For each problem, the indices of its sources: the earlier problems that it depends on directly."""
UnnamedLink = tuple[Sequence[int], Relation, int, Site]
"""A Link with no symbols yet: the indices of its sources, its Relation, the index of its problem, and its Site."""
SiteChoices = Sequence[Sequence[Site]]
"""For each Link into one problem, the Sites that the Link may hide."""

# The most sources that one problem of a tree has.
_MAX_SOURCES = 3
# How often a problem with several sources hides two numbers, if it can, rather than one.
_TWO_SITES_SHARE = 0.5
# How many Seeds may be replaced for one Link before the chain is given up.
_MAX_REPLACEMENTS = 60
# Numbers up to this size are so common that one is a clue only in a direct source of the problem that hides it.
_COMMON_NUMBER = 12


@cache
def line_shape(depth: int) -> Shape:
    return tuple((index - 1,) if index else () for index in range(depth))


def tree_shape(depth: int, rng: random.Random) -> Shape:
    """Each earlier problem is a source of exactly one later one, and some problem has several sources."""
    if depth < 3:
        return line_shape(depth)
    sources: list[list[int]] = [[]]
    unused, branch = [0], rng.randrange(1, depth - 1)
    for index in range(1, depth - 1):
        fewest = int(len(unused) == _MAX_SOURCES)
        kept = len(unused) - (fewest if index == branch else rng.randint(fewest, len(unused)))
        sources.append(unused[kept:])
        unused = [*unused[:kept], index]
    return [*sources, unused]


@dataclass(frozen=True, slots=True)
class JoinRules:
    question: Question
    is_tree: bool
    relations: Sequence[type[Relation]]
    """The kinds of Relation to draw from. If there are none, each Link has the simplest one."""
    guesser: Guesser

    def may_stand_unlinked(self, is_tail: bool) -> bool:
        """Whether a problem needs no Link into it, because the question asks for the earlier answers anyway."""
        return not self.is_tree and (self.question == "all" or (self.question == "bound" and is_tail))


class ChainBuilder:
    """One attempt to join Seeds. It starts at the tail, and links each problem to its sources in turn.

    Hardly any 20 random Seeds fit together. So if `replace` is given, a source that does not fit is replaced in
    `options` by `replace(index, role)`, unless that returns None. Later additions must suit the Links made so far.

    A Link tries all Sites of its problem, and is kept if the Guesser's `chance` for it is above a random bar. Settling
    on a Site before the Head is known would hide common numbers more often. `bars` are those that `obvious_flaw` drew.
    """

    def __init__(
        self,
        options: list[SeedOptions],
        rules: JoinRules,
        rng: random.Random,
        lenient: bool,
        replace: Callable[[int, Role], SeedOptions | None] | None,
        bars: list[float],
    ) -> None:
        self._bars = bars
        self._options, self._rules, self._rng, self._lenient, self._replace = options, rules, rng, lenient, replace
        self._shape = tree_shape(len(options), rng) if rules.is_tree else line_shape(len(options))
        self.heads: dict[int, Head] = {}
        """The Head of each problem that gets a Variable, by the problem's index."""
        self.links: list[UnnamedLink] = []
        """In the order in which they were made, which is from the tail backwards."""
        # The problems that a new Link must suit. If none can be replaced, all are known from the start.
        self._added = [len(options) - 1] if replace else list(range(len(options)))
        self._sites: dict[int, SiteChoices] = {}
        # So far: the numbers that are hidden, the letters in use, and the numbers that definitions print.
        self._hidden: set[int] = set()
        self._letters = 0
        # What the reward would accept. Under `bound` that is known only when the chain is finished.
        self._label = frozenset() if rules.question == "bound" else options[-1].values
        self._in_definitions: set[int] = set()

    def join(self) -> Rejection | None:
        """Fill in `heads` and `links`, or return why the Seeds cannot be joined."""
        last, tail = len(self._options) - 1, self._options[-1]
        choices = self._choose_sites(last, False)
        if isinstance(choices, Rejection):
            return choices
        self._keep(last, choices, (tail.good_heads or tail.heads)[0] if self._rules.question == "bound" else None)
        for index in range(last, 0, -1):
            sources, choices = self._shape[index], self._sites[index]
            if len(choices) == 2:
                flaw = self._add(sources[1:], index, choices[1]) or self._add(sources[:1], index, choices[0])
            else:
                flaw = self._add(sources, index, choices[0] if choices else ()) if sources else None
            if flaw:
                return flaw
        return Rejection.LABEL_IS_INTERMEDIATE if self._label_is_intermediate() else None

    def _label_is_intermediate(self) -> bool:
        """Whether a solver who stops early, and boxes a symbol's value or an earlier answer, would be rewarded."""
        label, earlier = self._label, self._options[:-1]
        if self._rules.question == "bound":
            label, earlier = frozenset([sum(head.value for head in self.heads.values())]), self._options
        values: list[int | str] = []
        for head in self.heads.values():
            values.append(head.value)
        for _, _, _, site in self.links:
            values.append(site.value)
        for options in earlier:
            values += options.values
        return not label.isdisjoint(values)

    def _add(self, sources: Sequence[int], index: int, sites: Sequence[Site]) -> Rejection | None:
        """Add `sources` to the chain, and link them to one of the `sites` of problem `index` if there are any."""
        if self._replace:
            self._added += sources
            for _ in range(_MAX_REPLACEMENTS):
                suspects, flaw = self._try(sources, index, sites, False)
                if not flaw:
                    return None
                culprit = self._rng.choice(suspects)
                other = self._replace(culprit, Role.MIDDLE if self._shape[culprit] else Role.FIRST)
                if not other:
                    break
                self._options[culprit] = other
        return self._try(sources, index, sites, self._lenient)[1]

    def _try(
        self, sources: Sequence[int], index: int, sites: Sequence[Site], lenient: bool
    ) -> tuple[Sequence[int], Rejection | None]:
        """Keep `sources` if they fit as they are. If not, return those that may be to blame, and the reason."""
        head_choices, site_choices = [], []
        for source in sources:
            heads = self._usable_heads(source, bool(sites), lenient)
            if isinstance(heads, Rejection):
                return (source,), heads
            own_sites = self._choose_sites(source, lenient) if self._shape[source] else ()
            if isinstance(own_sites, Rejection):
                return (source,), own_sites
            head_choices.append(heads)
            site_choices.append(own_sites)
        linked = self._link(sources, head_choices, index, sites, lenient) if sites else ()
        if isinstance(linked, Rejection):
            return sources, linked
        heads = linked or [choice[0] for choice in head_choices]
        has_variable = linked or self._rules.question == "bound"
        for position, source in enumerate(sources):
            self._keep(source, site_choices[position], heads[position] if has_variable else None)
        return (), None

    def _link(
        self, sources: Sequence[int], choices: list[Sequence[Head]], index: int, sites: Sequence[Site], lenient: bool
    ) -> Sequence[Head] | Rejection:
        """Make the first Link that gives little away, starting at a random Site, and return its Heads."""
        guesser, bar = self._rules.guesser, self._bars.pop() if self._bars else self._rng.random()
        first, flaw = int(self._rng.random() * len(sites)), Rejection.OFFSET_LEAKS
        for heads in product(*choices):
            inputs: tuple[int, ...] = ()
            printed: tuple[int, ...] = ()
            for head in heads:
                inputs += (head.value,)
                printed += numbers_in_definition(head.definition)
            for step in range(len(sites)):
                site = sites[first - step]
                if site.value in printed or self._is_printed(site.value, index, sources):
                    flaw = Rejection.SITE_VALUE_ON_SHOW
                elif relation := guesser.choose(self._rules.relations, site.value, inputs, bar, self._rng):
                    self.links.append((sources, relation, index, site))
                    self._hidden.add(site.value)
                    return heads
                else:
                    flaw = Rejection.OFFSET_LEAKS
        return self._lenient_link(sources, choices, index, sites) if lenient else flaw

    def _lenient_link(
        self, sources: Sequence[int], choices: list[Sequence[Head]], index: int, sites: Sequence[Site]
    ) -> Sequence[Head]:
        """Make the least exposed Link. Return no Heads if that one leaks, and every answer is asked for anyway."""
        guesser, candidates = self._rules.guesser, []
        for heads, site in product(product(*choices), sites):
            inputs = [head.value for head in heads]
            relation = simplest(site.value, inputs)
            rank = not guesser.chance(relation, inputs), guesser.exposure(relation, inputs)
            candidates.append((rank, heads, (sources, relation, index, site)))
        (leaks, _), heads, link = min(candidates, key=itemgetter(0))
        if leaks and self._rules.may_stand_unlinked(is_tail=False):
            return ()
        self.links.append(link)
        self._hidden.add(link[3].value)
        return heads

    def _usable_heads(self, index: int, is_linked: bool, lenient: bool) -> Sequence[Head] | Rejection:
        """The Heads of problem `index` that suit the chain so far, or why its Seed does not fit."""
        options = self._options[index]
        for other in self._added:
            if other != index and self._options[other].seed.id == options.seed.id:
                return Rejection.SAME_SEED
        heads = options.heads if not is_linked or (lenient and not options.good_heads) else options.good_heads
        if not heads:
            return Rejection.GUESSABLE_HEAD if options.heads else Rejection.NO_HEAD
        if self._replace:
            # Both of these are checked on the finished chain. Here they cost only one replacement.
            heads = [head for head in heads if head.value not in self._label]
            if not heads or not self._label.isdisjoint(options.values):
                return Rejection.LABEL_IS_INTERMEDIATE
            if self._letters | options.letters == ALL_SYMBOLS:
                return Rejection.NO_FREE_SYMBOL
        if self._hidden and not lenient:
            heads = [head for head in heads if self._hidden.isdisjoint(numbers_in_definition(head.definition))]
            if not heads or max(self._hidden.intersection(options.seed.numbers), default=0) > _COMMON_NUMBER:
                return Rejection.SITE_VALUE_ON_SHOW
        return heads

    def _choose_sites(self, index: int, lenient: bool) -> SiteChoices | Rejection:
        """The Sites for one Link into problem `index`, for two, or for none."""
        options = self._options[index]
        if options.sites and not self._replace:
            return (options.sites,)
        may_stand_unlinked = self._rules.may_stand_unlinked(is_tail=options is self._options[-1])
        if not options.sites:
            return () if may_stand_unlinked else why_no_site(options.seed)
        sound = [site for site in options.sites if site.value not in self._label]
        if not sound:
            return () if may_stand_unlinked else Rejection.LABEL_IS_INTERMEDIATE
        sites = [one for one in sound if not self._is_printed(one.value, index)]
        if not (sites or lenient):
            return Rejection.SITE_VALUE_ON_SHOW
        wants_two = len(self._shape[index]) > 1 and self._rng.random() < _TWO_SITES_SHARE
        if wants_two and (pairs := list(filter(_can_both_be_hidden, combinations(sites, 2)))):
            return [(site,) for site in self._rng.choice(pairs)]
        return [sites or sound]

    def _keep(self, index: int, choices: SiteChoices, head: Head | None) -> None:
        """Settle on the Seed at `index`, and note what the problems that are added later must avoid."""
        self._sites[index] = choices
        if self._replace:
            # A Site with no alternative is as good as hidden.
            self._hidden.update(sites[0].value for sites in choices if len(sites) == 1)
            self._letters |= self._options[index].letters
        if head:
            self.heads[index] = head
            self._in_definitions.update(numbers_in_definition(head.definition))

    def _is_printed(self, value: int, index: int, sources: Sequence[int] = ()) -> bool:
        """Whether a solver could copy `value`, which problem `index` would hide, from elsewhere in the prompt."""
        for other in self._added if value > _COMMON_NUMBER else sources:
            if other != index and value in self._options[other].seed.numbers:
                return True
        return value in self._in_definitions


def obvious_flaw(
    options: Sequence[SeedOptions], guesser: Guesser, rng: random.Random, bars: list[float]
) -> Rejection | None:
    """A quick test of a line of offsets. Half of all random pairs fail it, and need no ChainBuilder to refuse them.

    It adds to `bars` the bar that it drew for each Link.
    """
    for earlier, later in pairwise(options):
        if later.sites:
            if not earlier.good_heads:
                return Rejection.GUESSABLE_HEAD if earlier.heads else Rejection.NO_HEAD
            bars.append(bar := rng.random())
            if not _has_offset(earlier.good_heads, later.sites, guesser, bar):
                return Rejection.OFFSET_LEAKS
    return None


def _has_offset(heads: Sequence[Head], sites: Sequence[Site], guesser: Guesser, bar: float) -> bool:
    for head in heads:
        for site in sites:
            if guesser.offset_chances[site.value, head.value] > bar:
                return True
    return False


def _can_both_be_hidden(pair: tuple[Site, Site]) -> bool:
    """Spans that touch would run two symbols together."""
    first, second = pair
    return first.value != second.value and all(
        one.end < other.start or other.end < one.start for one in first.spans for other in second.spans
    )
