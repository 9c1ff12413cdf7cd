"""Writes and reads what a run leaves in `trainer.default_local_dir`. docs/formats.md describes the files.

The logs always show the steps that led to the checkpoint that was last resumed. A resume moves other steps into folders
named `_replaced_LAUNCH`, which pandas ignores, and brings them back if a checkpoint of that launch is resumed later.
"""

import re
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import orjson
import pyarrow as pa

from verl_composition.errors import CompositionError
from verl_composition.files import StrPath, atomic_path, open_parquet, parquet_writer
from verl_composition.formats import Format

Metrics = dict[str, float]
History = Sequence[tuple[int, str]]
"""The launches that led to a checkpoint, oldest first: the first step that each trained, and its name."""

_STEP_FILE = re.compile(r"step_(\d+)(?:_\d+)?\.parquet")
_URL = re.compile(r"(?P<scheme>\b\w+://)(?:[^/\s]*@)?(?P<rest>[^?#\s]*)\S*")
# Steps that no history accounts for, such as those of an earlier release, count as those of a launch with this name.
_UNKNOWN_LAUNCH = "earlier"


class ValidationResult(NamedTuple):
    """How one validation problem went. Rows with the same prompt and label count as one problem."""

    key: str
    """A hash of the prompt and the label, which is the same in every run."""
    source: str
    correct: int
    total: int
    reward: float
    """The mean over the `total` responses."""
    tokens: int
    prompt: str = ""
    label: str = ""


_TYPES = {str: pa.string(), int: pa.int64(), float: pa.float64()}
_RESULT_SCHEMA = pa.schema(
    [(name, _TYPES[kind]) for name, kind in {"version": int, "step": int, **ValidationResult.__annotations__}.items()]
)


