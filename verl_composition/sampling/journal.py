"""Lets a run that stops go back to an earlier state of its Curriculum, without copying that state at every step."""

import logging
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from verl_composition.curriculum.curriculum import Curriculum
from verl_composition.curriculum.state import State

_T = TypeVar("_T")
_Call = Callable[[Curriculum], Any]
# Copying the state of this many seeds costs less than one call does. So the copies never cost more than the calls.
_SEEDS_PER_CALL = 8


class Mark(NamedTuple):
    """The state that `base` reaches through the first `length` of `calls`."""

    base: State
    calls: list[_Call]
    length: int


class Journal:
    """Every change to the Curriculum must go through `apply`. The same calls always give the same state."""

    def __init__(self, curriculum: Curriculum, seeds: int) -> None:
        self._curriculum, self._max_calls = curriculum, seeds // _SEEDS_PER_CALL
        self._base: State | None = None
        self._calls: list[_Call] = []

    def apply(self, call: Callable[[Curriculum], _T]) -> _T:
        result = call(self._curriculum)
        if self._base is not None:
            self._calls.append(call)
        return result

    def state_dict(self) -> State:
        self._base, self._calls = self._curriculum.state_dict(), []
        return self._base

    def mark(self) -> Mark:
        base = self.state_dict() if self._base is None or len(self._calls) > self._max_calls else self._base
        return Mark(base, self._calls, len(self._calls))

    def load(self, state: State | Mark) -> None:
        mark = state if isinstance(state, Mark) else Mark(state, [], 0)
        self._base, self._calls = None, []
        self._curriculum.load_state_dict(mark.base)
        # The calls have given their warnings once already.
        logger = logging.getLogger("verl_composition.curriculum")
        level = logger.level
        logger.setLevel(logging.ERROR)
        try:
            for call in mark.calls[: mark.length]:
                call(self._curriculum)
        finally:
            logger.setLevel(level)
