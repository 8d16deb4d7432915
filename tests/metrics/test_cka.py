import math
import tracemalloc

import numpy as np
import pytest

import shapemetrics as sm
from tests import literal
from tests.metrics.catalogue import near
from tests.samples import A, B, related


def test_more_neurons_than_stimuli_is_vacuous_without_debiasing():
    X, Y = np.random.default_rng(1).normal(size=(2, 20, 500))
    with pytest.warns(sm.ShapeWarning, match="vacuous") as warned:
        assert sm.Linear(0).distance(X, Y) == near(0)
    assert [w.filename for w in warned] == [__file__]
    assert sm.CKA(debiased=True).distance(X, Y) == near(math.pi / 2, 0.2)


@pytest.mark.parametrize("debiased", [False, True])
def test_cka_of_many_stimuli_needs_no_gram_matrix(debiased):
    X, Y = related([2, 2], 100_000)
    sm.CKA().distance(A, B)
    tracemalloc.start()
    found = [sm.CKA(debiased=debiased).distance(X, other) for other in (Y, X + 1e-9 * Y)]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    a, b = X - X.mean(axis=0), Y - Y.mean(axis=0)
    cosine = np.sum((a.T @ b) ** 2) / np.linalg.norm(a.T @ a) / np.linalg.norm(b.T @ b)
    assert found == near([math.acos(cosine), 0], 1e-3 if debiased else 1e-7)
    assert peak < 50e6


@pytest.mark.parametrize("outlier", [1e2, 1e5])
def test_debiased_cka_survives_one_dominant_stimulus(outlier):
    X, Y = related([3, 3], 200)
    X[0], Y[0] = X[0] * outlier, Y[0] * outlier
    metric = sm.CKA(debiased=True)
    assert metric.distance(X, Y) == near(literal.distance(metric, X, Y))
