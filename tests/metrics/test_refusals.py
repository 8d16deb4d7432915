import numpy as np
import pytest

import shapemetrics as sm
from shapemetrics.numerics import assignment
from tests.metrics.catalogue import DEFINED
from tests.samples import A, B, P


def spoiled(value):
    X = A.copy()
    X[7, 2] = X[9, 0] = value
    return X


@pytest.mark.parametrize(
    ("X", "message"),
    [
        (spoiled(np.nan), "2 entries .* row 7, column 2"),
        (spoiled(np.inf), "2 entries .* row 7, column 2"),
        (np.ma.masked_equal(spoiled(5), 5), "2 entries .* masked, the first at row 7, column 2"),
        (A[:38, :4], r"38 stimuli .* \(38, 4\) and \(40, 5\)\.$"),
        (A.T, r"\(5, 40\) and \(40, 5\).*transpose=True"),
        (A + 0j, "complex .* np.abs"),
        (A.astype(str), "text.* real numbers"),
        (A.astype(object), "objects.* .astype"),
        (A.reshape(40, 1, 1, 5), "sm.Convolutional"),
        (A.reshape(40, 1, 5), "sm.Trials"),
        (A[:, :0], "no responses"),
        (A * 1e200, "Rescale"),
        ([[1, 2], [3]], "rectangular"),
        ("file.npy", "sm.read"),
    ],
)
def test_bad_responses(X, message):
    with pytest.raises(sm.InputError, match=f"'mouse3'.*{message}"):
        sm.pairwise({"mouse1": B, "mouse3": X})


@pytest.mark.parametrize(
    "metric",
    [
        m
        for m in DEFINED
        if getattr(m, "ground", "angular") == "angular"
        and getattr(m, "center", True)
        and not isinstance(m, sm.Convolutional)
    ],
    ids=repr,
)
@pytest.mark.parametrize("X", [0 * A, 0 * A + 0.1, np.float32(0 * A + 1e5 + 1e-3 * A), A[:1]], ids=range(4))
def test_no_variance(metric, X):
    with pytest.raises(sm.InputError, match=r"'X' has (no variance|1 stimuli)"):
        metric.distance(X, B[: len(X)])


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: sm.Linear(5), "alpha .* from 0 to 1"),
        (lambda: sm.Linear(float("nan")), "alpha .* from 0 to 1"),
        (lambda: sm.Linear(0.5, whitening="relativ"), "'relative', 'absolute'"),
        (lambda: sm.Linear(0.5, rank_tolerance=2), "between 0 and 1"),
        (lambda: sm.Procrustes(ground="angle"), "'angular', 'euclidean'"),
        (lambda: sm.Procrustes(center="no"), "True or False"),
        (lambda: sm.Procrustes(n_components=0), "at least 1"),
        (lambda: sm.Procrustes(reflections=False, n_components=2), "PCA discards"),
        (lambda: sm.Permutation(n_components=2), "PCA discards"),
        (lambda: sm.SoftMatching(n_components=2), "PCA discards"),
        (lambda: sm.Kernel("gauss"), "'rbf', 'polynomial', 'linear'"),
        (lambda: sm.CKA(bandwidth=1), "bandwidth applies"),
        (lambda: sm.Kernel(degree=3), "degree applies"),
        (lambda: sm.CKA(debiased=True, center=False), "way of centring"),
        (lambda: sm.RSA(method="kendall"), "'spearman', 'pearson'"),
        (lambda: sm.RSA(dissimilarity="correlation", n_components=2), "arbitrary signs"),
        (lambda: sm.Riemannian(ridge=0), "above 0"),
        (lambda: sm.Convolutional(layout="hwc"), "'nhwc', 'nchw'"),
        (lambda: sm.ShapeMetric(group="orthogonal"), "sm.groups.Orthogonal"),
        (lambda: sm.ShapeMetric(features=sm.features.Center), r"sm.features.Center\(\)"),
        (lambda: sm.pairwise([A, B], sm.Procrustes), "call it"),
        (lambda: sm.pairwise([A, B], "cka"), "must be a metric"),
        (lambda: sm.pairwise(A), "one representation"),
        (lambda: sm.pairwise([]), "empty"),
        (lambda: sm.CKA(debiased=True).distance(P[:3], P[1:]), "needs 4"),
        (lambda: sm.Permutation().distance(A, B[:, :3]), "width=5"),
        (lambda: sm.Permutation(width=4).distance(A, B), "'X' has 5 neurons"),
        (lambda: sm.pairwise([A, B[:, :3]], sm.Procrustes(reflections=False)), "act as reflections"),
        (lambda: sm.Procrustes().align(A, B).distance(A, B[:, :3]), "same neurons"),
        (lambda: sm.Kernel(lambda X, Y: -X @ Y.T).distance(A, B), "positive semidefinite"),
        (lambda: sm.Kernel(lambda X, Y: X).distance(A, B), r"returned shape \(40, 5\)"),
        (lambda: sm.CKA(lambda X, Y: X @ (Y**2).T).distance(A, B), "not symmetric"),
        (lambda: sm.Kernel("polynomial", degree=90, bandwidth=1e-3).distance(A, B), "overflows"),
        (lambda: sm.RSA(dissimilarity="correlation").distance(A[:, :1], B), "no variance across neurons"),
    ],
)
def test_bad_options_and_calls(build, message):
    with pytest.raises(sm.InputError, match=message):
        build()


@pytest.mark.parametrize("metric", [sm.Kernel(), sm.CKA("rbf"), sm.RSA()], ids=repr)
def test_a_matrix_that_cannot_fit_is_refused_before_it_is_made(metric):
    X = np.arange(2_000_000.0)
    for call in (metric.distance, metric.align, lambda *pair: sm.pairwise(pair, metric)):
        with pytest.raises(sm.InputError, match=r"2,000,000 × 2,000,000 .* needs 160 TB.* fewer stimuli"):
            call(X, X)


@pytest.mark.filterwarnings("ignore:numItermax")
def test_a_transport_solver_that_stops_early_gives_no_value(monkeypatch):
    monkeypatch.setattr(assignment, "_STEPS_PER_ENTRY", 0.01)
    with pytest.raises(sm.InputError, match="stopped short"):
        sm.SoftMatching().distance(A, B[:, :4])
