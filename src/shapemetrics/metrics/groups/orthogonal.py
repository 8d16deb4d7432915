"""Rotations, with and without reflections."""

from dataclasses import dataclass

import numpy as np

from shapemetrics.core.metric import require_pair_memory
from shapemetrics.metrics.groups.base import BestMap, BuiltInGroup, CrossProducts, Solver
from shapemetrics.numerics.compiled import calls
from shapemetrics.numerics.linalg import narrow_factor, norm, pad_columns, polar
from shapemetrics.numerics.nuclear import nuclear_norms
from shapemetrics.numerics.products import Packed
from shapemetrics.support.memory import require_memory
from shapemetrics.support.types import Array


@dataclass(frozen=True, repr=False)
class Orthogonal(BuiltInGroup):
    """Every rotation and reflection. The best score is the sum of the singular values of AᵀB.

    Examples
    --------
    >>> sm.groups.Orthogonal().best(np.diag([2.0, -1.0]))
    array([[ 1.,  0.],
           [ 0., -1.]])
    """

    def _solver(self) -> Solver:
        return OrthogonalSolver()


class OrthogonalSolver(Solver):
    any_basis = mixes = by_polar_factor = has_kernel = True
    fixed_width = False

    def solve(self, C: Array) -> Array:
        return polar(C.T)

    def cosines(self, batch: CrossProducts) -> Array:
        return nuclear_norms(batch.products, batch.ranks, angle_error=batch.angle_error)

    def packed_cosines(self, products: Packed) -> Array:
        return calls.nuclear_norms(products)

    def align(self, A: Array, B: Array) -> BestMap:
        width = max(A.shape[1], B.shape[1])
        A, B = pad_columns(A, width), pad_columns(B, width)
        if width <= len(A):
            return BestMap(_best_rotation(A, B))
        # With more columns than stimuli, solve the smaller problem between bases of the two row spaces.
        (onto, first), (out_of, second) = np.linalg.qr(A.T), np.linalg.qr(B.T)
        return WideMap(_best_rotation(first.T, second.T), out_of, onto)

    def stimulus_squares(self, A: Array, B: Array, best: BestMap) -> Array:
        return _mean_squares(narrow_factor(A), narrow_factor(B))


@dataclass(frozen=True, repr=False)
class Rotations(BuiltInGroup):
    """Rotations alone. The smallest singular value of AᵀB takes the sign of its determinant.

    Examples
    --------
    >>> sm.groups.Rotations().best(np.diag([2.0, -1.0]))
    array([[1., 0.],
           [0., 1.]])
    """

    def _solver(self) -> Solver:
        return RotationSolver()


class RotationSolver(Solver):
    # A spare dimension turns every reflection into a rotation.
    pads = False
    mixes = True

    def with_spare_dimension(self) -> Solver:
        return OrthogonalSolver()

    def solve(self, C: Array) -> Array:
        left, _, right = np.linalg.svd(C)
        right[-1] *= _orientation(left @ right)
        return (left @ right).T

    def cosines(self, batch: CrossProducts) -> Array:
        products = batch.products.astype(float, copy=False)
        singular = np.linalg.svdvals(products)
        singular[:, -1] *= np.linalg.slogdet(products).sign
        return singular.sum(axis=1)

    def align(self, A: Array, B: Array) -> BestMap:
        return BestMap(_best_rotation(A, B, orientation=1.0))

    def stimulus_squares(self, A: Array, B: Array, best: BestMap) -> Array:
        # With two dimensions free, the best rotations average to what the best orthogonal maps do.
        free = len(best.matrix) - np.linalg.matrix_rank(A.T @ B)
        return _mean_squares(A, B) if free > 1 else best.residual_squares(A, B)


@dataclass(frozen=True, eq=False)
class WideMap(BestMap):
    """A rotation from one row space to another, kept in their bases since neurons × neurons may not fit."""

    # Width × rank: orthonormal bases of B's row space and of A's.
    out_of: Array
    onto: Array

    @property
    def rotation(self) -> Array:
        width, rank = self.onto.shape
        require_memory(32 * width**2, f"The {width:,} × {width:,} rotation", "Use .transform, which does without it.")
        spare_from, spare_to = (np.linalg.qr(basis, mode="complete").Q[:, rank:] for basis in (self.out_of, self.onto))
        return self.out_of @ self.matrix @ self.onto.T + spare_from @ spare_to.T

    def apply(self, B: Array) -> Array:
        return B @ self.out_of[: B.shape[1]] @ self.matrix @ self.onto.T

    def reversed(self) -> BestMap:
        return WideMap(self.matrix.T, self.onto, self.out_of)


def _mean_squares(A: Array, B: Array) -> Array:
    """Each row's ‖a − bT‖², averaged over all orthogonal T that minimise ‖A − BT‖.

    Directions of A that are uncorrelated with all of B, and the reverse, can be paired in any way and with either
    sign. The total stays the same but a row's part does not, and on average their cross term is 0. As in
    `_best_rotation`, directions that are merely too weak for AᵀB to resolve are aligned again, by themselves.
    """
    squares = np.zeros(len(A))
    while A.size and B.size:
        left, singular, right = np.linalg.svd(A.T @ B)
        if not (paired := int((singular > 1e-9 * norm(A) * norm(B)).sum())):
            break
        A, B = A @ left, B @ right.T
        squares += np.square(A[:, :paired] - B[:, :paired]).sum(axis=1)
        A, B = A[:, paired:], B[:, paired:]
    return squares + np.square(A).sum(axis=1) + np.square(B).sum(axis=1)


def _best_rotation(A: Array, B: Array, orientation: float | None = None, rounds: int = 2) -> Array:
    """The T that minimises ‖A − BT‖, with det T = `orientation` if that is given.

    AᵀB squares small singular values into its rounding noise, which would leave a residual of 1e-8 between equal
    shapes. So the directions that it cannot resolve are aligned again, by themselves.
    """
    # The product, and its two sets of singular vectors.
    require_pair_memory(24 * A.shape[1] ** 2)
    left, singular, right = np.linalg.svd(A.T @ B)
    if orientation is not None:
        orientation *= _orientation(left @ right)
    resolved = int((singular > 1e-8 * singular[0]).sum())
    if rounds and 0 < resolved < len(singular):
        rest = slice(resolved, None)
        inner = _best_rotation(A @ left[:, rest], B @ right[rest].T, orientation, rounds - 1)
        right[rest] = inner.T @ right[rest]
    elif orientation is not None:
        right[-1] *= orientation
    return (left @ right).T


def _orientation(rotation: Array) -> float:
    return float(np.linalg.slogdet(rotation).sign)
