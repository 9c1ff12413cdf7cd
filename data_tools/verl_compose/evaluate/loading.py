"""Loads the benchmarks named on the command line: removes repeated problems and builds each prompt."""

import hashlib
import logging
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from verl_compose.evaluate.catalogue import CATALOGUE
from verl_compose.evaluate.layouts import HEADERS, BenchmarkLayout, UsableRow
from verl_compose.evaluate.multiple_choice import LETTERS
from verl_compose.evaluate.options import BenchmarkOptions
from verl_compose.evaluate.plan import Benchmark, Problem
from verl_compose.evaluate.result import Origin
from verl_compose.evaluate.validation_files import recorded_option_seed
from verl_composition.analysis.seeds.drops import Drop
from verl_composition.answers.golds import GOLD_FAULTS
from verl_composition.chains.composer import Composer
from verl_composition.chains.record import has_record
from verl_composition.chains.render import PromptStyle
from verl_composition.chains.rows import to_row
from verl_composition.chains.text import seed_id
from verl_composition.chains.types import Seed
from verl_composition.errors import CompositionError
from verl_composition.reward.comparison import gold_fault
from verl_composition.tables.sources import open_tables
from verl_composition.tables.table import Table, column_key

_NAMES = {column_key(name): name for name in CATALOGUE}
_NAMED = re.compile(r"(\w[\w.-]*)=(.+)", re.DOTALL)
_DEGREES = re.compile(r"(\d+)\s*(?:\^\s*\{?\\circ\}?|°)")
_LOCATIONS_SHOWN = 5  # How many rows a note lists before it only counts the rest.

_LeftOut = defaultdict[str, list[str]]
"""The locations of the rows that cannot be used, by reason."""


def resolve(arguments: Sequence[str]) -> dict[str, list[str]]:
    """The sources of each benchmark, from NAME, NAME=SOURCE or SOURCE. Sources given the same NAME are joined."""
    sources: dict[str, list[str]] = {}
    for argument in dict.fromkeys(arguments):
        path = Path(argument).expanduser()
        named = None if path.exists() else _NAMED.fullmatch(argument)
        if named:
            name, source = named[1], named[2]
        elif column_key(argument) in _NAMES and not path.is_file():
            name, source = argument, CATALOGUE[_NAMES[column_key(argument)]].hub
        elif path.exists():
            name, source = (path.resolve().name if path.is_dir() else path.stem), argument
        elif re.fullmatch(r"[\w-]*", argument):
            raise CompositionError(f"`{argument}` is no file and no benchmark. Choose from: {', '.join(CATALOGUE)}.")
        else:
            hubs = {entry.hub.partition(":")[0]: name for name, entry in CATALOGUE.items()}
            name, source = hubs.get(argument, path.name.partition(":")[0]), argument
        name = _NAMES.get(column_key(name), name)
        if name in sources and not named:
            raise CompositionError(f"{sources[name][0]} and {source} are both called {name}. Write one as NAME=SOURCE.")
        sources.setdefault(name, []).append(source)
    return sources


def load_benchmarks(sources: dict[str, list[str]], options: BenchmarkOptions) -> dict[str, Benchmark]:
    benchmarks = {}
    for name, its_sources in sources.items():
        benchmarks[name] = _load(name, its_sources, options)
        for note in benchmarks[name].origin.notes:
            logging.getLogger(__name__).warning("%s: %s", name, note)
    return benchmarks


def _load(name: str, sources: Sequence[str], options: BenchmarkOptions) -> Benchmark:
    tables = [table for source in sources for table in open_benchmark(name, source, options.encoding)]
    left_out: _LeftOut = defaultdict(list)
    items = list(_read(name, tables, options, left_out))
    notes = [
        f"Repaired {item.location}, where a missing quote had put the answer in the problem."
        for item in items
        if item.repaired
    ]

    items, repeats = _deduplicate(items, left_out)
    if repeats:
        notes.append(f"Left out {repeats:,} repeats of other rows.")
    if _one_letter_is_always_right(items):
        notes.append(f"Every answer is {items[0].answer}, so the options are shuffled.")
        left_out["options_cannot_be_shuffled"] += [item.location for item in items if not item.choice]
        items = [replace(item, needs_shuffle=True) for item in items if item.choice]
    notes += [f"Left out as {reason}: {_listed(locations)}" for reason, locations in left_out.items() if locations]
    if not items:
        raise CompositionError(
            f"{', '.join(sources)} has no usable problem. {' '.join(notes) or 'It has no rows.'} Check its columns "
            "(see --problem-column and --answer-column); options must be a list, or lines like `A. text`."
        )
    if name in CATALOGUE and len(items) != CATALOGUE[name].problems:
        notes.append(f"{len(items):,} problems, where the published benchmark has {CATALOGUE[name].problems:,}.")
    if options.limit and options.limit < len(items):
        notes.append(f"--limit keeps {options.limit:,} of {len(items):,} problems.")
        # Ids are hashes, so the lowest are a fair sample, and the same one in every copy and for every model.
        kept = {item.id for item in sorted(items, key=lambda item: item.id)[: options.limit]}
        items = [item for item in items if item.id in kept]
    notes += _gold_notes(items)
    if theirs := sum(bool(item.row and not has_record(item.row.get("extra_info"))) for item in items):
        notes.append(f"{theirs:,} verl rows keep their own prompt and scorer. --reward boxed asks them for a box.")
    if any(item.row for item in items) and options.changes_prompts:
        notes.append(
            "verl-compose wrote these prompts, so they are sent unchanged: --instruction and --system are ignored."
        )

    shuffled = any(item.needs_shuffle for item in items)
    option_seed = options.option_seed if shuffled else recorded_option_seed(tables[0].path)
    digest = digest_of(f"{item.id} {item.gold}" for item in items)
    origin = Origin(name, ", ".join(sources), digest, option_seed, tuple(notes))
    return Benchmark(origin, [_problem(name, index, item, options) for index, item in enumerate(items)])


