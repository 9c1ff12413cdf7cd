"""`plan.json`: the prompts and answers of an evaluation, stored beside its replies so that it can be regraded."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from verl_compose.evaluate.result import EvalSettings, Origin, Stored, read_stored
from verl_compose.llm.groups import PromptGroup
from verl_composition.chains.record import ChainRecord, record_of
from verl_composition.errors import CompositionError
from verl_composition.formats import Format

PLAN_FILE = "plan.json"
REPLIES_FOLDER = "replies"


@dataclass(frozen=True)
class Problem:
    id: str
    """The same in every copy of a benchmark, whatever its layout, instruction and order of options."""
    row: dict[str, Any]
    """A verl row. One in a user's own format has the user's `extra_info`, and may have no chain record."""

    @property
    def answer(self) -> str:
        return str(self.row["reward_model"]["ground_truth"])

    @property
    def record(self) -> ChainRecord | None:
        return record_of(self.row.get("extra_info"))

    @property
    def tail_id(self) -> str:
        record = self.record
        return (record.seed_ids or self.row["extra_info"]["seed_ids"])[-1] if record else self.id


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
    reward: str = "auto"

    def groups(self, *names: str) -> list[PromptGroup]:
        """One group for each problem of these benchmarks."""
        sampling = self.settings.sampling()
        return [
            PromptGroup(problem.row, sampling, range(self.samples[name]))
            for name in names
            for problem in self.benchmarks[name].problems
        ]


def read_plan(folder: Path) -> EvalPlan:
    if not (folder / PLAN_FILE).is_file():
        raise CompositionError(f"{folder} has no {PLAN_FILE}. Give -o the folder of an earlier `verl-compose eval`.")
    return read_stored(folder / PLAN_FILE, EvalPlan)
