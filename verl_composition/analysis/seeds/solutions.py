"""Finds the worked steps or the equation that a row may hold, from which variants are made."""

from collections.abc import Mapping
from typing import Any

from verl_composition.tables.columns import WORKED_COLUMNS, Field
from verl_composition.tables.table import Table

# verl's own GSM8K file keeps the worked steps under `extra_info.answer`.
_WORKED = ("answer", *WORKED_COLUMNS, "rationale", "extra_info.answer", "extra_info.solution")
_EQUATION = ("equation", "formula")


class SolutionColumns:
    """Reads the solutions of one Table. `columns` are the ones that it needs."""

    def __init__(self, table: Table) -> None:
        self._worked, self._equations = Field.find(table, *_WORKED), Field.find(table, *_EQUATION)
        self.columns = [field.column for field in (*self._worked, *self._equations)]

    def read(self, cells: Mapping[str, Any]) -> str:
        """A solution with steps marked like `<<48/2=24>>`, or else an equation, or else ""."""
        for field in self._worked:
            if isinstance(text := field.get(cells), str) and "<<" in text:
                return text
        return next((text for field in self._equations if isinstance(text := field.get(cells), str)), "")
