"""The settings of dynamic sampling, and the filter that they describe."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from verl_composition.curriculum.validation import number, refuse, validate

if TYPE_CHECKING:
    from verl_composition.reward.grade import CorrectnessRule


@dataclass(frozen=True)
class StepSettings:
    """docs/training.md describes each setting."""

    filter: Literal["auto", "on", "off"] = "auto"
    keep_above: float = number(0.0, 0, 1)
    keep_below: float = number(1.0, 0, 1)
    correct_metric: str = "auto"
    correct_above: float | None = number(None)
    cut_off_score: Literal["auto", "zero", "keep"] = "auto"
    max_gen_batches: float = number(20, 1)
    on_starved: Literal["stop", "fill"] = "stop"
    max_failed: float = number(0.5, 0, 0.9)
    stall_timeout: float = number(7200, 0)
    max_redrawn: float = number(0.2, 0, 0.9)
    weights: dict[str, float] | None = None

    def __post_init__(self) -> None:
        if isinstance(self.filter, bool):  # YAML reads `on` and `off` as booleans.
            object.__setattr__(self, "filter", "on" if self.filter else "off")
        validate(self)
        if not all(0 <= weight < math.inf for weight in (self.weights or {}).values()):
            refuse(self, "weights", "sources with numbers of 0 or more, such as '{openai/gsm8k:0.7,code:0.3}'")
        if not self.correct_metric:
            refuse(self, "correct_metric", "auto, reward, or a key of the reward function's result")
        if self.keep_above >= self.keep_below:
            refuse(self, "keep_above", f"less than composition.keep_below ({self.keep_below})")

    @property
    def rule(self) -> "CorrectnessRule":
        from verl_composition.reward.grade import CorrectnessRule  # Too heavy for `import verl`.

        return CorrectnessRule(self.correct_metric, self.correct_above)

    def budget(self, size: int) -> int:
        """The number of prompts that a step may try, for a batch of this size."""
        return math.floor(self.max_gen_batches * size)

    def filters(self, rollouts: int) -> bool:
        """Whether groups of this size are filtered. A group of one is never mixed."""
        return self.filter == "on" or (self.filter == "auto" and rollouts > 1)

    def keeps(self, correct: int, total: int, partly_paid: bool = False) -> bool:
        """A group that is `partly_paid` is kept at a pass rate of 0 or 1, unless the user has moved that bound."""
        at_open_bound = correct / total in {self.keep_above, self.keep_below} & {0, 1}
        return self.keep_above < correct / total < self.keep_below or (partly_paid and at_open_bound)
