"""The curriculum's settings, validated once where they enter."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Literal

from verl_composition.chains import MAX_DEPTH
from verl_composition.curriculum.validation import number, refuse, require_known, validate
from verl_composition.errors import CompositionError

_PAPER_DEPTH = 3  # The paper's deepest stage, and the default of `max_depth`.
_DEEP_DEFAULT = 5  # The default of `max_depth` without stages, if `min_depth` is beyond the paper's depth.
_KEYS_OF_MODE = {
    "stages": ("stage_depths", "stage_steps", "saturation_window", "saturation_solve_all", "saturation_gain"),
    "adaptive": ("length_price", "uniform_share", "revisit_laps", "max_exposure", "max_cut_off"),
}


@dataclass(frozen=True)
class CurriculumSettings:
    """The keys of `Curriculum(bank, {...})` and of verl's `composition.*`. docs/curriculum.md describes each."""

    mode: Literal["static", "stages", "adaptive"] = "adaptive"
    policy: Any = None
    """A user's own SelectionPolicy, as a class or as `module:Class`. It replaces the policy of `mode`."""
    seed: int = number(0, 0)
    min_depth: int = number(1, 1, MAX_DEPTH)
    max_depth: int = number(None, 1, MAX_DEPTH)
    """None is replaced by the default, which depends on `min_depth` and `stage_depths`."""
    plain_share: float = number(0.0, 0, 1)
    suspects: Literal["bar", "keep"] = "bar"

    sites: Literal["safe", "strict"] = "safe"
    answer: Literal["tail", "bound", "all"] = None  # type: ignore[assignment]
    """None is replaced by the default: `all` in adaptive mode, and otherwise `tail`, as in the paper."""
    partial_credit: float = number(0.0, 0, 1)
    shape: Literal["line", "tree"] = "line"
    relations: Literal["offset", "mixed"] = "offset"
    numbers: Literal["original", "fresh"] = None  # type: ignore[assignment]
    """None is replaced by the default: `fresh` in adaptive mode, and otherwise `original`, as in the paper."""
    wording: str = "en"
    head_domains: tuple[str, ...] = ()
    tail_domains: tuple[str, ...] = ()

    stage_depths: tuple[int, ...] = ()
    stage_steps: tuple[int, ...] = ()
    saturation_window: int = number(20, 1)
    saturation_solve_all: float = number(0.7, 0, 1)
    saturation_gain: float = number(0.01, -1, 1)

    length_price: float = number(0.5, 0, 1)
    uniform_share: float = number(0.01, 0, 1)
    revisit_laps: int = number(32, 1)
    max_exposure: float = number(3.0, 1, 1000)
    max_cut_off: float = number(0.2, 0, 1)

    @classmethod
    def from_mapping(cls, settings: Mapping[str, Any]) -> "CurriculumSettings":
        if not isinstance(settings, Mapping):
            raise CompositionError(f"The settings must be a mapping such as {{'mode': 'adaptive'}}, got {settings!r}.")
        require_known(settings, cls.__annotations__)
        return cls(**settings)

    def __post_init__(self) -> None:
        if isinstance(self.wording, os.PathLike):
            object.__setattr__(self, "wording", os.fspath(self.wording))
        validate(self)
        self._refuse_keys_of_other_modes()
        if self.answer is None:
            object.__setattr__(self, "answer", "all" if self.mode == "adaptive" else "tail")
        if self.max_depth is None:
            object.__setattr__(self, "max_depth", min(self._default_max_depth(), MAX_DEPTH))
        if self.numbers is None:
            object.__setattr__(self, "numbers", "fresh" if self.mode == "adaptive" else "original")
        # In static mode the rows may have been built to ask for all answers.
        if self.partial_credit and self.answer != "all" and self.composes:
            refuse(self, "partial_credit", "0 unless composition.answer=all, since it pays for each problem's answer")
        if self.min_depth > 1 and not self.composes:
            refuse(self, "min_depth", "1 in static mode, which composes nothing (use stages or adaptive)")
        if self.min_depth > self.max_depth:
            refuse(self, "min_depth", f"at most composition.max_depth ({self.max_depth})")
        if not all(self.min_depth <= depth <= self.max_depth for depth in self.stage_depths):
            limits = f"composition.min_depth ({self.min_depth}) to composition.max_depth ({self.max_depth})"
            refuse(self, "stage_depths", f"a list of whole numbers from {limits}")
        if any(earlier >= later for earlier, later in pairwise((0, *self.stage_steps))):
            refuse(self, "stage_steps", "a list of rising whole numbers, the last step of every stage but the last")

    @property
    def policy_name(self) -> str:
        """The mode, or `module:Class` for a user's own policy."""
        if isinstance(self.policy, type):
            return f"{self.policy.__module__}:{self.policy.__qualname__}"
        return self.mode if self.policy is None else str(self.policy)

    @property
    def composes(self) -> bool:
        return self.policy_name != "static"

    @property
    def has_stages(self) -> bool:
        return self.policy_name == "stages"

    @property
    def serves_unlinked_seeds(self) -> bool:
        """Whether a seed with neither a head nor a site can be served throughout the run."""
        return self.min_depth == 1 and not self.has_stages

    @property
    def depths(self) -> tuple[int, ...]:
        """The depth of each stage or, without stages, the depths to choose from."""
        if not self.composes:
            return (1,)
        return self.stage_depths or tuple(range(self.min_depth, self.max_depth + 1))

    @property
    def required_depths(self) -> tuple[int, ...]:
        """The depths that must be possible: that of each stage or, without stages, only the lowest."""
        return self.depths if self.has_stages else self.depths[:1]

    def _default_max_depth(self) -> int:
        if self.has_stages:
            return max(_PAPER_DEPTH, self.min_depth, *self.stage_depths)
        return _PAPER_DEPTH if self.min_depth <= _PAPER_DEPTH else _DEEP_DEFAULT

    def _refuse_keys_of_other_modes(self) -> None:
        """verl's presets spell out every key, so a key counts as given only if it differs from its default."""
        for mode, names in _KEYS_OF_MODE.items():
            for name in names:
                if mode != self.policy_name and getattr(self, name) != getattr(CurriculumSettings, name):
                    raise CompositionError(
                        f"composition.{name} is a setting of the {mode} mode, and has no effect with "
                        f"{self.policy_name}. Remove it, or use {mode}."
                    )
