"""k-means in shape space: the centroids are Fréchet means."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from shapemetrics.analysis.geometry.descent import MAX_ITER, TOLERANCE, Cloud
from shapemetrics.analysis.geometry.frame import Frame, check_has_geometry, hand_out, responses_only, survey_shapes
from shapemetrics.analysis.geometry.mean import N_RESTARTS, check_search
from shapemetrics.analysis.geometry.quotient import Quotient
from shapemetrics.core.matching import list_items
from shapemetrics.core.metric import Metric
from shapemetrics.metrics.methods.space import GeometricMetric
from shapemetrics.numerics.linalg import norm, pad_columns
from shapemetrics.support.checks import RandomState, check_integer, check_random_state
from shapemetrics.support.errors import InputError, counted
from shapemetrics.support.notes import note, warns_once
from shapemetrics.support.progress import progress_bar
from shapemetrics.support.types import Array

if TYPE_CHECKING:
    import pandas as pd

# While starts are still being compared, a centroid takes only this many steps between assignments.
_ROUGH_STEPS = 3
_ROUGH_TOLERANCE = 1e-3
# Distances that differ by less than this share of the features' norm are tied.
_TIED = 1e-9


@dataclass(frozen=True, eq=False, repr=False)
class KMeans:
    """What `sm.kmeans` returns.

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
    _frame: Frame
    _points: Array

    @property
    def n_clusters(self) -> int:
        return len(self.centroids)

    @property
    def inertia(self) -> float:
        return float(self.distances @ self.distances)

    @property
    def metric(self) -> GeometricMetric:
        return self._frame.metric

    @property
    def stimuli(self) -> tuple[str, ...] | None:
        return self._frame.reference.stimuli

    def to_frame(self) -> "pd.DataFrame":
        """Each network's cluster, and its distance to that centroid."""
        import pandas as pd

        table = {"cluster": self.assignments, "distance": self.distances}
        return pd.DataFrame(table, index=pd.Index(self.labels, name="label"))

    def __repr__(self) -> str:
        sizes = np.bincount(self.assignments)
        span = f"{sizes.min()}" if sizes.min() == sizes.max() else f"{sizes.min()} to {sizes.max()}"
        return (
            f"<KMeans: {counted(len(self.labels), 'network')} in {counted(len(sizes), 'cluster')} of {span}, "
            f"{self.metric!r}, inertia {self.inertia:.3g}{'' if self.converged else ', not converged'}>"
        )

    @warns_once
    def _distances_from(self, networks: Any) -> Array:
        """Networks × clusters, for any networks that saw the same stimuli."""
        frame, width = self._frame, self._points.shape[2]
        items = frame.match(list_items(responses_only(networks, self.metric)))
        points = frame.points(items, width=0 if frame.group.fixed_width else width)
        frame.group.require_comparable({"each centroid": width, "each network": points.shape[2]})
        return _table(frame.quotient, pad_columns(self._points, points.shape[2]), points)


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
    space, items = survey_shapes(check_has_geometry(metric, "kmeans"), networks)
    if n_clusters > len(items):
        raise InputError(f"n_clusters is {n_clusters}, but there are only {len(items)} networks. Ask for fewer.")
    frame = Frame.of(space, items, n_jobs)
    points = frame.points(items, progress=progress)

    def rough() -> Lloyd:
        lloyd = Lloyd(frame.quotient, points, n_clusters, rng)
        lloyd.roughen(max_iter)
        advance(1)
        return lloyd

    with progress_bar(progress, n_restarts + 1, "Clustering", "starts") as advance:
        best = min((rough() for _ in range(n_restarts)), key=lambda lloyd: norm(lloyd.distances))
        converged = best.finish(tolerance, max_iter)
        advance(1)
    if not converged:
        note(f"k-means was still moving after {counted(max_iter, 'iteration')}. Raise max_iter or tolerance.")
    if ((best.table <= best.tie).sum(axis=1) > 1).any():
        note(f"There are fewer than {n_clusters} distinct shapes, so some centroids coincide. Ask for fewer clusters.")

    firsts = np.sort(np.unique(best.assignments, return_index=True)[1])
    order = best.assignments[firsts]
    means = np.stack([frame.quotient.align(points[k], best.centroids[best.assignments[k]][None])[0] for k in firsts])
    centroids = hand_out(np.stack([frame.restore(mean) for mean in means]))
    labels = tuple(item.label for item in items)
    assignments = np.argsort(order)[best.assignments]
    return KMeans(assignments, centroids, best.distances, labels, converged, best.rounds, frame, means)


class Lloyd:
    """One run, from a start of its own. No cluster is ever empty."""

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

    def roughen(self, max_iter: int) -> None:
        """Iterate with rough centroids, until no network moves. One round is left for `finish`."""
        stale = np.arange(len(self.centroids))
        while len(stale) and self.rounds < max_iter - 1:
            for cluster in stale.tolist():
                cloud = self._cloud(cluster)
                found = cloud.descend(cloud.at(self.centroids[cluster]), _ROUGH_TOLERANCE, _ROUGH_STEPS)
                self.centroids[cluster] = found.point
            stale = self._assign(stale)

    def finish(self, tolerance: float, max_iter: int) -> bool:
        """Iterate with true means, and say whether that came to rest."""
        stale, settled = np.arange(len(self.centroids)), np.zeros(len(self.centroids), dtype=bool)
        while len(stale) and self.rounds < max_iter:
            for cluster in stale.tolist():
                cloud = self._cloud(cluster)
                found = cloud.mean(self.rng, N_RESTARTS, tolerance, max_iter, guess=self.centroids[cluster])
                self.centroids[cluster], settled[cluster] = found.point, found.converged
            stale = self._assign(stale)
        return not len(stale) and bool(settled.all())

    def _cloud(self, cluster: int) -> Cloud:
        return Cloud.of(self.quotient, self.points, (self.assignments == cluster).astype(float))

    def _assign(self, moved: Array) -> Array:
        """Assign the networks again now that these centroids have moved, and return the clusters that changed."""
        self.rounds += 1
        self.table[:, moved] = _table(self.quotient, self.centroids[moved], self.points)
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
        """Distinct networks to start from, and the distances to them. Each is the best of a few draws."""
        seeds = [int(self.rng.integers(len(self.points)))]
        columns = [self.quotient.distances(self.points[seeds[0]], self.points)]
        while len(seeds) < count:
            nearest = np.min(columns, axis=0)
            odds = nearest**2 if nearest.max() > self.tie else np.ones(len(nearest))
            odds[seeds] = 0
            draws = np.unique(self.rng.choice(len(odds), 2 + int(math.log(count)), p=odds / odds.sum()))
            table = _table(self.quotient, self.points[draws], self.points)
            best = (np.minimum(table, nearest[:, None]) ** 2).sum(axis=0).argmin()
            seeds.append(int(draws[best]))
            columns.append(table[:, best])
        return seeds, np.column_stack(columns)


def _table(quotient: Quotient, centroids: Array, points: Array) -> Array:
    return np.column_stack([quotient.distances(centroid, points) for centroid in centroids])
