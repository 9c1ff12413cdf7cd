"""A group's outcome, and the independent trials that its verdicts split it into."""

from collections.abc import Sequence
from typing import NamedTuple


class Trial(NamedTuple):
    """How often some neighbouring seeds of a chain, with the links into them, were all solved."""

    indices: Sequence[int]
    first: int
    """The position of the first of them."""
    depth: int
    """The depth of the whole chain."""
    correct: int
    total: int
    trained: bool


class Evidence(NamedTuple):
    """One group. A seed that the bank no longer has has the index -1."""

    indices: list[int]
    correct: int
    total: int
    parts: Sequence[Sequence[int]] = ()
    """For each seed, how many rollouts tried it and how many got it right."""
    tokens: float = 0
    """The mean length of a response, or 0 if it was not reported."""

    def trials(self) -> list[Trial]:
        """One for each seed that was tried, and one for the rollouts that the verdicts do not explain."""
        whole = Trial(self.indices, 0, len(self.indices), self.correct, self.total, 0 < self.correct < self.total)
        if not self.parts or whole.depth == 1:
            return [whole]
        solved = min(right for _, right in self.parts)
        rest = max(self.total - solved - sum(tried - right for tried, right in self.parts), 0)
        trials = [
            Trial([index], position, whole.depth, right, tried, whole.trained and not rest)
            for position, (index, (tried, right)) in enumerate(zip(self.indices, self.parts, strict=True))
            if tried
        ]
        if rest:
            trials.append(whole._replace(correct=min(max(self.correct - solved, 0), rest), total=rest))
        return trials
