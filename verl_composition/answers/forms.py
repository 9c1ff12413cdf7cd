"""Reads the shape of an answer: a quantity, a list, an interval, an equation and so on. It does no arithmetic.

Whatever has no known shape is `Words`, which equals only the same words. So a hedge needs no detector of its own:
`21 (or maybe 22)` is simply not the quantity 21.
"""

import re
from dataclasses import dataclass, replace
from functools import lru_cache

from verl_composition.answers.formulas import VARIABLE, is_formula, letters, unbraced
from verl_composition.answers.latex import FUNCTIONS, GREEK, WORD, depths, join_thousands, normalise, split, squeeze
from verl_composition.answers.numbers import CARDINALS
from verl_composition.answers.ranges import all_but, is_greater, is_range, is_surely_interval, overlap, union
from verl_composition.answers.shapes import (
    INFINITY,
    MINUS_INFINITY,
    Bracketed,
    Clock,
    Condition,
    Form,
    Group,
    Matrix,
    Named,
    Numeral,
    Quantity,
    Ratio,
    Restated,
    Words,
)
from verl_composition.answers.units import HEDGES, is_english, may_be_variables, read_unit

MAX_ANSWER_CHARS = 1000  # A longer answer is compared only as text. The limits below also bound the time to read one.
_MAX_NESTING = 24  # Levels of brackets.
_MAX_ITEMS = 64  # Members of a list, a set or a matrix.
_MAX_SIDES = 6  # Sides of `a = b = c`, or terms of a ratio.
_MAX_UNIT_CHARS = 80  # How far from the end of an answer its unit may begin.


_REALS = Bracketed("()", (MINUS_INFINITY, INFINITY))
_NOTHING = Group((), "set")

