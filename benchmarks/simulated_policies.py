"""Simulated policies for benchmarks/curricula.py. No model runs: a formula gives each rollout's chance and length.

Each seed has an ease, in logits, and a length. In a chain every problem loses ease as the depth grows, some links can
be skipped, some labels are wrong, and long responses are cut off. Training raises a general skill and the ease of the
seeds that were trained on, and each seed also drifts at random.

`qwen-math`, `r1-7b` and `r1-32b` take their numbers from benchmarks/simulator_fit.py, and `qwen-math` borrows its loss
by depth from `r1-7b`. `paper` and `saturating` are made to resemble the paper's plain run. The others are made up, to
strain the curriculum.
"""

import random
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from verl_composition import Bank, GroupOutcome, Head, Seed, Site
from verl_composition.chains.types import Span

Floats = NDArray[np.float64]
Counts = NDArray[np.int64]
Chains = NDArray[np.int64]
"""Indices of seeds along the last axis, the tail last, padded with -1 on the left."""


@dataclass(frozen=True)
class Shape:
    """Ease is in logits: a Seed of ease 0 is solved half the time."""

    form: str = "hardest"
    """How the Seeds of a Chain combine. Only with "product" is each problem solved or failed by itself."""
    kinds: tuple[tuple[float, float, float], ...] = ((1, 0, 3.5),)
    """The share, mean ease and spread of each kind of Seed."""
    ease: float = 1.8
    """Added to every Seed's."""
    skill_gain: float = 2.4
    """What training adds to every Seed's ease in the end."""
    skill_steps: float = 35
    lesson: float = 0.08
    """What one kept group adds to the ease of its own Seeds."""
    walk: float = 0.0
    """The spread of what one step adds to a Seed's ease at random."""
    link: float = 1.0
    """What the first link takes away at the start. Training on links removes up to half."""
    crowding: float = 0.0
    crowding_power: float = 1.0
    """Every problem of a Chain loses `crowding * log2(depth) ** crowding_power` of its ease."""
    chain_noise: float = 0.6
    skippable: float = 0.0
    """The share of Seeds that are solved without the problems before them."""
    ambiguous: float = 0.03
    """The share of Seeds with two readings, of which the label is one."""
    mislabelled: float = 0.025
    length: float = 800
    length_spread: float = 0.4
    length_power: float = 1.0
    """Tokens grow as this power of the depth."""
    length_limit: float = 8000
    long: tuple[float, float] = (0, 1)
    """A share of the Seeds, and how many times longer than the others their responses are."""


_QWEN_MATH = Shape(
    form="product",
    kinds=((0.38, 3.12, 9.1), (0.62, 2.38, 1.35)),
    ease=0,
    skill_gain=6,
    skill_steps=1000,
    lesson=0.02,
    walk=0.085,
    link=0,
    chain_noise=0,
    ambiguous=0,
    mislabelled=0.03,
    length_limit=np.inf,
)
_R1_7B = replace(_QWEN_MATH, ease=5.47, crowding=1.4, crowding_power=1.82, skippable=0.12)
_R1_32B = replace(_QWEN_MATH, ease=10.19, crowding=1.27, crowding_power=0.97, skippable=0.17)
_EVEN = Shape(form="product", length_spread=0, length_limit=np.inf, ambiguous=0, mislabelled=0.02)

TUNING = {
    "paper": Shape(),
    "r1-7b": replace(_R1_7B, length=2650, length_power=0.8, length_limit=16384),
    "even": replace(_EVEN, link=0.45),
    "product": Shape(form="product"),
    "additive": Shape(form="additive", link=1.2),
    "fast": Shape(ease=-1, skill_gain=6, skill_steps=15, lesson=1.2),
}
HELD_OUT = {
    "r1-32b": replace(_R1_32B, length=3062, length_power=0.51, length_limit=32768),
    "qwen-math": replace(_QWEN_MATH, crowding=1.4, crowding_power=1.82, skippable=0.12, length_limit=4096),
    "saturating": replace(_EVEN, kinds=((1, 0, 3.2),), ease=1.9, link=0.42, chain_noise=0.3),
    "free-links": Shape(form="product", link=0.1, lesson=0.5),
    "frozen": Shape(ease=4.5, skill_gain=0, lesson=0),
    "easy": Shape(kinds=((1, 0, 1.5),), ease=6, link=1.5),
    "hard": Shape(kinds=((1, 0, 2),), ease=-4, lesson=0.15),
    "bimodal": Shape(kinds=((0.16, -8, 1), (0.84, 4, 1)), ease=0),
    "short": Shape(length_limit=3500),
    "long-seeds": Shape(form="product", long=(0.3, 10)),
}
SHAPES = TUNING | HELD_OUT
_ROLLOUT_LENGTH_SPREAD = 0.45
_LINK_LESSONS = 60_000


class Groups(NamedTuple):
    """A row for each Chain. The verdicts have a column for each of its positions."""

    correct: Counts
    cut_off: Counts
    tokens: Counts
    verdicts: Counts | None = None
    """How many rollouts tried each problem, were marked right, and solved it against its label."""

    def outcomes(self, chains: Chains, rollouts: int) -> list[GroupOutcome]:
        outcomes = []
        for row, (correct, cut_off, tokens) in enumerate(np.column_stack(self[:3]).tolist()):
            verdicts = [] if self.verdicts is None else self.verdicts[row][chains[row] >= 0].tolist()
            parts = [{"tried": tried, "right": right, "answers": {"-1": against}} for tried, right, against in verdicts]
            outcomes.append(GroupOutcome(correct, rollouts, cut_off, tokens, parts=parts or None))
        return outcomes


def sigmoid(logits: Floats) -> Floats:
    return 1 / (1 + np.exp(-logits))


