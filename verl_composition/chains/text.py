"""Facts about a problem's text that joining needs. They are worked out once for each Seed."""

import hashlib
import re
import unicodedata
from functools import lru_cache

# Matches LaTeX commands and endings such as the s of "Tom's", but not the primed letters of A'X'Y'.
# Patterns that are run on every problem start with a character, not a look-behind, which lets `re` skip ahead.
_NOT_A_NAME = re.compile(
    r"[\\'’](?:(?<=\\)(?:(?:begin|end)\s*\{[^{}]{0,40}\}|[A-Za-z]+)|(?<=[A-Za-z]['’])(?:s|t|d|m|ll|re|ve)\b)"
)
_ONLY_LETTERS = bytes(code if bytes([code]).isalpha() else ord(" ") for code in range(256))
_MATH = re.compile(r"\$\$.*?\$\$|\$[^$]*\$|\\\[.{0,2000}?\\\]|\\\(.{0,2000}?\\\)", re.DOTALL)
_PROSE_IN_MATH = re.compile(r"\\(?:text|mbox|operatorname|mathrm)[a-z]*\s*\{[^{}]*\}")
_NUMBER = re.compile(r"[0-9](?:\d{0,2}(?:(?:,\\!\s?|\{,\}|\\,|,)\d{3})+(?!\d)|\d*)", re.ASCII)
_DIGITS = re.compile(r"\d+", re.ASCII)
_CUT_NUMBER = re.compile(r"\d(?:\0\.?|\.\0)\d")
_BARE_BASE = re.compile(r"\\log ?_ ?\d\Z")  # the 625 of `\log_5625` is a number of its own
_BOX = re.compile(r"\\fbox|(?<![a-z])box(?:ed)?(?![a-z])", re.IGNORECASE)  # does not match "sandbox"
_DOLLAR = re.compile(r"\$(?<!\\\$)")
_MAX_DIGITS = 18  # longer numbers are ignored, so that every number fits into 64 bits


def seed_id(problem: str) -> str:
    """The id of a problem: a hash of its text, ignoring white space and Unicode form. It never changes."""
    normal = " ".join(unicodedata.normalize("NFKC", problem).split())
    return hashlib.sha256(normal.encode("utf-8", "replace")).hexdigest()[:16]


@lru_cache(maxsize=4)  # the analysis asks several times about one problem
def dollars_are_money(text: str) -> bool:
    """Whether a bare `$` in `text` is a currency sign and not a delimiter of mathematics."""
    ends = [match.end() for match in _DOLLAR.finditer(text)]
    if len(ends) % 2:
        return True
    if ends and text[: ends[0] - 1][-1:].isdigit() and "\\" not in text:
        return True  # "50$": no opening delimiter follows a digit
    # A closing delimiter is hardly ever followed by a digit, and a currency sign always is.
    return bool(ends) and all(re.match(r" ?\.?\d", text[end : end + 3]) for end in ends)


def letter_runs(text: str) -> list[str]:
    """The runs of ASCII letters in `text`."""
    return text.encode("ascii", "replace").translate(_ONLY_LETTERS).decode().split()


def letters_in_use(text: str) -> str:
    """The letters that `text` uses as names, in either case, as sorted capitals: `x`, `ABC`, the `ab` of `$ab$`."""
    names = [run for run in letter_runs(_NOT_A_NAME.sub(" ", text)) if len(run) == 1 or run.isupper()]
    if not dollars_are_money(text):
        formulas = " ".join(_MATH.findall(text.replace("\\$", " ")))
        names += letter_runs(_NOT_A_NAME.sub(" ", _PROSE_IN_MATH.sub(" ", formulas))) if formulas else []
    return "".join(sorted(set("".join(names).upper())))


@lru_cache(maxsize=1 << 8)
def asks_for_box(instruction: str) -> bool:
    return _BOX.search(instruction) is not None


def stands_alone(text: str, start: int, end: int) -> bool:
    """Whether `text[start:end]` is a whole literal, unlike the 4 of 14 or the 3 of 3.5."""
    cuts = (end,) if _BARE_BASE.search(text, 0, start) else (start, end)
    return not any(_CUT_NUMBER.search(f"{text[max(at - 2, 0) : at]}\0{text[at : at + 2]}") for at in cuts)


def numbers_in(text: str) -> frozenset[int]:
    """Every whole number that a reader could copy from `text`. `3,125` counts as 3125, 3 and 125."""
    found: set[int] = set()
    for literal in _NUMBER.findall(text):
        pieces = [] if literal.isdigit() else _DIGITS.findall(literal)
        for digits in (*pieces, "".join(pieces) or literal):
            if len(digits) <= _MAX_DIGITS:
                found.add(int(digits))
    return frozenset(found)
