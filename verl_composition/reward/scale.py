"""A scorer's scale: which of its values mean a right answer, and which differences are worth training on.

The *value* of a result is its `acc`, or else its `score`. So it does not matter whether `acc` only copies the score.
"""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Literal

# In the scale of a tried scorer, a difference below this share of what a right answer adds is taken for a small bonus.
_SMALL_BONUS = 0.05
# A length penalty may take most of what a right answer adds, so an answer is right if it keeps this share of it.
_LEFT_AFTER_PENALTY = 0.1


@dataclass(frozen=True)
class Scale:
    basis: Literal["binary", "tests", "trial", "trial_with_length", "unknown"] = "binary"
    """How the scale is known: the scorer is all-or-nothing, returns the share of tests passed, or was tried."""
    wrong: float = 0.0
    """The highest value of a wrong answer, which includes any bonus for the format."""
    right: float = 1.0
    """The lowest value of a right answer. If the scale is unknown, the highest value so far."""
    above: float = 0.5
    """A greater value counts as correct. If the scale is unknown, this is an estimate that drops no group."""
    ceiling: float = 1.5
    """A greater value shows a bonus that the trial missed, and which could make a wrong answer look right."""
    scores: tuple[float, float] | None = None
    """The scores of a right and a wrong answer in the trial. They differ from the values if `acc` is no copy."""

    @classmethod
    def tried(cls, wrong: float, rights: Collection[float], scores: tuple[float, float], by_length: bool) -> "Scale":
        """`by_length` says that the value also depends on the length of the response."""
        right = min(rights)
        margin = (right - wrong) * (_LEFT_AFTER_PENALTY if by_length else 0.5)
        basis: Literal["trial", "trial_with_length"] = "trial_with_length" if by_length else "trial"
        return cls(basis, wrong, right, wrong + margin, max(rights) + margin, scores)

    @property
    def is_known(self) -> bool:
        return self.basis != "unknown"

    def seeing(self, value: float) -> "Scale":
        """The scale once the scorer has returned this value. One above the ceiling makes it unknown."""
        if value <= self.ceiling:
            return self
        return Scale("unknown", self.wrong, value, (self.wrong + value) / 2, value)

    def sets_apart(self, values: Collection[float]) -> bool:
        """Whether some of a group's values show a better solution than others, and not just another length or form."""
        if not self.is_known:
            return len(set(values)) > 1
        if self.basis in ("binary", "trial_with_length"):
            return False
        spread = min(max(values), self.right) - max(min(values), self.wrong)
        return spread > (_SMALL_BONUS * (self.right - self.wrong) if self.basis == "trial" else 0)

    def __str__(self) -> str:
        if self.basis == "binary":
            return "acc is 1"
        if self.basis == "tests":
            return "all tests pass, and a group is also kept if its shares of tests differ"
        if not self.is_known:
            return (
                "not known, so a group is kept if its acc (or else its score) differs, as in verl, and pass rates are "
                "estimates unless that is 0 or 1. To decide it, return `acc` or set composition.correct_above"
            )
        length = ", before a term for length" if self.basis == "trial_with_length" else ""
        found = f"a right answer gets {self.right:.4g}, and a wrong one {self.wrong:.4g}{length}"
        return f"acc (or else score) > {self.above:.4g}, since {found}"


BINARY = Scale()
TESTS = Scale("tests", above=1 - 1e-6)
UNKNOWN = Scale("unknown", ceiling=1.0)
