"""What a run has cost, from its first step and through every resume."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any


@dataclass
class Cost:
    """Dropped groups count. Work that a resume goes back on does not, so a kill changes no comparison of two runs."""

    tokens: int = 0
    """Generated for training. Validation is not counted."""
    prompt_tokens: int = 0
    """Counted once for each rollout."""
    seconds: float = 0.0
    """Wall time, with start-up, saving and validation."""
    gpu_hours: float = 0.0

    @classmethod
    def from_metrics(cls, metrics: Mapping[str, Any]) -> "Cost":
        tokens, prompt_tokens, *times = (metrics.get(f"composition/{one.name}_total", 0) for one in fields(cls))
        return cls(int(tokens), int(prompt_tokens), *times)

    def metrics(self) -> dict[str, float]:
        return {f"composition/{name}_total": value for name, value in vars(self).items()}
