"""`--where COLUMN=VALUE`: which rows to read."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from verl_composition.errors import CompositionError
from verl_composition.tables.columns import Field
from verl_composition.tables.table import Table

_EXAMPLES = 12  # how many of a column's values are shown if no row matches


class Where:
    """Conditions on one column are alternatives; those on different columns must all hold. Case does not matter."""

    def __init__(self, conditions: Sequence[str]) -> None:
        self._conditions = list(conditions)
        self._wanted: dict[str, set[str]] = defaultdict(set)
        self._unwanted: dict[str, set[str]] = defaultdict(set)
        for condition in conditions:
            match = re.fullmatch(r"([^=!<>]+)(==?|!=)(.*)", condition, re.DOTALL)
            if match is None:
                raise CompositionError(
                    f"--where {condition}: write COLUMN=VALUE or COLUMN!=VALUE, as in subject=physics."
                )
            values = self._unwanted if match[2] == "!=" else self._wanted
            values[match[1].strip()].add(_comparable(match[3]))
        self._seen: dict[str, set[str]] = {name: set() for name in (*self._wanted, *self._unwanted)}

    def fields(self, table: Table) -> dict[str, Field]:
        return {name: Field.require(table, name, "--where") for name in self._seen}

    def admits(self, fields: Mapping[str, Field], cells: Mapping[str, Any]) -> bool:
        admitted = True
        for name, field in fields.items():
            cell = field.get(cells)
            values = {_comparable(item) for item in (cell if isinstance(cell, list) else [cell])}
            if len(self._seen[name]) < _EXAMPLES:
                self._seen[name] |= values
            if (self._wanted[name] and not values & self._wanted[name]) or values & self._unwanted[name]:
                admitted = False
        return admitted

    def nothing_matched(self, sources: str) -> CompositionError:
        seen = "; ".join(
            f"`{name}` has {', '.join(repr(v[:40]) for v in sorted(values))}" for name, values in self._seen.items()
        )
        return CompositionError(
            f"{sources}: no row meets --where {' '.join(self._conditions)}. Use another value: {seen}."
        )


def _comparable(value: Any) -> str:
    text = "" if value is None else str(value).strip().casefold()
    return re.sub(r"^(-?\d+)\.0+$", r"\1", text)
