"""Follows a problem's numbers through its worked steps, so that the answer can be recomputed for a new value.

A step names its inputs only by their values, so the danger is a number with a second role that we do not see. Every
sign of one bars the stated numbers that it involves from being changed. Sets of stated numbers are held as bit masks.
"""

import operator
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import reduce

from verl_composition.analysis.variants.quantities import (
    Number,
    QuantityKind,
    StatedNumber,
    divide,
    implied_constants,
    int_if_whole,
    mentions,
    words_in,
)
from verl_composition.analysis.variants.steps import Expression, Operation, Untraceable, read_solution
from verl_composition.chains.types import Site

_MAX_MENTIONS = 16
# A number up to this that is used twice may once be a count that goes without saying, such as of the people named.
_UNSPOKEN_COUNT = 4
# With one of these words, the answer may depend on which of two amounts is the larger.
_COMPARING = frozenset(
    """cheaper cheapest best better least most minimum maximum max fewest lowest highest larger largest smaller smallest
    bigger biggest greater greatest longest shortest fastest faster exceed exceeding over above below under beyond
    enough limit afford only whichever choose chooses decide win qualify until free overtime capacity""".split()  # noqa: SIM905
)
_LONGEST_LIST = 12  # A problem seldom goes through more things than this.
_LAST_ONE = frozenset(("last", "final", "other", "remaining", "rest"))
_WEEKDAYS = frozenset(("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"))
# The original answer may have been round by chance, so that the steps show no rounding.
_ROUNDS = re.compile(r"\bnearest\b|\bround(?:ed|ing)? (?:up|down|off|to|your|the answer)\b|decimal place")
_AGES = frozenset(("old", "older", "age", "younger", "born"))
# The highest plausible value of an amount that was no higher, where the problem has a word from each set.
_CEILINGS = (
    (_AGES, _AGES, (12, 19, 60, 95)),
    ({"percent", "percentage", "score", "grade"}, {"percent", "percentage", "test", "exam", "quiz"}, (100,)),
    ({"hour"}, {"day", "daily", "night"}, (24,)),
)


@dataclass(slots=True, eq=False)
class _Node:
    """A stated number, a constant, the result of an operation, or an input of a step."""

    value: Number
    mask: int = 0
    """The stated numbers on which it depends."""
    inputs: Sequence["_Node"] = ()
    """The two sides of an operation. For an input of a step, everything that it may refer to."""
    function: Callable[[Number, Number], Number] | None = None
    terms: int = 1
    """How many amounts it is the sum of."""
    used: bool = False


