import numpy as np
import pytest
from scipy import linalg, stats
from scipy.spatial.distance import pdist
from sklearn.decomposition import PCA
from sklearn.linear_model import LinearRegression
from sklearn.metrics import r2_score

import shapemetrics as sm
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
