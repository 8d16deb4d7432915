"""Transport plans between neurons. They are not a group, but they stand in the recipe where one does."""

import math
from dataclasses import dataclass

import numpy as np

from shapemetrics.metrics.groups.base import BuiltIn, Match
from shapemetrics.metrics.groups.permutations import assign
from shapemetrics.support.errors import InputError
from shapemetrics.support.types import Array

# The network simplex takes a few steps per neuron, so this many per entry of the plan is never reached in health.
_STEPS_PER_ENTRY = 1000


@dataclass(frozen=True, repr=False)
class Transport(BuiltIn):
    """Plans P with marginals 1/n₁ and 1/n₂. As a map T, a plan is √(n₁n₂) Pᵀ, a permutation at equal widths."""

    _fixed_width = False

    def best(self, C: Array) -> Array:
        return _plan(C).T * math.sqrt(C.size)

    def _match(self, A: Array, B: Array) -> Match:
        return Coupling(_plan(A.T @ B))

    def _weight(self, width: int) -> float:
        return 1 / math.sqrt(width)


@dataclass(frozen=True, eq=False)
class Coupling(Match):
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
        rows, columns = np.nonzero(self.matrix)
        differences = A[:, rows] * math.sqrt(A.shape[1]) - B[:, columns] * math.sqrt(B.shape[1])
        return math.sqrt(np.einsum("ij,ij->j", differences, differences) @ self.matrix[rows, columns])


def _plan(C: Array) -> Array:
    p, q = C.shape
    if p == q:
        return np.eye(p)[assign(C)] / p
    import ot

    # The solver compares costs with an absolute tolerance, and whole-number masses leave it nothing to round.
    costs = (C.max() - C) / (np.ptp(C) or 1.0)
    steps = max(int(_STEPS_PER_ENTRY * p * q), 1)
    masses = np.full(p, float(q)), np.full(q, float(p))
    plan, log = ot.emd(*masses, costs, numItermax=steps, log=True, center_dual=False, check_marginals=False)
    if log["warning"] is not None:
        raise InputError(
            f"The transport solver stopped short of the optimum between {p} and {q} neurons ({log['warning']}), "
            "so there is no distance. Use equal numbers of neurons, or Permutation."
        )
    return plan / (p * q)
