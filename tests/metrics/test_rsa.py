import ml_dtypes
import numpy as np
import pytest

import shapemetrics as sm
from tests import literal
from tests.metrics.catalogue import near


def test_spearman_ties_survive_a_change_of_units():
    X, Y = np.random.default_rng(0).poisson(2, size=(2, 30, 4))
    assert sm.RSA().distance(0.1 * X, Y) == near(literal.distance(sm.RSA(), X, Y), 1e-12)


def test_rsa_sees_the_variance_of_wide_half_precision_layers():
    X, Y = np.random.default_rng(0).normal(size=(2, 12, 50_000)).astype(ml_dtypes.bfloat16)
    assert sm.RSA().distance(X, Y) == near(literal.distance(sm.RSA(), X, Y))


SHORT_TYPES = [np.float32, np.float16, ml_dtypes.bfloat16]
each_dissimilarity = pytest.mark.parametrize("dissimilarity", ["euclidean", "correlation"])


def ring(count, neurons, seed):
    """Evenly spaced points on a circle, in a random plane of patterns whose mean is 0."""
    angles, plane = np.arange(count) * 2 * np.pi / count, np.random.default_rng(seed).normal(size=(neurons, 2))
    return np.column_stack([np.cos(angles), np.sin(angles)]) @ np.linalg.qr(plane - plane.mean(axis=0)).Q.T


@each_dissimilarity
@pytest.mark.parametrize("dtype", SHORT_TYPES)
@pytest.mark.parametrize(("count", "neurons"), [(6, 3), (12, 3), (12, 200)])
def test_ties_follow_the_precision_of_the_data(count, neurons, dtype, dissimilarity):
    X, Y = (ring(count, neurons, seed).astype(dtype) for seed in (0, 1))
    metric = sm.RSA(dissimilarity=dissimilarity)
    assert metric.distance(X, Y) == near(0)
    assert metric.distance(X, ring(count, neurons, 2)) == near(0)
    assert sm.similarity.spearman_rsa(X, Y, dissimilarity=dissimilarity) == near(1)


def test_ties_survive_an_offset_and_float32_arithmetic():
    X = ring(12, 3, 0).astype(np.float32)
    turned = X @ np.linalg.qr(np.random.default_rng(0).normal(size=(3, 3))).Q.astype(np.float32)
    assert sm.pairwise([X, turned + 100], sm.RSA()).values[0, 1] == near(0)


@each_dissimilarity
@pytest.mark.parametrize("dtype", SHORT_TYPES)
@pytest.mark.parametrize("stimuli", [12, 150])
def test_values_that_are_close_by_chance_keep_their_ranks(stimuli, dtype, dissimilarity):
    rng, metric = np.random.default_rng(0), sm.RSA(dissimilarity=dissimilarity)
    for X in (rng.normal(size=(stimuli, 20)).astype(dtype), rng.poisson(9, size=(stimuli, 20)).astype(dtype)):
        assert metric.distance(X, X.astype(float)) == near(0)


@pytest.mark.parametrize("dtype", [np.float64, *SHORT_TYPES])
@pytest.mark.parametrize("method", ["spearman", "pearson"])
@pytest.mark.parametrize("neurons", [8, 500])
def test_collinear_patterns_are_refused_in_any_precision(neurons, method, dtype):
    rng = np.random.default_rng(0)
    X = rng.uniform(1, 3, (10, 1)) * rng.normal(size=neurons) + rng.normal(size=(10, 1))
    with pytest.raises(sm.InputError, match="no variance"):
        sm.RSA(method=method, dissimilarity="correlation").distance(X.astype(dtype), rng.normal(size=(10, 4)))
