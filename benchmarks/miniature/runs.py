"""One arm under one random seed: train it, measure it on held-out problems, and keep the result."""

import json
import random
import time
from collections.abc import Callable
from dataclasses import asdict
from functools import cached_property
from pathlib import Path

import torch

from benchmarks.miniature.grpo import Grpo, roll_out
from benchmarks.miniature.protocol import ARMS, CHAIN_DEPTHS, Budget
from benchmarks.miniature.summary import Result
from demo.banks import draw_chain
from demo.policy import Policy
from demo.task import prepare_banks
from demo.warm_start import checkpoint
from verl_composition import Chain, CompositionError, Curriculum
from verl_composition.files import atomic_path


class Experiment:
    """All that is finished lies in `folder` and is not made again, so a run that was stopped goes on from there."""

    def __init__(self, folder: Path, budget: Budget) -> None:
        self.folder, self.budget = folder, budget
        self.banks = prepare_banks(folder)

    @cached_property
    def checkpoint(self) -> Path:
        """The warm start, which is trained at first use."""
        return checkpoint(self.banks.warm_start, self.folder)

    def start(self) -> Result:
        """The checkpoint that every arm starts from, measured as the arms are."""
        return self.stored("start", lambda: {"held_out": self.measure(Policy.load(self.checkpoint))})

    def run(self, arm: str, rng_seed: int) -> Result:
        return self.stored(f"{arm}-{rng_seed}", lambda: self._train(arm, rng_seed))

    def trainer(self, arm: str, rng_seed: int) -> Grpo:
        curriculum, budget = Curriculum(self.banks.train, {**ARMS[arm], "seed": rng_seed}), self.budget
        policy = Policy.load(self.checkpoint)
        return Grpo(policy, curriculum, budget.batch, budget.rollouts, budget.learning_rate, rng_seed)

    def stored(self, name: str, make: Callable[[], Result]) -> Result:
        path = self.folder / "results" / f"{name}.json"
        if not path.exists():
            print(f"Running {name}", flush=True)
            started = time.process_time()
            result = {**make(), "budget": asdict(self.budget), "cpu_seconds": time.process_time() - started}
            with atomic_path(path) as temporary:
                temporary.write_text(json.dumps(result))
        result = json.loads(path.read_text())
        if result["budget"] != asdict(self.budget):
            raise CompositionError(f"{path} was run with {json.dumps(result['budget'])}. Choose another --output.")
        return result

    def measure(self, policy: Policy) -> dict[str, float]:
        """Accuracy at each depth and over the Chains, and the share of right Chains that follow a wrong link."""
        budget, generator = self.budget, torch.Generator().manual_seed(0)
        measures, right, wrong_links = {}, 0.0, 0.0
        for depth, chains in self._held_out.items():
            groups = roll_out(policy, chains, budget.held_out_samples, generator, budget.held_out_temperature)
            results = [result for group in groups for result in group.results]
            correct = sum(result["acc"] for result in results)
            measures[f"depth_{depth}"] = correct / len(results)
            if depth > 1:
                right += correct
                wrong_links += sum(result["wrong_link"] for result in results)
        chains_accuracy = sum(measures[f"depth_{depth}"] for depth in CHAIN_DEPTHS) / len(CHAIN_DEPTHS)
        return {**measures, "chains": chains_accuracy, "wrong_link": wrong_links / max(right, 1)}

    @cached_property
    def _held_out(self) -> dict[int, list[Chain]]:
        seeds, rng, count = list(self.banks.held_out), random.Random(0), self.budget.held_out_prompts
        chains = {depth: [draw_chain(seeds, depth, rng) for _ in range(count)] for depth in CHAIN_DEPTHS}
        return {1: [draw_chain([seed], 1, rng) for seed in seeds[:count]], **chains}

    def _train(self, arm: str, rng_seed: int) -> Result:
        trainer, budget = self.trainer(arm, rng_seed), self.budget
        steps, tokens = [], 0.0
        marks: Result = {}
        while len(marks) < 2:
            steps.append(trainer.step())
            tokens += steps[-1]["tokens"]
            due = {"equal_updates": len(steps) >= budget.updates, "equal_tokens": tokens >= budget.tokens}
            for mark in due:
                if due[mark] and mark not in marks:
                    marks[mark] = {"updates": len(steps), "tokens": tokens, **self.measure(trainer.policy)}
        return {"steps": steps, **marks}
