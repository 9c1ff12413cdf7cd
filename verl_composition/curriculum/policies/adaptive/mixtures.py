"""Distributions that are learnt from outcomes as they arrive, and follow a model that changes."""

import numpy as np

from verl_composition.curriculum import constants as tuned
from verl_composition.curriculum.policies.adaptive.levels import Floats, Ints, normalised, overlaid
from verl_composition.curriculum.state import State


class Mixtures:
    """Rows of weights, each fitted by online expectation-maximisation."""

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
