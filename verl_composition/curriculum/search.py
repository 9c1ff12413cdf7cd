"""Finds, for a batch of tails at once, the earlier Seeds and the depth that make the best Chain."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from verl_composition.curriculum.levels import Floats, Ints

_SWEEPS = 2
_RUNNERS_UP = 2


class Candidates(NamedTuple):
    """For each tail, the Seeds on offer as earlier ones. Each array is indexed by tail, then by candidate."""

    moments: Floats
    appeal: Floats
    """A Chain's score is multiplied by this for each of its earlier Seeds."""
    first_only: np.ndarray
    """The Seed has no Site."""


class Found(NamedTuple):
    """Each array is indexed by tail, then by option."""

    scores: Floats
    rates: Floats
    picks: Ints
    """Which candidates come first, second, …; padded with -1."""


def search(tails: Floats, candidates: Candidates, depths: Sequence[int], values: Floats, links: Floats) -> Found:
    """Coordinate ascent at each of `depths`, all 2 or more: each position in turn takes its best candidate.

    `tails` holds moments. For each of `depths`, `links` holds the moments of all links together, and `values` the weights
    that turn a Chain's moments into its score. The best few choices of the last sweep are the options, for the
    Composer rejects many a first choice.
    """
    count, offered, orders = candidates.moments.shape
    positions = np.array(depths) - 1
    width = int(positions.max())
    # Index -1, an empty position, changes no product.
    moments = np.concatenate([candidates.moments, np.ones((count, 1, orders))], axis=1)
    appeal = np.concatenate([candidates.appeal, np.ones((count, 1))], axis=1)
    across = np.ascontiguousarray(moments.transpose(0, 2, 1))
    barred = np.zeros((2, count, 1, offered + 1))
    barred[..., -1] = barred[1, :, 0, :-1][candidates.first_only] = -np.inf
    rows = np.arange(count)[:, None]

    # The candidates come in random order, so the last ones (which have Sites) are a random start.
    start = np.where(np.arange(width) < positions[:, None], offered - 1 - np.arange(width), -1)
    picks = np.tile(start, (count, 1, 1))
    weights = tails[:, None] * (values * links) * moments[rows[..., None], picks].prod(axis=2)
    options, scores = [], []
    for sweep in range(_SWEEPS):
        for position in range(width):
            deep = slice(int(np.searchsorted(positions, position, side="right")), None)
            chosen, rest = picks[:, deep], weights[:, deep]
            columns = np.arange(chosen.shape[1])
            rest /= moments[rows, chosen[..., position]]
            chosen[..., position] = -1
            trial = (rest @ across) * appeal[:, None] + barred[min(position, 1)]
            trial[rows[..., None], columns[:, None], chosen] = -np.inf
            best = trial.argmax(axis=2)
            if sweep == _SWEEPS - 1:
                others = appeal[rows[..., None], chosen].prod(axis=2)
                pick = best
                for _ in range(1 + _RUNNERS_UP):
                    chosen[..., position] = pick
                    options.append(chosen.copy())
                    scores.append(trial[rows, columns, pick] * others)
                    trial[rows, columns, pick] = -np.inf
                    pick = trial.argmax(axis=2)
            chosen[..., position] = best
            rest *= moments[rows, best]

    all_picks = np.concatenate(options, axis=1)
    link_rates = links[np.searchsorted(positions, (all_picks[0] >= 0).sum(axis=1)), 1]
    rates = tails[:, 1:2] * link_rates * moments[..., 1][rows[..., None], all_picks].prod(axis=2)
    return Found(np.concatenate(scores, axis=1), rates, all_picks)
