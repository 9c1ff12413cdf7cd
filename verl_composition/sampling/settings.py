"""The settings of dynamic sampling, and the filter that they describe."""

import math
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from verl_composition.curriculum.validation import Number, Share, refuse, settings_class

# YAML reads `on` and `off` as booleans, and Hydra reads a source that is named 2024 as a number.
_Switch = Annotated[
    Literal["auto", "on", "off"], BeforeValidator(lambda value: ("off", "on")[value] if type(value) is bool else value)
]
_SourceName = Annotated[str, BeforeValidator(lambda name: str(name))]
_NotNegative = Annotated[Number, Field(ge=0)]


@settings_class
class StepSettings:
    """docs/training.md describes each setting."""

    filter: _Switch = "auto"
    keep_above: Share = 0.0
    keep_below: Share = 1.0
    correct_metric: str = "auto"
    correct_above: Number = 0.5
    cut_off_score: Literal["auto", "zero", "keep"] = "auto"
    max_gen_batches: Annotated[Number, Field(ge=1)] = 20
    on_starved: Literal["stop", "fill"] = "stop"
    max_failed: Annotated[Number, Field(ge=0, le=0.9)] = 0.5
    stall_timeout: _NotNegative = 7200
    max_redrawn: Annotated[Number, Field(ge=0, le=0.9)] = 0.2
    weights: dict[_SourceName, _NotNegative] | None = None

    def __post_init__(self) -> None:
        if not self.correct_metric:
            refuse(self, "correct_metric", "auto, reward, or a key of the reward function's result")
        if self.keep_above >= self.keep_below:
            refuse(self, "keep_above", f"less than composition.keep_below ({self.keep_below})")

    def budget(self, size: int) -> int:
        """The number of prompts that a step may try, for a batch of this size."""
        return math.floor(self.max_gen_batches * size)

    def filters(self, rollouts: int) -> bool:
        """Whether groups of this size are filtered. A group of one is never mixed."""
        return self.filter == "on" or (self.filter == "auto" and rollouts > 1)

    def keeps(self, correct: int, total: int) -> bool:
        return self.keep_above < correct / total < self.keep_below
