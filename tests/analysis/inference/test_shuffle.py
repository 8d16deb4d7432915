import itertools

import numpy as np
import pytest
from scipy import stats

import shapemetrics as sm
from tests.analysis.inference.helpers import among, normal


@pytest.mark.parametrize(
    "metric",
    [
        sm.Procrustes(),
        sm.Procrustes(center=False, ground="euclidean"),
        sm.Procrustes(n_components=2),
        sm.Linear(0.5),
        sm.Kernel(),
        sm.Permutation(width=9),
        sm.SoftMatching(ground="euclidean"),
        sm.CKA(),
        sm.RSA(),
        sm.Riemannian(),
    ],
    ids=repr,
)
def test_the_null_holds_the_distances_of_literal_shuffles(metric):
    X, Y = normal(4, 3) + 1, normal(4, 8, seed=1)
    test = sm.permutation_test(X, Y, metric, n_permutations=60)
    assert test.distance == pytest.approx(metric.distance(X, Y), abs=1e-7)
    assert among(test.null, (metric.distance(X, Y[list(order)]) for order in itertools.permutations(range(4))))
    assert test.pvalue == (1 + np.sum(test.null < test.distance + 1e-7)) / 61
    assert np.ptp(test.null) > 0.01


def test_p_values_are_uniform_under_the_null_and_small_otherwise():
    tests = (sm.permutation_test(*normal(2, 12, 6, seed=k), n_permutations=9, random_state=k) for k in range(300))
    counts = np.bincount([round(10 * test.pvalue) for test in tests], minlength=11)[1:]
    assert stats.chisquare(counts).pvalue > 0.01
    X, noise = normal(2, 40, 5)
    test = sm.permutation_test(X, X + noise, n_permutations=199)
    assert test.to_frame().loc[0, "pvalue"] == 1 / 200
    assert "p = 0.005" in repr(test)


def test_groups_move_whole_and_only_among_their_size():
    X, Y = normal(2, 7, 2)
    with pytest.warns(sm.ShapeWarning, match="only 6 ways"):
        test = sm.permutation_test(X, Y, groups=list("abcabcd"), n_permutations=40)
    orders = ([*p, *(k + 3 for k in p), 6] for p in itertools.permutations(range(3)))
    assert among(test.null, (sm.Procrustes().distance(X, Y[order]) for order in orders))
    with pytest.raises(sm.InputError, match="no two groups"):
        sm.permutation_test(X, Y, groups=list("abbcccc"))


@pytest.mark.parametrize("ground", ["angular", "euclidean"])
def test_ties_are_not_evidence(ground):
    with pytest.warns(sm.ShapeWarning, match="vacuous|Every shuffle gives the same") as caught:
        assert sm.permutation_test(*normal(2, 10, 50), sm.Linear(0, ground=ground), n_permutations=50).pvalue == 1
    assert len(caught) == 2


@pytest.mark.parametrize("factor", [1e-8, 1e8])
def test_the_units_of_one_side_do_not_change_a_euclidean_p(factor):
    X, Y = normal(2, 30, 4)
    expected = sm.permutation_test(X, X + 4 * Y, n_permutations=99).pvalue
    found = sm.permutation_test(factor * X, X + 4 * Y, sm.Procrustes(ground="euclidean"), n_permutations=99)
    assert found.pvalue == expected < 0.9


@pytest.mark.parametrize("spatial", ["fixed", "shift", "flatten"])
@pytest.mark.parametrize("layout", ["nhwc", "nchw"])
def test_feature_maps_are_shuffled_by_stimulus(layout, spatial):
    (X, Y), metric = normal(2, 4, 2, 3, 4), sm.Convolutional(layout=layout, spatial=spatial, alpha=0.5)
    test = sm.permutation_test(X, Y, metric, n_permutations=20)
    assert test.distance == pytest.approx(metric.distance(X, Y), abs=1e-7)
    assert among(test.null, (metric.distance(X, Y[list(order)]) for order in itertools.permutations(range(4))))


@pytest.mark.parametrize("metric", [sm.Procrustes(), sm.Permutation(), sm.RSA()], ids=repr)
def test_shuffles_depend_on_neither_their_number_nor_the_resources(metric):
    X, Y = normal(40, 3), normal(40, 3, seed=1)
    many = sm.permutation_test(X, Y, metric, n_permutations=300, n_jobs=1).null
    few = sm.permutation_test(X, Y, metric, n_permutations=150, n_jobs=3, memory_limit="400kB").null
    np.testing.assert_allclose(few, many[:150], atol=1e-12)
    assert len(np.unique(many)) == 300