_PLAIN_NUMBER = re.compile(r"-?(?:\d+(?:\.\d+)?|\\frac\{\d+\}\{\d+\}|\d*\\sqrt\{\d+\})", re.ASCII)
_PREAMBLE = re.compile(
    r"^(?:(?:`?final )?`?(?:answer|ans) ?:"
    r"|(?:`?the (?!.*\bis\b.*\bis\b|`?m(?:in|ax)imum)(?:`?[a-z]+ ){1,4}?|`?answer )`?is\b:?|="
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
_ONE_VARIABLE = re.compile(rf"(?![ei]$){VARIABLE}(?:\([a-z]\))?")
_NAME = re.compile(
    rf"{VARIABLE}(?:\^\{{-1\}})?(?:\((?:[^()]|\([^()]*\))*\))?|\({VARIABLE}(?:,{VARIABLE})+\)"
    rf"|m?\\(?:angle|triangle|Delta|overline|vec|hat) ?\{{?[A-Za-z]{{1,3}}\}}?"
    r"|[A-Z]{2,3}|\[[A-Z]+\]|[A-Za-z][a-z]{3,}|\\frac\{d[A-Za-z]\}\{d[a-z]\}"
    r"|\|(?:[A-Z](?:_\w|_\{\w\})?){2}\||\|\\(?:vec|overrightarrow)\{\w{1,2}\}\||\\overrightarrow\{[A-Z]{2}\}"
    rf"|\\frac\{{[A-Z]{{2}}\}}\{{[A-Z]{{2}}\}}|\\(?:sin|cos|tan|cot) ?(?:[A-Z]|\\angle ?[A-Z]{{1,3}}|\\(?:{GREEK}))"
    r"|\\m(?:in|ax)|m(?:in|ax)"
)
_LABEL = re.compile(r"(?:`[A-Za-z']+ ?)+")
_EXTREME_LABEL = r"(?i:(?:`?the )?[`\\]?(min|max)(?:imum|imal)?(?: `?value)?)"
_EXTREME = re.compile(rf"(?P<label>{_EXTREME_LABEL})(?: ?[:=]| `?(?:is|of)\b|(?= |\d)) ?(?P<value>[^(=].*)")
_LABELLED = re.compile(r"(?P<label>(?:`?[A-Za-z]{3,} ?(?![A-Za-z])){1,4})(?::|`?is\b) ?(?P<value>[^:=]+)")
_NO_LABEL = re.compile(r"\b(?:than|at `?least|at `?most|except|wrong|incorrect)\b", re.IGNORECASE)
_CONGRUENCE = re.compile(
    rf"(?:({VARIABLE})(?:\\equiv|=))?(-?\d{{1,30}}(?:(?:,|,?`?or)-?\d{{1,30}})*)\\pmod\{{([1-9]\d{{0,30}})\}}"
)
_LINEAR_IN_BARS = re.compile(r"\|([1-9]\d*)?([a-df-hj-y])([-+](?:\d+(?:\.\d+)?|\\frac\{\d+\}\{\d+\}))?\|")
_BUILDER = re.compile(rf"({VARIABLE}) ?(?:\\in \\mathbb\{{R\}} ?)?[|:](.+)")
_ALL_BUT = re.compile(r"\\mathbb\{R\}(?:\\setminus|-)\\\{([^,]+)\\\}")
CLOCK = re.compile(r"([01]?\d|2[0-4])(?::([0-5]\d))?(?::([0-5]\d))?(am|pm)?")
NUMERAL = re.compile(r"(-?)\(?(\d[\dA-Z.]*|[A-F][\dA-F]+)\)?_(?:\{\(?(\d{1,2})\)?\}|(\d{1,2}))")
_UNIT_START = re.compile(r"(?:(?<=[\d)}!])|(?<=\\pi)) ?(?=[A-Za-z¢]|\\Omega|\\mu|/`|\( ?`|\([a-z]{2})| ?(?=[`°%¤])")
_FUNCTION = re.compile(rf"\\(?:{FUNCTIONS})")
_PHRASES: dict[str, Form] = {
    **dict.fromkeys(("\\infty", "+\\infty"), INFINITY),
    "true": Words("yes"),
    "false": Words("no"),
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
    """The reading of `100,200` as two numbers, where `form` reads it as one."""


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


@lru_cache(maxsize=1 << 10)  # a part may be read twice, which would double the work at each level of nesting
def _read(text: str) -> Form:
    text = text.strip()
    if _PLAIN_NUMBER.fullmatch(text):
        return Quantity(text, text)
    if phrase := _PHRASES.get(plain_words(text)):
        return phrase
    for reader in _READERS:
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
    labelled = [_labelled(piece, _EXTREME) for piece in pieces]
    items = tuple(filter(None, labelled)) if all(labelled) else _items(pieces)
    either = all(separator.endswith("or") for separator in separators)
    named = [item for item in items if isinstance(item, Named)]
    if len(named) == len(items):
        values = {item.name: item.value for item in named}
        if values.keys() == {"`min", "`max"} and is_greater(values["`min"], values["`max"]):
            return _words(text)
        if len(values) == 1 and any(is_range(item.value) and not gives_value(item) for item in named):
            both = any(separator.endswith("and") for separator in separators)
            if joined := _joined_ranges(named, both, either):
                return Named(named[0].name, joined)
        if solutions := _solutions(named):
            return solutions
    if either and all(map(is_range, items)) and any(map(is_surely_interval, items)):
        return union(list(items))
    return Group(items, "or" if either else "and" if "and" in separators[-1] or len(items) > len(pieces) else ",")


def gives_value(item: Named) -> bool:
    """`P = (1, 2)` gives a point, where `1 < x < 2` gives a range."""
    return bool(item.relation and item.relation.sign == "=")


def _joined_ranges(named: list[Named], both: bool, either: bool) -> Form | None:
    """`x < 1 or x = 2` is a union, and `x > 1 and x < 2` an intersection. A comma means whichever makes sense."""
    parts = [item.value if isinstance(item.value, Bracketed | Group) else Group((item.value,), "set") for item in named]
    between = overlap(*parts) if len(parts) == 2 and not either else None
    if between or both or (not either and any(isinstance(part, Group) and is_range(part) for part in parts)):
        return between
    return union([replace(p, joined_by="set") if isinstance(p, Group) and not is_range(p) else p for p in parts])


def _solutions(named: list[Named]) -> Form | None:
    """`a = 6, b = 1; a = 11, b = 4` as two solutions, each with a value for every unknown."""
    stems = [re.sub(r"_\d$", "", item.name) for item in named]
    size = len(set(stems))
    chunks = [slice(start, start + size) for start in range(0, len(named), size)]
    if not 1 < size < len(named) or any(set(stems[chunk]) != set(stems) for chunk in chunks):
        return None
    if any(len({item.name.partition("_")[2] for item in named[chunk]}) > 1 for chunk in chunks):
        return None
    plain = [Named(stem, item.value) for stem, item in zip(stems, named, strict=True)]
    return Group(tuple(Group(tuple(plain[chunk])) for chunk in chunks))


def _labelled(text: str, pattern: re.Pattern[str] = _LABELLED) -> Named | None:
    found = pattern.fullmatch(text)
    if not found or not _is_label(found["label"]):
        return None
    value = _read(found["value"])
    return None if isinstance(value, Words) else Named(_name(WORD + found["label"]), value)


def _name(side: str) -> str:
    """One spelling for a name: `|AB|` is `AB`, and "the minimum value" is "min"."""
    if extreme := re.fullmatch(_EXTREME_LABEL, side.lstrip(WORD)):
        return WORD + extreme[1].lower()
    if side.startswith(WORD):
        return WORD + plain_words(side)
    return unbraced(re.sub(r"^(?:\||\\overline\{)([A-Z]{2})[|}]$", r"\1", squeeze(side)))


def _congruence(text: str) -> Form | None:
    found = "pmod" in text and _CONGRUENCE.fullmatch(squeeze(text))
    if not found:
        return None
    residues = {int(residue) % int(found[3]) for residue in re.findall(r"-?\d+", found[2])}
    classes = Words(f"{sorted(residues)} modulo {found[3]}")
    return Named(_name(found[1]), classes) if found[1] else classes


def _distance(sides: list[str], sign: str) -> tuple[str, Form] | None:
    """The variable and the solutions of `|2x - 1| < 3` or `3 < |2x - 1|`."""
    sides = [re.sub(r"^\|([\d.]+)([-+])(\d*[a-z])\|$", r"|\3\2\1|", squeeze(side)) for side in sides]
    inside = bool(_LINEAR_IN_BARS.fullmatch(sides[0]))
    bars, radius = sides if inside else sides[::-1]
    found = _LINEAR_IN_BARS.fullmatch(bars)
    if not found or sign == "\\ne" or not is_formula(radius) or not is_greater(_read(radius), _read("0")):
        return None
    low, high = (_read(f"(0{side}({radius})-(0{found[3] or ''}))/{found[1] or 1}") for side in "-+")
    opening, closing = "[]" if sign == "\\le" else "()"
    outside = Bracketed("(" + closing, (MINUS_INFINITY, low)), Bracketed(opening + ")", (high, INFINITY))
    return found[2], Bracketed(opening + closing, (low, high)) if inside else Group(outside, "union")


def _relation(text: str) -> Form | None:
    sides, signs = split(text, _RELATION)
    if not signs:
        return None
    if len(sides) > _MAX_SIDES or not all(sides):
        return _words(text)
    if set(signs) <= {"=", "\\approx"}:
        return _equation(sides, signs)
    if signs == ["\\in"] and _is_name(sides[0], sides[1]):
        return Named(_name(sides[0]), _read(sides[1]))
    if set(signs) <= {">", "\\ge"}:
        sides, signs = sides[::-1], ["<" if sign == ">" else "\\le" for sign in reversed(signs)]
    if set(signs) <= {"<", "\\le"} or signs == ["\\ne"]:
        return _inequality(sides, signs) or _words(text)
    return _words(text)


def _is_label(words: str) -> bool:
    return not (HEDGES.search(words) or _NO_LABEL.search(words))


def _is_name(side: str, value: str) -> bool:
    if _LABEL.fullmatch(side):
        return _is_label(side)
    if _FUNCTION.match(side) and letters(side) & letters(value):  # `\tan x = 2x` is an equation
        return False
    return bool(_NAME.fullmatch(squeeze(side))) and _name(side) not in letters(value) and side not in ("e", "i")


def _difference(left: str, right: str) -> str | None:
    return f"({left})-({right})" if is_formula(f"{left}+{right}") else None


def _equation(sides: list[str], signs: list[str]) -> Form:
    difference = _difference(*sides) if len(sides) == 2 else None
    if difference and not letters(sides[0]) and _ONE_VARIABLE.fullmatch(sides[1]):
        sides = sides[::-1]
    names = 0
    while names < len(signs) and _is_name(sides[names], sides[-1]):
        names += 1
    # In `m + n = 8 + 9 = 17` the first side says what was asked for.
    sum_asked = not names and _describes_result(sides[0], sides[-1])
    values = tuple(_read(side) for side in sides[names + sum_asked :])
    value = values[0] if len(values) == 1 else Restated(values, signs[-1] == "\\approx")
    if names:
        return Named(_name(sides[0]), value, Condition("=", difference) if difference else None)
    return Condition("=", difference, value) if difference and letters(difference) else value


def _describes_result(left: str, right: str) -> bool:
    """`m + n = 17` and `\\sin 2x = 1` give a result. `2x = 6` and `x + y - 5 = 0` do not."""
    if letters(right) or not letters(left):
        return False
    has_numbers = re.search(r"\d", re.sub(rf"[_^](?:\w|\{{[^{{}}]*\}})|\\(?:{FUNCTIONS}) ?\(?\d+", "", left))
    return not has_numbers or (len(letters(left)) > 1 and "+" in left and right != "0")


def _inequality(sides: list[str], signs: list[str]) -> Form | None:
    """`sides` are in rising order."""
    variable = [bool(_ONE_VARIABLE.fullmatch(side)) for side in sides]
    opening, closing = "[" if signs[0] == "\\le" else "(", "]" if signs[-1] == "\\le" else ")"
    if len(sides) == 3 and variable[1] and not is_greater(_read(sides[0]), _read(sides[2])):
        return Named(sides[1], Bracketed(opening + closing, (_read(sides[0]), _read(sides[2]))))
    if len(sides) != 2:
        return None
    difference = _difference(*sides)
    relation = Condition(signs[0], difference) if difference else None
    if distance := _distance(sides, signs[0]):
        return Named(*distance, relation)
    if all(variable):  # in `a < x`, only x is the unknown
        variable = [side == "x" for side in sides]
    name, bound = sides if variable[0] else sides[::-1]
    if not any(variable) or name[0] in "".join(letters(bound)):
        return relation
    if signs[0] == "\\ne":
        return Named(name, all_but(_read(bound)), relation)
    if variable[0]:
        return Named(name, Bracketed("(" + closing, (MINUS_INFINITY, _read(bound))), relation)
    return Named(name, Bracketed(opening + ")", (_read(bound), INFINITY)), relation)


def _union(text: str) -> Form | None:
    if "mathbb" in text and (excluded := _ALL_BUT.fullmatch(squeeze(text))):
        return all_but(_read(excluded[1]))
    pieces, separators = split(text, _UNION)
    return union([_read(piece) for piece in pieces]) if 0 < len(separators) < _MAX_ITEMS else None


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
    return Group(_items([text]), "and") if len(both_signs(text)) > 1 else None


def _with_colons(text: str) -> Form | None:
    clock = CLOCK.fullmatch(plain_words(text))
    # Without a colon, only a separate "pm" makes a time: `2am` is a product.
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
        tail = amount[start.start() :]
        unit = read_unit(tail)
        if unit is None or (amount[start.end()] == "°" and _FUNCTION.search(value)) or "°" in value:
            continue
        if (amount[start.end()] not in "`°%(/" and letters(value)) or may_be_variables(value, tail):
            unit = replace(unit, certain=False)
        if dollars and not any(base == "dollar" for base, _ in unit.dimensions):
            unit = replace(unit, dimensions=unit.dimensions | {("dollar", 1)})
        return Quantity(text, value, unit)
    if not is_formula(amount) or not amount or re.search(r"(?<![\\A-Za-z{])[A-Za-z][a-z]{4}", amount):
        return _words(text)
    return Quantity(text, amount, read_unit("¤") if dollars else None)


_READERS = (_congruence, _list, _relation, _union, _matrix, _bracketed, _plus_minus, _labelled, _with_colons, _numeral)
