"""Tells the command's arguments apart: training runs and evaluation results, each with a name of its own."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from verl_compose.evaluate.result import RESULT_FILE, Result, read_stored
from verl_compose.report.runs import TrainingRun, is_log, read_run
from verl_composition.errors import CompositionError

_LAUNCHES = "metrics"
_UNNAMED_FILES = (RESULT_FILE, "metrics.jsonl")


@dataclass(frozen=True)
class Input:
    path: Path
    """The path that it is named after, unless it has a `label`."""
    files: list[Path]
    label: str = ""


def find_inputs(arguments: Sequence[str]) -> list[Input]:
    inputs = []
    for argument in arguments:
        label, path = "", Path(argument).expanduser()
        if not path.exists() and "=" in argument:
            label, _, rest = argument.partition("=")
            path = Path(rest).expanduser()
        if not path.exists():
            raise CompositionError(f"{path}: no such file or folder. Give a run's log or folder, or `eval`'s folder.")
        found = list(_find(path.absolute()))
        if not found:
            raise CompositionError(
                f"{path} holds no {_LAUNCHES}/*.jsonl or *.jsonl from verl's file logger, and no {RESULT_FILE}. "
                "Train with trainer.logger=[console,file], or let `verl-compose eval` finish."
            )
        for named, files in found:
            inputs.append(Input(named, files, f"{label}/{named.name}" if label and len(found) > 1 else label))
    return inputs


def read_inputs(inputs: Sequence[Input]) -> tuple[list[TrainingRun], dict[str, Result]]:
    logs = [one for one in inputs if not _is_result(one)]
    stored = [one for one in inputs if _is_result(one)]
    runs = [read_run(name, one.files) for name, one in zip(_names(logs), logs, strict=True)]
    return runs, {name: read_stored(one.files[0], Result) for name, one in zip(_names(stored), stored, strict=True)}


def _is_result(one: Input) -> bool:
    return one.files[0].suffix == ".json" and not is_log(one.files[0])


def _find(path: Path) -> Iterator[tuple[Path, list[Path]]]:
    if not path.is_dir():
        yield (path.parent if path.name in _UNNAMED_FILES else path.with_suffix("")), [path]
    elif (path / RESULT_FILE).is_file():
        yield path, [path / RESULT_FILE]
    elif launches := sorted((path if path.name == _LAUNCHES else path / _LAUNCHES).glob("*.jsonl")):
        yield launches[0].parent.parent, launches
    else:
        # verl's own layout: a project's folder, with one file an experiment.
        for log in filter(is_log, sorted(path.glob("*.jsonl"))):
            yield from _find(log)
        for folder in sorted(path.iterdir()):
            has_logged = any(log.stat().st_size for log in folder.glob(f"{_LAUNCHES}/*.jsonl"))
            if has_logged or (folder / RESULT_FILE).is_file():
                yield from _find(folder)


def _names(inputs: Sequence[Input]) -> list[str]:
    """Each input's label, or else the shortest end of its path that tells it from the others."""
    paths = [one.path.resolve().parts for one in inputs]
    names, seen = [], Counter[str]()
    for one, parts in zip(inputs, paths, strict=True):
        length = 1
        while any(other != parts and other[-length:] == parts[-length:] for other in paths):
            length += 1
        # A file name need not be valid Unicode, and a page must be.
        name = (one.label or "/".join(parts[-length:])).encode(errors="replace").decode()
        seen[name] += 1
        names.append(name if seen[name] == 1 else f"{name} ({seen[name]})")
    return names
