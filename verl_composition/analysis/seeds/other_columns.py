"""Finds the other columns that hold a part of the problem: its story, numbers, unit, options or picture."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import islice
from typing import Any, NamedTuple

from verl_composition.analysis import keywords
from verl_composition.analysis.keywords import mostly
from verl_composition.analysis.rules.choices import options_start
from verl_composition.analysis.rules.refusals import MAX_PROBLEM_CHARS
from verl_composition.analysis.seeds.drops import Drop
from verl_composition.analysis.seeds.problems import problem_span, read_problem
from verl_composition.answers.units import UNIT_NAMES
from verl_composition.chains.text import numbers_in
from verl_composition.tables.columns import Field, present
from verl_composition.tables.table import Table, column_key, nested

LETTER = re.compile(r"(?:\\text[a-z]*\{)?\(?[A-J]\)?\}?")
# The role of each column is decided from this many rows.
_SAMPLE_ROWS = 1000
# A text that another contains counts as a repeat if it is longer than this. A shorter one may be there by chance.
_SHORTEST_REPEAT = 8
# Columns with these names are never part of a problem, and are not read.
_IGNORED_NAMES = re.compile(
    r"solution|answer|rationale|expla|reasoning|^cot|thought|hint|response|completion|generation|output|feedback"
    r"|equation|formula|program|comment|source|title|messages|system|^extrainfo$|^rewardmodel$"
)
# The usual names of columns that hold a story, options or a picture.
_STORY = re.compile(
    r"(?:problem|question)?(?:body|context|story|passage|paragraph|table|premises?|scenario|background|preamble|stem"
    r"|setup|givens?|facts|(?:pre|post)text)(?:text)?"
)
_OPTIONS = re.compile(r"(?:answer|mc)?(?:options?|choices?|alternatives|distractors?)(?:list|text|[a-e0-5])?|op[a-d]")
_PICTURE = re.compile(
    r"(?:decoded|question|problem|has)?(?:image|img|picture|figure|diagram|photo)s?(?:path|url|file|name|id)?\d?"
)
_UNIT_COLUMN = re.compile(r"(?:answer|ans)?units?")
# A column named `unit` may also hold a unit of a course, or a counted noun that the answer does not depend on.
_UNIT_SIGNS = re.compile(r"[\\^/%°$€£µμΩÅ⁻²³]|^1(?:0+|[eE].*)$|thousand|illion|^[^\W\d]{1,3}(?:[ ·*]\w{1,3})*$")
_SERIES = re.compile(r"(.*?)(?:[a-e]|[0-5])")
_POSITION = re.compile(r"(?:option|choice)?[ _]?\(?[a-e0-5]\)?|", re.IGNORECASE)
_UNIT_WORDS = {form for name in UNIT_NAMES.values() for word in name.split() for form in (word, word.removesuffix("s"))}
_UNIT_WORDS |= {"cents", "days", "weeks", "months", "degrees", "percent", "kcal", "torr"}
_UNFILLED = re.compile(r"(?<![\w\\])(?:number\d|N_0\d)\b|[\[<]NUM\d*[\]>]")
_PICTURE_BYTES = (b"\x89PNG", b"\xff\xd8\xff", b"GIF8", b"RIFF", b"<svg")
_PICTURE_FILE = re.compile(
    r"\.(?:png|jpe?g|gif|svg|webp|bmp|tiff?|eps)(?:\?\S*)?\Z|\Adata:image/|\AiVBORw0|\A/9j/", re.I
)
_SLOT = re.compile(r"(?<![\w\\])(?:(?P<name>[A-Za-z]+_?)|[{\[<#][A-Za-z]*_?)(?P<index>\d{1,2})(?(name)\b|[}\]>]?)")
_NUMBER = re.compile(r"-?\d+(?:\.\d+)?(?:/\d+)?")
_TOO_LONG = object()


class _Example(NamedTuple):
    problem: str
    answer: str
    cell: Any


class OtherColumns:
    """The roles of a table's other columns, decided from a sample of rows. `columns` are those that must be read."""

    def __init__(
        self,
        table: Table,
        problems: Sequence[Field],
        answers: Sequence[Field] = (),
        answer_of: Callable[[Mapping[str, Any]], str | Drop] = lambda _: "",
        join: bool = True,
        named: Sequence[str] = (),
        as_is: bool = False,
    ) -> None:
        """If the user `named` columns to join, only those are joined."""
        used, join = [field.column for field in (*problems, *answers)], join and not named
        others = [name for name in table.columns if name and table.columns.count(name) == 1 and name not in used]
        pair = table.columns_among(["instruction", "input"])
        self._alpaca = pair if join and len(pair) == 2 and used[0] in pair else []
        self._unit = next((name for name in others if _named(_UNIT_COLUMN, name)), "")
        self._answers = answers
        self._joins_unit, has_option_columns = join or bool(named), _has_a_series(others)
        self._needs_unit = not as_is
        others = [name for name in others if _may_be_part(table, name) and name not in (*self._alpaca, self._unit)]
        examples: dict[str, list[_Example]] = {name: [] for name in others}
        letters, positions = [], []
        for _, cells in islice(table.rows([*used, *others]), _SAMPLE_ROWS):
            read = read_problem(present(problems, cells).get(cells)), answer_of(cells)
            problem, answer = (one if isinstance(one, str) else "" for one in read)
            letters.append(LETTER.fullmatch(answer.upper()) is not None)
            positions.append(_POSITION.fullmatch(answer) is not None)
            for name in others:
                if _is_filled(cell := cells.get(name)):
                    examples[name].append(_Example(problem, answer, _shortened(cell)))

        self._mostly_letters = 2 * sum(letters) > len(letters) > 1
        self._are_positions = has_option_columns and all(positions)
        self._pictures = [name for name in others if _may_hold(_PICTURE, _is_picture, name, examples[name])]
        self._options = [name for name in others if _may_hold(_OPTIONS, _is_options, name, examples[name])]
        self._answer_lists = [name for name in others if mostly(_lists_the_answer, examples[name], 0.9, least=3)]
        self._before = [name for name in others if join and _is_story(name, examples[name])]
        self._after = [name for name in others if join and mostly(_holds_the_question, examples[name])]
        self._before = [*named, *(name for name in self._before if name not in self._after)]
        self._numbers = [name for name in others if join and mostly(_fills_slots, examples[name])][:1]
        self._most_have_a_story = any(2 * len(examples[name]) > len(letters) for name in self._before)
        self.joined: dict[str, None] = {}
        """The columns that went into a problem."""
        joinable = [*self._before, *self._after, *self._numbers, *self._alpaca]
        self.columns = [*self._pictures, *self._options, *self._answer_lists, *joinable, *filter(None, [self._unit])]

    def fault(self, cells: Mapping[str, Any], problem: str | Drop, answer: str | Drop) -> Drop | None:
        """Return the reason to drop the row if its answer depends on more than `problem`, such as a picture."""
        if any(_holds(_PICTURE, _is_picture, name, cells.get(name)) for name in self._pictures):
            return Drop.NEEDS_IMAGE
        if any(_holds(_OPTIONS, _is_options, name, cells.get(name)) for name in self._options) or any(
            _is_filled(cells.get(name)) for name in self._answer_lists
        ):
            return Drop.MULTIPLE_CHOICE
        if isinstance(problem, Drop) or isinstance(answer, Drop):
            return None
        if self._are_positions and _POSITION.fullmatch(answer):
            return Drop.MULTIPLE_CHOICE
        unit = re.escape(_squeezed(self._unit_in(cells)))
        if unit and self._needs_unit and not re.search(rf"(?:in|of|many){unit}", _squeezed(problem)):
            return Drop.INCOMPLETE
        if self._mostly_letters and LETTER.fullmatch(answer.upper()) and options_start(problem) is None:
            return Drop.MULTIPLE_CHOICE
        if _UNFILLED.search(problem) or (self._most_have_a_story and not keywords.has_number(problem)):
            return Drop.INCOMPLETE
        return None

    def whole_problem(self, cells: Mapping[str, Any], cell: Any) -> Any:
        """Join the other columns to the problem's `cell`. A chat is left alone, since it is already a full prompt."""
        problem = self._with_other_parts(cells, cell)
        is_text = isinstance(problem, str) and problem.strip() and not isinstance(nested(problem), list)
        if not (self._joins_unit and is_text and (unit := self._unit_in(cells))):
            return problem
        if self._unit:
            self.joined[self._unit] = None
        start, end = problem_span(problem)
        return f"{problem[:end]} Give the answer in units of {unit}.{problem[end:]}" if start < end else problem

    def _unit_in(self, cells: Mapping[str, Any]) -> str:
        """The unit or the power of ten in which the row's answer is stated, or "". An answer's mapping may hold it."""
        cell = cells.get(self._unit) if self._unit else None
        if self._answers and isinstance(gold := nested(present(self._answers, cells).get(cells)), Mapping):
            cell = next((value for key, value in gold.items() if _named(_UNIT_COLUMN, str(key))), cell)
        if not _is_filled(cell):
            return ""
        unit = " ".join(str(cell).split())
        if not (_UNIT_SIGNS.search(unit) or _UNIT_WORDS & set(unit.lower().split())):
            return ""
        return "dollars" if unit.strip("\\") == "$" else unit

    def _with_other_parts(self, cells: Mapping[str, Any], cell: Any) -> Any:
        if not (self._alpaca or self._before or self._after or self._numbers) or isinstance(nested(cell), list):
            return cell
        problem = cell if isinstance(cell, str) else ""
        if self._alpaca:
            self.joined |= dict.fromkeys(self._alpaca)
            problem = "\n".join(_text_of(cells[name]) for name in self._alpaca if _is_filled(cells.get(name)))
        if not problem.strip():
            return cell
        for name in (*reversed(self._before), *self._after):
            part = _text_of(cells[name]) if _is_filled(cells.get(name)) else ""
            if part and not _repeats(part, problem):
                gap = "\n" if "\n" in part else " "
                problem = f"{problem.rstrip()}{gap}{part}" if name in self._after else f"{part}{gap}{problem.lstrip()}"
                self.joined[name] = None
        for name in self._numbers:
            self.joined[name] = None
            return _with_numbers(problem, cells.get(name)) or Drop.INCOMPLETE
        return problem


