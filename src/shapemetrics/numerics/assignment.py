"""Matching the rows of a matrix of scores to its columns: one to one, or by optimal transport."""

import numpy as np

from shapemetrics.support.errors import InputError
from shapemetrics.support.types import Array

# The network simplex takes a few steps per neuron, so this many per entry of the plan is never reached in health.
_STEPS_PER_ENTRY = 1000


def assign(scores: Array) -> Array:
    """The column given to each row by the assignment of highest total score, for one square matrix or a stack."""
    from scipy.optimize import linear_sum_assignment

    # Offsets of rows and columns change no assignment's rank. Taking them out shortens the solver's searches.
    costs = scores.mean(axis=-1, keepdims=True, dtype=float) - scores
    costs -= costs.min(axis=-2, keepdims=True)
    stacked = costs.reshape(-1, *costs.shape[-2:])
    return np.array([linear_sum_assignment(cost)[1] for cost in stacked]).reshape(scores.shape[:-1])


def transport_plan(C: Array) -> Array:
    """The p × q plan with uniform marginals 1/p and 1/q that maximises Σ P∘C."""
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
