"""Rows and named columns, whatever they are stored in."""

import ast
import json
import re
import threading
import warnings
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import pyarrow as pa

from verl_composition.errors import CompositionError
from verl_composition.mixed_columns import python_rows

if TYPE_CHECKING:
    from verl_composition.tables.copies import Copies

_MAX_LITERAL_CHARS = 100_000  # a longer cell is not parsed as JSON or Python
GLOBAL_SETTINGS = threading.RLock()
"""Held while a reader changes a setting of the whole process, so that threads put back the right value."""


class Record(NamedTuple):
    location: str
    """Where a person finds the row: "line 7" of a text file, "row 7" of a sheet, "row 0" onwards elsewhere."""
    cells: Mapping[str, Any]
    fault: str = ""
    """If not empty, why the cells may not be under the right headers."""


@dataclass(frozen=True)
class Table:
    name: str
    columns: Sequence[str]
    scan: Callable[[Sequence[str]], Iterable[Record]]
    """Yields every row, faulty ones too, with at least the given columns. Large formats read only those."""
    path: Path | None = None
    decimal_comma: Collection[str] = ()
    """Columns in which `1,5` may be one and a half."""
    ragged: bool = False
    """Rows may lack some of the columns."""
    bulky: Collection[str] = ()
    """Columns of very long texts, as far as that is known without reading them."""
    copies: Callable[[Sequence[str], Collection[str]], "Copies"] | None = None
    """Calls `find_copies` on the given columns, of which the second argument names those that are no ids."""

    def __str__(self) -> str:
        return self.name

    def column(self, *names: str) -> str | None:
        """The first of `names` that is a column, in the table's own spelling."""
        return next(iter(self.columns_among(names)), None)

    def columns_among(self, names: Iterable[str]) -> list[str]:
        """Those of `names` that are columns, in the order of `names`. Case, spaces and hyphens do not matter."""
        found = []
        for name in names:
            alike = [column for column in self.columns if column_key(column) == column_key(name)]
            if any(alike.count(column) > 1 for column in alike):
                raise CompositionError(f"{self.name} has more than one column named `{name}`. Rename or remove one.")
            found += sorted(alike, key=lambda column: column != name)
        return found

    def rows(self, columns: Iterable[str]) -> Iterator[tuple[str, Mapping[str, Any]]]:
        """The location and the cells of each row. A faulty row is an error."""
        for location, cells, fault in self.scan(list(dict.fromkeys(columns))):
            if fault:
                raise CompositionError(f"{self.name}, {location}: {fault}")
            yield location, cells


def arrow_records(batches: Iterator[Any]) -> Iterator[Record]:
    number = 0
    for batch in batches:
        # As a Python float, the 32-bit 0.1 would be 0.10000000149.
        for index, field in enumerate(batch.schema):
            if pa.types.is_float32(field.type):
                batch = batch.set_column(index, field.name, batch.column(index).cast(pa.string()).cast(pa.float64()))
        for cells in python_rows(batch):
            yield Record(f"row {number}", cells)
            number += 1


@lru_cache(maxsize=4096)
def column_key(name: str) -> str:
    return re.sub(r"[\s_\-\ufeff\u200b]+", "", name).casefold()


def listed(columns: Iterable[str], limit: int = 20) -> str:
    """The names of the first `limit` columns, for a message."""
    names = [f"`{name[:40]}`" for name in columns if name]
    return ", ".join(names[:limit]) + (", ..." if names[limit:] else "") or "(none)"


def nested(value: Any) -> Any:
    """Parse a string that holds a list or a mapping as JSON or Python, as in a CSV. Return anything else as it is."""
    if not isinstance(value, str) or len(value) > _MAX_LITERAL_CHARS or not re.match(r"\s*[\[{][\s{]*[\"']", value):
        return value
    for parse in (json.loads, ast.literal_eval):
        try:
            with GLOBAL_SETTINGS, warnings.catch_warnings():
                warnings.simplefilter("ignore")  # LaTeX is full of what Python calls invalid escapes
                parsed = parse(value.strip())
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            continue
        if isinstance(parsed, list | dict):
            return parsed
    return value
