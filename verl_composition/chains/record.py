"""The `chain` column: what a row says about its own Chain, as versioned JSON.

    {"version": 1, "label": "tail", "parts": [
      {"answer": "9", "at": [161, 200], "head": {"symbol": "X", "value": 9, "definition": "{answer}"}},
      {"answer": "196", "site": {"symbol": "Y", "value": 14, "edits": [[18, 21, "14"]]}, "at": [290, 331]}]}

A part's site is linked to the head of the part before it, by their difference.
"""

from functools import lru_cache
from typing import Any, Literal, NamedTuple, get_args

from verl_composition.errors import CompositionError
from verl_composition.formats import Format

Question = Literal["tail", "bound", "concatenated"]
"""What a Chain asks for: the last answer, the sum of all Variables, or the last answer of problems with no Links."""

Edit = tuple[int, int, str]
"""Where a symbol stands in a masked problem, and the text that it replaced."""


class RecordedHead(NamedTuple):
    symbol: str
    value: int
    definition: str


class RecordedSite(NamedTuple):
    symbol: str
    value: int
    edits: tuple[Edit, ...]


class RecordedPart(NamedTuple):
    answer: str
    start: int
    end: int
    """The problem is `message[start:end]` of the user message."""
    site: RecordedSite | None = None
    head: RecordedHead | None = None

    def problem(self, message: str) -> str:
        """The Seed's own text, with what the symbol replaced put back."""
        text = message[self.start : self.end]
        for start, end, original in reversed(self.site.edits if self.site else ()):
            text = text[:start] + original + text[end:]
        return text


class ChainRecord(NamedTuple):
    label: Question
    parts: tuple[RecordedPart, ...]

    @property
    def depth(self) -> int:
        return len(self.parts)

    def dump(self) -> str:
        entries = []
        for answer, start, end, site, head in self.parts:
            entry: dict[str, Any] = {"answer": answer}
            if site:
                entry["site"] = {"symbol": site.symbol, "value": site.value, "edits": site.edits}
            entry["at"] = (start, end)
            if head:
                entry["head"] = {"symbol": head.symbol, "value": head.value, "definition": head.definition}
            entries.append(entry)
        return Format.CHAIN_RECORD.dump({"label": self.label, "parts": entries})


def has_record(extra_info: Any) -> bool:
    """Whether the row is ours, sound or not. Somebody else's file may have a `chain` field of its own."""
    text = extra_info.get("chain") if hasattr(extra_info, "get") else None
    return isinstance(text, str) and '"version"' in text and '"parts"' in text


def record_of(extra_info: Any) -> ChainRecord | None:
    """The record in a row's `extra_info`, or None if the row is not ours."""
    return _load(extra_info["chain"]) if has_record(extra_info) else None


@lru_cache(maxsize=1 << 10)  # every rollout of a group brings the same text
def _load(text: str) -> ChainRecord:
    match Format.CHAIN_RECORD.load(text, "extra_info.chain"):
        case {"label": label, "parts": [_, *_] as parts} if label in _QUESTIONS:
            return ChainRecord(label, tuple(map(_part, parts)))
    raise _damaged()


_QUESTIONS = get_args(Question)


def _part(fields: Any) -> RecordedPart:
    match fields:
        case {"answer": str(answer), "at": [int(start), int(end)]}:
            return RecordedPart(answer, start, end, _site(fields.get("site")), _head(fields.get("head")))
    raise _damaged()


def _site(fields: Any) -> RecordedSite | None:
    match fields:
        case None:
            return None
        case {"symbol": str(symbol), "value": int(value), "edits": list(edits)} if all(map(_is_edit, edits)):
            return RecordedSite(symbol, value, tuple(map(tuple, edits)))
    raise _damaged()


def _is_edit(fields: Any) -> bool:
    return isinstance(fields, list) and list(map(type, fields)) == [int, int, str]


def _head(fields: Any) -> RecordedHead | None:
    match fields:
        case None:
            return None
        case {"symbol": str(symbol), "value": int(value), "definition": str(definition)}:
            return RecordedHead(symbol, value, definition)
    raise _damaged()


def _damaged() -> CompositionError:
    return CompositionError("The record in extra_info.chain is damaged. Make the file again.")
