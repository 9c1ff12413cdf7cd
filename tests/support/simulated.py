"""Small banks, and a loop that plays a simulated policy against a Curriculum."""

import math
import random
from statistics import median
from typing import NamedTuple

from verl_composition import Bank, Chain, Head, Seed, Site
from verl_composition.chains.types import Span, Variant


def make_seed(number, *, head=True, site=True, domain="math", pass_rates=(), answer=None, variants=0):
    constant, answer = 1000 + number, 5000 + number if answer is None else answer
    values = (constant + 1000 * step for step in range(1, variants + 1))
    changes = tuple(Variant(value, str(10 * value), (Head(10 * value),)) for value in values)
    return Seed.create(
        f"Take {constant} and apply the rule.",
        str(answer),
        domain,
        heads=[Head(answer)] * head,
        sites=[Site(constant, (Span(5, 9),), strict=True, variants=changes)] * site,
        pass_rates=pass_rates,
    )


def make_bank(size):
    return Bank(map(make_seed, range(size)))


def number_of(seed):
    return int(seed.original.problem[5:9]) - 1000


def product(rate_of, link=1.0):
    """A policy: the pass rate of a Chain, from that of each Seed's number."""
    return lambda chain: math.prod(rate_of(number_of(seed)) for seed in chain.seeds) * link ** (chain.depth - 1)


class Group(NamedTuple):
    chain: Chain
    correct: int
    total: int

    @property
    def mixed(self):
        return 0 < self.correct < self.total


class Run(NamedTuple):
    groups: list[Group]
    metrics: list[dict]

    def share(self, condition):
        return sum(map(condition, self.groups)) / len(self.groups)

    @property
    def mixed(self):
        return self.share(lambda group: group.mixed)

    @property
    def depth(self):
        return self.share(lambda group: group.chain.depth)


def medians(measure, runs=5):
    """Of each figure that `measure(rng_seed)` returns. One run is not enough: another CPU's rounding changes it all."""
    return [median(figures) for figures in zip(*map(measure, range(runs)), strict=True)]


def play(curriculum, policy, steps, batch=32, rollouts=8, cut_off=None, rng_seed=0):
    """`policy(chain)` is a pass rate; `cut_off(chain)` is the chance that a rollout hits the length limit."""
    rng, run = random.Random(rng_seed), Run([], [])
    for _ in range(steps):
        for chain in [curriculum.draw() for _ in range(batch)]:
            cut = sum(rng.random() < cut_off(chain) for _ in range(rollouts)) if cut_off else 0
            rate = policy(chain)
            correct = sum(rng.random() < rate for _ in range(rollouts - cut))
            curriculum.observe(chain.key, correct, rollouts, cut_off=cut)
            run.groups.append(Group(chain, correct, rollouts))
        run.metrics.append(curriculum.end_step())
    return run
