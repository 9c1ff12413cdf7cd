"""The settings of dynamic sampling, and the filter that they describe."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from verl_composition.curriculum.validation import refuse, validate
from verl_composition.options import option

if TYPE_CHECKING:
    from verl_composition.reward.grade import CorrectnessRule


@dataclass(frozen=True)
class StepSettings:
    filter: Literal["auto", "on", "off"] = option(
        "auto", "Turns dynamic sampling `on` or `off`. `auto` is on unless `rollout.n` is 1."
    )
    keep_above: float = option(0.0, "A kept group's pass rate must be above this.", ge=0, le=1)
    keep_below: float = option(1.0, "A kept group's pass rate must be below this.", ge=0, le=1)
    correct_metric: str = option(
        "auto",
        "The key of the reward's result that decides correctness. `auto` takes `acc`, or else `score`. "
        "`reward` includes any length penalty.",
    )
    correct_above: float | None = option(
        None,
        "A rollout is correct above this value. If unset, it is found for each source, or is 0.5 for a named metric.",
    )
    cut_off_score: Literal["auto", "zero", "keep"] = option(
        "auto", "Whether to `zero` or `keep` a cut-off response's reward. `auto` keeps it only with your own reward."
    )
    max_gen_batches: float = option(
        20, "A step may try this many batches of prompts. Failed groups do not count.", ge=1
    )
    on_starved: Literal["stop", "fill"] = option(
        "stop", "If a step cannot fill its batch, `stop` the run, or `fill` it with dropped groups."
    )
    max_failed: float = option(0.5, "The run stops if a larger share of a step's groups fails.", ge=0, le=0.9)
    stall_timeout: float = option(
        7200,
        "The run stops if no rollout ends for this many seconds, or if in an async mode a rollout server takes no call "
        "for as long. 0 waits for ever.",
        ge=0,
    )
    max_redrawn: float = option(
        0.2,
        "The run does not start if a larger share of prompts is too long. Otherwise such prompts are replaced.",
        ge=0,
        le=0.9,
    )
    weights: dict[str, float] | None = option(
        None,
        "Each source's share of the groups trained on, such as `{codecontests:0.1}`. "
        "Unnamed sources divide the rest by their rows, and 0 leaves a source out.",
    )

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
