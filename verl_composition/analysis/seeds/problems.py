"""Extracts the bare problem from a cell, without the stock instructions that would be repeated inside a chain."""

import re
import unicodedata
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from verl_composition.analysis.seeds.drops import Drop
from verl_composition.tables.table import nested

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
# A prompt for a base model ends with the first words of the reply.
_ASSISTANT = re.compile(r"(?:(?<=\n)|(?<=[.?!$}] ))(?:(?:#+ )?(?:Assistant|ASSISTANT)|#+ Response):[^\d?]*\Z")
_ENDING_CHARS = 250  # a closing instruction is looked for in this many of the last characters
_ENDING_HINT = re.compile(r"(?i)box|step|####|answer:|to the problem|following")
# In JSON with single backslashes, \frac, \begin, \times and \right turn into control characters.
_BROKEN = re.compile(
    r"[\x07\x08\x0b\x0c\t\r\ud800-\udfff](?:(?<=[\x07\x08\x0b\x0c])[a-z]|(?<=\t)(?:imes|heta|ext\{|frac|riangle)"
    r"|(?<=\r)(?:ight|ho\b)|(?<=[\ud800-\udfff]))"
)
_DEBRIS = re.compile(r"[\x00\ufeff]|\x1b\[[\d;]*m")
# An empty cell, or the label of a sheet's last row.
_NOT_A_PROBLEM = re.compile(r"(?:(?:grand |sub)?totals?|sum|average|count|nan|null|n/a)?\W{0,3}", re.IGNORECASE)


def read_problem(value: Any) -> str | Drop:
    """The text of a plain cell, or of a chat's one user turn."""
    message = user_message(value)
    if isinstance(message, Drop):
        return message
    text = without_instructions(cleaned(message))
    return Drop.NO_PROBLEM if is_blank(text) else text


def turns_of(value: Any) -> list[tuple[str, Any]]:
    """The role and content of each message, in OpenAI's layout or ShareGPT's. A plain cell is one user turn."""
    chat = nested(value)
    if not (isinstance(chat, list) and chat and all(isinstance(turn, Mapping) for turn in chat)):
        return [("user", value)]
    turns = []
    for turn in chat:
        role, content = str(turn.get("role") or turn.get("from") or "user").lower(), turn.get("content")
        turns.append(("user" if role == "human" else role, turn.get("value") if content is None else content))
    return turns


def user_message(value: Any) -> str | Drop:
    """Return the only user turn unchanged, or the reason why there is none."""
    asked = [content for role, content in turns_of(value) if role == "user"]
    if len(asked) > 1:
        return Drop.CONVERSATION
    message = asked[0] if asked else None
    if message is not value and isinstance(message, list):
        if not all(isinstance(part, Mapping) and isinstance(part.get("text"), str) for part in message):
            return Drop.NEEDS_IMAGE
        message = "\n".join(part["text"] for part in message)
    if not isinstance(message, str):
        return Drop.NO_PROBLEM
    return Drop.BROKEN_TEXT if is_broken(message) else message


def cleaned(message: str) -> str:
    text = _DEBRIS.sub("", unicodedata.normalize("NFC", message)).replace("\xa0", " ")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def is_blank(text: str) -> bool:
    return _NOT_A_PROBLEM.fullmatch(text) is not None


def is_broken(text: str) -> bool:
    return _BROKEN.search(text) is not None


def without_instructions(text: str) -> str:
    start, end = problem_span(text)
    return text[start:end]


@lru_cache(maxsize=2)  # a row's problem and its format are read in turn
def problem_span(message: str) -> tuple[int, int]:
    """Return the start and end of the problem, between any stock instructions."""
    text = message.lstrip()
    start, text = len(message) - len(text), text.rstrip()
    for _ in range(4):  # a file that was converted twice has its instruction twice
        before = text
        if opening := _OPENING.match(text):
            text = text[opening.end() :].lstrip()
            start += len(before) - len(text)
        if ":" in text[-_ENDING_CHARS:] and (turn := _ASSISTANT.search(text, max(0, len(text) - _ENDING_CHARS))):
            text = text[: turn.start()].rstrip()
        if _ENDING_HINT.search(text[-30:]) and (ending := _ENDING.search(text, max(0, len(text) - _ENDING_CHARS))):
            text = text[: ending.start()].rstrip()
        if text == before:
            break
    return start, start + len(text)
