"""Simulated policies for benchmarks/curricula.py. No model runs: a formula gives each rollout's chance and length.

Every policy shares the Seeds' hidden difficulties, the learning, the noisy labels and the lengths. They differ in how
difficulties combine in a Chain and in their parameters. The Curriculum assumes that pass rates multiply; only the
policy named "product" does.
"""

import random
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from verl_composition import Bank, Head, Seed, Site
from verl_composition.chains.nouns import Span

Floats = NDArray[np.float64]
Chains = NDArray[np.int64]
"""Places of Seeds along the last axis, the tail last, padded with -1 on the left."""


@dataclass(frozen=True)
class Shape:
    """Ease is in logits: a Seed of ease 0 is solved half the time."""

    form: str = "hardest"
    ease: float = 1.8
    spread: float = 3.5
    bimodal: bool = False
    skill_gain: float = 2.4
    """What training adds to every Seed's ease in the end."""
    skill_steps: float = 35
    lesson: float = 0.08
    """What one kept group adds to the ease of its own Seeds."""
    link: float = 1.0
    """What the first link takes away at the start. Training on links removes up to half."""
    chain_noise: float = 0.6
    ambiguous: float = 0.03
    """The share of Seeds with two readings, of which the label is one."""
    mislabelled: float = 0.025
    length_limit: float = 8000


SHAPES = {
    "paper": Shape(),
    "clean": Shape(ambiguous=0, mislabelled=0, length_limit=np.inf),
    "product": Shape(form="product"),
    "additive": Shape(form="additive", link=1.2),
    "free-links": Shape(form="product", link=0.1, lesson=0.5),
    "fast": Shape(ease=-1, skill_gain=6, skill_steps=15, lesson=1.2),
    "frozen": Shape(ease=4.5, skill_gain=0, lesson=0),
    "easy": Shape(ease=6, spread=1.5, link=1.5),
    "hard": Shape(ease=-4, spread=2, lesson=0.15),
    "bimodal": Shape(bimodal=True),
    "short": Shape(length_limit=3500),
}
_LENGTH, _SEED_LENGTH_SPREAD, _ROLLOUT_LENGTH_SPREAD = 800, 0.4, 0.45
_LINK_LESSONS = 60_000


def sigmoid(logits: Floats) -> Floats:
    return 1 / (1 + np.exp(-logits))


class Policy:
    """Arrays over Seeds end in one more entry, for the padding of a Chain."""

    def __init__(self, shape: Shape, seeds: int, rng: np.random.Generator) -> None:
        self.shape, self.rng = shape, rng
        hardness = rng.normal(size=seeds)
        ease = shape.ease - shape.spread * hardness
        if shape.bimodal:
            ease = np.where(hardness > 1, -8, 4) + rng.normal(size=seeds)
        self._ease = np.append(ease, np.inf)
        lot = rng.random(seeds)
        self.ambiguous = np.append(lot < shape.ambiguous, False)
        self._best = np.append(np.where(lot > 1 - shape.mislabelled, 0.0, 1.0), 1.0)
        self._best[self.ambiguous] = rng.uniform(0.3, 0.7, self.ambiguous.sum())
        wordiness = 0.7 * hardness + 0.7 * rng.normal(size=seeds)
        self._length = np.append(_LENGTH * np.exp(_SEED_LENGTH_SPREAD * wordiness), 0)
        self._steps = self._links_trained = 0.0

    def rates(self, chains: Chains, luck: Floats | float = 0.0) -> Floats:
        """The chance that a rollout that is not cut off is marked right."""
        shape = self.shape
        ease = self._ease[chains] + shape.skill_gain * (1 - np.exp(-self._steps / shape.skill_steps))
        links = (chains >= 0).sum(axis=-1) - 1
        link = shape.link * (1 + np.exp(-self._links_trained / _LINK_LESSONS)) / 2
        luck = luck * shape.chain_noise * (links > 0)
        if shape.form == "product":
            rates = sigmoid(ease).prod(axis=-1) * np.exp(-0.12 * link * links * np.exp(luck))
        elif shape.form == "additive":
            rates = sigmoid(7 - np.logaddexp(0, 7 - ease).sum(axis=-1) * 0.9**links - link * links + luck)
        else:
            # The hardest Seed counts most, and each further link costs less than the one before.
            rates = sigmoid(-2 * np.log(np.exp(-ease / 2).sum(axis=-1)) - link * links**0.7 + luck)
        return rates * self._best[chains].prod(axis=-1)

    def cut_off_rates(self, chains: Chains) -> Floats:
        # The logistic curve stands in for the normal one, to within 0.01.
        return sigmoid(
            1.702 * np.log(self._length[chains].sum(axis=-1) / self.shape.length_limit + 1e-9) / _ROLLOUT_LENGTH_SPREAD
        )

    def roll_out(self, chains: Chains, rollouts: int) -> tuple[NDArray[np.int64], ...]:
        """For each Chain: how many rollouts were right, how many were cut off, and their tokens."""
        size = (len(chains), rollouts)
        lengths = self._length[chains].sum(axis=1)[:, None] * self.rng.lognormal(0, _ROLLOUT_LENGTH_SPREAD, size)
        cut_off = lengths > self.shape.length_limit
        right = self.rng.random(size) < self.rates(chains, self.rng.normal(size=len(chains)))[:, None]
        tokens = np.minimum(lengths, self.shape.length_limit).sum(axis=1).astype(np.int64)
        return (right & ~cut_off).sum(axis=1), cut_off.sum(axis=1), tokens

    def train(self, kept: Chains, batch: int) -> None:
        """One update. A Chain's lesson goes to its Seeds, and most of it to the hardest."""
        np.add.at(self._ease, kept, self.shape.lesson * _softmax(-self._ease[kept] / 2))
        self._steps += len(kept) / batch
        if self.shape.lesson:
            self._links_trained += ((kept >= 0).sum() - len(kept)) * 256 / batch


def _softmax(logits: Floats) -> Floats:
    weights = np.exp(logits)
    return weights / weights.sum(axis=-1, keepdims=True)


def synthetic_bank(size: int) -> Bank:
    """Seeds of which, much as in MATH, 5% have no Head and 11% no Site."""
    rng, seeds = random.Random(0), []
    for number in range(size):
        answer, constant = int(rng.lognormvariate(3.5, 1.2)), 3 + int(rng.lognormvariate(2.5, 1.2))
        name = "".join(chr(ord("a") + int(digit)) for digit in f"{number:06}")
        site = Site(constant, (Span(5, 5 + len(str(constant))),), strict=True)
        problem = f"Take {constant} and apply the rule {name}."
        heads, sites = [Head(answer)] * (rng.random() > 0.05), [site] * (rng.random() > 0.11)
        seeds.append(Seed.create(problem, str(answer), heads=heads, sites=sites))
    return Bank(seeds)
