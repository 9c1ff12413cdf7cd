"""How the values of Variables give the value of a Site: a term, such as a multiple or a sum, plus a constant."""

import math
import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar

from verl_composition.chains.wording import ENGLISH, Wording

# "Y is 9995 less than X" all but says that X is 10000 and Y is 5.
_MAX_TERM_TO_SITE, _SMALL_TERM = 30, 100
# "Y is 987 more than X" all but says that Y is 1000.
_MAX_SITE_TO_TERM = 10
_SMALL_FACTORS = range(2, 13)
# A wrong X has the right remainder once in so many. A prime divides no round slip, such as 100 too many.
_MODULI = [n for n in range(101, 1000) if all(n % factor for factor in range(2, 32))]


@dataclass(frozen=True, slots=True)
class Relation:
    """A term in some Variables, plus `amount`. `by` is the term's own constant, if it has one."""

    amount: int
    by: int = 0
    kind: ClassVar[str]

    def value(self, inputs: Sequence[int]) -> int:
        """The value that the Site takes when the Variables have these."""
        return self._term(inputs) + self.amount

    def words(self, symbols: Sequence[str], wording: Wording = ENGLISH) -> str:
        """What follows "Y is" in a prompt."""
        term, amount, formats = symbols[0], self.amount, wording.formats
        if self.kind != "offset":
            term = formats[self.kind].format(symbols=wording.listing(symbols), by=self.by)
        return formats["more" if amount > 0 else "less" if amount else "equal"].format(amount=abs(amount), term=term)

    def leaks(self, inputs: Sequence[int]) -> bool:
        """Whether the words alone give a good guess at a value, or make a Variable needless."""
        term = self._term(inputs)
        size = abs(term + self.amount)
        return (
            size == abs(self.amount)
            or size > _MAX_SITE_TO_TERM * abs(term)
            or abs(term) > max(_SMALL_TERM, _MAX_TERM_TO_SITE * size)
            or self._gives_away(inputs, size)
        )

    @classmethod
    def giving(cls, target: int, inputs: Sequence[int], by: int = 0) -> "Relation":
        return cls(target - cls(0, by)._term(inputs), by)

    def _term(self, inputs: Sequence[int]) -> int:
        raise NotImplementedError

    def _gives_away(self, inputs: Sequence[int], size: int) -> bool:
        raise NotImplementedError


class Offset(Relation):
    """The paper's relation: one Variable plus a constant."""

    kind = "offset"

    def _term(self, inputs: Sequence[int]) -> int:
        return inputs[0]

    def _gives_away(self, inputs: Sequence[int], size: int) -> bool:
        return not self.amount


class Multiple(Relation):
    kind = "multiple"

    def _term(self, inputs: Sequence[int]) -> int:
        return self.by * inputs[0]

    def _gives_away(self, inputs: Sequence[int], size: int) -> bool:
        return self.by in (size, abs(inputs[0]))


class Quotient(Relation):
    """Only of a Variable that `by` divides, so that no wrong value rounds to the right one."""

    kind = "quotient"

    def _term(self, inputs: Sequence[int]) -> int:
        return inputs[0] // self.by

    def _gives_away(self, inputs: Sequence[int], size: int) -> bool:
        # The divisor is a clue to X, and the first multiples are the first guesses.
        return self.by == size or abs(self._term(inputs)) <= 2


class Remainder(Relation):
    """Only of a positive Variable: for others, conventions differ."""

    kind = "remainder"

    def _term(self, inputs: Sequence[int]) -> int:
        return inputs[0] % self.by

    def _gives_away(self, inputs: Sequence[int], size: int) -> bool:
        return self.by == size or self._term(inputs) <= 2


class Sum(Relation):
    kind = "sum"

    def _term(self, inputs: Sequence[int]) -> int:
        return sum(inputs)

    def _gives_away(self, inputs: Sequence[int], size: int) -> bool:
        # One Variable alone would do if the others cancelled.
        return self._term(inputs) in inputs or 0 in inputs


class Product(Relation):
    kind = "product"

    def _term(self, inputs: Sequence[int]) -> int:
        return math.prod(inputs)

    def _gives_away(self, inputs: Sequence[int], size: int) -> bool:
        return min(map(abs, inputs)) <= 1


def plainest(target: int, inputs: Sequence[int]) -> Relation:
    """The difference from the one Variable, or from the sum of several."""
    return (Offset if len(inputs) == 1 else Sum)(target - sum(inputs))


def mixed(target: int, inputs: Sequence[int], rng: random.Random) -> Iterator[Relation]:
    """One Relation of each kind that can give `target`, in random order. Each does without an `amount` if it can."""
    kinds: list[type[Relation]] = [Sum, Product] if len(inputs) > 1 else [Offset, Multiple, Quotient, Remainder]
    rng.shuffle(kinds)
    for kind in kinds:
        if constants := _constants(kind, inputs[0], target):
            yield kind.giving(target, inputs, rng.choice(constants))


def _constants(kind: type[Relation], x: int, y: int) -> Sequence[int]:
    if kind is Multiple:
        return [y // x] if x and y % x == 0 and y // x > 1 else _SMALL_FACTORS
    if kind is Quotient:
        return [x // y] if y and x % y == 0 and x // y > 1 else [by for by in _SMALL_FACTORS if x % by == 0]
    if kind is Remainder:
        moduli = [by for by in _MODULI if by < x] if x > _MODULI[0] else []
        return [by for by in moduli if x % by == y] or moduli
    return [0]
