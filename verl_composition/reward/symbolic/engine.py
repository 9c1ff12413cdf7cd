"""The symbolic engine, which only workers import. Numbers may refute an equality, but only algebra proves one.

Math-Verify's own comparison is not used, since it accepts values that agree only to some digits.
"""

import itertools
import math
from collections.abc import Iterator
from fractions import Fraction
from typing import Any

import sympy
from sympy.core.evalf import PrecisionExhausted
from sympy.polys.polyerrors import BasePolynomialError

from verl_composition.reward.symbolic.estimates import SamplePoint, sample_points
from verl_composition.reward.symbolic.parsing import SIGNED_LETTERS, Formula, is_root, parse

_INTEGER_LETTERS = frozenset("jkmnN")
_MAX_CASES = 64  # The most combinations of signs or residues to prove one by one.
_TRIGONOMETRY = (sympy.sin, sympy.cos, sympy.tan, sympy.cot, sympy.sec, sympy.csc, sympy.sinh, sympy.cosh)
_INVERSE_TRIGONOMETRY = (sympy.asin, sympy.acos, sympy.atan, sympy.acot)


def same(a: str, b: str) -> bool:
    """Whether the answer `a` equals the gold `b` wherever the gold is real."""
    answer, gold = parse(a), parse(b)
    points = _where_defined(answer, gold)
    if not (answer and gold and points):
        return False
    difference = answer.value - gold.value
    if difference.is_Rational:
        return bool(difference == 0)
    if residues := _residues(answer.value, gold.value):
        return all(sympy.expand(_expanded_inside(difference, case)) == 0 for case in residues)
    known = _conventions(gold)
    if _differ(answer.value.xreplace(known), gold.value.xreplace(known)):
        return False
    cases = [case | known for case in _signs(answer, gold, known)]
    return bool(cases) and all(_is_zero(difference.xreplace(case)) for case in cases)


def number(text: str) -> Fraction | None:
    formula = parse(text)
    return _real_number(formula.value) if formula and _where_defined(formula) else None


def factor_sign(a: str, b: str) -> int:
    answer, gold = parse(a), parse(b)
    points = _where_defined(answer, gold)
    if not (answer and gold and answer.value.free_symbols and gold.value.free_symbols):
        return 0
    values = [(point.value(answer.value), point.value(gold.value)) for point in points]
    ratios = [(top / bottom).evalf() for top, bottom in values if top and bottom]
    if not ratios or any(abs(ratio - ratios[0]) > abs(ratio) / 10**9 for ratio in ratios):
        return 0
    factor = _real_number(sympy.simplify(answer.value / gold.value))
    return (1 if factor > 0 else -1) if factor else 0


def _where_defined(*formulas: Formula | None) -> list[SamplePoint]:
    read = [formula for formula in formulas if formula]
    if len(read) < len(formulas):
        return []
    points = sample_points({symbol for formula in read for symbol in formula.symbols})
    steps = [step for formula in read for step in formula.steps]
    return [point for point in points if all(point.value(step) is not None for step in steps)]


def _real_number(value: Any) -> Fraction | None:
    if not value.is_Rational:
        try:
            estimate = SamplePoint({}).value(value) if value.is_number else None
            value = estimate and value.evalf(40, strict=True)
        except PrecisionExhausted:
            return None
        if not (value and value.is_Float and abs(value - estimate) < abs(value) / 10**20):
            return None
        value = sympy.Rational(value)
    return Fraction(value.p, value.q)


def _expanded_inside(value: Any, case: dict[Any, Any]) -> Any:
    """Each rounding is expanded before the one around it, so that whole numbers move out of both."""
    return sympy.bottom_up(value.xreplace(case), sympy.expand)


def _differ(answer: Any, gold: Any) -> bool:
    """Whether the two differ at a sample point. That saves the algebra, which is slow to give up on a wrong answer."""
    difference = sympy.Add(answer, -gold, evaluate=False)
    bases = [part.args[0] for part in difference.atoms(sympy.Pow, sympy.log) if is_root(part) or not part.is_Pow]
    for point in sample_points(difference.free_symbols):
        if not any((point.value(base) or sympy.S.Zero).is_negative for base in bases if base.free_symbols):
            value = point.value(difference)
            if value or (value is None and difference.is_number):
                return True
    return False


