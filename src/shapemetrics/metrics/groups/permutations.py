"""Relabellings of neurons."""

from dataclasses import dataclass

import numpy as np

from shapemetrics.metrics.groups.base import BestMap, BuiltInGroup, CrossProducts, Solver
from shapemetrics.numerics.assignment import assign
from shapemetrics.numerics.compiled import calls
from shapemetrics.numerics.products import Packed
from shapemetrics.support.checks import check_flag
from shapemetrics.support.types import Array


@dataclass(frozen=True, repr=False, kw_only=True)
class Permutations(BuiltInGroup):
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

    def _solver(self) -> Solver:
        return PermutationSolver(self.signed)


@dataclass(frozen=True)
class PermutationSolver(Solver):
    signed: bool
    pairs_neurons = has_kernel = True

    def solve(self, C: Array) -> Array:
        rows = np.arange(len(C))
        matching = assign(np.abs(C) if self.signed else C)
        T = np.zeros(C.shape)
        T[matching, rows] = np.where(self.signed & (C[rows, matching] < 0), -1.0, 1.0)
        return T

    def cosines(self, batch: CrossProducts) -> Array:
        scores = np.abs(batch.products) if self.signed else batch.products
        return np.take_along_axis(scores, assign(scores)[..., None], axis=2).sum(axis=(1, 2), dtype=float)

    def packed_cosines(self, products: Packed) -> Array:
        return calls.best_assignments(products, signed=self.signed)

    def align(self, A: Array, B: Array) -> BestMap:
        return PermutationMap(self.solve(self.product(A, B)))


@dataclass(frozen=True, eq=False)
class PermutationMap(BestMap):
    """A permutation matrix, some of whose ones may be −1."""

    @property
    def matching(self) -> Array:
        return np.abs(self.matrix).argmax(axis=0)

    @property
    def signs(self) -> Array:
        return self.matrix.sum(axis=0)