def _named(kind: re.Pattern[str], name: str) -> bool:
    return kind.fullmatch(column_key(name)) is not None


def _has_a_series(names: Iterable[str]) -> bool:
    """Whether three columns differ only in a last letter or digit, as `A`, `B`, `C` or `ans0`, `ans1`, `ans2` do."""
    stems = Counter(found[1] for name in names if (found := _SERIES.fullmatch(column_key(name))))
    return max(stems.values(), default=0) >= 3


def _squeezed(text: str) -> str:
    return re.sub(r"\\(?:mathrm|text)|[\s${}~]", "", text)


def _may_be_part(table: Table, name: str) -> bool:
    if name in table.bulky:
        return _named(_PICTURE, name) or _named(_STORY, name)
    return _named(_OPTIONS, name) or not _IGNORED_NAMES.search(column_key(name))


def _repeats(one: str, other: str) -> bool:
    shorter, longer = sorted(("".join(text.casefold().split()) for text in (one, other)), key=len)
    return shorter in longer and (len(shorter) > _SHORTEST_REPEAT or shorter == longer)


def _shortened(cell: Any) -> Any:
    """Replace a picture or a long text with a marker, so that the sample takes little memory."""
    return _PICTURE_BYTES[0] if _is_picture(cell) else cell if len(str(cell)) <= MAX_PROBLEM_CHARS else _TOO_LONG


