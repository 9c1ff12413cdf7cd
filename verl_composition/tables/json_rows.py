"""Streams the rows of a JSON array or of JSON lines, whatever the file's extension."""

import json
import re
from collections.abc import Collection, Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import Any, TextIO

from verl_composition.errors import CompositionError
from verl_composition.tables.table import Record, Table, column_key
from verl_composition.tables.text import TextFile

_CHUNK_CHARS = 1 << 20  # how much text is read at a time
# An error this close to the end of the text read so far may only mean that a token was cut in two.
_LONGEST_TOKEN = len("\\ud83d\\ude00")
_BETWEEN_VALUES = re.compile(r"[\s\ufeff\x1a]*")  # a byte-order mark in the middle comes from joining files
# orjson and ijson refuse or round an integer of more than 64 bits, and refuse the NaN that pandas writes.
_DECODER = json.JSONDecoder()


def json_table(file: TextFile, headers: Collection[str]) -> Table:
    """Read the whole file once to find its keys and any errors. Each scan reads it again."""
    known = {column_key(name) for name in headers}

    def scan(columns: Sequence[str]) -> Iterator[Record]:
        for location, cells in _rows(file, known):
            yield Record(location, {column: cells[column] for column in columns if column in cells})

    keys: dict[str, None] = {}
    widths = set()
    for location, cells in _rows(file, known):
        if not isinstance(cells, dict):
            raise CompositionError(
                f"{file.path}, {location} is not a JSON object. "
                f'Write each row as {{"problem": "...", "answer": "..."}}.'
            )
        keys.update(dict.fromkeys(cells))
        widths.add(len(cells))
    if not widths:
        raise CompositionError(f"{file.path} has no rows. Give a file with at least one problem.")
    return Table(str(file.path), list(keys), scan, file.path, ragged=min(widths) < len(keys))


def _rows(file: TextFile, headers: set[str]) -> Iterator[tuple[str, Any]]:
    with file.open() as stream:
        reader, is_first = _JsonReader(file.path, stream), True
        while opening := reader.peek():
            line = f"line {reader.line()}"
            if opening == "[":
                items = reader.items()
                first = list(islice(items, 1))
                if _is_chat(first):
                    yield line, _as_row([*first, *items])
                else:
                    rows = enumerate(map(_as_row, chain(first, items)))
                    yield from ((f"row {n}" if is_first else line, row) for n, row in rows)
            else:
                value = reader.value()
                if is_first and not reader.peek():
                    yield from ((f"row {n}", row) for n, row in enumerate(_rows_in(value, headers)))
                else:
                    yield line, value
            is_first = False


def _is_chat(value: Any) -> bool:
    opening = value[0] if isinstance(value, list) and value else None
    return isinstance(opening, dict) and set(opening) in ({"from", "value"}, {"role", "content"})


def _as_row(value: Any) -> Any:
    """In Open-Reasoner-Zero's layout a row is a list of turns, and the last of them holds the `ground_truth`."""
    if not _is_chat(value) or not isinstance(value[-1], dict):
        return value
    return {"conversations": value[:-1], "ground_truth": value[-1].get("ground_truth")}


class _JsonReader:
    """Parses values from a stream, holding little more than the current one in memory."""

    def __init__(self, path: Path, stream: TextIO) -> None:
        self._path, self._stream = path, stream
        self._text, self._at = "", 0
        self._line, self._line_start, self._counted = 1, 0, 0

    def peek(self) -> str:
        """The first character of what comes next, or "" at the end."""
        while True:
            if gap := _BETWEEN_VALUES.match(self._text, self._at):
                self._at = gap.end()
            if self._at < len(self._text) or not self._read_more():
                return self._text[self._at : self._at + 1]

    def value(self) -> Any:
        while True:
            try:
                value, self._at = _DECODER.raw_decode(self._text, self._at)
                return value
            except json.JSONDecodeError as error:
                may_go_on = error.msg.startswith("Unterminated") or error.pos >= len(self._text) - _LONGEST_TOKEN
                if not (may_go_on and self._read_more()):
                    self._at = error.pos
                    raise self._invalid(error.msg) from error
            except (ValueError, RecursionError) as error:
                raise CompositionError(
                    f"{self._path}, line {self.line()}: the JSON is nested too deeply or holds too long a number. "
                    "Remove that row."
                ) from error

    def items(self) -> Iterator[Any]:
        """Yield the items of the array that comes next."""
        self._at += 1
        while self.peek() != "]":
            yield self.value()
            if self.peek() not in (",", "]"):
                raise self._invalid("Expecting ',' or ']'")
            self._at += self.peek() == ","
        self._at += 1

    def line(self) -> int:
        if breaks := self._text.count("\n", self._counted, self._at):
            self._line, self._line_start = self._line + breaks, self._text.rfind("\n", 0, self._at) + 1
        self._counted = self._at
        return self._line

    def _read_more(self) -> bool:
        """At least double the buffer, so that a long value is not parsed again and again."""
        if more := self._stream.read(max(_CHUNK_CHARS, len(self._text) - self._at)):
            self.line()
            self._text, self._line_start = self._text[self._at :] + more, self._line_start - self._at
            self._at = self._counted = 0
        return bool(more)

    def _invalid(self, cause: str) -> CompositionError:
        remedy = "Write each backslash twice" if "escape" in cause else "Correct that line, or copy the file again"
        return CompositionError(
            f"{self._path}, line {self.line()}, column {self._at - self._line_start + 1}: "
            f"not valid JSON ({cause}). {remedy}."
        )


def _rows_in(document: Any, headers: set[str]) -> list[Any]:
    """The rows of a file that is one object. That may be a row, a wrapper round the rows, or a layout of pandas."""
    if not isinstance(document, dict):
        return [document]
    values = list(document.values())
    named = [value for key, value in document.items() if column_key(key) in headers]
    lists = [value for value in values if isinstance(value, list) and value and isinstance(value[0], dict)]
    # A wrapper may have an `instruction` or a `label` of its own.
    if len(lists) == 1 and (not named or len(headers.intersection(map(column_key, lists[0][0]))) > 1):
        return lists[0]
    if named:
        if all(isinstance(value, dict) for value in values):
            return [{key: column.get(index) for key, column in document.items()} for index in named[0]]
        is_columns = all(isinstance(value, list) and len(value) == len(named[0]) for value in values)
        if is_columns and all(isinstance(cell, str) for cell in named[0]):
            return [dict(zip(document, row, strict=True)) for row in zip(*values, strict=True)]
        return [document]
    columns, data = document.get("columns"), document.get("data")
    if isinstance(columns, list) and isinstance(data, list) and all(isinstance(row, list) for row in data):
        return [dict(zip(map(str, columns), row, strict=False)) for row in data]
    return values if values and all(isinstance(value, dict) for value in values) else [document]
