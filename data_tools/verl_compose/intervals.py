"""Confidence intervals."""

from math import sqrt
from statistics import NormalDist

CONFIDENCE = 0.95


def wilson(hits: float, total: float) -> tuple[float, float]:
    """Wilson's score interval for the share `hits / total`. It stays honest at 0 hits; with no trials it is (0, 1)."""
    if total == 0:
        return 0.0, 1.0
    z = NormalDist().inv_cdf((1 + CONFIDENCE) / 2)
    centre = (hits + z * z / 2) / (total + z * z)
    reach = z * sqrt(hits * (total - hits) / total + z * z / 4) / (total + z * z)
    return centre - reach if hits else 0.0, centre + reach if hits < total else 1.0
