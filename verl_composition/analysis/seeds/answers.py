"""Extracts from an answer cell the one short string that a reward can check."""

import datetime
import math
import re
from collections.abc import Mapping
from decimal import Decimal
from itertools import pairwise
from typing import Any

from verl_composition.analysis.rules.refusals import MAX_ANSWER_CHARS
from verl_composition.analysis.seeds.drops import Drop
from verl_composition.analysis.seeds.problems import is_broken
from verl_composition.analysis.spelling import same_answer
from verl_composition.answers.boxes import closing_brace, last_box
from verl_composition.answers.units import may_be_variables, read_unit
from verl_composition.reward.comparison import UNPAYABLE, gold_fault
from verl_composition.tables.columns import ANSWER_COLUMNS, WORKED_COLUMNS
from verl_composition.tables.table import column_key, nested

_ANSWER_KEYS = [*map(column_key, ANSWER_COLUMNS), "value"]
_PLACEHOLDERS = frozenset(
    ("", "notfound", "not found", "nan", "null", "n/a", "#n/a", "<na>", "na", "tbd", "inf", "-inf", "-", "?")
)
_BOX_WITHOUT_BRACES = re.compile(r"\\(?:boxed|fbox)(?![A-Za-z])\s*(-?\d+(?:\.\d+)?|[A-Za-z](?![A-Za-z]))")
_UNIT_IN_BRACKETS = re.compile(r"(?P<number>-?\d[\d.,/: ]*?)(?P<gap> ?)[(（] ?(?P<unit>[^()（）]{1,40}?) ?[)）]")
_QUALIFIES = re.compile(r"approx|about|round|estimat|binary|octal|[十百千万亿]$|[或约]", re.IGNORECASE)
_LAST_LINE = re.compile(r"(?:####|\n(?:A|Answer|Final answer):)[ \t]*([^\n#]*)$", re.IGNORECASE)
_WRAPPED = re.compile(
    r"\$\$?((?:\\.|[^$\\])+)\$\$?\.?|\\\(((?:(?!\\\)).)+)\\\)\.?|\\\[((?:(?!\\\]).)+)\\\]\.?", re.DOTALL
)
_GROUPED = re.compile(r"-?[1-9]\d{0,2}(?:,\d{3})+(?:\.\d+)?")
_WORD = re.compile(r"(?<![\\A-Za-z{])[A-Za-z]{2,}(?=[\s,.;:]|$)")
# An answer is prose if this many of its words are followed by another word.
_MAX_WORDS = 4
_MONTH = r"(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)"
_DATE = re.compile(
    rf"\d{{1,2}}-{_MONTH}(?:-\d{{2,4}})?|{_MONTH}-\d{{2,4}}|\d{{1,2}}\. ?{_MONTH}"
    r"|\d{1,2}([/.])\d{1,2}\1(?:19|20)\d\d|(?:19|20)\d\d-[01]\d-[0-3]\d(?:[ T]00:00:00\S*)?",
    re.IGNORECASE,
)
_SHEET_ERROR = re.compile(r"#(?:NAME\?|VALUE!|REF!|DIV/0!|NUM!|NULL!|SPILL!|ERROR!|#+)|Err:\d+")
# How a spreadsheet saves a whole number of twelve digits or more.
_SHORTENED = re.compile(r"-?\d\.\d{4,5}E\+1[1-9]")
_DECIMAL_OR_THOUSANDS = re.compile(
    r"(?:[$€£] ?)?-?(?:\d+(?:\.\d{3})*,\d+|[1-9]\d{0,2}(?:\.\d{3})+)(?: ?[^\d,;)\]}]{1,20})?"
)
_LOCAL_NUMBER = re.compile(
    r"\([\d.]+\)|[\d.]+-|-?[1-9]\d{0,2}(?:(?:[. ]\d{3})+,\d+|(?:\.\d{3}){2,})(?: ?[€%])?"
    r"|[$€£] *(?:\([\d.,]+\)|-)|\([$€£][\d.,]+\)"  # a spreadsheet's negative and zero amounts of money
)
_SHEET_EXPONENT = re.compile(r"-?\d(?:\.\d+)?E[+-]\d\d")
_TYPOGRAPHY = str.maketrans("０１２３４５６７８９．－−–\xa0\u202f\u2009", "0123456789.---   ", "\u200b\ufeff")
_FLOAT_DIGITS = 15  # the significant digits that a float is sure to keep
_BOX = re.compile(r"\\(?:boxed|fbox)\s*\{")
_ENUMERATES = re.compile(
    r"\b(?:or|if|when|case|also|(?:an)?other|respectively|part)\b|或|(?:^|\s)\(?(?:[b-e2-5]|ii+)\)", re.IGNORECASE
)
_CONCLUDES = re.compile(
    r"\b(?:so|then|thus|therefore|hence|final(?:ly)?|answer|total|sum|but|actually|wait|instead|correct(?:ion)?)\b"
    r"|所以|因此|答案",
    re.IGNORECASE,
)
_ONLY_JOINS = re.compile(r"(?!.*(?<![\\a-z])(?!and\b)[a-z]{2}).*(?:[,;，、和]|\band\b).*", re.IGNORECASE | re.DOTALL)
_MAX_BOXES = 8  # how many of a solution's last boxes are compared
_MAX_JOIN_CHARS = 40  # two boxes may be items of one list if less text than this lies between them


