"""Why a row does not become a Seed, and the file that lists such rows."""

import csv
import json
import re
from collections.abc import Mapping, Sequence
from enum import Enum
from pathlib import Path
from typing import NamedTuple

from verl_composition.files import atomic_path

_COLUMNS = ("source", "place", "reason", "problem", "answer")
# Longer texts are cut in the list of dropped rows, so that a spreadsheet can still open it.
_MAX_CHARS = 10_000


class Drop(Enum):
    """`REMEDIES` explains several of these further."""

    NO_PROBLEM = "no_problem"
    NO_ANSWER = "no_answer"  # empty, a placeholder, a solution that marks no result, or a mapping such as test cases
    PROOF = "proof"
    PROSE_ANSWER = "prose_answer"  # the answer is a sentence
    SEVERAL_ANSWERS = "several_answers"  # a list of values, or several boxes
    UNPAYABLE_ANSWER = "unpayable_answer"  # its braces do not pair up, so no box can hold it
    MULTIPLE_CHOICE = "multiple_choice"
    CODE = "code"  # the row's `ability` says so
    MARKED_INVALID = "marked_invalid"  # the set's own `problem_is_valid` or `solution_is_valid` says so
    NEEDS_IMAGE = "needs_image"
    CONVERSATION = "conversation"  # more than one user turn
    FORMAT_NOT_KEPT = "format_not_kept"
    INCOMPLETE = "incomplete_problem"
    CHAT_TOKENS = "chat_tokens"  # a chat template's token stands inside the problem
    ASKS_FOR_AN_EXPRESSION = "asks_for_an_expression"
    NOT_QUANTITATIVE_SOURCE = "not_quantitative_source"  # the verdict on its whole source (see gate.py)
    NEVER_COMPOSE = "never_compose"
    BROKEN_TEXT = "broken_text"
    TOO_LONG = "too_long"
    ANSWER_BECAME_DATE = "answer_became_date"
    ANSWER_LOST_DIGITS = "answer_lost_digits"
    SPREADSHEET_ERROR = "spreadsheet_error"
    AMBIGUOUS_NUMBER = "ambiguous_number"
    CONFLICTING_DUPLICATE = "conflicting_duplicate"  # copies of a problem differ in their answers, so all go
    EXCLUDED = "excluded"  # it occurs in a set that `--exclude` names


REMEDIES = {
    Drop.NOT_QUANTITATIVE_SOURCE: "few of the source's rows look like mathematics: give --always-compose if they are",
    Drop.ASKS_FOR_AN_EXPRESSION: "a copy of a number in the problem would be paid: give --always-compose if it is not",
    Drop.NEVER_COMPOSE: "change --never-compose",
    Drop.ANSWER_BECAME_DATE: "a spreadsheet turns 1/2 into a date: format the column as text, and type it again",
    Drop.ANSWER_LOST_DIGITS: "a spreadsheet or a float keeps 15 digits at most: store the answer as text",
    Drop.SPREADSHEET_ERROR: "a spreadsheet took the answer for a formula: format the column as text",
    Drop.AMBIGUOUS_NUMBER: "1,5 may be a decimal or a list, and (3) a negative: write 1.5, `1, 5` or -3",
    Drop.INCOMPLETE: "the story, the numbers or the unit are missing: write them into the problem",
    Drop.FORMAT_NOT_KEPT: "a format holds only text messages, and cells of text, numbers, lists and mappings",
    Drop.UNPAYABLE_ANSWER: "the answer's braces do not pair up, so no response can match it: fix its LaTeX",
    Drop.BROKEN_TEXT: "usually LaTeX in JSON with single backslashes: write each twice",
}


class Reject(NamedTuple):
    """A row that was dropped."""

    source: str
    place: str
    """Where a person finds the row: "line 7" of a text file, or "row 7" of anything else."""
    reason: Drop
    problem: str
    answer: str
    row: int
    """The index of the row in its table, counted from 0."""


def counted(counts: Mapping[str, int]) -> str:
    """Reasons and their counts on one line, the commonest first."""
    return ", ".join(
        f"{name} {count:,}" for name, count in sorted(counts.items(), key=lambda item: (-item[1], item[0]))
    )


def write_rejects(path: Path, rejects: Sequence[Reject]) -> None:
    """Write CSV, TSV or JSON if the name says so, and JSON lines if not."""
    rows = [
        dict(zip(_COLUMNS, (source, place, reason.value, problem[:_MAX_CHARS], answer[:_MAX_CHARS]), strict=True))
        for source, place, reason, problem, answer, _ in rejects
    ]
    suffix = path.suffix.lower()
    is_sheet = suffix in (".csv", ".tsv")
    encoding = "utf-8-sig" if is_sheet else "utf-8"  # Excel needs the byte-order mark to read UTF-8
    with atomic_path(path) as temporary, temporary.open("w", encoding=encoding, errors="replace", newline="") as file:
        if is_sheet:
            writer = csv.writer(file, delimiter="," if suffix == ".csv" else "\t")
            writer.writerow(_COLUMNS)
            writer.writerows([_as_text(cell) for cell in row.values()] for row in rows)
        elif suffix == ".json":
            json.dump(rows, file, ensure_ascii=False, indent=1)
        else:
            file.writelines(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)


def _as_text(cell: str) -> str:
    """Put an apostrophe before a cell that a spreadsheet would run as a formula, or turn into a number or a date."""
    risky = re.match(r"\s*[=+\-@]|[\t\r]", cell) or re.fullmatch(r"(?i)\W*(?:[a-z]{3,9}\W*)?\d.{0,30}", cell)
    return f"'{cell}" if risky and not re.fullmatch(r"(?:row|line) \d+", cell) else cell
