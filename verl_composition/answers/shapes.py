"""The shapes that an answer can have."""

from dataclasses import dataclass

from verl_composition.answers.units import Unit


@dataclass(frozen=True, slots=True)
class Quantity:
    """A number or formula. `text` is the whole of it, `value` the part before the unit."""

    text: str
    value: str
    unit: Unit | None = None


@dataclass(frozen=True, slots=True)
class Words:
    text: str


@dataclass(frozen=True, slots=True)
class Numeral:
    digits: str
    base: int


@dataclass(frozen=True, slots=True)
class Ratio:
    terms: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Clock:
    fields: tuple[int, ...]
    half: str
    """"am", "pm" or nothing."""


@dataclass(frozen=True, slots=True)
class Bracketed:
    """A tuple or an interval; `(1, 2)` does not say which."""

    brackets: str
    items: tuple["Form", ...]


@dataclass(frozen=True, slots=True)
class Group:
    """A set, or a list joined by commas, "and" or "or"."""

    items: tuple["Form", ...]
    joined_by: str = ","
    """",", "and", "or", "set" for braces, or "union"."""


@dataclass(frozen=True, slots=True)
class Matrix:
    rows: tuple[tuple["Form", ...], ...]


@dataclass(frozen=True, slots=True)
class Restated:
    """`2 + 3 = 5`: one value, several times. The last may be rounded."""

    items: tuple["Form", ...]
    approximate: bool = False


@dataclass(frozen=True, slots=True)
class Condition:
    """`left - right`, compared with 0 by `sign`, which is "=", "<", "\\le" or "\\ne"."""

    sign: str
    difference: str
    result: "Form | None" = None
    """The value that it gives, if it can be read as giving one: the 17 of `m + n = 17`."""


@dataclass(frozen=True, slots=True)
class Named:
    """`x = 3`, `x \\in [0, 1]` or `x > 2`."""

    name: str
    value: "Form"
    relation: Condition | None = None


Form = Quantity | Words | Numeral | Ratio | Clock | Bracketed | Group | Matrix | Restated | Condition | Named

INFINITY, MINUS_INFINITY = Words("\\infty"), Words("-\\infty")