class Trace:
    """The calculation of one seed. Creating it raises Untraceable unless it explains every number and the answer."""

    def __init__(self, problem: str, solution: str, answer: Number, sites: Sequence[Site]) -> None:
        text, solution = problem.lower().replace("\xa0", " "), solution.lower()
        lines, found = read_solution(solution), mentions(text)
        if len(text) != len(problem) or len(found) > _MAX_MENTIONS:
            raise Untraceable("too_many_numbers")
        if _ROUNDS.search(text):
            raise Untraceable("rounding")
        self._words = words_in(f"{text} {solution}")
        self._barred = 0
        self._stated: dict[_Node, StatedNumber] = {}
        self._of_site: dict[Site, _Node] = {}
        self._meanings: dict[Number, list[_Node]] = defaultdict(list)
        self._readings: dict[_Node, _Node] = {}
        self._nodes: list[_Node] = []
        self._results: list[_Node] = []
        self._uses: Counter[Number] = Counter()
        self._state(found, sites)
        self._constants = implied_constants(self._words)
        for constant in self._constants:
            self._meanings[constant].append(_Node(constant))

        asserted: set[Number] = set()
        for line in lines:
            for step in line.steps:
                self._add_step(step)
            if not line.steps:
                asserted.update(line.stated)
        if not self._results or self._results[-1].value != answer:
            raise Untraceable("answer_not_reproduced")
        known = self._meanings.keys() | {node.value for node in self._nodes}
        if any(value not in known for line in lines for value in line.stated):
            raise Untraceable("unexplained_in_prose")

        self._results[-1].used = True
        self._unused = [node for node in self._stated if not node.used]
        self._bar(node for node in (*self._results, *self._unused) if not node.used)
        self._bar_mental_steps(asserted, Counter(mention.value for mention in found))
        self._bar_totals()
        self._bar_enumerated(text)

    def calculator(self, site: Site) -> Callable[[int], Number | None] | None:
        """A function from the site's new value to the answer, or to None if that value does not fit the problem."""
        changed, last = self._of_site.get(site), self._results[-1]
        if changed is None or changed.mask & self._barred or not changed.mask & last.mask:
            return None
        affected = [node for node in self._nodes if node.mask & changed.mask]
        orders = self._orders(changed)

        def answer_for(value: int) -> Number | None:
            values = _recomputed(affected, {changed: value})
            if values is None:
                return None
            for smaller, larger in orders:
                if values.get(smaller, smaller.value) >= values.get(larger, larger.value):
                    return None
            return values[last]

        return answer_for

    def _state(self, found: Sequence[StatedNumber], sites: Sequence[Site]) -> None:
        """Make a node for each stated number. The copies that one site covers share a node."""
        owners = {span.start: site for site in sites for span in site.spans}
        covered: Counter[Site] = Counter()
        for mention in found:
            site = next((site for start, site in owners.items() if mention.start <= start < mention.end), None)
            if site and (mention.kind is QuantityKind.FACTOR or mention.value != site.value):
                site = None
            node = self._of_site.get(site) if site else None
            if node is None:
                node = _Node(mention.value, 1 << len(self._stated))
                self._stated[node] = mention
                self._meanings[mention.value].append(node)
                for value in set(mention.readings) - {mention.value}:
                    self._meanings[value].append(reading := _Node(value, node.mask))
                    self._readings[reading] = node
            if site:
                self._of_site[site] = node
                covered[site] += 1
        self._bar(node for site, node in self._of_site.items() if covered[site] < len(site.spans))

    def _add_step(self, step: Expression) -> None:
        if isinstance(step, Operation):  # `<<5=5>>` only repeats a number
            self._results.append(result := self._add(step))
            self._meanings[result.value].append(result)

    def _add(self, expression: Expression) -> _Node:
        if isinstance(expression, Operation):
            left, right = self._add(expression.left), self._add(expression.right)
            node = _Node(expression.value, left.mask | right.mask, (left, right), expression.function)
            if expression.function is operator.add:
                node.terms = left.terms + right.terms
            elif expression.function is divide and left.terms == right.value:
                self._bar([right])  # an average: the problem lists as many amounts as it says there are
        else:
            node = self._input(expression)
        self._nodes.append(node)
        return node

    def _input(self, value: Number) -> _Node:
        meanings = tuple(self._meanings.get(value, ()))
        if not meanings:
            raise Untraceable("unexplained_in_step")
        self._uses[value] += 1
        for meaning in meanings:
            meaning.used = True
            if stated := self._readings.get(meaning):
                stated.used = True
                self._bar([stated])
        masks = [meaning.mask for meaning in meanings]
        mask = reduce(operator.or_, masks)
        self._barred |= mask ^ reduce(operator.and_, masks)
        return _Node(value, mask, meanings, terms=max(meaning.terms for meaning in meanings))

    def _bar(self, nodes: Iterable[_Node]) -> None:
        for node in nodes:
            self._barred |= node.mask

    def _bar_mental_steps(self, asserted: set[Number], copies: Counter[Number]) -> None:
        """An input may be the result of a step that is not written down, and equal a known number by chance.

        That is suspected if a value is used more often than it is stated or computed, if the prose asserts it without
        a step, or if the step would give a purpose to a stated number that has none.
        """
        partners = {value: _Node(value) for value in self._constants} | {node.value: node for node in self._stated}
        copies.update(node.value for node in self._results)
        for value, uses in self._uses.items():
            meanings = self._meanings[value]
            is_reused = uses > max(copies[value], 1)
            if is_reused and value <= _UNSPOKEN_COUNT:
                self._bar(meanings)
            whole = partners.get(2 * value)  # with 4 adults among 8 guests, a 4 may be the children
            if whole in self._stated and not all(whole.mask & meaning.mask for meaning in meanings):
                kinds = {self._stated[meaning].kind for meaning in meanings if meaning in self._stated}
                if is_reused or self._stated[whole].kind in kinds:
                    self._bar((whole, *meanings))
            written = [{side.value for side in node.inputs} for node in meanings]
            suspect = is_reused or value in asserted or not copies[value]
            for one in self._stated if suspect else self._unused:
                for other in _partners(value, one, partners):
                    if {one.value, other.value} not in written:
                        self._bar((one, other, *meanings))
        for unused in self._unused:  # it may restate what follows from the others, and would then contradict them
            self._bar(node for node in self._nodes if node.value == unused.value)
            for one in self._stated:
                for other in _partners(unused.value, one, partners):
                    self._bar((one, other))

    def _bar_totals(self) -> None:
        """Bar stated numbers that add up to another, or to 100%, because one of them cannot change alone."""
        for kind in (QuantityKind.COUNT, QuantityKind.MONEY, QuantityKind.PERCENTAGE):
            nodes = [node for node, mention in self._stated.items() if mention.kind is kind]
            if kind is QuantityKind.PERCENTAGE:
                self._bar(node for node in nodes if len(nodes) > 1 or node.value == 50)
            sums: dict[Number, int] = {}
            for node in sorted(nodes, key=lambda node: node.value):
                if (parts := sums.get(node.value, 0)).bit_count() > 1:
                    self._barred |= parts | node.mask
                for total, parts in [(0, 0), *sums.items()]:
                    sums[total + node.value] = sums.get(total + node.value, 0) | parts | node.mask

    def _bar_enumerated(self, text: str) -> None:
        """Bar a small count if the problem may also go through the things that it counts, one by one."""
        counts = {node.value: node for node, mention in self._stated.items() if mention.kind is QuantityKind.COUNT}
        for node, mention in self._stated.items():
            if mention.kind is not QuantityKind.COUNT or node.value > _LONGEST_LIST:
                continue
            if not self._words.isdisjoint(_LAST_ONE) and node.value - 1 in counts:
                self._bar((node, counts[node.value - 1]))  # "5 tests: 4 of them ..., and the last one ..."
            names_days = not self._words.isdisjoint(_WEEKDAYS) and text.startswith(("day", "time"), mention.end + 1)
            if names_days or not self._words.isdisjoint(("average", "mean")):
                self._bar([node])

    def _orders(self, changed: _Node) -> list[tuple[_Node, _Node]]:
        """The pairs (smaller, larger) that must stay in that order."""
        kind = self._stated[changed].kind
        moving = [changed, *(node for node in self._results if node.mask & changed.mask)]
        limits = [
            _Node(ceiling + 1)
            for words, more_words, ceilings in _CEILINGS
            if not (self._words.isdisjoint(words) or self._words.isdisjoint(more_words))
            for ceiling in ceilings
        ]
        if self._words.isdisjoint(_COMPARING):
            limits += self._unused
        else:
            limits += [*self._stated, *self._results]
        pairs = [(node, limit) for node in moving for limit in limits]
        pairs += [(changed, node) for node, mention in self._stated.items() if mention.kind is kind]
        return [(a, b) if a.value < b.value else (b, a) for a, b in pairs if a.value != b.value]