class RunFolder:
    """The readers skip what is damaged or missing, and add a sentence about it to `notes`."""

    def __init__(self, root: StrPath) -> None:
        self.root = Path(root).expanduser()
        self.own = self.root / "composition"
        self.manifest_file, self.metrics_file = self.own / "run.json", self.own / "metrics.jsonl"
        self.bank_file, self.seeds_file = self.own / "bank.parquet", self.own / "seeds.jsonl"
        self.groups_folder, self.validation_folder = self.root / "groups", self.own / "validation"
        self.notes: list[str] = []
        self._last_line: tuple[int, int, dict[str, Any]] | None = None  # the step, offset and data that we last wrote

    @classmethod
    def find(cls, path: StrPath) -> "RunFolder | None":
        """The run folder at `path`, in its subfolder `checkpoints`, or up to two levels above it.

        A folder that has only a group log, as earlier releases left it, counts too.
        """
        path = Path(path).expanduser().absolute()
        inside = [
            folder.parent for folder in (path, path.parent) if re.fullmatch(r"composition|global_step_\d+", folder.name)
        ]
        for folder in map(cls, (path, path / "checkpoints", *inside)):
            if folder.manifest_file.is_file() or folder.metrics_file.is_file() or step_files(folder.groups_folder):
                return folder
        return None

    def manifest(self) -> dict[str, Any]:
        """Empty if the folder has none."""
        if not self.manifest_file.is_file():
            return {}
        text = self.manifest_file.read_text(encoding="utf-8", errors="replace")
        try:
            orjson.loads(text)
        except orjson.JSONDecodeError:
            self._note(f"{self.manifest_file} is damaged, and is left out.")
            return {}
        return Format.RUN_FOLDER.load(text, str(self.manifest_file))

    def write_manifest(self, fields: Mapping[str, Any]) -> None:
        with atomic_path(self.manifest_file) as temporary:
            versioned = {**fields, "version": Format.RUN_FOLDER.version}
            temporary.write_bytes(orjson.dumps(versioned, option=orjson.OPT_INDENT_2 | orjson.OPT_NON_STR_KEYS))

    def metrics(self) -> dict[int, Metrics]:
        """The numbers of each step, in order. Step 0 is the validation before training."""
        steps = self._lines(self.metrics_file)
        self._note_gaps("metrics log", steps, max(steps, default=0))
        return {
            step: {name: float(value) for name, value in data.items() if isinstance(value, int | float)}
            for step, data in steps.items()
        }

    def log(self, step: int, data: Mapping[str, Any], keep_earlier: bool = False) -> None:
        """Add to the line of `step`, which is the last step or a new one. Values that are no numbers are left out."""
        if self._last_line is None:
            self._write_lines(self.metrics_file, steps := self._lines(self.metrics_file))
            if step in steps:
                self._last_line = step, self.metrics_file.stat().st_size - len(_line(step, steps[step])), steps[step]
        last, self._last_line = self._last_line, None  # after a failed write, the next call repairs the file
        offset, before = last[1:] if last and last[0] == step else (self.metrics_file.stat().st_size, {})
        merged = dict(_numbers(data)) | before if keep_earlier else before | dict(_numbers(data))
        with self.metrics_file.open("r+b") as file:
            file.seek(offset)
            file.write(_line(step, merged))
            file.truncate()
        self._last_line = step, offset, merged

    def validation(self) -> dict[int, list[ValidationResult]]:
        """The result of each problem, for each step that was validated."""
        steps = self._tables(step_files(self.validation_folder), ValidationResult._fields, Format.RUN_FOLDER)
        return {step: [ValidationResult(**row) for row in rows] for step, rows in steps}

    def write_validation(self, step: int, results: Iterable[ValidationResult]) -> None:
        """A problem that already has a result for this step keeps it, so that a relaunch changes no comparison."""
        file = self.validation_folder / step_name(step)
        earlier = self._tables({step: [file]} if file.exists() else {}, ValidationResult._fields, Format.RUN_FOLDER)
        rows = [*(one._asdict() for one in results), *(row for _, rows in earlier for row in rows)]
        common = {"version": Format.RUN_FOLDER.version, "step": step}
        table = list({(row["source"], row["key"]): common | row for row in rows}.values())
        with parquet_writer(file, _RESULT_SCHEMA, compression="zstd") as writer:
            writer.write_table(pa.Table.from_pylist(table, _RESULT_SCHEMA))

    def groups(self, columns: Sequence[str], last: int = 0) -> Iterator[tuple[int, list[dict[str, Any]]]]:
        """These columns of the group log, step by step: of all steps, or of the `last` so many."""
        files = step_files(self.groups_folder)
        self._note_gaps("group log", files, max(files, default=0))
        return self._tables(dict(list(files.items())[-last:]), columns, Format.GROUP_LOG)

    def follow(self, history: History, step: int, manifest: Mapping[str, Any]) -> list[int]:
        """Make the logs those of the checkpoint at `step`, and write the manifest. Returns the steps moved aside.

        `history` ends with the launch that is starting. If this is interrupted, the next call completes it.
        """
        shown = self.manifest().get("history", [*history[:-1], (history[-1][0], _UNKNOWN_LAUNCH)])
        moved = self._set_aside(shown, lambda one: one > step or launch_of(shown, one) != launch_of(history, one))
        self.write_manifest({**manifest, "history": history})
        self._bring_back(history, step)
        self._note_gaps("metrics log", self._lines(self.metrics_file), step)
        if logged := step_files(self.groups_folder):
            self._note_gaps("group log", logged, step)
        return moved

    def _set_aside(self, shown: History, is_foreign: Callable[[int], bool]) -> list[int]:
        moved = set()
        for folder in (self.groups_folder, self.validation_folder):
            for step, files in step_files(folder).items():
                for file in files if is_foreign(step) else ():
                    aside = _aside(folder, launch_of(shown, step))
                    if (aside / file.name).exists():
                        aside = _aside(folder, str(time.time_ns()))
                    aside.mkdir(exist_ok=True)
                    file.rename(aside / file.name)
                    moved.add(step)
        lines = self._lines(self.metrics_file)
        foreign = {step: lines.pop(step) for step in list(lines) if is_foreign(step)}
        for launch in {launch_of(shown, step) for step in foreign}:
            file = _aside(self.own, launch) / self.metrics_file.name
            own = {step: data for step, data in foreign.items() if launch_of(shown, step) == launch}
            self._write_lines(file, self._lines(file) | own)
        self._write_lines(self.metrics_file, lines)
        return sorted(moved.union(foreign))

    def _bring_back(self, history: History, last: int) -> None:
        lines: dict[int, dict[str, Any]] = {}
        for launch in {_UNKNOWN_LAUNCH, *(name for _, name in history)}:
            steps = {step for step in range(last + 1) if launch_of(history, step) == launch}
            stored = self._lines(_aside(self.own, launch) / self.metrics_file.name)
            lines |= {step: stored[step] for step in steps & stored.keys()}
            for folder in (self.groups_folder, self.validation_folder):
                for step, files in step_files(_aside(folder, launch)).items():
                    for file in files:
                        if step in steps and not (folder / file.name).exists():
                            file.rename(folder / file.name)
        self._write_lines(self.metrics_file, lines | self._lines(self.metrics_file))

    def _lines(self, file: Path) -> dict[int, dict[str, Any]]:
        steps: dict[int, dict[str, Any]] = {}
        for number, line in enumerate(file.read_bytes().splitlines() if file.is_file() else (), 1):
            with suppress(orjson.JSONDecodeError):
                match orjson.loads(line):
                    case {"step": int(step), "data": dict(data)}:
                        steps.setdefault(step, {}).update(data)
                        continue
            self._note(f"Line {number} of {file} is damaged or half written, and is left out.")
        return dict(sorted(steps.items()))

    def _write_lines(self, file: Path, steps: Mapping[int, Mapping[str, Any]]) -> None:
        self._last_line = None
        with atomic_path(file) as temporary:
            temporary.write_bytes(b"".join(_line(step, steps[step]) for step in sorted(steps)))

    def _tables(
        self, steps: Mapping[int, Sequence[Path]], columns: Sequence[str], kind: Format
    ) -> Iterator[tuple[int, list[dict[str, Any]]]]:
        for step, files in steps.items():
            rows = []
            for file in files:
                try:
                    with open_parquet(file) as parquet:
                        table = parquet.read(list({"version", *columns}))
                    version = max(table["version"].to_pylist(), default=0)
                    # A group log of an earlier release has no column `fresh`.
                    kept = [name for name in columns if name != "fresh" or name in table.column_names]
                    table = table.select(kept) if version <= kind.version else table
                except (CompositionError, KeyError, TypeError):
                    self._note(f"{file} is damaged, and is left out.")
                    continue
                kind.require_readable(version, str(file))
                rows += table.to_pylist()
            if rows:
                yield step, rows

    def _note_gaps(self, log: str, steps: Iterable[int], last: int) -> None:
        if missing := sorted(set(range(1, last + 1)).difference(steps)):
            self._note(f"The {log} in {self.root} lacks {named_steps(missing)}.")

    def _note(self, sentence: str) -> None:
        if sentence not in self.notes:
            self.notes.append(sentence)


