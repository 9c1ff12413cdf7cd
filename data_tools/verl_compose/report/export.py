"""Exports the table of seeds. A problem or an answer is never written so that a spreadsheet reads it as a formula."""

import csv
import json
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from verl_composition.curriculum.listing import COLUMNS as LISTED
from verl_composition.curriculum.listing import SeedRow
from verl_composition.files import atomic_path

COLUMNS = (*LISTED, "file", "row")
_FORMULA = re.compile(r"(?!-\d+(\.\d+)?\Z)(\s*[-=+@]|[\t\r])")
_NOT_XML = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def export(rows: Sequence[SeedRow], output: Path) -> None:
    with atomic_path(output) as temporary:
        WRITERS[output.suffix.lower()](rows, temporary)


def _json_lines(rows: Sequence[SeedRow], path: Path) -> None:
    with path.open("w") as file:
        file.writelines(json.dumps(row) + "\n" for row in rows)


def _csv(rows: Sequence[SeedRow], path: Path) -> None:
    def cell(value: Any) -> Any:
        return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value

    # Excel needs the byte order mark.
    with path.open("w", encoding="utf-8-sig", errors="backslashreplace", newline="") as file:
        # Quote all text, because some spreadsheets also split cells at semicolons and tabs.
        writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)
        writer.writerow(COLUMNS)
        writer.writerows([cell(row[name]) for name in COLUMNS] for row in rows)


def _workbook(rows: Sequence[SeedRow], path: Path) -> None:
    from openpyxl import Workbook
    from openpyxl.cell import WriteOnlyCell

    def cell(value: Any) -> Any:
        if not isinstance(value, str):
            return value
        text = WriteOnlyCell(sheet, _NOT_XML.sub("\ufffd", value))
        text.data_type = "s"
        return text

    book = Workbook(write_only=True)
    sheet = book.create_sheet("seeds")
    sheet.freeze_panes = "A2"
    sheet.append(COLUMNS)
    for row in rows:
        sheet.append([cell(row[name]) for name in COLUMNS])
    book.save(path)


WRITERS: dict[str, Callable[[Sequence[SeedRow], Path], None]] = {
    ".csv": _csv,
    ".jsonl": _json_lines,
    ".xlsx": _workbook,
}
