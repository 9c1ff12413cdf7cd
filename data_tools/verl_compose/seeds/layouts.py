"""Finds the problem, the answer and what else is known in the columns of the public seed sets."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from verl_compose.rules import MAX_PROBLEM_CHARS
from verl_compose.seeds.answers import read_answer
from verl_compose.seeds.drops import Drop, Reject
from verl_compose.seeds.problems import read_problem
from verl_compose.tables.columns import ANSWER_COLUMNS, PROBLEM_COLUMNS, Field, find_fields
from verl_compose.tables.table import Table, column_key, nested
from verl_composition.banks.merging import SeedCopy
from verl_composition.chains.nouns import PassRate
from verl_composition.chains.record import record_of
from verl_composition.errors import CompositionError

_TOPIC_COLUMNS = ("subject", "domain", "category", "type")
_NOTE_COLUMNS = (
    *("ability", "question_type", "problem_is_valid", "solution_is_valid", "options", "choices", "images"),
    *("difficulty", "extra_info", *_TOPIC_COLUMNS),
)
_SCIENCE = re.compile(r"physics|chemistry|biology|astronomy|medicine|economics|engineering|ecology|relativity")
_PART_OF = {"relativity": "physics", "ecology": "biology"}
# The file does not say whose rate it is.
_POLARIS_MODEL = "polaris"
_SKYWORK_SAMPLES = 16


class SeedLayout:
    """Reads the rows of one Table. `columns` are the only ones that it needs."""

    def __init__(self, table: Table, problem_column: str | None, answer_column: str | None) -> None:
        self._table = table
        self._problem = find_fields(table, "problem", problem_column, PROBLEM_COLUMNS)
        self._answer = find_fields(table, "answer", answer_column, ANSWER_COLUMNS)
        self._notes = {name: column for name in _NOTE_COLUMNS if (column := table.column(name))}
        # In Minerva's layout a list holds alternatives that are all accepted, such as two roundings.
        self._alternatives = {"problem", "solution", "type", "idx"} <= set(table.columns)
        self.columns = [field.column for field in (*self._problem, *self._answer)] + list(self._notes.values())

    def read(self, place: str, cells: Mapping[str, Any]) -> SeedCopy | Reject:
        notes = {name: cells.get(column) for name, column in self._notes.items()}
        problem_cell, answer_field = _present(self._problem, cells).get(cells), _present(self._answer, cells)
        answer_cell = answer_field.get(cells)
        extra_info = nested(notes.get("extra_info"))
        own = _own_problems(problem_cell, extra_info, f"{self._table.name}, {place}")
        if len(own) > 1:
            raise CompositionError(
                f"{self._table.name}, {place} is already a composed prompt. "
                "Give the seeds or the bank that it was built from, and raise --depth for longer chains."
            )
        problem = own[0] if own else read_problem(problem_cell)
        if answer_field.inner and isinstance(answer_cell, str):  # Skywork's JSON list, where its item is a number
            answer_cell = re.sub(r"^\[(-?[\d.]+)\]$", r"\1", answer_cell)
        if self._alternatives and isinstance(alternatives := nested(answer_cell), list):
            answer_cell = alternatives[:1]
        answer = read_answer(
            answer_cell,
            worked=column_key(answer_field.column) == "solution",
            decimal_comma=answer_field.column in self._table.decimal_comma,
        )
        reason = _marked_unusable(notes, problem, answer)
        if reason is None and isinstance(problem, str) and isinstance(answer, str):
            return SeedCopy(self._table.name, place, problem, answer, _domain(notes), _pass_rates(notes, extra_info))
        reason = reason or next(cell for cell in (problem, answer) if isinstance(cell, Drop))
        return Reject(self._table.name, place, reason, _shown(problem, problem_cell), _shown(answer, answer_cell))


def problems_in(table: Table, problem_column: str | None) -> Iterator[str]:
    """Every problem of an evaluation set, whatever its answer. A composed row gives each of its Seeds."""
    fields = find_fields(table, "problem", problem_column, PROBLEM_COLUMNS, insist=False)
    extra = table.columns_among(["extra_info"])[:1]
    for place, cells in table.rows([*(field.column for field in fields), *extra]):
        cell = _present(fields, cells).get(cells)
        own = _own_problems(cell, nested(cells.get(extra[0])) if extra else None, f"{table.name}, {place}")
        problem = read_problem(cell)
        if own or isinstance(problem, str):
            yield from own or [str(problem)]
        elif isinstance(cell, str) and cell.strip():
            yield cell


def _present(fields: list[Field], cells: Mapping[str, Any]) -> Field:
    return next((field for field in fields if field.column in cells), fields[0])


def _own_problems(prompt: Any, extra_info: Any, where: str) -> list[str]:
    """The Seeds' texts, if this project wrote the row: its record says where they are, whatever the instruction."""
    record = record_of(extra_info)
    if record is None:
        return []
    try:
        return [part.problem(nested(prompt)[-1]["content"]) for part in record.parts]
    except (KeyError, IndexError, TypeError, ValueError, AttributeError) as error:
        raise CompositionError(f"{where}: `extra_info.chain` does not fit the prompt. Make the file again.") from error


