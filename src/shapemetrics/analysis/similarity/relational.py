"""Scores of how alike the relations between stimuli are: their inner products, distances or nearest neighbours."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from shapemetrics.analysis.similarity.linear import varying
from shapemetrics.analysis.similarity.table import Steps, computed_by, score_pair
from shapemetrics.core.matching import Item
from shapemetrics.core.representation import Representation
from shapemetrics.metrics.cka import CKA
from shapemetrics.metrics.features.kernel import KernelChoice, double_center, require_square, squared_distances
from shapemetrics.metrics.rsa import RSA
from shapemetrics.numerics.linalg import EPS, norm
from shapemetrics.support.checks import check_integer
from shapemetrics.support.errors import InputError, option_error
from shapemetrics.support.notes import note
from shapemetrics.support.types import Array

# The cosines that are held at a time.
_ENTRIES = 4_000_000


@computed_by(lambda items, kernel, debiased: CKA(kernel, debiased=debiased))
def cka(X: Any, Y: Any, *, kernel: KernelChoice = "linear", debiased: bool = False) -> float:
    """Centred kernel alignment (Kornblith et al. 2019): the cosine of `sm.CKA`'s angle. Not a metric.

    Examples
    --------
    >>> round(sm.similarity.cka([1, -1, 0], [3, -3, 0]), 6)
    1.0
    """
    return math.cos(CKA(kernel, debiased=debiased).distance(X, Y))


@computed_by(lambda items, dissimilarity: RSA(dissimilarity=dissimilarity))
def spearman_rsa(X: Any, Y: Any, *, dissimilarity: Any = "euclidean") -> float:
    """Spearman's correlation between dissimilarity matrices: the cosine of `sm.RSA`'s angle. Not a metric.

    Examples
    --------
    >>> round(sm.similarity.spearman_rsa([0, 1, 3], [0, 1, 9]), 6)
    1.0
    """
    return math.cos(RSA(dissimilarity=dissimilarity).distance(X, Y))


def _centred_distances(one: Representation) -> Array:
    """The doubly centred matrix of distances, flat and at unit norm."""
    X = varying(one).values
    require_square(len(X), "matrix of distances", copies=3)
    X = X / norm(X)
    matrix = double_center(np.sqrt(squared_distances(X, X))).ravel()
    return matrix / norm(matrix)


def _distance_correlation(items: Sequence[Item]) -> Steps:
    return Steps(_centred_distances, lambda a, b: math.sqrt(np.clip(a @ b, 0, 1)), lambda stimuli, _: 8 * stimuli**2)


@computed_by(_distance_correlation)
def distance_correlation(X: Any, Y: Any) -> float:
    """Distance correlation (Székely, Rizzo and Bakirov 2007), which sees any dependence. Not a metric.

    It is the root of the cosine between the two doubly centred matrices of Euclidean distances. With many neurons and
    few stimuli it is near 1 even between unrelated sides, so compare it with its value on shuffled rows.

    Examples
    --------
    >>> x = np.linspace(-1, 1, 101)
    >>> round(sm.similarity.distance_correlation(x, x**2), 2), round(sm.similarity.cka(x, x**2), 2)
    (0.49, 0.0)
    """
    return score_pair(_distance_correlation, X, Y)


class _Graph(NamedTuple):
    """Each stimulus's nearest neighbours. The edge from i to j is the number i·stimuli + j, and they ascend."""

    label: str
    stimuli: int
    edges: Array
    cosines: Array


