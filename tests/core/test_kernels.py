import numpy as np
import pytest

from shapemetrics.numerics import lapack
from shapemetrics.numerics.linalg import is_triangular, narrow_factor
from shapemetrics.numerics.nuclear import nuclear_norms, sum_of_roots
from shapemetrics.numerics.products import triangular_products
from tests.samples import rotation

rng = np.random.default_rng


def test_scipy_declares_the_routines_as_we_call_them():
    assert lapack.is_available()


@pytest.mark.parametrize("shape", [(3, 5, 9), (3, 60, 60), (1, 70, 131), (2, 131, 70)])
@pytest.mark.parametrize("stored", [lambda C: C, lambda C: C.mT.copy().mT, lambda C: C.repeat(2, axis=2)[..., ::2]])
def test_gram_eigenvalues(shape, stored):
    C = stored(rng(0).normal(size=shape))
    before = C.copy()
    np.testing.assert_allclose(lapack.gram_eigenvalues(C), np.linalg.eigvalsh(C @ C.mT), rtol=0, atol=1e-11)
    assert (before == C).all()


@pytest.mark.parametrize(("p", "q"), [(20, 20), (19, 20), (20, 19), (3, 4)])
def test_triangular_products(p, q):
    left, right = (np.triu(rng(k).normal(size=(3, k, max(p, q)))) for k in (p, q))
    rows, columns = np.array([0, 0, 2]), np.array([1, 2, 0])
    np.testing.assert_allclose(triangular_products(left, right, rows, columns), left[rows] @ right[columns].mT)


@pytest.mark.parametrize("centered", [False, True])
@pytest.mark.parametrize("rank", [3, 30])
def test_a_wide_matrix_becomes_a_triangle_with_the_same_gram_matrix(centered, rank):
    X = rng(0).normal(size=(12, rank)) @ rng(1).normal(size=(rank, 40))
    X -= centered * X.mean(axis=0)
    factor = narrow_factor(X, centered=centered)
    assert is_triangular(factor)
    assert not is_triangular(X[:, :12])
    np.testing.assert_allclose(factor @ factor.T, X @ X.T, atol=1e-10)


@pytest.mark.parametrize("scale", [1, 1e-30])
@pytest.mark.parametrize("zeros", [0, 1, 60])
@pytest.mark.parametrize("decades", [0, 2, 5, 8, 14])
def test_a_sum_of_roots_is_within_the_error_that_it_states(decades, zeros, scale):
    singular = scale * np.logspace(0, -decades, 200) * (np.arange(200) >= zeros)
    C = rotation(200) * singular @ rotation(200, 1)
    (diagonal,), (off_diagonal,) = lapack.gram_tridiagonals(C[None])
    total, error = sum_of_roots(diagonal, off_diagonal)
    assert abs(total - singular.sum()) <= 1.5 * error + 2e-12 * singular.sum()
    assert error < 1e-9 * scale or decades > 5 or zeros

    unit = C[None] / singular.sum() * np.cos(0.01)
    assert np.arccos(nuclear_norms(unit, angle_error=5e-8)) == pytest.approx(0.01, abs=1e-7)


def test_a_sum_of_no_roots():
    assert sum_of_roots(np.zeros(4), np.zeros(3)) == (0, 0)
    assert sum_of_roots(np.array([1.0, -1e-3]), np.zeros(1))[1] == np.inf
