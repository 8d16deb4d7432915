import numpy as np
import pytest
from scipy.cluster import hierarchy
from scipy.spatial.distance import pdist

import shapemetrics as sm
from shapemetrics.report.matrix import as_drawable, lay_out, tree_of
from tests.report.cases import cloud, noise


@pytest.mark.parametrize("method", ["average", "single", "ward"])
def test_the_tree_is_scipys(method):
    merges = hierarchy.linkage(pdist(noise(1)[0]), method)
    expected, tree = hierarchy.dendrogram(merges, no_plot=True), lay_out(merges)
    assert tree.order.tolist() == expected["leaves"]
    links = np.stack([(np.array(expected["icoord"]) - 5) / 10, expected["dcoord"]], axis=-1)
    np.testing.assert_allclose(tree.links, links[links[:, 1, 1].argsort()])


def test_turned_branches_still_span_their_clusters():
    D = cloud(15)
    merges = sm.cluster(D).linkage
    tree = lay_out(merges, D.to_numpy())
    clusters = {frozenset(node.pre_order()) for node in hierarchy.to_tree(merges, rd=True)[1][15:]}
    assert {frozenset(tree.order[first : last + 1].tolist()) for first, last in tree.spans} == clusters


@pytest.mark.parametrize("scale", [1e-200, 1, 1e200])
def test_the_tree_is_that_of_cluster_at_any_scale(scale):
    heights = tree_of(as_drawable(cloud(9) * scale), "ward").links[:, 1, 1]
    np.testing.assert_allclose(heights, scale * sm.cluster(cloud(9), linkage="ward").linkage[:, 2], rtol=1e-12)
