"""CSV, TSV and xlsx, as people save them: any separator, titles above the header, empty rows."""

import csv
import re
import warnings
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from fractions import Fraction
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from verl_composition.errors import CompositionError
from verl_composition.tables.splits import in_split
from verl_composition.tables.table import GLOBAL_SETTINGS, Record, Table, column_key
from verl_composition.tables.text import TextFile

_SEPARATORS = ",\t;|"
_MAX_TITLE_ROWS = 30  # the header is looked for in this many rows
_MAX_NAME_CHARS = 500  # only this much of a cell is compared with the known column names
_MAX_CELL_CHARS = 2**31 - 1  # the highest limit that the csv module takes everywhere
_WHOLE_FLOAT = re.compile(r"^(-?\d+)\.0$")
_NUMBER_STYLE = re.compile(
    r"(?P<integer>-*\d+)"
    r"|(?P<comma>[-−]?(?:\d+,(?!\d{3}\b)\d+|0,\d+|[1-9]\d{0,2}(?:\.\d{3})+,\d+)(?:\s?[%€]|\s\w+)?)"
    r"|(?P<point>-?(?![1-9]\d{0,2}\.\d{3}$)\d+\.\d+)"
    r"|(?P<thousands>-?[1-9]\d{0,2}(?:\.\d\d0|(?:\.\d{3}){2,}))"
)
_QUOTE_FAULT = "a quote is not closed, or one inside a cell is not doubled. Correct the quotes."
_KEPT_AS_TEXT = re.compile(r"""="([^"]*)"|'([^']*)""")


class _Line(NamedTuple):
    location: str
    cells: list[Any]
    fault: str = ""


def delimited_table(file: TextFile, headers: Collection[str]) -> Table:
    """Read the whole file once to see how its numbers are written. Each scan reads it again."""
    separator = max(_SEPARATORS, key=lambda one: _best_header(_lines(file, one), headers)[0])
    if next(_lines(file, separator), None) is None:
        raise CompositionError(f"{file.path} has no rows. Give a file with a header row and at least one problem.")
    table = _table(str(file.path), file.path, partial(_lines, file, separator), headers)
    styles = _number_styles(table)

    def scan(columns: Sequence[str]) -> Iterator[Record]:
        # pandas writes 72 as 72.0 in a column that has a gap or a fraction.
        floats = [column for column in columns if "integer" not in styles[column]]
        for location, cells, fault in table.scan(columns):
            restored = {column: _WHOLE_FLOAT.sub(r"\1", cells[column]) for column in floats if cells[column]}
            yield Record(location, {**cells, **restored}, fault)

    # Beside decimal points or LaTeX, `2,5` is a list.
    commas = [name for name, seen in styles.items() if separator == ";" or seen - {"integer", "thousands"} == {"comma"}]
    return replace(table, scan=scan, decimal_comma=commas)


def workbook_tables(path: Path, headers: Collection[str], split: str) -> list[Table]:
    """The visible sheets that have one of `headers`, or else the first with anything in it."""
    sheets = _sheets(path)
    if not sheets:
        raise CompositionError(f"{path} has no rows. Give a workbook with a header row and at least one problem.")
    wanted = [title for title, lines in sheets.items() if _best_header(lines, headers)[0][0]] or list(sheets)[:1]
    tables = []
    for title in in_split(str(path), wanted, split):
        table = _table(f"{path}, sheet {title}", path, partial(iter, sheets[title]), headers)
        # A spreadsheet keeps a number as text when it was typed in another country's way.
        commas = [column for column, seen in _number_styles(table).items() if seen & {"comma", "thousands"}]
        tables.append(replace(table, decimal_comma=commas))
    return tables


def _lines(file: TextFile, separator: str) -> Iterator[_Line]:
    raw: list[str] = []

    def feed(stream: Iterable[str]) -> Iterator[str]:
        for line in stream:
            raw.append(line.rstrip("\x1a").replace("\x00", ""))
            yield raw[-1]

    with file.open() as stream:
        reader = csv.reader(feed(stream), delimiter=separator, skipinitialspace=True)
        while True:
            with _long_cells():
                if (cells := next(reader, None)) is None:
                    return
                fault = "" if _quotes_close(raw, separator) else _QUOTE_FAULT
            if any(cell.strip() for cell in cells):
                yield _Line(f"line {reader.line_num - len(raw) + 1}", [_unguarded(cell) for cell in cells], fault)
            raw.clear()


@contextmanager
def _long_cells() -> Iterator[None]:
    with GLOBAL_SETTINGS:
        limit = csv.field_size_limit(_MAX_CELL_CHARS)
        try:
            yield
        finally:
            csv.field_size_limit(limit)


def _quotes_close(raw: list[str], separator: str) -> bool:
    """Check the quotes strictly, because after a lost quote the lenient reader silently merges cells."""
    if not any('"' in line for line in raw):
        return True
    padding = re.compile(f'" +(?=[{separator}\n]|$)')
    unpadded = (padding.sub('"', line) for line in raw)
    try:
        list(csv.reader(unpadded, delimiter=separator, skipinitialspace=True, strict=True))
    except csv.Error:
        # Unquoted TSV may start a cell with a quotation; that loses two quote marks but shifts no cell.
        return separator == "\t" and len(raw) == 1 and raw[0].count('"') % 2 == 0
    return True


def _unguarded(cell: str) -> str:
    """Unwrap `'1/2` and `="1/2"`, which is how people keep a spreadsheet from converting a cell."""
    match = _KEPT_AS_TEXT.fullmatch(cell)
    return cell if match is None else match[1] or match[2] or ""


def _best_header(lines: Iterable[_Line], headers: Collection[str]) -> tuple[tuple[int, int], int]:
    """The score and index of the likeliest header: it has the most known names, or else is the first of the widest."""
    known = {column_key(name) for name in headers}
    scores = []
    for line in islice(lines, _MAX_TITLE_ROWS):
        names = {column_key(str(cell)[:_MAX_NAME_CHARS].lstrip("# ")) for cell in line.cells if cell not in (None, "")}
        scores.append((len(names & known), min(len(names), 2)))
    best = max(scores, default=(0, 0))
    return best, scores.index(best) if scores else 0


def _table(name: str, path: Path, lines: Callable[[], Iterator[_Line]], headers: Collection[str]) -> Table:
    at = _best_header(lines(), headers)[1]
    header = next(islice(lines(), at, None)).cells
    names = ["" if cell is None else str(cell).strip().removeprefix("#").strip() for cell in header]

    def scan(columns: Sequence[str]) -> Iterator[Record]:
        for location, cells, fault in islice(lines(), at + 1, None):
            if cells == header:  # files joined end to end
                continue
            if not fault and any(str(cell or "").strip() for cell in cells[len(names) :]):
                fault = f"{len(cells)} cells stand under {len(names)} headers. Quote text that holds the separator."
            row = dict(zip(names, cells, strict=False))
            yield Record(location, {column: row.get(column) for column in columns}, fault)

    return Table(name, names, scan, path)


def _number_styles(table: Table) -> dict[str, set[str | None]]:
    """The ways of writing numbers that each column has: "latex", and the names of the groups in `_NUMBER_STYLE`."""
    styles: dict[str, set[str | None]] = {column: set() for column in table.columns}
    for record in table.scan(table.columns):
        for column, cell in record.cells.items():
            if isinstance(cell, str) and "\\" in cell:
                styles[column].add("latex")
            elif isinstance(cell, str) and (number := _NUMBER_STYLE.fullmatch(cell.strip())):
                styles[column].add(number.lastgroup)
    return styles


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
