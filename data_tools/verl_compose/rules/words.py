"""Numbers that are written as words, or that a word implies."""

import re

_SMALL = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen "
    "seventeen eighteen nineteen"
)
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_ORDINALS = "third fourth fifth sixth seventh eighth ninth tenth eleventh twelfth"

CARDINALS = {word: value for value, word in enumerate(_SMALL.split())}
CARDINALS |= {word: 10 * value for value, word in enumerate(_TENS.split(), 2)}
COMPOUND = rf"(?:{'|'.join(_TENS.split())})[- ](?:{'|'.join(_SMALL.split()[1:10])})\b"
"""A pattern for "twenty-five"."""

_IMPLYING = {
    2: "twice double doubled half pair couple both second twin",
    3: "thrice triple tripled triplet trio triangle triangular equilateral cubic tripod tricycle",
    4: "quarter quadruple quadrupled quartet quadrilateral tetrahedron quartic",
    5: "pentagon pentagonal quintic nickel weekday",
    6: "hexagon hexagonal cube dice die",
    7: "heptagon",
    8: "octagon octagonal octahedron octal",
    9: "nonagon",
    10: "decagon decade dime",
    12: "dozen dodecagon dodecahedron",
    14: "fortnight",
    16: "hexadecimal",
    20: "icosahedron",
    100: "hundred century",
    1000: "thousand",
}
_IMPLIED = {word: value for value, words in _IMPLYING.items() for word in words.split()}
_IMPLIED |= {word: value for value, word in enumerate(_ORDINALS.split(), 3)}
_CHINESE = "二三四五六七八九十"


def cardinal(text: str) -> int | None:
    """The value of "seven" or "Twenty-five"."""
    text = text.lower()
    if re.fullmatch(COMPOUND, text):
        return sum(CARDINALS[word] for word in re.split("[- ]", text))
    return CARDINALS.get(text)


def implied_values(words: frozenset[str], text: str) -> set[int]:
    """The values that words such as "dozen", "hexagon" and "third" put in a reader's mind."""
    values = {_IMPLIED[word] for word in _IMPLIED.keys() & words}
    if not text.isascii():
        values.update(value for value, character in enumerate(_CHINESE, 2) if character in text)
        values.update(int(digits) for digits in re.findall("[０-９]{1,12}", text))
    return values
