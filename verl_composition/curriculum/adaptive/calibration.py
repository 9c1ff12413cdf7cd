"""Corrects the predictions of the posterior, whose form no real policy has, by what came of them."""

import numpy as np

from verl_composition.curriculum import constants as tuned
from verl_composition.curriculum.adaptive.levels import BINOMIALS, Floats, Ints, overlaid
from verl_composition.curriculum.constants import GROUP
from verl_composition.curriculum.state import State

_OUTCOMES = BINOMIALS[GROUP, : GROUP + 1, : GROUP + 1]
_SHARES = np.arange(GROUP + 1) / GROUP
_KERNEL = np.exp(-0.5 * ((_SHARES[:, None] - _SHARES) / tuned.KERNEL_WIDTH) ** 2)
_RIDGE = tuned.NOISE_VARIANCE * np.linalg.inv(tuned.KERNEL_VARIANCE * _KERNEL + tuned.KERNEL_JITTER * np.eye(GROUP + 1))


def utility(shares: Floats) -> Floats:
    """Of a group with this share right: nothing unless mixed, and a little more near one half."""
    return np.where((shares > 0) & (shares < 1), 1 - tuned.CENTRING * (2 * shares - 1) ** 2, 0.0)


_UTILITY_BY_SIZE = np.array(
    [utility(np.arange(n + 1) / max(n, 1)) @ BINOMIALS[n, : n + 1, : GROUP + 1] for n in range(GROUP + 1)]
)


class Calibration:
    """For each depth, a ridge regression of a group's utility on the predicted chances of its outcomes."""

    def __init__(self, depths: int) -> None:
        self._squares: Floats = np.zeros((depths, GROUP + 1, GROUP + 1))
        self._errors: Floats = np.zeros((depths, GROUP + 1))
        self._refresh()

    def learn(self, depths: Ints, moments: Floats, correct: Ints, total: Ints) -> None:
        """Take in groups with the `moments` that the Posterior had expected of them."""
        chances = moments @ _OUTCOMES.T
        # The error is taken against the expected utility of a group of its own size.
        errors = utility(correct / total) - np.einsum("gm,gm->g", moments, _UTILITY_BY_SIZE[np.minimum(total, GROUP)])
        by_depth = (depths - 1 == np.arange(len(self._errors))[:, None])[:, None] * chances.T
        # Old evidence fades at every depth, used or not, so that one that disappointed is tried again.
        fading = (1 - 1 / tuned.CALIBRATION_WINDOW) ** len(depths)
        self._squares = fading * self._squares + by_depth @ chances
        self._errors = fading * self._errors + by_depth @ errors
        self._refresh()

    def state_dict(self) -> State:
        return {"squares": self._squares.tolist(), "errors": self._errors.tolist()}

    def load_state_dict(self, state: State) -> None:
        self._squares = overlaid(self._squares, state["squares"])
        self._errors = overlaid(self._errors, state["errors"])
        self._refresh()

    def _refresh(self) -> None:
        correction = np.linalg.solve(self._squares + _RIDGE, self._errors[..., None])[..., 0]
        nominal = utility(_SHARES)
        corrected = np.clip(nominal + correction, 0, tuned.MAX_UTILITY)
        corrected = tuned.UNCALIBRATED_SHARE * nominal + (1 - tuned.UNCALIBRATED_SHARE) * corrected
        self.values = corrected @ _OUTCOMES
        """`values[depth - 1] @ moments` is the expected utility of a Chain."""
