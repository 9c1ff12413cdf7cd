"""Training runs, read from a run folder or from the files of verl's file logger."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from statistics import fmean
from typing import Any

import orjson

from verl_compose.report.checkpoints import NoCurriculum, read_curriculum
from verl_compose.report.groups import LoggedGroup, example_groups, group_metrics
from verl_composition.curriculum.listing import SeedRow, list_seeds
from verl_composition.errors import CompositionError
from verl_composition.sampling.run_folder import Metrics, RunFolder, ValidationResult, named_steps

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
    label: str = ""
    """The name that the user gave, which several runs may share."""
    manifest: dict[str, Any] = field(default_factory=dict)
    results: dict[str, dict[int, dict[str, ValidationResult]]] = field(default_factory=dict)
    """Each validation problem's result, by data source, step and key."""

    @property
    def settings(self) -> dict[str, Any]:
        return self.manifest.get("settings", {})

    @cached_property
    def tokens(self) -> dict[int, int]:
        """The tokens generated up to each step. A log that has no totals is summed, as far as its first gap."""
        totals = {0: 0}
        for step, metrics in self.steps.items():
            if "composition/tokens_total" in metrics:
                totals[step] = round(metrics["composition/tokens_total"])
            elif step - 1 in totals and (generated := _generated(metrics)) is not None:
                totals[step] = totals[step - 1] + round(generated)
        return totals

    @cached_property
    def accuracies(self) -> dict[str, Series]:
        """Validation accuracy by data source. Where each problem's result was kept, it is the mean of those."""
        curves = {source: series for (source, variable), series in self.validation().items() if variable == "acc"}
        for source, steps in self.results.items():
            means = {step: fmean(one.correct / one.total for one in some.values()) for step, some in steps.items()}
            curves[source] = dict(sorted((curves.get(source, {}) | means).items()))
        return curves

    def cost(self) -> dict[str, float | None]:
        """What the whole run has cost, with None for what its log does not say."""
        totals = {name: self.latest(f"composition/{name}_total") for name in ("prompt_tokens", "seconds", "gpu_hours")}
        return {"tokens": self.tokens.get(max(self.steps)), **totals}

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


def read_run(name: str, launches: Sequence[Path], checkpoints: Path | None = None, label: str = "") -> TrainingRun:
    """`launches` are logs of verl's file logger, oldest first. Damage and gaps become notes."""
    run, folder = TrainingRun(name, label=label), RunFolder(checkpoints) if checkpoints else None
    _join_launches(run, launches)
    if folder and (own := folder.metrics()):
        # Our own log follows the resumed checkpoint. verl's logs add only the steps of a release that kept none.
        run.steps = {step: metrics for step, metrics in run.steps.items() if step <= min(own)}
        run.steps |= {step: run.steps.get(step, {}) | metrics for step, metrics in own.items()}
        # Gaps are named below.
        folder.notes = [note for note in folder.notes if not note.startswith("The metrics log")]
    run.may_be_adaptive = bool({"composition/depth_cap", "composition/uniform_pass_rate"} & run.metric_names())
    if folder and not run.steps and (tallied := group_metrics(folder)):
        run.steps, run.may_be_adaptive = tallied, True
        run.notes.append("Read from the group log, which holds no progress and no validation.")
    if not run.steps:
        place = launches[-1] if launches else checkpoints
        damage = [*run.notes, *(folder.notes if folder else ())]
        raise CompositionError(" ".join([f"{place}: no step has been logged yet.", *damage]))
    if missing := sorted(set(range(1, max(run.steps))).difference(run.steps)):
        run.notes.append(f"The metrics log lacks {named_steps(missing)}.")
    for metrics in run.steps.values():
        if "composition/position_1/acc" not in metrics:  # Earlier releases logged 0 where nothing could be measured.
            metrics.pop("composition/right_after_wrong", None)
    if folder:
        _read_folder(run, folder)
    if run.suspects_step is None and run.latest("composition/suspect_seeds"):
        run.notes.append("Some seeds are suspect. `verl-compose seeds` names them, from one of the run's checkpoints.")
    return run


def _generated(metrics: Metrics) -> float | None:
    """The tokens that one step generated, for a log of plain verl or of a release that did not count them."""
    try:
        if "composition/groups" not in metrics:
            response, prompt = metrics["response_length/mean"], metrics["prompt_length/mean"]
            return metrics["perf/total_num_tokens"] * response / (response + prompt)
        prompts, kept, surplus, filled, cost = (
            metrics[f"composition/{name}"]
            for name in ("prompts", "yield", "surplus", "filled", "tokens_per_kept_group")
        )
        return cost * prompts * kept / (1 + surplus - filled)
    except (KeyError, ZeroDivisionError):
        return None


def _read_folder(run: TrainingRun, folder: RunFolder) -> None:
    run.manifest = folder.manifest()
    for step, results in folder.validation().items():
        for one in results:
            if one.total:
                run.results.setdefault(one.source, {}).setdefault(step, {})[one.key] = one
    try:
        run.examples = example_groups(folder)
    except CompositionError as error:
        run.notes.append(f"No prompts are shown. {error}")
    run.notes += folder.notes
    _read_suspects(run, folder.root)


def _read_suspects(run: TrainingRun, checkpoints: Path) -> None:
    try:
        saved = read_curriculum(checkpoints)
        if "ledger" in saved.state:
            run.suspects, run.suspects_step = [row for row in list_seeds(saved.state) if row["suspect"]], saved.step
    except NoCurriculum:
        pass
    except (CompositionError, OSError) as error:  # verl may be writing it, or have just removed it
        run.notes.append(f"No suspect seeds are shown. {error}")


def _join_launches(run: TrainingRun, launches: Sequence[Path]) -> None:
    """Join the logs of a run's launches, oldest first, into the history that led to its latest weights."""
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
    if abandoned:
        run.notes.append(f"{abandoned} steps are left out, because a later launch resumed from before them.")
    run.steps = dict(sorted(run.steps.items()))


def is_log(path: Path) -> bool:
    """Whether `path` starts as the file logger's files do."""
    with path.open("rb") as file:
        return re.match(rb'\s*\{\s*"(step|data)"', file.read(64)) is not None


def _records(path: Path, notes: list[str]) -> Iterator[tuple[int, Metrics]]:
    damaged = []
    with path.open("rb") as file:
        for number, line in enumerate(file, 1):
            try:
                record = orjson.loads(line)
            except orjson.JSONDecodeError:
                if not line.strip():
                    continue
                if not line.endswith(b"\n") and line.startswith((b"{", b"\0")):
                    notes.append(f"The last line of {path.name} is half written and is left out.")
                    break
                record = None
            match record:
                case {"step": int(step), "data": dict(data)}:
                    # The logger writes NaN as null.
                    yield step, {key: float(value) for key, value in data.items() if isinstance(value, int | float)}
                case _:
                    damaged.append(number)
    if damaged:
        others = f" So are {len(damaged) - 1:,} other lines." if damaged[1:] else ""
        notes.append(
            f'{path}, line {damaged[0]} is not the {{"step": ..., "data": {{...}}}} that verl\'s file logger writes, '
            f"and is left out.{others}"
        )
