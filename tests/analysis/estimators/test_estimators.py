import pickle

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import shapemetrics as sm

rng = np.random.default_rng(0)
CLASSES = np.arange(12) % 2
SIGNALS = rng.normal(size=(2, 40, 3))
RAGGED = [
    SIGNALS[kind] @ np.linalg.qr(rng.normal(size=(width, 3)))[0].T + 0.1 * rng.normal(size=(40, width))
    for kind, width in zip(CLASSES, [9, 4, 5, 6, 7, 8, 3, 4, 5, 6, 7, 8], strict=True)
]
X = rng.normal(size=(90, 4))
Y = X @ rng.normal(size=(4, 6)) + 0.3 * rng.normal(size=(90, 6))


@pytest.mark.parametrize("name", ["ShapeDistances", "ShapeEmbedding", "ShapeAligner"])
def test_estimators_clone_and_pickle(name):
    data = (X, Y) if name == "ShapeAligner" else (RAGGED,)
    estimator = getattr(sm, name)(sm.Linear(1)).set_params(metric__alpha=0.5)
    assert estimator.get_params()["metric__alpha"] == 0.5
    assert "Linear(alpha=0.5)" in repr(estimator)
    expected = estimator.fit_transform(*data)
    np.testing.assert_allclose(pickle.loads(pickle.dumps(estimator)).transform(*data), expected, atol=1e-9)
    fresh = clone(estimator)
    assert fresh.get_params() == estimator.get_params()
    with pytest.raises(NotFittedError):
        fresh.transform(*data)
    with pytest.raises(sm.InputError, match="no option 'beta'"):
        fresh.set_params(metric__beta=1)
    with pytest.raises(sm.InputError, match="must be a metric"):
        fresh.set_params(metric="procrustes").fit(*data)


def test_the_width_settled_in_fit_holds_in_transform():
    estimator = sm.ShapeDistances(sm.Permutation()).fit(RAGGED[1:6])
    assert (estimator.metric, estimator.metric_) == (sm.Permutation(), sm.Permutation(width=8))
    np.testing.assert_allclose(
        estimator.transform(RAGGED[6:8]), sm.pairwise(RAGGED[1:8], sm.Permutation()).values[5:, :5]
    )
    with pytest.raises(sm.InputError, match="width"):
        estimator.transform(RAGGED[:1])
    assert estimator.fit(RAGGED).metric_.width == 9


@pytest.mark.parametrize(
    ("steps", "grid"),
    [
        (
            lambda: [sm.ShapeDistances(sm.Linear(1)), KNeighborsClassifier(1, metric="precomputed")],
            {"shapedistances__metric__alpha": [0.5, 1]},
        ),
        (
            lambda: [sm.ShapeEmbedding(), LogisticRegression()],
            {"shapeembedding__metric": [sm.Procrustes(), sm.CKA(), sm.Permutation(width=9)]},
        ),
        (
            lambda: [sm.ShapeDistances(), sm.ShapeEmbedding("precomputed"), LogisticRegression()],
            {"shapeembedding__n_components": [1, 3]},
        ),
    ],
)
def test_ragged_lists_pass_through_a_grid_search(steps, grid):
    search = GridSearchCV(make_pipeline(*steps()), grid, cv=2, error_score="raise").fit(RAGGED[:10], CLASSES[:10])
    assert search.best_score_ == 1
    assert search.predict(RAGGED[10:]).tolist() == [0, 1]


def test_precomputed_distances_are_split_on_both_axes():
    model = make_pipeline(sm.ShapeEmbedding("precomputed"), LogisticRegression())
    assert cross_val_score(model, sm.pairwise(RAGGED).values, CLASSES, cv=3, error_score="raise").min() == 1
    with pytest.raises(sm.InputError, match="'precomputed'"):
        sm.ShapeEmbedding().fit(sm.pairwise(RAGGED))


def test_labels_name_the_columns_of_pandas_output():
    networks = dict(zip("abcd", RAGGED, strict=False))
    model = make_pipeline(sm.ShapeDistances(), sm.ShapeEmbedding("precomputed")).set_output(transform="pandas")
    placed = model.fit(networks).transform(RAGGED[4:6])
    assert list(model[0].transform(RAGGED[4:6])) == list("abcd")
    expected = sm.embed(sm.pairwise(networks), 2).transform(sm.cross(RAGGED[4:6], networks, sm.Procrustes()))
    np.testing.assert_allclose(placed, expected, atol=1e-6)


@pytest.mark.parametrize("by_option", [True, False])
def test_a_grid_search_over_alpha_picks_the_smallest_held_out_distance(by_option):
    alphas = [0, 0.5, 1]
    grid = {"metric__alpha": alphas} if by_option else {"metric": [sm.Linear(alpha) for alpha in alphas]}
    search = GridSearchCV(sm.ShapeAligner(sm.Linear(1)), grid, cv=3).fit(X, Y)
    held_out = [
        np.mean([sm.pairwise([X[a], Y[a]], sm.Linear(alpha), test=[X[b], Y[b]])[0, 1] for a, b in KFold(3).split(X)])
        for alpha in alphas
    ]
    np.testing.assert_allclose(-search.cv_results_["mean_test_score"], held_out)
    assert search.best_estimator_.metric.alpha == alphas[np.argmin(held_out)]


def test_the_aligner_ends_a_pipeline():
    model = make_pipeline(StandardScaler(), sm.ShapeAligner()).fit(X, Y)
    assert model.score(X, Y) == pytest.approx(-sm.Procrustes().distance(X / X.std(axis=0), Y))
