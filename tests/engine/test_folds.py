import numpy as np
import pandas as pd
import pytest
from scipy.linalg import orthogonal_procrustes

import shapemetrics as sm
from shapemetrics.engine.draws import deal, group_codes
from tests import literal
from tests.samples import related

NETWORKS = related([4, 6, 3], 60)


def fitted_features(metric, train, test):
    """Features of both sets of stimuli, from what the first alone shows."""
    train, test = train - train.mean(axis=0), test - train.mean(axis=0)
    if isinstance(metric, sm.Kernel):
        K, cross = literal.kernel_matrix(train, train, metric), literal.kernel_matrix(test, train, metric)
        H = np.eye(len(K)) - 1 / len(K)
        values, vectors = np.linalg.eigh(H @ K @ H)
        keep = values > 1e-10 * values[-1]
        axes = vectors[:, keep] / np.sqrt(values[keep])
        train, test = H @ K @ H @ axes, (cross - K.mean(axis=0)) @ H @ axes
    whitened = literal.whiten(train, metric)
    return whitened, test @ np.linalg.lstsq(train, whitened)[0]


def held_out(metric, X, Y, new_X, new_Y):
    (a, new_a), (b, new_b) = fitted_features(metric, X, new_X), fitted_features(metric, Y, new_Y)
    a, new_a, b, new_b = (literal.pad(side, max(a.shape[1], b.shape[1])) for side in (a, new_a, b, new_b))
    return literal.ground(new_a, new_b @ orthogonal_procrustes(b, a)[0], metric.ground)


@pytest.mark.filterwarnings("ignore:Over 10%")
@pytest.mark.parametrize(
    "metric",
    [sm.Linear(1), sm.Linear(0), sm.Linear(0.5, ground="euclidean"), sm.Kernel(), sm.Kernel("polynomial", alpha=0.5)],
    ids=repr,
)
def test_held_out_distances_agree_with_their_definition(metric):
    train, test = [X[:40] for X in NETWORKS], [X[40:] for X in NETWORKS]
    expected = [held_out(metric, train[0], train[k], test[0], test[k]) for k in (1, 2)]
    np.testing.assert_allclose(sm.pairwise(train, metric, test=test).values[0, 1:], expected, atol=1e-7)
    np.testing.assert_allclose(sm.cross(train[:1], train[1:], metric, test=(test[:1], test[1:])), [expected], atol=1e-7)


def test_cross_validation_is_the_mean_over_folds():
    groups, metric = np.arange(60) % 3, sm.Linear(0.5)
    X, Y = NETWORKS[:2]
    folds = [held_out(metric, X[groups != g], Y[groups != g], X[groups == g], Y[groups == g]) for g in range(3)]
    D = sm.cross_validate(NETWORKS, metric, folds=3, groups=groups)
    assert D[0, 1] == pytest.approx(np.mean(folds), abs=1e-9)
    assert (D.kind, D.details["folds"], D.hashes) == ("held-out", 3, sm.pairwise(NETWORKS).hashes)


def test_groups_are_matched_by_stimulus_label():
    names = [f"s{k}" for k in range(60)]
    frames, groups = [pd.DataFrame(X, index=names) for X in NETWORKS], pd.Series(np.arange(60) // 25, index=names)
    expected = sm.cross_validate(NETWORKS, folds=3, groups=groups.to_numpy())
    np.testing.assert_allclose(sm.cross_validate(frames, folds=3, groups=groups[::-1]), expected, atol=1e-12)


def test_groups_stay_whole_and_folds_stay_even():
    codes = group_codes(np.repeat(list("abcdefgh"), [9, 1, 2, 3, 4, 5, 6, 6]), 36, None)
    fold_of = deal(codes, 3, np.random.default_rng(0))
    assert all(len(set(fold_of[codes == code])) == 1 for code in range(8))
    assert np.ptp(np.bincount(fold_of)) <= 2


def test_a_metric_with_nothing_to_fit_says_so():
    with pytest.warns(sm.ShapeWarning, match="fits no alignment"):
        D = sm.pairwise([X[:40] for X in NETWORKS], sm.CKA(), test=[X[40:] for X in NETWORKS])
    np.testing.assert_allclose(D, sm.pairwise([X[40:] for X in NETWORKS], sm.CKA()), atol=1e-12)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"folds": 1}, "at least 2"),
        ({"groups": np.zeros((60, 2))}, "not a set or a table"),
        ({"groups": [0, 1] * 30}, "only 2 groups"),
        ({"groups": [0, 1]}, "each of the 60"),
    ],
)
def test_bad_folds(options, message):
    with pytest.raises(sm.InputError, match=message):
        sm.cross_validate(NETWORKS, **options)


@pytest.mark.filterwarnings("ignore:CKA fits no")
def test_folds_that_are_too_small_say_so():
    with pytest.raises(sm.InputError, match="holds out 1 stimulus; fewer folds"):
        sm.cross_validate(NETWORKS, sm.CKA(), folds=60)
