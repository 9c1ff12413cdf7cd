"""CSV, TSV and xlsx, as people save them: any separator, titles above the header, empty rows."""

import csv
import io
import re
import warnings
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from fractions import Fraction
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from verl_compose.tables.table import GLOBAL_SETTINGS, Record, Table, column_key
from verl_composition.errors import CompositionError

_SEPARATORS = ",\t;|"
_MAX_TITLE_ROWS = 30
_WHOLE_FLOAT = re.compile(r"^(-?\d+)\.0$")
_COMMA_DECIMAL = re.compile(r"-?\d+,(?!\d{3}$)\d+")
_KEPT_AS_TEXT = re.compile(r"""="([^"]*)"|'([^']*)""")


class _Line(NamedTuple):
    place: str
    cells: list[Any]
    fault: str = ""


def delimited_table(path: Path, text: str, headers: Collection[str]) -> Table:
    text = text.rstrip("\x1a").replace("\x00", "")
    with GLOBAL_SETTINGS:
        limit = csv.field_size_limit(max(csv.field_size_limit(), len(text)))
        try:
            tops = {separator: list(islice(_lines(text, separator), _MAX_TITLE_ROWS)) for separator in _SEPARATORS}
            separator = max(tops, key=lambda one: _best_header(tops[one], headers)[0])
            lines = list(_lines(text, separator))
        finally:
            csv.field_size_limit(limit)
    if not lines:
        raise CompositionError(f"{path} has no rows. Give a file with a header row and at least one problem.")
    columns, records = _under_header(lines, headers)
    for name in columns:
        _restore_integers([record.cells for record in records], name)
    table = _table(str(path), path, columns, records)
    return replace(table, decimal_comma=columns) if separator == ";" else table


def workbook_tables(path: Path, headers: Collection[str]) -> list[Table]:
    """The visible sheets that have one of `headers`, or else the first with anything in it."""
    sheets = _sheets(path)
    if not sheets:
        raise CompositionError(f"{path} has no rows. Give a workbook with a header row and at least one problem.")
    wanted = [title for title, lines in sheets.items() if _best_header(lines, headers)[0][0]] or list(sheets)[:1]
    return [_table(f"{path}, sheet {title}", path, *_under_header(sheets[title], headers)) for title in wanted]


def _lines(text: str, separator: str) -> Iterator[_Line]:
    raw: list[str] = []

    def feed() -> Iterator[str]:
        for line in io.StringIO(text):
            raw.append(line)
            yield line

    reader = csv.reader(feed(), delimiter=separator, skipinitialspace=True)
    for cells in reader:
        first = reader.line_num - len(raw) + 1
        if any(cell.strip() for cell in cells):
            fault = (
                "" if _quotes_close(raw, separator) else "a quote is not closed, or one inside a cell is not doubled."
            )
            yield _Line(f"line {first}", [_unguarded(cell) for cell in cells], fault and f"{fault} Correct the quotes.")
        raw.clear()


def _quotes_close(raw: list[str], separator: str) -> bool:
    """A lost quote swallows the cells after it, and the lenient reader says nothing."""
    if not any('"' in line for line in raw):
        return True
    padding = re.compile(f'(?<=") +(?=[{separator}\n]|$)')
    try:
        list(
            csv.reader((padding.sub("", line) for line in raw), delimiter=separator, skipinitialspace=True, strict=True)
        )
    except csv.Error:
        # Unquoted TSV may start a cell with a quotation; that costs two quote marks and shifts nothing.
        return separator == "\t" and len(raw) == 1 and raw[0].count('"') % 2 == 0
    return True


def _unguarded(cell: str) -> str:
    """`'1/2` and `="1/2"` are how people keep a spreadsheet from converting a cell."""
    match = _KEPT_AS_TEXT.fullmatch(cell)
    return cell if match is None else match[1] or match[2] or ""