def _graph(one: Representation, k: int) -> _Graph:
    if one.holds.endswith("dissimilarities"):
        raise InputError(f"{one.label!r} holds dissimilarities, which give no cosines. Pass responses, or sm.Gram.")
    X = one.matrix()
    count, sizes = len(X), np.sqrt(np.einsum("ij,ij->i", X, X))
    if not sizes.any():
        raise InputError(f"{one.label!r} is all zeros, so its stimuli have no neighbours. Leave it out.")
    X, step = X / np.where(sizes > 0, sizes, 1)[:, None], max(_ENTRIES // count, 1)
    edges, kept, tied = [], [], 0
    for start in range(0, count, step):
        cosines = X[start : start + step] @ X.T
        np.fill_diagonal(cosines[:, start:], -np.inf)
        # Cosines within rounding of the k-th largest are tied with it, and of those the earliest rows are taken.
        least, slack = np.partition(cosines, count - k, axis=1)[:, count - k, None], 64 * EPS
        near = cosines >= least - slack
        for row in np.flatnonzero(near.sum(axis=1) > k):
            level = np.flatnonzero(near[row] & (cosines[row] <= least[row] + slack))
            near[row, level[k - near[row].sum() :]] = False
            tied += 1
        edges.append(start * count + np.flatnonzero(near))
        kept.append(cosines[near])
    if tied > count / 10:
        note(
            f"Over a tenth of the stimuli have several equally near candidates for neighbour {k}, and the earliest "
            "rows were taken. That can raise the score. Remove repeated stimuli, or shuffle the rows of all alike.",
            one.label,
        )
    return _Graph(one.label, count, np.concatenate(edges), np.concatenate(kept))


def _check_k(k: int, least: int, items: Sequence[Item]) -> int:
    if (k := check_integer("k", k, least)) >= (count := items[0].shape[0]):
        raise option_error("k", f"is {k:,}, but each of the {count:,} stimuli has only {count - 1:,} others. Lower it.")
    return k


def _shared_neighbours(items: Sequence[Item], k: int) -> Steps:
    def compare(first: _Graph, second: _Graph) -> float:
        return len(np.intersect1d(first.edges, second.edges, assume_unique=True)) / len(first.edges)

    k = _check_k(k, 1, items)
    return Steps(partial(_graph, k=k), compare, lambda stimuli, _: 16 * k * stimuli)


@computed_by(_shared_neighbours)
def mutual_knn(X: Any, Y: Any, k: int = 10) -> float:
    """The share of a stimulus's k nearest neighbours that both sides agree on (Huh et al. 2024). Not a metric.

    Nearness is the cosine between rows, which are not centred. By chance, the score is k / (stimuli − 1).

    Examples
    --------
    >>> X, Y = np.random.default_rng(0).normal(size=(2, 101, 5))
    >>> sm.similarity.mutual_knn(X, 3 * X[:, ::-1]), round(sm.similarity.mutual_knn(X, Y), 1)
    (1.0, 0.1)
    """
    return score_pair(_shared_neighbours, X, Y, k=k)


def _hsic(first: _Graph, second: _Graph) -> float:
    """m(m − 3) times the unbiased HSIC (Song et al. 2012) of the matrices K and L of cosines along the shared edges."""
    m = first.stimuli
    edges, ours, theirs = np.intersect1d(first.edges, second.edges, assume_unique=True, return_indices=True)
    (rows, columns), K, L = np.divmod(edges, m), first.cosines[ours], second.cosines[theirs]
    # tr(KL) has a term for each edge whose reverse is there too.
    _, forward, reverse = np.intersect1d(edges, columns * m + rows, assume_unique=True, return_indices=True)
    paths = np.bincount(columns, K, m) @ np.bincount(rows, L, m)
    return float(K[forward] @ L[reverse] + K.sum() * L.sum() / ((m - 1) * (m - 2)) - 2 * paths / (m - 2))


def _aligned_neighbours(items: Sequence[Item], k: int) -> Steps:
    def prepare(one: Representation) -> tuple[_Graph, float]:
        graph = _graph(one, k)
        if (own := _hsic(graph, graph)) <= 1e-12 * graph.cosines @ graph.cosines:
            raise InputError(f"CKNNA is undefined for {one.label!r}: hardly any of its neighbours are mutual. Raise k.")
        return graph, math.sqrt(own)

    def compare(first: tuple[_Graph, float], second: tuple[_Graph, float]) -> float:
        return _hsic(first[0], second[0]) / (first[1] * second[1])

    k = _check_k(k, 2, items)
    if items[0].shape[0] < 4:
        raise InputError(f"CKNNA needs 4 stimuli, but there are {items[0].shape[0]}. Use more.")
    return Steps(prepare, compare, lambda stimuli, _: 16 * k * stimuli, both_ways=False)


@computed_by(_aligned_neighbours)
def cknna(X: Any, Y: Any, k: int = 10) -> float:
    """Centred kernel nearest-neighbour alignment (Huh et al. 2024), as its authors' code computes it. Not a metric.

    It is debiased CKA of the rows' cosines, of which only those count that are among a stimulus's k largest on both
    sides. With k = stimuli − 1 it is debiased CKA of the normalised rows. It is not quite symmetric.

    Examples
    --------
    >>> X, Y = np.random.default_rng(0).normal(size=(2, 200, 5))
    >>> round(sm.similarity.cknna(X, 3 * X[:, ::-1]), 6), sm.similarity.cknna(X, Y) < 0.1
    (1.0, True)
    """
    return score_pair(_aligned_neighbours, X, Y, k=k)
