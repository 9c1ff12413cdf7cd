"""`result.json`: an evaluation's counts for each problem, and the settings that are needed to repeat it."""

import shutil
import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, TypeVar

from pydantic import BaseModel, TypeAdapter, ValidationError

from verl_compose.llm.request import SamplingParams
from verl_composition.errors import CompositionError
from verl_composition.files import atomic_path
from verl_composition.formats import Format

T = TypeVar("T", bound="Stored")

RESULT_FILE = "result.json"


@dataclass(frozen=True)
class EvalSettings:
    """The model and its sampling settings, which are the same for every benchmark."""

    model: str
    temperature: float
    top_p: float
    top_k: int
    max_tokens: int
    seed: int
    instruction: str
    system: str
    extra_body: str

    def sampling(self) -> SamplingParams:
        return SamplingParams(self.temperature, self.top_p, self.top_k, self.max_tokens, self.seed)

    def differences(self, other: "EvalSettings") -> dict[str, str]:
        theirs = vars(other)
        return {key: f"{key} {ours!r}, not {theirs[key]!r}" for key, ours in vars(self).items() if ours != theirs[key]}


@dataclass(frozen=True)
class Origin:
    """Where a benchmark's problems came from, and what was done to them."""

    name: str
    source: str
    digest: str
    """The benchmark's version: a hash of its problems and answers, whatever their order and file layout."""
    option_seed: int | None = None
    """The seed that shuffled the options, if they were shuffled."""
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class ProblemResult:
    """What is stored of one problem's samples. A sample without a reply is in none of these counts."""

    id: str
    cluster: str
    """The id of the tail. Chains with the same tail have the same answer, so the bootstrap resamples them together."""
    depth: int
    graded: int
    correct: int
    majority: float
    mean_tokens: float | None
    cut_off: int
    no_answer: int
    timeouts: int
    link_acc: float | None
    last_correct: int | None = None
    """If the prompt asks for every answer: the samples whose final answer is right. `correct` needs all of them."""

    def __post_init__(self) -> None:
        if not 0 <= self.correct <= self.graded:
            raise ValueError(f"{self.correct} right answers among {self.graded}")

    @property
    def accuracy(self) -> float:
        return self.correct / self.graded


@dataclass(frozen=True)
class Example:
    """The end of one response, to show what was graded."""

    ending: str
    answer: str | None
    gold: str
    correct: bool


@dataclass(frozen=True)
class BenchmarkResult:
    origin: Origin
    samples: int
    """How many samples were requested for each problem."""
    outcomes: list[ProblemResult]
    examples: list[Example]

    @property
    def missing(self) -> int:
        return sum(self.samples - outcome.graded for outcome in self.outcomes)


class Stored:
    """A dataclass that is kept as versioned JSON."""

    FORMAT: ClassVar[Format]
    REMEDY: ClassVar[str] = (
        "Remove it and run `verl-compose eval` again, with all of the folder's benchmarks and without --regrade. "
        "If the model has not changed, add --reuse to keep its replies."
    )
    """What the error message tells a user to do about a damaged file."""


class _VersionField(BaseModel):
    version: int


@dataclass(frozen=True)
class Result(Stored):
    FORMAT = Format.EVAL_RESULT

    settings: EvalSettings
    software: dict[str, str]
    benchmarks: dict[str, BenchmarkResult]


def write_stored(path: Path, value: Stored, extra: Mapping[str, Any] | None = None) -> None:
    """`extra` holds more keys for users' scripts, which `read_stored` ignores."""
    with atomic_path(path) as temporary:
        temporary.write_text(value.FORMAT.dump({**(extra or {}), **vars(value)}) + "\n", encoding="utf-8")


def read_stored(path: Path, kind: type[T]) -> T:
    text = path.read_bytes()
    try:
        kind.FORMAT.require_readable(_VersionField.model_validate_json(text).version, str(path))
        return TypeAdapter(kind).validate_json(text)
    except ValidationError as error:
        first = error.errors()[0]
        fault = f"{'.'.join(map(str, first['loc'])) or 'the file'}: {first['msg']}"
        raise CompositionError(
            f"{path} is cut short, damaged, or not a valid {kind.FORMAT.title} ({fault}). {kind.REMEDY}"
        ) from error


def keep_earlier(path: Path) -> None:
    """Copy a result that a new measurement is about to replace to a name with its date, such as result.DATE.json."""
    if path.is_file():
        written = time.strftime("%Y%m%d-%H%M%S", time.localtime(path.stat().st_mtime))
        shutil.copy2(path, path.with_suffix(f".{written}.json"))
