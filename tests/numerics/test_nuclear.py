import numpy as np
import pytest

from shapemetrics.numerics import lapack
from shapemetrics.numerics.nuclear import NOISE, nuclear_norms, sum_of_roots
from tests.samples import rotation


@pytest.mark.parametrize("scale", [1, 1e-30])
@pytest.mark.parametrize("zeros", [0, 1, 60])
@pytest.mark.parametrize("decades", [0, 2, 5, 8, 14])
def test_a_sum_of_roots_is_within_the_error_that_it_states(decades, zeros, scale):
    singular = scale * np.logspace(0, -decades, 200) * (np.arange(200) >= zeros)
    C = rotation(200) * singular @ rotation(200, 1)
    (diagonal,), (off_diagonal,) = lapack.gram_tridiagonals(C[None])
    total, error = sum_of_roots(diagonal, off_diagonal)
    assert abs(total - singular.sum()) <= 1.5 * error + 2e-12 * singular.sum()
    # It adds δ to each eigenvalue, which raises the root by δ / 2√(σ² + δ). Rounding moves a σ² of 0 by about δ/2.
    delta = NOISE * (diagonal.max() + 2 * np.abs(off_diagonal).max())
    flatness = np.sqrt(np.mean(singular**4)) * NOISE / delta
    stated = (delta / (2 * np.sqrt(singular**2 + delta))).sum() * (1 + 2 * flatness)
    factor = 1.02 if singular.min() ** 2 > 1e3 * delta else 2
    # Where rounding takes a σ² of 0 below −δ, which depends on the processor, it declines and leaves C to the SVD.
    declined = error == np.inf and singular.min() ** 2 < delta
    assert declined or stated / factor < error < stated * factor

    unit = C[None] / singular.sum() * np.cos(0.01)
    assert np.arccos(nuclear_norms(unit, angle_error=5e-8)) == pytest.approx(0.01, abs=1e-7)


def test_a_sum_of_no_roots():
    assert sum_of_roots(np.zeros(4), np.zeros(3)) == (0, 0)
    assert sum_of_roots(np.array([1.0, -1e-3]), np.zeros(1))[1] == np.inf
