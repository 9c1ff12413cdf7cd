"""Records how seeds differ from the rows that they came from, so that the user can be told."""

from collections import Counter
from dataclasses import dataclass, field

from verl_composition.tables.table import listed

# A summary quotes at most this many instructions, and names at most this many columns.
_SHOWN_INSTRUCTIONS, _SHOWN_COLUMNS = 6, 8
_SCORING_COLUMNS = ("data_source", "extra_info")


@dataclass
class Changes:
    """What was added to the problems, and what was taken off them."""

    joined_columns: dict[str, None] = field(default_factory=dict)
    instructions: Counter[str] = field(default_factory=Counter)
    """The shared instructions that were found, each with the number of problems that it was taken off."""
    kept_instructions: set[str] = field(default_factory=set)
    """Shared text that holds an instruction, but stays because the answer may depend on it."""
    labels: int = 0

    def sentences(self) -> list[str]:
        lines = []
        if self.joined_columns:
            lines.append(f"joined into the problems, unless you prepare with --as-is: {listed(self.joined_columns)}")
        for text, count in self.instructions.most_common(_SHOWN_INSTRUCTIONS):
            lines.append(
                f"taken for an instruction in {count:,} problems, unless you prepare with --as-is: {_quoted(text)}"
            )
        if len(self.instructions) > _SHOWN_INSTRUCTIONS:
            lines.append(f"other instructions taken off: {len(self.instructions) - _SHOWN_INSTRUCTIONS:,}")
        for text in sorted(self.kept_instructions)[:_SHOWN_INSTRUCTIONS]:
            lines.append(f"shared text that stays in each problem, since the answer may depend on it: {_quoted(text)}")
        if self.labels:
            lines.append(f'labels such as "Problem 2." taken off: {self.labels:,}')
        return lines


@dataclass
class LeftOut:
    """What the rows hold and their seeds do not, unless `--keep-format` is given."""

    system_prompt: bool = False
    instructions: Counter[str] = field(default_factory=Counter)
    columns: dict[str, None] = field(default_factory=dict)

    @property
    def matters(self) -> bool:
        """Whether the rows would be prompted or scored in another way than in their own file."""
        return bool(self.system_prompt or self.instructions or self.columns.keys() & _SCORING_COLUMNS)

    def sentence(self) -> str:
        """Return "" if nothing is left out."""
        items = ["the system prompt"] if self.system_prompt else []
        items += [f"the instruction {_quoted(text)}" for text, _ in self.instructions.most_common(3)]
        if names := sorted(self.columns, key=lambda name: name not in _SCORING_COLUMNS):
            items.append(f"the column{'s' * (len(names) > 1)} {listed(names, _SHOWN_COLUMNS)}")
        return f"left out, unless you give --keep-format: {'; '.join(items)}" if items else ""


def _quoted(text: str) -> str:
    text = " ".join(text.split())
    return f'"{text}"' if len(text) <= 160 else f'"{text[:100]} ... {text[-50:]}"'
