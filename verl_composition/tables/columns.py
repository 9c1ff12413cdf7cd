"""Finds the columns that hold the problem and the answer, and the rows that `--where COLUMN=VALUE` selects."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

from verl_composition.errors import CompositionError
from verl_composition.tables.table import Table, column_key, listed, nested

PROBLEM_COLUMNS = (
    *("problem", "question", "prompt", "messages", "problem_statement", "query"),
    *("problem_text", "question_text", "problem_description", "word_problem", "exercise", "conversations"),
    *("input", "inputs", "input_text", "instruction", "问题", "题目"),
)
WORKED_COLUMNS = ("solution", "output", "response", "completion")
"""Columns that usually hold a worked solution, which counts only if it marks its result."""
# In order of trust: where MegaScience has `reference_answer`, its `answer` is the worked text.
ANSWER_COLUMNS = (
    *("reference_answer", "reward_model.ground_truth", "final_answer", "short_answer", "expected_answer"),
    *("answer", "answers", "ground_truth", "gold_answer", "ground_truth_answer", "gt_answer", "correct_answer"),
    *("answer_number", "answer_value", "answer_latex", "answer_text", "ans", "gt", "答案"),
    *("solution", "target", "targets", "target_text", "gold", "label", "output"),
)
# These mean other things too, so they never stand in for a better column that one row lacks.
_VAGUE = ("input", "inputs", "instruction", "target", "targets", "gold", "label", "output")
_ROWS_SAMPLED = 20  # how many rows are read to tell whether a column is empty
_SENTENCE = re.compile(r"(?:\S+\s+){5}|.{8}[?？。]")
_EXAMPLES = 12  # how many of a column's values are shown if no row matches


@dataclass(frozen=True)
class Field:
    """A column, or something inside one, such as `reward_model.ground_truth`."""

    column: str
    inner: tuple[str, ...] = ()

    @classmethod
    def find(cls, table: Table, *names: str) -> list["Field"]:
        fields = []
        for name in names:
            outer, *inner = name.split(".")
            fields += [cls(column) for column in table.columns_among([name])]
            if inner:
                fields += [cls(column, tuple(inner)) for column in table.columns_among([outer])]
        return fields

    @classmethod
    def require(cls, table: Table, name: str, flag: str) -> "Field":
        if found := cls.find(table, name):
            return found[0]
        raise CompositionError(
            f"{table.name} has no column `{name}` for {flag}.{_missing_header(table)} "
            f"Choose one of: {listed(table.columns)}."
        )

    def get(self, cells: Mapping[str, Any]) -> Any:
        value = cells.get(self.column)
        for key in self.inner:
            value = nested(value)
            value = value.get(key) if isinstance(value, Mapping) else None
        return value


def find_fields(
    table: Table, what: str, chosen: str | None, usual: Sequence[str], *, insist: bool = True
) -> list[Field]:
    """Where `table` may hold the `what`, best first: the `chosen` column, or else the `usual` ones.

    If `insist` is false, a table that lacks the `chosen` column falls back on the usual ones.
    """
    if chosen is not None and (insist or Field.find(table, chosen)):
        return [Field.require(table, chosen, f"--{what}-column")]
    if not (fields := Field.find(table, *usual)):
        raise CompositionError(
            f"{table.name}: cannot tell which column holds the {what}.{_missing_header(table)} "
            f"Name it `{what}`, or give --{what}-column with one of: {listed(table.columns)}."
        )
    if len(fields) > 1 and column_key(fields[0].column) == "input" and _is_blank(table, fields[0]):
        del fields[0]  # Alpaca's layout, in which the `instruction` is then the problem
    # Only the rows of a JSON file can differ in their keys; elsewhere the other columns need not be read.
    return fields[:1] + [field for field in fields[1:] if table.ragged and column_key(field.column) not in _VAGUE]


def present(fields: Sequence[Field], cells: Mapping[str, Any]) -> Field:
    """The first of `fields` that this row has."""
    return next((field for field in fields if field.column in cells), fields[0])


def _is_blank(table: Table, field: Field) -> bool:
    """Whether the field is empty in most of the first rows."""
    cells = [field.get(record.cells) for record in islice(table.scan([field.column]), _ROWS_SAMPLED)]
    return sum(cell in (None, "") for cell in cells) > len(cells) / 2


def _missing_header(table: Table) -> str:
    """A sentence for a message, if the columns' names look like a problem or an answer."""
    looks_like_data = any(_SENTENCE.match(name) or re.fullmatch(r"-?[\d.,/]+", name) for name in table.columns)
    if not looks_like_data or Field.find(table, *PROBLEM_COLUMNS, *ANSWER_COLUMNS):
        return ""
    return " The header row seems to be missing: add a first row that names the columns, as `problem` and `answer`."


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
