"""The posterior of each seed's pass rate and of the cost of each link, as the model changes."""

from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from verl_composition.chains.types import Seed
from verl_composition.curriculum import constants as tuned
from verl_composition.curriculum.policies.adaptive.evidence import Evidence, Trial
from verl_composition.curriculum.policies.adaptive.levels import (
    BINOMIALS,
    LEVELS,
    ORDERS,
    POWERS,
    RATES,
    Floats,
    Ints,
    Mixtures,
    normalised,
    powers,
    prior,
    scaled,
)
from verl_composition.curriculum.state import State

_SHIFTS = np.array([np.eye(LEVELS)[np.clip(np.arange(LEVELS) + move, 0, LEVELS - 1)] for move in tuned.MOVES])
_JUMPS = _SHIFTS[[tuned.MOVES.index(-1), tuned.MOVES.index(1)]]
# How far a seed's level moves between two groups is learnt separately for each context. A seed's last group was not
# trained on (0), or was trained on (1), or the seed has only been probed (2), or nothing is known about it (3).
_PROBED, _UNSEEN = 2, 3
_STORED = np.dtype("<f2")


def stored_rate(levels: str) -> float:
    """The mean pass rate of a seed when it was last seen, from its levels in a saved state."""
    weights = np.frombuffer(bytes.fromhex(levels), _STORED).astype(float)
    return float(weights @ RATES / weights.sum())


def _without_ages(moves: State) -> State:
    """Versions 1 and 2 of the state have the first two contexts once for each of four ages. These are pooled."""
    weights, evidence = np.array(moves["weights"], float), np.array(moves["evidence"], float)
    if len(weights) == _UNSEEN:
        return moves
    members = np.eye(_UNSEEN)[[0, 1] * 4 + [_PROBED]].T
    return {
        "weights": normalised(members * (evidence + 1) @ weights).tolist(),
        "evidence": (members @ evidence).tolist(),
    }


def _by_depth(rows: Floats, tables: Floats, depths: Ints) -> Floats:
    """Each row times the table of its depth."""
    products = np.empty((len(rows), tables.shape[2]))
    for depth in np.flatnonzero(np.bincount(depths)):
        products[depths == depth] = rows[depths == depth] @ tables[depth - 1]
    return products


class _Prediction(NamedTuple):
    """What was expected of some trials. All but `expected` have a row for each seed of each trial."""

    indices: Ints
    owner: Ints
    positions: Ints
    depths: Ints
    stored: Floats
    contexts: Ints
    now: Floats
    moments: Floats
    expected: Floats


