"""Relabellings of neurons."""

from dataclasses import dataclass

import numpy as np

from shapemetrics.metrics.groups.base import Batch, BuiltIn, Match
from shapemetrics.support.checks import check_flag
from shapemetrics.support.types import Array


@dataclass(frozen=True, repr=False, kw_only=True)
class Permutations(BuiltIn):
    """Every ordering of the columns. The best score is the best linear assignment on AᵀB.

    Parameters
    ----------
    signed : bool
        Each column may also change its sign.

    Examples
    --------
    >>> sm.groups.Permutations().best(np.array([[0.0, 2.0], [3.0, 1.0]]))
    array([[0., 1.],
           [1., 0.]])
    """

    signed: bool = False

    def __post_init__(self) -> None:
        self._set(signed=check_flag("signed", self.signed))

    def best(self, C: Array) -> Array:
        rows = np.arange(len(C))
        matching = assign(np.abs(C) if self.signed else C)
        T = np.zeros(C.shape)
        T[matching, rows] = np.where(self.signed & (C[rows, matching] < 0), -1.0, 1.0)
        return T

    def _cosines(self, batch: Batch) -> Array:
        scores = np.abs(batch.products) if self.signed else batch.products
        return np.take_along_axis(scores, assign(scores)[..., None], axis=2).sum(axis=(1, 2), dtype=float)

    def _match(self, A: Array, B: Array) -> Match:
        return Relabelling(self.best(A.T @ B))


@dataclass(frozen=True, eq=False)
class Relabelling(Match):
    @property
    def matching(self) -> Array:
        return np.abs(self.matrix).argmax(axis=0)

    @property
    def signs(self) -> Array:
        return self.matrix.sum(axis=0)


def assign(scores: Array) -> Array:
    """The column given to each row by the assignment of highest total score, for one square matrix or a stack."""
    from scipy.optimize import linear_sum_assignment

    # Offsets of rows and columns change no assignment's rank. Taking them out shortens the solver's searches.
    costs = scores.mean(axis=-1, keepdims=True, dtype=float) - scores
    costs -= costs.min(axis=-2, keepdims=True)
    stacked = costs.reshape(-1, *costs.shape[-2:])
    return np.array([linear_sum_assignment(cost)[1] for cost in stacked]).reshape(scores.shape[:-1])
