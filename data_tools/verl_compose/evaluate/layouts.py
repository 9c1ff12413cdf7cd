"""Reads the rows of a benchmark, in any of the layouts in which one is published."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import orjson

from verl_compose.evaluate.multiple_choice import LETTERS, MultipleChoice, parse_multiple_choice
from verl_composition.analysis.seeds.answers import answer_in_cell
from verl_composition.analysis.seeds.drops import Drop
from verl_composition.analysis.seeds.problems import read_problem, without_instructions
from verl_composition.chains.record import ChainRecord, record_of
from verl_composition.chains.rows import ROW_SCHEMA, Row
from verl_composition.errors import CompositionError
from verl_composition.reward.context import asked_formats
from verl_composition.tables.columns import ANSWER_COLUMNS, PROBLEM_COLUMNS, WORKED_COLUMNS, find_fields
from verl_composition.tables.table import Table, column_key, nested

_GPQA_OPTIONS = ("Correct Answer", "Incorrect Answer 1", "Incorrect Answer 2", "Incorrect Answer 3")
HEADERS = (*PROBLEM_COLUMNS, *ANSWER_COLUMNS, *_GPQA_OPTIONS)
_IMO_CATEGORY = "(?i:algebra|combinatorics|geometry|number theory)"
# How a CSV reader parses `problem\n","answer",category` when the problem's closing quote is lost.
_SWALLOWED_ANSWER = re.compile(rf'(?P<problem>.*)\n,(?P<answer>[^"]+)",{_IMO_CATEGORY},', re.DOTALL)


@dataclass(frozen=True)
class UsableRow:
    """A row of a benchmark's file that holds a problem and its answer."""

    text: str
    answer: str
    choice: MultipleChoice | None = None
    needs_shuffle: bool = False
    """The right option has the same position in every problem, so the options must be shuffled."""
    serial: object = None
    """The benchmark's own id for the row. Equal problems with different ids do not count as repeats."""
    row: Row | None = None
    """A verl row whose prompt is sent unchanged, whether verl-compose or the user wrote it."""
    repaired: bool = False
    id: str = ""
    """Filled in when repeats are removed."""
    location: str = ""
    """Where the row is in its file, such as "line 4"."""

    @property
    def gold(self) -> str:
        """The answer, whatever the order of the options."""
        return " ".join((self.choice.options[self.choice.right] if self.choice else self.answer).split())