def open_benchmark(name: str, source: str, encoding: str | None) -> list[Table]:
    try:
        return open_tables(source, split="test", headers=HEADERS, encoding=encoding)
    except CompositionError as error:
        entry = CATALOGUE.get(name)
        if entry is None or source.partition(":")[0] != entry.hub.partition(":")[0]:
            raise
        gate = (
            " It is gated: accept its terms on the hub's page for Idavidrein/gpqa, then set HF_TOKEN or run "
            "`hf auth login`."
        )
        raise CompositionError(
            f"{entry.title} cannot be loaded from the hub.{gate * (name == 'gpqa_diamond')} For a local copy write "
            f"{name}=FILE, or name only the other benchmarks. The cause: {error}"
        ) from error


def _read(name: str, tables: Sequence[Table], options: BenchmarkOptions, left_out: _LeftOut) -> Iterator[UsableRow]:
    reward = "boxed" if options.changes_prompts else options.reward
    columns = {"problem_column": options.problem_column, "answer_column": options.answer_column}
    is_aime = name in ("aime24", "aime25")
    for table in tables:
        for location, one in BenchmarkLayout(table, published=name in CATALOGUE, reward=reward, **columns).items():
            location += f" of {table.name}" if len(tables) > 1 else ""
            if isinstance(one, str):
                left_out[one].append(location)
                continue
            # An AIME answer is a bare integer, though one copy writes an angle.
            angle = _DEGREES.fullmatch(one.answer) if is_aime else None
            yield replace(one, location=location, answer=angle[1] if angle else one.answer)


def _deduplicate(items: Sequence[UsableRow], left_out: _LeftOut) -> tuple[list[UsableRow], int]:
    """One copy of each problem whose copies agree on the answer, with its id, and the number of repeats."""
    copies: dict[tuple[str, object], list[UsableRow]] = defaultdict(list)
    for item in items:
        copies[item.choice.id if item.choice else seed_id(item.text), item.serial].append(item)
    kept, repeats, seen = [], 0, Counter[str]()
    for (id_, _), (first, *others) in copies.items():
        if any(other.gold != first.gold for other in others):
            left_out[Drop.CONFLICTING_DUPLICATE.value] += [item.location for item in (first, *others)]
        else:
            seen[id_] += 1
            repeats += len(others)
            kept.append(replace(first, id=id_ if seen[id_] == 1 else f"{id_}-{seen[id_]}"))
    return kept, repeats


def _one_letter_is_always_right(items: Sequence[UsableRow]) -> bool:
    """Whether a model that always says one letter would score 100%."""
    answers = {item.answer for item in items}
    as_given = not any(item.needs_shuffle or item.row for item in items)
    return as_given and len(items) > 1 and len(answers) == 1 and answers <= set(LETTERS)


def _gold_notes(items: Sequence[UsableRow]) -> list[str]:
    locations = defaultdict(list)
    for item in items:
        if fault := gold_fault(item.answer):
            locations[fault].append(item.location)
    return [
        f"Rules cannot grade {len(found):,} of {len(items):,} golds safely ({fault}: {GOLD_FAULTS[fault]}). "
        f"They stay in: {_listed(found)}"
        for fault, found in locations.items()
    ]


def _listed(locations: Sequence[str]) -> str:
    more = len(locations) - _LOCATIONS_SHOWN
    return ", ".join(locations[:_LOCATIONS_SHOWN]) + (f" and {more:,} more." if more > 0 else ".")


def digest_of(lines: Iterable[str]) -> str:
    return hashlib.sha256("\n".join(sorted(lines)).encode(errors="replace")).hexdigest()[:12]


def _problem(name: str, index: int, item: UsableRow, options: BenchmarkOptions) -> Problem:
    if item.row:
        return Problem(item.id, item.row)
    text, answer = item.text, item.answer
    if item.choice and item.needs_shuffle:
        choice = item.choice.shuffled(options.option_seed)
        text, answer = choice.text, choice.letter
    seed = Seed.create(text, answer, CATALOGUE[name].domain if name in CATALOGUE else "math")
    chain = Composer(PromptStyle(options.instruction, options.system)).plain(seed)
    return Problem(item.id, to_row(chain, name, index, "test"))
