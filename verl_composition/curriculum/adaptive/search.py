"""Finds, for a batch of tails at once, the earlier Seeds and the depth that make the best Chain."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from verl_composition.curriculum import constants as tuned
from verl_composition.curriculum.adaptive.levels import Floats, Ints


class Candidates(NamedTuple):
    """For each tail, the Seeds on offer as earlier ones. Each array is indexed by tail, then by candidate."""

    moments: Floats
    discount: Floats
    """A Chain's score is multiplied by this for each of its earlier Seeds."""
    first_only: np.ndarray
    """The Seed has no Site."""


class Found(NamedTuple):
    """`depths` is indexed by option; `scores` and `rates` by tail and option; `picks` by position, tail and option."""

    depths: Ints
    scores: Floats
    rates: Floats
    picks: Ints
    """Which candidates come first, second, …; an empty position has one past the last."""


def search(tails: Floats, candidates: Candidates, depths: Sequence[int], values: Floats, links: Floats) -> Found:
    """Coordinate ascent at each of `depths`, all 2 or more: each position in turn takes its best candidate.

    `tails` holds moments. For each of `depths`, `links` holds the moments of all links together, and `values` the
    weights that turn a Chain's moments into its score. The best few choices of the last sweep are the options, for the
    Composer rejects many a first choice.
    """
    count, offered, orders = candidates.moments.shape
    lengths = np.array(depths) - 1
    width, row = int(lengths.max()), offered + 1
    # Each tail gets one more candidate, for an empty position. It changes no product.
    moments, discount = np.ones((count, row, orders), np.float32), np.ones((count, row), np.float32)
    moments[:, :offered], discount[:, :offered] = candidates.moments, candidates.discount
    across = np.ascontiguousarray((moments * discount[..., None]).transpose(0, 2, 1))
    barred = np.zeros((2, count, 1, row), np.float32)
    barred[..., -1] = barred[1, :, 0, :-1][candidates.first_only] = -np.inf
    # Flat indices throughout: they are several times faster than tuples of arrays.
    moments, discount = moments.reshape(-1, orders), discount.ravel()
    of_tail = np.arange(count)[:, None] * row

    # The last candidates have Sites and are as random as any, so they are the start.
    positions = np.arange(width)[:, None, None]
    picks = np.where(positions < lengths, offered - 1 - positions, offered).repeat(count, axis=1)
    weights = tails[:, None] * (values * links).astype(np.float32) * moments.take(of_tail + picks, axis=0).prod(axis=0)
    options, scores = [], []
    for sweep in range(tuned.SWEEPS):
        for position in range(width):
            deep = int(np.searchsorted(lengths, position, side="right"))
            chosen, rest = picks[..., deep:], weights[:, deep:]
            rest /= moments.take(of_tail + chosen[position], axis=0)
            chosen[position] = offered
            trial = rest @ across + barred[min(position, 1)]
            flat, of_chain = trial.ravel(), np.arange(0, trial.size, row).reshape(count, -1)
            flat[of_chain + chosen] = -np.inf
            best = trial.argmax(axis=2)
            if sweep == tuned.SWEEPS - 1:
                others = discount[of_tail + chosen].prod(axis=0)
                for rank in range(1 + tuned.RUNNERS_UP):
                    chosen[position] = pick = trial.argmax(axis=2) if rank else best
                    options.append(chosen.copy())
                    # The next position finds this one's best Chain again, or a better one.
                    repeated = (rank == 0) & (lengths[deep:] > position + 1)
                    score = flat[of_chain + pick]
                    scores.append(np.where(repeated | (score == -np.inf), -np.inf, np.maximum(score, 0) * others))
                    flat[of_chain + pick] = -np.inf
            chosen[position] = best
            rest *= moments.take(of_tail + best, axis=0)

    picks = np.concatenate(options, axis=2)
    option_lengths = (picks[:, 0] < offered).sum(axis=0)
    rates = tails[:, 1:2] * links[option_lengths - lengths[0], 1] * moments[:, 1][of_tail + picks].prod(axis=0)
    return Found(option_lengths + 1, np.concatenate(scores, axis=1), rates, picks)
