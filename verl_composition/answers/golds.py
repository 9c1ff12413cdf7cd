"""Finds the gold answers for which a right response may score 0."""

import math
import re

from verl_composition.answers.boxes import closing_brace
from verl_composition.answers.choices import read_choice
from verl_composition.answers.forms import MAX_ANSWER_CHARS, read_answer
from verl_composition.answers.latex import normalise
from verl_composition.answers.shapes import Named, Quantity

GOLD_FAULTS = {
    "empty": "the answer is missing or empty, so nothing is paid",
    "unbalanced_braces": "the answer's braces do not pair up, so no box can hold it",
    "broken_latex": "the answer's LaTeX is damaged, so only the same text is paid",
    "too_long": f"the answer has over {MAX_ANSWER_CHARS:,} characters, so only the same text is paid",
    "prose": "the answer is a sentence, so only the same words are paid",
    "short_rounding": "the answer looks rounded, so the exact value is not paid",
}

_DAMAGE = re.compile(
    r"\\(?:frac|binom)(?![A-Za-z])(?! ?\{)|\\sqrt(?! ?[\[{(\\])|(?:\\frac|\\sqrt|\\frac\{[^{}]*\})\{ ?\}"
    r"|\\frac\{[^{}]*\}(?! ?\{)|(?<![\\A-Za-z])(?:d?f?rac|ext|oxed)\{|[\x00-\x08\ufffd]|[=^_/\\]$|[\d)}] ?[-+*]$"
)
_WORD = re.compile(r"(?<![\\A-Za-z{])[A-Za-z]*[aeiouy][A-Za-z]*(?![A-Za-z{^_(])")
_SENTENCE_WORDS = 4  # A gold with this many words, and one more for each comma, is prose.
_IDEOGRAPHS = re.compile("[\u3040-\u9fff]{6}")
_SAYS_ROUNDED = re.compile(r"(?:^|[A-Za-z] ?)(?:\\approx|`?(?:approximately|about|roughly)\b)", re.IGNORECASE)
_SHORT_DECIMAL = re.compile(r"-?(\d+\.(\d{1,5}))( ?\* ?10\^\{-?\d+\})?")
_CONSTANTS = (math.pi, 2 * math.pi, math.pi / 2, math.e, math.log(2), 2**0.5, 3**0.5, 5**0.5, 0.5**0.5, 0.75**0.5)


def fault_of(gold: str) -> str:
    """A key of `GOLD_FAULTS`, or "" for a sound gold."""
    if gold.isdecimal():
        return ""
    if closing_brace(f"{gold} }}", 0) != len(gold) + 1:
        return "unbalanced_braces"
    if len(gold) > MAX_ANSWER_CHARS:
        return "too_long"
    text, read = normalise(gold), read_answer(gold)
    if _DAMAGE.search(text) or text.count("\\begin") != text.count("\\end") or _brackets_left_open(text):
        return "" if read_choice(text) else "broken_latex"
    value = read.form.value if isinstance(read.form, Named) else read.form
    if isinstance(value, Quantity):
        return "short_rounding" if _SAYS_ROUNDED.search(text) or _looks_rounded(value.value) else ""
    words = [word for word in _WORD.findall(read.text) if len(word) > 1 and word not in ("and", "or")]
    is_sentence = len(words) >= _SENTENCE_WORDS + text.count(",") or _IDEOGRAPHS.search(text)
    return "prose" if is_sentence and not read_choice(text) else ""


def _brackets_left_open(text: str) -> bool:
    return sum(map(text.count, "([")) > sum(map(text.count, ")]")) and not text.startswith("]")


def _looks_rounded(value: str) -> bool:
    """`4.5e33`, `0.67` and `3.14` do. Without the problem, nothing tells whether `27.39` is exact."""
    decimal = _SHORT_DECIMAL.fullmatch(value)
    if not decimal or decimal[3]:
        return bool(decimal)
    number, places = float(decimal[1]), len(decimal[2].rstrip("0"))
    denominators = (3,) if places == 2 else (7, 9, 11, 12)
    nearby = [*_CONSTANTS, *(round(number * bottom) / bottom for bottom in denominators)]
    return places > 1 and any(0 < abs(number - exact) < 10**-places / 2 for exact in nearby)
