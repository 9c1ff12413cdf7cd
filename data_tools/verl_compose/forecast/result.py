"""What a forecast found: `forecast.json`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from verl_compose.evaluate.result import Stored
from verl_compose.llm.request import SamplingParams
from verl_composition.curriculum.settings import CurriculumSettings
from verl_composition.formats import Format

FORECAST_FILE = "forecast.json"
ADAPTIVE_FORM = {key: getattr(CurriculumSettings(mode="adaptive"), key) for key in ("answer", "numbers")}
"""The settings of a chain in which the default of `adaptive` is not that of the other modes."""


@dataclass(frozen=True)
class ForecastSettings:
    """Each field is the flag of the same name."""

    model: str
    sampling: SamplingParams
    depths: tuple[int, ...]
    groups: int
    """How many groups are sampled at each depth."""
    samples: int
    steps: int
    batch_size: int
    budget: int | None
    composing: dict[str, str]
    """The `composition.*` keys that the chains were drawn with, where they are not the defaults of `adaptive`."""


@dataclass(frozen=True)
class Figure:
    """An estimate and its 95% interval."""

    value: float
    low: float
    high: float


@dataclass(frozen=True)
class DepthForecast:
    depth: int
    groups: int
    all_right: Figure
    mixed: Figure
    all_wrong: Figure
    pass_rate: Figure
    cut_off: Figure
    """A share of rollouts, as `pass_rate` is. The three before that are shares of groups."""
    skipping: Figure | None
    """How often the masked tail is solved without its earlier problems. None where no tail was masked."""
    response_tokens: Figure
    kept_group_tokens: Figure | None
    """The tokens of all groups, divided by the number of mixed groups. None if no group was mixed."""
    run_tokens: Figure | None
    longest_prompt: int
    """In tokens; 0 if the server does not count them."""
    no_answer: Figure | None = None
    """The share of rollouts that ended without a readable answer to all that was asked. None in an older file."""


@dataclass(frozen=True)
class Advice:
    verdict: Literal["compose", "not_yet_easy", "unreadable", "undecided"]
    sentences: list[str]
    """The conclusion, and then its reasons."""
    overrides: list[str]
    """For verl's command line."""


@dataclass(frozen=True)
class Forecast(Stored):
    FORMAT = Format.FORECAST
    REMEDY = "Run the same `verl-compose forecast` again. If the model has not changed, add --reuse."

    settings: ForecastSettings
    source: str
    tokens: int
    """The tokens generated for this forecast, over all launches."""
    depths: list[DepthForecast]
    skipping: Figure | None
    """Over all depths."""
    notes: list[str]
    """What was not measured, and why."""
    advice: Advice


def is_forecast(path: Path) -> bool:
    """Tell a forecast from an evaluation result by the file's name, or else by a key that only forecasts have."""
    return path.name == FORECAST_FILE or b'"advice":' in path.read_bytes()
