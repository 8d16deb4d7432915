from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy import linalg, stats
from scipy.spatial.distance import cdist, pdist
from sklearn.decomposition import PCA
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.metrics import r2_score

import shapemetrics as sm
from shapemetrics.analysis.similarity import linear
from shapemetrics.engine.draws import deal
from shapemetrics.metrics.features import base
from tests.samples import related

X, Y = related([6, 4], 60)


def canonical_correlations(X, Y):
    return np.cos(linalg.subspace_angles(X - X.mean(axis=0), Y - Y.mean(axis=0)))


def test_scores_agree_with_other_implementations():
    predicted = LinearRegression().fit(X, Y).predict(X)
    assert sm.similarity.regression_r2(X, Y) == pytest.approx(r2_score(Y, predicted, multioutput="variance_weighted"))
    assert sm.similarity.mean_cca(X, Y) == pytest.approx(canonical_correlations(X, Y).mean())
    reduced = [PCA(0.8).fit_transform(side) for side in (X, Y)]
    assert sm.similarity.svcca(X, Y, variance=0.8) == pytest.approx(canonical_correlations(*reduced).mean())
    assert sm.similarity.spearman_rsa(X, Y) == pytest.approx(stats.spearmanr(pdist(X), pdist(Y)).statistic)
    grams = [np.cov(side.T, rowvar=True) for side in (X, Y)]
    cross = np.cov(X.T, Y.T)[:6, 6:]
    assert sm.similarity.cka(X, Y) == pytest.approx((cross**2).sum() / np.prod([np.linalg.norm(g) for g in grams]))


@pytest.mark.parametrize(
    ("score", "metric"),
    [(sm.similarity.cka, sm.CKA()), (sm.similarity.mean_cca, sm.Linear(0)), (sm.similarity.spearman_rsa, sm.RSA())],
)
def test_one_minus_a_score_breaks_the_triangle_where_our_metric_keeps_it(score, metric):
    x, z = np.array([0.0, 1, 3, 7, 12, 20]), np.array([0.0, 9, 2, 15, 11, 19])
    y = (x + z) / 2
    assert 1 - score(x, z) > (1 - score(x, y)) + (1 - score(y, z)) + 0.01
    assert metric.distance(x, z) <= metric.distance(x, y) + metric.distance(y, z) + 1e-12


def test_scores_say_when_they_are_empty():
    with pytest.warns(sm.ShapeWarning, match="vacuous"):
        assert sm.similarity.mean_cca(X[:5], Y[:5]) == pytest.approx(1)
    with pytest.raises(sm.InputError, match="'Y' has no variance"):
        sm.similarity.regression_r2(X, 0 * Y + 0.1)


def cosines_and_neighbours(Z, k):
    cosines = 1 - cdist(Z, Z, "cosine")
    np.fill_diagonal(cosines, -2)
    return cosines, stats.rankdata(-cosines, "ordinal", axis=1) <= k


@pytest.mark.parametrize("k", [2, 10, 59])
def test_the_scores_of_neighbours_follow_their_definitions(k):
    ours, theirs = cosines_and_neighbours(X, k), cosines_and_neighbours(Y, k)
    assert sm.similarity.mutual_knn(X, Y, k) == pytest.approx((ours[1] & theirs[1]).sum(axis=1).mean() / k)

    def hsic(first, second):
        K, L = (side[0] * (first[1] & second[1]) for side in (first, second))
        return np.trace(K @ L) + K.sum() * L.sum() / (59 * 58) - 2 * (K @ L).sum() / 58

    expected = hsic(ours, theirs) / np.sqrt(hsic(ours, ours) * hsic(theirs, theirs))
    assert sm.similarity.cknna(X, Y, k) == pytest.approx(expected)
    if k == 59:
        unit = (side / np.linalg.norm(side, axis=1, keepdims=True) for side in (X, Y))
        assert expected == pytest.approx(sm.similarity.cka(*unit, debiased=True))


def test_tied_neighbours_are_taken_in_order_and_noted():
    repeated = X[np.arange(60) % 10]
    with pytest.warns(sm.ShapeWarning, match="equally near"):
        assert sm.similarity.mutual_knn(repeated, 3 * repeated[:, ::-1], 8) == 1


def test_pwcca_weights_by_the_projections_of_the_narrower_side():
    A, B = X - X.mean(axis=0), Y - Y.mean(axis=0)
    for first, second in ((B, A), (B, A[:, :4])):
        squares, weights = linalg.eigh(first.T @ second @ np.linalg.pinv(second) @ first, first.T @ first)
        alphas = np.abs((first @ weights).T @ first).sum(axis=1)
        assert sm.similarity.pwcca(first + 5, second) == pytest.approx(np.average(np.sqrt(squares), weights=alphas))
    assert sm.similarity.pwcca(X, Y) == pytest.approx(sm.similarity.pwcca(Y, X))


