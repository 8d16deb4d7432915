import numpy as np
import pytest
from scipy.cluster import hierarchy
from scipy.spatial.distance import cdist, pdist, squareform
from sklearn.metrics import adjusted_rand_score, silhouette_score

import shapemetrics as sm

POINTS = np.random.default_rng(0).normal(size=(25, 3))
M = squareform(pdist(POINTS))
every_linkage = pytest.mark.parametrize("linkage", ["average", "complete", "single", "ward"])


@every_linkage
@pytest.mark.parametrize("n_clusters", [None, 3])
def test_planted_clusters_are_recovered(linkage, n_clusters):
    rng, planted = np.random.default_rng(0), [0, 1, 1, 2, 0, 2, 2, 1, 0, 0]
    shapes = rng.normal(size=(3, 50, 4))
    networks = [
        (shapes[k] + 0.3 * rng.normal(size=(50, 4))) @ np.linalg.qr(rng.normal(size=(4, 4)))[0] for k in planted
    ]
    found = sm.cluster(sm.pairwise(networks), n_clusters=n_clusters, linkage=linkage)
    assert found.to_frame()["cluster"].tolist() == planted
    assert "into 3 clusters" in repr(found)


@every_linkage
@pytest.mark.parametrize("n_clusters", [2, 7, 24])
def test_cuts_and_silhouettes_agree_with_scipy_and_scikit_learn(linkage, n_clusters):
    found = sm.cluster(M, n_clusters=n_clusters, linkage=linkage)
    np.testing.assert_allclose(found.linkage, hierarchy.linkage(POINTS, linkage))
    assert adjusted_rand_score(found.assignments, hierarchy.fcluster(found.linkage, n_clusters, "maxclust")) == 1
    assert found.silhouette == pytest.approx(silhouette_score(POINTS, found.assignments))


def test_the_ends_of_the_range():
    assert not sm.cluster(M, n_clusters=1).assignments.any()
    assert sm.cluster(M, n_clusters=25).assignments.tolist() == list(range(25))
    assert sm.cluster([[0, 1], [1, 0]]).n_clusters == 1
    with pytest.raises(sm.InputError, match="from 1 to 25"):
        sm.cluster(M, n_clusters=26)


def test_ties_give_the_number_asked_for_with_a_warning_and_are_not_cut_unasked():
    with pytest.warns(sm.ShapeWarning, match="tie"):
        assert sm.cluster(1 - np.eye(5), n_clusters=3).n_clusters == 3
    assert sm.cluster(1 - np.eye(5)).n_clusters == 1


def test_neighbors_within_a_collection_leave_out_the_network_but_not_its_duplicate():
    points = np.vstack([POINTS, POINTS[0]])
    table = sm.neighbors(squareform(pdist(points)), 3)
    for k, point in enumerate(points):
        expected = sorted((np.linalg.norm(point - other), j) for j, other in enumerate(points) if j != k)[:3]
        rows = table[table["label"] == str(k)]
        assert rows["neighbor"].tolist() == [str(j) for _, j in expected]
        assert rows["rank"].tolist() == [1, 2, 3]
        np.testing.assert_allclose(rows["distance"], [distance for distance, _ in expected])


def test_neighbors_of_queries_may_be_any_reference():
    networks = np.random.default_rng(0).normal(size=(3, 20, 2))
    assert sm.neighbors(sm.cross(networks, networks, sm.Procrustes()), 1)["neighbor"].tolist() == ["0", "1", "2"]
    assert len(sm.neighbors(cdist(POINTS[:2], POINTS), 25)) == 50
    with pytest.raises(sm.InputError, match="from 1 to 24"):
        sm.neighbors(M, 25)


@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_wards_tree_does_not_depend_on_the_unit(unit):
    D = sm.pairwise(np.random.default_rng(0).normal(size=(12, 10, 2))).values
    plain, scaled = (sm.cluster(D * k, n_clusters=3, linkage="ward") for k in (1, unit))
    assert scaled.linkage / [1, 1, unit, 1] == pytest.approx(plain.linkage)
