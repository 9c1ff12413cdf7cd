"""The `composition.*` keys: the Curriculum's, and those of dynamic sampling that are defined here."""

import difflib
import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields
from typing import Any, NoReturn

from verl_composition.curriculum.settings import CurriculumSettings
from verl_composition.errors import CompositionError

_CHOICES = {"filter": ("auto", "on", "off"), "on_starved": ("stop", "fill"), "reward": ("auto", "boxed")}
_RANGES = {
    "keep_above": (0, 1),
    "keep_below": (0, 1),
    "correct_above": (-math.inf, math.inf),
    "max_gen_batches": (1, math.inf),
    "max_failed": (0, 0.9),
    "max_redrawn": (0, 0.9),
    "stall_timeout": (0, math.inf),
}


@dataclass(frozen=True)
class TrainingSettings:
    """docs/training.md describes each."""

    filter: str = "auto"
    keep_above: float = 0.0
    keep_below: float = 1.0
    correct_metric: str = "auto"
    correct_above: float = 0.5
    max_gen_batches: float = 20
    on_starved: str = "stop"
    max_failed: float = 0.5
    stall_timeout: float = 7200
    max_redrawn: float = 0.2
    reward: str = "auto"
    check_verl_version: bool = True

    def __post_init__(self) -> None:
        if isinstance(self.filter, bool):  # YAML reads `on` and `off` as booleans
            object.__setattr__(self, "filter", "on" if self.filter else "off")
        for name, choices in _CHOICES.items():
            if getattr(self, name) not in choices:
                self._refuse(name, f"one of {', '.join(choices)}")
        for name, (low, high) in _RANGES.items():
            value = getattr(self, name)
            if type(value) not in (int, float) or not math.isfinite(value) or not low <= value <= high:
                span = f" from {low} to {high}" if high < math.inf else f" of {low} or more" if low >= 0 else ""
                self._refuse(name, f"a number{span}")
        if self.keep_above >= self.keep_below:
            self._refuse("keep_above", f"less than composition.keep_below ({self.keep_below})")
        if not isinstance(self.correct_metric, str) or not self.correct_metric:
            self._refuse("correct_metric", "auto, reward, or a key of the reward function's result")
        if not isinstance(self.check_verl_version, bool):
            self._refuse("check_verl_version", "true or false")

    def filters(self, rollouts: int) -> bool:
        """Whether groups of this size are filtered. A group of one is never mixed."""
        return self.filter == "on" or (self.filter == "auto" and rollouts > 1)

    def keeps(self, correct: int, total: int) -> bool:
        return self.keep_above < correct / total < self.keep_below

    def _refuse(self, name: str, rule: str) -> NoReturn:
        raise CompositionError(f"composition.{name} must be {rule}, got {getattr(self, name)!r}.")


@dataclass(frozen=True)
class Settings:
    training: TrainingSettings
    curriculum: CurriculumSettings

    @classmethod
    def from_mapping(cls, given: Mapping[str, Any]) -> "Settings":
        """Without a preset there is no `mode`, and the sampler works on the prompts as they come."""
        known = list(defaults())
        for key in given:
            if key not in known:
                close = difflib.get_close_matches(str(key), known, n=1)
                hint = f"Did you mean composition.{close[0]}?" if close else f"The settings are {', '.join(known)}."
                raise CompositionError(f"composition.{key} is not a setting. {hint}")
        ours = {field.name for field in fields(TrainingSettings)}
        return cls(
            TrainingSettings(**{key: value for key, value in given.items() if key in ours}),
            CurriculumSettings.from_mapping({"mode": "static", **{k: v for k, v in given.items() if k not in ours}}),
        )


def defaults() -> dict[str, Any]:
    values = asdict(CurriculumSettings()) | asdict(TrainingSettings())
    return {key: list(value) if isinstance(value, tuple) else value for key, value in values.items()}
