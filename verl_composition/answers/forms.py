"""Reads the shape of an answer: a quantity, a list, an interval, an equation and so on. It does no arithmetic.

Whatever has no known shape is `Words`, which equals only the same words. So a hedge needs no detector of its own:
`21 (or maybe 22)` is simply not the quantity 21.
"""

import re
from dataclasses import dataclass, replace
from functools import lru_cache

from verl_composition.answers.latex import FUNCTIONS, GREEK, WORD, depths, join_thousands, normalise, split, squeeze
from verl_composition.answers.numbers import CARDINALS
from verl_composition.answers.units import HEDGES, Unit, is_english, read_unit

MAX_ANSWER_CHARS = 1000
_MAX_NESTING = 24
_MAX_ITEMS = 64
_MAX_SIDES = 6
_MAX_UNIT_CHARS = 80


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
    """",", "or", "set" for braces, or "union"."""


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
_REALS = Bracketed("()", (MINUS_INFINITY, INFINITY))
_NOTHING = Group((), "set")

_PLAIN_NUMBER = re.compile(r"-?(?:\d+(?:\.\d+)?|\\frac\{\d+\}\{\d+\}|\d*\\sqrt\{\d+\})", re.ASCII)
_PREAMBLE = re.compile(
    r"^(?:(?:`?final )?`?(?:answer|ans) ?:|(?:`?the (?:`?[a-z]+ ){1,4}?|`?answer )`?is\b:?|="
    r"|(?:(?:`?the )?`?answer `?(?:to|for) )?`?problem \d+ ?(?::|=|`?is\b))? ?"
    r"(?:\\approx|`?(?:approximately|about)\b)? ?",
    re.IGNORECASE,
)
_SEPARATOR = re.compile(r"(?:[,;] ?)?`?(?<![A-Za-z\\])(?:or|and)(?![A-Za-z])|[,;]")
_COMMA = re.compile("[,;]")
_RELATION = re.compile(r"[=<>]|\\(?:le|ge|ne|in|approx)(?![A-Za-z])")
_UNION = re.compile(r"\\cup|(?<=[)\]]) ?U ?(?=[(\[])")
_COLON = re.compile(":")
_CELL, _ROW = re.compile("&"), re.compile(r"\\\\(?:\[[\d.]+[a-z]{2}\])?")
_MATRIX = re.compile(
    r"([^&]*?)[(\[]? ?\\begin\{([pb]?matrix|smallmatrix|array)\}(?:\{[lcr ]+\})?(.*)\\end\{\2\} ?[)\]]?"
)
_VARIABLE = rf"(?:[A-Za-z]|\\(?:{GREEK}))(?:_\w|_\{{[^{{}}]+\}})?'*"
_ONE_VARIABLE = re.compile(rf"(?![ei]$){_VARIABLE}(?:\([a-z]\))?")
_NAME = re.compile(
    rf"{_VARIABLE}(?:\^\{{-1\}})?(?:\((?:[^()]|\([^()]*\))*\))?|\({_VARIABLE}(?:,{_VARIABLE})+\)"
    rf"|m?\\(?:angle|triangle|Delta|overline|vec|hat) ?\{{?[A-Za-z]{{1,3}}\}}?"
    r"|[A-Z]{2,3}|\[[A-Z]+\]|[A-Za-z][a-z]{3,}|\\frac\{d[A-Za-z]\}\{d[a-z]\}"
)
_LABEL = re.compile(r"(?:`[A-Za-z']+ ?)+")
_LETTERS = re.compile(rf"\\(?:{GREEK})(?![A-Za-z])|\\[A-Za-z]+|[A-Za-z]")
_BUILDER = re.compile(rf"({_VARIABLE}) ?(?:\\in \\mathbb\{{R\}} ?)?[|:](.+)")
_ALL_BUT = re.compile(r"\\mathbb\{R\}(?:\\setminus|-)\\\{([^,]+)\\\}")
CLOCK = re.compile(r"([01]?\d|2[0-4])(?::([0-5]\d))?(?::([0-5]\d))?(am|pm)?")
NUMERAL = re.compile(r"(-?)\(?(\d[\dA-Z.]*|[A-F][\dA-F]+)\)?_(?:\{\(?(\d{1,2})\)?\}|(\d{1,2}))")
_UNIT_START = re.compile(r"(?:(?<=[\d)}!])|(?<=\\pi)) ?(?=[A-Za-z¢]|\\Omega|\\mu|/`|\(`)| ?(?=[`°%¤])")
_FUNCTION = re.compile(rf"\\(?:{FUNCTIONS})")
_NOT_A_FORMULA = re.compile(r"[`%¤?&#\"@=<>:;]|[^ -~°]|\.\d*\.|(?<![\d.^_])[\d.]+ [\d.]|(?<![\w{])\d+_|\\\\|\\begin")
_PHRASES: dict[str, Form] = {
    **dict.fromkeys(("\\infty", "+\\infty"), INFINITY),
    "-\\infty": MINUS_INFINITY,
    **dict.fromkeys(("\\mathbb{r}", "allrealnumbers", "allreals"), _REALS),
    **dict.fromkeys(("\\emptyset", "\\{\\}", "emptyset", "nosolution", "nosolutions"), _NOTHING),
    **{word: Quantity(str(value), str(value)) for word, value in CARDINALS.items() if value <= 20},
}


