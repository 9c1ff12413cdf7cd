"""The flags that say how `prepare` and `build` read their sources."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from verl_composition.analysis.seeds.sources import as_sources


@dataclass
class Reading:
    """Each field is the flag of the same name."""

    problem_column: str | None = None
    answer_column: str | None = None
    where: str | Sequence[str] = ()
    exclude: Any = ()
    domain: str | None = None
    keep_format: bool = False
    as_is: bool = False
    force: bool = False

    def __post_init__(self) -> None:
        self.exclude = as_sources(self.exclude, "test")