class BenchmarkLayout:
    """Reads one table. Unlike a seed file, a published benchmark keeps the problems whose answer is in words."""

    def __init__(
        self, table: Table, *, published: bool, reward: str, problem_column: str | None, answer_column: str | None
    ) -> None:
        self._table, self._published = table, published
        # The column flags are meant for the user's own files, so a published benchmark need not have those columns.
        self._problem = find_fields(table, "problem", problem_column, PROBLEM_COLUMNS, insist=not published)[0]
        gpqa = table.columns_among(_GPQA_OPTIONS)
        self._gpqa = gpqa if len(gpqa) == len(_GPQA_OPTIONS) else []
        self._options = table.column("options", "choices")
        usual = (*ANSWER_COLUMNS, _GPQA_OPTIONS[0], *(["answer_index"] if self._options else []))
        self._answer = find_fields(table, "answer", answer_column, usual, insist=not published)[0]
        self._serial = table.column("question_id")
        self._is_imo = column_key(self._answer.column) == column_key("Short Answer")
        is_verl_table = {"prompt", "reward_model", "data_source"} <= set(table.columns)
        self._row_columns = [name for name in ROW_SCHEMA.names if is_verl_table and name in table.columns]
        self._reward = reward if is_verl_table and not (published or problem_column or answer_column) else "boxed"

    def items(self) -> Iterator[tuple[str, UsableRow | str]]:
        """Each row's location, with its problem or else the name of the reason why it cannot be used."""
        columns = [self._problem.column, self._answer.column, *self._gpqa, self._options, self._serial]
        columns += self._table.columns if self._is_imo else self._row_columns
        for location, cells, fault in self._table.scan(list(dict.fromkeys(filter(None, columns)))):
            yield location, self._read(f"{self._table.name}, {location}", cells, fault)

    def _read(self, where: str, cells: Mapping[str, Any], fault: str) -> UsableRow | str:
        if self._is_imo and (shifted := self._repair_shifted(cells, fault)):
            return shifted
        if fault:
            raise CompositionError(f"{where}: {fault}")
        if self._row_columns and (record := record_of(nested(cells.get("extra_info")))):
            return self._composed_row(where, cells, record)
        if isinstance(problem := read_problem(self._problem.get(cells)), Drop):
            return problem.value
        if self._gpqa:
            choice = MultipleChoice(problem, tuple(_text(cells.get(column)) for column in self._gpqa), 0)
            item = UsableRow(choice.text, choice.letter, choice, needs_shuffle=True)
            return item if all(choice.options) else "empty_option"
        if self._options and cells.get(self._options) not in (None, "", [], "[]"):
            return self._from_option_list(problem, nested(cells[self._options]), cells)
        plain = self._plain(problem, self._answer.get(cells))
        return plain if self._reward == "boxed" or isinstance(plain, str) else self._unchanged(plain, cells)

    def _unchanged(self, item: UsableRow, cells: Mapping[str, Any]) -> UsableRow:
        """A verl row is sent as in training if it says how to answer, or if the user's function scores it."""
        with suppress(TypeError):  # raised for cells that cannot be stored in plan.json, such as images
            row = orjson.loads(orjson.dumps({name: nested(cells.get(name)) for name in self._row_columns}))
            match row:
                case {"prompt": [*_, {"content": str()}] as prompt, "reward_model": {"ground_truth": _}}:
                    return replace(item, row=row) if self._reward != "auto" or asked_formats(prompt) else item
        return item

    def _plain(self, problem: str, cell: Any, *, repaired: bool = False) -> UsableRow | str:
        worked = column_key(self._answer.column) in WORKED_COLUMNS
        answer = answer_in_cell(cell, worked=worked, decimal_comma=self._answer.column in self._table.decimal_comma)
        if self._published and answer in (Drop.PROSE_ANSWER, Drop.TOO_LONG) and not worked:
            answer = _text(cell).removesuffix(".")
        if isinstance(answer, Drop):
            return answer.value
        return UsableRow(problem, answer, parse_multiple_choice(problem, answer), repaired=repaired)

    def _repair_shifted(self, cells: Mapping[str, Any], fault: str) -> UsableRow | str | None:
        """One row of IMO-AnswerBench's CSV lacks a quote: its answer is in its problem, and the other cells move."""
        columns = self._table.columns
        line = ",".join(_text(cells.get(column)) for column in columns[columns.index(self._problem.column) :])
        if found := _SWALLOWED_ANSWER.match(line):
            return self._plain(found["problem"].strip(), found["answer"], repaired=True)
        if fault or re.fullmatch(_IMO_CATEGORY, _text(self._answer.get(cells))):
            return "cells_shifted"
        return None

    def _from_option_list(self, question: str, cell: Any, cells: Mapping[str, Any]) -> UsableRow | str:
        options = [_text(option) for option in cell] if isinstance(cell, list) else []
        # A CSV from pandas prints an array without commas, which reads back as a single option.
        if not 2 <= len(options) <= len(LETTERS):
            return "options_are_no_list"
        stated = _text(self._answer.get(cells))
        by_index = column_key(self._answer.column) == "answerindex"
        labels = [str(index) for index in range(len(options))] if by_index else list(LETTERS[: len(options)])
        # A bare number under another header might count from 0 or from 1, or be an option's text.
        if stated not in labels or options[labels.index(stated)] == "N/A":
            return "answer_is_no_option_letter"
        kept = [index for index, option in enumerate(options) if option != "N/A"]
        choice = MultipleChoice(question, tuple(options[index] for index in kept), kept.index(labels.index(stated)))
        return UsableRow(choice.text, choice.letter, choice, serial=_text(cells.get(self._serial or "")))

    def _composed_row(self, where: str, cells: Mapping[str, Any], record: ChainRecord) -> UsableRow:
        try:
            row = {name: nested(cells[name]) for name in self._row_columns}
            content, answer = row["prompt"][-1]["content"], str(row["reward_model"]["ground_truth"])
            parts, extra_info = record.parts, row["extra_info"]
            text = parts[0].problem(content) if len(parts) == 1 else without_instructions(content)
            depth = len(parts) if record.seed_ids else extra_info["depth"]
            if not text or not depth == len(record.seed_ids or extra_info["seed_ids"]) == len(parts):
                raise ValueError("the row and its record differ")
        except (KeyError, IndexError, TypeError, ValueError) as error:
            raise CompositionError(f"{where}: `extra_info` does not fit the prompt. Make the file again.") from error
        choice = parse_multiple_choice(text, answer) if len(parts) == 1 else None
        return UsableRow(text, answer, choice, serial=extra_info.get("index"), row=row)


def _text(cell: Any) -> str:
    return "" if cell is None else str(cell).strip()
