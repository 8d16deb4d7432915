import itertools
import math

import numpy as np
import pytest

import shapemetrics as sm
from tests.analysis.inference.helpers import among, normal


def test_a_curve_holds_the_distances_of_literal_subsets():
    X, Y = normal(2, 9, 2)
    curve = sm.convergence(X, Y, sizes=[9, 4], n_repeats=1)
    subsets = [list(rows) for rows in itertools.combinations(range(9), 4)]
    (rows,) = [rows for rows in subsets if abs(sm.Procrustes().distance(X[rows], Y[rows]) - curve.mean[0]) < 1e-9]
    others = np.delete(X, rows, 0), np.delete(Y, rows, 0)
    assert curve.held_out[0] == pytest.approx(sm.Procrustes().align(X[rows], Y[rows]).distance(*others))
    assert curve.mean[1] == pytest.approx(sm.Procrustes().distance(X, Y))
    assert np.isnan(curve.held_out[1])


def test_the_curves_close_in_on_the_population_distance():
    X, noise = normal(2, 1000, 12)
    curve = sm.convergence(X, X + noise, sizes=[10, 40, 500])
    assert (np.diff([*curve.mean, math.pi / 4 + 0.002, *curve.held_out[::-1]]) > 0).all()
    assert (curve.low < curve.mean).all()
    assert (curve.mean < curve.high).all()
    assert curve.to_frame().loc[40, "held_out"] == curve.held_out[1]
    np.testing.assert_array_equal(curve.mean, sm.convergence(X, X + noise, sizes=[10, 40, 500], n_jobs=1).mean)


def test_curves_over_neurons_and_without_an_alignment_have_no_held_out_part():
    neurons = normal(50, 4) @ normal(4, 170, seed=1)
    curve = sm.convergence(neurons[:, :100], neurons[:, 100:], sm.Permutation(), over="neurons")
    assert curve.sizes[-1] == 70
    assert curve.mean[0] > 2 * curve.mean[-1]
    assert curve.held_out is sm.convergence(neurons[:, :100], neurons[:, 100:], sm.CKA()).held_out is None
    assert repr(curve).startswith("<Convergence over neurons: Permutation()")


def test_a_curve_draws_whole_groups():
    X, Y = normal(2, 12, 2)
    curve = sm.convergence(X, Y, groups=np.arange(12) % 3, sizes=[1], n_repeats=1)
    assert among(curve.mean, (sm.Procrustes().distance(X[k::3], Y[k::3]) for k in range(3)))


def test_curves_say_what_is_easy_to_misread():
    X, Y = normal(2, 30, 4)
    with pytest.warns(sm.ShapeWarning, match="not normalised"):
        sm.convergence(X, Y, sm.Procrustes(ground="euclidean"))
    with pytest.warns(sm.ShapeWarning, match="not normalised, so it can grow with the number of stimuli"):
        sm.convergence(X, Y, sm.Riemannian())
    # Every subset of these neurons is silent, or has the shape of the first neuron alone.
    x, y = X[:, :1], Y[:, :1]
    with pytest.warns(sm.ShapeWarning, match="left out of the curve"):
        curve = sm.convergence(x * [1, 1, 0, 0], y * [1, 1, 1, 1], over="neurons", sizes=[1, 4])
    assert curve.mean == pytest.approx([math.acos(abs(np.corrcoef(x.T, y.T)[0, 1]))] * 2)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"over": "trials"}, "'stimuli', 'neurons'"),
        ({"sizes": [31]}, "from 1 to 30"),
        ({"sizes": 10}, "list of whole numbers"),
        ({"sizes": [3], "metric": sm.CKA(debiased=True)}, "No subset of 3 stimuli.*needs 4"),
        ({"over": "neurons", "groups": np.arange(30)}, "Drop groups"),
    ],
)
def test_curves_refuse(options, message):
    with pytest.raises(sm.InputError, match=message):
        sm.convergence(*normal(2, 30, 4), **options)


def test_over_repeats_each_size_is_the_distance_with_that_many():
    signal, noise = np.split(np.random.default_rng(0).normal(size=(400, 17, 3)), [1], axis=1)
    trials = sm.Trials(signal + noise)
    curve = sm.convergence(trials, signal[:, 0], over="repeats", n_repeats=5)
    assert (curve.sizes[0], curve.sizes[-1], curve.to_frame().index.name, curve.held_out) == (1, 16, "repeats", None)
    np.testing.assert_allclose(curve.mean, np.arctan(curve.sizes**-0.5), atol=0.03)
    assert curve.low[-1] == curve.high[-1] == pytest.approx(sm.Procrustes().distance(trials, signal[:, 0]))
    few = sm.Trials((signal + noise)[:, :3])
    assert sm.convergence(trials, few, sm.Gaussian(), over="repeats", n_repeats=1).sizes.tolist() == [2, 3]
    with pytest.raises(sm.InputError, match="needs at least 2 trials"):
        sm.convergence(signal[:, 0], signal[:, 0], over="repeats")
