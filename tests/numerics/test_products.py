import numpy as np
import pytest

from shapemetrics.numerics import products
from shapemetrics.numerics.products import triangular_products


@pytest.mark.parametrize(("p", "q"), [(20, 20), (19, 20), (20, 19), (3, 4)])
def test_triangular_products(p, q):
    left, right = (np.triu(np.random.default_rng(k).normal(size=(3, k, max(p, q)))) for k in (p, q))
    rows, columns = np.array([0, 0, 2]), np.array([1, 2, 0])
    np.testing.assert_allclose(triangular_products(left, right, rows, columns), left[rows] @ right[columns].mT)


@pytest.mark.parametrize("share", [0.05, 0.6, 1])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_packed_products_hold_every_pair_once(share, dtype, monkeypatch):
    monkeypatch.setattr(products, "_PACKED_ENTRIES", 1)
    rng = np.random.default_rng(0)
    left, right = rng.normal(size=(30, 3, 7)).astype(dtype), rng.normal(size=(25, 4, 7)).astype(dtype)
    rows, columns = np.nonzero(np.triu(rng.random((30, 25)) < share))
    found = np.zeros((len(rows), 3, 4))
    for places, lot in products.packed_products(left, right, rows, columns, np.tile([3, 4], (len(rows), 1))):
        found[places] += lot.source[lot.starts[:, None, None] + np.outer(lot.steps, range(3))[..., None] + range(4)]
    np.testing.assert_allclose(found, left[rows] @ right[columns].mT, atol=1e-5)
