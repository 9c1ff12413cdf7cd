"""Corrects the predictions of the Beliefs, whose form no real policy has, by what came of them."""

import numpy as np

from verl_composition.chains import MAX_DEPTH
from verl_composition.curriculum.adaptive.beliefs import GROUP
from verl_composition.curriculum.adaptive.levels import BINOMIALS, Floats, Ints
from verl_composition.curriculum.state import State

_OUTCOMES = BINOMIALS[GROUP, : GROUP + 1, : GROUP + 1]
_SHARES = np.arange(GROUP + 1) / GROUP
_CENTRING = 0.15
# Neighbouring outcomes err alike, so a correction is a smooth curve over them.
_SMOOTH = 0.02 * np.exp(-0.5 * ((_SHARES[:, None] - _SHARES) / 0.25) ** 2) + 0.005 * np.eye(GROUP + 1)
_NOISE = 0.4
_MEMORY = 2000
_OWN_WEIGHT = 0.2


def worth(shares: Floats) -> Floats:
    """What a group with this share right is worth: nothing unless mixed, and a little more near one half."""
    return np.where((shares > 0) & (shares < 1), 1 - _CENTRING * (2 * shares - 1) ** 2, 0.0)


_RIDGE = _NOISE * np.linalg.inv(_SMOOTH)
_WORTH_BY_SIZE = np.array(
    [worth(np.arange(size + 1) / max(size, 1)) @ BINOMIALS[size, : size + 1, : GROUP + 1] for size in range(GROUP + 1)]
)


class Calibration:
    """For each depth, a ridge regression of a group's worth on the predicted chances of its outcomes."""

    def __init__(self) -> None:
        self._squares = np.zeros((MAX_DEPTH, GROUP + 1, GROUP + 1))
        self._errors = np.zeros((MAX_DEPTH, GROUP + 1))
        self._refresh()

    def learn(self, depths: Ints, moments: Floats, correct: Ints, total: Ints) -> None:
        """Take in groups with the `moments` that the Beliefs had expected of them."""
        chances = moments @ _OUTCOMES.T
        # The error is taken against what a group of its own size was expected to be worth.
        errors = worth(correct / total) - np.einsum("gm,gm->g", moments, _WORTH_BY_SIZE[np.minimum(total, GROUP)])
        by_depth = (depths - 1 == np.arange(MAX_DEPTH)[:, None])[:, None] * chances.T
        # Old evidence fades at every depth, used or not, so that one that disappointed is tried again.
        fading = (1 - 1 / _MEMORY) ** len(depths)
        self._squares = fading * self._squares + by_depth @ chances
        self._errors = fading * self._errors + by_depth @ errors
        self._refresh()

    def state_dict(self) -> State:
        return {"squares": self._squares.tolist(), "errors": self._errors.tolist()}

    def load_state_dict(self, state: State) -> None:
        self._squares = np.array(state["squares"], float).reshape(self._squares.shape)
        self._errors = np.array(state["errors"], float).reshape(self._errors.shape)
        self._refresh()

    def _refresh(self) -> None:
        correction = np.linalg.solve(self._squares + _RIDGE, self._errors[..., None])[..., 0]
        nominal = worth(_SHARES)
        # Where every Chain disappoints alike, the share left to the Beliefs still tells the better from the worse.
        corrected = _OWN_WEIGHT * nominal + (1 - _OWN_WEIGHT) * np.clip(nominal + correction, 0, 1.2)
        self.values = corrected @ _OUTCOMES
        """`values[depth - 1] @ moments` is the expected worth of a Chain."""
