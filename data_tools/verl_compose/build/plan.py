"""Which Chains to draw."""

from dataclasses import dataclass
from numbers import Integral
from typing import Any

from verl_composition.analysis.seeds.sources import as_sources
from verl_composition.chains import MAX_DEPTH
from verl_composition.errors import CompositionError
from verl_composition.files import StrPath

# The largest values that these flags accept.
_MOST = {"depth": MAX_DEPTH, "per_seed": 10**9}


@dataclass
class BuildPlan:
    """Each field is the flag of the same name."""

    depth: int = 2
    per_seed: int = 20
    seed: int = 0
    limit: int | None = None
    heads_from: Any = ()
    sites: str = "safe"
    answer: Any = "tail"
    anchor: str = "tail"
    max_tails: int | None = None
    max_heads: int | None = None
    concatenate: bool = False
    split: str = "train"
    tokenizer: StrPath | None = None
    max_prompt_tokens: int | None = None
    shape: str = "line"
    relations: str = "offset"
    wording: StrPath = "en"
    partial_credit: float = 0.0

    def __post_init__(self) -> None:
        self.heads_from = as_sources(self.heads_from)
        for name in ("depth", "per_seed", "seed", "limit", "max_tails", "max_heads", "max_prompt_tokens"):
            if (value := getattr(self, name)) is None:
                continue
            flag, most = "--" + name.replace("_", "-"), _MOST.get(name)
            if not isinstance(value, Integral) or isinstance(value, bool):
                raise CompositionError(f"{flag} must be a whole number, got {value!r}.")
            setattr(self, name, value := int(value))
            if name != "seed" and not 1 <= value <= (most or value):
                raise CompositionError(f"{flag} must be {f'from 1 to {most:,}' if most else '1 or more'}, got {value}.")
        if self.anchor not in ("tail", "head"):
            raise CompositionError(f"--anchor must be tail or head, got {self.anchor!r}.")
        if self.concatenate and self.answer == "bound":
            raise CompositionError(
                "--concatenate has no links, so it cannot have --answer bound. Leave one of them out."
            )
        if self.depth == 1 and (self.heads_from or self.max_heads or self.anchor == "head"):
            raise CompositionError(
                "--depth 1 has no earlier problems for --heads-from, --max-heads or --anchor. Raise --depth."
            )
