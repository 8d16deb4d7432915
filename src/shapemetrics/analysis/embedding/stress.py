"""How badly coordinates fit a matrix of distances, and the gradient of that."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from shapemetrics.analysis.matrix import NEGLIGIBLE
from shapemetrics.support.types import Array

# From squared embedded and true distances: residuals r, and the slopes g with ∂r²/∂x = 2g (x − y).
Loss: TypeAlias = Callable[[Array, Array], tuple[Array, Array]]

# Keeps every loss finite where two points meet. The largest distance is 1.
TINY = 1e-30
# Below this, a squared distance from inner products has too few digits left.
_CLOSE = 1e-8
_BLOCK_ENTRIES = 1 << 15


def log_ratio_loss(embedded: Array, true: Array) -> tuple[Array, Array]:
    residuals = np.log(embedded / true)
    residuals *= 0.5
    return residuals, residuals / embedded


def relative_loss(embedded: Array, true: Array) -> tuple[Array, Array]:
    ratios = np.sqrt(embedded / true)
    return ratios - 1, (1 - 1 / ratios) / true


def raw_loss(embedded: Array, true: Array) -> tuple[Array, Array]:
    lengths = np.sqrt(embedded)
    residuals = lengths - np.sqrt(true)
    return residuals, residuals / lengths


class Stress:
    """The mean squared residual over pairs of distinct points, each of which stands for `counts` duplicates."""

    def __init__(self, distances: Array, counts: Array) -> None:
        self.counts = counts.astype(float)
        self.pairs = (self.counts.sum() ** 2 - self.counts @ self.counts) / 2
        zero = distances <= NEGLIGIBLE
        self.nearest = np.where(zero, 1, distances).min(axis=1)
        self._true = distances**2
        # Only a matrix that is no metric has distinct points at distance 0. No ratio exists there, so both
        # squared distances are raised by a little, which draws such points together.
        self._floors = None
        if zero.sum() > len(zero):
            self._floors = zero * (np.minimum.outer(self.nearest, self.nearest) / 2) ** 2
            self._true += self._floors
        np.fill_diagonal(self._true, 1)

    def __call__(self, points: Array, loss: Loss) -> tuple[float, Array]:
        """The loss and its gradient, from bands of the upper triangle that fit the cache."""
        count, counts = len(points), self.counts
        points = points - points.mean(axis=0)
        norms, ones = np.einsum("ij,ij->i", points, points), np.ones(count)
        left, right = np.column_stack([-2 * points, norms, ones]), np.column_stack([points, ones, norms])
        weighted = np.column_stack([points, ones]) * counts[:, None]
        total, sums = 0.0, np.zeros_like(weighted)
        height = max(16, _BLOCK_ENTRIES // count)
        for start in range(0, count, height):
            band = slice(start, start + height)
            embedded = left[band] @ right[start:].T
            size = len(embedded)
            np.fill_diagonal(embedded, 1)
            if embedded.min() < _CLOSE:
                i, j = np.nonzero(embedded < _CLOSE)
                embedded[i, j] = np.square(points[start + i] - points[start + j]).sum(axis=1) + TINY
            if self._floors is not None and loss is not raw_loss:
                embedded += self._floors[band, start:]
            residuals, slopes = loss(embedded, self._true[band, start:])
            np.fill_diagonal(residuals, 0)
            np.fill_diagonal(slopes, 0)
            residuals *= residuals
            residuals[:, :size] *= 0.5  # the band's first columns hold each of their pairs twice
            total += counts[band] @ residuals @ counts[start:]
            sums[band] += slopes @ weighted[start:]
            sums[start + size :] += slopes[:, size:].T @ weighted[band]
        gradient = (sums[:, -1:] * points - sums[:, :-1]) * (2 * counts[:, None] / self.pairs)
        return total / self.pairs, gradient

    def stiffness(self) -> Array:
        """A positive definite stand-in for the Hessian of the relative losses: the Laplacian with weights 1/d²."""
        weights = np.outer(self.counts, self.counts / self.pairs) / np.maximum(self._true, 1e-12)
        np.fill_diagonal(weights, 0)
        degrees = weights.sum(axis=1)
        # Moving all points together costs nothing, so that direction is given a stiffness of its own.
        laplacian = np.subtract(degrees.min() / len(degrees), weights, out=weights)
        laplacian[np.diag_indices(len(degrees))] += degrees * (1 + 1e-13)
        return laplacian