def _best_header(lines: Sequence[_Line], headers: Collection[str]) -> tuple[tuple[int, int], int]:
    """The score and index of the likeliest header: it has the most known names, or else is the first of the widest."""
    known = {column_key(name) for name in headers}
    scores = []
    for line in lines[:_MAX_TITLE_ROWS]:
        names = {column_key(str(cell).lstrip("# ")) for cell in line.cells if cell not in (None, "")}
        scores.append((len(names & known), min(len(names), 2)))
    best = max(scores, default=(0, 0))
    return best, scores.index(best) if scores else 0


def _under_header(lines: list[_Line], headers: Collection[str]) -> tuple[list[str], list[Record]]:
    at = _best_header(lines, headers)[1]
    header = lines[at].cells
    columns = ["" if cell is None else str(cell).strip().removeprefix("#").strip() for cell in header]
    records = []
    for place, cells, fault in lines[at + 1 :]:
        if cells == header:  # files joined end to end
            continue
        if not fault and any(str(cell or "").strip() for cell in cells[len(columns) :]):
            fault = f"{len(cells)} cells stand under {len(columns)} headers. Quote text that holds the separator."
        padded = [*cells, *[None] * (len(columns) - len(cells))]
        records.append(Record(place, dict(zip(columns, padded, strict=False)), fault))
    return columns, records


def _restore_integers(rows: list[Any], column: str) -> None:
    """pandas writes 72 as 72.0 in a column that has a gap or a fraction."""
    filled = [row for row in rows if row[column]]
    if not any(row[column].lstrip("-").isdigit() for row in filled):
        for row in filled:
            row[column] = _WHOLE_FLOAT.sub(r"\1", row[column])


def _table(name: str, path: Path, columns: list[str], records: list[Record]) -> Table:
    """A column has decimal commas if it has a `2,5`, and no decimal point or LaTeX to show that it is a list."""
    texts = {column: [cell for r in records if isinstance(cell := r.cells[column], str)] for column in columns}
    decimal_comma = [
        column
        for column, cells in texts.items()
        if any(map(_COMMA_DECIMAL.fullmatch, cells)) and not any(re.search(r"\\|^-?\d+\.\d+$", cell) for cell in cells)
    ]
    return Table(name, columns, lambda _: records, path, decimal_comma)


def _sheets(path: Path) -> dict[str, list[_Line]]:
    import openpyxl

    sheets = {}
    try:
        with GLOBAL_SETTINGS, warnings.catch_warnings(), path.open("rb") as file:
            warnings.simplefilter("ignore")  # about styles and extensions, which are not read
            for sheet in openpyxl.load_workbook(file, read_only=True, data_only=True).worksheets:
                sheet.reset_dimensions()  # some writers state a size of one cell
                rows = [[_shown(cell) for cell in row] for row in sheet.iter_rows()]
                width = max(map(len, rows), default=0)
                lines = [
                    _Line(f"row {number}", [*cells, *[None] * (width - len(cells))])
                    for number, cells in enumerate(rows, 1)
                    if any(cell is not None and str(cell).strip() for cell in cells)
                ]
                if lines and sheet.sheet_state == "visible":
                    sheets[sheet.title] = lines
    except Exception as error:  # openpyxl passes on whatever its zip and XML parsers raise
        raise CompositionError(
            f"{path} is not a readable workbook ({error}). Save it again as .xlsx, with no password."
        ) from error
    return sheets


def _shown(cell: Any) -> Any:
    """What was typed into a cell: a spreadsheet stores 35% as 0.35, and 1/3 as 0.333333333333333."""
    value = cell.value
    if isinstance(value, bool) or not isinstance(value, int | float):
        return value
    if "%" in re.sub(r'"[^"]*"|\\.', "", cell.number_format):
        return f"{value * 100:.13g}\\%"
    if re.search(r"[?#]/[?#\d]", cell.number_format):
        fraction = Fraction(value).limit_denominator(100_000)
        if abs(fraction - value) < 1e-12:
            return str(fraction)
    return float(f"{value:.15g}") if isinstance(value, float) else value
