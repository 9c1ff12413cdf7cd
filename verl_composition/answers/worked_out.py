"""Decides whether a right answer is worked out as far as its gold is.

An answer is worked out if each of its values has the gold's own numbers, letters and functions, in any order, or is
written in one of the usual finished ways, which `Spelling` lists. Anything else is refused, so no rewrite of a question
needs a rule of its own.
"""

import math
import re
from collections.abc import Collection, Iterator
from enum import Enum
from fractions import Fraction
from functools import lru_cache

from verl_composition.answers import exact
from verl_composition.answers.forms import read_answer
from verl_composition.answers.shapes import (
    Bracketed,
    Clock,
    Condition,
    Form,
    Group,
    Matrix,
    Named,
    Quantity,
    Ratio,
    Restated,
)


class Spelling(str, Enum):
    """A way to write a value. Rows store these names."""

    UNFINISHED = "unfinished"
    """Any way but those below, such as `3 + 4`, `6/8` or `\\sqrt{50}`."""
    FRACTION = "fraction"
    """An integer, or a fraction in lowest terms."""
    MIXED = "mixed"
    DECIMAL = "decimal"
    SCIENTIFIC = "scientific"
    EXPANDED = "expanded"
    """Like terms are collected and roots are simplified. The terms may share one denominator."""
    COMMON_FACTOR = "common_factor"
    """The same, with a number taken out, as in `2(x + 3)`."""
    ROOT_BELOW = "root_below"
    """One root, in the denominator, as in `1/\\sqrt{2}`."""


Atoms = tuple[str, ...]
"""The numbers, letters and functions of a formula, and a `+` for each addition or subtraction, sorted."""

_ATOM = re.compile(r"\d+(?:\.\d+)?|\\(?!frac|sqrt ?\[)[A-Za-z]+|(?<![\\A-Za-z])[A-Za-z]+|[!|]")
_ADDITION = re.compile(r"[\w)}\]!|] ?[-+]")
_UNIT_FRACTION = re.compile(r"\\frac\{1\}(?=\{\d+\})|(?<![\d.])1/(?=\d)")
_POWER_OF_A_SUM = re.compile(r"(\([^()]*[A-Za-z][^()]*\))\^\{([2-4])\}")
_FRACTION = r"(?:\\frac\{-?(\d+)\}\{-?(\d+)\}|(\d+)/-?(\d+))"
_NUMBERS = {
    Spelling.FRACTION: re.compile(rf"[-+]?(?:\d+(?:\.0+)?|{_FRACTION})"),
    Spelling.MIXED: re.compile(rf"-?\(?\d+\+{_FRACTION}\)?"),
    Spelling.DECIMAL: re.compile(r"[-+]?\d+\.\d+"),
    Spelling.SCIENTIFIC: re.compile(r"[-+]?[1-9](?:\.\d+)?\*10\^\{-?\d+\}"),
}
# Normalising writes a repeating decimal as a fraction, and a mixed number as a sum. These rewrites keep them apart.
_KEPT_APART = (
    (re.compile(r"(\.\d*) ?\\(?:overline|bar|dot) ?\{? ?(\d+) ?\}?(?:\d*\\dot ?\{?\d\}?)?"), r"\1\2"),
    (re.compile(r"(\.\d+) ?(?:\.\.\.|…|\\[lc]?dots)"), r"\1"),
    (re.compile(r"\+(?=[\s\\,;!]*(?:[dtc]?frac|\d+/))"), "++"),
)


def is_worked_out(answer: str, gold: str, shown: Collection[str] = ()) -> bool:
    """`answer` must be equal to `gold`. A spelling in `shown` is the question's own, and so is not worked out."""
    return all(spelling not in (Spelling.UNFINISHED, *shown) for spelling in spellings(answer, gold))


def spellings(answer: str, gold: str) -> list[Spelling]:
    """How `answer` writes those of its values that it does not write as `gold` does."""
    given, wanted = _as_written(answer), _as_written(gold)
    is_relation = isinstance(wanted, Condition) or (isinstance(wanted, Named) and wanted.relation is not None)
    if isinstance(given, Condition) and isinstance(given.result, Quantity) and not is_relation:
        given = given.result
    golds, found = list(values(wanted)), list(values(given))
    if golds and not found:
        return [Spelling.UNFINISHED]
    return [_spelling(value, golds) for value in found if not any(_is_alike(value, one) for one in golds)]


def values(form: Form) -> Iterator[str]:
    """The formulas in an answer, without their names and units."""
    match form:
        case Quantity(value=text) | Condition(difference=text):
            yield text
        case Ratio(terms):
            yield "/".join(terms)
        case Clock(fields):
            yield f"{fields[0]}/{fields[1]}"
        case Named(value=value):
            yield from values(value)
        case Restated(items, approximate):  # The last side may be rounded.
            last = list(values(items[-1]))
            yield from values(items[0]) if approximate or "." in "".join(last) else last
        case Bracketed(items=items) | Group(items=items):
            yield from (text for item in items for text in values(item))
        case Matrix(rows):
            yield from (text for row in rows for item in row for text in values(item))


