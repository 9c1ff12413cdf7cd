"""What an evaluation asks, kept beside its replies as `plan.json` so that grading can be redone from the folder."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from verl_compose.evaluate.result import EvalSettings, Origin, Stored, read_stored
from verl_compose.llm.request import Request
from verl_composition.errors import CompositionError
from verl_composition.formats import Format

PLAN_FILE = "plan.json"
REPLIES_FOLDER = "replies"


@dataclass(frozen=True)
class Problem:
    id: str
    """The same in every copy of a benchmark, whatever its layout, instruction and order of options."""
    row: dict[str, Any]
    """In the schema of our parquet files."""

    @property
    def answer(self) -> str:
        return self.row["reward_model"]["ground_truth"]


@dataclass(frozen=True)
class Benchmark:
    origin: Origin
    problems: list[Problem]


@dataclass(frozen=True)
class EvalPlan(Stored):
    FORMAT = Format.EVAL_PLAN

    settings: EvalSettings
    benchmarks: dict[str, Benchmark]
    samples: dict[str, int]

    def requests(self, name: str) -> Iterator[Request]:
        sampling = self.settings.sampling()
        return (Request(problem.row["prompt"], sampling) for problem in self.benchmarks[name].problems)


def read_plan(folder: Path) -> EvalPlan:
    if not (folder / PLAN_FILE).is_file():
        raise CompositionError(f"{folder} has no {PLAN_FILE}. Give -o the folder of an earlier `verl-compose eval`.")
    return read_stored(folder / PLAN_FILE, EvalPlan)
