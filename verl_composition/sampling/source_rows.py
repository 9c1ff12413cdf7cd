"""The rows of several files as one table, and a way to go through each data source's rows in turn."""

import random
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import accumulate
from typing import Any, NamedTuple
from zlib import crc32

from verl_composition.chains.composer import Composer
from verl_composition.chains.render import PromptStyle
from verl_composition.chains.rows import Row, to_row
from verl_composition.chains.types import Chain, Seed
from verl_composition.curriculum.rotation import Rotation


def source_of(seed: Seed, style: PromptStyle, key: str) -> str:
    """The data source of a seed's row. `key` is the column that names it."""
    row = seed.format.row() if seed.format else {"data_source": style.data_source}
    return str(row[key] if key in row else row.get("data_source"))


def chain_row(chain: Chain, style: PromptStyle, prompt_key: str, index: int) -> Row:
    """The chain as a verl row, with its messages under `prompt_key`."""
    swapped = {"prompt": prompt_key, prompt_key: "prompt"}
    return {swapped.get(name, name): cell for name, cell in to_row(chain, style.data_source, index).items()}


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

    `chains` adds that many turns to a source's lap, in which the caller composes a row.
    """

    def __init__(
        self, table: JoinedRows, rng_seed: Sequence[int], shuffle: bool = True, chains: Mapping[str, int] | None = None
    ) -> None:
        self._table, self._indices, self._shuffle = table, table.by_source(), shuffle
        self.rows = Counter({source: len(indices) for source, indices in self._indices.items()}) + Counter(chains)
        self._laps = {
            source: Rotation(range(count), [*rng_seed, crc32(source.encode())] if len(self.rows) > 1 else rng_seed)
            for source, count in self.rows.items()
        }

    def next(self, source: str) -> Row | None:
        """The source's next row, or None if it is a composed row's turn."""
        indices, laps = self._indices.get(source), self._laps[source]
        if not indices:
            return None
        turn = laps.next()
        if not self._shuffle:
            turn = (laps.turn - 1) % len(laps)
        return self._table[indices[turn]] if turn < len(indices) else None

    def state_dict(self) -> dict[str, Any]:
        return {source: laps.turn for source, laps in self._laps.items()}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        for source, laps in self._laps.items():
            laps.turn = int(state.get(source, 0))
