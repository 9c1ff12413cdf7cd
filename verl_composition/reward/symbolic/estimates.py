"""Values in floating point. They tell quickly that two formulas differ or that one is undefined, and prove nothing."""

from collections.abc import Iterable, Iterator
from typing import Any

import sympy

_DIGITS = (40, 80)  # The two precisions at which each value is computed.
_AGREEMENT = sympy.Float("1e-20")  # The relative difference between them up to which a value is trusted.
_SCALES = (1, 7, -1, -7)  # One sample point for each: small and large, positive and negative.


class _NoValue(Exception):
    pass


class SamplePoint:
    """Evaluates at two precisions. If they disagree, a tiny value is taken for 0 and any other for a pole."""

    def __init__(self, values: dict[Any, Any]) -> None:
        self._known = {symbol: _floats(value) for symbol, value in values.items()}

    def value(self, expression: Any) -> Any:
        """None if there is no finite value, and 0 if it cannot be told from 0."""
        try:
            return self._estimates(expression)[1]
        except (_NoValue, TypeError, ValueError, ZeroDivisionError):
            return None

    def _estimates(self, node: Any) -> list[Any]:
        if node not in self._known:
            self._known[node] = self._compute(node) if node.args else _floats(node)
        return self._known[node]

    def _compute(self, node: Any) -> list[Any]:
        columns = list(zip(*map(self._estimates, node.args), strict=True))
        if node.is_Pow and node.exp.is_Integer:  # an exact exponent keeps the power of a negative number real
            columns = [(base, node.exp) for base, _ in columns]
        if node.is_Pow and columns[1][0].is_zero and not columns[1][1].is_positive:
            raise _NoValue
        coarse, fine = (node.func(*parts).evalf(digits) for parts, digits in zip(columns, _DIGITS, strict=True))
        if not (coarse.is_number and coarse.is_finite and fine.is_finite):
            raise _NoValue
        size, error = _size(fine), _size(coarse - fine)
        if node.is_Add and size <= _AGREEMENT * max(map(_size, columns[1])):
            return [sympy.S.Zero] * 2
        if error <= _AGREEMENT * size:
            return [coarse, fine]
        if node.is_Function and size < _AGREEMENT**3:
            return [sympy.S.Zero] * 2
        raise _NoValue


def sample_points(symbols: Iterable[Any]) -> Iterator[SamplePoint]:
    """Arbitrary points, small and large and of either sign, as far as the symbols allow."""
    ordered = sorted(symbols, key=str)
    for turn, scale in enumerate(_SCALES if ordered else _SCALES[:1]):
        values = {}
        for index, symbol in enumerate(ordered):
            value = sympy.Rational(37 + 16 * index + 5 * turn, 101 + 6 * index) * scale
            if symbol.is_integer:
                value = sympy.Integer(5 + 2 * index + turn)
            values[symbol] = abs(value) if symbol.is_positive or (turn == 3 and index % 2) else value
        yield SamplePoint(values)


def _floats(value: Any) -> list[Any]:
    return [value.evalf(digits) for digits in _DIGITS]


def _size(value: Any) -> Any:
    return sum(map(abs, value.as_real_imag()))
