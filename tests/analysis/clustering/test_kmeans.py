import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

import shapemetrics as sm
from shapemetrics.analysis.clustering.kmeans import Lloyd
from shapemetrics.analysis.geometry.quotient import Quotient
from shapemetrics.metrics.groups.base import solver_of
from tests.analysis.geometry.spaces import distances_to, draw, every_space, labelled, rotated

PLANTED = [0, 1, 0, 2, 2, 1, 0, 1, 2]


def planted(shapes=((15, 3), (15, 5), (15, 4)), seed=1):
    centres, rng = draw(shapes), np.random.default_rng(seed)
    return [centres[k] + 0.03 * rng.normal(size=centres[k].shape) for k in PLANTED]


@every_space
def test_planted_clusters_are_recovered(metric, shapes):
    networks = planted(shapes)
    model = sm.ShapeKMeans(metric, n_clusters=3, n_restarts=2).fit(networks)
    assert model.converged_
    assert_array_equal(model.labels_, PLANTED)
    new = planted(shapes, seed=2)[:4]
    literal = np.column_stack([distances_to(centre, new, model.metric_) for centre in model.cluster_centers_])
    assert_allclose(model.transform(new), literal, atol=1e-7)
    assert_array_equal(model.predict(new), PLANTED[:4])
    assert model.score(networks) == pytest.approx(-model.inertia_)


@pytest.mark.parametrize("metric", [sm.Procrustes(), sm.Permutation(ground="euclidean"), sm.CKA()], ids=repr)
def test_without_structure_the_result_is_still_a_fixed_point(metric):
    networks = np.array(draw([(6, 2)] * 25))
    result = sm.kmeans(networks, metric, 4)
    table = np.column_stack([distances_to(centroid, networks, result.metric) for centroid in result.centroids])
    assert result.converged
    assert_array_equal(table.argmin(axis=1), result.assignments)
    assert_allclose(result.to_frame()["distance"], table.min(axis=1), atol=1e-7)
    for k in range(4):
        members = result.assignments == k
        assert np.mean(result.distances[members] ** 2) <= sm.frechet_mean(networks[members], metric).variance + 1e-9
    assert_array_equal(sm.kmeans(networks, metric, 4).centroids, result.centroids)


def test_rotations_do_not_hide_clusters():
    rng = np.random.default_rng(0)
    result = sm.kmeans([rotated(X, rng) for X in planted()], sm.Procrustes(), 3)
    assert_array_equal(result.assignments, PLANTED)
    assert "9 networks in 3 clusters of 3" in repr(result)


def test_from_one_cluster_to_one_for_each_network():
    networks = planted()
    assert_allclose(sm.kmeans(networks, sm.Procrustes(), 1).distances, sm.frechet_mean(networks).distances, atol=1e-6)
    assert sm.kmeans(networks, sm.Procrustes(), 9).inertia < 1e-20
    with pytest.raises(sm.InputError, match="only 9 networks"):
        sm.kmeans(networks, sm.Procrustes(), 10)


def test_more_clusters_than_distinct_shapes_warns():
    with pytest.warns(sm.ShapeWarning, match="fewer than 3 distinct"):
        result = sm.kmeans(draw([(8, 2)] * 2) * 3, sm.Procrustes(), 3)
    assert result.converged
    assert set(result.assignments) == {0, 1, 2}
    assert_allclose(result.distances, 0, atol=1e-12)


def test_an_emptied_cluster_takes_the_farthest_network():
    points = np.array([0.0, 1, 2, 10])[:, None, None]
    lloyd = Lloyd(Quotient(solver_of(sm.groups.Identity()), angular=False), points, 2, np.random.default_rng(0))
    lloyd.centroids[:, 0, 0] = 1, 100
    lloyd.assign(np.arange(2))
    assert_array_equal(lloyd.assignments, [0, 0, 0, 1])
    assert_array_equal(lloyd.distances, [1, 0, 1, 0])


def test_a_run_that_is_cut_short_says_so():
    with pytest.warns(sm.ShapeWarning, match="max_iter"):
        result = sm.kmeans(draw([(8, 3)] * 12), sm.Procrustes(), 2, max_iter=1)
    assert (result.converged, result.n_iterations) == (False, 1)


@pytest.mark.parametrize("metric", [sm.Procrustes(), sm.CKA()], ids=repr)
def test_new_networks_are_matched_by_label_and_may_be_wider(metric):
    networks, (wide,) = planted(), draw([(15, 40)], seed=5)
    model = sm.ShapeKMeans(metric, n_clusters=3).fit({f"n{k}": labelled(X) for k, X in enumerate(networks)})
    assert_array_equal(model.predict([labelled(X, k) for k, X in enumerate(networks)]), PLANTED)
    literal = [distances_to(centre, [wide], metric)[0] for centre in model.cluster_centers_]
    assert_allclose(model.transform([labelled(wide, 3)])[0], literal, atol=1e-7)
    with pytest.raises(sm.InputError, match="14 stimuli"):
        model.predict([wide[1:]])


def test_the_estimator_clones_pickles_and_searches():
    networks, model = planted() + planted(seed=2), sm.ShapeKMeans(sm.Linear(0.5), n_clusters=3, n_restarts=1)
    with pytest.raises(NotFittedError):
        model.predict(networks)
    assert_array_equal(clone(model).fit_predict(networks), PLANTED * 2)
    assert_array_equal(pickle.loads(pickle.dumps(model.fit(networks))).predict(networks), PLANTED * 2)
    search = GridSearchCV(model, {"n_clusters": [1, 3], "metric__alpha": [0.5, 1]}, cv=2).fit(networks)
    assert search.best_params_["n_clusters"] == 3
    pipeline = make_pipeline(clone(model), LogisticRegression()).fit(networks[:9], PLANTED)
    assert pipeline.score(networks[9:], PLANTED) == 1
    assert list(model.set_output(transform="pandas").transform(networks)) == [f"shapekmeans{k}" for k in range(3)]
    assert_array_equal(model.predict(networks), PLANTED * 2)
