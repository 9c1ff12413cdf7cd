"""Distributions that are learnt from outcomes as they arrive, and follow a policy that changes."""

import numpy as np

from verl_composition.curriculum.adaptive.levels import Floats, Ints, normalised
from verl_composition.curriculum.state import State

# The rate for one group starts at _BOLDNESS / _HEAD_START and falls with the evidence, but never below _MIN_RATE.
_BOLDNESS, _HEAD_START, _MIN_RATE = 3.0, 30.0, 0.012
_MAX_STEP = 1.5
_PULL_TO_START = 0.003


class Mixtures:
    """Rows of weights, each fitted by online expectation-maximisation."""

    def __init__(self, start: Floats) -> None:
        self.weights = start.copy()
        self.evidence = np.zeros(len(start))
        self._start = start

    def learn(self, rows: Ints, likelihoods: Floats) -> None:
        """`likelihoods[i, c]` is the chance of outcome `i` if it came from component `c` of row `rows[i]`."""
        ratios = likelihoods / (likelihoods * self.weights[rows]).sum(axis=1, keepdims=True)
        members = (rows == np.arange(len(self.weights))[:, None]).astype(float)
        counts = members.sum(axis=1)
        self.evidence += counts
        step = np.minimum(counts * np.maximum(_BOLDNESS / (_HEAD_START + self.evidence), _MIN_RATE), _MAX_STEP)[:, None]
        change = step * (members @ (ratios - 1)) / np.maximum(counts, 1)[:, None]
        # No weight may die out: it could never come back when the policy changes.
        self.weights = normalised(self.weights * np.maximum(1 + change, 0.25) + _PULL_TO_START * step * self._start)

    def state_dict(self) -> State:
        return {"weights": self.weights.tolist(), "evidence": self.evidence.tolist()}

    def load_state_dict(self, state: State) -> None:
        self.weights = np.array(state["weights"], float).reshape(self.weights.shape)
        self.evidence = np.array(state["evidence"], float).reshape(self.evidence.shape)