@dataclass(frozen=True, slots=True)
class ParsedAnswer:
    text: str
    """Normalised."""
    form: Form
    as_list: Form | None = None
    """The other reading of `100,200`."""


@lru_cache(maxsize=1 << 14)
def read_answer(raw: str) -> ParsedAnswer:
    """Read a box or a gold answer of at most `MAX_ANSWER_CHARS`."""
    if _PLAIN_NUMBER.fullmatch(raw):
        return ParsedAnswer(raw, Quantity(raw, raw))
    return read_normalised(normalise(raw))


def read_normalised(text: str) -> ParsedAnswer:
    text = _PREAMBLE.sub("", text) or text
    if max(depths(text)) > _MAX_NESTING or len(text) > 2 * MAX_ANSWER_CHARS:
        return ParsedAnswer(text, _words(text))
    joined = join_thousands(text)
    return ParsedAnswer(text, _read(joined), _read(text) if joined != text and not re.search(r",0\d", text) else None)


def plain_words(text: str) -> str:
    return squeeze(text.replace(WORD, "")).lower()


def _words(text: str) -> Words:
    return Words(plain_words(text))


def _read(text: str) -> Form:
    text = text.strip()
    if _PLAIN_NUMBER.fullmatch(text):
        return Quantity(text, text)
    if phrase := _PHRASES.get(plain_words(text)):
        return phrase
    for reader in (_list, _relation, _union, _matrix, _bracketed, _plus_minus, _with_colons, _numeral):
        if form := reader(text):
            return form
    return _quantity(text)


def _items(pieces: list[str]) -> tuple[Form, ...]:
    """The members of a list, in which `\\pm 1` counts as two."""
    return tuple(_read(half) for piece in pieces for half in both_signs(piece))


def both_signs(text: str) -> list[str]:
    if not re.search(r"\\(?:pm|mp)(?![A-Za-z])", text):
        return [text]
    return [text.replace("\\pm", first).replace("\\mp", second) for first, second in ("+-", "-+")]


def _list(text: str) -> Form | None:
    pieces, separators = split(text, _SEPARATOR)
    if not separators:
        return None
    if len(pieces) > _MAX_ITEMS or not all(pieces):
        return _words(text)
    items = _items(pieces)
    ranges = [item for item in items if isinstance(item, Named) and _is_range(item.value)]
    either = all(separator.endswith("or") for separator in separators)
    if len(ranges) == len(items) and len({item.name for item in ranges}) == 1:
        # After "and", the upper bound may come first. After a comma, that order means the two outer ranges.
        if separators[0].endswith("and"):
            ranges.sort(key=lambda item: isinstance(item.value, Bracketed) and MINUS_INFINITY in item.value.items)
        return Named(ranges[0].name, _join_ranges([item.value for item in ranges], either))
    return Group(items, "or" if either else ",")


def _is_range(form: Form) -> bool:
    return isinstance(form, Bracketed) and len(form.items) == 2 and bool({INFINITY, MINUS_INFINITY} & {*form.items})


def _join_ranges(ranges: list[Form], either: bool) -> Form:
    """`x < 1 or x > 2` is a union, `x > 1 and x < 2` an intersection."""
    match ranges:
        case [Bracketed(left, (low, top)), Bracketed(right, (bottom, high))] if not either:
            if (top, bottom) == (INFINITY, MINUS_INFINITY):
                return Bracketed(left[0] + right[1], (low, high))
    return _merged(ranges)


def _relation(text: str) -> Form | None:
    sides, signs = split(text, _RELATION)
    if not signs:
        return None
    if len(sides) > _MAX_SIDES or not all(sides):
        return _words(text)
    if set(signs) <= {"=", "\\approx"}:
        return _equation(sides, signs)
    if signs == ["\\in"] and _is_name(sides[0], sides[1]):
        return Named(squeeze(sides[0]), _read(sides[1]))
    if set(signs) <= {">", "\\ge"}:
        sides, signs = sides[::-1], ["<" if sign == ">" else "\\le" for sign in reversed(signs)]
    if set(signs) <= {"<", "\\le"} or signs == ["\\ne"]:
        return _inequality(sides, signs) or _words(text)
    return _words(text)