class Policy:
    """Arrays over Seeds end in one more entry, for the padding of a Chain. `all_answers` is `answer=all`."""

    def __init__(self, shape: Shape, seeds: int, rng: np.random.Generator, all_answers: bool = False) -> None:
        self.shape, self.rng, self._all_answers = shape, rng, all_answers
        shares, means, spreads = np.array(shape.kinds).T
        kind = np.searchsorted(shares.cumsum(), rng.random(seeds) * shares.sum())
        ease = shape.ease + means[kind] + spreads[kind] * rng.normal(size=seeds)
        self._ease = np.append(ease, np.inf)
        lot = rng.random(seeds)
        self._ambiguous = np.append(lot < shape.ambiguous, False)
        self._best = np.append(np.where(lot > 1 - shape.mislabelled, 0.0, 1.0), 1.0)
        self._best[self._ambiguous] = rng.uniform(0.3, 0.7, self._ambiguous.sum())
        wordiness = 0.7 * (ease.mean() - ease) / ease.std() + 0.7 * rng.normal(size=seeds)
        self._length = np.append(shape.length * np.exp(shape.length_spread * wordiness), 0)
        self._skippable = np.append(rng.random(seeds) < shape.skippable, False)
        if shape.long[0]:
            self._length[:-1] *= np.where(rng.random(seeds) < shape.long[0], shape.long[1], 1)
        self._steps = self._links_trained = 0.0

    def rates(self, chains: Chains, luck: Floats | float = 0.0) -> Floats:
        """The chance that a rollout that is not cut off is marked right."""
        needed = self.needed(chains)
        return np.where(needed, self._solved(chains, luck) * self._best[chains], 1).prod(axis=-1)

    def needed(self, chains: Chains) -> NDArray[np.bool_]:
        """The problems that the reward depends on. A tail's does not on those before a skippable link."""
        cuts = self._skippable[chains] & (not self._all_answers)
        return (chains >= 0) & (cuts[..., ::-1].cumsum(axis=-1)[..., ::-1] == cuts)

    def badly_labelled(self, chains: Chains) -> NDArray[np.bool_]:
        return np.asarray((self._best[chains] < 1).any(axis=-1))

    def cut_off_rates(self, chains: Chains) -> Floats:
        # The logistic curve stands in for the normal one, to within 0.01.
        return sigmoid(1.702 * np.log(self.lengths(chains) / self.shape.length_limit + 1e-9) / _ROLLOUT_LENGTH_SPREAD)

    def lengths(self, chains: Chains) -> Floats:
        """The median tokens of a response, if there were no limit."""
        return self._length[chains].sum(axis=-1) * (chains >= 0).sum(axis=-1) ** (self.shape.length_power - 1.0)

    def roll_out(self, chains: Chains, rollouts: int) -> Groups:
        lengths = self.lengths(chains)[:, None] * self.rng.lognormal(0, _ROLLOUT_LENGTH_SPREAD, (len(chains), rollouts))
        whole = lengths <= self.shape.length_limit
        tokens = np.minimum(lengths, self.shape.length_limit).sum(axis=1).astype(np.int64)
        # By Chain, rollout and position.
        lot = self.rng.random((*lengths.shape, chains.shape[1]))
        chance = self._solved(chains, self.rng.normal(size=len(chains)))[:, None]
        right = lot < chance * self._best[chains][:, None]
        correct = (whole & (right | ~self.needed(chains)[:, None]).all(axis=2)).sum(axis=1)
        verdicts = None
        if self._all_answers and self.shape.form == "product":
            tried = np.dstack([whole, right[..., :-1]]).cumprod(axis=2) > 0
            verdicts = np.dstack([(tried & one).sum(axis=1) for one in (tried, right, ~right & (lot < chance))])
        return Groups(correct, (~whole).sum(axis=1), tokens, verdicts)

    def train(self, kept: Chains, batch: int) -> None:
        """One update. A Chain's lesson goes to the Seeds that its reward depends on, and most of it to the hardest."""
        ease = np.where(self.needed(kept), self._ease[kept], np.inf)
        np.add.at(self._ease, kept, self.shape.lesson * _softmax(-ease / 2))
        self._ease += self.shape.walk * np.sqrt(len(kept) / batch) * self.rng.normal(size=len(self._ease))
        self._steps += len(kept) / batch
        if self.shape.lesson:
            self._links_trained += ((kept >= 0).sum() - len(kept)) * 256 / batch

    def _solved(self, chains: Chains, luck: Floats | float) -> Floats:
        """The chance of each problem, whatever its label. Where the form has none, the tail has the whole Chain's."""
        shape = self.shape
        links = (chains >= 0).sum(axis=-1) - 1
        ease = self._ease[chains] + shape.skill_gain * (1 - np.exp(-self._steps / shape.skill_steps))
        ease -= shape.crowding * np.log2(links + 1)[..., None] ** shape.crowding_power
        link = shape.link * (1 + np.exp(-self._links_trained / _LINK_LESSONS)) / 2
        luck = luck * shape.chain_noise * (links > 0)
        solved = np.ones_like(ease)
        if shape.form == "product":
            solved = sigmoid(ease)
            solved[..., 1:] *= np.where(chains[..., :-1] >= 0, np.exp(-0.12 * link * np.exp(luck))[..., None], 1)
        elif shape.form == "additive":
            solved[..., -1] = sigmoid(7 - np.logaddexp(0, 7 - ease).sum(axis=-1) * 0.9**links - link * links + luck)
        else:
            # The hardest Seed counts most, and each further link costs less than the one before.
            solved[..., -1] = sigmoid(-2 * np.log(np.exp(-ease / 2).sum(axis=-1)) - link * links**0.7 + luck)
        return solved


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
