import numpy as np
import pytest

from shapemetrics.numerics import lapack


def test_scipy_declares_the_routines_as_we_call_them():
    assert lapack.is_available()


@pytest.mark.parametrize("shape", [(3, 5, 9), (3, 60, 60), (1, 70, 131), (2, 131, 70)])
@pytest.mark.parametrize("stored", [lambda C: C, lambda C: C.mT.copy().mT, lambda C: C.repeat(2, axis=2)[..., ::2]])
def test_gram_eigenvalues(shape, stored):
    C = stored(np.random.default_rng(0).normal(size=shape))
    before = C.copy()
    np.testing.assert_allclose(lapack.gram_eigenvalues(C), np.linalg.eigvalsh(C @ C.mT), rtol=0, atol=1e-11)
    assert (before == C).all()
