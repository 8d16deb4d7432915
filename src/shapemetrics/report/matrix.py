"""A matrix of distances made ready to draw: checked, and ordered by its dendrogram."""

from dataclasses import dataclass, replace
from typing import Any, get_args

import numpy as np

from shapemetrics.analysis.clustering.hierarchical import Clustering, Linkage, linkage_matrix
from shapemetrics.analysis.embedding.coordinates import Embedding
from shapemetrics.analysis.matrix import as_distances, as_rectangle
from shapemetrics.core.distances import Distances, Record, provenance
from shapemetrics.core.metric import traits_of
from shapemetrics.support.checks import check_choice
from shapemetrics.support.errors import InputError
from shapemetrics.support.types import Array

# In radians. Angles that are all this small are rounding noise, which would look like structure if it filled a figure.
_ZERO_ANGLE = 1e-12
# Optimal leaf ordering takes time with the cube of the number of leaves, or worse.
_MOST_TO_REORDER = 300


def as_drawable(D: Any) -> Distances:
    """Checked distances within one collection. Unlike an analysis, a display takes a collection of one."""
    if isinstance(D, Embedding | Clustering):
        source, figure = ("embed", "embedding") if isinstance(D, Embedding) else ("cluster", "dendrogram")
        raise InputError(
            f"This takes distances, but was given a result of sm.{source}. Pass the distances that it came from, or "
            f"draw it with sm.plot.{figure}."
        )
    if (
        isinstance(D, Distances)
        and (columns := provenance(D).columns) is not None
        and _identities(provenance(D).rows) != _identities(columns)
    ):
        raise InputError(
            f"These are the {D.shape[0]:,} × {D.shape[1]:,} distances from one collection to another, as sm.cross "
            "gives, but a tree and a map need all pairs within one. Pass sm.pairwise of all the representations, "
            "or look at D.to_frame()."
        )
    if getattr(D, "shape", None) == (1, 1):
        return replace(as_rectangle(D), _columns=None)
    distances = as_distances(D)
    if traits_of(distances.metric).ground == "angular" and distances.values.max() <= _ZERO_ANGLE:
        return replace(distances, values=np.zeros(distances.shape))
    return distances


def _identities(records: tuple[Record, ...]) -> set[tuple[str, str | None]]:
    """Labels with content hashes. Any two unlabelled lists share the labels '0', '1'…, so those do not suffice."""
    return {(record.label, record.hash) for record in records}


@dataclass(frozen=True)
class Tree:
    """The geometry of a dendrogram of K leaves. A leaf's place is its position in `order`."""

    # The rows of the matrix, from the first leaf to the last.
    order: Array
    # (K − 1) × 4 × 2: for each merge, the (place, height) of the corners of its ⊓-shaped link.
    links: Array
    # (K − 1) × 2: for each merge, the places of its first and last leaf.
    spans: Array


def tree_of(distances: Distances, linkage: Linkage = "average") -> Tree:
    """The dendrogram of `sm.cluster`'s tree, without the search for a cut."""
    linkage = check_choice("linkage", linkage, get_args(Linkage))
    return lay_out(linkage_matrix(distances, linkage) if len(distances) > 1 else np.zeros((0, 4)), distances.values)


def lay_out(linkage: Array, values: Array | None = None) -> Tree:
    """The dendrogram of a SciPy linkage matrix. Given the K × K distances, it puts near leaves side by side.

    SciPy's own `dendrogram` recurses, and so fails on a chain of a thousand merges.
    """
    from scipy.cluster.hierarchy import leaves_list, optimal_leaf_ordering
    from scipy.spatial.distance import squareform

    size = len(linkage) + 1
    if values is not None and 2 < size <= _MOST_TO_REORDER and values.any():
        # SciPy does this in single precision, where very large or small distances would overflow or vanish.
        linkage = optimal_leaf_ordering(linkage, squareform(values / values.max(), checks=False))
    order = leaves_list(linkage) if size > 1 else np.zeros(1, dtype=np.intp)
    # Nodes are numbered as in SciPy: the leaves, then the merges.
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