def answer_in_cell(value: Any, *, worked: bool = False, decimal_comma: bool = False) -> str | Drop:
    """`worked` says that the column usually holds a worked solution, which counts only if it marks its result."""
    value = nested(value)
    if isinstance(value, list):
        return _one_of(value)
    if isinstance(value, Mapping):
        return _from_mapping(value)
    if isinstance(value, str):
        text = _without_unit((value if value.isascii() else value.translate(_TYPOGRAPHY)).strip())
        if _LOCAL_NUMBER.fullmatch(text) or (decimal_comma and _DECIMAL_OR_THOUSANDS.fullmatch(text)):
            return Drop.AMBIGUOUS_NUMBER
        if _SHEET_EXPONENT.fullmatch(text):
            return Drop.ANSWER_LOST_DIGITS if _SHORTENED.fullmatch(text) else _from_float(float(text))
        return _from_text(text, worked)
    if isinstance(value, datetime.date | datetime.time | datetime.timedelta):
        return Drop.ANSWER_BECAME_DATE
    if isinstance(value, float):
        return _from_float(value)
    if isinstance(value, int | Decimal):
        return _from_text(format(value, "f") if isinstance(value, Decimal) else str(value), worked=False)
    return Drop.NO_ANSWER


def _from_mapping(mapping: Mapping[Any, Any]) -> str | Drop:
    """Read the key that holds the answer, unless a list beside it shows that a program checks the reply."""
    filled = {column_key(str(key)): value for key, value in mapping.items() if value is not None}
    key = next((key for key in _ANSWER_KEYS if key in filled), None)
    if key is None or any(isinstance(value, list | Mapping) for other, value in filled.items() if other != key):
        return Drop.NO_ANSWER
    return answer_in_cell(filled[key], worked=key in WORKED_COLUMNS)


def _one_of(items: list[Any]) -> str | Drop:
    """Accept a list only if it holds spellings of one value. Numbers or repeated items are parts of one answer."""
    items = [item for item in items if item is not None and item != ""]
    is_spellings = all(isinstance(item, str) for item in items) and len(set(items)) == len(items)
    if any(isinstance(item, list | dict) for item in items) or (len(items) > 1 and not is_spellings):
        return Drop.SEVERAL_ANSWERS
    answers = [answer_in_cell(item) for item in items]
    texts = [answer for answer in answers if isinstance(answer, str)]
    if not texts:
        return answers[0] if answers else Drop.NO_ANSWER
    is_one = len(texts) == len(answers) and all(same_answer(texts[0], other) for other in texts[1:])
    return texts[0] if is_one else Drop.SEVERAL_ANSWERS


