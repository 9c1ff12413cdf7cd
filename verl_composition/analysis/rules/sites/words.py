"""Words that imply a number."""

import re

_ORDINALS = "third fourth fifth sixth seventh eighth ninth tenth eleventh twelfth"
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


def implied_values(words: frozenset[str], text: str) -> set[int]:
    """The values that words such as "dozen", "hexagon" and "third" put in a reader's mind."""
    values = {_IMPLIED[word] for word in _IMPLIED.keys() & words}
    if not text.isascii():
        values.update(value for value, character in enumerate(_CHINESE, 2) if character in text)
        values.update(int(digits) for digits in re.findall("[０-９]{1,12}", text))
    return values