class Posterior:
    """A distribution over the levels for each seed and for each link position.

    Linking costs in two ways, and the outcomes decide how much of each: every link is one more factor that can fail,
    and every seed loses `logit_penalty` for each doubling of its chain's depth. So accuracy may fall faster than any
    product, as that of real models does.

    Every array over seeds has one extra row at the end. It stands for an unknown seed, whose index is -1.
    """

    def __init__(self, seeds: Sequence[Seed], depths: int) -> None:
        self.step = 0
        self._seeds = seeds
        rows = len(seeds) + 1
        self._levels = np.full((rows, LEVELS), 1 / LEVELS, _STORED)
        self._seen_at = np.full(rows, -1)
        self._trained = np.zeros(rows, np.int64)
        self._mixed_groups = np.zeros(rows, np.int64)
        self._first_context = np.full(rows, _UNSEEN)
        self.logit_penalty = tuned.LOGIT_PENALTY
        self.seen = 0
        self._population = Mixtures(self._start_from_bank()[None])
        self._moves = Mixtures(np.array([tuned.MOVE_PRIOR, tuned.MOVE_PRIOR, tuned.PROBED_MOVE_PRIOR]))
        self._links = Mixtures(np.tile(prior(*tuned.LINK_PRIOR), (depths - 1, 1)))
        self._doublings = np.log2(np.arange(1, depths + 1))
        self._refresh()

    def seed_moments(self, indices: Ints, depths: Sequence[int], order: int = tuned.GROUP) -> Floats:
        """Moments 0 to `order` of these seeds' current pass rates, in chains of each of `depths`."""
        table = self._powers[np.array(depths) - 1, :, : order + 1].transpose(1, 0, 2).reshape(LEVELS, -1)
        contexts = self._contexts(indices.ravel()).astype(np.int8)
        by_context = contexts.argsort(kind="stable")
        levels = self._levels.take(indices.ravel()[by_context], axis=0).astype(np.float32)
        moments = np.empty((indices.size, table.shape[1]), np.float32)
        bounds = pairwise(np.searchsorted(contexts[by_context], np.arange(_UNSEEN + 2)).tolist())
        for to_moments, (start, end) in zip((self._transitions @ table).astype(np.float32), bounds, strict=True):
            if start < end:
                moments[by_context[start:end]] = levels[start:end] @ to_moments
        # Moment 0 should be 1. The stored levels are rounded, and the alternating sums would magnify that error.
        moments /= moments[:, :1].copy()
        return moments.reshape(*indices.shape, len(depths), order + 1)

    def learn(self, groups: Sequence[Evidence]) -> None:
        trials = [trial for group in groups for trial in group.trials()]
        correct, total = np.array([scaled(trial.correct, trial.total) for trial in trials]).T
        prediction = self._predict(trials)
        for _ in range(LEVELS):
            if not self._follow_jump(prediction, BINOMIALS[total, correct]):
                break
            prediction = self._predict(trials)
        indices, owner, positions, depths, stored, contexts, now, moments, expected = prediction
        outcome = BINOMIALS[total, correct] * expected

        # Dividing by one seed's moments leaves the rest of its chain. Each level is then tried for that seed.
        rest = outcome[owner] / moments
        of_seeds = _by_depth(rest, self._powers.transpose(0, 2, 1), depths).clip(0) + tuned.MIN_LIKELIHOOD
        self._learn_seeds(indices, now, of_seeds, np.array([trial.trained for trial in trials])[owner])
        self._learn_change(stored, contexts, of_seeds)
        linked = positions > 0
        of_links = (outcome[owner[linked]] / self._each_link[positions[linked] - 1]) @ POWERS.T
        self._links.learn(positions[linked] - 1, of_links.clip(0) + tuned.MIN_LIKELIHOOD)
        self._learn_logit_penalty(now, rest / (outcome.sum(axis=1).clip(0) + tuned.MIN_LIKELIHOOD)[owner, None], depths)
        self._refresh()

    def state_dict(self) -> State:
        seen = np.flatnonzero(self._seen_at >= 0)
        facts = np.stack([self._seen_at, self._trained, self._mixed_groups], axis=1)[seen].tolist()
        return {
            "step": self.step,
            "handicap": self.logit_penalty,
            "seeds": {
                self._seeds[index].id: [self._levels[index].tobytes().hex(), *fact]
                for index, fact in zip(seen.tolist(), facts, strict=True)
            },
            **{name: mixtures.state_dict() for name, mixtures in self._mixtures().items()},
        }

    def load_state_dict(self, state: State) -> None:
        """Load into a new object. A seed that `state` lacks keeps what the bank knows of it."""
        self.step, self.logit_penalty = int(state["step"]), float(state["handicap"])
        for index, seed in enumerate(self._seeds):
            if seed.id in state["seeds"]:
                levels, self._seen_at[index], self._trained[index], self._mixed_groups[index] = state["seeds"][seed.id]
                self._levels[index] = np.frombuffer(bytes.fromhex(levels), _STORED)
        self.seen = int((self._seen_at >= 0).sum())
        state = state | {"moves": _without_ages(state["moves"])}
        for name, mixtures in self._mixtures().items():
            mixtures.load_state_dict(state[name])
        self._refresh()

    def _predict(self, trials: Sequence[Trial]) -> _Prediction:
        lengths, first, depths = np.array([(len(trial.indices), trial.first, trial.depth) for trial in trials]).T
        indices = np.array([index for trial in trials for index in trial.indices])
        owner = np.repeat(np.arange(len(trials)), lengths)
        starts = np.cumsum(lengths) - lengths
        positions = np.arange(len(indices)) + (first - starts)[owner]

        stored = normalised(self._levels[indices].astype(float))
        contexts = self._contexts(indices)
        now = (stored[:, None] @ self._transitions[contexts])[:, 0]
        moments = _by_depth(now, self._powers, depths[owner])
        links = self.link_moments[first + lengths - 1] / self.link_moments[np.maximum(first - 1, 0)]
        expected = np.multiply.reduceat(moments, starts) * links
        return _Prediction(indices, owner, positions, depths[owner], stored, contexts, now, moments, expected)

    def _follow_jump(self, prediction: _Prediction, outcomes: Floats) -> bool:
        """Move every seed by one level if that explains the `outcomes` far better, as when the model collapses."""
        starts = np.flatnonzero(np.diff(prediction.owner, prepend=-1))

        def log_likelihood(shift: Floats) -> float:
            change = _by_depth(prediction.now @ shift, self._powers, prediction.depths) / prediction.moments
            chances = (outcomes * prediction.expected * np.multiply.reduceat(change, starts)).sum(axis=1)
            return float(np.log(chances.clip(0) + tuned.MIN_LIKELIHOOD).sum())

        bar = np.log((outcomes * prediction.expected).sum(axis=1).clip(0) + tuned.MIN_LIKELIHOOD).sum() + tuned.JUMP
        for shift in _JUMPS:
            if log_likelihood(shift) > bar:
                self._levels[:] = self._levels.astype(np.float32) @ shift.astype(np.float32)
                self._population.weights = normalised(self._population.weights @ shift + tuned.MIN_LIKELIHOOD)
                self._refresh()
                return True
        return False

    def _mixtures(self) -> dict[str, Mixtures]:
        return {"population": self._population, "moves": self._moves, "links": self._links}

    def _start_from_bank(self) -> Floats:
        """Take in the bank's latest pass rates, and return the distribution of seeds that they suggest."""
        population = start = prior(*tuned.SEED_PRIOR)
        probed = {
            index: scaled(seed.pass_rates[-1].correct, seed.pass_rates[-1].total)
            for index, seed in enumerate(self._seeds)
            if seed.pass_rates and 0 <= seed.pass_rates[-1].correct <= seed.pass_rates[-1].total > 0
        }
        if not probed:
            return population
        counts = Counter(probed.values())
        likelihoods = np.array([RATES**correct * (1 - RATES) ** (total - correct) for correct, total in counts])
        for _ in range(tuned.PROBE_ROUNDS):
            expected = np.array([*counts.values()]) @ normalised(likelihoods * population)
            population = normalised(expected + tuned.PROBE_PRIOR_SEEDS * start)
        posteriors = dict(zip(counts, normalised(likelihoods * population), strict=True))
        self._levels[list(probed)] = [posteriors[outcome] for outcome in probed.values()]
        self._first_context[list(probed)] = _PROBED
        return tuned.PROBE_MIX[0] * population + tuned.PROBE_MIX[1] * start

    def _contexts(self, indices: Ints) -> Ints:
        return np.where(self._seen_at[indices] < 0, self._first_context[indices], self._trained[indices])

    def _learn_seeds(self, indices: Ints, now: Floats, likelihoods: Floats, mixed: np.ndarray) -> None:
        known = indices >= 0
        distinct, first, which = np.unique(indices[known], return_index=True, return_inverse=True)
        logs = np.log(now[known][first])
        np.add.at(logs, which, np.log(likelihoods[known]))
        posterior = normalised(np.exp(logs - logs.max(axis=1, keepdims=True)))
        mixed_groups = np.bincount(which, mixed[known], len(distinct)).astype(np.int64)
        self._levels[distinct] = posterior
        self._trained[distinct] = mixed_groups > 0
        self.seen += int((self._seen_at[distinct] < 0).sum())
        self._seen_at[distinct] = self.step
        self._mixed_groups[distinct] += mixed_groups

    def _learn_change(self, stored: Floats, contexts: Ints, likelihoods: Floats) -> None:
        unseen = contexts == _UNSEEN
        if not unseen.all():
            shifted = np.einsum("msl,sl->sm", stored[~unseen] @ _SHIFTS, likelihoods[~unseen])
            redrawn = likelihoods[~unseen] @ self._population.weights[0]
            self._moves.learn(contexts[~unseen], np.column_stack([shifted, redrawn]))
        if unseen.any():
            self._population.learn(np.zeros(unseen.sum(), np.int64), likelihoods[unseen])

    def _learn_logit_penalty(self, now: Floats, rest: Floats, depths: Ints) -> None:
        """One step up the gradient of the log likelihood."""
        slopes = -ORDERS * self._powers * (1 - self._powers[..., 1:2]) * self._doublings[:, None, None]
        gradient = (_by_depth(now, slopes, depths) * rest).sum()
        step = np.clip(tuned.PENALTY_RATE * gradient, -tuned.MAX_PENALTY_STEP, tuned.MAX_PENALTY_STEP)
        self.logit_penalty = float(np.clip(self.logit_penalty + step, 0, tuned.MAX_LOGIT_PENALTY))

    def _refresh(self) -> None:
        """Recompute the tables that all queries share."""
        population, moves, links = self._population.weights[0], self._moves.weights, self._links
        shifts = (moves[:, :-1] @ _SHIFTS.reshape(len(tuned.MOVES), -1)).reshape(-1, LEVELS, LEVELS)
        seen = shifts + moves[:, -1, None, None] * population
        self._transitions = np.concatenate([seen, np.broadcast_to(population, (1, LEVELS, LEVELS))])
        self._powers = powers(np.minimum(self.logit_penalty * self._doublings, tuned.MAX_LOGIT_PENALTY))
        # A link position that has hardly been tried is taken to cost what the last well-tried one does.
        tried = max(1, int((links.evidence >= tuned.LINK_EVIDENCE).sum()))
        links.weights[tried:] = links.weights[tried - 1]
        self._each_link = links.weights @ POWERS
        self.link_moments: Floats = np.vstack([np.ones_like(POWERS[0]), self._each_link]).cumprod(axis=0)
        """Row `depth - 1` holds the moments of getting through all the links of such a chain."""
