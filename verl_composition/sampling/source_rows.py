"""The rows of several files as one table, and a way to go through each data source's rows in turn."""

import math
import random
from bisect import bisect_right
from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Mapping, Sequence
from hashlib import blake2b
from itertools import accumulate
from typing import Any, NamedTuple
from zlib import crc32

import numpy as np
import orjson
from numpy.typing import NDArray

from verl_composition.chains.composer import Composer
from verl_composition.chains.render import PromptStyle
from verl_composition.chains.rows import Row, to_row
from verl_composition.chains.types import Chain, Seed
from verl_composition.curriculum.rotation import Rotation

ORIGIN_KEY = "composition_origin"
"""In the `extra_info` of a row that is served as it is: its file, and its index there."""
# A resume takes the files for unedited if they have as many rows, and this many of the latest are where they were.
_ROWS_COMPARED = 32


def source_of(seed: Seed, style: PromptStyle, key: str) -> str:
    """The data source of a seed's row. `key` is the column that names it."""
    row = seed.format.row() if seed.format else {"data_source": style.data_source}
    return str(row[key] if key in row else row.get("data_source"))


def chain_row(chain: Chain, style: PromptStyle, prompt_key: str, index: int) -> Row:
    """The chain as a verl row, with its messages under `prompt_key`."""
    swapped = {"prompt": prompt_key, prompt_key: "prompt"}
    return {swapped.get(name, name): cell for name, cell in to_row(chain, style.data_source, index).items()}


def with_extra_info(row: Row, key: str, value: object) -> Row:
    return row | {"extra_info": {**(row.get("extra_info") or {}), key: value}}


class SeedRows(Sequence[Row]):
    """Each Seed as a row of depth 1."""

    def __init__(self, seeds: Sequence[Seed], style: PromptStyle, prompt_key: str) -> None:
        self._seeds, self._composer, self._prompt_key = seeds, Composer(style), prompt_key

    def __len__(self) -> int:
        return len(self._seeds)

    def __getitem__(self, index: int) -> Row:  # type: ignore[override]
        return chain_row(self._composer.plain(self._seeds[index]), self._composer.style, self._prompt_key, index)


class FileRows(NamedTuple):
    name: str
    rows: Sequence[Row]
    sources: Sequence[str]
    """The data source of each row."""
    columns: Sequence[str]
    numbers: NDArray[np.integer[Any]] | None = None
    """The index of each row in the file. None if the rows are not those of a file."""


class JoinedRows(Sequence[Row]):
    """One file after another. Each row keeps its own types, so the files need share no schema."""

    def __init__(self, files: Iterable[FileRows]) -> None:
        self.files = list(files)
        self.name = ", ".join(dict.fromkeys(file.name for file in self.files))
        self.columns = {column for file in self.files for column in file.columns}
        self._starts = [0, *accumulate(len(file.rows) for file in self.files)]

    def __len__(self) -> int:
        return self._starts[-1]

    def __getitem__(self, index: int) -> Row:  # type: ignore[override]
        number = bisect_right(self._starts, index) - 1
        return self.files[number].rows[index - self._starts[number]]

    def with_origin(self, index: int) -> Row:
        """The row, with `ORIGIN_KEY` if it has a file."""
        row, number = self[index], bisect_right(self._starts, index) - 1
        if (numbers := self.files[number].numbers) is None:
            return row
        return with_extra_info(row, ORIGIN_KEY, [self.files[number].name, int(numbers[index - self._starts[number]])])

    def by_source(self) -> dict[str, list[int]]:
        """The indices of each source's rows."""
        indices = defaultdict(list)
        for start, file in zip(self._starts, self.files, strict=False):
            for index, source in enumerate(file.sources, start):
                indices[source].append(index)
        return dict(indices)

    def samples(self, count: int) -> dict[str, list[Row]]:
        """Up to `count` rows of each source."""
        rng = random.Random(0)
        return {
            source: [self[index] for index in rng.sample(indices, min(len(indices), count))]
            for source, indices in self.by_source().items()
        }


