"""Finds the worked steps or the equation that a row may hold, from which variants are made."""

from collections.abc import Collection, Mapping
from itertools import islice
from typing import Any

from verl_composition.tables.columns import WORKED_COLUMNS, Field
from verl_composition.tables.table import Table

# verl's own GSM8K file keeps the worked steps under `extra_info.answer`.
_WORKED = ("answer", *WORKED_COLUMNS, "rationale", "extra_info.answer", "extra_info.solution")
_EQUATION = ("equation", "formula")
_ROWS_SAMPLED = 50


class SolutionColumns:
    """Reads the solutions of one Table. `columns` are those that it needs beyond the ones that are `read_anyway`."""

    def __init__(self, table: Table, read_anyway: Collection[str]) -> None:
        self._equations = Field.find(table, *_EQUATION)
        # A column of solutions may be gigabytes, so it is read for their sake only if its first rows have steps.
        self._worked = [
            one for one in Field.find(table, *_WORKED) if one.column in read_anyway or _has_steps(table, one)
        ]
        self.columns = [one.column for one in (*self._worked, *self._equations) if one.column not in read_anyway]

    def read(self, cells: Mapping[str, Any]) -> str:
        """A solution with steps marked like `<<48/2=24>>`, or else an equation, or else ""."""
        for field in self._worked:
            if isinstance(text := field.get(cells), str) and "<<" in text:
                return text
        return next((text for field in self._equations if isinstance(text := field.get(cells), str)), "")


def _has_steps(table: Table, field: Field) -> bool:
    return any("<<" in str(field.get(cells)) for _, cells in islice(table.rows([field.column]), _ROWS_SAMPLED))