def _letters(text: str) -> set[str]:
    """The variables in a formula."""
    found = _LETTERS.findall(re.sub(r"`\w+|\\(?:begin|end)\{\w+\}|_\{[^{}]*\}", "", text))
    return {name for name in found if re.fullmatch(rf"[^ei]|\\(?:{GREEK})", name)}


def _is_name(side: str, value: str) -> bool:
    if _LABEL.fullmatch(side):
        return not HEDGES.search(side)
    return bool(_NAME.fullmatch(squeeze(side))) and side not in _letters(value) and side not in ("e", "i")


def _difference(left: str, right: str) -> str | None:
    return f"({left})-({right})" if is_formula(f"{left}+{right}") else None


def _equation(sides: list[str], signs: list[str]) -> Form:
    difference = _difference(*sides) if len(sides) == 2 else None
    if difference and not _letters(sides[0]) and _ONE_VARIABLE.fullmatch(sides[1]):
        sides = sides[::-1]
    names = 0
    while names < len(signs) and _is_name(sides[names], sides[-1]):
        names += 1
    # In `m + n = 8 + 9 = 17` the first side says what was asked for.
    sum_asked = not names and _describes_result(sides[0], sides[-1])
    values = tuple(_read(side) for side in sides[names + sum_asked :])
    value = values[0] if len(values) == 1 else Restated(values, signs[-1] == "\\approx")
    if names:
        return Named(squeeze(sides[0]), value, Condition("=", difference) if difference else None)
    return Condition("=", difference, value) if difference and _letters(difference) else value


def _describes_result(left: str, right: str) -> bool:
    """`m + n = 17` and `\\sin 2x = 1` give a result. `2x = 6` and `x + y - 5 = 0` do not."""
    if _letters(right) or not _letters(left):
        return False
    has_numbers = re.search(r"\d", re.sub(rf"[_^](?:\w|\{{[^{{}}]*\}})|\\(?:{FUNCTIONS}) ?\(?\d+", "", left))
    return not has_numbers or (len(_letters(left)) > 1 and "+" in left and right != "0")


def _inequality(sides: list[str], signs: list[str]) -> Form | None:
    """`sides` are in rising order."""
    variable = [bool(_ONE_VARIABLE.fullmatch(side)) for side in sides]
    opening, closing = "[" if signs[0] == "\\le" else "(", "]" if signs[-1] == "\\le" else ")"
    if len(sides) == 3 and variable[1]:
        return Named(sides[1], Bracketed(opening + closing, (_read(sides[0]), _read(sides[2]))))
    if len(sides) != 2:
        return None
    difference = _difference(*sides)
    relation = Condition(signs[0], difference) if difference else None
    name, bound = sides if variable[0] else sides[::-1]
    if not any(variable) or _letters(bound):
        return relation
    if signs[0] == "\\ne":
        return Named(name, _all_but(_read(bound)), relation)
    if variable[0]:
        return Named(name, Bracketed("(" + closing, (MINUS_INFINITY, _read(bound))), relation)
    return Named(name, Bracketed(opening + ")", (_read(bound), INFINITY)), relation)


def _all_but(point: Form) -> Form:
    return Group((Bracketed("()", (MINUS_INFINITY, point)), Bracketed("()", (point, INFINITY))), "union")


def _union(text: str) -> Form | None:
    if "mathbb" in text and (all_but := _ALL_BUT.fullmatch(squeeze(text))):
        return _all_but(_read(all_but[1]))
    pieces, separators = split(text, _UNION)
    return _merged([_read(piece) for piece in pieces]) if 0 < len(separators) < _MAX_ITEMS else None


def _merged(parts: list[Form]) -> Form:
    """The union of `parts`, in which `[1, 2]` followed by `(2, 3]` is `[1, 3]`."""
    merged = parts[:1]
    for part in parts[1:]:
        match merged[-1], part:
            case Bracketed(left, (low, end)), Bracketed(right, (start, high)) if (
                end == start and left[1] + right[0] != ")("
            ):
                merged[-1] = Bracketed(left[0] + right[1], (low, high))
            case Group(first, "set"), Group(second, "set"):
                merged[-1] = Group(first + second, "set")
            case _:
                merged.append(part)
    return merged[0] if len(merged) == 1 else Group(tuple(merged), "union")


