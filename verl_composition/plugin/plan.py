"""The plan: what a run will train on and how it will be scored, as data and as one screen of text."""

import os
import zlib
from collections import defaultdict
from dataclasses import asdict, dataclass, field
from typing import Any

from verl_composition import __version__
from verl_composition.analysis.seeds.drops import counted
from verl_composition.progress import printable
from verl_composition.sampling.diagnosis import say

# Holds a hash of the plan that the launcher printed. A trainer inherits it if the launcher starts Ray.
_SHOWN = "VERL_COMPOSITION_PLAN"


@dataclass
class SourcePlan:
    """One data source. Its `rows` are composed, passed through or left out."""

    name: str
    rows: int = 0
    composed: int = 0
    passed: dict[str, int] = field(default_factory=dict)
    """The rows that are used as they are, by the reason."""
    left_out: dict[str, int] = field(default_factory=dict)
    """The rows that are not used at all, by the reason."""
    instructions: list[str] = field(default_factory=list)
    """The commonest texts that stand around the problems, and so come only once in a chain."""
    scorer: str = ""
    correct: str = ""
    """The score that counts as correct."""

    def counts(self) -> str:
        parts = [f"{self.rows:,} rows"]
        if self.composed or self.passed:
            parts += [f"{self.composed:,} composed", f"{sum(self.passed.values()):,} pass through"]
            parts[-1] += f" ({counted(self.passed)})" if self.passed else ""
        if self.left_out:
            parts.append(f"{sum(self.left_out.values()):,} left out ({counted(self.left_out)})")
        return f"{self.name}: {', '.join(parts)}"

    def details(self) -> tuple[str, ...]:
        found = [f'"{" ".join(text.split())}"' for text in self.instructions] or ["none was found"] * bool(
            self.composed
        )
        named = [*(("instruction:", text) for text in found), ("scorer:", self.scorer), ("correct:", self.correct)]
        return tuple(f"{name:<12} {text}" for name, text in named if text)


@dataclass
class Overlap:
    """How many of the distinct validation problems stand in how many training rows."""

    problems: int
    in_training: int
    training_rows: int
    are_left_out: bool

    def __str__(self) -> str:
        text = f"{self.in_training:,} of {self.problems:,} validation problems also stand in the training files"
        if not self.in_training:
            return f"{text}."
        if self.are_left_out:
            return f"{text}. Their {self.training_rows:,} rows are left out of training."
        remedy = "composition.exclude_validation=true leaves those rows out"
        return f"warning: {text}, in {self.training_rows:,} rows. {remedy}."


@dataclass
class Plan:
    preset: str
    settings: dict[str, str]
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    training: list[SourcePlan] = field(default_factory=list)
    validation: list[SourcePlan] = field(default_factory=list)
    overlap: Overlap | None = None
    example: str = ""
    """One training prompt, with the model's chat template if that was at hand."""
    example_depth: int = 1
    version: str = __version__

    def as_dict(self) -> dict[str, Any]:
        """Plain data that JSON can hold."""
        return asdict(self)

    def show_at_launch(self) -> None:
        say(str(self))
        os.environ[_SHOWN] = self._hash()

    def show_in_trainer(self) -> None:
        """The trainer may know more than the launcher, since it has the tokenizer and all files."""
        say("The plan is as printed at the launch." if os.environ.get(_SHOWN) == self._hash() else str(self))

    def _hash(self) -> str:
        return str(zlib.crc32(str(self).encode()))

    def __str__(self) -> str:
        lines = [f"verl-composition {self.version}, mode {self.preset}"]
        lines += [f"{name + ':':<15} {value}" for name, value in self.settings.items()]
        lines += [*_sources("Training", self.training), *_sources("Validation", self.validation)]
        lines += [f"  {self.overlap}"] if self.overlap else []
        if self.example:
            kind = f"composed prompt of depth {self.example_depth}" if self.example_depth > 1 else "prompt"
            lines += [f"One {kind}, as the policy will see it", *(f"  | {line}" for line in self.example.split("\n"))]
        lines += [*(f"note: {note}" for note in self.notes), *(f"warning: {warning}" for warning in self.warnings)]
        return printable("\n  ".join(lines))


def _sources(title: str, sources: list[SourcePlan]) -> list[str]:
    """Sources with the same details are listed together, above those details."""
    alike = defaultdict(list)
    for source in sources:
        alike[source.details()].append(source)
    lines = [title] if sources else []
    for details, group in alike.items():
        lines += [*(f"  {source.counts()}" for source in group), *(f"    {line}" for line in details)]
    return lines
