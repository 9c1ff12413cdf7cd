from itertools import product
from math import comb, prod

import numpy as np
import pytest

from verl_composition.curriculum.policies.adaptive.levels import BINOMIALS, LEVELS, POWERS, RATES, prior, scaled


@pytest.mark.parametrize("correct, total", [(0, 1), (0, 8), (3, 8), (8, 8), (0, 16), (7, 16)])
def test_moments_give_the_chance_that_summing_over_every_level_gives(correct, total):
    factors = [prior(-1, 2, 1, 0), prior(5, 1, 1, 0), prior(2, 3, 1, 0)]
    expected = 0
    for levels in product(range(LEVELS), repeat=3):
        rate = prod(RATES[level] for level in levels)
        weight = prod(factor[level] for factor, level in zip(factors, levels, strict=True))
        expected += weight * comb(total, correct) * rate**correct * (1 - rate) ** (total - correct)
    assert BINOMIALS[total, correct] @ (np.array(factors) @ POWERS).prod(axis=0) == pytest.approx(expected, rel=1e-6)


def test_a_large_group_keeps_its_kind_of_outcome():
    assert [scaled(correct, 256) for correct in (0, 1, 128, 255, 256)] == [
        (0, 16),
        (1, 16),
        (8, 16),
        (15, 16),
        (16, 16),
    ]
