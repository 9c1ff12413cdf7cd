"""Top-ups sized by yield against verl's own group filter, on a simulated rollout engine.

    python benchmarks/topup.py [--steps 25] [--seed 0]

The engine and the policy are simulated. The decisions are not: the plugin's are `TopUp`'s, and verl's are made by its
own `ReplayBuffer.sample`, with only its reads and writes of the queue redirected. Needs the `train` extra.

The engine runs a fixed number of sequences at once, at 50 tokens a second each whatever the load. Lengths are
log-normal around 1,200 tokens. Hard prompts and wrong answers run longer, so the groups that finish first are mostly
those that are dropped. The surplus is the mixed groups that are thrown away, as a share of the batch. verl is run with
`max_inflight_gen_batches` at its default of 1, and at 4. The constants of `TopUp` were tuned on these scenarios.
"""

import argparse
import heapq
import math
from collections import Counter, deque
from collections.abc import Callable
from dataclasses import dataclass
from statistics import fmean
from typing import Any

import numpy as np
from verl.trainer.ppo.v1.replay_buffer import ReplayBuffer

from verl_composition.sampling.topup import TopUp

ROLLOUTS = 8
MAX_TOKENS = 16384
SECONDS_PER_TOKEN = 0.02
POLL_SECONDS = 2.0  # verl's own interval, used for both sides


@dataclass(frozen=True)
class Scenario:
    name: str
    batch: int
    skill: tuple[float, float]
    """The mean log-odds of a right answer at the first step and at the last."""
    slots: int
    """Sequences that the engine runs at once. Others wait in line."""


SCENARIOS = [
    Scenario(f"{name}, {engine}", 256, skill, slots)
    for name, skill in [("plain seeds", (5.2, 5.6)), ("depth 2", (2.6, 3.0)), ("falling yield", (1.5, 6.0))]
    for engine, slots in [("small cluster", 512), ("large cluster", 16384)]
] + [
    Scenario("adaptive, small cluster", 256, (0.0, 0.0), 512),
    Scenario("adaptive, large cluster", 256, (0.0, 0.0), 16384),
    Scenario("depth 2, batch 1024", 1024, (2.6, 3.0), 8192),
    Scenario("depth 2, batch 64", 64, (2.6, 3.0), 1024),
    Scenario("depth 2, batch 16", 16, (2.6, 3.0), 256),
]


class Engine:
    """One step of continuous batching, first come first served. Hard prompts and wrong answers run longer."""

    def __init__(self, scenario: Scenario, progress: float, rng: np.random.Generator) -> None:
        self.rng, self.slots = rng, scenario.slots
        self.skill = scenario.skill[0] + progress * (scenario.skill[1] - scenario.skill[0])
        self.spread = 1.0 if scenario.skill == (0.0, 0.0) else 2.6
        self.now, self.tokens = 0.0, 0
        self.mixed: list[bool] = []
        self.unfinished: dict[int, int] = {}
        self._waiting: deque[tuple[int, int]] = deque()
        self._running: list[tuple[float, int]] = []

    def submit(self, count: int) -> range:
        first = len(self.mixed)
        for group in range(first, first + count):
            ease = self.rng.normal()
            right = self.rng.random(ROLLOUTS) < 1 / (1 + math.exp(-self.skill - self.spread * ease))
            logs = math.log(1200) - 0.5 * ease + self.rng.normal(0, 0.4) + self.rng.normal(0, 0.6, ROLLOUTS)
            lengths = np.minimum(np.exp(logs + 0.5 * ~right), MAX_TOKENS).astype(int).tolist()
            self.mixed.append(0 < int(right.sum()) < ROLLOUTS)
            self.unfinished[group] = ROLLOUTS
            self.tokens += sum(lengths)
            self._waiting.extend((group, length) for length in lengths)
        self._start(self.now)
        return range(first, first + count)

    def poll(self) -> list[int]:
        """Go on to the next poll at which some group has finished, and return those that have."""
        finished: list[int] = []
        while not finished:
            finished = self._advance()
        return finished

    def _advance(self) -> list[int]:
        self.now += POLL_SECONDS
        finished = []
        while self._running and self._running[0][0] <= self.now:
            moment, group = heapq.heappop(self._running)
            self._start(moment)
            self.unfinished[group] -= 1
            if not self.unfinished[group]:
                del self.unfinished[group]
                finished.append(group)
        return finished

    def _start(self, moment: float) -> None:
        while self._waiting and len(self._running) < self.slots:
            group, length = self._waiting.popleft()
            heapq.heappush(self._running, (moment + length * SECONDS_PER_TOKEN, group))


