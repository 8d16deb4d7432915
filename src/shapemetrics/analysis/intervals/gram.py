"""Bounds for linear CKA, which fits no alignment.

The inner product of U-centred Gram matrices is unbiased (Székely and Rizzo 2014), so the debiased angle is centred
on the population's, and both ends come from its jackknife.
"""

import math

import numpy as np

from shapemetrics.analysis.intervals.bounder import Bounder
from shapemetrics.analysis.intervals.jackknife import Bounds, angle_bounds, fisher, standard_error
from shapemetrics.core.comparer import Cost, Prepared
from shapemetrics.core.representation import Representation
from shapemetrics.metrics.features.base import Fit
from shapemetrics.metrics.features.linear import centered
from shapemetrics.metrics.methods.ground import require_variance, unit
from shapemetrics.numerics.linalg import narrow_factor, norm
from shapemetrics.support.types import Array, Shape

# The sums below cancel, and resolve no smaller angle than this.
_RESOLUTION = 1e-5
# Nor a smaller squared norm, for responses of unit norm.
_EMPTY = 1e-13


class GramBounder(Bounder):
    def prepare(self, representation: Representation) -> Prepared:
        A = narrow_factor(centered(Fit.start(representation), True).values, centered=True)
        require_variance(norm(A), "angular", representation.label)
        A = unit(A, norm(A))
        return {"features": A, "width": A.shape[1], "products": inner_products(A, A)}

    def bounds(self, first: Prepared, second: Prepared) -> Bounds:
        A, B = (side["features"][:, : side["width"]] for side in (first, second))
        if min(first["products"].min(), second["products"].min()) < _EMPTY:
            # One or two stimuli carry all of a side's variance, so the others say nothing of the angle.
            return Bounds(math.pi / 2, 0.0, math.pi / 2)
        cosines = inner_products(A, B) / np.sqrt(first["products"] * second["products"])
        z = fisher(1 - cosines, 1 + cosines)
        error, reach = standard_error(z[1:], self.design.confidence)
        centre, margin = float(z[0]), reach * error
        # Near 0 the cosine behaves as a square, whose error grows with it, so a larger one is harder to rule out.
        extra = margin**2 / (2 * (max(centre, 0) + error)) if error else 0.0
        found = angle_bounds(centre, margin)._replace(low=angle_bounds(centre, margin + extra).low)
        return Bounds(found.value, 0.0, 10 * _RESOLUTION) if found.value < _RESOLUTION else found

    def cost(self, shape: Shape) -> Cost:
        rows, width = shape[0], min(shape[0], shape[-1])
        return Cost(8 * rows * (width + 1), 48 * rows * shape[-1], 64, 4 * rows * width**2 + 1e7, 32 * rows * width)


def inner_products(A: Array, B: Array) -> Array:
    """Of the U-centred Gram matrices of centred A and B: on all stimuli, and then with each left out in turn.

    With K and L the Gram matrices without their diagonals, that is ⟨K, L⟩ − 2 K1·L1 / (m − 2) + ΣK ΣL / (m − 1)(m − 2).
    Centring makes K1 the negative of the diagonal, so no m × m matrix is needed.
    """
    m, a, b = len(A), np.einsum("ij,ij->i", A, A), np.einsum("ij,ij->i", B, B)
    # The row sums of K∘L, and K·L1 + L·K1.
    rows = np.einsum("ij,ij->i", A @ (A.T @ B), B) - a * b
    through = 2 * a * b - A @ (b @ A) - B @ (a @ B)
    whole = rows.sum() - 2 * (a @ b) / (m - 2) + a.sum() * b.sum() / ((m - 1) * (m - 2))
    sums = a @ b - a * b - through + rows
    totals = (a.sum() - 2 * a) * (b.sum() - 2 * b)
    return np.append(whole, rows.sum() - 2 * rows - 2 * sums / (m - 3) + totals / ((m - 2) * (m - 3)))
