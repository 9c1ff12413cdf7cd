"""Replies on disk, so that interrupted work can resume and finished work can be graded again.

A store is a folder of JSON-lines files. Each process appends to a file of its own and none is ever rewritten, so it
needs no lock (clusters keep such folders on NFS or Lustre), and a kill can damage only the last line of a file.

A reply's key names the model but not its weights. So a command that has measured a model marks its replies as finished,
and a later measurement sets them aside. No reply is ever deleted.
"""

import time
import uuid
import weakref
from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import orjson

from verl_compose.llm.request import Reply
from verl_composition.errors import CompositionError
from verl_composition.files import StrPath, atomic_path
from verl_composition.formats import Format

_FIELDS = {"text": str, "reasoning": str, "finish_reason": str, "tokens": int, "prompt_tokens": int}


class _Entry(NamedTuple):
    """Where a reply stands. Long generations add up to gigabytes, so their text stays on disk."""

    path: Path
    offset: int
    weights: str
    """Where the server said that it had loaded the model from, or "" if it did not say."""

    def may_be_of(self, weights: str) -> bool:
        return not weights or self.weights in ("", weights)


class _Index(NamedTuple):
    finished: dict[str, _Entry]
    unfinished: dict[str, _Entry]

    def mark(self, record: dict[str, Any]) -> None:
        """Apply the record that ends a measurement."""
        for key in record.get("replaced", ()):
            self.finished.pop(key, None)
            if key in self.unfinished and not self.unfinished[key].may_be_of(record["weights"]):
                del self.unfinished[key]
        for key in record.get("finished", ()):
            if key in self.unfinished:
                self.finished[key] = self.unfinished.pop(key)


class ReplyStore:
    """Maps keys to replies. The folder appears with the first reply."""

    def __init__(self, folder: StrPath) -> None:
        self.folder = Path(folder).expanduser()
        self._own = self._new_file()
        self._renewed: set[str] = set()
        self._weights = ""
        nearest = next(path for path in (self.folder, *self.folder.absolute().parents) if path.exists())
        if not nearest.is_dir():
            raise CompositionError(f"Cannot keep replies in {self.folder}: {nearest} is a file. Choose a folder.")

    def __contains__(self, key: str) -> bool:
        return self._entry(key) is not None

    def get(self, key: str) -> Reply | None:
        if not (entry := self._entry(key)):
            return None
        with entry.path.open("rb") as file:
            file.seek(entry.offset)
            record = orjson.loads(file.readline())
        return Reply(**{name: record[name] for name in _FIELDS}, began_thinking=bool(record.get("began_thinking")))

    def put(self, key: str, reply: Reply, weights: str = "") -> None:
        index = self._index
        fields = {name: getattr(reply, name) for name in (*_FIELDS, "began_thinking")}
        line = Format.REPLY_STORE.dump({"key": key, **fields, "weights": weights}).encode()
        try:
            offset = self._file.tell()
            self._file.write(line + b"\n")
            self._file.flush()
        except OSError as error:
            raise CompositionError(
                f"Cannot keep replies in {self.folder}: {error.strerror}. Make room, or choose another folder."
            ) from error
        index.unfinished[key] = _Entry(self._own, offset, weights)

    def renew(self, keys: Collection[str], weights: str = "") -> None:
        """From now on, give for these keys only unfinished replies, and none that came from other `weights`."""
        self._renewed.update(keys)
        self._weights = weights

    def end_measurement(self, keys: Collection[str], is_finished: bool) -> None:
        """Record that the replies in use under these keys are the latest measurement, even if it has gaps.

        Those that `renew` hid then stay hidden from later commands too. A measurement that is not finished can resume.
        """
        index = self._index
        in_use = {key for key in keys if (entry := self._entry(key)) and entry is index.unfinished.get(key)}
        done = in_use if is_finished else set()
        stale = index.finished.keys() | (index.unfinished.keys() - in_use)
        replaced = self._renewed.intersection(keys, stale) - done
        if done or replaced:
            record = {"finished": sorted(done), "replaced": sorted(replaced), "weights": self._weights}
            with atomic_path(self._new_file()) as temporary:
                temporary.write_text(Format.REPLY_STORE.dump(record) + "\n", encoding="utf-8")
            index.mark(record)
        self._renewed -= done

    def refresh(self) -> None:
        """Pick up the replies that other processes have stored since the folder was read."""
        vars(self).pop("_index", None)

    def _entry(self, key: str) -> _Entry | None:
        unfinished = self._index.unfinished.get(key)
        if key not in self._renewed:
            return self._index.finished.get(key, unfinished)
        return unfinished if unfinished and unfinished.may_be_of(self._weights) else None

    def _new_file(self) -> Path:
        """Names sort by time, and the files are read in that order."""
        return self.folder / f"replies-{time.time_ns()}-{uuid.uuid4().hex[:8]}.jsonl"

    @cached_property
    def _file(self) -> BinaryIO:
        self.folder.mkdir(parents=True, exist_ok=True)
        file = self._own.open("xb")
        weakref.finalize(self, _close, file)
        return file

    @cached_property
    def _index(self) -> _Index:
        index = _Index({}, {})
        for path in sorted(self.folder.glob("replies-*.jsonl")):
            for record, offset in _records(path):
                index.mark(record)
                if all(isinstance(record.get(name), kind) for name, kind in {"key": str, **_FIELDS}.items()):
                    entry = _Entry(path, offset, record.get("weights", ""))
                    if record["version"] == 1:  # It does not say whether its command finished, so assume that it did.
                        index.finished.setdefault(record["key"], entry)
                    else:
                        index.unfinished[record["key"]] = entry
        return index


def _close(file: BinaryIO) -> None:
    with suppress(OSError):  # a full disk, which `put` has reported
        file.close()


def _records(path: Path) -> Iterator[tuple[dict[str, Any], int]]:
    """Each intact record and its offset. A damaged one is skipped, so its request is sent again."""
    end = 0
    with path.open("rb") as file:
        for line in file:
            offset, end = end, end + len(line)
            try:
                record = orjson.loads(line)
            except orjson.JSONDecodeError:
                continue
            if isinstance(record, dict) and isinstance(record.get("version"), int):
                Format.REPLY_STORE.require_readable(record["version"], str(path))
                yield record, offset
