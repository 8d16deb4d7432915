import numpy as np
import pytest

from shapemetrics.numerics.linalg import is_triangular, narrow_factor


@pytest.mark.parametrize("centered", [False, True])
@pytest.mark.parametrize("rank", [3, 30])
def test_a_wide_matrix_becomes_a_triangle_with_the_same_gram_matrix(centered, rank):
    X = np.random.default_rng(0).normal(size=(12, rank)) @ np.random.default_rng(1).normal(size=(rank, 40))
    X -= centered * X.mean(axis=0)
    factor = narrow_factor(X, centered=centered)
    assert is_triangular(factor)
    assert not is_triangular(X[:, :12])
    np.testing.assert_allclose(factor @ factor.T, X @ X.T, atol=1e-10)
