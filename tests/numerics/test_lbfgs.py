import numpy as np
from numpy.testing import assert_allclose

from shapemetrics.numerics.lbfgs import two_loop_recursion

rng = np.random.default_rng(0)
STEPS, VECTOR, DIAGONAL = rng.normal(size=(3, 5)), rng.normal(size=5), rng.uniform(1, 2, size=5)
CHANGES = STEPS @ np.cov(rng.normal(size=(5, 20)))


def dense_bfgs(steps, changes):
    H = np.diag(DIAGONAL)
    for s, y in zip(steps, changes, strict=True):
        projection = np.eye(5) - np.outer(s, y) / (s @ y)
        H = projection @ H @ projection.T + np.outer(s, s) / (s @ y)
    return H


def test_the_recursion_applies_the_dense_updates():
    history = [(s, y, s @ y) for s, y in zip(STEPS, CHANGES, strict=True)]
    for count in range(4):
        expected = dense_bfgs(STEPS[:count], CHANGES[:count]) @ VECTOR
        assert_allclose(two_loop_recursion(VECTOR, DIAGONAL, history[:count]), expected, rtol=1e-12)


def test_each_problem_of_a_stack_skips_its_own_pairs():
    used = np.array([[True, True, True], [True, False, True]])
    history = [
        (np.stack([s, s]), np.stack([y, y]), flags / (s @ y))
        for s, y, flags in zip(STEPS, CHANGES, used.T, strict=True)
    ]
    found = two_loop_recursion(np.stack([VECTOR, VECTOR]), DIAGONAL, history, reciprocal=True)
    assert_allclose(found, [dense_bfgs(STEPS[own], CHANGES[own]) @ VECTOR for own in used], rtol=1e-12)
