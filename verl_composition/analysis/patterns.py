"""Regular expressions that first test for the literal text that every match must contain.

Most of the rules' patterns are long alternations that almost never match. `re` tries every alternative at every
position, which takes about ten times as long as a few substring tests.
"""

import math
import re
import sys
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any

if sys.version_info >= (3, 11):
    from re import _parser  # type: ignore[attr-defined]
else:
    import sre_parse as _parser

# Rough shares of a problem's characters, by which the rarest of the required texts is chosen.
_SHARES = {" ": 0.3, **dict.fromkeys("etaoinsrh", 0.15), **dict.fromkeys("0123456789$\\{}.,?()=+-^'\n", 0.03)}
_LETTER_SHARE, _OTHER_SHARE, _COST_OF_A_TEST = 0.07, 0.001, 0.00005
_MOST_TEXTS = 64


class Cued:
    """Gives the results of `re.compile(pattern, flags)`. Its cues are texts of which every match contains one."""

    def __init__(self, pattern: str, flags: int = 0) -> None:
        self.pattern, self._compiled = pattern, re.compile(pattern, flags)
        self._ignores_case = bool(flags & re.IGNORECASE)

    @cached_property
    def _cues(self) -> tuple[list[str], list[str]]:
        """The cues for any text, and those for ASCII text."""
        found = _required(_parser.parse(self.pattern, self._compiled.flags)) or {""}
        found = {cue.lower() for cue in found} if self._ignores_case else found
        cues = [cue for cue in found if not any(other in cue for other in found - {cue})]
        cues.sort(key=lambda cue: (-_cost({cue}), cue))
        if self._ignores_case:  # outside ASCII, `re` has its own idea of case
            return [""], cues
        return cues, [cue for cue in cues if cue.isascii()]

    def may_match(self, text: str) -> bool:
        cues = self._cues[text.isascii()]
        if self._ignores_case:
            text = text.lower()
        for cue in cues:  # noqa: SIM110 (`any` takes twice as long)
            if cue in text:
                return True
        return False

    def search(self, text: str, start: int = 0, end: int = sys.maxsize) -> re.Match[str] | None:
        # After the first match the test is skipped, since a loop over many matches would repeat it for each.
        return self._compiled.search(text, start, end) if start or self.may_match(text) else None

    def finditer(self, text: str) -> Iterator[re.Match[str]]:
        return self._compiled.finditer(text) if self.may_match(text) else iter(())

    def findall(self, text: str) -> list[Any]:
        return self._compiled.findall(text) if self.may_match(text) else []

    def sub(self, replacement: str | Callable[[re.Match[str]], str], text: str) -> str:
        return self._compiled.sub(replacement, text) if self.may_match(text) else text


def _required(items: Any) -> set[str]:
    """The rarest texts of which one occurs wherever the parsed `items` match. The set is empty if none is known."""
    choices, run = [], {""}
    for operator, value in items:
        texts = _texts([(operator, value)])
        run = _joined(run, texts) or texts or {""}
        choices += [run, texts, _required_by(operator.name, value)]
    return min((cues for cues in choices if cues and "" not in cues), key=_cost, default=set())


def _required_by(operator: str, value: Any) -> set[str]:
    if operator == "BRANCH":
        return _either(list(map(_required, value[1])))
    is_needed = (
        operator == "ASSERT" or (operator == "SUBPATTERN" and not value[1]) or (operator == "MAX_REPEAT" and value[0])
    )
    return _required(value[-1]) if is_needed else set()


def _texts(items: Any) -> set[str]:
    """Every text that the parsed `items` can match. The set is empty if there are many."""
    found = {""}
    for operator, value in items:
        match operator.name:
            case "LITERAL":
                texts = {chr(value)}
            case "IN" | "BRANCH":
                texts = _either(
                    [_texts([one]) for one in value] if operator.name == "IN" else list(map(_texts, value[1]))
                )
            case "SUBPATTERN" if not value[1]:  # a group that sets no flags
                texts = _texts(value[-1])
            case "MAX_REPEAT" if value[:2] == (0, 1):
                texts = _either([{""}, _texts(value[-1])])
            case name:
                texts = {""} if name in ("AT", "ASSERT", "ASSERT_NOT") else set()
        found = _joined(found, texts)
    return found


def _either(choices: list[set[str]]) -> set[str]:
    return set().union(*choices) if all(choices) else set()


def _joined(starts: set[str], ends: set[str]) -> set[str]:
    return {start + end for start in starts for end in ends} if len(starts) * len(ends) <= _MOST_TEXTS else set()


def _cost(cues: set[str]) -> float:
    def share(character: str) -> float:
        return _SHARES.get(character, _LETTER_SHARE if character.islower() else _OTHER_SHARE)

    return sum(math.prod(map(share, cue)) + _COST_OF_A_TEST for cue in cues if cue.isascii())
