"""What a group is, and the member of it that aligns one pair."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from shapemetrics.core.spec import Spec
from shapemetrics.numerics.linalg import norm, pad_columns
from shapemetrics.support.errors import InputError
from shapemetrics.support.types import Array, Tensor


@dataclass(frozen=True, eq=False)
class Match:
    """The map that takes features B closest to features A. This one is a matrix, applied after padding."""

    matrix: Array

    @property
    def rotation(self) -> Array:
        return self.matrix

    def apply(self, B: Array) -> Array:
        return B @ self.matrix[: B.shape[1]]

    def residual(self, A: Array, B: Array) -> float:
        """‖A − BT‖, computed from the difference itself."""
        moved = self.apply(B)
        return norm(pad_columns(A, moved.shape[1]) - moved)


@dataclass(frozen=True, eq=False)
class Batch:
    """The cross-products AᵀB of a tile's pairs, for features of unit norm, padded with zeros to one shape."""

    products: Tensor
    # Pairs × 2: the widths of A and B.
    widths: Array
    # An upper bound on the rank of each product.
    ranks: Array
    angle_error: float

    def trimmed(self) -> list[Array]:
        return [C[:p, :q] for C, (p, q) in zip(self.products.astype(float, copy=False), self.widths, strict=True)]


class Group(Spec, ABC):
    """A group of orthogonal maps on the features: the differences that a metric ignores.

    Subclass it and write `best`. The maps must include the identity, and every product and inverse of their
    own, or the result is not a metric; `sm.check_metric` tries that.

    Examples
    --------
    >>> class SignFlips(sm.groups.Group):
    ...     def best(self, C):
    ...         return np.diag(np.where(np.diag(C) < 0, -1.0, 1.0))
    >>> X = np.random.default_rng(0).normal(size=(20, 3))
    >>> sm.ShapeMetric(group=SignFlips()).distance(X, X * [1, -1, 1])
    0.0
    """

    # Whether a change of orthonormal basis on one side leaves every distance as it is.
    _any_basis: ClassVar[bool] = False
    # Whether distances depend on the width that both sides are padded to, which must then be one for all pairs.
    _fixed_width: ClassVar[bool] = True
    # Whether a collection may be padded to its widest member without being asked.
    _pads: ClassVar[bool] = True
    # Whether the maps mix neurons freely, so that what a fit has not seen are directions, not single neurons.
    _mixes: ClassVar[bool] = False

    @abstractmethod
    def best(self, C: Array) -> Array:
        """The member T that maximises trace(C @ T), for the square cross-product C = AᵀB, and so minimises ‖A − BT‖."""

    def _solve(self, C: Array) -> Array:
        """`best`, checked. The package's own groups override it, and some of them take unequal widths."""
        T = np.asarray(self.best(C.copy()), dtype=float)
        if T.shape != C.shape or not np.allclose(T.T @ T, np.eye(len(T)), rtol=0, atol=1e-6):
            raise InputError(
                f"{self!r}.best must return an orthogonal matrix of the shape of its argument, {C.shape}, but it "
                f"returned {'one that is not orthogonal' if T.shape == C.shape else f'shape {T.shape}'}."
            )
        return T

    def _cosines(self, batch: Batch) -> Array:
        """max ⟨A, BT⟩ for each pair."""
        return np.array([np.einsum("ij,ji", C, self._solve(C)) for C in batch.trimmed()])

    def _match(self, A: Array, B: Array) -> Match:
        width = max(A.shape[1], B.shape[1])
        return Match(self._solve(pad_columns(A, width).T @ pad_columns(B, width)))

    def _require_comparable(self, widths: dict[str, int]) -> None:
        """Refuse named widths that differ, if distances depend on the padding."""
        if self._fixed_width and len(set(widths.values())) > 1:
            found = ", but ".join(f"{name} has {width} neurons" for name, width in widths.items())
            remedy = (
                f"Padding each pair by itself would break the triangle inequality, so give the metric one width for "
                f"all of your comparisons: width={max(widths.values())} or more."
                if self._pads
                else "Padding would let rotations act as reflections. Use equal widths, or reflections=True."
            )
            raise InputError(f"Unequal widths: {found}. {remedy}")

    def _weight(self, width: int) -> float:
        """The factor from the Frobenius norm of features to their norm under this group."""
        return 1.0


class BuiltIn(Group):
    """A group of this package, whose solutions need no checking."""

    _instead = "sm.groups.Group"

    def _solve(self, C: Array) -> Array:
        return self.best(C)


@dataclass(frozen=True, repr=False)
class Identity(BuiltIn):
    """No alignment: column k of one side is column k of the other.

    Examples
    --------
    >>> sm.ShapeMetric(group=sm.groups.Identity()).distance([1, -1], [-1, 1]) == np.pi
    True
    """

    _fixed_width = False

    @classmethod
    def _saved_name(cls) -> str:
        return "groups.Identity"

    def best(self, C: Array) -> Array:
        return np.eye(*C.shape[::-1])

    def _cosines(self, batch: Batch) -> Array:
        return np.trace(batch.products, axis1=1, axis2=2, dtype=float)
