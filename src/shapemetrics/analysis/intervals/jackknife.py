"""Confidence bounds by the jackknife: the statistics, and the comparer that gives one bound for all pairs."""

import math
from abc import abstractmethod
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from shapemetrics.core.comparer import Block, Comparer, Prepared
from shapemetrics.support.types import Array

# Keeps logarithms finite. Squared residuals below this share of the squared norms are rounding.
TINY = 1e-30


class Bounds(NamedTuple):
    """A distance, in sample or held out, with its two confidence bounds."""

    value: float
    low: float
    high: float


@dataclass(frozen=True, eq=False)
class IntervalSettings:
    """How the stimuli are resampled, and for what confidence. All pairs of a collection share this."""

    # Each stimulus's group and fold, as numbers from 0.
    codes: Array
    fold_of: Array
    confidence: float


@dataclass
class ConfidenceBound(Comparer):
    """One end of an interval, as a comparer, so that the engine can compute it for all pairs."""

    settings: IntervalSettings
    # Whether this is the upper end, which comes from the held-out distance.
    upper: bool

    @abstractmethod
    def bounds(self, first: Prepared, second: Prepared) -> Bounds:
        """Both bounds for two prepared representations, whose arrays the engine may have padded with zeros."""

    def compare(self, left: Block, right: Block, rows: Array, columns: Array) -> Array:
        pairs = (
            self.bounds({name: left[name][i] for name in left}, {name: right[name][j] for name in right})
            for i, j in zip(rows, columns, strict=True)
        )
        return np.array([found.high if self.upper else found.low for found in pairs])


def standard_error(left_out: Array, confidence: float) -> tuple[float, float]:
    """The jackknife standard error, and the critical value by which a two-sided interval multiplies it.

    `left_out` holds the statistic with each stimulus, or group, left out in turn.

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
    """Fisher's z = artanh(cos θ), from `apart` = 1 − cos θ and `together` = 1 + cos θ.

    Its standard error hardly depends on θ. For small angles it is −log(θ/2).
    """
    return np.log(np.maximum(together, TINY) / np.maximum(apart, TINY)) / 2


def angle_bounds(z: float, margin: float) -> Bounds:
    """The angles at z ± margin on Fisher's scale."""
    return Bounds(*(2 * math.atan(math.exp(min(-at, 700))) for at in (z, z + margin, z - margin)))
