import ml_dtypes
import numpy as np

import shapemetrics as sm
from tests import literal
from tests.metrics.catalogue import near


def test_spearman_ties_survive_a_change_of_units():
    X, Y = np.random.default_rng(0).poisson(2, size=(2, 30, 4))
    assert sm.RSA().distance(0.1 * X, Y) == near(literal.distance(sm.RSA(), X, Y), 1e-12)


def test_rsa_sees_the_variance_of_wide_half_precision_layers():
    X, Y = np.random.default_rng(0).normal(size=(2, 12, 50_000)).astype(ml_dtypes.bfloat16)
    assert sm.RSA().distance(X, Y) == near(literal.distance(sm.RSA(), X, Y))