def _conventions(gold: Formula) -> dict[Any, Any]:
    """Assumptions that the gold implies: n in an exponent is an integer, and a factor under a root is positive."""
    powers = [power for power in gold.value.atoms(sympy.Pow) if not power.exp.is_Integer]
    counts = {symbol for power in powers for symbol in power.exp.free_symbols if symbol.name in _INTEGER_LETTERS}
    known = {count: sympy.Symbol(count.name, integer=True) for count in counts}
    bases = [power.base for power in powers if not power.exp.xreplace(known).is_integer]
    factors = {factor.as_base_exp()[0] for base in bases for factor in sympy.Mul.make_args(base)}
    lengths = [factor for factor in factors if factor.is_Symbol and factor.name not in SIGNED_LETTERS]
    return known | {length: sympy.Symbol(length.name, positive=True) for length in lengths}


def _signs(answer: Formula, gold: Formula, known: dict[Any, Any]) -> Iterator[dict[Any, Any]]:
    """Each way to give signs to the variables under roots and absolute values that leaves a real value."""
    bars = [part for formula in (answer, gold) for part in formula.value.atoms(sympy.Abs)]
    inside = {symbol for part in (*answer.radicands, *gold.radicands, *bars) for symbol in part.free_symbols}
    symbols = sorted(inside - known.keys(), key=str)
    if 2 ** len(symbols) > _MAX_CASES:
        yield {}
        return
    # ln x + ln y is paid for ln xy, but an answer cannot choose where x is to be |x|.
    radicands = gold.radicands + (answer.radicands if gold.radicands and not gold.value.has(sympy.Abs) else [])
    for signs in itertools.product((1, -1), repeat=len(symbols)):
        case = {s: sign * sympy.Symbol(s.name, positive=True) for s, sign in zip(symbols, signs, strict=True)}
        limits = radicands if -1 in signs else gold.radicands
        if not any(radicand.xreplace(case | known).is_negative for radicand in limits):
            yield case


def _residues(answer: Any, gold: Any) -> list[dict[Any, Any]]:
    """If the gold rounds a fraction of n, a substitution for each residue class of n that removes the rounding."""
    rounded = gold.atoms(sympy.floor, sympy.ceiling)
    letters = sorted({s for part in rounded for s in part.free_symbols if s.name in _INTEGER_LETTERS}, key=str)
    fractions = [part.atoms(sympy.Rational) for part in rounded | answer.atoms(sympy.floor, sympy.ceiling)]
    period = math.lcm(2, *(fraction.q for found in fractions for fraction in found))
    if not letters or period ** len(letters) > _MAX_CASES or any(map(is_root, gold.atoms(sympy.Pow))):
        return []
    return [
        {s: period * sympy.Symbol(s.name, integer=True) + rest for s, rest in zip(letters, rests, strict=True)}
        for rests in itertools.product(range(period), repeat=len(letters))
    ]


def _is_zero(difference: Any) -> bool:
    for form in _rewritings(difference):
        if form.is_Rational or (form.is_number and SamplePoint({}).value(form)):
            return bool(form == 0)
    return False


def _rewritings(difference: Any) -> Iterator[Any]:
    """Expressions that are 0 only if `difference` is, the cheapest first."""
    yield difference
    yield (expanded := sympy.expand(difference))
    if difference.has(sympy.log):
        yield sympy.cancel(sympy.expand_log(expanded, factor=True))
    if difference.has(*_TRIGONOMETRY):
        yield (powers := sympy.expand(difference.rewrite(_TRIGONOMETRY, sympy.exp)))
        yield sympy.expand(sympy.numer(sympy.together(powers)))
    yield sympy.simplify(difference)
    if difference.has(*_INVERSE_TRIGONOMETRY) and difference.is_number and SamplePoint({}).value(difference) == 0:
        # Between -π and π, only 0 has the sine 0.
        if abs(difference.evalf(5)) < 1:
            yield sympy.simplify(sympy.expand_trig(sympy.sin(difference)))
    elif difference.is_number:
        try:
            yield sympy.S.Zero if sympy.minimal_polynomial(difference, sympy.Dummy()).is_Symbol else difference
        except (BasePolynomialError, NotImplementedError):
            yield sympy.simplify(sympy.expand(difference.rewrite(sympy.exp)))
    else:
        yield sympy.simplify(sympy.expand(sympy.factor(difference, deep=True).rewrite(sympy.exp)))
