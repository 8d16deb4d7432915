import numpy as np
import pytest
from scipy.spatial.distance import cdist, pdist, squareform

import shapemetrics as sm

POINTS = np.random.default_rng(0).normal(size=(25, 3))
M = squareform(pdist(POINTS))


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
    queries = cdist(POINTS[:2], POINTS)
    table = sm.neighbors(queries, 25)
    assert table["neighbor"].astype(int).tolist() == queries.argsort().ravel().tolist()
    assert table["distance"].tolist() == np.sort(queries).ravel().tolist()
    with pytest.raises(sm.InputError, match="from 1 to 24"):
        sm.neighbors(M, 25)
