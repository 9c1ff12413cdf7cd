"""Verifies one of our rows by reading its prompt as a solver would.

Nothing here comes from the code that renders prompts, so a fault there cannot hide itself here.
"""

import re
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from verl_compose.check.literals import literal_value
from verl_compose.rules import find_heads
from verl_composition.banks.bank import Bank
from verl_composition.chains.record import ChainRecord, Edit, RecordedHead, RecordedPart
from verl_composition.chains.text import seed_id

_SYMBOL = r"\$?([A-Z](?:_\{\d+\})?)\$?"
_OPENING = re.compile(r"Solve these (\d+) problems in order\. Each has its own notation(?:, except for ([^\n]+))?\.")
_HEADING = re.compile(r"\n\nProblem (\d+)\. ")
_RELATION = re.compile(rf"Here {_SYMBOL} is (?:([1-9]\d*) (more|less) than|equal to) {_SYMBOL}\.\n")
_DEFINITION = re.compile(rf"\nLet {_SYMBOL} be ([^\n]+)\.(?=\n\n)")
_TAIL_QUESTION = re.compile(r"\n\nThe final answer is the answer to Problem (\d+)\.(?=\n\n|\Z)")
_BOUND_QUESTION = re.compile(r"\n\nFinal question: what is ([^\n?]+)\?(?=\n\n|\Z)")
_MARKUP = re.compile(r"\\(?:begin|end)\s*\{[^{}]*\}|\\[A-Za-z]+|(?<=[A-Za-z])['’][a-z]+")


class Unsound(Exception):
    """What is wrong with a row."""


@dataclass
class _Reading:
    """One problem of a prompt, as read."""

    problem: str
    head_symbol: str = ""
    head_value: int = 0
    site_symbol: str = ""


class _Cursor:
    """Walks the user message, so that no word between the problems goes unread."""

    def __init__(self, text: str) -> None:
        self.text, self.position = text, 0

    def expect(self, pattern: re.Pattern[str], what: str) -> re.Match[str]:
        match = pattern.match(self.text, self.position)
        if not match:
            raise Unsound(f"{what} is missing or garbled at {self.text[self.position : self.position + 50]!r}")
        self.position = match.end()
        return match

    def take(self, start: int, end: int, number: int) -> str:
        _require(start == self.position, f"problem {number} does not start where the row says: the prompt was changed")
        self.position = end
        return self.text[start:end]


def verify_row(row: dict[str, Any], record: ChainRecord, bank: Bank | None) -> int:
    """Raise Unsound if anything is wrong. Return how many head values could be neither derived nor looked up."""
    try:
        return _verify(row, record, bank)
    except (KeyError, IndexError, TypeError, ValueError, AttributeError) as error:
        raise Unsound(f"the row or its `chain` record is damaged ({error!r})") from error


def _verify(row: dict[str, Any], record: ChainRecord, bank: Bank | None) -> int:
    ids, parts, label = row["extra_info"]["seed_ids"], record.parts, record.label
    _require(row["extra_info"]["depth"] == len(ids) == len(parts) > 0, "depth, seed_ids and chain disagree")
    _require(len(set(ids)) == len(ids), "a seed occurs twice")
    _require(row["prompt"][-1]["role"] == "user", "the last message is not the user's")
    cursor, composed = _Cursor(row["prompt"][-1]["content"]), len(parts) > 1
    opening = cursor.expect(_OPENING, "the opening") if composed else None

    readings: list[_Reading] = []
    unverified = 0
    for number, (id_, part) in enumerate(zip(ids, parts, strict=True), 1):
        last = number == len(parts)
        if composed:
            _require(int(cursor.expect(_HEADING, f"heading {number}")[1]) == number, "the problems are misnumbered")
        if number > 1 and label != "concatenated" and not (last and label == "bound"):
            _require(bool(part.sites), f"problem {number} is not linked to the one before it")
        reading = _read_problem(cursor, part, number, readings[-1] if readings else None)
        _require(_id_of(reading.problem) == id_, f"problem {number}, with its value put back, is not seed {id_}")
        if bank is not None:
            _require(id_ in bank, f"seed {id_} is not in the bank")
            _require(bank[id_].answer == part.answer, f"the answer to problem {number} is not the bank's")
        if part.head:
            _read_definition(cursor, part.head, number, reading)
            unverified += not _head_follows(part.head, part.answer, reading.problem, bank, id_)
        readings.append(reading)

    _verify_label(cursor, row["reward_model"]["ground_truth"], record, readings)
    if opening:
        _verify_symbols(opening, readings)
    return unverified


def _read_problem(cursor: _Cursor, part: RecordedPart, number: int, earlier: _Reading | None) -> _Reading:
    site = next(iter(part.sites), None)
    if site is None:
        return _Reading(cursor.take(part.start, part.end, number))
    symbol, amount, direction, source = cursor.expect(_RELATION, f"the relation of problem {number}").groups()
    if earlier is None or source != earlier.head_symbol or symbol != site.symbol:
        raise Unsound(f"the relation of problem {number} names the wrong symbols")
    value = earlier.head_value + int(amount or 0) * (-1 if direction == "less" else 1)
    _require(value == site.value, f"the relation gives {symbol} = {value}, but {site.value} was masked")
    return _Reading(_restore(cursor.take(part.start, part.end, number), site.edits, symbol, value), site_symbol=symbol)


