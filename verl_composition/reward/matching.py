"""What counts as the same answer. The arithmetic comes from an engine, so both paths share these rules."""

import re
from collections.abc import Sequence
from fractions import Fraction
from typing import Protocol

from verl_composition.answers.choices import LETTERS, read_choice
from verl_composition.answers.forms import (
    Bracketed,
    Clock,
    Condition,
    Form,
    Group,
    Matrix,
    Named,
    Numeral,
    ParsedAnswer,
    Quantity,
    Ratio,
    Restated,
    Words,
    is_formula,
    plain_words,
    read_answer,
    read_normalised,
)
from verl_composition.answers.latex import WORD, split, squeeze
from verl_composition.answers.units import Unit

ROUNDED_DIGITS = 6
"""A decimal of this many digits stands for any value that rounds to it."""
_FLOAT_NOISE = Fraction(1, 10**14)
_DECIMAL = re.compile(r"[-+]? ?(\d+)(?:\.(\d+))?(?: ?\* ?10\^\{[-+]?\d{1,3}\})?")
_NO_UNIT = Unit()
_EQUALS = re.compile("=")
_UNEVALUATED = re.compile(r"\\(?:sum|prod|int|lim|det)(?![A-Za-z])")


class Engine(Protocol):
    """Arithmetic on normalised formulas: the module `exact` or the module `symbolic`."""

    def same(self, a: str, b: str) -> bool: ...
    def number(self, text: str) -> Fraction | None: ...
    def factor_sign(self, a: str, b: str) -> int: ...


