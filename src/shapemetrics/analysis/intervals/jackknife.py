"""Confidence bounds by the jackknife: the statistics, and the comparer that gives one bound for all pairs."""

import math
from abc import abstractmethod
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from shapemetrics.core.comparer import Block, Comparer, Prepared
from shapemetrics.core.preprocess import Preprocess
from shapemetrics.support.types import Array

# Keeps logarithms finite. Squared residuals below this share of the squared norms are rounding.
TINY = 1e-30


class Bounds(NamedTuple):
    """A distance, in sample or held out, with its two confidence bounds. Each is a number, or an array over pairs."""

    value: Any
    low: Any
    high: Any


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
    # The metric's first stage.
    stage: Preprocess

    @abstractmethod
    def bounds(self, first: Prepared, second: Prepared) -> Bounds:
        """Both bounds for two prepared representations, whose arrays the engine may have padded with zeros."""

    def compare(self, left: Block, right: Block, rows: Array, columns: Array) -> Array:
        pairs = (
            self.bounds({name: left[name][i] for name in left}, {name: right[name][j] for name in right})
            for i, j in zip(rows, columns, strict=True)
        )
        return np.array([found.high if self.upper else found.low for found in pairs])


def standard_error(left_out: Array, confidence: float) -> tuple[Any, Any]:
    """The jackknife standard error, and the critical value by which a two-sided interval multiplies it.

    `left_out` holds the statistic with each stimulus, or group, left out in turn, along its last axis.

    Where a few stimuli carry the variance, the standard error is itself uncertain, and moves with the estimate.
    Satterthwaite's degrees of freedom allow for the first, and the Cornish–Fisher term of the skewness for the second.
    """
    from scipy.special import ndtri, stdtrit

    count, deviations = left_out.shape[-1], left_out - left_out.mean(axis=-1, keepdims=True)
    size = np.linalg.norm(deviations, axis=-1)
    deviations /= np.where(size > 0, size, 1)[..., None]
    squares = deviations**2
    freedom = 2 / np.maximum(np.vecdot(squares, squares) - 1 / count, 2 / (count - 1))
    quantile, normal = stdtrit(freedom, (1 + confidence) / 2), ndtri((1 + confidence) / 2)
    skewness = np.abs(np.vecdot(squares, deviations))
    return size * math.sqrt((count - 1) / count), quantile + skewness * (2 * normal**2 + 1) / 6


def fisher(apart: Array, together: Array) -> Array:
    """Fisher's z = artanh(cos θ), from `apart` = 1 − cos θ and `together` = 1 + cos θ.

    Its standard error hardly depends on θ. For small angles it is −log(θ/2).
    """
    return np.log(np.maximum(together, TINY) / np.maximum(apart, TINY)) / 2


def angle_bounds(z: Any, margin: Any) -> Bounds:
    """The angles at z ± margin on Fisher's scale."""
    return Bounds(*(2 * np.arctan(np.exp(np.minimum(-at, 700))) for at in (z, z + margin, z - margin)))
