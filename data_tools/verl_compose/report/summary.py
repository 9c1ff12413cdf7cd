"""A comparison in words, in charts and as JSON, and what each run was trained with."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import Any

from verl_compose.evaluate.catalogue import title_of
from verl_compose.evaluate.tables import Cell, ReportTable
from verl_compose.forecast.tables import short
from verl_compose.intervals import CONFIDENCE
from verl_compose.report import charts
from verl_compose.report.arms import differing_settings
from verl_compose.report.charts import Chart, Line
from verl_compose.report.runs import TrainingRun
from verl_compose.report.verdict import Comparison, SetVerdict
from verl_composition.formats import Format

_MAIN_SETTINGS = (
    "composition.mode",
    "composition.token_budget",
    "algorithm.adv_estimator",
    "data.train_batch_size",
    "actor_rollout_ref.rollout.n",
    "data.max_response_length",
    "actor_rollout_ref.actor.optim.lr",
)


def sentence(verdict: SetVerdict) -> str:
    baseline, run, points = verdict.baseline, verdict.run, 100 * verdict.difference
    claim = {
        "better": f"{run.name} is better than {baseline.name}",
        "worse": f"{run.name} is worse than {baseline.name}",
        "cannot_be_told_apart": f"{run.name} and {baseline.name} cannot be told apart",
        "no_interval": f"{run.name} and {baseline.name} cannot be judged without each problem's result",
    }[verdict.outcome]
    figures = f"{run.accuracy:.1%} against {baseline.accuracy:.1%}, {points:+.1f} points"
    if verdict.interval:
        low, high = (100 * end for end in verdict.interval)
        figures += f" ({CONFIDENCE:.0%} interval {low:+.1f} to {high:+.1f}, over {verdict.problems:,} problems)"
    opening = f"On {title_of(verdict.source)}, at {short(verdict.tokens)} tokens"
    return f"{opening}, {claim}: {figures}; {_tokens_to_best(verdict)}."


def caveats(comparison: Comparison) -> list[str]:
    """What the verdicts do not say, and why any is missing."""
    verdicts, notes = comparison.verdicts, []
    if any(one.interval for one in verdicts):
        notes.append(
            "Each interval covers the choice of validation problems and the sampling of answers, but not the luck of "
            "training: the same settings with another random seed would end somewhere else."
        )
    for one in verdicts:
        for side in (one.baseline, one.run):
            if len(side.accuracy_by_run) > 1:
                scores = ", ".join(f"{accuracy:.1%}" for accuracy in side.accuracy_by_run)
                notes.append(f"On {title_of(one.source)}, the runs of {side.name} scored {scores}.")
    if verdicts:
        notes.append(
            "The baseline's best is the highest of several noisy validations, so it flatters the baseline, and an "
            "equally good run often misses it. Judge by the difference at equal tokens."
        )
    return list(dict.fromkeys([*notes, *comparison.notes]))


def verdict_charts(comparison: Comparison, runs: Sequence[TrainingRun]) -> Iterator[Chart]:
    """An arm has the colour that its first run has in the other charts."""
    names = [run.name for run in runs]
    styles = {arm.name: charts.line_style(names.index(arm.runs[0].name)) for arm in comparison.arms}
    for source in dict.fromkeys(one.source for one in comparison.verdicts):
        verdicts = [one for one in comparison.verdicts if one.source == source]
        sides = [verdicts[0].baseline, *(one.run for one in verdicts)]
        lines = [Line(styles[side.name], dict(side.curve)) for side in sides]
        svg = charts.over_tokens(lines, sorted({one.tokens for one in verdicts}))
        caption = "Validation accuracy. The runs are compared at the dashed line"
        yield Chart(title_of(source), caption, svg, {side.name: styles[side.name] for side in sides})


def setup_tables(runs: Sequence[TrainingRun]) -> Iterator[ReportTable]:
    """What the runs share, and where they differ. Only runs that have a manifest are shown."""
    if not (known := [run for run in runs if run.manifest]):
        return
    facts = [_facts(run) for run in known]
    values = {key: [one.get(key) for one in facts] for one in facts for key in one}
    shared = {key: first for key, (first, *others) in values.items() if all(one == first for one in others)}
    notes = [f"{run.name} has no manifest, so its settings are not known." for run in runs if not run.manifest]
    if differing := {key: some for key, some in values.items() if key not in shared} | dict(differing_settings(known)):
        rows = [[Cell(key), *map(_value, some)] for key, some in differing.items()]
        yield ReportTable("Where the runs differ", ["Setting", *(run.name for run in known)], rows)
    elif len(known) > 1:
        notes.append("The runs differ in no setting.")
    rows = [[Cell(key), _value(value)] for key, value in shared.items() if value is not None]
    yield ReportTable("Model, files and main settings", ["Setting", "Value"], rows, notes)


def as_json(comparison: Comparison, tables: Sequence[ReportTable]) -> str:
    """`tables` are stored as the text that the terminal shows."""
    known = [run for arm in comparison.arms for run in arm.runs if run.manifest]
    runs = [
        {
            "name": run.name,
            "arm": arm.name,
            "steps": max(run.steps),
            "cost": run.cost(),
            "validation": {
                source: [
                    {"step": step, "tokens": run.tokens.get(step), "accuracy": accuracy}
                    for step, accuracy in series.items()
                ]
                for source, series in run.accuracies.items()
            },
            **{key: run.manifest.get(key) for key in ("model", "files", "versions", "settings")},
            "notes": run.notes,
        }
        for arm in comparison.arms
        for run in arm.runs
    ]
    return Format.REPORT.dump(
        {
            "verdicts": [asdict(one) | {"sentence": sentence(one)} for one in comparison.verdicts],
            "notes": caveats(comparison),
            "runs": runs,
            "differing_settings": {
                key: {run.name: run.settings.get(key) for run in known} for key, _ in differing_settings(known)
            },
            "tables": [asdict(table) for table in tables],
        }
    )


def _tokens_to_best(verdict: SetVerdict) -> str:
    baseline, run = verdict.baseline, verdict.run
    if not baseline.tokens_to_baseline_best:
        return f"{baseline.name} never rose above the {baseline.best:.1%} that it began with"
    first = f"{baseline.name} needed {short(baseline.tokens_to_baseline_best)} tokens for its best, {baseline.best:.1%}"
    if run.tokens_to_baseline_best is not None:
        return f"{first}, and {run.name} reached that by {short(run.tokens_to_baseline_best)}"
    close = f", though its {run.best:.1%} is within the noise of it" if verdict.best_is_within_noise else ""
    return f"{first}, and {run.name} did not reach that in {short(run.curve[-1][0])}{close}"


def _facts(run: TrainingRun) -> dict[str, Any]:
    facts: dict[str, Any] = {"model": run.manifest.get("model")}
    for role, title in (("train", "training files"), ("val", "validation files"), ("reward", "reward file")):
        files = [one for one in run.manifest.get("files", ()) if one["role"] == role]
        named = (one["path"] + (f" (SHA-256 {one['sha256'][:8]})" if one.get("sha256") else "") for one in files)
        facts[title] = "\n".join(named) or None
    planned = (run.manifest.get("plan") or {}).get("settings", {})  # These have each preset's defaults filled in.
    facts |= {key: planned.get(key) for key in ("depth", "answer", "numbers", "filter")}
    versions = ", ".join(f"{name} {version}" for name, version in run.manifest.get("versions", {}).items())
    return facts | {key: run.settings.get(key) for key in _MAIN_SETTINGS} | {"versions": versions or None}


def _value(value: Any) -> Cell:
    return Cell() if value is None else Cell(str(value))
