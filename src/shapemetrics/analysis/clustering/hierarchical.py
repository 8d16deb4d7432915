"""Hierarchical clustering of networks."""

from dataclasses import dataclass
from typing import Any, Literal, TypeAlias, get_args

import numpy as np

from shapemetrics.analysis.matrix import as_metric, power_of_two
from shapemetrics.core.distances import Distances, distinct_pairs
from shapemetrics.core.result import Result, ResultTable
from shapemetrics.support.checks import check_choice, check_integer
from shapemetrics.support.errors import counted
from shapemetrics.support.notes import note, warns_once
from shapemetrics.support.types import Array

Linkage: TypeAlias = Literal["average", "complete", "single", "ward"]

_MOST_CLUSTERS = 50


@dataclass(frozen=True, eq=False, repr=False)
class Clustering(Result):
    """What `sm.cluster` returns.

    `.to_frame()` has each network's 'cluster', indexed by label.

    Attributes
    ----------
    labels : tuple of str
        The networks.
    assignments : array
        Each network's cluster, numbered from 0 in order of first appearance.
    linkage : array
        The whole tree, as `scipy.cluster.hierarchy` takes it.
    silhouette : float
        The mean silhouette (Rousseeuw 1987): near 1 for well separated clusters, near 0 for arbitrary ones.
    """

    labels: tuple[str, ...]
    assignments: Array
    linkage: Array
    silhouette: float

    @property
    def n_clusters(self) -> int:
        return int(self.assignments.max()) + 1

    def _table(self) -> ResultTable:
        return ResultTable({"cluster": self.assignments}, self.labels)

    def __repr__(self) -> str:
        clusters = counted(self.n_clusters, "cluster")
        return f"<Clustering of {len(self.labels):,} into {clusters}, silhouette {self.silhouette:.2f}>"


@warns_once
def cluster(D: Any, *, n_clusters: int | None = None, linkage: Linkage = "average") -> Clustering:
    """Join the closest networks and clusters, step by step, into a tree, and cut it.

    Parameters
    ----------
    D : Distances, data frame or array
        K × K distances of any kind.
    n_clusters : int, optional
        By default the number, from 2 to 50, with the highest mean silhouette.
    linkage : {'average', 'complete', 'single', 'ward'}
        The distance between two clusters: the mean, largest or smallest over their pairs, or Ward's growth in
        variance, which reads the distances as Euclidean.

    Returns
    -------
    Clustering
        With `.assignments`, `.labels`, `.n_clusters`, `.silhouette`, the SciPy `.linkage` and `.to_frame()`.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> networks = rng.normal(size=(2, 40, 3))[[0, 1, 0, 1, 1]] + 0.1 * rng.normal(size=(5, 40, 3))
    >>> sm.cluster(sm.pairwise(networks)).assignments
    array([0, 1, 0, 1, 1])
    """
    linkage = check_choice("linkage", linkage, get_args(Linkage))
    distances = as_metric(D, "So the tree and its silhouette are only a rough guide.")
    values, count = distances.values, len(distances)
    if n_clusters is not None:
        n_clusters = check_integer("n_clusters", n_clusters, 1, count)
    tree = linkage_matrix(distances, linkage)
    # A cut into k clusters undoes the last k − 1 merges, and gaps[-k] is the rise in height from the last merge that it
    # keeps to the first that it undoes. Where that is 0, a tie decides the clusters.
    gaps = np.diff(tree[:, 2], prepend=-np.inf, append=np.inf)
    untied = [k for k in range(1, count + 1) if gaps[-k] > 1e-12 * values.max()]
    if n_clusters is None:
        tried = [k for k in untied if 2 <= k <= min(count - 1, _MOST_CLUSTERS)] or [1]
    else:
        tried = [n_clusters]
        if n_clusters not in untied:
            note(f"Distances tie where the tree is cut into {n_clusters} clusters, so another cut is as good.")
    cuts = [_cut(tree, k) for k in tried]
    scores = [_silhouette(values, cut) for cut in cuts]
    best = int(np.argmax(scores))
    return Clustering(distances.labels, cuts[best], tree, scores[best])


def linkage_matrix(distances: Distances, linkage: Linkage) -> Array:
    """SciPy's (K − 1) × 4 table of merges, for K ≥ 2. Ward's method squares the distances, so they are scaled first."""
    from scipy.cluster import hierarchy

    unit = power_of_two(distances.values)
    tree = hierarchy.linkage(distinct_pairs(distances) / unit, linkage)
    tree[:, 2] *= unit
    return tree


def _cut(tree: Array, n_clusters: int) -> Array:
    """Each network's cluster after the first K − n_clusters merges, numbered in order of first appearance.

    Where heights tie, SciPy's `fcluster` gives fewer clusters, and its `cut_tree` takes the merges in another order.
    """
    count = len(tree) + 1
    root = np.arange(2 * count - 1)
    for merge in reversed(range(count - n_clusters)):
        root[tree[merge, :2].astype(int)] = root[count + merge]
    _, first, codes = np.unique(root[:count], return_index=True, return_inverse=True)
    return first.argsort().argsort()[codes]


def _silhouette(distances: Array, assignments: Array) -> float:
    """The mean silhouette. It is undefined for one cluster, or for one network in each, and those score 0."""
    if assignments.max() + 1 in (1, len(assignments)):
        return 0.0
    from sklearn.metrics import silhouette_score

    return float(silhouette_score(distances, assignments, metric="precomputed"))
