"""Tells what a cell holds: nothing, a picture, options, text or numbers."""

import re
from collections.abc import Mapping
from typing import Any

from verl_composition.analysis.rules.choices import options_start
from verl_composition.tables.table import nested

PICTURE_BYTES = (b"\x89PNG", b"\xff\xd8\xff", b"GIF8", b"RIFF", b"<svg")
_PICTURE_FILE = re.compile(
    r"\.(?:png|jpe?g|gif|svg|webp|bmp|tiff?|eps)(?:\?\S*)?\Z|\Adata:image/|\AiVBORw0|\A/9j/", re.I
)
SLOT = re.compile(r"(?<![\w\\])(?:(?P<name>[A-Za-z]+_?)|[{\[<#][A-Za-z]*_?)(?P<index>\d{1,2})(?(name)\b|[}\]>]?)")
NUMBER = re.compile(r"-?\d+(?:\.\d+)?(?:/\d+)?")


def is_filled(cell: Any) -> bool:
    if isinstance(cell, Mapping | list):
        return any(map(is_filled, cell.values() if isinstance(cell, Mapping) else cell))
    if isinstance(cell, str):
        return cell[:20].strip().casefold() not in ("", "none", "null", "nan", "n/a", "no", "false", "-", "[]", "{}")
    return cell is not None and cell is not False and cell == cell  # NaN is not itself


def is_picture(cell: Any) -> bool:
    cell = nested(cell)
    if isinstance(cell, Mapping | list):
        return any(map(is_picture, cell.values() if isinstance(cell, Mapping) else cell))
    if isinstance(cell, str):
        return _PICTURE_FILE.search(cell if len(cell) < 2000 else cell[:20]) is not None
    return cell.startswith(PICTURE_BYTES) if isinstance(cell, bytes) else type(cell).__module__.startswith("PIL.")


def is_options(cell: Any) -> bool:
    """Whether the cell lists items under the letters A, B and C, with no question before them."""
    cell = nested(cell)
    if isinstance(cell, Mapping):
        return {"A", "B", "C"} <= {str(key).upper() for key in cell} and isinstance(cell.get("A"), str)
    text = " ".join(map(str, cell)) if isinstance(cell, list) else cell
    return isinstance(text, str) and len(text) < 2000 and options_start(text) in range(4)


def text_of(cell: Any) -> str:
    """The cell as text. Each item of a list becomes a line, and a nested list becomes a row of a table."""
    cell = nested(cell)
    if isinstance(cell, Mapping):
        cell = [[key, *(value if isinstance(value, list) else [value])] for key, value in cell.items()]
    if isinstance(cell, list):
        return "\n".join(" | ".join(map(str, line)) if isinstance(line, list) else str(line) for line in cell)
    return str(cell).strip()


def with_numbers(problem: str, cell: Any) -> str:
    """Put the numbers of `cell` into the problem's slots, such as `number0`. Return "" if they do not match."""
    written = text_of(cell)
    numbers = [re.sub(r"\.0+$", "", number) for number in NUMBER.findall(written)]
    indices = sorted({int(slot["index"]) for slot in SLOT.finditer(problem)})
    if len(numbers) < 2 or re.search(r"[^\d\s.,;/\[\]-]|\d,\d{3}", written):
        return ""
    if indices not in (list(range(len(numbers))), list(range(1, len(numbers) + 1))):
        return ""
    return SLOT.sub(lambda slot: numbers[int(slot["index"]) - indices[0]], problem)
