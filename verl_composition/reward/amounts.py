"""When two quantities are the same: their values, their units, and how far a decimal may be rounded."""

import re
from collections.abc import Sequence
from fractions import Fraction
from typing import Protocol

from verl_composition.answers.formulas import is_formula
from verl_composition.answers.latex import squeeze
from verl_composition.answers.shapes import Form, Quantity
from verl_composition.answers.units import Unit

ROUNDED_DIGITS = 6
"""A decimal of this many digits stands for any value that rounds to it."""
_FLOAT_NOISE = Fraction(1, 10**14)  # The relative error allowed in a decimal that was printed from a float.
_DECIMAL = re.compile(r"[-+]? ?(\d+)(?:\.(\d+))?(?: ?\* ?10\^\{[-+]?\d{1,3}\})?")
_NO_UNIT = Unit()
_DEGREES, _RADIANS = frozenset({("degree", 1)}), frozenset({("radian", 1)})
_DIGIT_AND_LETTER = re.compile(r"-?\d (?:mg|[A-Za-ln-z])(?:\^\{\d\})?")


class Engine(Protocol):
    """Arithmetic on normalised formulas: the module `exact` or the module `symbolic.engine`."""

    def same(self, a: str, b: str) -> bool: ...
    def number(self, text: str) -> Fraction | None: ...
    def factor_sign(self, a: str, b: str) -> int: ...


class Amounts:
    """Compares quantities. In every method the answer comes first and the gold second."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine

    def ratios(self, answer: Sequence[str], gold: Sequence[str]) -> bool:
        """Compare by dividing, since the engines refuse to divide by 0. Cross-multiplying would accept 0:0."""
        if len(answer) != len(gold) or not gold:
            return False
        pairs = zip(answer[:-1], gold[:-1], strict=True)
        return all(self._engine.same(f"({a})/({answer[-1]})", f"({g})/({gold[-1]})") for a, g in pairs)

    def rounds_to(self, exact: Form, rounded: Form, approximate: bool) -> bool:
        if not (isinstance(exact, Quantity) and isinstance(rounded, Quantity)):
            return False
        decimal = _DECIMAL.fullmatch(rounded.value)
        if not decimal or not (approximate or decimal[2]) or (not approximate and _DECIMAL.fullmatch(exact.value)):
            return False
        value, near = self._engine.number(exact.value), self._engine.number(rounded.value)
        if value is None or not near:
            return False
        if (rounded.unit or _NO_UNIT).percent and not (exact.unit or _NO_UNIT).percent:
            value *= 100
        last_digit_value = abs(near) / int(decimal[1] + (decimal[2] or ""))
        return abs(value - near) < last_digit_value if decimal[2] else abs(value - near) <= last_digit_value / 2

    def same(self, answer: Quantity, gold: Quantity) -> bool:
        if not (answer.unit or gold.unit):
            return self.values(answer.value, gold.value)
        if not answer.unit and _DIGIT_AND_LETTER.fullmatch(gold.text):  # `2 g` is seldom two grams
            return self.values(answer.text, gold.text)
        if self._same_angle(answer, gold) or self._same_angle(gold, answer):
            return True
        units = [quantity.unit for quantity in (answer, gold) if quantity.unit]
        if all(unit.certain for unit in units):
            return self._with_units(answer, gold)
        if len(units) == 2 and any(unit.certain for unit in units) and self._with_units(answer, gold):
            return True
        return is_formula(answer.text) and is_formula(gold.text) and self.values(answer.text, gold.text)

    def _same_angle(self, degrees: Quantity, radians: Quantity) -> bool:
        """A bare number is an angle in radians only if it is written with π."""
        if degrees.unit != Unit(_DEGREES) or radians.unit not in (None, Unit(_RADIANS)) or "\\pi" not in radians.value:
            return False
        return self._engine.same(f"({degrees.value})*\\pi/180", radians.value)

    def _with_units(self, answer: Quantity, gold: Quantity) -> bool:
        given, wanted = answer.unit or _NO_UNIT, gold.unit or _NO_UNIT
        if not (given.covers(wanted) or wanted.covers(given)):
            return False
        scale = Fraction(given.multiple, wanted.multiple)
        if given.dimensions == wanted.dimensions:
            scale *= given.size / wanted.size
        if given.percent != wanted.percent:
            if answer.unit and gold.unit:
                return False
            if self._scaled(answer, gold, scale / 100 if given.percent else scale * 100):
                return True
            # The question may have asked "what percent?", but a gold of 0.35 is a share, and 0.35% is not it.
            if given.percent and -1 < (self._engine.number(gold.value) or 1) < 1:
                return False
        if self._scaled(answer, gold, scale):
            return True
        # `2 m` may be twice the variable m.
        spaced = all(is_formula(side.text) and "°" not in side.text for side in (answer, gold))
        return spaced and not (answer.unit and gold.unit) and self.values(answer.text, gold.text)

    def _scaled(self, answer: Quantity, gold: Quantity, scale: Fraction) -> bool:
        if scale == 1:
            return self.values(answer.value, gold.value)
        if _DECIMAL.fullmatch(answer.value) and not _DECIMAL.fullmatch(gold.value):  # keep a rounded side as written
            return self.values(answer.value, f"({gold.value})*{scale.denominator}/{scale.numerator}")
        return self.values(f"({answer.value})*{scale.numerator}/{scale.denominator}", gold.value)

    def values(self, answer: str, gold: str) -> bool:
        if squeeze(answer) == squeeze(gold) or self._engine.same(answer, gold):
            return True
        return self._is_long_rounding(answer, gold) or self._is_long_rounding(gold, answer)

    def _is_long_rounding(self, rounded: str, exact: str) -> bool:
        """Whether a long decimal such as `0.333333` rounds a value that is neither a decimal nor an integer."""
        decimal = _DECIMAL.fullmatch(rounded)
        if not decimal or not decimal[2] or "." in exact:
            return False
        digits = (decimal[1] + decimal[2]).lstrip("0")
        if max(len(digits), len(decimal[2])) < ROUNDED_DIGITS or len(digits.rstrip("0")) < ROUNDED_DIGITS - 1:
            return False
        near, value = self._engine.number(rounded), self._engine.number(exact)
        if not near or value is None or value.denominator == 1:
            return False
        return abs(value / near - 1) <= max(Fraction(1, 2 * int(digits)), _FLOAT_NOISE)
