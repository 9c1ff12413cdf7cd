from itertools import combinations

import numpy as np
import pytest

from verl_compose.evaluate.statistics import average, estimate, majority_vote, pass_at_k


def alone(scores, stream="test"):
    return estimate(((str(index), score) for index, score in enumerate(scores)), stream)


@pytest.mark.parametrize("samples", range(1, 11))
def test_pass_at_k_equals_enumerating_every_subset(samples):
    for correct in range(samples + 1):
        rights = [index < correct for index in range(samples)]
        for k in range(1, samples + 1):
            subsets = list(combinations(rights, k))
            assert pass_at_k(samples, correct, k) == pytest.approx(sum(map(any, subsets)) / len(subsets))


def test_pass_at_k_survives_binomials_too_large_for_a_float():
    assert pass_at_k(4096, 1, 2048) == pytest.approx(0.5)


@pytest.mark.parametrize(
    "votes, expected",
    [
        ("", 0),
        ("RRw", 1),
        ("Rww", 0),
        ("Rw", 1 / 2),
        ("wR", 1 / 2),
        ("RRwwxxy", 1 / 3),
        ("RRwxyz", 1),
    ],
)
def test_majority_vote_takes_the_commonest_answer_and_shares_a_tie(votes, expected):
    assert majority_vote((vote, vote == "R") for vote in votes) == pytest.approx(expected)


def test_interval_agrees_with_resampling_problems_one_by_one():
    rng = np.random.default_rng(0)
    scores = rng.binomial(8, rng.beta(0.5, 0.5, 100)) / 8
    naive = np.quantile(rng.choice(scores, (20_000, 100)).mean(axis=1), [0.025, 0.975])
    found = alone(scores)
    assert found.value == pytest.approx(scores.mean())
    assert found.interval == pytest.approx(naive, abs=0.004)


def test_interval_covers_the_true_mean_about_95_times_in_100():
    rng = np.random.default_rng(1)
    intervals = [alone(rng.binomial(2, rng.beta(1, 2, 100)) / 2).interval for _ in range(200)]
    assert 0.90 <= np.mean([low <= 1 / 3 <= high for low, high in intervals]) <= 0.99


def test_copies_within_a_cluster_do_not_narrow_the_interval():
    scores = [0, 1] * 20
    clustered = estimate([(str(index), score) for index, score in enumerate(scores)] * 20, "test")
    assert clustered.interval == pytest.approx(alone(scores).interval)


def test_interval_repeats_whatever_the_order_of_problems():
    scores = [index % 5 / 4 for index in range(33)]
    assert alone(scores).interval == alone(scores[::-1]).interval


def test_average_weighs_benchmarks_alike_and_resamples_them_apart():
    assert average([alone([1] * 3), alone([0] * 300)]).value == 0.5
    one, other = alone([0, 1] * 200, "one"), alone([0, 1] * 200, "other")
    assert np.ptp(average([one, other]).interval) == pytest.approx(np.ptp(one.interval) / 2**0.5, rel=0.08)


def test_no_scores_give_no_estimate():
    assert alone([]) is None
