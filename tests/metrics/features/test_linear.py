import numpy as np
import pytest

import shapemetrics as sm
from tests import literal
from tests.metrics.catalogue import near
from tests.samples import A, B, P, related


@pytest.mark.parametrize("alpha", [0, 1])
@pytest.mark.parametrize("ground", ["angular", "euclidean"])
def test_the_two_whitenings_agree_at_the_ends(alpha, ground):
    absolute = sm.Linear(alpha, ground=ground, whitening="absolute")
    assert sm.Linear(alpha, ground=ground).distance(A, B) == near(absolute.distance(A, B), 1e-12)


def test_whitening_does_not_depend_on_the_other_side():
    metric = sm.Linear(0, ground="euclidean")
    X, Y, Z = related([2, 2, 30], 50)
    d = sm.pairwise([X, Y, Z], metric).values
    assert (d[:, None, :] <= d[:, :, None] + d[None, :, :] + 1e-12).all()
    assert metric.distance(X, 2 * X) == near(0, 1e-12)


def test_rounding_noise_is_not_whitened_whichever_way_it_comes():
    rng = np.random.default_rng(0)
    X, Y = rng.normal(size=(50, 2)) @ rng.normal(size=(2, 2, 10))
    assert sm.ShapeMetric(features=[lambda Z: Z.astype("f4"), sm.features.Whiten(0)]).distance(X, Y) == near(0, 1e-5)
    assert sm.Kernel("linear", alpha=0).distance(np.float16(X), np.float16(Y)) == near(0, 1e-2)


def test_a_cut_between_tied_components_warns():
    square = np.array([[1, 0], [-1, 0], [0, 1], [0, -1]])
    with pytest.warns(sm.ShapeWarning, match="arbitrary.* This concerns 'X'"):
        sm.Procrustes(n_components=1).distance(square, P)


@pytest.mark.parametrize(
    "metric", [sm.Procrustes(), sm.Linear(0), sm.Linear(0.5), sm.Permutation(), sm.CKA()], ids=repr
)
def test_a_large_offset_costs_no_digits(metric):
    X, Y = np.float32(A + 1e5), np.float32(B + 1e5)
    assert metric.distance(X, Y) == near(literal.distance(metric, X, Y))
    assert sm.pairwise([X, Y], metric, precision="float32")[0, 1] == near(literal.distance(metric, X, Y), 1e-4)


def test_rounding_noise_is_not_whitened():
    rng = np.random.default_rng(0)
    X, Y = np.float32(1e3 * rng.normal(size=(50, 2)) @ rng.normal(size=(2, 2, 10)))
    assert sm.Linear(0).distance(X, Y) == near(0, 1e-5)
    assert sm.Linear(0, rank_tolerance=1e-12).distance(X, Y) > 0.5


def test_whitening_keeps_the_neurons_axes():
    metric = sm.ShapeMetric(features=sm.features.Whiten(0.5), group=sm.groups.Identity())
    a, b = (literal.whiten(X - X.mean(axis=0), sm.Linear(0.5)) for X in (A, B))
    assert metric.distance(A, B) == pytest.approx(literal.ground(a, b, "angular"))
