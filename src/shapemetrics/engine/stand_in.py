"""A representation of few rows that stands in for one of very many, under metrics that need only cross-products.

It has the same products of columns, with its own and with other members', whether centred or not. So the metric's
usual comparer gives the usual distance, and no metric has a second implementation for streamed rows.
"""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from shapemetrics.core.preprocess import Preprocess, fit_scale, magnified
from shapemetrics.core.representation import Representation
from shapemetrics.numerics.joint import with_zero_means
from shapemetrics.numerics.linalg import EPS, norm
from shapemetrics.support.types import Array

STREAMING_METRICS = "Procrustes, Linear, Permutation, SoftMatching, GULP, and linear CKA without debiasing"


@dataclass(frozen=True, eq=False)
class Summary:
    """What is known of each of a representation's neurons once all rows have passed."""

    label: str
    count: int
    eps: float
    mean: Array
    # The sums of the squared deviations from the mean.
    squares: Array
    # The least and the greatest response. They are needed only where scales are fitted.
    low: Array
    high: Array

    def scaled(self, stage: Preprocess) -> tuple[Self, Array]:
        """The summary after the stage's scales, and what they multiply each neuron's deviations by."""
        now, gain = self, np.ones(len(self.mean))
        for step in (step for step in stage.steps if step != "sqrt"):
            deviation = np.sqrt(now.squares / now.count)
            scale = fit_scale(step, now.low, now.high, now.mean, deviation.__truediv__, now.eps)
            low, high, mean = map(scale.forward, (now.low, now.high, now.mean))
            before = replace(now, mean=now.mean * scale.gain, squares=now.squares * scale.gain**2)
            now = replace(before, low=low, high=high, mean=mean)
            now, gain = replace(now, eps=magnified(now.eps, before.norm, now.norm)), gain * scale.gain
        return now, gain

    @property
    def spread(self) -> float:
        """The norm of the centred responses."""
        return math.sqrt(self.squares.sum())

    @property
    def norm(self) -> float:
        return math.hypot(self.spread, math.sqrt(self.count) * norm(self.mean))

    @property
    def varies(self) -> bool:
        """Whether the responses vary by clearly more than any `RankCutoff` could put down to rounding."""
        return self.spread > 4 * (self.eps + self.count * EPS * math.sqrt(len(self.mean))) * self.norm

    def stand_in(self, factor: Array) -> Representation:
        """From this member's columns of a factor of all the members' centred responses."""
        # With a spare row, the stand-in has more rows than directions, as the responses do.
        spare = np.zeros((int(len(factor) + 1 < self.count), factor.shape[1]))
        values = with_zero_means(np.vstack([factor, spare]))
        values += self.mean * math.sqrt(self.count / len(values))
        return Representation(self.label, values, self.eps, stands_for=self.count)
