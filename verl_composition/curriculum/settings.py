"""The Curriculum's settings, validated once where they enter."""

import difflib
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from itertools import pairwise
from numbers import Integral, Real
from typing import Any, NoReturn

from verl_composition.chains import MAX_DEPTH
from verl_composition.errors import CompositionError

_PAPER_STAGES = (1, 2, 3)
_CHOICES = {"mode": ("static", "stages", "adaptive"), "sites": ("safe", "strict"), "answer": ("tail", "bound")}
_WHOLE_NUMBERS = {
    "seed": (0, math.inf),
    "min_depth": (1, MAX_DEPTH),
    "max_depth": (1, MAX_DEPTH),
    "saturation_window": (1, math.inf),
    "revisit_laps": (1, math.inf),
}
_NUMBERS = {
    "saturation_solve_all": (0, 1),
    "saturation_gain": (-1, 1),
    "uniform_share": (0, 1),
    "max_exposure": (1, 1000),
    "max_cut_off": (0, 1),
}


@dataclass(frozen=True)
class CurriculumSettings:
    """The keys of `Curriculum(bank, {...})` and of verl's `composition.*`. docs/curriculum.md describes each."""

    mode: str = "adaptive"
    seed: int = 0
    min_depth: int = 1
    max_depth: int = 5
    sites: str = "safe"
    answer: str = "tail"
    head_domains: tuple[str, ...] = ()
    tail_domains: tuple[str, ...] = ()

    stage_depths: tuple[int, ...] = ()
    stage_steps: tuple[int, ...] = ()
    saturation_window: int = 20
    saturation_solve_all: float = 0.7
    saturation_gain: float = 0.01

    uniform_share: float = 0.01
    revisit_laps: int = 8
    max_exposure: float = 3.0
    max_cut_off: float = 0.2

    @classmethod
    def from_mapping(cls, settings: Mapping[str, Any]) -> "CurriculumSettings":
        if not isinstance(settings, Mapping):
            raise CompositionError(f"The settings must be a mapping such as {{'mode': 'adaptive'}}, got {settings!r}.")
        known = [field.name for field in fields(cls)]
        for key in settings:
            if key not in known:
                close = difflib.get_close_matches(str(key), known, n=1)
                hint = f"Did you mean composition.{close[0]}?" if close else f"The settings are {', '.join(known)}."
                raise CompositionError(f"composition.{key} is not a setting. {hint}")
        return cls(**settings)

    def __post_init__(self) -> None:
        for name, choices in _CHOICES.items():
            if getattr(self, name) not in choices:
                self._refuse(name, f"one of {', '.join(choices)}")
        for name, (low, high) in (_WHOLE_NUMBERS | _NUMBERS).items():
            whole = name in _WHOLE_NUMBERS
            if not _within(getattr(self, name), Integral if whole else Real, low, high):
                span = f"from {low} to {high}" if high < math.inf else f"of {low} or more"
                self._refuse(name, f"a {'whole ' if whole else ''}number {span}")
            object.__setattr__(self, name, (int if whole else float)(getattr(self, name)))
        for name in ("head_domains", "tail_domains", "stage_depths", "stage_steps"):
            object.__setattr__(self, name, _as_tuple(getattr(self, name)))
        for name in ("head_domains", "tail_domains"):
            if not all(isinstance(domain, str) for domain in getattr(self, name)):
                self._refuse(name, "a list of domain names")
        if self.min_depth > self.max_depth:
            self._refuse("min_depth", f"at most composition.max_depth ({self.max_depth})")
        if self.mode == "static" and self.min_depth > 1:
            self._refuse("min_depth", "1 in static mode, which composes nothing (use stages or adaptive)")
        self._check_stages()

    @property
    def depths(self) -> tuple[int, ...]:
        """The depth of each stage; in adaptive mode, the depths to choose from."""
        if self.mode == "static":
            return (1,)
        allowed = tuple(range(self.min_depth, self.max_depth + 1))
        if self.mode == "adaptive":
            return allowed
        return self.stage_depths or tuple(depth for depth in _PAPER_STAGES if depth in allowed) or allowed[:1]

    def _check_stages(self) -> None:
        if not all(_within(depth, Integral, self.min_depth, self.max_depth) for depth in self.stage_depths):
            limits = f"composition.min_depth ({self.min_depth}) to composition.max_depth ({self.max_depth})"
            self._refuse("stage_depths", f"a list of whole numbers from {limits}")
        whole = all(_within(step, Integral, 1, math.inf) for step in self.stage_steps)
        if not whole or any(earlier >= later for earlier, later in pairwise(self.stage_steps)):
            self._refuse("stage_steps", "a list of rising whole numbers, the last step of every stage but the last")
        for name in ("stage_depths", "stage_steps"):
            if getattr(self, name) and self.mode != "stages":
                self._refuse(name, f"empty in {self.mode} mode, which has no stages")
            object.__setattr__(self, name, tuple(map(int, getattr(self, name))))

    def _refuse(self, name: str, rule: str) -> NoReturn:
        value = getattr(self, name)
        shown = list(value) if isinstance(value, tuple) else value
        raise CompositionError(f"composition.{name} must be {rule}, got {shown!r}.")


def _within(value: Any, kind: Any, low: float, high: float) -> bool:
    return isinstance(value, kind) and not isinstance(value, bool) and low <= value <= high


def _as_tuple(value: Any) -> tuple[Any, ...]:
    """A lone value stands for a list of one, and null for an empty list."""
    if value is None:
        return ()
    return tuple(value) if isinstance(value, Sequence) and not isinstance(value, str) else (value,)
