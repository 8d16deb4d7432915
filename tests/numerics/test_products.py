import numpy as np
import pytest

from shapemetrics.numerics.products import triangular_products


@pytest.mark.parametrize(("p", "q"), [(20, 20), (19, 20), (20, 19), (3, 4)])
def test_triangular_products(p, q):
    left, right = (np.triu(np.random.default_rng(k).normal(size=(3, k, max(p, q)))) for k in (p, q))
    rows, columns = np.array([0, 0, 2]), np.array([1, 2, 0])
    np.testing.assert_allclose(triangular_products(left, right, rows, columns), left[rows] @ right[columns].mT)
