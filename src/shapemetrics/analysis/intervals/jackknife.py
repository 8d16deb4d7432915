"""Confidence bounds from the values that a distance takes when each stimulus, or group, is left out in turn."""

import math
from typing import NamedTuple

import numpy as np

from shapemetrics.support.types import Array

# Keeps logarithms finite. Squared residuals below this share of the squared norms are rounding.
TINY = 1e-30


class Bounds(NamedTuple):
    value: float
    low: float
    high: float


def standard_error(left_out: Array, confidence: float) -> tuple[float, float]:
    """The jackknife standard error, and how many of them a two-sided interval reaches to each side.

    Where a few stimuli carry the variance, the standard error is itself uncertain, and moves with the estimate.
    Satterthwaite's degrees of freedom allow for the first, and the Cornish–Fisher term of the skewness for the second.
    """
    from scipy.special import ndtri, stdtrit

    count, deviations = len(left_out), left_out - left_out.mean()
    size = math.sqrt(deviations @ deviations)
    deviations /= size or 1.0
    squares = deviations**2
    excess = float(squares @ squares) - 1 / count
    freedom = min(count - 1, 2 / excess) if excess > 0 else count - 1
    quantile, normal = float(stdtrit(freedom, (1 + confidence) / 2)), float(ndtri((1 + confidence) / 2))
    skewness = abs(float(squares @ deviations))
    return size * math.sqrt((count - 1) / count), quantile + skewness * (2 * normal**2 + 1) / 6


def fisher(apart: Array, together: Array) -> Array:
    """artanh(cos θ) from 1 − cos θ and 1 + cos θ. Its error hardly depends on θ, and near 0 it is −log(θ/2)."""
    return np.log(np.maximum(together, TINY) / np.maximum(apart, TINY)) / 2


def angle_bounds(z: float, margin: float) -> Bounds:
    """The angles at z ± margin on Fisher's scale."""
    return Bounds(*(2 * math.atan(math.exp(min(-at, 700))) for at in (z, z + margin, z - margin)))
