"""Whole numbers as a problem writes them, in digits or in English words."""

import re

_SMALL = (  # noqa: SIM905
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen seventeen "
    "eighteen nineteen"
).split()
_TENS = ("twenty", "thirty", "forty", "fifty", "sixty", "seventy", "eighty", "ninety")
CARDINALS = {word: n for n, word in enumerate(_SMALL)} | {word: 10 * n for n, word in enumerate(_TENS, 2)}
SCALES = {"hundred": 100, "thousand": 10**3, "million": 10**6, "billion": 10**9, "trillion": 10**12}
COMPOUND = rf"(?:{'|'.join(_TENS)})[- ](?:{'|'.join(_SMALL[1:10])})\b"
"""A pattern for "twenty-five"."""

_IN_DIGITS = re.compile(r"([-−]?)[\\$€£¥ ]*(\d+|\d{1,3}(?:(?:,\\! ?|\{,\}|\\,|[, ])\d{3})+)(?:\.0+)?\$?")


def cardinal(text: str) -> int | None:
    """The value of a word below a hundred, such as "seven" or "Twenty-five"."""
    text = text.lower()
    if re.fullmatch(COMPOUND, text):
        return sum(CARDINALS[word] for word in re.split("[- ]", text))
    return CARDINALS.get(text)


def writes_number(text: str, value: int) -> bool:
    """Whether `text` is that number, in digits or words, perhaps with a sign for money. A formula is not."""
    if text == str(value):
        return True
    if digits := _IN_DIGITS.fullmatch(text):
        return int(re.sub(r"\D", "", digits[2])) * (-1 if digits[1] else 1) == value
    return _in_words(" ".join(re.sub("^a ", "one ", text.lower()).replace("-", " ").split())) == value


def rewritten(text: str, value: int) -> str:
    """`text`, which writes some number, with `value` in its place. Separators and signs for money stay.

    A number word becomes a word again if `value` is below a hundred. `value` must have the sign of the old number.
    """
    if digits := _IN_DIGITS.fullmatch(text):
        separator = re.search(r"\D+", digits[2])
        new = f"{abs(value):,}".replace(",", separator[0] if separator else "")
        return text[: digits.start(2)] + new + text[digits.end(2) :]
    if value >= 100:
        return str(value)
    tens, ones = divmod(value, 10)
    word = _SMALL[value] if value < 20 else _TENS[tens - 2] + (f"-{_SMALL[ones]}" if ones else "")
    return word.upper() if text.isupper() else word.capitalize() if text[0].isupper() else word


def _in_words(text: str, below: float = float("inf")) -> int | None:
    """The value of "two hundred and six". Each part must be `below` the scale that it stands beside."""
    for word, scale in reversed(SCALES.items()):
        before, found, after = text.partition(f" {word}")
        if found and scale < below:
            count = _in_words(before, scale)
            rest = _in_words(re.sub("^,? (?:and )?", "", after), scale) if after else 0
            return count * scale + rest if count and rest is not None and rest < scale else None
    return cardinal(text)
