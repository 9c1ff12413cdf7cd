"""What chooses an arm's prompts: the Curriculum, or Thompson sampling."""

from collections.abc import Mapping
from types import SimpleNamespace
from typing import Any, Protocol

import numpy as np

from benchmarks.selection_peers import Thompson
from verl_composition import Bank, Chain, Curriculum
from verl_composition.chains.composer import Composer


class Chooser(Protocol):
    """The part of `Curriculum` that a trainer calls."""

    def draw(self) -> Chain: ...

    def observe(
        self, key: str, correct: int, total: int, *, cut_off: int, tokens: int, parts: Any, lucky: int
    ) -> None: ...

    def end_step(self, kept: int) -> object: ...


def make_chooser(bank: Bank, arm: Mapping[str, Any], batch: int, rng_seed: int) -> Chooser:
    if arm["mode"] == "thompson":
        return Selection(bank, batch, rng_seed)
    return Curriculum(bank, {**arm, "seed": rng_seed})


class Selection:
    """Plain prompts, chosen a batch at a time by the Thompson sampling of benchmarks/selection_peers.py."""

    def __init__(self, bank: Bank, batch: int, rng_seed: int) -> None:
        self._chains = [Composer().plain(seed).with_key(str(place)) for place, seed in enumerate(bank)]
        self._thompson, self._batch = Thompson(len(bank), np.random.default_rng(rng_seed)), batch
        self._waiting: list[int] = []

    def draw(self) -> Chain:
        self._waiting = self._waiting or self._thompson.draw(self._batch)[:, 0].tolist()
        return self._chains[self._waiting.pop(0)]

    def observe(self, key: str, correct: int, total: int, **_: Any) -> None:
        self._thompson.observe(np.array([[int(key)]]), SimpleNamespace(correct=np.array([correct])), total)

    def end_step(self, kept: int) -> None:
        pass
