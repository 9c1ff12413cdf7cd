"""How the values of Variables give the value of a Site."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

# "Y is 9995 less than X" all but says that X is 10000 and Y is 5.
_MAX_HEAD_TO_SITE, _SMALL_HEAD = 30, 100


class Relation(Protocol):
    def value(self, inputs: Sequence[int]) -> int:
        """The value that the Site takes when the Variables have these."""

    def words(self, symbols: Sequence[str]) -> str:
        """What follows "Y is" in a prompt."""

    def leaks(self, inputs: Sequence[int]) -> bool:
        """Whether the words alone give a good guess at a value."""


@dataclass(frozen=True, slots=True)
class Offset:
    """The paper's relation: one Variable plus a constant."""

    amount: int

    @classmethod
    def between(cls, start: int, target: int) -> "Offset":
        return cls(target - start)

    def value(self, inputs: Sequence[int]) -> int:
        return inputs[0] + self.amount

    def words(self, symbols: Sequence[str]) -> str:
        if not self.amount:
            return f"equal to {symbols[0]}"
        return f"{abs(self.amount)} {'more' if self.amount > 0 else 'less'} than {symbols[0]}"

    def leaks(self, inputs: Sequence[int]) -> bool:
        size = abs(self.value(inputs))
        return abs(self.amount) in (0, size) or abs(inputs[0]) > max(_SMALL_HEAD, _MAX_HEAD_TO_SITE * size)