def test_distance_correlation_follows_its_definition():
    def covariance(first, second):
        a, b = cdist(first, first), cdist(second, second)
        return (a * b).mean() + a.mean() * b.mean() - 2 * (a.mean(axis=0) * b.mean(axis=0)).mean()

    expected = np.sqrt(covariance(X, Y) / np.sqrt(covariance(X, X) * covariance(Y, Y)))
    assert sm.similarity.distance_correlation(X + 1e6, Y) == pytest.approx(expected)


@pytest.mark.parametrize("width", [6, 80])
@pytest.mark.parametrize("ridge", [None, 0.3])
def test_predictivity_is_the_median_held_out_correlation_of_ridge_regression(ridge, width):
    (source, target), medians = related([width, 5], 60), []
    fold_of = deal(np.arange(60), 5, np.random.default_rng(0))
    for held_out in fold_of == np.arange(5)[:, None]:
        A, B = (side[~held_out] - side[~held_out].mean(axis=0) for side in (source, target))

        def generalised_error(penalty, A=A, B=B):
            hat = A @ np.linalg.solve(A.T @ A + penalty * np.eye(width), A.T)
            return np.square(B - hat @ B).sum() / (47 - np.trace(hat)) ** 2

        unit = np.square(A).sum() / min(width, 47)
        penalty = unit * ridge if ridge else min(unit * vars(linear)["_RIDGES"], key=generalised_error)
        predicted = Ridge(penalty).fit(A, B).predict(source[held_out])
        medians.append(np.median(stats.pearsonr(predicted, target[held_out]).statistic))
    assert sm.similarity.predictivity(source, target, ridge=ridge) == pytest.approx(np.mean(medians))


def test_predictivity_keeps_a_stimulus_within_one_fold():
    source, target = np.random.default_rng(0).normal(size=(2, 30, 50)).repeat(6, axis=1)
    assert sm.similarity.predictivity(source, target) > 0.99
    assert abs(sm.similarity.predictivity(source, target, groups=np.arange(180) // 6)) < 0.15


@pytest.mark.parametrize("name", sorted({*sm.similarity.__all__} - {"table"}))
def test_a_table_has_the_score_of_every_pair(name):
    networks, score = dict(zip("abc", related([5, 5, 3], 40), strict=True)), getattr(sm.similarity, name)
    expected = pd.DataFrame({b: {a: score(networks[a], networks[b]) for a in networks} for b in networks})
    pd.testing.assert_frame_equal(sm.similarity.table(networks, score), expected, atol=1e-9, rtol=0)
    found = sm.similarity.table({"c": networks["c"], "a": networks["a"]}, name, networks)
    pd.testing.assert_frame_equal(found, expected.loc[["c", "a"]], atol=1e-9, rtol=0)


def test_a_table_takes_options_and_any_function_and_prepares_each_member_once(monkeypatch):
    labelled = {"x": pd.DataFrame(X, np.arange(60) * 5), "y": pd.DataFrame(Y, np.arange(60) * 5)[::-1]}
    expected = sm.similarity.mutual_knn(X, Y, 3)
    assert sm.similarity.table(labelled, partial(sm.similarity.mutual_knn, k=3)).loc["x", "y"] == expected
    assert (
        sm.similarity.table(labelled, lambda A, B, row: A[row, 0] - B[row, 0], row=1).loc["x", "y"] == X[1, 0] - Y[1, 0]
    )
    options = {"groups": np.arange(60) // 7}
    found = sm.similarity.table([labelled["x"]], "predictivity", [labelled["y"]], **options)
    assert found.iloc[0, 0] == pytest.approx(sm.similarity.predictivity(X, Y, **options))
    calls, decompose = [], base.thin_svd
    monkeypatch.setattr(base, "thin_svd", lambda *args, **options: calls.append(1) or decompose(*args, **options))
    sm.similarity.table([X, Y, X**2, Y**2], "pwcca")
    assert len(calls) == 4


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda s: s.mutual_knn(X, Y, 60), "only 59 others"),
        (lambda s: s.cknna(X, Y, 1), "k must"),
        (lambda s: s.mutual_knn(X, 0 * Y), "'Y' is all zeros"),
        (lambda s: s.mutual_knn(sm.Dissimilarities(pdist(X)), Y), "no cosines"),
        (lambda s: s.distance_correlation(X, 0 * Y + 0.1), "'Y' has no variance"),
        (lambda s: s.predictivity(X[:10], Y[:10]), "3 held-out stimuli"),
        (lambda s: s.table([X, Y], sm.CKA()), "use sm.pairwise"),
        (lambda s: s.table([X, Y], "cca"), "'cka', 'cknna'"),
        (lambda s: s.table([X, Y], "svcca", k=3), "It takes 'variance'"),
        (lambda s: s.table([], "cka"), "empty"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(sm.InputError, match=message):
        call(sm.similarity)
