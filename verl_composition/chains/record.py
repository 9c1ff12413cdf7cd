"""Reads the record that a row keeps of its Chain, as JSON in `extra_info`. docs/formats.md describes the format.

`chains.render` writes version 2. Version 1 has a subset of its keys, so one reader serves both.
"""

from functools import lru_cache
from typing import Any, Literal, NamedTuple, get_args

from verl_composition.errors import CompositionError
from verl_composition.formats import Format

Question = Literal["tail", "bound", "all", "concatenated"]
"""What is asked: the last answer, the sum of all Variables, every answer, or the last of problems with no Links."""

Edit = tuple[int, int, str]
"""Where a symbol stands in a masked problem, and the text that it replaced."""

RECORD_KEYS = ("chain", "composition_chain")
"""The second is used where a user's own `extra_info` has taken the first."""
_QUESTIONS = get_args(Question)


class RecordedHead(NamedTuple):
    symbol: str
    value: int
    definition: str
    words: str = ""
    """The definition as the prompt has it, where the wording has words of its own."""


class RecordedSite(NamedTuple):
    symbol: str
    value: int
    edits: tuple[Edit, ...]
    sources: tuple[int, ...]
    """The indices of the problems whose Variables give the value."""
    kind: str = "offset"


class RecordedChange(NamedTuple):
    """A number that has a fresh value. `edits` turn `RecordedPart.problem` into the original Seed's text."""

    old_value: int
    old_answer: str
    value: int
    edits: tuple[Edit, ...]


class RecordedPart(NamedTuple):
    answer: str
    start: int
    end: int
    """The problem is `message[start:end]` of the last message."""
    sites: tuple[RecordedSite, ...] = ()
    head: RecordedHead | None = None
    change: RecordedChange | None = None
    shown: tuple[str, ...] = ()
    """The ways in which the problem already writes its answer, from `answers.copies.shown_spellings`."""

    def problem(self, message: str) -> str:
        """The problem as it is asked, with what the symbols replaced put back."""
        text = message[self.start : self.end]
        for start, end, original in sorted((edit for site in self.sites for edit in site.edits), reverse=True):
            text = text[:start] + original + text[end:]
        return text


class ChainRecord(NamedTuple):
    label: Question
    parts: tuple[RecordedPart, ...]
    wording: str | dict[str, str] = "en"
    """The name of a built-in wording, or the phrases of a user's file."""
    own_format: tuple[int, int] | None = None
    """Where our text starts and ends in the last message, if the row keeps a user's format or asks for no box."""
    seed_ids: tuple[str, ...] = ()
    """Only in a row that keeps its tail's format, whose `extra_info` may have `seed_ids` of its own."""
    partial_credit: float = 0.0

    @property
    def depth(self) -> int:
        return len(self.parts)

    def needs(self, index: int) -> set[int]:
        """The indices of all the problems that the one at `index` depends on, through any number of Links."""
        direct = {source for site in self.parts[index].sites for source in site.sources}
        return direct.union(*map(self.needs, direct))


def has_record(extra_info: Any) -> bool:
    """Whether this package wrote the row, even if its record is damaged."""
    return _text(extra_info) is not None


def record_of(extra_info: Any) -> ChainRecord | None:
    """The record in a row's `extra_info`, or None if it has none."""
    text = _text(extra_info)
    return None if text is None else _load(text)


def _text(extra_info: Any) -> str | None:
    # Somebody else's file may have a `chain` field of its own.
    for key in RECORD_KEYS if hasattr(extra_info, "get") else ():
        if isinstance(text := extra_info.get(key), str) and '"version"' in text and '"parts"' in text:
            return text
    return None


@lru_cache(maxsize=1 << 10)  # every rollout of a group brings the same text
def _load(text: str) -> ChainRecord:
    match {**ChainRecord._field_defaults, **Format.CHAIN_RECORD.load(text, "extra_info.chain")}:
        case {
            "label": label,
            "parts": [_, *_] as parts,
            "wording": str() | dict() as wording,
            "own_format": None | [int(), int()] as own,
            "seed_ids": [*ids],
            "partial_credit": float() | int() as credit,
        } if label in _QUESTIONS and 0 <= credit <= 1:
            recorded = tuple(_part(part, index) for index, part in enumerate(parts))
            return ChainRecord(label, recorded, wording, own and (own[0], own[1]), tuple(ids), credit)
    raise _damaged()


def _part(fields: Any, index: int) -> RecordedPart:
    match fields:
        case {"answer": str(answer), "at": [int(start), int(end)]} if isinstance(fields.get("sites", []), list):
            sites = [fields["site"]] if "site" in fields else fields.get("sites", [])
            hidden = tuple(_site(one, index) for one in sites)
            head, change = _head(fields.get("head")), _change(fields.get("change"))
            return RecordedPart(answer, start, end, hidden, head, change, tuple(str(fields.get("shown", "")).split()))
    raise _damaged()


def _site(fields: Any, index: int) -> RecordedSite:
    match {"sources": [index - 1], "kind": "offset", **fields} if isinstance(fields, dict) else None:
        case {
            "symbol": str(symbol),
            "value": int(value),
            "edits": [*edits],
            "sources": [*sources],
            "kind": str(kind),
        } if all(map(_is_edit, edits)) and all(type(source) is int and 0 <= source < index for source in sources):
            return RecordedSite(symbol, value, tuple(map(tuple, edits)), tuple(sources), kind)
    raise _damaged()


def _is_edit(fields: Any) -> bool:
    return isinstance(fields, list) and list(map(type, fields)) == [int, int, str]


def _head(fields: Any) -> RecordedHead | None:
    match fields:
        case None:
            return None
        case {"symbol": str(symbol), "value": int(value), "definition": str(definition)}:
            return RecordedHead(symbol, value, definition, str(fields.get("words", "")))
    raise _damaged()


def _change(fields: Any) -> RecordedChange | None:
    match fields:
        case None:
            return None
        case {"old_value": int(old), "old_answer": str(answer), "value": int(value), "edits": [_, *_] as edits} if all(
            map(_is_edit, edits)
        ):
            return RecordedChange(old, answer, value, tuple(map(tuple, edits)))
    raise _damaged()


def _damaged() -> CompositionError:
    return CompositionError("The record in extra_info.chain is damaged. Make the file again.")
