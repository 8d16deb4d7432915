"""What a group is. A public `Group` holds the options, and its `Solver` finds the member that aligns a pair."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from shapemetrics.core.metric import require_pair_memory
from shapemetrics.core.spec import Spec
from shapemetrics.numerics.linalg import norm, pad_columns
from shapemetrics.numerics.products import Packed
from shapemetrics.support.errors import InputError
from shapemetrics.support.types import Array, Tensor


@dataclass(frozen=True, eq=False)
class BestMap:
    """The map that takes features B closest to features A. This one is a matrix, applied after padding."""

    matrix: Array

    @property
    def rotation(self) -> Array:
        return self.matrix

    def apply(self, B: Array) -> Array:
        return B @ self.matrix[: B.shape[1]]

    def reversed(self) -> "BestMap":
        """The same alignment, as the map that takes A to B."""
        return replace(self, matrix=self.matrix.T)

    def residual(self, A: Array, B: Array) -> float:
        """‖A − BT‖, computed from the difference itself."""
        moved = self.apply(B)
        return norm(pad_columns(A, moved.shape[1]) - moved)

    def residual_squares(self, A: Array, B: Array) -> Array:
        """Each stimulus's share of the squared residual."""
        moved = self.apply(B)
        differences = pad_columns(A, moved.shape[1]) - moved
        return np.einsum("ij,ij->i", differences, differences)

    def column_squares(self, A: Array, B: Array) -> Array:
        """The part of the squared residual in each column of A, and then in each of its padding."""
        moved = self.apply(B)
        return np.square(pad_columns(A, moved.shape[1]) - moved).sum(axis=0)


@dataclass(frozen=True, eq=False)
class CrossProducts:
    """The cross-products AᵀB of a tile's pairs, for features of unit norm, padded with zeros to one shape."""

    products: Tensor
    # Pairs × 2: the widths of A and B.
    widths: Array
    # An upper bound on the rank of each product.
    ranks: Array
    # How far, in radians, a shortcut may move an angle.
    angle_error: float

    def trimmed(self) -> list[Array]:
        """Each product in float64, without its padding."""
        return [C[:p, :q] for C, (p, q) in zip(self.products.astype(float, copy=False), self.widths, strict=True)]


