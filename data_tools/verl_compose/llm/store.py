"""Replies on disk, so that no request is paid for twice.

A store is a folder of JSON-lines files. Each process appends to a file of its own and none is ever rewritten, so it
needs no lock (clusters keep such folders on NFS or Lustre), and a kill can damage only the last line of a file.
"""

import time
import uuid
import weakref
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import BinaryIO

import orjson

from verl_compose.llm.request import Reply
from verl_composition.errors import CompositionError
from verl_composition.files import StrPath
from verl_composition.formats import Format

_FIELDS = {"text": str, "reasoning": str, "finish_reason": str, "tokens": int, "prompt_tokens": int}


class ReplyStore:
    """Maps keys to replies. The folder appears with the first reply."""

    def __init__(self, folder: StrPath) -> None:
        self.folder = Path(folder).expanduser()
        self._own = self.folder / f"replies-{time.time_ns()}-{uuid.uuid4().hex[:8]}.jsonl"
        nearest = next(path for path in (self.folder, *self.folder.absolute().parents) if path.exists())
        if not nearest.is_dir():
            raise CompositionError(f"Cannot keep replies in {self.folder}: {nearest} is a file. Choose a folder.")

    def __contains__(self, key: str) -> bool:
        return key in self._index

    def get(self, key: str) -> Reply | None:
        if key not in self._index:
            return None
        path, offset = self._index[key]
        with path.open("rb") as file:
            file.seek(offset)
            record = orjson.loads(file.readline())
        return Reply(**{name: record[name] for name in _FIELDS}, began_thinking=bool(record.get("began_thinking")))

    def put(self, key: str, reply: Reply) -> None:
        index = self._index
        fields = {name: getattr(reply, name) for name in (*_FIELDS, "began_thinking")}
        line = Format.REPLY_STORE.dump({"key": key, **fields}).encode()
        try:
            offset = self._file.tell()
            self._file.write(line + b"\n")
            self._file.flush()
        except OSError as error:
            raise CompositionError(
                f"Cannot keep replies in {self.folder}: {error.strerror}. Make room, or choose another folder."
            ) from error
        index[key] = (self._own, offset)

    def refresh(self) -> None:
        """Pick up the replies that other processes have stored since the folder was read."""
        vars(self).pop("_index", None)

    @cached_property
    def _file(self) -> BinaryIO:
        self.folder.mkdir(parents=True, exist_ok=True)
        file = self._own.open("xb")
        weakref.finalize(self, _close, file)
        return file

    @cached_property
    def _index(self) -> dict[str, tuple[Path, int]]:
        """The file and offset of each reply. Long generations add up to gigabytes, so their text stays on disk."""
        index: dict[str, tuple[Path, int]] = {}
        for path in sorted(self.folder.glob("replies-*.jsonl")):
            for key, offset in _records(path):
                index.setdefault(key, (path, offset))
        return index


def _close(file: BinaryIO) -> None:
    with suppress(OSError):  # a full disk, which `put` has reported
        file.close()


def _records(path: Path) -> Iterator[tuple[str, int]]:
    """The key and offset of each intact record. A damaged one is skipped, so its request is sent again."""
    end = 0
    with path.open("rb") as file:
        for line in file:
            offset, end = end, end + len(line)
            try:
                record = orjson.loads(line)
            except orjson.JSONDecodeError:
                continue
            if not isinstance(record, dict) or not isinstance(record.get("version"), int):
                continue
            Format.REPLY_STORE.require_readable(record["version"], str(path))
            if all(isinstance(record.get(name), kind) for name, kind in {"key": str, **_FIELDS}.items()):
                yield record["key"], offset
