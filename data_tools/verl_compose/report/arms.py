"""Sorts runs into arms. An arm is one side of a comparison: a run, or several that differ only in their random seed."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from verl_compose.report.runs import TrainingRun

_SEED = re.compile(r"[._]seed$")
_NAMING = re.compile(r"\.(experiment_name|project_name|default_local_dir|\w+_data_dir|save_path)$")
# These say how long a run goes on and how it is watched. Repeats of one experiment may differ in them.
_LENGTH = re.compile(r"\.(total_training_steps|total_epochs|token_budget|\w+_freq|resume_\w+|logger|val_before_train)$")


@dataclass
class Arm:
    name: str
    runs: list[TrainingRun]


def arms_of(runs: Sequence[TrainingRun]) -> list[Arm]:
    """The arms, in the order of their first runs."""
    pools: list[list[TrainingRun]] = []
    for run in runs:
        if pool := next((pool for pool in pools if all(_is_repeat(run, other) for other in pool)), None):
            pool.append(run)
        else:
            pools.append([run])
    names = [pool[0].name if len(pool) == 1 else pool[0].label or pool[0].manifest["name"] for pool in pools]
    return [
        Arm(name if names.count(name) == 1 else " + ".join(run.name for run in pool), pool)
        for name, pool in zip(names, pools, strict=True)
    ]


def differing_settings(runs: Sequence[TrainingRun]) -> Iterator[tuple[str, list[Any]]]:
    """Each setting in which the runs differ, with their values. Names and output folders are left out."""
    for key in sorted({key for run in runs for key in run.settings}):
        values = [run.settings.get(key) for run in runs]
        if not _NAMING.search(key) and any(value != values[0] for value in values):
            yield key, values


def differing_methods(runs: Sequence[TrainingRun]) -> list[str]:
    """The settings that keep these runs from being repeats of one experiment."""
    return [key for key, _ in differing_settings(runs) if not (_SEED.search(key) or _LENGTH.search(key))]


def _is_repeat(run: TrainingRun, other: TrainingRun) -> bool:
    """A name that the user gave decides. A script's own name does not, since they often keep it for a new method."""
    if run.label or other.label:
        return run.label == other.label
    name, pair = run.manifest.get("name"), (run, other)
    has_other_seed = any(_SEED.search(key) for key, _ in differing_settings(pair))
    return bool(name) and name == other.manifest.get("name") and has_other_seed and not differing_methods(pair)