class Solver(ABC):
    """Finds the best of a set of maps, for features A and B of stimuli × columns. The flags describe the set."""

    # A change of orthonormal basis on one side leaves every distance as it is.
    any_basis: ClassVar[bool] = False
    # Distances depend on the width that both sides are padded to, which must then be one for all pairs.
    fixed_width: ClassVar[bool] = True
    # A collection may be padded to its widest member without being asked. With a fixed width too, the metric needs a
    # `width` option, which records the padding.
    pads: ClassVar[bool] = True
    # The maps mix neurons freely, so what a fit has not seen is a set of directions, not of single neurons.
    mixes: ClassVar[bool] = False
    # The maps pair single neurons, so each has its own part of the residual.
    pairs_neurons: ClassVar[bool] = False
    # The maps form a group, so that aligned shapes can be averaged.
    is_group: ClassVar[bool] = True
    # Only a user says that they do, so `check_metric` tests that they are closed under products.
    unproven: ClassVar[bool] = False
    # The identity is the only map.
    trivial: ClassVar[bool] = False
    # The best map is the polar factor of BᵀA, which can be found for a whole stack at once.
    by_polar_factor: ClassVar[bool] = False
    # A compiled kernel finds its cosines: see `packed_cosines`.
    has_kernel: ClassVar[bool] = False
    # The least memory that solving takes, in arrays of the size of AᵀB.
    copies: ClassVar[int] = 2

    @abstractmethod
    def solve(self, C: Array) -> Array:
        """The T that maximises trace(C @ T) for C = AᵀB, which is square if the width is fixed."""

    def cosines(self, batch: CrossProducts) -> Array:
        """max ⟨A, BT⟩ for each pair."""
        return np.array([np.einsum("ij,ji", C, self.solve(C)) for C in batch.trimmed()])

    def packed_cosines(self, products: Packed) -> Array:
        """The same by its compiled kernel, if it has one."""
        raise NotImplementedError

    def align(self, A: Array, B: Array) -> BestMap:
        """The map that takes B closest to A."""
        width = max(A.shape[1], B.shape[1])
        return BestMap(self.solve(self.product(pad_columns(A, width), pad_columns(B, width))))

    def stimulus_squares(self, A: Array, B: Array, best: BestMap) -> Array:
        """Each stimulus's part of the least squared residual. `best` is `align`'s map, which others may tie with."""
        return best.residual_squares(A, B)

    def product(self, A: Array, B: Array) -> Array:
        """AᵀB, unless there is too little memory to solve for it."""
        require_pair_memory(8 * self.copies * A.shape[1] * B.shape[1])
        return A.T @ B

    def weight(self, width: int) -> float:
        """The factor from the Frobenius norm of features of this width to their norm under the metric."""
        return 1.0

    def with_spare_dimension(self) -> "Solver":
        """A simpler solver that gives the same distances where the features are wider than their rank."""
        return self

    def require_comparable(self, widths: dict[str, int]) -> None:
        """Refuse named widths that differ, if distances depend on the padding."""
        if self.fixed_width and len(set(widths.values())) > 1:
            found = ", but ".join(f"{name} has {width} neurons" for name, width in widths.items())
            remedy = (
                f"Padding each pair by itself would break the triangle inequality, so give the metric one width for "
                f"all of your comparisons: width={max(widths.values())} or more."
                if self.pads
                else "Padding would let rotations act as reflections. Use equal widths, or reflections=True."
            )
            raise InputError(f"Unequal widths: {found}. {remedy}")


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

    @abstractmethod
    def best(self, C: Array) -> Array:
        """The member T that maximises trace(C @ T), for the square cross-product C = AᵀB, and so minimises ‖A − BT‖."""

    def _solver(self) -> Solver:
        return UserSolver(self)


def solver_of(group: Group) -> Solver:
    """The one door from a public group to its solver."""
    return group._solver()  # noqa: SLF001 (the door itself)


@dataclass(frozen=True)
class UserSolver(Solver):
    """Calls a user's `best`, and checks what it returns."""

    group: Group
    unproven = True

    def solve(self, C: Array) -> Array:
        T = np.asarray(self.group.best(C.copy()), dtype=float)
        if T.shape != C.shape or not np.allclose(T.T @ T, np.eye(len(T)), rtol=0, atol=1e-6):
            raise InputError(
                f"{self.group!r}.best must return an orthogonal matrix of the shape of its argument, {C.shape}, but it "
                f"returned {'one that is not orthogonal' if T.shape == C.shape else f'shape {T.shape}'}."
            )
        return T


class BuiltInGroup(Group):
    """A group of this package, which has a solver of its own."""

    _instead = "sm.groups.Group"

    def best(self, C: Array) -> Array:
        return self._solver().solve(C)

    @abstractmethod
    def _solver(self) -> Solver: ...


@dataclass(frozen=True, repr=False)
class Identity(BuiltInGroup, saved_as="groups.Identity"):
    """No alignment: column k of one side is column k of the other.

    Examples
    --------
    >>> sm.ShapeMetric(group=sm.groups.Identity()).distance([1, -1], [-1, 1]) == np.pi
    True
    """

    def _solver(self) -> Solver:
        return IdentitySolver()


class IdentitySolver(Solver):
    fixed_width = False
    trivial = pairs_neurons = True
    copies = 1

    def solve(self, C: Array) -> Array:
        return np.eye(*C.shape[::-1])

    def cosines(self, batch: CrossProducts) -> Array:
        return np.trace(batch.products, axis1=1, axis2=2, dtype=float)
