"""Confidence intervals."""

from math import sqrt
from statistics import NormalDist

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
