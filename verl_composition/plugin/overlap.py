"""Finds the validation problems that also stand in the training files, whatever instruction surrounds them."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from itertools import chain
from typing import Any

from omegaconf import DictConfig

from verl_composition.analysis.seeds.instructions import find_instruction
from verl_composition.analysis.seeds.problems import read_problem, turns_of
from verl_composition.analysis.seeds.trimming import without_label
from verl_composition.analysis.spelling import ProblemIndex
from verl_composition.chains.record import record_of
from verl_composition.chains.types import Seed
from verl_composition.mixed_columns import python_rows
from verl_composition.plugin.data_files import DataFile
from verl_composition.plugin.preparing import remembered
from verl_composition.progress import progress
from verl_composition.workers import worker_map

# A worker compares this many rows at a time. A source's instruction is learnt from as many.
_CHUNK = 1000


class ValidationProblems:
    """Rows with media are not compared, since their text is not the whole problem."""

    def __init__(self, files: Iterable[DataFile], data: DictConfig) -> None:
        self._data = data
        texts = [_Problems(file.where(~file.has_media(data)), data) for file in files]
        self._problems = sorted({problem for one in texts for row in range(len(one)) for problem in one.of(row)})
        self._index = ProblemIndex(self._problems)
        self.found: set[int] = set()
        """The problems that the calls so far have met."""
        self.rows = 0
        """The number of training rows in which they stood."""

    def __len__(self) -> int:
        return len(self._index)

    def rows_in(self, file: DataFile) -> list[int]:
        """The rows of the file's `table` that hold a validation problem."""
        file = file.where(~file.has_media(self._data))
        content = file.digest([self._data.prompt_key, self._data.reward_fn_key, "extra_info"])
        found = self._search(content, len(file.used), lambda: _Problems(file, self._data).of)
        self.rows += int(file.copies[file.used[found]].sum())
        return file.used[found].tolist()

    def seeds_in(self, seeds: Sequence[Seed]) -> set[str]:
        """The ids of the seeds that are validation problems."""
        content = "".join(seed.id for seed in seeds).encode()
        found = self._search(content, len(seeds), lambda: lambda row: [seeds[row].problem])
        self.rows += len(found)
        return {seeds[row].id for row in found}

    def _search(self, content: bytes, count: int, reader: Callable[[], Callable[[int], list[str]]]) -> list[int]:
        def compute() -> list[tuple[int, int]]:
            problems_of = reader()

            def compare(start: int) -> list[tuple[int, int]]:
                rows = range(start, min(start + _CHUNK, count))
                return [(row, found) for row in rows for one in problems_of(row) for found in self._index.find(one)]

            starts = range(0, count, _CHUNK)
            with worker_map(compare, len(starts) // 4) as run:
                return list(chain.from_iterable(progress(run(starts), "Comparing with validation, batch", len(starts))))

        pairs = remembered(ascii(self._problems).encode() + content, self._data, compute) if len(self) else []
        self.found.update(found for _, found in pairs)
        return sorted({row for row, _ in pairs})


class _Problems:
    """The problems in the `used` rows of a file: those of a chain, or else the prompt without its instruction."""

    def __init__(self, file: DataFile, data: DictConfig) -> None:
        self._sources = file.sources(data)[file.used]
        self._texts: list[str | list[str]] = [
            _text(row.get(data.prompt_key), row.get("extra_info"))
            for batch in file.batches([data.prompt_key, "extra_info"])
            for row in python_rows(batch)
        ]
        by_source = defaultdict(list)
        for source, text in zip(self._sources, self._texts, strict=True):
            if isinstance(text, str):
                by_source[source].append(text)
        self._instructions = {
            source: find_instruction(texts[:: len(texts) // _CHUNK + 1]) for source, texts in by_source.items()
        }

    def __len__(self) -> int:
        return len(self._texts)

    def of(self, row: int) -> list[str]:
        if isinstance(text := self._texts[row], list):
            return text
        problem = read_problem(text[slice(*self._instructions[self._sources[row]].span(text))])
        return [without_label(problem) if isinstance(problem, str) else text]


def _text(prompt: Any, extra_info: Any) -> str | list[str]:
    asked = [content for role, content in turns_of(prompt) if role == "user" and content]
    if record := record_of(extra_info):
        with suppress(IndexError, TypeError):
            return [part.problem(asked[-1]) for part in record.parts]
    return "\n".join(map(str, asked)) or []
