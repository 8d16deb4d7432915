"""Which singular values are not zero."""

import math
from dataclasses import dataclass

import numpy as np

from shapemetrics.numerics.linalg import EPS, norm
from shapemetrics.support.checks import check_number
from shapemetrics.support.types import Array

# Types whose machine epsilon is above this, such as float16, can hide an ordinary variance in their rounding.
COARSE = 1e-6


@dataclass(frozen=True)
class RankCutoff:
    """The level at or below which a singular value is rounding noise."""

    # From the data's type and size.
    noise: float
    # A second threshold, relative to the largest singular value.
    tolerance: float | None = None

    @classmethod
    def of(cls, values: Array, eps: float, rows: int | None = None) -> "RankCutoff":
        """The rule for data as they came, before centring: rounding of their entries, then of our arithmetic.

        `rows` is the number of the data's rows, where `values` only stands in for them.
        """
        return cls(rounding_noise(rows or len(values), values.shape[1], norm(values), eps))

    def above(self, singular: Array) -> Array:
        """Which of these singular values (or norms of columns) count."""
        if self.tolerance is None:
            return singular > self.noise
        return singular > max(self.noise, max(self.tolerance, len(singular) * EPS) * singular.max(initial=0))

    def hides(self, values: Array, size: float) -> bool:
        """Whether a matrix with this Frobenius norm has rank 0."""
        if size > self.noise * math.sqrt(min(values.shape)):
            return False
        return size <= self.noise or bool(np.linalg.norm(values, 2) <= self.noise)


def rounding_noise(m: int, n: int, size: float, eps: float) -> float:
    """The largest singular value that rounding gives an m × n matrix of this Frobenius norm and machine epsilon."""
    return eps * size / math.sqrt(m * n) * (math.sqrt(m) + math.sqrt(n)) + max(m, n) * EPS * size


def check_rank_tolerance(tolerance: float | None) -> float | None:
    return None if tolerance is None else check_number("rank_tolerance", tolerance, 0, 1, exclusive=True)