def matrix_rows(body: str) -> list[list[str]]:
    return [split(row, _CELL)[0] for row in split(body, _ROW)[0] if row]


def _matrix(text: str) -> Form | None:
    matrix = _MATRIX.fullmatch(text)
    if not matrix or "\\begin" in matrix[3] or not is_formula(matrix[1]):
        return None
    rows = matrix_rows(matrix[3])
    if not 0 < sum(map(len, rows)) <= _MAX_ITEMS:
        return _words(text)
    if factor := matrix[1].strip(" *"):
        if split(factor, re.compile("(?<=.)[-+]"))[1] or not all(is_formula(cell) for row in rows for cell in row):
            return _words(text)
        rows = [[f"({'-1' if factor == '-' else factor})*({cell})" for cell in row] for row in rows]
    return Matrix(tuple(tuple(map(_read, row)) for row in rows))


def _bracketed(text: str) -> Form | None:
    if not text.startswith(("(", "[", "{", "\\{")) or not text.endswith((")", "]", "}")):
        return None
    braces = text.startswith("\\{") and text.endswith("\\}")
    if 0 in depths(text)[1 + braces : -1]:
        return None
    inside = text[1 + braces : -1 - braces].strip()
    if braces and (builder := _BUILDER.fullmatch(inside)):
        condition = _read(builder[2])
        return condition.value if isinstance(condition, Named) and condition.name == builder[1] else _words(text)
    pieces = split(inside, _COMMA)[0]
    if len(pieces) > _MAX_ITEMS:
        return _words(text)
    brackets = text[0] + text[-1]
    if braces or (brackets == "{}" and len(pieces) > 1):
        return Group(_items(pieces), "set")
    if len(pieces) == 1:
        return _read(inside) if brackets in ("()", "{}") else None
    if len(both_signs(text)) > 1:
        return None
    items = tuple(map(_read, pieces))
    # An interval never holds its infinite end, whichever bracket is written.
    opening = "(" if items[0] == MINUS_INFINITY else brackets[0]
    return Bracketed(opening + (")" if items[-1] == INFINITY else brackets[1]), items)


def _plus_minus(text: str) -> Form | None:
    return Group(_items([text])) if len(both_signs(text)) > 1 else None


def _with_colons(text: str) -> Form | None:
    clock = CLOCK.fullmatch(plain_words(text))
    # Without a colon, only a set-off "pm" makes a time: `2am` is a product.
    if clock and (clock[2] or (clock[4] and not text.isalnum() and 0 < int(clock[1]) <= 12)):
        return Clock(tuple(int(field or 0) for field in clock.groups()[:3]), clock[4] or "")
    terms, colons = split(text, _COLON)
    if colons and len(terms) <= _MAX_SIDES and all(terms) and is_formula("+".join(terms)):
        return Ratio(tuple(terms))
    return None


def _numeral(text: str) -> Form | None:
    numeral = "_" in text and NUMERAL.fullmatch(squeeze(text.replace(WORD, "")))
    return Numeral(numeral[1] + numeral[2].lstrip("0"), int(numeral[3] or numeral[4])) if numeral else None


def _quantity(text: str) -> Form:
    if re.fullmatch(r"`[A-Za-z]", text):
        text = text[1]
    is_word = text.isalpha() and (is_english(text) or (len(text) > 1 and (text.isupper() or text.istitle())))
    if not text or is_word or HEDGES.search(text):
        return _words(text)
    dollars = bool(re.match(r"-?¤", text))
    amount = text.replace("¤", "", 1).strip() if dollars else text
    depth = depths(amount)
    for start in _UNIT_START.finditer(amount, max(len(amount) - _MAX_UNIT_CHARS, 0)):
        value = amount[: start.start()]
        if not value or value[-1] in "+-*/^_" or depth[start.start()] or not is_formula(value):
            continue
        unit = read_unit(amount[start.start() :])
        if unit is None or (amount[start.end()] == "°" and _FUNCTION.search(value)) or "°" in value:
            continue
        if amount[start.end()] not in "`°%(/" and _letters(value):
            unit = replace(unit, certain=False)
        if dollars and not any(base == "dollar" for base, _ in unit.dimensions):
            unit = replace(unit, dimensions=unit.dimensions | {("dollar", 1)})
        return Quantity(text, value, unit)
    if not is_formula(amount) or not amount or re.search(r"(?<![\\A-Za-z{])[A-Za-z][a-z]{4}", amount):
        return _words(text)
    return Quantity(text, amount, read_unit("¤") if dollars else None)


def is_formula(text: str) -> bool:
    return not _NOT_A_FORMULA.search(text)
