"""The settings of dynamic sampling, and the filter that they describe."""

from dataclasses import dataclass
from typing import Literal

from verl_composition.curriculum.validation import number, refuse, validate


@dataclass(frozen=True)
class StepSettings:
    """docs/training.md describes each."""

    filter: Literal["auto", "on", "off"] = "auto"
    keep_above: float = number(0.0, 0, 1)
    keep_below: float = number(1.0, 0, 1)
    correct_metric: str = "auto"
    correct_above: float = number(0.5)
    cut_off_score: Literal["auto", "zero", "keep"] = "auto"
    max_gen_batches: float = number(20, 1)
    on_starved: Literal["stop", "fill"] = "stop"
    max_failed: float = number(0.5, 0, 0.9)
    stall_timeout: float = number(7200, 0)
    max_redrawn: float = number(0.2, 0, 0.9)

    def __post_init__(self) -> None:
        if isinstance(self.filter, bool):  # YAML reads `on` and `off` as booleans
            object.__setattr__(self, "filter", "on" if self.filter else "off")
        if not self.correct_metric:
            refuse(self, "correct_metric", "auto, reward, or a key of the reward function's result")
        validate(self)
        if self.keep_above >= self.keep_below:
            refuse(self, "keep_above", f"less than composition.keep_below ({self.keep_below})")

    def filters(self, rollouts: int) -> bool:
        """Whether groups of this size are filtered. A group of one is never mixed."""
        return self.filter == "on" or (self.filter == "auto" and rollouts > 1)

    def keeps(self, correct: int, total: int) -> bool:
        return self.keep_above < correct / total < self.keep_below
