"""Reads one row of a seed file: its problem, answer, domain and pass rates, in the layouts of the public sets."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from verl_composition.analysis.merging import SeedCopy
from verl_composition.analysis.rules.refusals import MAX_PROBLEM_CHARS
from verl_composition.analysis.seeds.answers import answer_in_cell
from verl_composition.analysis.seeds.changes import LeftOut
from verl_composition.analysis.seeds.drops import Drop, Reject
from verl_composition.analysis.seeds.instructions import find_instruction
from verl_composition.analysis.seeds.other_columns import LETTER, OtherColumns
from verl_composition.analysis.seeds.problems import (
    cleaned,
    is_blank,
    problem_span,
    read_problem,
    turns_of,
    user_message,
)
from verl_composition.analysis.seeds.row_format import row_format
from verl_composition.analysis.seeds.solutions import SolutionColumns
from verl_composition.analysis.seeds.sources import ReadOptions
from verl_composition.analysis.seeds.trimming import without_label
from verl_composition.chains.record import record_of
from verl_composition.chains.types import PassRate
from verl_composition.errors import CompositionError
from verl_composition.tables.columns import ANSWER_COLUMNS, PROBLEM_COLUMNS, WORKED_COLUMNS, Field, find_fields, present
from verl_composition.tables.table import Table, column_key, nested

_SOURCE_COLUMNS = ("data_source", "source", "dataset")
_TOPIC_COLUMNS = ("subject", "domain", "category", "type")
_NOTE_COLUMNS = (
    *("ability", "question_type", "problem_is_valid", "solution_is_valid", "difficulty", "extra_info"),
    *_TOPIC_COLUMNS,
)
_SCIENCE = re.compile(r"physics|chemistry|biology|astronomy|medicine|economics|engineering|ecology|relativity")
_CODE = re.compile(r"(?i)(?<![a-z])(?:cod(?:e|ing)|programming|sql)")
_PART_OF = {"relativity": "physics", "ecology": "biology"}
# Polaris does not name the model whose pass rates it states.
_POLARIS_MODEL = "polaris"
_SKYWORK_SAMPLES = 16  # Skywork counts a model's failures out of this many samples


class SeedLayout:
    """Reads the rows of one Table. `columns` are the only ones that it needs."""

    def __init__(self, table: Table, options: ReadOptions, left_out: LeftOut) -> None:
        self._table, self._keep_format = table, options.keep_format
        # A verl row is trained on its `prompt` and scored by its `reward_model`, whatever else it holds.
        prompts, truths = (("prompt",), ("reward_model.ground_truth",)) if options.keep_format else ((), ())
        named, problem_column = _split_joined(table, options.problem_column)
        self._problem = find_fields(table, "problem", problem_column, (*prompts, *PROBLEM_COLUMNS))
        self._answer = find_fields(table, "answer", options.answer_column, (*truths, *ANSWER_COLUMNS))
        self.prompt = table.column(*prompts)
        """With `keep_format`, the column that verl shows to the model."""
        self._source = table.column(*_SOURCE_COLUMNS)
        self._notes = {name: column for name in _NOTE_COLUMNS if (column := table.column(name))}
        # In Minerva's layout a list holds alternatives that are all accepted, such as two roundings.
        self._alternatives = {"problem", "solution", "type", "idx"} <= set(table.columns)
        self._used = [field.column for field in (*self._problem, *self._answer)]
        join = not (options.as_is or self.prompt)
        self.other_columns = OtherColumns(
            table, self._problem, self._answer, self._answer_in, join, named, options.as_is
        )
        needed = [*self._used, *self._notes.values(), *self.other_columns.columns, *filter(None, [self._source])]
        self._solutions = SolutionColumns(table, needed)
        self.columns = list(table.columns) if options.keep_format else [*needed, *self._solutions.columns]
        self._left_out = left_out

    @property
    def unused(self) -> list[str]:
        """The columns that have not gone into any problem, answer or domain so far."""
        return [
            name for name in self._table.columns if name not in ("", "ability", *self._used, *self.other_columns.joined)
        ]

    def read(self, row: int, location: str, cells: Mapping[str, Any]) -> SeedCopy | Reject:
        notes = {name: cells.get(column) for name, column in self._notes.items()}
        field = present(self._problem, cells)
        cell = self.other_columns.whole_problem(cells, field.get(cells))
        extra_info = nested(notes.get("extra_info"))
        own = _recorded_problems(cell, extra_info, f"{self._table.name}, {location}")
        if len(own) > 1:
            raise CompositionError(
                f"{self._table.name}, {location} is already a composed prompt. "
                "Give the seeds or the bank that it was built from, and raise --depth for longer chains."
            )
        problem = own[0] if own else cell if isinstance(cell, Drop) else self._problem_in(cell)
        answer = self._answer_in(cells)
        reason = _marked_unusable(notes, problem, answer) or self.other_columns.fault(cells, problem, answer)
        if reason is None and isinstance(problem, str) and isinstance(answer, str):
            source, rates = None if own else str(cells.get(self._source or "") or ""), _pass_rates(notes, extra_info)
            content = problem, answer, _domain(notes), rates
            solution = self._solutions.read(cells)
            copy = SeedCopy(self._table.name, location, *content, row=row, data_source=source, solution=solution)
            if not self._keep_format:
                return copy
            prompt = (Field(self.prompt), cells[self.prompt]) if self.prompt and self.prompt in cells else (field, cell)
            if not isinstance(kept := row_format(copy, *prompt, cells), Drop):
                is_verl_row = isinstance(nested(cell), list) or cells.get("data_source")
                return replace(copy, format=kept, needs_instruction=not is_verl_row)
            reason = kept
        reason = reason or next(one for one in (problem, answer) if isinstance(one, Drop))
        shown = _shown(problem, field.get(cells)), _shown(answer, present(self._answer, cells).get(cells))
        return Reject(self._table.name, location, reason, *shown, row)

    def _problem_in(self, cell: Any) -> str | Drop:
        message = user_message(cell)
        if isinstance(message, Drop):
            return message
        text = message if self._keep_format else cleaned(message)
        start, end = problem_span(text)
        if not self._keep_format:
            self._left_out.system_prompt |= any(role == "system" and content for role, content in turns_of(cell))
            self._left_out.instructions.update(filter(None, (text[:start].strip(), text[end:].strip())))
        return Drop.NO_PROBLEM if is_blank(text[start:end]) else text[start:end]

    def _answer_in(self, cells: Mapping[str, Any]) -> str | Drop:
        field = present(self._answer, cells)
        cell = field.get(cells)
        if field.inner and isinstance(cell, str):  # Skywork's JSON list, where its item is a number
            cell = re.sub(r"^\[(-?[\d.]+)\]$", r"\1", cell)
        if self._alternatives and isinstance(alternatives := nested(cell), list):
            cell = alternatives[:1]
        return answer_in_cell(
            cell,
            worked=column_key(field.column) in WORKED_COLUMNS,
            decimal_comma=field.column in self._table.decimal_comma,
        )


def problems_in(table: Table, problem_column: str | None) -> set[str]:
    """Every problem of an evaluation set, both as it stands and cleaned as a seed would be.

    A composed row gives each of its problems.
    """
    fields = find_fields(table, "problem", problem_column, PROBLEM_COLUMNS, insist=False)
    used, extra = [field.column for field in fields], table.columns_among(["extra_info"])[:1]
    other_columns = OtherColumns(table, fields)
    found, whole = set(), set()
    for location, cells in table.rows([*used, *extra, *other_columns.columns]):
        cell = present(fields, cells).get(cells)
        own = _recorded_problems(cell, nested(cells.get(extra[0])) if extra else None, f"{table.name}, {location}")
        problem = read_problem(cell)
        if own or isinstance(problem, str):
            found.update(own or [str(problem)])
        elif isinstance(cell, str) and cell.strip():
            found.add(cell)
        if not own and isinstance(problem := read_problem(other_columns.whole_problem(cells, cell)), str):
            whole.add(without_label(problem))
    instruction = find_instruction(whole)
    return found | whole | {problem[slice(*instruction.span(problem))] for problem in whole}


def _split_joined(table: Table, chosen: str | None) -> tuple[list[str], str | None]:
    """Split `story+question` into the columns that come first, and the one that ends the problem."""
    if chosen is None or "+" not in chosen or table.column(chosen):
        return [], chosen
    *first, last = chosen.split("+")
    return [Field.require(table, name, "--problem-column").column for name in first], last


def _recorded_problems(prompt: Any, extra_info: Any, where: str) -> list[str]:
    """If we wrote the row, return the problems in its prompt. Its `extra_info.chain` says where they are."""
    record = record_of(extra_info)
    if record is None:
        return []
    try:
        return [part.problem(nested(prompt)[-1]["content"]) for part in record.parts]
    except (KeyError, IndexError, TypeError, ValueError, AttributeError) as error:
        raise CompositionError(f"{where}: `extra_info.chain` does not fit the prompt. Make the file again.") from error


def _marked_unusable(notes: Mapping[str, Any], problem: str | Drop, answer: str | Drop) -> Drop | None:
    kind = str(notes.get("question_type")).casefold()
    if _CODE.search(str(notes.get("ability"))):
        return Drop.CODE
    if kind == "proof":
        return Drop.PROOF
    for flag in (notes.get("problem_is_valid"), notes.get("solution_is_valid")):
        if flag not in (None, "") and str(flag).strip().casefold() not in ("yes", "true", "1"):
            return Drop.MARKED_INVALID
    is_letter = isinstance(answer, str) and LETTER.fullmatch(answer) is not None
    if kind == "mcq" or (is_letter and "question_type" in notes):  # the set's own loaders drop such a row
        return Drop.MULTIPLE_CHOICE
    if isinstance(problem, str):
        if re.search(r"<(?:image|video|audio) ?\d?>", problem):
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
