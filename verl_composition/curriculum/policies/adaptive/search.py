"""Finds, for a batch of tails at once, the earlier seeds and the depth that make the best chain."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from verl_composition.curriculum import constants as tuned
from verl_composition.curriculum.policies.adaptive.levels import Floats, Ints


class Candidates(NamedTuple):
    """For each tail, itself and then the seeds on offer as earlier ones. Arrays are indexed by tail, then by seed."""

    moments: Floats
    """Indexed further by depth."""
    lengths: Floats
    discount: Floats
    """A chain's score is multiplied by this for each of its earlier seeds."""
    first_only: np.ndarray
    """The seed has no site."""


class Found(NamedTuple):
    """`depths` is indexed by option; `picks` by position, tail and option; the others by tail and option."""

    depths: Ints
    scores: Floats
    rates: Floats
    tokens: Floats
    """The sum of the seeds' lengths, over the tail's."""
    picks: Ints
    """Which seeds come first, second, …; an empty position has 0, which is the tail."""


def search(candidates: Candidates, depths: Sequence[int], values: Floats, links: Floats, price: float) -> Found:
    """One pass of coordinate ascent at each of `depths`, all 2 or more: each position takes its best candidate.

    For each of `depths`, `links` holds the moments of all links together, and `values` the weights that turn a chain's
    moments into its worth. Its score is that over its tokens to the power `price`. The best few choices at each
    position are the options, because the composer often rejects the first choice.
    """
    count, row, _, orders = candidates.moments.shape
    earlier = np.array(depths) - 1
    width = int(earlier.max())
    tails = candidates.moments[:, 0].copy()
    # The tail's own entries stand for an empty position. They change no product and no sum.
    moments, lengths = candidates.moments.copy(), candidates.lengths / candidates.lengths[:, :1]
    discount = candidates.discount.astype(np.float32)
    moments[:, 0], lengths[:, 0], discount[:, 0] = 1, 0, 1
    across = moments.transpose(0, 2, 1, 3)
    barred = np.zeros((2, count, 1, row), np.float32)
    barred[..., 0] = barred[1, :, 0][candidates.first_only] = -np.inf
    # Flat indices throughout: they are several times faster than tuples of arrays.
    moments, of_tail = moments.reshape(-1, orders), np.arange(count)[:, None] * row

    def moments_of(picks: Ints, which: Ints) -> Floats:
        return moments.take((of_tail + picks) * len(depths) + which, axis=0)

    # The search starts from the last candidates, which are random and have sites.
    positions, every = np.arange(width)[:, None, None], np.arange(len(depths))
    picks = np.where(positions < earlier, row - 1 - positions, 0).repeat(count, axis=1)
    weights = tails * (values * links).astype(np.float32) * moments_of(picks, every).prod(axis=0)
    options, scores = [], []
    for position in range(width):
        deep = int(np.searchsorted(earlier, position, side="right"))
        chosen, rest = picks[..., deep:], weights[:, deep:]
        rest /= moments_of(chosen[position], every[deep:])
        chosen[position] = 0
        tokens = (1 + lengths.take(of_tail + chosen).sum(axis=0))[..., None] + lengths[:, None]
        trial = (across[:, deep:] @ rest[..., None])[..., 0] * discount[:, None] * tokens**-price
        trial = np.ascontiguousarray(trial + barred[min(position, 1)])
        flat, of_chain = trial.ravel(), np.arange(0, trial.size, row).reshape(count, -1)
        flat[of_chain + chosen] = -np.inf
        best, others = trial.argmax(axis=2), discount.take(of_tail + chosen).prod(axis=0)
        for rank in range(1 + tuned.RUNNERS_UP):
            chosen[position] = pick = trial.argmax(axis=2) if rank else best
            options.append(chosen.copy())
            # The next position finds this one's best chain again, or a better one.
            repeated = (rank == 0) & (earlier[deep:] > position + 1)
            score = flat[of_chain + pick]
            scores.append(np.where(repeated | (score == -np.inf), -np.inf, np.maximum(score, 0) * others))
            flat[of_chain + pick] = -np.inf
        chosen[position] = best
        rest *= moments_of(best, every[deep:])

    picks = np.concatenate(options, axis=2)
    which = np.concatenate([every[-one.shape[2] :] for one in options])
    means = moments[:, 1][(of_tail + picks) * len(depths) + which].prod(axis=0)
    rates = tails[:, which, 1] * links[which, 1] * means
    tokens = 1 + lengths.take(of_tail + picks).sum(axis=0)
    return Found(earlier[which] + 1, np.concatenate(scores, axis=1), rates, tokens, picks)
