"""Pass rates as distributions over a few levels, and the chance of a group's outcome when several are multiplied.

A chain is solved when each of its seeds and links is, so its pass rate P is a product. The moments of a product of
independent factors are the products of their moments, and the chance of k right among n is a polynomial in P. So every
expectation that the curriculum needs is a dot product of moments, whatever the depth.
"""

from functools import cache
from math import comb
from typing import Any

import numpy as np
from numpy.typing import NDArray

from verl_composition.curriculum import constants as tuned
from verl_composition.curriculum.state import State

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.int64]

LOGITS = np.linspace(*tuned.LOGIT_GRID)
RATES = 1 / (1 + np.exp(-LOGITS))
LEVELS = len(RATES)

MAX_ROLLOUTS = 16
"""A larger group is scaled down to this many: beyond it the polynomials lose their precision."""
ORDERS = np.arange(MAX_ROLLOUTS + 1)


def powers(logit_penalty: Floats | float = 0.0) -> Floats:
    """A distribution over the levels, times this, gives its moments with every logit lowered by `logit_penalty`."""
    return (1 + np.exp(np.subtract.outer(logit_penalty, LOGITS)))[..., None] ** -ORDERS


POWERS = powers()


def _binomials() -> Floats:
    table = np.zeros((MAX_ROLLOUTS + 1,) * 3)
    for total in range(MAX_ROLLOUTS + 1):
        for correct in range(total + 1):
            for extra in range(total - correct + 1):
                table[total, correct, correct + extra] = (
                    comb(total, correct) * comb(total - correct, extra) * (-1) ** extra
                )
    return table


BINOMIALS = _binomials()
"""`BINOMIALS[total, correct] @ moments` is the chance of that outcome."""


@cache
def worth_weights(group_size: int) -> Floats:
    """These weights times a chain's moments give its worth: the chance of a mixed group, a little less if lopsided."""
    shares = np.arange(1, group_size) / group_size
    return (1 - tuned.CENTRING * (2 * shares - 1) ** 2) @ BINOMIALS[group_size, 1:group_size, : group_size + 1]


def scaled(correct: int, total: int) -> tuple[int, int]:
    """The same outcome with at most `MAX_ROLLOUTS`. A mixed group stays mixed."""
    if total <= MAX_ROLLOUTS:
        return correct, total
    share = round(correct * MAX_ROLLOUTS / total)
    return (min(max(share, 1), MAX_ROLLOUTS - 1) if 0 < correct < total else share), MAX_ROLLOUTS


def normalised(weights: Floats) -> Floats:
    return weights / weights.sum(axis=-1, keepdims=True)


def prior(mean: float, spread: float, weight: float, flat_weight: float) -> Floats:
    """A distribution over the levels: a mixture of one that is normal in the logit and a flat one."""
    return weight * normalised(np.exp(-0.5 * ((LOGITS - mean) / spread) ** 2)) + flat_weight / LEVELS


def overlaid(fresh: Floats, saved: list[Any]) -> Floats:
    """A copy of `fresh` that starts with the `saved` rows. A run with another `max_depth` saves more or fewer."""
    rows, result = np.array(saved, float).reshape(len(saved), *fresh.shape[1:]), fresh.copy()
    result[: len(rows)] = rows[: len(result)]
    return result


class Mixtures:
    """Rows of weights, each fitted by online expectation-maximisation, so that they follow a model that changes."""

    def __init__(self, prior: Floats) -> None:
        self.weights = prior.copy()
        self.evidence: Floats = np.zeros(len(prior))
        self._prior = prior

    def learn(self, rows: Ints, likelihoods: Floats) -> None:
        """`likelihoods[i, c]` is the chance of outcome `i` if it came from component `c` of row `rows[i]`."""
        ratios = likelihoods / (likelihoods * self.weights[rows]).sum(axis=1, keepdims=True)
        members = (rows == np.arange(len(self.weights))[:, None]).astype(float)
        counts = members.sum(axis=1)
        self.evidence += counts
        rate = np.maximum(tuned.EM_GAIN / (tuned.EM_OFFSET + self.evidence), tuned.MIN_EM_RATE)
        step = np.minimum(counts * rate, tuned.MAX_EM_STEP)[:, None]
        change = step * (members @ (ratios - 1)) / np.maximum(counts, 1)[:, None]
        moved = self.weights * np.maximum(1 + change, tuned.MIN_EM_FACTOR)
        self.weights = normalised(moved + tuned.PULL_TO_PRIOR * step * self._prior)

    def state_dict(self) -> State:
        return {"weights": self.weights.tolist(), "evidence": self.evidence.tolist()}

    def load_state_dict(self, state: State) -> None:
        self.weights = overlaid(self.weights, state["weights"])
        self.evidence = overlaid(self.evidence, state["evidence"])
