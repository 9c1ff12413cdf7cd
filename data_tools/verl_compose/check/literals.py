"""Reads back a number that a symbol replaced. It is kept apart from the rules that found it, in order to check them."""

import re
from fractions import Fraction

_SEPARATOR = re.compile(r"(?<=\d)(?:,\\!\s?|\{,\}|\\[,; ]|[,\s])(?=\d{3}(?!\d))")
_DECIMAL = re.compile(r"\d*\.?\d+")
_SMALL = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen seventeen "
    "eighteen nineteen"
)
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_WORDS = {word: n for n, word in enumerate(_SMALL.split())} | {word: 10 * n for n, word in enumerate(_TENS.split(), 2)}
_SCALES = {"thousand": 10**3, "million": 10**6, "billion": 10**9}


def literal_value(text: str) -> Fraction | None:
    """The one number that `text` writes, in digits or in English words. None if it is not just one."""
    numbers = _DECIMAL.findall(_SEPARATOR.sub("", text))
    if numbers:
        return Fraction(numbers[0]) if len(numbers) == 1 else None
    words = [word for word in re.findall("[a-z]+", text.lower()) if word not in ("a", "and")]
    total = group = 0
    for word in words:
        if word in _WORDS:
            group += _WORDS[word]
        elif word == "hundred":
            group = 100 * (group or 1)
        elif word in _SCALES:
            total, group = total + _SCALES[word] * (group or 1), 0
        else:
            return None
    return Fraction(total + group) if words else None
