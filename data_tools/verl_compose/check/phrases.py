"""What the words between the problems mean, and the arithmetic of each kind of relation.

The built-in wordings and relations are written out again here on purpose. If they were taken from the code that makes
prompts, a "more" that should be "less" would pass. When a phrase changes, keep reading rows with the earlier one.
"""

import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple


class Kind(NamedTuple):
    """A kind of relation. `term` and `is_defined` take the values of its variables and its own constant."""

    has_several_inputs: bool
    term: Callable[[Sequence[int], int], int]
    is_defined: Callable[[Sequence[int], int], bool] = lambda inputs, by: True
    why_undefined: str = ""


KINDS = {
    "offset": Kind(False, lambda inputs, by: inputs[0]),
    "multiple": Kind(False, lambda inputs, by: by * inputs[0]),
    "quotient": Kind(
        False, lambda inputs, by: inputs[0] // by, lambda inputs, by: inputs[0] % by == 0,
        "cannot be divided exactly by {by}",
    ),
    "remainder": Kind(
        False, lambda inputs, by: inputs[0] % by, lambda inputs, by: inputs[0] >= 0,
        "is negative, so its remainder is a matter of convention",
    ),
    "sum": Kind(True, lambda inputs, by: sum(inputs)),
    "product": Kind(True, lambda inputs, by: math.prod(inputs)),
}  # fmt: skip
_BUILT_IN = {
    "en": {
        "opening": "Solve these {count} problems in order. Each has its own notation, except for {symbols}.",
        "opening_unlinked": "Solve these {count} problems in order. Each has its own notation.",
        "heading": "Problem {number}. ",
        "variable": "Let {symbol} be {definition}.",
        "answer": "the answer to Problem {number}",
        "link": "Here {symbol} is {relation}.",
        "comma": ", ",
        "last_comma": " and ",
        "more": "{amount} more than {term}",
        "less": "{amount} less than {term}",
        "equal": "equal to {term}",
        "multiple": "{by} times {symbols}",
        "quotient": "the result of dividing {symbols} by {by}",
        "remainder": "the remainder when {symbols} is divided by {by}",
        "sum": "the sum of {symbols}",
        "product": "the product of {symbols}",
        "ask_tail": "The final answer is the answer to Problem {count}.",
        "ask_bound": "Final question: what is {sum}?",
        "ask_all": "Every answer counts. End your response with one line for each problem, in order:\n{lines}",
        "ask_earlier": (
            "Every answer counts. Just before your final answer, write one line for each earlier problem, in order:\n"
            "{lines}"
        ),
        "line": "Problem {number}: \\boxed{...}",
    },
    "zh": {
        "opening": "请依次解答下面 {count} 道题。除 {symbols} 外，各题的记号互不相关。",
        "opening_unlinked": "请依次解答下面 {count} 道题。各题的记号互不相关。",
        "heading": "第 {number} 题：",
        "variable": "记 {symbol} 为{definition}。",
        "answer": "第 {number} 题的答案",
        "link": "本题中，{symbol} {relation}。",
        "comma": "、",
        "last_comma": " 和 ",
        "more": "比 {term} 大 {amount}",
        "less": "比 {term} 小 {amount}",
        "equal": "等于 {term}",
        "multiple": "{symbols} 的 {by} 倍",
        "quotient": "{symbols} 除以 {by} 的结果",
        "remainder": "{symbols} 除以 {by} 的余数",
        "sum": "{symbols} 之和",
        "product": "{symbols} 之积",
        "ask_tail": "最终答案是第 {count} 题的答案。",
        "ask_bound": "最后的问题：{sum} 等于多少？",
        "ask_all": "每道题的答案都计分。请在回答的末尾按顺序给出各题的答案，每题一行：\n{lines}",
        "ask_earlier": "每道题的答案都计分。请在最终答案之前按顺序给出前面各题的答案，每题一行：\n{lines}",
        "line": "第 {number} 题：\\boxed{...}",
    },
}
_SLOT = re.compile(r"(?<!\\text)(?<!\\boxed)\{([a-z]+)\}")
_SYMBOL = r"[A-Z](?:_\{\d+\})?"
_SIGNS = {"more": 1, "less": -1, "equal": 0}


class Statement(NamedTuple):
    """One reading of a sentence that gives `symbol` a value: a term of this `kind` in `sources`, plus `shift`."""

    symbol: str
    kind: str
    sources: tuple[str, ...]
    by: int
    shift: int
    end: int


class Phrases:
    """A wording, in a prompt that puts `dollar` around its symbols."""

    def __init__(self, templates: Mapping[str, str], dollar: str) -> None:
        self._templates, self.dollar = templates, dollar
        self._symbol = f"{re.escape(dollar)}({_SYMBOL}){re.escape(dollar)}"
        self._links = [
            (kind, sign, re.compile(self._link_pattern(kind, shift)))
            for kind in KINDS
            if kind == "offset" or kind in templates
            for shift, sign in _SIGNS.items()
        ]

    def say(self, key: str, **slots: object) -> str:
        return _SLOT.sub(lambda match: str(slots[match[1]]), self._templates[key])

    def math(self, text: str) -> str:
        return f"{self.dollar}{text}{self.dollar}"

    def listing(self, symbols: Sequence[str]) -> str:
        *others, last = map(self.math, symbols)
        return self.say("comma").join(others) + self.say("last_comma") + last if others else last

    def statements(self, text: str, position: int) -> Iterator[Statement]:
        """Every way to read the line at `position` as a link. A user's phrases may allow several."""
        for kind, sign, pattern in self._links:
            if match := pattern.match(text, position):
                slots = match.groupdict()
                sources = tuple(re.findall(f"(?<![A-Za-z]){self._symbol}(?![A-Za-z])", slots["symbols"]))
                by, shift = int(slots.get("by", 0)), sign * int(slots.get("amount", 0))
                yield Statement(slots["symbol"].strip("$"), kind, sources, by, shift, match.end())

    def _link_pattern(self, kind: str, shift: str) -> str:
        one, (comma, last) = self._symbol, map(self._pattern, ("comma", "last_comma"))
        symbols = f"{one}(?:{comma}{one})*{last}{one}" if KINDS[kind].has_several_inputs else one
        term = f"(?P<symbols>{symbols})"
        if kind != "offset":
            term = self._pattern(kind, symbols=term, by=r"(?P<by>[1-9][0-9]*)")
        relation = self._pattern(shift, term=term, amount=r"(?P<amount>[1-9][0-9]*)")
        return self._pattern("link", symbol=f"(?P<symbol>{one})", relation=relation) + "\n"

    def _pattern(self, key: str, **slots: str) -> str:
        pieces = _SLOT.split(self._templates[key])
        return "".join(slots[piece] if at % 2 else re.escape(piece) for at, piece in enumerate(pieces))


def phrases_of(wording: str | Mapping[str, str], dollar: str) -> Phrases:
    """`wording` comes from a record: the name of a built-in wording, or a user's phrases."""
    return _phrases(wording if isinstance(wording, str) else tuple(wording.items()), dollar)


@lru_cache(maxsize=64)
def _phrases(wording: str | tuple[tuple[str, str], ...], dollar: str) -> Phrases:
    return Phrases(_BUILT_IN[wording] if isinstance(wording, str) else dict(wording), dollar)
