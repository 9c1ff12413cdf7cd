"""Intervals, and their unions and intersections."""

from fractions import Fraction
from math import inf

from verl_composition.answers import exact
from verl_composition.answers.shapes import INFINITY, MINUS_INFINITY, Bracketed, Form, Group, Quantity


def is_range(form: Form) -> bool:
    if isinstance(form, Group):
        return form.joined_by == "union"
    return isinstance(form, Bracketed) and len(form.items) == 2


def is_surely_interval(form: Form) -> bool:
    """`(1, 2)` may be a point, but `[1, 2)` and `(1, ∞)` may not."""
    return isinstance(form, Bracketed) and (form.brackets != "()" or bool({INFINITY, MINUS_INFINITY} & {*form.items}))


def all_but(point: Form) -> Form:
    return Group((Bracketed("()", (MINUS_INFINITY, point)), Bracketed("()", (point, INFINITY))), "union")


def overlap(first: Form, second: Form) -> Form | None:
    """The interval between a lower bound and an upper one, given in either order."""
    for above, below in ((first, second), (second, first)):
        match above, below:
            case Bracketed(left, (low, top)), Bracketed(right, (bottom, high)):
                if (top, bottom) == (INFINITY, MINUS_INFINITY) and not is_greater(low, high):
                    return Bracketed(left[0] + right[1], (low, high))
    return None


def union(parts: list[Form]) -> Form:
    """`[1, 2]` followed by `(2, 3]` is `[1, 3]`, and the single points are one set."""
    merged: list[Form] = []
    points: list[Form] = []
    for part in parts:
        match merged[-1:], part:
            case _, Group(items, "set"):
                points += items
            case _, Group(items, "union"):
                merged += items
            case [Bracketed(left, (low, end))], Bracketed(right, (start, high)) if (
                end == start and left[1] + right[0] != ")(" and is_greater(end, low) and is_greater(high, start)
            ):
                merged[-1] = Bracketed(left[0] + right[1], (low, high))
            case _:
                merged.append(part)
    if points or not merged:
        merged.append(Group(tuple(points), "set"))
    return merged[0] if len(merged) == 1 else Group(tuple(merged), "union")


def is_greater(first: Form, second: Form) -> bool:
    """False also if either value is unknown."""
    a, b = _position(first), _position(second)
    return a is not None and b is not None and a > b


def _position(form: Form) -> Fraction | float | None:
    if not isinstance(form, Quantity):
        return inf if form == INFINITY else -inf if form == MINUS_INFINITY else None
    try:
        return exact.number(form.value)
    except exact.Undecided:
        return None
