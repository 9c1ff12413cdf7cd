"""How the values of Variables give the value of a Site: a term, such as a multiple or a sum, plus a constant."""

import math
from bisect import bisect_left
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import ClassVar

from verl_composition.chains.wording import ENGLISH, Wording
from verl_composition.errors import CompositionError

# The factors and divisors to draw from when none gives the hidden number exactly.
_SMALL_FACTORS = range(2, 13)
# The moduli of remainders. They are large so that a wrong X rarely has the right remainder, and prime so that a round
# error in X, such as 100 too many, never does.
_MODULI = [n for n in range(101, 1000) if all(n % factor for factor in range(2, 32))]


@dataclass(frozen=True, slots=True)
class Relation:
    """A term in some Variables, plus `amount`. `by` is the term's own constant, if it has one.

    To add a kind, subclass this class: set `kind`, define `term`, and override `candidates` and `frequency` where
    needed. Then give the wording a phrase for `kind`. See CONTRIBUTING.md.
    """

    amount: int
    by: int = 0
    kind: ClassVar[str]
    has_several_inputs: ClassVar[bool] = False

    def value(self, inputs: Sequence[int]) -> int:
        """The value that the Site takes when the Variables have these."""
        return self.term(inputs) + self.amount

    def words(self, symbols: Sequence[str], wording: Wording = ENGLISH) -> str:
        """What follows "Y is" in a prompt."""
        term, amount, formats = symbols[0], self.amount, wording.formats
        if not isinstance(self, Offset):
            term = formats[self.kind].format(symbols=wording.listing(symbols), by=self.by)
        return formats["more" if amount > 0 else "less" if amount else "equal"].format(amount=abs(amount), term=term)

    def prints_a_value(self, inputs: Sequence[int]) -> bool:
        """Whether the hidden number or a Variable could be copied from the words."""
        size = abs(self.value(inputs))
        return size == abs(self.amount) or (self.by != 0 and self.by in (size, abs(inputs[0])))

    @classmethod
    def giving(cls, target: int, inputs: Sequence[int], by: int = 0) -> "Relation":
        """The Relation of this kind whose value for `inputs` is `target`."""
        return cls(target - cls(0, by).term(inputs), by)

    @classmethod
    def candidates(cls, target: int, inputs: Sequence[int]) -> Sequence[int]:
        """The values of `by` with which this kind may lead from `inputs` to `target`. Empty if it does not apply.

        A kind that has no constant of its own returns `[0]`. Where some values need no `amount`, return only those.
        """
        return [0]

    def term(self, inputs: Sequence[int]) -> int:
        raise NotImplementedError

    def frequency(self, term: int, heads: Mapping[int, float]) -> float:
        """How common it is for the term to have this value, if `heads` says so for a Variable."""
        return heads[term]


class Offset(Relation):
    """The paper's relation: one Variable plus a constant."""

    kind = "offset"

    def term(self, inputs: Sequence[int]) -> int:
        return inputs[0]

    def prints_a_value(self, inputs: Sequence[int]) -> bool:
        return not self.amount or super().prints_a_value(inputs)


offset = lru_cache(maxsize=1 << 12)(Offset)  # most amounts are small, so they come up again and again


class Multiple(Relation):
    kind = "multiple"

    @classmethod
    def candidates(cls, target: int, inputs: Sequence[int]) -> Sequence[int]:
        return _exact_factor(inputs[0], target) or _SMALL_FACTORS

    def term(self, inputs: Sequence[int]) -> int:
        return self.by * inputs[0]

    def frequency(self, term: int, heads: Mapping[int, float]) -> float:
        return 0 if term % self.by else heads[term // self.by]


class Quotient(Relation):
    """The division is always exact, so that no wrong value rounds to the right one."""

    kind = "quotient"

    @classmethod
    def candidates(cls, target: int, inputs: Sequence[int]) -> Sequence[int]:
        return _exact_factor(target, inputs[0]) or [by for by in _SMALL_FACTORS if inputs[0] % by == 0]

    def term(self, inputs: Sequence[int]) -> int:
        return inputs[0] // self.by

    def frequency(self, term: int, heads: Mapping[int, float]) -> float:
        return heads[term * self.by]


class Remainder(Relation):
    """The Variable is always positive, because conventions differ for negative numbers."""

    kind = "remainder"

    @classmethod
    def candidates(cls, target: int, inputs: Sequence[int]) -> Sequence[int]:
        moduli = _MODULI[: bisect_left(_MODULI, inputs[0])]
        return [by for by in moduli if inputs[0] % by == target] or moduli

    def term(self, inputs: Sequence[int]) -> int:
        return inputs[0] % self.by

    def frequency(self, term: int, heads: Mapping[int, float]) -> float:
        return 1 / self.by if 0 <= term < self.by else 0


class Sum(Relation):
    kind = "sum"
    has_several_inputs = True

    @classmethod
    def candidates(cls, target: int, inputs: Sequence[int]) -> Sequence[int]:
        # One Variable alone would do if the others cancelled.
        return [] if sum(inputs) in inputs or 0 in inputs else [0]

    def term(self, inputs: Sequence[int]) -> int:
        return sum(inputs)


class Product(Relation):
    kind = "product"
    has_several_inputs = True

    @classmethod
    def candidates(cls, target: int, inputs: Sequence[int]) -> Sequence[int]:
        return [0] if min(map(abs, inputs)) > 1 else []

    def term(self, inputs: Sequence[int]) -> int:
        return math.prod(inputs)


def relations_in(wording: Wording) -> list[type[Relation]]:
    """Every kind of Relation that `wording` has a phrase for. An offset needs none."""
    classes = {one.kind: one for one in Relation.__subclasses__()}
    if unknown := [kind for kind in wording.relations if kind not in classes]:
        raise CompositionError(
            f"The wording has a phrase for `{unknown[0]}`, but no subclass of Relation has that kind."
        )
    return [Offset, *(classes[kind] for kind in wording.relations)]


def simplest(target: int, inputs: Sequence[int]) -> Relation:
    """An offset from the one Variable, or from the sum of several."""
    return (Offset if len(inputs) == 1 else Sum)(target - sum(inputs))


def _exact_factor(small: int, large: int) -> list[int]:
    """The factor above 1 that turns `small` into `large`, if there is one."""
    return [large // small] if small and large % small == 0 and large // small > 1 else []