def _partners(value: Number, one: _Node, partners: dict[Number, _Node]) -> list[_Node]:
    """The numbers with which `one` gives `value` in a single operation."""
    known = one.value
    if value == known or not (value and known):
        return []
    wanted = [value - known, known - value, value + known]
    if known != 1:
        wanted.append(value * known)
        # A stated fraction is found when it is `one` itself, so whole numbers need not be divided into fractions.
        wanted += [divide(a, b) for a, b in ((value, known), (known, value)) if type(b) is not int or not a % b]
    return [partners[other] for other in wanted if other in partners and partners[other] is not one]


def _recomputed(nodes: Iterable[_Node], values: dict[_Node, Number]) -> dict[_Node, Number] | None:
    """Add the new value of each node, or return None if one changes sign, stops being whole or becomes ambiguous."""
    for node in nodes:
        if node.function is None:
            new = values[node.inputs[0]]
            if len(node.inputs) > 1 and any(values[meaning] != new for meaning in node.inputs):
                return None
        else:
            left, right = node.inputs
            new = int_if_whole(node.function(values.get(left, left.value), values.get(right, right.value)))
            old = node.value
            if new <= 0 or old <= 0:
                return None
            if type(new) is not int and (type(old) is int or (100 * old.denominator) % new.denominator):
                return None
        values[node] = new
    return values