def _may_hold(kind: re.Pattern[str], test: Callable[[Any], bool], name: str, examples: Iterable[_Example]) -> bool:
    """A column that is empty in the sample may be filled further down."""
    return not examples or _named(kind, name) or any(test(example.cell) for example in examples)


def _holds(kind: re.Pattern[str], test: Callable[[Any], bool], name: str, cell: Any) -> bool:
    return _is_filled(cell) and ((_named(kind, name) and cell not in (0, "0")) or test(cell))


def _lists_the_answer(example: _Example) -> bool:
    items = nested(example.cell)
    if not isinstance(items, list) or not 3 <= len(texts := set(map(str, items))) == len(items) <= 10:
        return False
    return example.answer in texts and not texts & set(_NUMBER.findall(example.problem))


def _is_story(name: str, examples: Sequence[_Example]) -> bool:
    if _named(_STORY, name):
        return not examples or mostly(_is_more_than_a_title, examples)
    # A solution shows the answer, and a translation or a hint repeats the problem's numbers.
    return mostly(_adds_numbers, examples) and not mostly(_shows_the_answer, examples)


def _is_more_than_a_title(example: _Example) -> bool:
    """Whether the cell holds more than the name of a topic or of a contest."""
    text = _text_of(example.cell)
    is_needed = keywords.has_number(text) and not keywords.has_number(example.problem)
    return (
        example.cell is _TOO_LONG or is_needed or len(text.split()) > 7 or bool(re.search(r"[\n=$,，]|[.。:]\Z", text))
    )


