"""Works out a definition, such as "the square of {answer}", from its words and the answer.

The analyser's rules decide which definitions a problem may have, and they change between releases. What the words mean
does not change, so nothing here uses those rules. Add to these phrases, but never remove one: stored rows use them.
"""

import re
from collections.abc import Callable
from contextlib import suppress
from fractions import Fraction
from functools import lru_cache

from verl_composition.answers.exact import Undecided
from verl_composition.answers.forms import CLOCK, MAX_ANSWER_CHARS, NUMERAL, both_signs, matrix_rows, plain_words
from verl_composition.answers.latex import GROUPED, WORD, normalise, split
from verl_composition.answers.numbers import cardinal
from verl_composition.answers.strict import Exact, evaluate
from verl_composition.answers.units import UNIT_NAMES

_ZERO = Exact.of(0)
_MAX_DEFINITION_CHARS = 1000  # longer ones are not read, which bounds the time spent on a damaged row
_ANSWER = r"\{answer\}(?: \(in (?P<unit>[^()]+)\))?"
_NAME = re.compile(
    r"^(?:(?:[A-Za-z]{1,3}|\\[a-z]+ ?[A-Z]{0,3})(?:_\{?\w{1,4}\}?)?)?(?:\([a-z\d, ]+\))? ?(?:=|\\in\b) ?"
)
_UNIT = re.compile(r"(?:(?<=[\d})])|(?<=\\pi)) ?((?:[%°`]|\\Omega|(?<= )(?!i\b)[A-Za-z]|[ck]m|kg|mm).*)")
_MULTIPLIER = re.compile("hundred|thousand|illion|dozen|half|third|fourth|fifth|tenth|squared|cubed")
_SIGNS = {"¤": "dollars", "%": "percent", "°": "degrees"}
_SCIENTIFIC = re.compile(r"([-+]?\d*\.?\d+)(?: ?[x*] ?10\^\{? ?([-+]?\d{1,3}) ?\}?|[eE]([-+]?\d{1,3}))")
_MATRIX = re.compile(r"\\begin\{([pb]matrix)\}(.*)\\end\{\1\}")
_BASE_ASKED = re.compile(r"answer (?:\w+ ){0,3}in base[- ]\$?(\d\d?)\b", re.IGNORECASE)
_COMMA = re.compile(",")
_LOWEST_TERMS = "is written as a fraction in lowest terms with a positive denominator"


@lru_cache(maxsize=1 << 16)
def defined_values(definition: str, answer: str, problem: str) -> frozenset[Fraction]:
    """The value of `definition` for `answer`. Empty if either cannot be read; `1,234` may give two values."""
    if len(answer) > MAX_ANSWER_CHARS or len(definition) > _MAX_DEFINITION_CHARS:
        return frozenset()
    text, values = normalise(answer, strict=True), set()
    if text.isdigit() and definition.endswith("converted to base ten") and (base := _BASE_ASKED.findall(problem)):
        text += f"_{{{base[-1]}}}"
    for spelling in {text, GROUPED.sub(lambda match: match[0].replace(",", ""), text)}:
        with suppress(Undecided, ValueError, ZeroDivisionError):
            values.add(_value(definition, _NAME.sub("", spelling)).approximation())
    return frozenset(values)


def _value(words: str, answer: str) -> Exact:
    for pattern, read in _OF_THE_ANSWER.items():
        if match := re.fullmatch(pattern.replace("<answer>", _ANSWER), words):
            return read(answer, match.groupdict())
    for pattern, gather in _OF_SEVERAL.items():
        if (match := re.fullmatch(pattern, words)) and (members := _members(match[1], answer)):
            return gather(members)
    for pattern, apply in _OF_A_NUMBER.items():
        if match := re.fullmatch(pattern.replace("<x>", "(?P<x>.+)").replace("<n>", r"(?P<n>\d+|10\^\d\d?)"), words):
            constant = _rational(evaluate(match.groupdict().get("n", "0")))
            result = apply(_value(match["x"], answer), constant)
            return result if isinstance(result, Exact) else Exact.of(result)
    raise Undecided


def _number(text: str, unit: str | None = None) -> Exact:
    """The number in `text`, without its name and unit. Units are not converted."""
    text = _NAME.sub("", text).removeprefix("\\approx").strip()
    if (spelled := cardinal(text)) is not None:
        return Exact.of(spelled)
    if scientific := _SCIENTIFIC.match(text):
        exponent = int(scientific[2] or scientific[3])
        text = f"({scientific[1]}*10^{{{exponent}}}){text[scientific.end() :]}"
    written = "¤" if "¤" in text else ""
    if trailing := _UNIT.search(text):
        text, written = text[: trailing.start()], trailing[1].replace(WORD, "").strip()
    name = _SIGNS.get(written[:1]) or UNIT_NAMES.get(written)
    if _MULTIPLIER.search(written) or (unit and name and name[:3] not in unit):
        raise Undecided
    return evaluate(text.replace("¤", ""))


