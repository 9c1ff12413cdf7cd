"""Finds the training runs, evaluations and forecasts that the command's arguments refer to, and names each."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, NamedTuple

from verl_compose.evaluate.result import RESULT_FILE, Result, read_stored
from verl_compose.forecast.result import FORECAST_FILE, Forecast, is_forecast
from verl_compose.report.checkpoints import CHECKPOINTS
from verl_compose.report.runs import TrainingRun, is_log, read_run
from verl_composition.errors import CompositionError
from verl_composition.sampling.run_folder import RunFolder, step_files

# The subfolder of a run in which the recipes of earlier releases kept one metrics log for each launch.
_METRICS_FOLDER = "metrics"
_RESULT_FILES = (RESULT_FILE, FORECAST_FILE)
# These file names say nothing about a run, so it is named after their folder.
_UNNAMED_FILES = (*_RESULT_FILES, "metrics.jsonl")


@dataclass(frozen=True)
class Input:
    path: Path
    """The input is named after this path, unless the user gave it a `label`."""
    files: list[Path]
    """Empty for a run that has no log besides those in its run folder, which is `checkpoints`."""
    checkpoints: Path | None = None
    label: str = ""

    @property
    def kind(self) -> Literal["run", "result", "forecast"]:
        if not self.files or self.files[0].suffix != ".json" or is_log(self.files[0]):
            return "run"
        return "forecast" if is_forecast(self.files[0]) else "result"


class ReportInputs(NamedTuple):
    runs: list[TrainingRun]
    results: dict[str, Result]
    forecasts: dict[str, Forecast]


def find_inputs(arguments: Sequence[str]) -> list[Input]:
    inputs = []
    for argument in arguments:
        label, path = "", Path(argument).expanduser()
        if not path.exists() and "=" in argument:
            label, _, rest = argument.partition("=")
            path = Path(rest).expanduser()
        if not path.exists():
            raise CompositionError(
                f"{path}: no such file or folder. Give a run's log or folder, or the folder of `eval` or `forecast`."
            )
        found = list(_find(path.absolute()))
        if not found:
            raise CompositionError(
                f"{path} holds no run, no log of trainer.logger=[console,file], and no {' or '.join(_RESULT_FILES)}. "
                "Give a run's trainer.default_local_dir, or let `verl-compose eval` or `forecast -o` finish."
            )
        for one in found:
            inputs.append(replace(one, label=f"{label}/{one.path.name}" if label and len(found) > 1 else label))
    return _joined(inputs)


def read_inputs(inputs: Sequence[Input]) -> ReportInputs:
    def named(kind: str) -> Iterator[tuple[str, Input]]:
        some = [one for one in inputs if one.kind == kind]
        return zip(_names(some), some, strict=True)

    return ReportInputs(
        [read_run(name, one.files, one.checkpoints, one.label) for name, one in named("run")],
        {name: read_stored(one.files[0], Result) for name, one in named("result")},
        {name: read_stored(one.files[0], Forecast) for name, one in named("forecast")},
    )


def _find(path: Path) -> Iterator[Input]:
    if not path.is_dir():
        if (folder := RunFolder.find(path.parent)) and path.parent == folder.own:
            yield from _find(folder.root)
        else:
            named = path.parent if path.name in _UNNAMED_FILES else path.with_suffix("")
            yield Input(named, [path], _checkpoints_of(named))
        return
    yield from (stored := _results_in(path))
    folder = RunFolder.find(path)
    if launches := sorted((path if path.name == _METRICS_FOLDER else path / _METRICS_FOLDER).glob("*.jsonl")):
        yield Input(launches[0].parent.parent, launches, _checkpoints_of(launches[0].parent.parent))
    elif folder and folder.metrics_file.is_file():
        yield _input_of(folder)
    elif not stored:
        # verl's own layout: a project's folder, with one file an experiment.
        logs = list(filter(is_log, sorted(path.glob("*.jsonl"))))
        for log in logs:
            yield from _find(log)
        if folder and not logs:
            yield _input_of(folder)
        inner = (one for one in sorted(path.iterdir()) if one.is_dir() and not (folder and one == folder.root))
        for one in sorted(filter(_has_output, inner), key=lambda one: not _is_static(one)):  # A baseline comes first.
            yield from _find(one)


def _input_of(folder: RunFolder) -> Input:
    return Input(folder.root.parent if folder.root.name == CHECKPOINTS else folder.root, [], folder.root)


def _has_output(path: Path) -> bool:
    logs = list(path.glob(f"{_METRICS_FOLDER}/*.jsonl"))
    if (folder := RunFolder.find(path)) and folder.root.is_relative_to(path):
        logs += [folder.metrics_file, *(files[0] for files in step_files(folder.groups_folder).values())]
    return any(log.is_file() and log.stat().st_size for log in logs) or bool(_results_in(path))


def _is_static(path: Path) -> bool:
    folder = RunFolder.find(path)
    return folder is not None and folder.manifest().get("settings", {}).get("composition.mode") == "static"


def _results_in(folder: Path) -> list[Input]:
    return [Input(folder, [folder / name]) for name in _RESULT_FILES if (folder / name).is_file()]


def _checkpoints_of(run: Path) -> Path | None:
    """Look in the run's folder, and where verl saves: `checkpoints/PROJECT/NAME` for `PROJECT/NAME.jsonl`."""
    by_verl = run.parent.parent / CHECKPOINTS / run.parent.name / run.name
    if folder := RunFolder.find(run):
        return folder.root
    return next((folder for folder in (run / CHECKPOINTS, by_verl) if folder.is_dir()), None)


def _joined(inputs: Sequence[Input]) -> list[Input]:
    """A log and a folder of checkpoints that were given the same label are one run, unless the log has its own."""
    given = {one.label: one.checkpoints for one in inputs if not one.files}
    logged = {
        one.label
        for one in inputs
        if one.label and one.files and one.kind == "run"
        if not one.checkpoints or one.checkpoints == given.get(one.label) or not RunFolder.find(one.checkpoints)
    }
    return [
        replace(one, checkpoints=given.get(one.label, one.checkpoints)) if one.label in logged else one
        for one in inputs
        if one.files or one.label not in logged
    ]


def _names(inputs: Sequence[Input]) -> list[str]:
    """Each input's label, or else the shortest suffix of its path that distinguishes it from the others."""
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