def number_spelling(value: str) -> Spelling | None:
    """None if `value` is not a plain number, or is a fraction that can be reduced."""
    for spelling, pattern in _NUMBERS.items():
        if found := pattern.fullmatch(value.replace(" ", "")):
            top, bottom = [int(digits) for digits in found.groups() if digits] or (1, 2)
            is_proper = top < bottom or spelling is not Spelling.MIXED
            return spelling if math.gcd(top, bottom) == 1 < bottom and is_proper else None
    return None


def atoms(formula: str, *, as_fractions: bool = False) -> Atoms:
    """The 1 of a unit fraction is left out, so that `\\frac{1}{2}x` and `\\frac{x}{2}` have the same atoms."""
    formula = _POWER_OF_A_SUM.sub(lambda power: power[1] * int(power[2]), formula)
    found = ["+"] * len(_ADDITION.findall(formula))
    for atom in _ATOM.findall(_UNIT_FRACTION.sub(" ", formula)):
        if "." in atom:
            found += _number_atoms(Fraction(atom)) if as_fractions else [atom.rstrip("0").rstrip(".")]
        else:
            found += atom if atom.isalpha() else [atom]
    return tuple(sorted(found))


def _as_written(answer: str) -> Form:
    for pattern, replacement in _KEPT_APART:
        answer = pattern.sub(replacement, answer)
    return read_answer(answer).form


def _is_alike(value: str, gold: str) -> bool:
    return atoms(value) == atoms(gold) and (number_spelling(value) is not None or number_spelling(gold) is None)


def _spelling(value: str, golds: list[str]) -> Spelling:
    own = atoms(value, as_fractions=True)
    known = (_finished_forms(gold).get(own) for gold in golds)
    return number_spelling(value) or next(filter(None, known), Spelling.UNFINISHED)


@lru_cache(maxsize=1 << 10)
def _finished_forms(gold: str) -> dict[Atoms, Spelling]:
    """The usual ways to write the gold's value, unless it is a rational number, or exact arithmetic cannot read it."""
    try:
        top, bottom = exact.value_of(gold)
    except exact.Undecided:
        return {}
    if not (top.keys() | bottom.keys()) - {exact.RATIONAL}:
        return {}
    forms: dict[Atoms, Spelling] = {}
    for below, _ in [([], None)] if bottom == exact.ONE else _written_out(bottom):
        for above, spelling in _written_out(top):
            forms.setdefault(tuple(sorted(above + below)), spelling)
            if above == ["1"]:  # as in `x^{-2}`
                forms.setdefault(tuple(sorted(below)), spelling)
    if bottom == exact.ONE and len(top) == 1:
        (((radicand, powers), coefficient),) = top.items()
        if radicand > 1 and coefficient.denominator % radicand == 0:
            moved = abs(coefficient * radicand)
            written = _term_atoms(radicand, powers, moved) + ["1"] * (moved.numerator == 1 and not powers)
            forms.setdefault(tuple(sorted(written)), Spelling.ROOT_BELOW)
    return forms


def _written_out(polynomial: exact.Polynomial) -> Iterator[tuple[list[str], Spelling]]:
    """The atoms of a sum: term by term, over one denominator, and with the common factor of its terms taken out."""
    denominator = math.lcm(*(coefficient.denominator for coefficient in polynomial.values()))
    common = math.gcd(*(coefficient.numerator for coefficient in polynomial.values())) or 1
    for factor in (Fraction(1), Fraction(1, denominator), Fraction(common, denominator)):
        inside = [atom for term, value in polynomial.items() for atom in _term_atoms(*term, abs(value / factor))]
        spelling = Spelling.EXPANDED if factor.numerator == 1 else Spelling.COMMON_FACTOR
        yield inside + ["+"] * (len(polynomial) - 1) + _number_atoms(factor), spelling
        if "1" in inside and len(polynomial) == 1:
            yield _number_atoms(factor) or inside, spelling


def _term_atoms(radicand: int, powers: exact.Powers, coefficient: Fraction) -> list[str]:
    found = _number_atoms(coefficient) + ["i"] * (radicand < 0) + ["\\sqrt", str(abs(radicand))] * (abs(radicand) > 1)
    for symbol, power in powers:
        found += [*atoms(symbol), *[str(power)] * (power != 1)]
    return found or ["1"]


def _number_atoms(number: Fraction) -> list[str]:
    return [str(part) for part in number.as_integer_ratio() if part != 1]
