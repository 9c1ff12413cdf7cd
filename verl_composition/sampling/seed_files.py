"""A run's seeds in its folder, so that the folder needs neither the user's files nor the cache.

`bank.parquet` is the bank. `seeds.jsonl` says where each seed came from, and has the text of those that were served,
because finished files have no bank. A later line adds to an earlier one with the same id.
"""

import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import orjson

from verl_composition.analysis.bank import Bank
from verl_composition.chains.record import record_of
from verl_composition.chains.text import seed_id
from verl_composition.files import atomic_path
from verl_composition.sampling.filter import FilteredGroup
from verl_composition.sampling.group_log import logged_row
from verl_composition.sampling.run_folder import RunFolder, without_logins
from verl_composition.sampling.source_rows import ORIGIN_KEY

Entry = dict[str, Any]
"""Some of `file`, `row`, `problem` and `answer`."""


class SeedFiles:
    """`origins` has the file and row of the seeds of `banks`, by their id."""

    def __init__(self, banks: Sequence[Path], origins: Mapping[str, tuple[str, int]]) -> None:
        self._banks, self._origins = banks, origins
        self._noted: set[str] = set()

    def begin(self, folder: RunFolder) -> None:
        if len(self._banks) > 1:
            Bank.read(*self._banks).write(folder.bank_file)
        elif self._banks:
            with atomic_path(folder.bank_file) as temporary:
                shutil.copyfile(self._banks[0], temporary)
        entries = read_entries(folder)
        for id_, origin in self._origins.items():
            entries.setdefault(id_, {}).update(_place(origin))
        with atomic_path(folder.seeds_file) as temporary:
            temporary.write_bytes(_lines(entries.items()))

    def add(self, folder: RunFolder, groups: Iterable[FilteredGroup]) -> None:
        """Note the seeds that this launch serves for the first time."""
        new = {id_: entry for group in groups for id_, entry in _entries(group) if id_ not in self._noted}
        with folder.seeds_file.open("ab") as file:
            file.write(_lines(new.items()))
        self._noted.update(new)


def read_entries(folder: RunFolder) -> dict[str, Entry]:
    entries: dict[str, Entry] = {}
    for line in folder.seeds_file.read_bytes().splitlines() if folder.seeds_file.is_file() else ():
        with suppress(orjson.JSONDecodeError, AttributeError, KeyError, TypeError):  # a kill may leave half a line
            entry = orjson.loads(line)
            entries.setdefault(entry.pop("id"), {}).update(entry)
    return entries


def seed_ids(logged: Mapping[str, Any]) -> list[str]:
    """The seeds of a row of the group log. A row that we did not write counts as one seed."""
    if logged.get("seed_ids"):
        return logged["seed_ids"]
    return [seed_id(f"{logged['prompt']}\n{logged['label']}")] if logged.get("prompt") else []


def _entries(group: FilteredGroup) -> Iterator[tuple[str, Entry]]:
    logged, record = logged_row(group), record_of(group.extra_info)
    origin = _place(group.extra_info.get(ORIGIN_KEY))
    if not (record and logged.get("prompt") and logged["seed_ids"]):
        yield from ((id_, origin) for id_ in seed_ids(logged))  # the group log has the text
        return
    for id_, part in zip(logged["seed_ids"], record.parts, strict=False):
        problem = part.problem(logged["prompt"])
        # With fresh numbers, the row has another problem than the seed's. Without a bank, that is all that we know.
        if origin or seed_id(problem) == id_:
            yield id_, {**origin, "problem": problem, "answer": part.answer}


def _place(origin: Sequence[Any] | None) -> Entry:
    return {"file": without_logins(origin[0]), "row": origin[1]} if origin else {}


def _lines(entries: Iterable[tuple[str, Entry]]) -> bytes:
    return b"".join(orjson.dumps({"id": id_, **entry}) + b"\n" for id_, entry in entries)
