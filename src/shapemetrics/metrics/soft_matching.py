"""The distance that matches single neurons by optimal transport.

Transport plans are not a group, but they stand in the recipe where one does.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from shapemetrics.core.metric import Method
from shapemetrics.core.traits import Citation, Description
from shapemetrics.metrics.features.linear import first_steps
from shapemetrics.metrics.groups.base import BestMap, Solver
from shapemetrics.metrics.methods.aligned import AlignedMethod
from shapemetrics.metrics.methods.ground import ground_traits
from shapemetrics.metrics.methods.options import CommonOptions, preparation
from shapemetrics.metrics.methods.space import AlignedSpace
from shapemetrics.numerics.assignment import transport_plan
from shapemetrics.support.types import Array

_KHOSLA = Citation(
    "Khosla and Williams 2023",
    "Khosla M, Williams AH (2023). Soft matching distance: a metric on neural representations that captures "
    "single-neuron tuning. arXiv:2311.09466.",
)


@dataclass(frozen=True, repr=False, kw_only=True)
class SoftMatching(CommonOptions):
    """Optimal transport between two sets of neurons, of any sizes (Khosla and Williams 2023).

    As `Procrustes`, with s = max Σ P∘(AᵀB) over plans P with marginals 1/n₁ and 1/n₂, and with squared norms
    ‖A‖²/n₁ and ‖B‖²/n₂. At equal widths the angle is that of `Permutation`.

    Parameters
    ----------
    ground, center, preprocess
        As for `Procrustes`.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(30, 3))
    >>> round(sm.SoftMatching().distance(X, np.hstack([X, X])), 9)
    0.0
    """

    def __post_init__(self) -> None:
        super().__post_init__()
        self._refuse_components("SoftMatching")

    def on_features(self) -> "SoftMatching":
        return replace(self, center=False, preprocess=None)

    def _method(self) -> Method:
        traits = ground_traits(
            self.ground,
            aligns=True,
            scale_free=True,
            equivariant=True,
            interval="cross-fitted",
            streams="cross-products",
        )
        description = Description(
            f"the soft matching distance, an optimal transport between neurons ({_KHOSLA.key})",
            (_KHOSLA,),
            preparation(center=self.center),
        )
        space = AlignedSpace(self, first_steps(self.center, None), TransportSolver())
        return AlignedMethod(self, traits, description, space)


class TransportSolver(Solver):
    """Plans P with marginals 1/n₁ and 1/n₂. As a map T, a plan is √(n₁n₂) Pᵀ, a permutation at equal widths."""

    fixed_width = is_group = False
    pairs_neurons = True
    copies = 3

    def solve(self, C: Array) -> Array:
        return transport_plan(C).T * math.sqrt(C.size)

    def align(self, A: Array, B: Array) -> BestMap:
        return Coupling(transport_plan(self.product(A, B)))

    def weight(self, width: int) -> float:
        return 1 / math.sqrt(width)


@dataclass(frozen=True, eq=False)
class Coupling(BestMap):
    """Its matrix is the transport plan: A's neurons × B's neurons."""

    @property
    def plan(self) -> Array:
        return self.matrix

    @property
    def rotation(self) -> Array:
        raise AttributeError("rotation")

    def apply(self, B: Array) -> Array:
        """For each of A's neurons, the mean of those of B's that it is coupled to."""
        return B @ self.matrix.T * len(self.matrix)

    def residual(self, A: Array, B: Array) -> float:
        differences, masses = self._differences(A, B)
        return math.sqrt(np.einsum("ij,ij->j", differences, differences) @ masses)

    def residual_squares(self, A: Array, B: Array) -> Array:
        differences, masses = self._differences(A, B)
        return differences**2 @ masses

    def column_squares(self, A: Array, B: Array) -> Array:
        differences, masses = self._differences(A, B)
        return np.bincount(np.nonzero(self.matrix)[0], np.square(differences).sum(axis=0) * masses)

    def _differences(self, A: Array, B: Array) -> tuple[Array, Array]:
        """Stimuli × coupled pairs of neurons: the differences of their responses. Also each pair's mass."""
        rows, columns = np.nonzero(self.matrix)
        return A[:, rows] * math.sqrt(A.shape[1]) - B[:, columns] * math.sqrt(B.shape[1]), self.matrix[rows, columns]