def step_name(step: int, part: int = 0) -> str:
    return f"step_{step:07d}{f'_{part:04d}' if part else ''}.parquet"


def step_files(folder: Path) -> dict[int, list[Path]]:
    """The files of a log, by step and in order."""
    files: dict[int, list[Path]] = {}
    for file in sorted(folder.glob("step_*")):
        if name := _STEP_FILE.fullmatch(file.name):
            files.setdefault(int(name[1]), []).append(file)
    return files


def launch_of(history: History, step: int) -> str:
    return next((name for first, name in reversed(history) if first <= step), _UNKNOWN_LAUNCH)


def named_steps(steps: Sequence[int]) -> str:
    """Such as "steps 1 to 3, 7"."""
    present = set(steps)
    firsts, lasts = ([step for step in steps if step + side not in present] for side in (-1, 1))
    spans = (f"{first} to {last}" if last > first else str(first) for first, last in zip(firsts, lasts, strict=True))
    return f"step{'s' if len(steps) > 1 else ''} {', '.join(spans)}"


def without_logins(text: str) -> str:
    """Take the user, password and query out of every URL. Also replace what UTF-8 cannot hold."""
    return _URL.sub(r"\g<scheme>\g<rest>", text).encode(errors="replace").decode()


def _aside(folder: Path, launch: str) -> Path:
    return folder / f"_replaced_{launch}"


def _line(step: int, data: Mapping[str, Any]) -> bytes:
    return orjson.dumps({"step": step, "data": data}) + b"\n"


def _numbers(data: Mapping[str, Any]) -> Iterator[tuple[str, float | None]]:
    """verl's metrics may be NumPy's or torch's numbers. A None is a NaN that was read back."""
    for name, value in data.items():
        with suppress(TypeError, ValueError, RuntimeError):
            if not isinstance(value, str):
                yield str(name), value if value is None or type(value) is int else float(value)