class SourceLaps:
    """Goes through each source's rows in laps. A lap is one pass, like an epoch of that source alone.

    `chains` adds that many turns to a source's lap, in which the caller composes a row. After a resume on edited files,
    a new lap begins that leaves out the rows which the interrupted one had served.
    """

    def __init__(
        self,
        table: JoinedRows,
        prompt_key: str,
        rng_seed: Sequence[int],
        shuffle: bool = True,
        chains: Mapping[str, int] | None = None,
    ) -> None:
        self._table, self._prompt_key, self._indices, self._shuffle = table, prompt_key, table.by_source(), shuffle
        self.rows = Counter({source: len(indices) for source, indices in self._indices.items()}) + Counter(chains)
        self._laps = {
            source: Rotation(range(count), [*rng_seed, crc32(source.encode())] if len(self.rows) > 1 else rng_seed)
            for source, count in self.rows.items()
        }
        self.was_edited = False
        """Whether the files have changed at any resume of this run."""
        self._layout = {"rows": dict(self.rows), "seed": list(rng_seed), "shuffle": shuffle}
        self._served: defaultdict[str, list[int]] = defaultdict(list)  # the ids of each source's rows in this lap
        self._to_skip: defaultdict[str, Counter[int]] = defaultdict(Counter)
        self._latest: deque[tuple[int, int]] = deque(maxlen=_ROWS_COMPARED)  # the index and id of the latest rows

    def next(self, source: str) -> Row | None:
        """The source's next row, or None if it is a composed row's turn."""
        indices, laps = self._indices.get(source, ()), self._laps[source]
        while len(indices):
            turn = laps.next()
            if not self._shuffle:
                turn = (laps.turn - 1) % len(laps)
            if turn >= len(indices):
                self._end_turn(source)
                break
            if row := self._serve(source, int(indices[turn])):
                return row
        return None

    def take(self, source: str, index: int) -> Row | None:
        """Spend the source's turn on a row that the caller has chosen."""
        self._laps[source].turn += 1
        return self._serve(source, index)

    def state_dict(self) -> dict[str, Any]:
        served = {
            "layout": self._layout,
            "edited": self.was_edited,
            "latest": list(map(list, self._latest)),
            "ids": {source: ids.copy() for source, ids in self._served.items() if ids},
            "skip": {source: list(ids.elements()) for source, ids in self._to_skip.items() if ids},
        }
        return {"laps": {source: laps.turn for source, laps in self._laps.items()}, "served": served}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        served = state.get("served") or {}  # earlier releases saved only the turns
        latest = [(int(index), int(id_)) for index, id_ in served.get("latest", ())]
        is_same = served.get("layout", self._layout) == self._layout and all(
            index < len(self._table) and self._id(self._table[index]) == id_ for index, id_ in latest
        )
        self.was_edited = served.get("edited", False) or not is_same
        self._latest = deque(latest if is_same else (), _ROWS_COMPARED)
        for source, laps in self._laps.items():
            turn = int(state.get("laps", {}).get(source, 0))
            laps.turn = turn if is_same else math.ceil(turn / len(laps)) * len(laps)
            self._served[source] = list(served.get("ids", {}).get(source, ()))
            self._to_skip[source] = Counter(served.get("skip" if is_same else "ids", {}).get(source, ()))

    def _serve(self, source: str, index: int) -> Row | None:
        row = self._table.with_origin(index)
        id_, to_skip = self._id(row), self._to_skip[source]
        self._latest.append((index, id_))
        if is_repeat := to_skip[id_] > 0:
            to_skip[id_] -= 1
        else:
            self._served[source].append(id_)
        self._end_turn(source)
        return None if is_repeat else row

    def _end_turn(self, source: str) -> None:
        laps = self._laps[source]
        if laps.turn % len(laps) == 0:
            self._served[source], self._to_skip[source] = [], Counter()

    def _id(self, row: Row) -> int:
        """A hash of the prompt and the label. The row's own index is left out, because an edit may renumber it."""
        content = orjson.dumps([row[self._prompt_key], row.get("reward_model")], default=repr)
        return int.from_bytes(blake2b(content, digest_size=7).digest(), "big")
