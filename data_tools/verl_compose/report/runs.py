"""Training runs, read from the files of verl's file logger: one `{"step": ..., "data": {...}}` a line."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path

import orjson

from verl_compose.report.checkpoints import NoCurriculum, read_curriculum
from verl_compose.report.groups import LoggedGroup, example_groups, group_metrics
from verl_composition.curriculum.listing import SeedRow, list_seeds
from verl_composition.errors import CompositionError
from verl_composition.sampling.run_folder import RunFolder

Metrics = dict[str, float]
Series = dict[int, float]

_VALIDATION = re.compile(r"val-core/(?P<source>.+)/(?P<variable>acc|reward)/mean@(?P<samples>\d+)")
_DEPTH_SHARE = re.compile(r"composition/depth_(\d+)/share")
_POSITION = re.compile(r"composition/position_(\d+)/acc")
_SOURCE = re.compile(r"composition/source/(.*)/share", re.DOTALL)


@dataclass
class TrainingRun:
    name: str
    steps: dict[int, Metrics] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    examples: list[LoggedGroup] = field(default_factory=list)
    suspects: list[SeedRow] = field(default_factory=list)
    suspects_step: int | None = None
    """The step of the checkpoint that `suspects` come from, or None if no checkpoint tracks suspects."""
    may_be_adaptive: bool = False
    """An adaptive curriculum holds the pass rate near one half, so that the pass rate does not show progress."""

    def series(self, key: str) -> Series:
        return {step: metrics[key] for step, metrics in self.steps.items() if key in metrics}

    def latest(self, key: str) -> float | None:
        return next(reversed(self.series(key).values()), None)

    def metric_names(self) -> set[str]:
        return set().union(*self.steps.values())

    def stage_switches(self) -> list[int]:
        """The first step of each stage after the first."""
        stages = self.series("composition/stage").items()
        return [step for (_, before), (step, stage) in pairwise(stages) if stage != before]

    def depth_shares(self) -> dict[int, Series]:
        """Each depth's share of a step's groups. A depth that a step does not log had none."""
        keys = {int(match[1]): match[0] for match in map(_DEPTH_SHARE.fullmatch, self.metric_names()) if match}
        steps = [step for step, metrics in self.steps.items() if any(key in metrics for key in keys.values())]
        return {depth: {step: self.steps[step].get(keys[depth], 0.0) for step in steps} for depth in sorted(keys)}

    def positions(self) -> dict[int, Series]:
        """Accuracy by a problem's position in its chain."""
        matches = filter(None, map(_POSITION.fullmatch, self.metric_names()))
        return dict(sorted((int(match[1]), self.series(match[0])) for match in matches))

    def sources(self) -> list[str]:
        """The data sources, starting with the one that was trained on most."""
        shares = {m[1]: sum(self.series(m[0]).values()) for m in map(_SOURCE.fullmatch, self.metric_names()) if m}
        return sorted(shares, key=lambda source: (-shares[source], source))

    def validation(self) -> dict[tuple[str, str], Series]:
        """Mean validation scores by data source and variable, which is `acc` or `reward`.

        verl names the number of samples in the key. It is dropped, so that runs that differ in it share axes.
        """
        curves: dict[tuple[str, str], Series] = {}
        for match in filter(None, map(_VALIDATION.fullmatch, sorted(self.metric_names()))):
            curves.setdefault((match["source"], match["variable"]), {}).update(self.series(match[0]))
        return {key: dict(sorted(series.items())) for key, series in curves.items()}


def read_run(name: str, launches: Sequence[Path], checkpoints: Path | None = None) -> TrainingRun:
    """Read the metrics logs. The group log and checkpoints only add detail, so damage there becomes a note."""
    folder = RunFolder(checkpoints) if checkpoints else None
    if folder and not launches:
        note = "Read from the group log. Progress and validation are only in the log of trainer.logger=[console,file]."
        run = TrainingRun(name, group_metrics(folder), [note], may_be_adaptive=True)
    else:
        run = _joined_launches(name, launches)
        run.may_be_adaptive = bool({"composition/depth_cap", "composition/uniform_pass_rate"} & run.metric_names())
    if folder:
        try:
            run.examples = example_groups(folder)
        except CompositionError as error:
            run.notes.append(f"No prompts are shown. {error}")
        run.notes += folder.notes
        _read_suspects(run, folder.root)
    if run.suspects_step is None and run.latest("composition/suspect_seeds"):
        run.notes.append("Some seeds are suspect. `verl-compose seeds` names them, from one of the run's checkpoints.")
    return run


def _read_suspects(run: TrainingRun, checkpoints: Path) -> None:
    try:
        saved = read_curriculum(checkpoints)
        if "ledger" in saved.state:
            run.suspects, run.suspects_step = [row for row in list_seeds(saved.state) if row["suspect"]], saved.step
    except NoCurriculum:
        pass
    except (CompositionError, OSError) as error:  # verl may be writing it, or have just removed it
        run.notes.append(f"No suspect seeds are shown. {error}")


def _joined_launches(name: str, launches: Sequence[Path]) -> TrainingRun:
    """Join the logs of a run's launches, oldest first, into the history that led to its latest weights."""
    run = TrainingRun(name)
    trained: list[int] = []
    abandoned = 0
    for path in launches:
        for step, metrics in _records(path, run.notes):
            # Training a step again replaces it and all later steps. Validating a loaded checkpoint does not.
            if not all(key.startswith("val-") for key in metrics):
                while trained and trained[-1] >= step:
                    del run.steps[trained.pop()]
                    abandoned += 1
                trained.append(step)
            run.steps.setdefault(step, {}).update(metrics)
    if not run.steps:
        raise CompositionError(f"{launches[-1]}: no step has been logged yet. Try again after the run's first step.")
    if abandoned:
        run.notes.append(f"{abandoned} steps are left out, because a later launch resumed from before them.")
    run.steps = dict(sorted(run.steps.items()))
    return run


def is_log(path: Path) -> bool:
    """Whether `path` starts as the file logger's files do."""
    with path.open("rb") as file:
        return re.match(rb'\s*\{\s*"(step|data)"', file.read(64)) is not None


def _records(path: Path, notes: list[str]) -> Iterator[tuple[int, Metrics]]:
    with path.open("rb") as file:
        for number, line in enumerate(file, 1):
            try:
                record = orjson.loads(line)
            except orjson.JSONDecodeError:
                if not line.strip():
                    continue
                if not line.endswith(b"\n") and line.startswith((b"{", b"\0")):
                    notes.append(f"The last line of {path.name} is half written and is left out.")
                    return
                record = None
            match record:
                case {"step": int(step), "data": dict(data)}:
                    # The logger writes NaN as null.
                    yield step, {key: float(value) for key, value in data.items() if isinstance(value, int | float)}
                case _:
                    raise CompositionError(
                        f'{path}, line {number} is not the {{"step": ..., "data": {{...}}}} that verl\'s file logger '
                        "writes. Train with trainer.logger=[console,file] and give that log, or remove a damaged line."
                    )
