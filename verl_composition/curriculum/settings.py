"""The Curriculum's settings, validated once where they enter."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, fields
from itertools import pairwise
from typing import Any, Literal

from verl_composition.chains import MAX_DEPTH
from verl_composition.curriculum.validation import number, refuse, require_known, validate
from verl_composition.errors import CompositionError

_PAPER_STAGES = (1, 2, 3)
PRICED_MAX_DEPTH, USUAL_MAX_DEPTH = 3, 5


@dataclass(frozen=True)
class CurriculumSettings:
    """The keys of `Curriculum(bank, {...})` and of verl's `composition.*`. docs/curriculum.md describes each."""

    mode: Literal["static", "stages", "adaptive"] = "adaptive"
    seed: int = number(0, 0)
    min_depth: int = number(1, 1, MAX_DEPTH)
    max_depth: int = number(None, 1, MAX_DEPTH)
    """None stands for the default, which depends on the other settings."""
    sites: Literal["safe", "strict"] = "safe"
    answer: Literal["tail", "bound", "all"] = "tail"
    head_domains: tuple[str, ...] = ()
    tail_domains: tuple[str, ...] = ()

    stage_depths: tuple[int, ...] = ()
    stage_steps: tuple[int, ...] = ()
    saturation_window: int = number(20, 1)
    saturation_solve_all: float = number(0.7, 0, 1)
    saturation_gain: float = number(0.01, -1, 1)

    uniform_share: float = number(0.01, 0, 1)
    revisit_laps: int = number(32, 1)
    max_exposure: float = number(3.0, 1, 1000)
    max_cut_off: float = number(0.2, 0, 1)

    shape: Literal["line", "tree"] = "line"
    relations: Literal["offset", "mixed"] = "offset"
    wording: str = "en"
    partial_credit: float = number(0.0, 0, 1)
    suspects: Literal["bar", "keep"] = "bar"
    length_price: float = number(0.5, 0, 1)
    plain_share: float = number(0.0, 0, 1)

    @classmethod
    def from_mapping(cls, settings: Mapping[str, Any]) -> "CurriculumSettings":
        if not isinstance(settings, Mapping):
            raise CompositionError(f"The settings must be a mapping such as {{'mode': 'adaptive'}}, got {settings!r}.")
        require_known(settings, [field.name for field in fields(cls)])
        return cls(**settings)

    def __post_init__(self) -> None:
        if isinstance(self.wording, os.PathLike):
            object.__setattr__(self, "wording", os.fspath(self.wording))
        validate(self)
        if self.max_depth is None:
            priced = self.mode == "adaptive" and self.length_price and self.min_depth <= PRICED_MAX_DEPTH
            object.__setattr__(self, "max_depth", PRICED_MAX_DEPTH if priced else USUAL_MAX_DEPTH)
        # In static mode the rows may have been built to ask for all answers.
        if self.partial_credit and self.answer != "all" and self.mode != "static":
            refuse(self, "partial_credit", "0 unless composition.answer=all, since it pays for each problem's answer")
        if self.min_depth > self.max_depth:
            refuse(self, "min_depth", f"at most composition.max_depth ({self.max_depth})")
        if self.mode == "static" and self.min_depth > 1:
            refuse(self, "min_depth", "1 in static mode, which composes nothing (use stages or adaptive)")
        if not all(self.min_depth <= depth <= self.max_depth for depth in self.stage_depths):
            limits = f"composition.min_depth ({self.min_depth}) to composition.max_depth ({self.max_depth})"
            refuse(self, "stage_depths", f"a list of whole numbers from {limits}")
        if any(earlier >= later for earlier, later in pairwise((0, *self.stage_steps))):
            refuse(self, "stage_steps", "a list of rising whole numbers, the last step of every stage but the last")
        for name in ("stage_depths", "stage_steps"):
            if getattr(self, name) and self.mode != "stages":
                refuse(self, name, f"empty in {self.mode} mode, which has no stages")

    @property
    def depths(self) -> tuple[int, ...]:
        """The depth of each stage; in adaptive mode, the depths to choose from."""
        if self.mode == "static":
            return (1,)
        allowed = tuple(range(self.min_depth, self.max_depth + 1))
        if self.mode == "adaptive":
            return allowed
        return self.stage_depths or tuple(depth for depth in _PAPER_STAGES if depth in allowed) or allowed[:1]