class Matcher:
    """In every method the answer comes first and the gold second, and they are not interchangeable."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine

    def answers(self, raw_answer: str, raw_gold: str) -> bool:
        answer, gold = read_answer(raw_answer), read_answer(raw_gold)
        if answer.text == gold.text:
            return bool(gold.text)
        # A policy must not be paid for boxing the question, but it may name it, as in `\det A = 4`.
        if _UNEVALUATED.search(answer.text) and not _UNEVALUATED.search(gold.text):
            result = "=".join(split(answer.text, _EQUALS)[0][1:])
            if not (result and _UNEVALUATED.match(answer.text)) or _UNEVALUATED.search(result):
                return False
            answer = read_normalised(result)
        chosen = self._choices(answer, gold)
        if chosen is not None:
            return chosen
        if gold.as_list and isinstance(answer.form, Group | Bracketed) and self.forms(answer.form, gold.as_list):
            return True
        if answer.as_list and isinstance(gold.form, Group | Bracketed) and self.forms(answer.as_list, gold.form):
            return True
        return self.forms(answer.form, gold.form)

    def forms(self, answer: Form, gold: Form) -> bool:
        if answer == gold:
            return True
        match answer, gold:
            case Quantity(), Quantity():
                return self._quantities(answer, gold)
            case _, Restated(items):
                return any(self.forms(answer, item) for item in items)
            case Restated(), _:
                return self._restated(answer, gold)
            case Named(), Named():
                if _may_be_one_name(answer.name, gold.name) and self.forms(answer.value, gold.value):
                    return True
                return bool(answer.relation and gold.relation and self.forms(answer.relation, gold.relation))
            case Named(relation=relation), Condition():
                return bool(relation and self.forms(relation, gold))
            case Condition(), Named(relation=relation):
                return bool(relation and self.forms(answer, relation))
            case Condition(), Condition():
                sign = answer.sign == gold.sign and self._engine.factor_sign(answer.difference, gold.difference)
                return sign > 0 or (sign < 0 and gold.sign in ("=", "\\ne"))
            case Group(items), Named() if all(isinstance(item, Named) for item in items):
                return self.forms(answer, gold.value)
            case (Named(value=value), _) | (Condition(result=value), _):
                return value is not None and self.forms(value, gold)
            case _, Named(value=value):
                return self.forms(answer, value)
            case (Group(), _) | (_, Group()):
                return self._groups(answer, gold)
            case Bracketed(), Bracketed():
                vectors = len(gold.items) > 2 and {answer.brackets, gold.brackets} <= {"()", "[]"}
                return (vectors or answer.brackets == gold.brackets) and self._in_order(answer.items, gold.items)
            case Matrix(), Matrix():
                return len(answer.rows) == len(gold.rows) and all(map(self._in_order, answer.rows, gold.rows))
            case (Matrix(), Bracketed("()")) | (Bracketed("()"), Matrix()):
                return self._in_order(_components(answer), _components(gold))
            case Clock(), Clock():
                return _clocks(answer, gold)
            case (Ratio() | Clock(), Ratio() | Clock() | Quantity()) | (Quantity(), Ratio() | Clock()):
                return self._ratios(_terms(answer), _terms(gold))
            case (Numeral(digits), Quantity(text)) | (Quantity(text), Numeral(digits)):
                return digits == text.lstrip("0")
            case (Numeral(digits), Words(text)) | (Words(text), Numeral(digits)):
                return digits.lower() == text
            case (Words(words), Quantity(text)) | (Quantity(text), Words(words)):
                return words == plain_words(text) or self._product_of_letters(words, text)
        return False

    def _choices(self, answer: ParsedAnswer, gold: ParsedAnswer) -> bool | None:
        """None if this is no multiple-choice question."""
        given, wanted = read_choice(answer.text), read_choice(gold.text)
        if wanted and wanted.certain:
            if given:
                return given.letter.upper() == wanted.letter.upper()
            if wanted.option:
                return self.forms(answer.form, read_answer(wanted.option).form)
        elif given and given.certain and given.option and given.letter in LETTERS:
            return self.forms(read_answer(given.option).form, gold.form) or None
        return None

    def _product_of_letters(self, words: str, formula: str) -> bool:
        """`RT` is read as a word, and is still `R \\cdot T`."""
        return not formula.isalpha() and words == plain_words(formula.replace("*", "")) and words.isalpha()

    def _in_order(self, answers: Sequence[Form], golds: Sequence[Form]) -> bool:
        return len(answers) == len(golds) and all(map(self.forms, answers, golds))

    def _in_any_order(self, answers: Sequence[Form], golds: Sequence[Form]) -> bool:
        if len(answers) != len(golds):
            return False
        left = list(answers)
        for gold in golds:
            found = gold if gold in left else next((answer for answer in left if self.forms(answer, gold)), None)
            if found is None:
                return False
            left.remove(found)
        return True

    def _groups(self, answer: Form, gold: Form) -> bool:
        match answer, gold:
            case Group(), Group():
                if (answer.joined_by == "union") != (gold.joined_by == "union") and answer.joined_by != "or":
                    return False
                ranking = gold.joined_by == "," and all(isinstance(item, Words) for item in gold.items)
                if ranking or (_unknowns(gold) and not _unknowns(answer)):
                    return self._in_order(answer.items, gold.items)
                return self._in_any_order(answer.items, gold.items)
            case Group(items, ","), Bracketed("()"):
                names = _unknowns(answer)
                ordered = [item for _, item in sorted(zip(names, items, strict=True))] if names else items
                return self._in_order(ordered, gold.items)
            case Bracketed("()", items), Group(_, ","):
                # Against a plain list of two, `(1, 2)` would more likely be an interval.
                return (len(items) > 2 or bool(_unknowns(gold))) and self._in_order(items, gold.items)
            case Group(items, "or"), _:
                return len(items) == 2 and all(self.forms(item, gold) for item in items)
            case Group((item,), "set"), _:
                return self.forms(item, gold)
            case _, Group((item,), "set"):
                return self.forms(answer, item)
        return False

    def _restated(self, answer: Restated, gold: Form) -> bool:
        """Every side must be the one value; a chain of different values would be a list of guesses."""
        first, *middle, last = answer.items
        if not all(self.forms(item, first) for item in middle):
            return False
        if not (self.forms(last, first) or self._rounds_to(first, last, answer.approximate)):
            return False
        return any(self.forms(item, gold) for item in answer.items)

    def _rounds_to(self, exact: Form, rounded: Form, approximate: bool) -> bool:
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
        last_place = abs(near) / int(decimal[1] + (decimal[2] or ""))
        return abs(value - near) < last_place if decimal[2] else abs(value - near) <= last_place / 2

    def _ratios(self, answer: Sequence[str], gold: Sequence[str]) -> bool:
        if len(answer) != len(gold) or not gold or self._engine.same(answer[-1], "0"):
            return False
        # Cross-multiplying proves nothing with an infinite term, which alone does not cancel against itself.
        if not all(self._engine.same(f"({term})-({term})", "0") for term in (*answer, *gold)):
            return False
        pairs = zip(answer[:-1], gold[:-1], strict=True)
        return all(self._engine.same(f"({a})*({gold[-1]})", f"({g})*({answer[-1]})") for a, g in pairs)

    def _quantities(self, answer: Quantity, gold: Quantity) -> bool:
        if not (answer.unit or gold.unit):
            return self._values(answer.value, gold.value)
        units = [quantity.unit for quantity in (answer, gold) if quantity.unit]
        if all(unit.certain for unit in units):
            return self._with_units(answer, gold)
        if len(units) == 2 and any(unit.certain for unit in units) and self._with_units(answer, gold):
            return True
        return is_formula(answer.text) and is_formula(gold.text) and self._values(answer.text, gold.text)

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
        return spaced and not (answer.unit and gold.unit) and self._values(answer.text, gold.text)

    def _scaled(self, answer: Quantity, gold: Quantity, scale: Fraction) -> bool:
        if scale == 1:
            return self._values(answer.value, gold.value)
        if _DECIMAL.fullmatch(answer.value) and not _DECIMAL.fullmatch(gold.value):  # keep a rounded side as written
            return self._values(answer.value, f"({gold.value})*{scale.denominator}/{scale.numerator}")
        return self._values(f"({answer.value})*{scale.numerator}/{scale.denominator}", gold.value)

    def _values(self, answer: str, gold: str) -> bool:
        if squeeze(answer) == squeeze(gold) or self._engine.same(answer, gold):
            return True
        return self._stands_for(answer, gold) or self._stands_for(gold, answer)

    def _stands_for(self, rounded: str, exact: str) -> bool:
        """The only tolerance, and it is relative: `0.333333` for a third, but no decimal for another or an integer."""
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


def _may_be_one_name(a: str, b: str) -> bool:
    """`x = 3` is not `y = 3`, but `f(x) = x + 1` is `y = x + 1`."""
    return a == b or any(name.startswith(WORD) or name[1:2] == "(" for name in (a, b))


def _unknowns(group: Group) -> list[str]:
    """The names in `x = 1, y = 2`. Nothing for `x = 1, x = 2` or `x_1 = 1, x_2 = 2`, whose order means nothing."""
    names = [item.name for item in group.items if isinstance(item, Named)]
    return names if len({name.partition("_")[0] for name in names}) == len(group.items) else []


def _components(vector: Form) -> Sequence[Form]:
    if isinstance(vector, Bracketed):
        return vector.items
    assert isinstance(vector, Matrix)
    is_vector = len(vector.rows) == 1 or all(len(row) == 1 for row in vector.rows)
    return [cell for row in vector.rows for cell in row] if is_vector else []


def _clocks(answer: Clock, gold: Clock) -> bool:
    hours = [
        clock.fields[0] % 12 + 12 * (clock.half == "pm") if clock.half else clock.fields[0] for clock in (answer, gold)
    ]
    half_left_out = not (answer.half and gold.half) and answer.fields[0] == gold.fields[0]
    return answer.fields[1:] == gold.fields[1:] and (hours[0] == hours[1] or half_left_out)


def _terms(form: Form) -> Sequence[str]:
    """`form` as a ratio, or nothing. `3:10` may be a ratio, but `3:05` is a time."""
    match form:
        case Ratio(terms):
            return terms
        case Clock((first, second, 0), "") if second >= 10:
            return (str(first), str(second))
        case Quantity(_, value, None):
            return (value, "1")
    return ()
