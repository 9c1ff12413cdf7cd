"""What the rows of a source hold and their Seeds do not, unless `--keep-format` is given."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from verl_composition.analysis.seeds.problems import turns_of

_NAMED = 8


@dataclass
class LeftOut:
    system: bool = False
    instructions: Counter[str] = field(default_factory=Counter)
    columns: dict[str, None] = field(default_factory=dict)

    @property
    def matters(self) -> bool:
        """Whether the rows would be prompted or scored in another way than in their own file."""
        return bool(self.system or self.instructions or {"data_source", "extra_info"} & self.columns.keys())

    def note(self, prompt: Any, *instructions: str) -> None:
        self.system = self.system or any(role == "system" and content for role, content in turns_of(prompt))
        for instruction in filter(None, map(str.strip, instructions)):
            self.instructions[instruction] += 1

    def add(self, other: "LeftOut", columns: Iterable[str]) -> None:
        self.system |= other.system
        self.instructions += other.instructions
        self.columns |= dict.fromkeys(columns)

    def sentence(self) -> str:
        """Empty if nothing is left out."""
        items = ["the system prompt"] if self.system else []
        items += [f"the instruction {quoted(text)}" for text, _ in self.instructions.most_common(3)]
        if self.columns:
            names = sorted(self.columns, key=lambda name: name not in ("data_source", "extra_info"))
            listed = ", ".join(f"`{name[:40]}`" for name in names[:_NAMED]) + (", ..." if names[_NAMED:] else "")
            items.append(f"the column{'s' * (len(names) > 1)} {listed}")
        return f"left out, unless you give --keep-format: {'; '.join(items)}" if items else ""


def quoted(text: str) -> str:
    text = " ".join(text.split())
    return f'"{text}"' if len(text) <= 160 else f'"{text[:100]} ... {text[-50:]}"'
