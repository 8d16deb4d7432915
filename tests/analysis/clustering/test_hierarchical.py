import numpy as np
import pytest
from scipy.cluster import hierarchy
from scipy.spatial.distance import pdist, squareform
from sklearn.metrics import adjusted_rand_score

import shapemetrics as sm

POINTS = np.random.default_rng(0).normal(size=(25, 3))
M = squareform(pdist(POINTS))
every_linkage = pytest.mark.parametrize("linkage", ["average", "complete", "single", "ward"])


def literal_silhouette(D, assignments):
    """Rousseeuw's definition, in which a network that is alone in its cluster scores 0."""
    scores = np.zeros(len(D))
    for k, own in enumerate(assignments):
        if (mates := (assignments == own) & (np.arange(len(D)) != k)).any():
            within = D[k, mates].mean()
            between = min(D[k, assignments == other].mean() for other in set(assignments) - {own})
            scores[k] = (between - within) / max(within, between)
    return scores.mean()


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
def test_cuts_agree_with_scipy_and_silhouettes_with_their_definition(linkage, n_clusters):
    found = sm.cluster(M, n_clusters=n_clusters, linkage=linkage)
    np.testing.assert_allclose(found.linkage, hierarchy.linkage(POINTS, linkage))
    # SciPy 1.14's 'maxclust' gives one cluster too few at 24, so cut at the height of the last merge that is made.
    expected = hierarchy.fcluster(found.linkage, found.linkage[-n_clusters, 2], "distance")
    assert (adjusted_rand_score(found.assignments, expected), expected.max()) == (1, n_clusters)
    assert found.silhouette == pytest.approx(literal_silhouette(M, found.assignments), rel=1e-12)


@pytest.mark.filterwarnings("ignore:Distances tie")
@pytest.mark.parametrize(
    ("positions", "n_clusters", "expected"),
    [
        ([0, 1, 5], 1, 0),
        ([0, 1, 5], 3, 0),
        ([0, 1, 5], 2, (4 / 5 + 3 / 4) / 3),
        ([0, 0, 0, 0], 2, 0),
        ([0, 0, 1, 1], 2, 1),
    ],
    ids=["one cluster", "all alone", "one alone", "all identical", "duplicates"],
)
def test_the_silhouette_in_corner_cases(positions, n_clusters, expected):
    D = np.abs(np.subtract.outer(positions, positions))
    assert sm.cluster(D, n_clusters=n_clusters).silhouette == pytest.approx(expected, abs=1e-15)


def test_the_default_cut_has_the_highest_silhouette():
    scores = {k: literal_silhouette(M, sm.cluster(M, n_clusters=k).assignments) for k in range(2, 25)}
    assert sm.cluster(M).n_clusters == max(scores, key=scores.get)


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


@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_wards_tree_does_not_depend_on_the_unit(unit):
    D = sm.pairwise(np.random.default_rng(0).normal(size=(12, 10, 2))).values
    plain, scaled = (sm.cluster(D * k, n_clusters=3, linkage="ward") for k in (1, unit))
    assert scaled.linkage / [1, 1, unit, 1] == pytest.approx(plain.linkage)
