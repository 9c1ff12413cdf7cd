"""Makes variants by rule: new values for a seed's sites, each with its recomputed answer (see docs/data.md).

The rules read only English, and record no reason for a seed that gets no variant. They give up if the steps round or
use algebra, miss the label, or use a number that nothing explains, and on a word problem with no strict site. A bank
stores no solutions, so it gains variants only if it is prepared together with the file that has them.
"""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from decimal import Decimal
from fractions import Fraction
from functools import partial
from itertools import islice

from verl_composition.analysis.rules.heads.definitions import define
from verl_composition.analysis.rules.heads.kinds import head_fault, heads_for
from verl_composition.analysis.rules.refusals import MAX_VALUE, NoHead
from verl_composition.analysis.rules.sentences import question_start, without_drawings
from verl_composition.analysis.variants.formulas import asks_for_a_value, formula_calculator, value_of_formula
from verl_composition.analysis.variants.quantities import DIGITS, Number, int_if_whole, read_number
from verl_composition.analysis.variants.steps import Untraceable
from verl_composition.analysis.variants.tracing import Trace
from verl_composition.analysis.variants.values import new_values
from verl_composition.answers.strict import Exact
from verl_composition.chains.types import Seed, Site, Variant
from verl_composition.chains.variants import changed_problem

__all__ = ["variant_of", "with_variants"]

_PER_SITE, _PER_SEED = 4, 8  # The most variants that are kept.
_MAX_TRIES = 40  # The most values that are tried for one site.
_MAX_SOLUTION_CHARS = 4000
_MAX_GROWTH = 20  # How many times larger or smaller than the original a new answer, or its denominator, may be.
_IN_DIGITS = re.compile(DIGITS, re.ASCII)

_Calculator = Callable[[int], Number | None]


def with_variants(seed: Seed, solution: str = "") -> Seed:
    """`seed` with the variants that follow from its formula or from its worked `solution`. It raises on no text."""
    if not seed.sites:
        return seed
    calculator_for: Callable[[Site], _Calculator | None]
    if asks_for_a_value(seed):
        value = value_of_formula(seed.answer)
        assert value is not None and value.rational is not None
        answer, calculator_for = int_if_whole(value.rational), partial(formula_calculator, seed)
    elif 0 < len(solution) <= _MAX_SOLUTION_CHARS and _IN_DIGITS.fullmatch(seed.answer) and seed.sites[0].strict:
        # Without a strict site, the problem may give a number away in words, and would contradict a new value.
        answer = read_number(seed.answer)
        try:
            calculator_for = Trace(seed.problem, solution, answer, seed.sites).calculator
        except Untraceable:
            return seed
    else:
        return seed

    found: dict[Site, list[tuple[int, Number]]] = {}
    for site in seed.sites:
        room = min(_PER_SITE, _PER_SEED - sum(map(len, found.values())))
        calculate = calculator_for(site) if room else None
        if calculate and (changes := list(islice(_changes(seed, site, answer, calculate), room))):
            found[site] = changes
    return _attach(seed, found) if found else seed


def variant_of(seed: Seed, site: Site, value: int, answer: str) -> Variant:
    """The Variant with this value and answer, and with the heads that the rules derive from that answer."""
    text = without_drawings(changed_problem(seed.problem, site, value))[0]
    heads = heads_for(text, text[question_start(text) :], answer, seed.domain)
    return Variant(value, answer, () if isinstance(heads, NoHead) else heads)


def _changes(seed: Seed, site: Site, old: Number, calculate: _Calculator) -> Iterator[tuple[int, Number]]:
    taken = {old, *seed.numbers}  # a remembered answer or a copy from the question must not be paid
    for value in islice(new_values(seed, site), _MAX_TRIES):
        new = calculate(value)
        if new is not None and new not in taken and abs(new) != value and _is_alike(new, old):
            taken.add(new)
            yield value, new


def _attach(seed: Seed, found: dict[Site, list[tuple[int, Number]]]) -> Seed:
    """Finding heads is slow, so whole answers share the wording of the largest, which takes most care over units."""
    changes = [(site, *change) for site in found for change in found[site]]
    site, value, largest = max(changes, key=lambda change: abs(Fraction(change[2])))
    model = next(iter(variant_of(seed, site, value, _written(largest, seed.answer)).heads), None)

    def variant(site: Site, value: int, answer: Number) -> Variant:
        if not (model and model.value == largest and model.kind in ("integer", "unit")):
            return variant_of(seed, site, value, _written(answer, seed.answer))
        heads = define(Exact.of(answer), model.definition, model.kind)
        return Variant(value, str(answer), tuple(head for head in heads if not head_fault(head, seed.problem)))

    variants = {site: tuple(variant(site, *change) for change in found[site]) for site in found}
    return replace(seed, sites=tuple(replace(site, variants=variants.get(site, ())) for site in seed.sites))


def _is_alike(new: Number, old: Number) -> bool:
    """Whether the new answer has the sign of the old one, is whole if that is, and has a similar size."""
    if isinstance(new, int) != isinstance(old, int) or new * old <= 0 or abs(new.numerator) > MAX_VALUE:
        return False
    similar = 1 <= _MAX_GROWTH * Fraction(new, old) <= _MAX_GROWTH**2
    return similar and new.denominator <= _MAX_GROWTH * old.denominator


def _written(value: Number, like: str) -> str:
    if isinstance(value, int):
        return str(value)
    if "." in like:  # a traced answer that was a decimal stays one
        return format(Decimal(value.numerator) / value.denominator, "f")
    return f"{'-' * (value < 0)}\\frac{{{abs(value.numerator)}}}{{{value.denominator}}}"
