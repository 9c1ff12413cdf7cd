"""A group's outcome, and the independent trials that its verdicts split it into."""

from collections.abc import Sequence
from typing import NamedTuple


class Trial(NamedTuple):
    """How often some neighbouring Seeds of a Chain, with the links into them, were all solved."""

    places: Sequence[int]
    first: int
    """The position of the first of them."""
    depth: int
    """Of the whole Chain."""
    correct: int
    total: int
    trained: bool


class Evidence(NamedTuple):
    """One group. A Seed that the bank no longer has is at place -1."""

    places: list[int]
    correct: int
    total: int
    parts: Sequence[Sequence[int]] = ()
    """For each Seed, how many rollouts tried it and how many got it right."""
    tokens: float = 0
    """Of the mean response; 0 if they were not reported."""

    def whole(self) -> Trial:
        return Trial(self.places, 0, len(self.places), self.correct, self.total, 0 < self.correct < self.total)

    def trials(self) -> list[Trial]:
        """One for each Seed that was tried, and one for the rollouts whose fate the verdicts do not explain."""
        whole = self.whole()
        if not self.parts or whole.depth == 1:
            return [whole]
        solved = min(right for _, right in self.parts)
        rest = max(self.total - solved - sum(tried - right for tried, right in self.parts), 0)
        trials = [
            Trial([place], position, whole.depth, right, tried, whole.trained and not rest)
            for position, (place, (tried, right)) in enumerate(zip(self.places, self.parts, strict=True))
            if tried
        ]
        if rest:
            trials.append(whole._replace(correct=min(max(self.correct - solved, 0), rest), total=rest))
        return trials