def _members(words: str, answer: str) -> list[Exact]:
    """The numbers that `words` pick from an answer that holds several, or none if they do not."""
    if re.fullmatch(r"the (?:coordinates|entries) of \{answer\}", words):
        matrix = _MATRIX.fullmatch(answer)
        cells = [cell for row in matrix_rows(matrix[2]) for cell in row if cell] if matrix else _bracketed(answer)
        return list(map(evaluate, cells))
    if words == "the distinct finite endpoints of {answer} (in simplest interval notation)":
        ends = [end for piece in answer.split("\\cup") for end in _bracketed(piece.strip())]
        values = [evaluate(end) for end in ends if "\\infty" not in end]
    elif match := re.fullmatch(f"the distinct values in {_ANSWER}", words):
        items = split(answer.removeprefix("\\{").removesuffix("\\}"), _COMMA)[0]
        values = [_number(signed, match["unit"]) for item in items for signed in both_signs(item)]
    else:
        return []
    return [value for at, value in enumerate(values) if value not in values[:at]]


def _bracketed(text: str) -> list[str]:
    return split(_matched(r"[(\[](.*,.*)[)\]]", text)[1], _COMMA)[0]


def _matched(pattern: str | re.Pattern[str], text: str) -> re.Match[str]:
    if match := re.fullmatch(pattern, text):
        return match
    raise Undecided


def _rational(value: Exact) -> Fraction:
    if value.rational is None:
        raise Undecided
    return value.rational


def _squared_size(value: Exact) -> Exact:
    return value.real * value.real + value.imaginary * value.imaginary


def _coefficients(answer: str) -> Exact:
    variable = re.search("[a-df-hj-z]", re.sub(r"\\[A-Za-z]+", "", answer))
    terms = evaluate(answer, variable[0] if variable else "").terms
    if any(radicand != 1 for radicand, _ in terms) or "\\pi" in answer:
        raise Undecided
    return Exact.of(sum(map(abs, terms.values()), Fraction(0)))


def _minutes(answer: str) -> Exact:
    hours, minutes, _, half = _matched(CLOCK, plain_words(answer).replace(".", "")).groups()
    hour = int(hours) % 12 + 12 * (half == "pm") if half else int(hours)
    return Exact.of(60 * hour + int(minutes or 0))


def _ratio(answer: str) -> Exact:
    return Exact.of(sum(Fraction(*map(int, _matched(r"(\d+) ?: ?(\d+)", answer).groups())).as_integer_ratio()))


def _in_base_ten(answer: str) -> Exact:
    sign, digits, braced, bare = _matched(NUMERAL, answer.replace(WORD, "")).groups()
    return Exact.of(int(sign + digits, int(braced or bare)))


def _digits(answer: str, base: str) -> Exact:
    return Exact.of(int(_matched(rf"\(?(\d+)\)?(?:_\{{?\(?{base}\)?\}}?)?", answer.replace(WORD, ""))[1]))


# In each table, a phrase stands before any shorter one that it begins with.
_OF_THE_ANSWER: dict[str, Callable[[str, dict[str, str]], Exact]] = {
    "<answer>": lambda answer, slots: _number(re.sub(r"_\{10\}$", "", answer), slots["unit"]),
    "the first coordinate of <answer>": lambda answer, _: evaluate(_bracketed(answer)[0]),
    "the number of minutes from midnight until <answer>": lambda answer, _: _minutes(answer),
    "<answer>, converted to base ten": lambda answer, _: _in_base_ten(answer),
    r"the base-ten number that has the same digits as <answer> has in base (?P<base>\d+)": (
        lambda answer, slots: _digits(answer, slots["base"])
    ),
    "the sum of the two terms when <answer> is written as a ratio of whole numbers in lowest terms": (
        lambda answer, _: _ratio(answer)
    ),
    r"the sum of the absolute values of all coefficients of <answer> \(expanded, with its constant term\)": (
        lambda answer, _: _coefficients(answer)
    ),
}
_OF_SEVERAL: dict[str, Callable[[list[Exact]], Exact]] = {
    "the sum of the squared absolute values of (.+)": lambda values: sum(map(_squared_size, values), _ZERO),
    "the sum of the squares of (.+)": lambda values: sum((value * value for value in values), _ZERO),
    "the sum of (.+)": lambda values: sum(values, _ZERO),
    "the largest of (.+)": lambda values: max(values, key=Exact.approximation),
}
_OF_A_NUMBER: dict[str, Callable[[Exact, Fraction], Exact | Fraction | int]] = {
    "the remainder when <x> is divided by <n>": lambda x, n: _rational(x) % n,
    f"the sum of the numerator and the denominator when <x> {_LOWEST_TERMS}": (
        lambda x, _: _rational(x).numerator + _rational(x).denominator
    ),
    f"the numerator plus twice the denominator when <x> {_LOWEST_TERMS}": (
        lambda x, _: _rational(x).numerator + 2 * _rational(x).denominator
    ),
    "the integer nearest to <x>": lambda x, _: round(x.approximation()),
    "<n> times <x>": lambda x, n: x * Exact.of(n),
    "the result of dividing <x> by pi": lambda x, _: x * evaluate("\\frac{1}{\\pi}"),
    "the result of dividing <x> by <n>": lambda x, n: x * Exact.of(1 / n),
    "the square of <x>": lambda x, _: x * x,
    "the absolute value of <x>": lambda x, _: x * Exact.of(-1 if x.approximation() < 0 else 1),
    "the squared absolute value of <x>": lambda x, _: _squared_size(x),
    "the sum of the real part and twice the imaginary part of <x>": lambda x, _: x.real + x.imaginary + x.imaginary,
}
