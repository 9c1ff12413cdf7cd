"""Confidence intervals."""

from collections.abc import Sequence
from math import fsum, sqrt
from statistics import NormalDist, fmean

CONFIDENCE = 0.95
Z_SCORE = NormalDist().inv_cdf((1 + CONFIDENCE) / 2)


def wilson(hits: float, total: float) -> tuple[float, float]:
    """Wilson's interval for the share `hits / total`. It has a width even at 0 hits, and is (0, 1) with no trials."""
    if total == 0:
        return 0.0, 1.0
    z = Z_SCORE
    centre = (hits + z * z / 2) / (total + z * z)
    half_width = z * sqrt(hits * (total - hits) / total + z * z / 4) / (total + z * z)
    return centre - half_width if hits else 0.0, centre + half_width if hits < total else 1.0


def paired_margin(differences: Sequence[float], samples: float) -> float:
    """Half the width of Student's interval for the mean of two or more differences between shares of `samples` tries.

    The spread is at least that of two disagreements, since a sample with none does not show that there are none.
    """
    count, mean = len(differences), fmean(differences)
    spread = max(fsum((one - mean) ** 2 for one in differences) / (count - 1), 2 / (samples * (count - 1)))
    # The first terms of the Cornish-Fisher series for Student's quantile.
    z, freedom = Z_SCORE, count - 1
    quantile = z + (z**3 + z) / (4 * freedom) + (5 * z**5 + 16 * z**3 + 3 * z) / (96 * freedom**2)
    return quantile * sqrt(spread / count)
