"""What chooses an arm's prompts: the Curriculum, Thompson sampling, or the Curriculum of an earlier release."""

import importlib
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path
from types import SimpleNamespace
from typing import Any, Protocol
from unittest import mock

import numpy as np

from benchmarks.miniature.protocol import RELEASE
from benchmarks.selection_peers import Thompson
from verl_composition import Bank, Chain, CompositionError, Curriculum
from verl_composition.chains.composer import Composer

_PACKAGE = "verl_composition"
_CHECKOUT = Path(__file__).resolve().parents[2]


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
    if arm["mode"] == "released":
        return Released(bank, rng_seed)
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


class Released:
    """`adaptive` with the defaults of `RELEASE`, whose own code is taken from the checkout's history."""

    def __init__(self, bank: Bank, rng_seed: int) -> None:
        with tempfile.TemporaryDirectory() as folder:
            _unpack_release(folder)
            bank.write(path := Path(folder, "bank.parquet"))
            # The two packages have one name. The objects that are made here keep their own modules.
            with mock.patch.dict(sys.modules), mock.patch.object(sys, "path", [folder, *sys.path]):
                for name in [name for name in sys.modules if name.partition(".")[0] == _PACKAGE]:
                    del sys.modules[name]
                release = importlib.import_module(_PACKAGE)
                self.curriculum = release.Curriculum(release.Bank.read(path), {"mode": "adaptive", "seed": rng_seed})

    def draw(self) -> Chain:
        return self.curriculum.draw()

    def observe(self, key: str, correct: int, total: int, *, cut_off: int, tokens: int, **_: Any) -> None:
        self.curriculum.observe(key, correct, total, cut_off, tokens)

    def end_step(self, kept: int) -> None:
        self.curriculum.end_step(kept)


def _unpack_release(folder: str) -> None:
    archive = subprocess.run(["git", "-C", _CHECKOUT, "archive", RELEASE, _PACKAGE], capture_output=True, check=False)
    if archive.returncode:
        raise CompositionError(
            f"The arm `released` needs a git checkout whose history has commit {RELEASE}: "
            f"{archive.stderr.decode().strip()}. Fetch it, or name the other arms with --arms."
        )
    subprocess.run(["tar", "-xC", folder], input=archive.stdout, check=True)
