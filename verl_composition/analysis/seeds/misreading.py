"""Signs that the column which was read as the problem is only a part of it."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from verl_composition.analysis.merging import SeedCopy
from verl_composition.analysis.seeds.cues import has_number

_FEWEST = 3
_NAMED = 12


class ReadFile(NamedTuple):
    name: str
    copies: Sequence[SeedCopy]
    unused: Sequence[str]
    """Its other columns."""
    needs_numbers: bool

    def misreading(self, conflicting: int) -> str:
        """The message that stops the command, or "". A few rows prove nothing."""
        total = len(self.copies)
        bare = [copy for copy in self.copies if self.needs_numbers and not has_number(copy.problem)]
        if len(bare) >= _FEWEST and 2 * len(bare) > total:
            sign = f"{len(bare):,} of {total:,} problems have no number ({bare[0].place}: {bare[0].problem[:80]!r})"
        elif conflicting >= _FEWEST and 2 * conflicting > total:
            sign = f"{conflicting:,} of {total:,} rows conflict: they repeat a problem with another answer"
        else:
            return ""
        others = ", ".join(f"`{name[:40]}`" for name in self.unused[:_NAMED])
        return (
            f"{self.name} seems to be misread: {sign}. Name the right columns with --problem-column and "
            f"--answer-column; --problem-column STORY+QUESTION joins several{others and f' (not used: {others})'}. "
            "If the file really is so, add --force."
        )


def answers_are_numbers(copies: Sequence[SeedCopy]) -> bool:
    return 2 * sum(re.match(r"-?\d", copy.answer) is not None for copy in copies) > len(copies)
