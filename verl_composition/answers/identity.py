"""Keys that equal answers share, for comparing many answers at once. Nothing here starts a worker."""

from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache

from verl_composition.answers import exact
from verl_composition.answers.choices import read_choice
from verl_composition.answers.forms import MAX_ANSWER_CHARS, read_answer
from verl_composition.answers.latex import squeeze
from verl_composition.answers.shapes import (
    Bracketed,
    Clock,
    Condition,
    Form,
    Group,
    Named,
    Numeral,
    Quantity,
    Ratio,
    Restated,
    Words,
)


def vote_key(answer: str) -> str:
    """A key that plainly equal answers share, for majority votes. It never starts a worker."""
    answer = " ".join(answer.split())
    if len(answer) > MAX_ANSWER_CHARS:
        return answer
    read = read_answer(answer)
    choice = read_choice(read.text)
    return choice.letter if choice and choice.letter.isupper() else _key(read.form)


@lru_cache(maxsize=1 << 17)
def readings(answer: str) -> frozenset[int | str]:
    """Every value for which `answer` would be accepted: 35 and 0.35 for `35\\%`. A whole number is an int.

    Two answers that share none are not equal, unless it takes the symbolic engine to show that they are.
    """
    if len(answer) < 20 and answer.removeprefix("-").isdecimal():
        return frozenset((int(answer),))
    answer = " ".join(answer.split())
    found: set[int | str] = {vote_key(answer)}
    for text in _values(read_answer(answer).form) if len(answer) <= MAX_ANSWER_CHARS else ():
        with suppress(exact.Undecided):
            if (number := exact.number(text)) is not None and abs(number) < 10**300:
                # Rounded, since a long decimal stands for the value that it rounds.
                found.add(number.numerator if number.denominator == 1 else f"{float(number):.5g}")
    return frozenset(found)


def _values(form: Form | None) -> Iterator[str]:
    match form:
        case Quantity(_, value, unit):
            yield value
            if unit and (unit.percent or unit.multiple != 1):
                yield f"({value})*{unit.multiple}/{100 if unit.percent else 1}"
            if unit and ("degree", 1) in unit.dimensions:
                yield f"({value})*\\pi/180"
        case Named(value=inner) | Condition(result=inner) | Group((inner,), "set"):
            yield from _values(inner)
        case Restated(items):
            for item in items:
                yield from _values(item)
        case Ratio((top, bottom)) | Clock((top, bottom, 0), ""):
            yield f"({top})/({bottom})"
        case Numeral(digits):
            yield digits


def _key(form: Form) -> str:
    match form:
        case Quantity(text, value, unit):
            if unit and not unit.certain:
                value, unit = text, None
            measured = unit and any(base not in ("degree", "dollar") for base, _ in unit.dimensions)
            if unit and (unit.multiple * unit.size != 1 or unit.percent):
                value = f"({value})*{unit.multiple * unit.size / (100 if unit.percent else 1)}"
            suffix = f" {sorted(unit.dimensions)}" if unit and measured and not unit.percent else ""
            try:
                return exact.canonical(value) + suffix
            except exact.Undecided:
                return squeeze(value) + suffix
        case Words(text):
            return text
        case Named(value=value):
            return _key(value)
        case Bracketed(brackets, items):
            return brackets[0] + ", ".join(map(_key, items)) + brackets[1]
        case Group(items, joined_by):
            named = [f"{item.name}=" if isinstance(item, Named) else "" for item in items]
            prefixes = named if len(set(named)) == len(items) and all(named) else [""] * len(items)
            keys = sorted(prefix + _key(item) for prefix, item in zip(prefixes, items, strict=True))
            return "{" + (" ∪ " if joined_by == "union" else ", ").join(keys) + "}"
    return repr(form)
