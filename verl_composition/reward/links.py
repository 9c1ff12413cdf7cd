"""Which of a row's intermediate values a response states, and whether it states them correctly.

The last statement about a symbol counts, in the thinking or after it, so a corrected slip is not an error.
"""

import re
from fractions import Fraction
from functools import lru_cache
from typing import NamedTuple

from verl_composition.answers import exact
from verl_composition.answers.forms import Quantity, read_answer
from verl_composition.chains.record import ChainRecord, RecordedHead
from verl_composition.chains.types import ANSWER

_MAX_MENTIONS = 24
"""How far back to look for a statement, in mentions of the symbol."""
_BEFORE, _AFTER = 40, 240
"""How many characters on each side of a mention are read."""

_SYMBOL = re.compile(r"([A-Za-z])(?:_\{?(\d{1,3})\}?)?")
_VERB = (
    r"(?:[ $*}]|\\[),;]){0,6}(?:\([^()\n]{3,60}\) ?)?"
    r"(?:(?:&|:|& )?=|:|(?:is|be|equals|(?:must|should|would|will) (?:be|equal)|becomes|was|(?:turns|comes) out to be)"
    r"\b(?: (?:equal to|therefore|thus|then|indeed|actually|just|now)\b){0,2}:?)"
)
_OPENERS = re.compile(r"(?:[ $]|\*\*|\\[(\[]|\\(?:boxed|text[a-z]*|math[a-z]+)\{)+$")
_BULLET = re.compile(r"(?:^|\n) *[-*+]$")
_NOT_THE_SUBJECT = re.compile(
    r"(?:[-+*/^_{|×·−]|\\(?:times|cdot|div|sqrt|log|ln|sin|cos|tan|angle)|\b(?:if|suppose|assume|assuming|whether"
    r"|maybe|try|than|plus|minus|times|twice|by|from)(?: that)?|(?<!value )\bof|\b[A-Z](?:_\S+)?[ $]* and)$",
    re.IGNORECASE,
)
_COEFFICIENT = re.compile(r"(?:(?<!= )(?<![=\d.,-])\d+ |\}\{\d+\} ?)$")
_WORD_BEFORE = re.compile(r"[A-Za-z](?<!value of)$", re.IGNORECASE)
_INNER_UNIT = re.compile(
    r"(?<=\d) *(?:\\text\{[A-Za-z /]+\}|[a-z]{2,}(?:/[a-z]+)?)"
    r"(?= *(?:[-+*/×÷−] *\d|=|\}\{|\} *=|\\(?:times|cdot|div)))"
)
_DECORATION = re.compile(r"\$|\*\*|\\[()\[\]]|&|\\\\\s*(?=&? ?=)|\n\s*(?=&? ?=)")
_DEFINITION = re.compile(r"the answer (?:to|of|from) [Pp]roblem \d+(?:,? which is|, i\.e\.,?|, namely|:| =)")
_END = re.compile(
    r"\n|[.,](?!\d)|[;:?]|</|\\\\|(?<![\\A-Za-z])[A-Za-z]{2}|(?<=[\d}]) +(?=[A-Z(]|-+ [A-Za-z]{2})|[→⇒✓✅—，。；、]"
    r"|\\(?:text(?!bf)|q?quad|implies|[A-Za-z]*arrow|to|end|checkmark)"
)
_COMPARISON = re.compile(
    r"\?|(?:\\text\{ ?)?(?:(?:[a-z]+ )?(?:more|less|[a-z]+er) than|(?:times|plus|minus|divided|or|above|below)\b)"
)


class LinkCounts(NamedTuple):
    """Values that are neither right nor wrong were not stated."""

    total: int = 0
    right: int = 0
    wrong: int = 0


def stated_values(response: str, record: ChainRecord) -> tuple[LinkCounts, list[Fraction | None]]:
    """The counts over all symbols, and the value that the response states for each problem's head."""
    total = right = wrong = 0
    heads: list[Fraction | None] = []
    for number, part in enumerate(record.parts, 1):
        found = None
        for entry in filter(None, (*part.sites, part.head)):
            is_answer = isinstance(entry, RecordedHead) and entry.definition == ANSWER
            found = _last_stated(response, _mentions(entry.symbol, number if is_answer else 0))
            total += 1
            right += found == entry.value
            wrong += found not in (None, entry.value)
        heads.append(found if part.head else None)
    return LinkCounts(total, right, wrong), heads


@lru_cache(maxsize=1 << 10)
def _mentions(symbol: str, answer_to: int) -> list[re.Pattern[str]]:
    """Patterns for a mention of the symbol, or else of "the answer to Problem `answer_to`" unless that is 0."""
    name = _SYMBOL.fullmatch(symbol)
    if not name:
        return []
    index = rf"(?:_\{{{name[2]}\}}|_?{name[2]}|{_subscript(name[2])})" if name[2] else ""
    # Each pattern begins with a literal, which `re` finds far faster than it would a word boundary.
    names = [rf"{name[1]}(?<![\w\\].){index}(?![\w'])"]
    if answer_to:
        names.append(rf"nswer (?:to|of|for) [Pp]roblem {answer_to}(?!\d)")
    return [re.compile(one + _VERB) for one in names]


def _subscript(digits: str) -> str:
    return "".join("₀₁₂₃₄₅₆₇₈₉"[int(digit)] for digit in digits)


def _last_stated(response: str, mentions: list[re.Pattern[str]]) -> Fraction | None:
    for pattern in mentions:
        for mention in reversed(list(pattern.finditer(response))[-_MAX_MENTIONS:]):
            before = response[max(mention.start() - _BEFORE, 0) : mention.start()]
            rest = response[mention.end() : mention.end() + _AFTER]
            if _is_statement(before, mention[0], rest) and (value := _value_in(rest)) is not None:
                return value
    return None


def _is_statement(before: str, mention: str, rest: str) -> bool:
    """Whether what follows is said of the symbol itself, and not of `3 X`, `the square of X` or a step that uses it."""
    if _COEFFICIENT.search(before):
        return False
    before = _OPENERS.sub("", before)
    # "X: 9" states a value. "Substituting X:" and "the value of X:" above a new line only introduce working.
    is_label = mention.endswith(":") and not re.search(r"[a-z]{2}:$", mention)
    if is_label and (_WORD_BEFORE.search(before) or rest.lstrip(" *").startswith("\n")):
        return False
    return not _NOT_THE_SUBJECT.search(before) or bool(_BULLET.search(before))


def _value_in(rest: str) -> Fraction | None:
    """The number that `rest` begins with, or in which its chain of equalities ends."""
    rest = _DEFINITION.sub("", _INNER_UNIT.sub("", _DECORATION.sub(" ", rest))).strip()
    end = _END.search(rest)
    if end and _COMPARISON.match(rest[end.start() :].lstrip()):  # the prompt's own "Y is 5 more than X"
        return None
    last = rest[: end.start() if end else None].rpartition("=")[2].strip()
    if last.endswith("!"):  # a factorial, or an exclamation
        return None
    for opening, closing in ("()", "{}"):  # "(so X = 9)", or a box around the whole statement
        if last.count(closing) > last.count(opening):
            last = last[: last.rindex(closing)]
    form = read_answer(last).form
    try:
        return exact.number(form.value) if isinstance(form, Quantity) else None
    except exact.Undecided:
        return None
