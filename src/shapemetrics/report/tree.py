"""The geometry of a dendrogram."""

from dataclasses import dataclass
from typing import get_args

import numpy as np

from shapemetrics.analysis.clustering.hierarchical import Linkage
from shapemetrics.core.distances import Distances, distinct_pairs
from shapemetrics.support.checks import check_choice
from shapemetrics.support.types import Array

# Turning the branches to put near leaves side by side takes time with the cube of their number, or worse.
_MOST_TO_TURN = 300


@dataclass(frozen=True)
class Tree:
    # The leaves, from first to last.
    order: Array
    # Merges × 4 corners × (place among the leaves, height).
    links: Array
    # Per merge, the places of its first and last leaf.
    spans: Array


def grow(distances: Distances, linkage: Linkage = "average") -> Tree:
    """The tree of `sm.cluster`, without the search for a cut."""
    from scipy.cluster import hierarchy

    method = check_choice("linkage", linkage, get_args(Linkage))
    merges = hierarchy.linkage(distinct_pairs(distances), method) if len(distances) > 1 else np.zeros((0, 4))
    return lay_out(merges, distances.values)


def lay_out(linkage: Array, values: Array | None = None) -> Tree:
    """Place a SciPy linkage, with near leaves adjacent if the distances are given.

    SciPy's own `dendrogram` recurses, and so fails on a chain of a thousand merges.
    """
    from scipy.cluster.hierarchy import leaves_list, optimal_leaf_ordering
    from scipy.spatial.distance import squareform

    size = len(linkage) + 1
    if values is not None and 2 < size <= _MOST_TO_TURN and values.any():
        # It works in single precision, so the scale must be ordinary.
        linkage = optimal_leaf_ordering(linkage, squareform(values / values.max(), checks=False))
    order = leaves_list(linkage) if size > 1 else np.zeros(1, dtype=np.intp)
    places, spans = np.zeros(2 * size - 1), np.zeros((2 * size - 1, 2), dtype=np.intp)
    places[order] = np.arange(size)
    spans[order] = np.arange(size)[:, None]
    heights = np.concatenate([np.zeros(size), linkage[:, 2]])
    first, second = linkage[:, :2].astype(np.intp).T
    for merge, (a, b) in enumerate(zip(first, second, strict=True), start=size):
        places[merge] = (places[a] + places[b]) / 2
        spans[merge] = spans[a, 0], spans[b, 1]
    top = heights[size:]
    corners = [(places[first], heights[first]), (places[first], top), (places[second], top)]
    return Tree(order, np.array([*corners, (places[second], heights[second])]).transpose(2, 0, 1), spans[size:])