class VerlFilter(ReplayBuffer):
    """verl's sampler with `algorithm.filter_groups` on, reading the simulated engine in place of its queue."""

    def __init__(self, engine: Engine, batch: int, inflight: int) -> None:
        super().__init__(
            "sync",
            None,
            8,
            "drop",
            None,
            refill_fn=engine.submit,
            filter_groups_metric="acc",
            train_batch_size=batch,
            gen_batch_size=1,
            max_inflight_gen_batches=inflight,
        )
        self.engine = engine
        self.unmixed: set[str] = set()

    def _sync_metadata_from_transfer_queue(self) -> None:
        self.running_keys["train"] = self.engine.unfinished  # verl only counts them

    def _wait_for_next_poll(self, partition_id: str, last_debug_time: float) -> float:
        for group in self.engine.poll():
            self.finished_keys["train"].add(str(group))
            self.partitions["train"][str(group)] = {}
            if not self.engine.mixed[group]:
                self.unmixed.add(str(group))
        return last_debug_time

    def _dapo_filtered_keys(self, partition_id: str) -> tuple[set[str], Counter[float]]:
        return set(self.unmixed), Counter()

    def _clear_groups(self, partition_id: str, uids: set[str]) -> None:
        self.finished_keys["train"] -= uids
        self.unmixed -= uids

    def _materialize_batch(self, *_: Any) -> None:
        return None


Step = Callable[[Engine, int], object]


def verl_filter(inflight: int) -> Step:
    def step(engine: Engine, batch: int) -> None:
        engine.submit(batch)
        VerlFilter(engine, batch, inflight).sample(1, "train", batch)

    return step


def sized_by_yield() -> Step:
    topup = TopUp()

    def step(engine: Engine, batch: int) -> None:
        topup.submitted(engine.submit(batch))
        while True:
            topup.submitted(engine.submit(topup.wanted(batch)))
            if not engine.unfinished:
                return topup.end_step()
            for group in engine.poll():
                topup.finished(group, engine.mixed[group])

    return step


def measure(scenario: Scenario, step: Step, steps: int, seed: int) -> dict[str, float]:
    """Means over all steps, the first included. Each method meets the same prompts in the same order."""
    engines = [Engine(scenario, n / max(steps - 1, 1), np.random.default_rng([seed, n])) for n in range(steps)]
    for engine in engines:
        step(engine, scenario.batch)
        assert sum(engine.mixed) >= scenario.batch and not engine.unfinished
    return {
        "yield": fmean(fmean(engine.mixed) for engine in engines),
        "surplus": fmean(sum(engine.mixed) / scenario.batch - 1 for engine in engines),
        "seconds": fmean(engine.now for engine in engines),
        "tokens": fmean(engine.tokens for engine in engines),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--steps", type=int, default=25)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    print(
        "| scenario | yield | surplus: ours | verl | verl, 4 in flight "
        "| seconds a step: ours | verl | verl, 4 in flight | tokens: ours / verl |"
    )
    print("|---" * 9 + "|")
    for scenario in SCENARIOS:
        methods = [sized_by_yield(), verl_filter(1), verl_filter(4)]
        ours, verl, _ = results = [measure(scenario, step, arguments.steps, arguments.seed) for step in methods]
        cells = [
            scenario.name,
            f"{ours['yield']:.0%}",
            *(f"{result['surplus']:.1%}" for result in results),
            *(f"{result['seconds']:.0f}" for result in results),
            f"{ours['tokens'] / verl['tokens']:.2f}",
        ]
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
