"""k-means in shape space: the centroids are Fréchet means."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from shapemetrics.analysis.geometry.descent import MAX_ITER, N_RESTARTS, TOLERANCE, FrechetFunction
from shapemetrics.analysis.geometry.mean import check_search
from shapemetrics.analysis.geometry.quotient import Quotient
from shapemetrics.analysis.geometry.shape_space import (
    InShapeSpace,
    ShapeSpace,
    bind_and_match,
    check_has_geometry,
    hand_out,
    locate,
    responses_only,
)
from shapemetrics.core.matching import list_items
from shapemetrics.core.metric import Metric
from shapemetrics.core.result import Result, ResultTable
from shapemetrics.numerics.linalg import norm, pad_columns
from shapemetrics.support.checks import RandomState, check_integer, check_random_state
from shapemetrics.support.errors import counted, option_error
from shapemetrics.support.notes import note, warns_once
from shapemetrics.support.progress import progress_bar
from shapemetrics.support.types import Array

# While starts are still being compared, a centroid takes only this many steps between assignments.
_ROUGH_STEPS = 3
_ROUGH_TOLERANCE = 1e-3
# Distances that differ by less than this share of the features' norm are tied.
_TIED = 1e-9


@dataclass(frozen=True, eq=False, repr=False)
class KMeans(InShapeSpace, Result):
    """What `sm.kmeans` returns. `.to_frame()` has each network's cluster, and its distance to that centroid.

    Attributes
    ----------
    assignments : array
        The cluster of each of `labels`, numbered from 0 in order of first appearance.
    centroids : array
        The clusters' means, stacked. They are features, to be measured with `metric.on_features()`.
    distances : array
        From each network to its own centroid.
    inertia : float
        The sum of their squares.
    n_clusters : int
    converged : bool
    n_iterations : int
        The rounds of averaging and assigning, from the best start.
    metric : metric
        With every option that the collection settled.
    stimuli : tuple of str or None
        The order of the stimuli in the centroids, where they had labels.
    """

    assignments: Array
    centroids: Array
    distances: Array
    labels: tuple[str, ...]
    converged: bool
    n_iterations: int

    @property
    def n_clusters(self) -> int:
        return len(self.centroids)

    @property
    def inertia(self) -> float:
        return float(self.distances @ self.distances)

    def _table(self) -> ResultTable:
        return ResultTable({"cluster": self.assignments, "distance": self.distances}, self.labels)

    def __repr__(self) -> str:
        sizes = np.bincount(self.assignments)
        span = f"{sizes.min()}" if sizes.min() == sizes.max() else f"{sizes.min()} to {sizes.max()}"
        return (
            f"<KMeans: {counted(len(self.labels), 'network')} in {counted(len(sizes), 'cluster')} of {span}, "
            f"{self.metric!r}, inertia {self.inertia:.3g}{'' if self.converged else ', not converged'}>"
        )


@warns_once
def kmeans(
    networks: Any,
    metric: Metric,
    n_clusters: int,
    *,
    n_restarts: int = N_RESTARTS,
    tolerance: float = TOLERANCE,
    max_iter: int = MAX_ITER,
    random_state: RandomState = 0,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> KMeans:
    """Clusters that minimise the sum of squared distances from each network to its cluster's Fréchet mean.

    Lloyd's iteration runs from greedy k-means++ starts (Arthur and Vassilvitskii 2007), and finds a local minimum.
    It needs no matrix of all pairs.

    Parameters
    ----------
    networks : Collection, dict, list or stacked array
    metric : metric
        One that is a feature map, a group and a ground distance.
    n_clusters : int
    n_restarts : int
        The number of starts, of which the best is followed to the end.
    tolerance : float
        For the centroids, as for `frechet_mean`. The iteration ends when they have converged and no network moves.
    max_iter : int
        The most rounds of assignment, and the most steps of each mean.
    random_state : int, Generator or None
        Draws the starts.
    n_jobs, progress
        As for `pairwise`.

    Returns
    -------
    KMeans
        With `.assignments`, `.centroids`, `.distances`, `.inertia`, `.converged` and `.to_frame()`.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> networks = rng.normal(size=(2, 30, 4))[[0, 0, 1, 1, 0]] + 0.1 * rng.normal(size=(5, 30, 4))
    >>> sm.kmeans(networks, sm.Procrustes(), 2).assignments
    array([0, 0, 1, 1, 0])
    """
    n_restarts, tolerance, max_iter = check_search(n_restarts, tolerance, max_iter, progress)
    n_clusters, rng = check_integer("n_clusters", n_clusters), check_random_state(random_state)
    metric, items = bind_and_match(check_has_geometry(metric, "kmeans"), networks)
    if n_clusters > len(items):
        raise option_error("n_clusters", f"is {n_clusters}, but there are only {len(items)} networks. Ask for fewer.")
    shape_space = ShapeSpace.of(metric, items, n_jobs)
    points = shape_space.points(items, progress=progress)

    def rough_run() -> Lloyd:
        lloyd = Lloyd(shape_space.quotient, points, n_clusters, rng)
        lloyd.iterate_roughly(max_iter)
        advance(1)
        return lloyd

    with progress_bar(progress, n_restarts + 1, "Clustering", "starts") as advance:
        best = min((rough_run() for _ in range(n_restarts)), key=lambda lloyd: norm(lloyd.distances))
        converged = best.finish(tolerance, max_iter)
        advance(1)
    if not converged:
        note(f"k-means was still moving after {counted(max_iter, 'iteration')}. Raise max_iter or tolerance.")
    if ((best.table <= best.tie).sum(axis=1) > 1).any():
        note(f"There are fewer than {n_clusters} distinct shapes, so some centroids coincide. Ask for fewer clusters.")

    # Clusters are numbered by their first members, to which their centroids are also aligned.
    firsts = np.sort(np.unique(best.assignments, return_index=True)[1])
    order = best.assignments[firsts]
    means = np.stack(
        [shape_space.quotient.align(points[k], best.centroids[best.assignments[k]][None])[0] for k in firsts]
    )
    centroids = hand_out(np.stack([shape_space.restore(mean) for mean in means]))
    labels = tuple(item.label for item in items)
    assignments = np.argsort(order)[best.assignments]
    return KMeans(shape_space, means, assignments, centroids, best.distances, labels, converged, best.rounds)


@warns_once
def distances_to_centroids(result: KMeans, networks: Any) -> Array:
    """Networks × clusters, for any networks that saw the same stimuli."""
    shape_space, centroids = locate(result)
    group, width = shape_space.group, centroids.shape[2]
    items = shape_space.match(list_items(responses_only(networks, result.metric)))
    points = shape_space.points(items, width=0 if group.fixed_width else width)
    group.require_comparable({"each centroid": width, "each network": points.shape[2]})
    return _to_each(shape_space.quotient, pad_columns(centroids, points.shape[2]), points)


class Lloyd:
    """One run of Lloyd's algorithm on a stack of points, from its own k-means++ start. No cluster is ever empty.

    `table` is points × clusters: the distances to the centroids. A cluster is stale if its members have changed since
    its centroid was last moved.
    """

    def __init__(self, quotient: Quotient, points: Array, n_clusters: int, rng: np.random.Generator) -> None:
        self.quotient, self.points, self.rng, self.rounds = quotient, points, rng, 0
        self.tie = _TIED * norm(points) / math.sqrt(len(points))
        seeds, self.table = self._seeds(n_clusters)
        self.centroids = points[seeds]
        self.assignments = self.table.argmin(axis=1)
        self.assignments[seeds] = np.arange(n_clusters)

    @property
    def distances(self) -> Array:
        return self.table[np.arange(len(self.table)), self.assignments]

    def iterate_roughly(self, max_iter: int) -> None:
        """Iterate with only a few steps towards each mean, until no network moves. One round is left for `finish`."""
        stale = np.arange(len(self.centroids))
        while len(stale) and self.rounds < max_iter - 1:
            for cluster in stale.tolist():
                function = self._frechet_function(cluster)
                found = function.descend(function.at(self.centroids[cluster]), _ROUGH_TOLERANCE, _ROUGH_STEPS)
                self.centroids[cluster] = found.point
            stale = self.assign(stale)

    def finish(self, tolerance: float, max_iter: int) -> bool:
        """Iterate with converged means, and say whether the assignments and the means both converged."""
        stale, settled = np.arange(len(self.centroids)), np.zeros(len(self.centroids), dtype=bool)
        while len(stale) and self.rounds < max_iter:
            for cluster in stale.tolist():
                function = self._frechet_function(cluster)
                found = function.minimize(self.rng, N_RESTARTS, tolerance, max_iter, guess=self.centroids[cluster])
                self.centroids[cluster], settled[cluster] = found.point, found.converged
            stale = self.assign(stale)
        return not len(stale) and bool(settled.all())

    def _frechet_function(self, cluster: int) -> FrechetFunction:
        return FrechetFunction.of(self.quotient, self.points, (self.assignments == cluster).astype(float))

    def assign(self, moved: Array) -> Array:
        """Assign each network to its nearest centroid, after those in `moved` have moved. Returns the stale clusters.

        On a tie a network stays. A cluster left empty takes the network farthest from its centroid, among those
        that are not alone.
        """
        self.rounds += 1
        self.table[:, moved] = _to_each(self.quotient, self.centroids[moved], self.points)
        before, count = self.assignments, len(self.centroids)
        self.assignments = np.where(
            self.table.min(axis=1) < self.distances - self.tie, self.table.argmin(axis=1), before
        )
        for cluster in np.setdiff1d(np.arange(count), self.assignments):
            spare = np.bincount(self.assignments, minlength=count)[self.assignments] > 1
            farthest = np.where(spare, self.distances, -1).argmax()
            self.assignments[farthest], self.centroids[cluster] = cluster, self.points[farthest]
            self.table[:, cluster] = self.quotient.distances(self.points[farthest], self.points)
        changed = before != self.assignments
        return np.union1d(before[changed], self.assignments[changed])

    def _seeds(self, count: int) -> tuple[list[int], Array]:
        """Greedy k-means++: `count` distinct points, and the points × seeds distances.

        Each seed is the one that lowers the inertia most, of a few drawn by squared distance from the seeds so far.
        """
        seeds = [int(self.rng.integers(len(self.points)))]
        columns = [self.quotient.distances(self.points[seeds[0]], self.points)]
        while len(seeds) < count:
            nearest = np.min(columns, axis=0)
            odds = nearest**2 if nearest.max() > self.tie else np.ones(len(nearest))
            odds[seeds] = 0
            draws = np.unique(self.rng.choice(len(odds), 2 + int(math.log(count)), p=odds / odds.sum()))
            table = _to_each(self.quotient, self.points[draws], self.points)
            best = (np.minimum(table, nearest[:, None]) ** 2).sum(axis=0).argmin()
            seeds.append(int(draws[best]))
            columns.append(table[:, best])
        return seeds, np.column_stack(columns)


def _to_each(quotient: Quotient, centroids: Array, points: Array) -> Array:
    """Points × centroids: the distances between two stacks."""
    return np.column_stack([quotient.distances(centroid, points) for centroid in centroids])
