"""How the values of Variables give the value of a Site: a term, such as a multiple or a sum, plus a constant."""

import math
import random
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import ClassVar

from verl_composition.chains.wording import ENGLISH, Wording
from verl_composition.errors import CompositionError

# A term over 100 may be at most 30 times the hidden number. "Y is 9995 less than X" suggests that X is 10000.
_SMALL_TERM, _MAX_TERM_TO_SITE = 100, 30
# The hidden number may be at most this many times the term. "Y is 987 more than X" suggests that Y is 1000.
_MAX_SITE_TO_TERM = 10
# The factors and divisors to draw from when none gives the hidden number exactly.
_SMALL_FACTORS = range(2, 13)
# The moduli of remainders. They are large so that a wrong X rarely has the right remainder, and prime so that a round
# error in X, such as 100 too many, never does.
_MODULI = [n for n in range(101, 1000) if all(n % factor for factor in range(2, 32))]


@dataclass(frozen=True, slots=True)
class Relation:
    """A term in some Variables, plus `amount`. `by` is the term's own constant, if it has one.

    To add a kind, subclass this class: set `kind`, define `term`, and override `candidates` and `gives_away` where
    needed. Then give the wording a phrase for `kind`. See docs/chains.md.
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

    def leaks(self, inputs: Sequence[int]) -> bool:
        """Whether the words alone give a good guess at a value, or make a Variable needless."""
        term = self.term(inputs)
        return _sizes_leak(term + self.amount, term) or self.gives_away(inputs, abs(term + self.amount))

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

    def gives_away(self, inputs: Sequence[int], size: int) -> bool:
        """Whether this kind leaks in a way of its own. `size` is the absolute value of the hidden number."""
        return False


class Offset(Relation):
    """The paper's relation: one Variable plus a constant."""

    kind = "offset"

    def term(self, inputs: Sequence[int]) -> int:
        return inputs[0]

    def gives_away(self, inputs: Sequence[int], size: int) -> bool:
        return not self.amount


_offset = lru_cache(maxsize=1 << 12)(Offset)  # most amounts are small, so they come up again and again


class Multiple(Relation):
    kind = "multiple"

    @classmethod
    def candidates(cls, target: int, inputs: Sequence[int]) -> Sequence[int]:
        return _exact_factor(inputs[0], target) or _SMALL_FACTORS

    def term(self, inputs: Sequence[int]) -> int:
        return self.by * inputs[0]

    def gives_away(self, inputs: Sequence[int], size: int) -> bool:
        return self.by in (size, abs(inputs[0]))


class Quotient(Relation):
    """The division is always exact, so that no wrong value rounds to the right one."""

    kind = "quotient"

    @classmethod
    def candidates(cls, target: int, inputs: Sequence[int]) -> Sequence[int]:
        return _exact_factor(target, inputs[0]) or [by for by in _SMALL_FACTORS if inputs[0] % by == 0]

    def term(self, inputs: Sequence[int]) -> int:
        return inputs[0] // self.by

    def gives_away(self, inputs: Sequence[int], size: int) -> bool:
        # The divisor is a clue to X, and its first multiples are the first guesses.
        return self.by == size or abs(self.term(inputs)) <= 2


class Remainder(Relation):
    """The Variable is always positive, because conventions differ for negative numbers."""

    kind = "remainder"

    @classmethod
    def candidates(cls, target: int, inputs: Sequence[int]) -> Sequence[int]:
        moduli = _MODULI[: bisect_left(_MODULI, inputs[0])]
        return [by for by in moduli if inputs[0] % by == target] or moduli

    def term(self, inputs: Sequence[int]) -> int:
        return inputs[0] % self.by

    def gives_away(self, inputs: Sequence[int], size: int) -> bool:
        return self.by == size or self.term(inputs) <= 2


class Sum(Relation):
    kind = "sum"
    has_several_inputs = True

    def term(self, inputs: Sequence[int]) -> int:
        return sum(inputs)

    def gives_away(self, inputs: Sequence[int], size: int) -> bool:
        # One Variable alone would do if the others cancelled.
        return self.term(inputs) in inputs or 0 in inputs


class Product(Relation):
    kind = "product"
    has_several_inputs = True

    def term(self, inputs: Sequence[int]) -> int:
        return math.prod(inputs)

    def gives_away(self, inputs: Sequence[int], size: int) -> bool:
        return min(map(abs, inputs)) <= 1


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


def choose_relation(
    kinds: Sequence[type[Relation]], target: int, inputs: tuple[int, ...], rng: random.Random
) -> Relation | None:
    """A Relation that gives `target` and does not leak: of a random one of `kinds`, or else the simplest."""
    if not kinds and len(inputs) == 1:
        return None if offset_leaks(target, inputs[0]) else _offset(target - inputs[0])
    if not kinds:
        return None if (relation := simplest(target, inputs)).leaks(inputs) else relation
    kinds = [kind for kind in kinds if kind.has_several_inputs == (len(inputs) > 1)]
    rng.shuffle(kinds)
    for kind in kinds:
        if constants := kind.candidates(target, inputs):
            relation = kind.giving(target, inputs, rng.choice(constants))
            if not relation.leaks(inputs):
                return relation
    return None


def offset_leaks(target: int, value: int) -> bool:
    """`Offset.leaks` without making an Offset, for the many pairs of numbers that are only tried."""
    return target == value or _sizes_leak(target, value)


def _sizes_leak(target: int, term: int) -> bool:
    size, term_size = abs(target), abs(term)
    return (
        size == abs(target - term)
        or size > _MAX_SITE_TO_TERM * term_size
        or (term_size > _SMALL_TERM and term_size > _MAX_TERM_TO_SITE * size)
    )


def _exact_factor(small: int, large: int) -> list[int]:
    """The factor above 1 that turns `small` into `large`, if there is one."""
    return [large // small] if small and large % small == 0 and large // small > 1 else []