@lru_cache(maxsize=1 << 14)
def _restore(masked: str, edits: tuple[Edit, ...], symbol: str, value: int) -> str:
    """The problem with the replaced text put back, each piece of which must have stood for `value`."""
    _require(bool(edits), f"{symbol} does not occur in its problem")
    restored, copied = "", 0
    for start, end, original in edits:
        shown = masked[start:end]
        found = re.findall(rf"(?<![A-Za-z]){re.escape(symbol)}(?![A-Za-z])", shown)
        _require(start >= copied and len(found) == 1, f"{symbol} is not where the row says, but {shown!r}")
        _require(not re.search(r"\d", shown.replace(symbol, "")), f"{shown!r} still shows digits")
        _require(literal_value(original) == value, f"{symbol} = {value}, but it replaced {original!r}")
        _require(shown.count("{") - shown.count("}") == original.count("{") - original.count("}"), "unbalanced braces")
        before, after = masked[max(start - 1, 0) : start] + shown[0], shown[-1] + masked[end : end + 1]
        glued = re.fullmatch(r"[A-Za-z0-9]{2}", before) or re.fullmatch(r"[A-Za-z0-9]{2}", after)
        _require(not glued, f"{symbol} runs into its neighbour in {masked[max(start - 10, 0) : end + 10]!r}")
        restored += masked[copied:start] + original
        copied = end
    return restored + masked[copied:]


def _read_definition(cursor: _Cursor, head: RecordedHead, number: int, reading: _Reading) -> None:
    symbol, words = cursor.expect(_DEFINITION, f"the definition after problem {number}").groups()
    intended = head.definition.replace("{answer}", f"the answer to Problem {number}")
    _require((symbol, words) == (head.symbol, intended), f"the definition after problem {number} was changed")
    reading.head_symbol, reading.head_value = symbol, head.value


def _head_follows(head: RecordedHead, answer: str, problem: str, bank: Bank | None, id_: str) -> bool:
    """Whether the head's value could be confirmed. A model's definitions can only be looked up in the bank."""
    definition, value = head.definition, head.value
    if definition == "{answer}" and re.fullmatch(r"-?\d+", answer):
        expected = int(answer)
    else:
        known = {head.definition: head.value for head in bank[id_].heads} if bank is not None else {}
        known |= _derived_heads(problem, answer)
        if definition not in known:
            _require(bank is None, f"the bank has no head {definition!r} for seed {id_}")
            return False
        expected = known[definition]
    _require(value == expected, f"the answer {answer!r} gives {expected} by its definition, not {value}")
    return True


@lru_cache(maxsize=1 << 16)
def _derived_heads(problem: str, answer: str) -> dict[str, int]:
    return {head.definition: head.value for head in find_heads(problem, answer)}


def _verify_label(cursor: _Cursor, label: str, record: ChainRecord, readings: list[_Reading]) -> None:
    expected = record.parts[-1].answer
    if record.label == "bound":
        values = {reading.head_symbol: reading.head_value for reading in readings}
        terms = cursor.expect(_BOUND_QUESTION, "the final question")[1].strip("$").split(" + ")
        _require(terms == list(values), "the final question does not add up one value from each problem")
        expected = str(sum(values[term] for term in terms))
    elif len(readings) > 1:
        asked = int(cursor.expect(_TAIL_QUESTION, "the final question")[1])
        _require(asked == len(readings), f"the prompt asks for the answer to problem {asked}, not the last")
    else:
        _require(cursor.text[cursor.position :][:2] in ("", "\n\n"), "text was added to the problem")
    _require(label == expected and bool(label.strip()), f"the label is {label!r}, but {expected!r} follows")


def _verify_symbols(opening: re.Match[str], readings: list[_Reading]) -> None:
    symbols = [symbol for reading in readings for symbol in (reading.site_symbol, reading.head_symbol) if symbol]
    _require(len(set(symbols)) == len(symbols), "one symbol has two meanings")
    announced = re.split(", | and ", opening[2].replace("$", "")) if opening[2] else []
    _require(int(opening[1]) == len(readings) and announced == symbols, "the opening does not match the problems")
    for number, reading in enumerate(readings, 1):
        names = _names(reading.problem)
        for symbol in symbols:
            _require(symbol[0] not in names, f"the symbol {symbol} already occurs in problem {number}")


@lru_cache(maxsize=1 << 16)
def _names(problem: str) -> frozenset[str]:
    """Letters that stand alone, in either case, or in a run of capitals such as the name of a triangle."""
    words = re.findall("[A-Za-z]+", _MARKUP.sub(" ", problem))
    return frozenset("".join(word.upper() for word in words if len(word) == 1 or word.isupper()))


_id_of = lru_cache(maxsize=1 << 16)(seed_id)


def _require(condition: bool, fault: str) -> None:
    if not condition:
        raise Unsound(fault)
