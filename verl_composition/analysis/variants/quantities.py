"""Reads the numbers that a word problem states, and the constants that its units imply."""

import re
from enum import Enum
from fractions import Fraction
from typing import NamedTuple

from verl_composition.answers.numbers import CARDINALS, COMPOUND, SCALES, cardinal

Number = int | Fraction
"""Whole numbers are kept as `int`, which is many times quicker."""

DIGITS = r"(?:\d{1,3}(?:,\d{3}){1,9}(?!\d)|\d{1,30})(?:\.\d{1,30})?|(?<![A-Za-z.])\.\d{1,30}"
_ORDINALS = {"third": 3, "fourth": 4, "fifth": 5, "sixth": 6, "seventh": 7, "eighth": 8, "ninth": 9, "tenth": 10}
_PARTS = {"half": 2, "halves": 2, "quarter": 4, **_ORDINALS}
_MULTIPLES = {
    **dict.fromkeys(("twice", "double", "doubled", "doubles", "doubling", "couple"), 2),
    **dict.fromkeys(("thrice", "triple", "tripled", "triples"), 3),
    **dict.fromkeys(("quadruple", "quadrupled", "quadruples"), 4),
}
_GROUPS = {"dozen": 12, **SCALES}
_WORD = rf"{COMPOUND}|(?:{'|'.join(CARDINALS)})\b"
_MENTION = re.compile(
    rf"""(?=[\d$.]|\b[cdefhmnoqstz])(?:
      (?P<money>\$\ ?)?(?P<count>{DIGITS}|\b(?:{_WORD}))
      (?:(?P<mixed>(?:\ and)?[ -](?P<top>\d)/(?P<bottom>[1-9]\d?)|[ -]and[ -](?:a|one)[ -]half)
        |\ ?/\ ?(?P<denominator>[1-9]\d{{0,29}})
        |[ -](?P<part>{"|".join(_PARTS)})s?\b
        |[ -](?P<group>{"|".join(_GROUPS)})s?\b
        |\ ?(?P<percent>%|percent\b)
        |\ ?(?P<cents>cents?\b)
        |(?P<ordinal>st|nd|rd|th)\b)?
    | \b(?P<word>{"|".join((*_PARTS, *_MULTIPLES, *_GROUPS))})s?\b)""",
    re.VERBOSE | re.ASCII,
)
# Each line has words that must all be in the problem or its solution, and the constants that they explain.
_UNITS: tuple[tuple[tuple[str, ...], tuple[Number, ...]], ...] = (
    (("minute|mins|second",), (60,)),
    (("hour", "second"), (3600,)),
    (("hour", "day|daily"), (24,)),
    (("week",), (7,)),
    (("weekday|friday|school|work", "day|daily"), (5,)),
    (("weekend|pair|both|twin|forth|round|back|perimeter|side|other|biweekly|legs|shoe",), (2,)),
    (("week", "month"), (4,)),
    (("week", "year|annual"), (52,)),
    (("month", "day|daily"), (30,)),
    (("month|quarterly", "year|annual"), (12,)),
    (("day|daily", "year|annual"), (365,)),
    (("decade",), (10,)),
    (("century|centuries|centimeter|cm",), (100,)),
    (("inch|inches", "foot|feet"), (12,)),
    (("yard", "foot|feet"), (3,)),
    (("ounce", "pound"), (16,)),
    (("gram|kg|kilogram|km|kilometer|ml|milliliter",), (1000,)),
    (("square|legs|quart|wheel|tire",), (4,)),
    (("nickel",), (5, Fraction(1, 20))),
    (("dime",), (10, Fraction(1, 10))),
    (("quarter",), (25,)),
    (("cent|penny|pennies|nickel|dime|quarter|percent|percentage",), (100, Fraction(1, 100))),
)
_UNIT_WORDS = [([frozenset(words.split("|")) for words in needed], values) for needed, values in _UNITS]


class QuantityKind(Enum):
    """Only quantities of one kind can be parts of a total, or limit each other."""

    COUNT = "count"
    MONEY = "money"
    PERCENTAGE = "percentage"
    FACTOR = "factor"
    """A fraction, an ordinal or a word such as "twice". It is never changed."""


class StatedNumber(NamedTuple):
    """A number as a text states it."""

    start: int
    end: int
    kind: QuantityKind
    value: Number
    readings: tuple[Number, ...] = ()
    """Other numbers by which a solution may refer to it without a step, such as 24 for "2 dozen"."""


def int_if_whole(value: Number) -> Number:
    return value.numerator if value.denominator == 1 else value


def divide(a: Number, b: Number) -> Number:
    if type(a) is int and type(b) is int and not a % b:
        return a // b
    return int_if_whole(Fraction(a, b))


def read_number(text: str) -> Number:
    """The value of text that matches `DIGITS`."""
    if text.isdigit():
        return int(text)
    whole, _, decimals = text.replace(",", "").partition(".")
    return divide(int(whole + decimals), 10 ** len(decimals))


def mentions(text: str) -> list[StatedNumber]:
    """The numbers in lower-case `text`."""
    return [StatedNumber(match.start(), match.end(), *_meaning(match)) for match in _MENTION.finditer(text)]


def words_in(text: str) -> set[str]:
    """The words of lower-case `text`, each also without a plural's s. A percent sign counts as "percent"."""
    words = set(re.findall("[a-z]+", text.replace("%", " percent ")))
    return words | {word[:-1] for word in words if word[-1] == "s"}


def implied_constants(words: set[str]) -> set[Number]:
    """The numbers that a solution may use although the problem does not state them, such as 7 for a week."""
    constants: set[Number] = {0, 1}
    for needed, values in _UNIT_WORDS:
        if not needed[0].isdisjoint(words) and not needed[-1].isdisjoint(words):
            constants.update(values)
    return constants


def _meaning(match: re.Match[str]) -> tuple[QuantityKind, Number, tuple[Number, ...]]:
    if word := match["word"]:
        if word in _PARTS:
            return _fraction(1, _PARTS[word])
        return QuantityKind.FACTOR, _MULTIPLES.get(word) or _GROUPS[word], ()
    count = (cardinal(match["count"]) or 0) if match["count"][0].isalpha() else read_number(match["count"])
    kind = QuantityKind.MONEY if match["money"] else QuantityKind.COUNT
    if match["mixed"]:
        top, bottom = int(match["top"] or 1), int(match["bottom"] or 2)
        return QuantityKind.FACTOR, count + divide(top, bottom), (count, top, bottom, divide(top, bottom))
    if match["denominator"] or match["part"]:
        return _fraction(count, int(match["denominator"] or _PARTS[match["part"]]))
    if group := _GROUPS.get(match["group"]):
        return kind, count, (group, int_if_whole(count * group))
    if match["percent"]:
        shares = (divide(part, 100) for part in (count, 100 - count, 100 + count))
        inverse = divide(100, count) if count else 0
        return QuantityKind.PERCENTAGE, count, (*shares, 100 - count, 100 + count, inverse)
    if match["cents"]:
        return kind, count, (divide(count, 100),)
    return QuantityKind.FACTOR if match["ordinal"] else kind, count, ()


def _fraction(top: Number, bottom: int) -> tuple[QuantityKind, Number, tuple[Number, ...]]:
    share = divide(top, bottom)
    return QuantityKind.FACTOR, share, (top, bottom, bottom - top, 1 - share, 1 + share)
