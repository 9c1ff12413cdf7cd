"""What an evaluation asks, kept beside its replies as `plan.json` so that grading can be redone from the folder."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from verl_compose.evaluate.result import RESULT_FILE, Origin, Result, Settings, read_stored
from verl_compose.llm.request import Request, Sampling
from verl_composition.errors import CompositionError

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
class Plan:
    settings: Settings
    benchmarks: dict[str, Benchmark]
    samples: dict[str, int]

    def requests(self, name: str) -> Iterator[Request]:
        sampling = sampling_of(self.settings)
        return (Request(problem.row["prompt"], sampling) for problem in self.benchmarks[name].problems)

    def joined(self, later: "Plan") -> "Plan":
        return Plan(self.settings, self.benchmarks | later.benchmarks, self.samples | later.samples)


def sampling_of(settings: Settings) -> Sampling:
    return Sampling(settings.temperature, settings.top_p, settings.top_k, settings.max_tokens, settings.seed)


def read_plan(folder: Path) -> Plan:
    if not (folder / PLAN_FILE).is_file():
        raise CompositionError(f"{folder} has no {PLAN_FILE}. Give -o the folder of an earlier `verl-compose eval`.")
    return read_stored(folder / PLAN_FILE, Plan)


def earlier_plan(folder: Path, settings: Settings) -> Plan:
    """What `folder` already evaluates with `settings`. Refuses to put other settings over a finished result."""
    if (folder / RESULT_FILE).is_file():
        found = read_stored(folder / RESULT_FILE, Result).settings.differences(settings)
        if found:
            raise CompositionError(
                f"{folder} holds a result with other settings ({'; '.join(found.values())}). "
                f"Give -o another folder, or remove its {RESULT_FILE}."
            )
    if (folder / PLAN_FILE).is_file() and (plan := read_plan(folder)).settings == settings:
        return plan
    return Plan(settings, {}, {})
