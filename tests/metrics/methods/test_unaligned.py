import numpy as np
import pytest

from shapemetrics.core.comparer import Job
from shapemetrics.core.representation import represent
from shapemetrics.metrics.methods.unaligned import VectorComparer


@pytest.mark.parametrize(
    ("vector", "about_pairs"),
    [(lambda X: X.values.mean(axis=1), False), (lambda X: (X.values @ X.values.T)[np.triu_indices(50)], True)],
)
def test_a_vectors_cost_is_its_size(vector, about_pairs):
    X = represent(np.random.default_rng(0).normal(size=(50, 3)), "X")
    comparer = VectorComparer(vector, "euclidean", Job((X.shape,)), about_pairs)
    assert comparer.cost(X.shape).prepared == comparer.prepare(X)["vector"].nbytes