def _adds_numbers(example: _Example) -> bool:
    problem, _, cell = example
    if not problem or not isinstance(nested(cell), str | list):
        return False
    text = _text_of(cell)
    theirs, ours, words = numbers_in(text), numbers_in(problem), keywords.content_words(text)
    is_prose, is_table = len(words) > 2 and re.search(r"[.。,，:](?!\d)", text), text.count("\n") > 1 and words
    if not (theirs - ours and (is_prose or is_table)) or problem.strip() in text or 2 * len(theirs & ours) > len(ours):
        return False
    on_the_subject = words & keywords.content_words(problem)
    is_worked = keywords.FORMAT_MARKUP.search(text) or (ours and "=" in text)
    return bool(on_the_subject or (not ours and len(theirs) > 1)) and not is_worked


def _shows_the_answer(example: _Example) -> bool:
    answer = rf"(?<![\d.]){re.escape(example.answer)}(?!\d|\.\d*[1-9])"
    return bool(example.answer and re.search(answer, _text_of(example.cell).replace(",", "")))


def _holds_the_question(example: _Example) -> bool:
    """Whether this column has the question, while the problem's column has only the story."""
    problem, _, cell = example
    if not (problem and isinstance(cell, str)) or keywords.asks(problem):
        return False
    if not (cell.rstrip().endswith(("?", "？")) or keywords.ASKS.match(cell)):
        return False
    ours = numbers_in(problem)
    return 2 * len(numbers_in(cell) & ours) < len(ours) and len(cell) < 300


def _fills_slots(example: _Example) -> bool:
    rest = _SLOT.sub("", example.problem)
    return example.cell is not _TOO_LONG and not re.search(r"\d|\$.*\$", rest) and bool(_with_numbers(*example[::2]))


def _is_filled(cell: Any) -> bool:
    if isinstance(cell, Mapping | list):
        return any(map(_is_filled, cell.values() if isinstance(cell, Mapping) else cell))
    if isinstance(cell, str):
        return cell[:20].strip().casefold() not in ("", "none", "null", "nan", "n/a", "no", "false", "-", "[]", "{}")
    return cell is not None and cell is not False and cell == cell  # NaN is not itself


def _is_picture(cell: Any) -> bool:
    cell = nested(cell)
    if isinstance(cell, Mapping | list):
        return any(map(_is_picture, cell.values() if isinstance(cell, Mapping) else cell))
    if isinstance(cell, str):
        return _PICTURE_FILE.search(cell if len(cell) < 2000 else cell[:20]) is not None
    return cell.startswith(_PICTURE_BYTES) if isinstance(cell, bytes) else type(cell).__module__.startswith("PIL.")


def _is_options(cell: Any) -> bool:
    """Whether the cell lists items under the letters A, B and C, with no question before them."""
    cell = nested(cell)
    if isinstance(cell, Mapping):
        return {"A", "B", "C"} <= {str(key).upper() for key in cell} and isinstance(cell.get("A"), str)
    text = " ".join(map(str, cell)) if isinstance(cell, list) else cell
    return isinstance(text, str) and len(text) < 2000 and options_start(text) in range(4)


def _text_of(cell: Any) -> str:
    """The cell as text. Each item of a list becomes a line, and a nested list becomes a row of a table."""
    cell = nested(cell)
    if isinstance(cell, Mapping):
        cell = [[key, *(value if isinstance(value, list) else [value])] for key, value in cell.items()]
    if isinstance(cell, list):
        return "\n".join(" | ".join(map(str, line)) if isinstance(line, list) else str(line) for line in cell)
    return str(cell).strip()


def _with_numbers(problem: str, cell: Any) -> str:
    """Put the numbers of `cell` into the problem's slots, such as `number0`. Return "" if they do not match."""
    written = _text_of(cell)
    numbers = [re.sub(r"\.0+$", "", number) for number in _NUMBER.findall(written)]
    indices = sorted({int(slot["index"]) for slot in _SLOT.finditer(problem)})
    if len(numbers) < 2 or re.search(r"[^\d\s.,;/\[\]-]|\d,\d{3}", written):
        return ""
    if indices not in (list(range(len(numbers))), list(range(1, len(numbers) + 1))):
        return ""
    return _SLOT.sub(lambda slot: numbers[int(slot["index"]) - indices[0]], problem)
