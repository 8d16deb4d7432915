"""The search direction of L-BFGS. Each caller has its own manifold, step control and rule for what to remember."""

from collections.abc import Sequence
from typing import TypeAlias

import numpy as np

from shapemetrics.support.types import Array

# A past step s, the change y that it caused in the gradient, and their curvature ⟨s, y⟩.
CurvaturePair: TypeAlias = tuple[Array, Array, Array]


def two_loop_recursion(
    vector: Array, initial: Array | float, history: Sequence[CurvaturePair], *, reciprocal: bool = False
) -> Array:
    """H @ vector, for the L-BFGS estimate H of the inverse Hessian (Nocedal 1980). Of minus the gradient, a step.

    H starts as the diagonal `initial`, and takes one BFGS update for each pair of `history`, oldest first. Vectors lie
    along the last axis, and any axes before it hold independent problems.

    With `reciprocal`, the pairs hold 1 / ⟨s, y⟩, so that one problem of a stack can skip a pair by a 0. The two forms
    round differently, which a long descent magnifies, so a caller that changes form changes its results.
    """
    over_curvature = np.multiply if reciprocal else np.divide
    result, weights = vector.copy(), []
    for s, y, curvature in reversed(history):
        weights.append(over_curvature(np.vecdot(s, result), curvature))
        result -= weights[-1][..., None] * y
    result *= initial
    for s, y, curvature in history:
        result += (weights.pop() - over_curvature(np.vecdot(y, result), curvature))[..., None] * s
    return result
