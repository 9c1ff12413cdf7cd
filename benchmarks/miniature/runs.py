"""One arm under one random seed: train it, measure it on held-out problems, and keep the result."""

import json
import time
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import asdict
from functools import cached_property
from pathlib import Path
from typing import Any

import torch

from benchmarks.miniature.banks import Banks, prepare_banks, with_variants
from benchmarks.miniature.choosers import make_chooser
from benchmarks.miniature.grpo import Grpo
from benchmarks.miniature.held_out import HeldOut
from benchmarks.miniature.policy import Policy
from benchmarks.miniature.protocol import Budget
from benchmarks.miniature.summary import Result
from benchmarks.miniature.warm_start import warm_start
from verl_composition import CompositionError
from verl_composition.files import atomic_path

# A run is measured this many times, at equal shares of its token budget.
_PERIODS = 5


class Experiment:
    """Keeps each finished result in `folder`, so that an interrupted experiment continues where it stopped."""

    def __init__(self, folder: Path, budget: Budget) -> None:
        self.folder, self.budget = folder, budget

    @cached_property
    def banks(self) -> Banks:
        return prepare_banks(self.folder)

    @cached_property
    def held_out(self) -> HeldOut:
        return HeldOut(self.banks, self.budget)

    def policy(self) -> Policy:
        """A copy of the warm start, which is trained at first use."""
        path, policy = self.folder / "warm_start.pt", Policy()
        if not path.exists():
            with atomic_path(path) as temporary:
                torch.save(warm_start(self.banks).state_dict(), temporary)
        policy.load_state_dict(torch.load(path, weights_only=True))
        return policy

    def start(self) -> Result:
        """The warm start, measured as the arms are."""
        return self._stored("start", {}, lambda: {"held_out": self.held_out.measure(self.policy())})

    def run(self, name: str, arm: Mapping[str, Any], rng_seed: int) -> Result:
        return self._stored(f"{name}-{rng_seed}", arm, lambda: self._train(arm, rng_seed))

    def _stored(self, name: str, arm: Mapping[str, Any], make: Callable[[], Result]) -> Result:
        path, conditions = self.folder / "results" / f"{name}.json", {**arm, **asdict(self.budget)}
        if not path.exists():
            print(f"Running {name}", flush=True)
            started = time.process_time()
            result = {"conditions": conditions, **make(), "cpu_seconds": round(time.process_time() - started, 1)}
            with atomic_path(path) as temporary:
                temporary.write_text(json.dumps(result) + "\n")
        result = json.loads(path.read_text())
        if result["conditions"] != conditions:
            raise CompositionError(f"{path} was run with {json.dumps(result['conditions'])}. Choose another --output.")
        return result

    def _train(self, arm: Mapping[str, Any], rng_seed: int) -> Result:
        """`periods` holds the counts of each fifth of the tokens, and the hard accuracy at its end."""
        budget, policy = self.budget, self.policy()
        bank = with_variants(self.banks) if arm.get("numbers") == "fresh" else self.banks.train
        trainer = Grpo(policy, make_chooser(bank, arm, budget.batch, rng_seed), budget, rng_seed)
        periods = []
        for period in range(1, _PERIODS + 1):
            counts: Counter[str] = Counter()
            while trainer.tokens < budget.tokens * period / _PERIODS:
                counts.update({**trainer.step(), "updates": 1})
            periods.append({**counts, "hard": round(self.held_out.hard(policy), 4)})
        return {"held_out": self.held_out.measure(policy), "periods": periods}