def _without_unit(text: str) -> str:
    """Drop a unit in brackets: `9 (apples)` is 9, but `2(m-h)`, `3 (mod 7)` and `5 (million)` stay as they are."""
    found = _UNIT_IN_BRACKETS.fullmatch(text) if len(text) <= MAX_ANSWER_CHARS else None
    if found is None or _QUALIFIES.search(name := found["unit"]):
        return text
    if name.isascii():
        unit = read_unit(" " + re.sub(r"\^?(\d)\b", r"^{\1}", name).replace("$", "¤"))
        may_be_product = not found["gap"] and (len(name) <= 2 or may_be_variables(found["number"], f"({name})"))
        is_unit = unit is not None and unit.multiple == 1 and not may_be_product
    else:
        is_unit = re.fullmatch(r"[\u3040-\ud7a3]+|[^\W\d_]{3,}|[€£¥]|°[CF]?|[ckm]?m[²³]", name) is not None
    return found["number"] if is_unit else text


def _from_float(value: float) -> str | Drop:
    if not math.isfinite(value):
        return Drop.NO_ANSWER
    if abs(value) < 10**_FLOAT_DIGITS and value.is_integer():
        return str(int(value))
    shortest = Decimal(repr(value)).normalize()
    if value.is_integer() and len(shortest.as_tuple().digits) >= _FLOAT_DIGITS - 1:
        return Drop.ANSWER_LOST_DIGITS
    mantissa, _, exponent = f"{value:.{_FLOAT_DIGITS}g}".partition("e")
    return f"{mantissa} \\times 10^{{{int(exponent)}}}" if exponent else mantissa


def _from_text(text: str, worked: bool) -> str | Drop:
    if _SHEET_ERROR.fullmatch(text):
        return Drop.SPREADSHEET_ERROR
    if marked := _LAST_LINE.search(text[-2 * MAX_ANSWER_CHARS :]):
        text = _without_unit(marked[1].strip())
        text = text.replace(",", "") if _GROUPED.fullmatch(text) else text
    if (boxed := last_box(text, _BOX_WITHOUT_BRACES)) is not None:
        if boxed and _has_several_results(text, boxed):
            return Drop.SEVERAL_ANSWERS
        text = boxed
    elif worked and not marked and ("\n" in text or _WORD.search(text) or text.count("=") > 1):
        return Drop.NO_ANSWER
    if len(text) > MAX_ANSWER_CHARS:
        return Drop.PROSE_ANSWER if _is_prose(text[:MAX_ANSWER_CHARS]) else Drop.TOO_LONG
    if wrapped := _WRAPPED.fullmatch(text):
        text = next(filter(None, wrapped.groups())).strip()
    if re.search(r"[\d})]\.$", text):
        text = text[:-1]
    if re.fullmatch(r"0\d\d", text):  # AIME pads to three digits
        text = str(int(text))
    return _fault(text) or text


def _fault(text: str) -> Drop | None:
    if text.casefold() in _PLACEHOLDERS and text != "Na":
        return Drop.NO_ANSWER
    if text.casefold() == "proof":
        return Drop.PROOF
    if is_broken(text):
        return Drop.BROKEN_TEXT
    if _DATE.fullmatch(text):
        return Drop.ANSWER_BECAME_DATE
    if _is_prose(text):
        return Drop.PROSE_ANSWER
    return Drop.UNPAYABLE_ANSWER if gold_fault(text) in UNPAYABLE else None


def _is_prose(text: str) -> bool:
    """Only consecutive words are counted: `ab + bc + cd + de + ea` is a formula."""
    return len(re.findall(r"(?<![\\A-Za-z])[A-Za-z]{2,},? (?=[A-Za-z])", text)) >= _MAX_WORDS


def _has_several_results(text: str, last: str) -> bool:
    """Whether `last` is one of several results. An earlier box is ignored only if the text concludes from it."""
    boxes = list(_BOX.finditer(text))
    for box, following in reversed(list(pairwise(boxes[-_MAX_BOXES:]))):
        end = closing_brace(text, box.end())
        if end is None or end > following.start():
            continue
        between = text[end + 1 : following.start()]
        if not same_answer(text[box.end() : end], last):
            return bool(_ENUMERATES.search(between)) or not _CONCLUDES.search(between)
        if len(between) < _MAX_JOIN_CHARS and _ONLY_JOINS.fullmatch(between):
            return True
    return False