def _marked_unusable(notes: Mapping[str, Any], problem: str | Drop, answer: str | Drop) -> Drop | None:
    kind = str(notes.get("question_type")).casefold()
    if str(notes.get("ability")).casefold() == "code":
        return Drop.CODE
    if kind == "proof":
        return Drop.PROOF
    for flag in (notes.get("problem_is_valid"), notes.get("solution_is_valid")):
        if flag not in (None, "") and str(flag).strip().casefold() not in ("yes", "true", "1"):
            return Drop.MARKED_INVALID
    is_letter = isinstance(answer, str) and re.fullmatch(r"(?:\\text[a-z]*\{)?\(?[A-J]\)?\}?", answer) is not None
    # The options of such a row are in another column, or the set's own loaders drop it.
    has_options = any(
        isinstance(cell := nested(notes.get(name)), list | dict) and cell for name in ("options", "choices")
    )
    if kind == "mcq" or has_options or (is_letter and "question_type" in notes):
        return Drop.MULTIPLE_CHOICE
    if isinstance(problem, str):
        if "<image>" in problem or (isinstance(notes.get("images"), list) and notes["images"]):
            return Drop.NEEDS_IMAGE
        if len(problem) > MAX_PROBLEM_CHARS:
            return Drop.TOO_LONG
    return None


def _domain(notes: Mapping[str, Any]) -> str:
    if isinstance(ability := notes.get("ability"), str) and ability.strip():
        return ability.strip().casefold()
    for name in _TOPIC_COLUMNS:
        if isinstance(topic := notes.get(name), str) and (science := _SCIENCE.search(topic.casefold())):
            return _PART_OF.get(science[0], science[0])
    return "math"


def _pass_rates(notes: Mapping[str, Any], extra_info: Any) -> tuple[PassRate, ...]:
    """Polaris states successes, as "7/8". Skywork states failures, of 16, for each of several models."""
    rates = []
    if isinstance(stated := notes.get("difficulty"), str) and (match := re.fullmatch(r"([0-8])/8", stated.strip())):
        rates.append(PassRate(_POLARIS_MODEL, int(match[1]), 8))
    failures = extra_info.get("model_difficulty") if isinstance(extra_info, Mapping) else None
    if isinstance(failures, Mapping):
        rates += [
            PassRate(str(model), _SKYWORK_SAMPLES - int(count), _SKYWORK_SAMPLES)
            for model, count in sorted(failures.items())
            if count in range(_SKYWORK_SAMPLES + 1)
        ]
    return tuple(rates)


def _shown(read: str | Drop, cell: Any) -> str:
    return read if isinstance(read, str) else "" if cell is None else str(cell)
