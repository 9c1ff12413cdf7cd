"""From whatever a problem column holds to the bare problem, with no instruction that would land mid-prompt."""

import re
import unicodedata
from collections.abc import Mapping
from typing import Any

from verl_compose.seeds.drops import Drop
from verl_compose.tables.table import nested

_BOX = r"\$?\\{1,2}boxed ?(?:\{\{?[ .]*(?:answer)?\}\}?)?\$?(?: tags?)?"
_STEPS = r"(?:please |let['’]s |let us )?(?:think|reason)(?: about it)? step[ -]by[ -]step"
_VERB = r"(?:put|output|write|give|return|provide|place|enclose|present)"
_GIVE = rf"(?:please |remember to )?{_VERB} (?:only )?(?:the|your) (?:final )?answer"
_WHERE = rf"""(?:(?:with)?in(?:side)? (?:an? )?(?:{_BOX}|box)|(?:on its own line )?after ["“]?(?:####|Answer:)["”]?)"""
_INSTRUCTION = "|".join(
    (
        rf"(?:{_STEPS}[,.]? (?:and |then )?)?{_GIVE} {_WHERE}",
        _STEPS,
        r"solve the following (?:math )?problem(?: step[ -]by[ -]step)?",
        r"the last line of your response should be of the form Answer: \$Answer \(without quotes\) "
        r"where \$Answer is the answer to the problem",
    )
)
# Only whole sentences go. "Round to two places and put your answer in a box" also says what the answer is.
_OPENING = re.compile(rf"(?:{_INSTRUCTION})(?:[.:!]\s*|\s*\n)", re.IGNORECASE)
_ENDING = re.compile(
    rf"(?:^|(?<=\n)|(?<![,;])(?<!\band)(?<!\bthen)\s|(?<=[.?!$]))(?:{_INSTRUCTION})[.:!]?$", re.IGNORECASE
)
_ENDING_CHARS = 250
_ENDING_HINT = re.compile(r"(?i)box|step|####|answer:|to the problem|following")
# In JSON with single backslashes, \frac, \begin, \times and \right turn into control characters.
_BROKEN = re.compile(r"[\x07\x08\x0b\x0c][a-z]|\t(?:imes|heta|ext\{|frac|riangle)|\r(?:ight|ho\b)|[\ud800-\udfff]")
_DEBRIS = re.compile(r"[\x00\ufeff]|\x1b\[[\d;]*m")
# An empty cell, or the label of a sheet's last row.
_NOT_A_PROBLEM = re.compile(r"(?:(?:grand |sub)?totals?|sum|average|count|nan|null|n/a)?\W{0,3}", re.IGNORECASE)


def read_problem(value: Any) -> str | Drop:
    """The text of a plain cell, or of a chat's one user turn."""
    chat = nested(value)
    if isinstance(chat, list) and chat and all(isinstance(turn, Mapping) for turn in chat):
        asked = [turn.get("content") for turn in chat if turn.get("role", "user") in ("user", "human")]
        if len(asked) > 1:
            return Drop.CONVERSATION
        value = asked[0] if asked else None
        if isinstance(value, list):
            if not all(isinstance(part, Mapping) and isinstance(part.get("text"), str) for part in value):
                return Drop.NEEDS_IMAGE
            value = "\n".join(part["text"] for part in value)
    if not isinstance(value, str):
        return Drop.NO_PROBLEM
    text = _DEBRIS.sub("", unicodedata.normalize("NFC", value)).replace("\xa0", " ")
    if is_broken(text):
        return Drop.BROKEN_TEXT
    text = without_instructions(text.replace("\r\n", "\n").replace("\r", "\n"))
    return Drop.NO_PROBLEM if _NOT_A_PROBLEM.fullmatch(text) else text


def is_broken(text: str) -> bool:
    return _BROKEN.search(text) is not None


def without_instructions(text: str) -> str:
    text = text.strip()
    for _ in range(4):  # files that were converted twice have theirs twice
        before = text
        if opening := _OPENING.match(text):
            text = text[opening.end() :].lstrip()
        if _ENDING_HINT.search(text[-30:]) and (ending := _ENDING.search(text, max(0, len(text) - _ENDING_CHARS))):
            text = text[: ending.start()].rstrip()
        if text == before:
            break
    return text
