"""Networks as points of a Euclidean space, and how much that distorts their distances."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from shapemetrics.analysis.embedding.placement import match_references, place
from shapemetrics.analysis.embedding.scaling import SCALING_METHODS, ScalingMethod, fit_coordinates
from shapemetrics.analysis.matrix import NEGLIGIBLE, as_distances, as_metric
from shapemetrics.core.distances import Distances, distinct_pairs
from shapemetrics.core.result import Result, ResultTable
from shapemetrics.support.checks import RandomState, check_choice, check_integer, check_random_state
from shapemetrics.support.errors import InputError, counted
from shapemetrics.support.memory import require_memory
from shapemetrics.support.notes import note, warns_once
from shapemetrics.support.threads import blas_threads
from shapemetrics.support.types import Array


@dataclass(frozen=True, repr=False)
class Distortion:
    """Over pairs at a distance above 0, the larger of embedded / true and true / embedded. A perfect fit has 1."""

    median: float
    p95: float
    worst: float

    def __repr__(self) -> str:
        return f"<Distortion: {self}>"

    def __str__(self) -> str:
        return f"median {self.median:.3f}, 95th percentile {self.p95:.3f}, worst {self.worst:.3f}"


@dataclass(frozen=True, eq=False, repr=False)
class Embedding(Result):
    """What `sm.embed` returns.

    `.to_frame()` has the coordinates, indexed by label, in the columns 'dimension_1', 'dimension_2' and so on.

    Attributes
    ----------
    coordinates : array
        Networks × dimensions: centred, with the axes in order of variance.
    distortion : Distortion
        With `.median`, `.p95` and `.worst`.
    converged : bool
    method : str
    """

    coordinates: Array
    distortion: Distortion
    converged: bool
    method: ScalingMethod
    _distances: Distances

    @property
    def labels(self) -> tuple[str, ...]:
        return self._distances.labels

    @warns_once
    def transform(self, cross: Any) -> Array:
        """Place new networks, each by the criterion of the embedding, without moving the embedded ones.

        Parameters
        ----------
        cross : Distances, data frame or array
            New × embedded networks, as from `sm.cross(new, networks, D.metric)`. Labelled columns are matched by
            label. Another metric or other references are refused.

        Returns
        -------
        array
            New networks × dimensions.
        """
        values = match_references(cross, self._distances)
        with blas_threads(1):
            return place(values, self._distances.values, self.coordinates, self.method)

    def _table(self) -> ResultTable:
        columns = [f"dimension_{k + 1}" for k in range(self.coordinates.shape[1])]
        return ResultTable(self.coordinates, self.labels, columns=columns)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self.coordinates, dtype=dtype, copy=copy)

    def __repr__(self) -> str:
        count, dimensions = self.coordinates.shape
        state = "" if self.converged else ", not converged"
        return f"<Embedding of {count:,} in {counted(dimensions, 'dimension')}{state}; distortion: {self.distortion}>"


@dataclass(frozen=True, eq=False, repr=False)
class DistortionCurve(Result):
    """What `sm.distortion_curve` returns: arrays with one entry per dimension tried.

    `.to_frame()` has 'median', 'p95', 'worst' and 'converged', indexed by the number of dimensions.
    """

    dimensions: Array
    median: Array
    p95: Array
    worst: Array
    converged: Array

    def _table(self) -> ResultTable:
        return ResultTable(vars(self), index="dimensions")

    def __repr__(self) -> str:
        ends = sorted({int(self.dimensions.argmin()), int(self.dimensions.argmax())}, key=lambda k: self.dimensions[k])
        values = ", ".join(f"{self.p95[k]:.3f} in {counted(int(self.dimensions[k]), 'dimension')}" for k in ends)
        return f"<DistortionCurve: 95th percentile {values}>"


def embedded_distances(embedding: Embedding) -> Distances:
    """The distances that were embedded, with their metadata. The figures colour points by them."""
    return embedding._distances  # noqa: SLF001 (a public attribute would add to what users are promised)


@warns_once
def embed(
    D: Any,
    n_components: int,
    *,
    method: ScalingMethod = "log-ratio",
    max_iter: int = 2000,
    random_state: RandomState = 0,
) -> Embedding:
    """Give each network coordinates whose Euclidean distances e approach the true distances d.

    Parameters
    ----------
    D : Distances, data frame or array
        K × K distances of any kind. They need not be Euclidean, and duplicates share one point.
    n_components : int
        The number of dimensions. Those beyond K − 1 are zero.
    method : {'log-ratio', 'smacof', 'classical'}
        The first minimises Σ log²(e / d), so small distances count as much as large ones. SMACOF (de Leeuw 1977)
        minimises Σ (e − d)². Classical scaling (Torgerson 1952) takes the leading eigenvectors of −½ J D² J, and is
        where the other two start.
    max_iter : int
        The most steps. A fit has converged when 10 steps lower the loss by less than 0.1%.
    random_state : int or Generator
        Nudges the start.

    Returns
    -------
    Embedding
        With `.coordinates`, `.labels`, `.distortion`, `.converged`, `.transform(cross)` and `.to_frame()`.

    Examples
    --------
    >>> u, metric = np.array([1, -1, 0]), sm.Procrustes(ground="euclidean")
    >>> networks = {"a": u, "b": 2 * u, "c": 4 * u}
    >>> embedding = sm.embed(sm.pairwise(networks, metric), 1)
    >>> embedding.coordinates.ravel().round(3)
    array([-1.886, -0.471,  2.357])
    >>> embedding.transform(sm.cross([3 * u], networks, metric)).round(3)
    array([[0.943]])
    """
    from scipy.spatial.distance import pdist

    n_components, max_iter = check_integer("n_components", n_components), check_integer("max_iter", max_iter)
    method, rng = check_choice("method", method, SCALING_METHODS), check_random_state(random_state)
    distances = as_metric(D, "No coordinates can keep them all, so read the map as a rough guide.")
    require_memory(8 * len(distances) * n_components, "The table of coordinates", "Use a smaller n_components.")
    # The products are too thin to gain from threads.
    with blas_threads(1):
        coordinates, converged = fit_coordinates(distances.values, n_components, method, max_iter, rng)
    if not converged:
        note(f"The embedding was still improving after {counted(max_iter, 'step')}. Raise max_iter.")
    true = distinct_pairs(distances)
    if (true[true <= NEGLIGIBLE * true.max()] > 1e-5).any():
        note(
            "The distances span more than 7 orders of magnitude, so the closest networks count as duplicates. "
            "Check their units, or leave the outliers out."
        )
    unit = true.max() or 1.0
    return Embedding(coordinates, distortion(pdist(coordinates / unit), true / unit), converged, method, distances)


@warns_once
def distortion_curve(
    D: Any,
    dimensions: Iterable[int],
    *,
    method: ScalingMethod = "log-ratio",
    max_iter: int = 2000,
    random_state: RandomState = 0,
) -> DistortionCurve:
    """The distortion of `sm.embed` at each of several numbers of dimensions, to choose one by.

    Parameters
    ----------
    D, method, max_iter, random_state
        As for `embed`.
    dimensions : sequence of int

    Returns
    -------
    DistortionCurve
        With the arrays `.dimensions`, `.median`, `.p95`, `.worst` and `.converged`, and `.to_frame()`.

    Examples
    --------
    >>> D = sm.pairwise(np.random.default_rng(0).normal(size=(6, 30, 3)))
    >>> curve = sm.distortion_curve(D, [2, 5])
    >>> bool(curve.worst[0] > 1.2), curve.worst[1].round(3).item()
    (True, 1.0)
    """
    wanted = [check_integer("Each of dimensions", k) for k in dimensions] if np.iterable(dimensions) else []
    if not wanted:
        raise InputError(f"dimensions must list the numbers to try, such as [2, 5, 10], but it is {dimensions!r}.")
    distances = as_distances(D)
    fits = [embed(distances, k, method=method, max_iter=max_iter, random_state=random_state) for k in wanted]
    median, p95, worst = np.array([(f.distortion.median, f.distortion.p95, f.distortion.worst) for f in fits]).T
    return DistortionCurve(np.array(wanted), median, p95, worst, np.array([fit.converged for fit in fits]))


def distortion(embedded: Array, true: Array) -> Distortion:
    """Compare two vectors with a distance for each pair. Distinct networks on one point have infinite distortion."""
    apart = true > NEGLIGIBLE * true.max()
    if not apart.any():
        return Distortion(1.0, 1.0, 1.0)
    # Interpolating between infinities gives NaN, so ratios stay finite until the percentiles have been taken.
    ratios = np.maximum(embedded[apart] / true[apart], 1e-300)
    summary = np.percentile(np.maximum(ratios, 1 / ratios), [50, 95, 100])
    return Distortion(*np.where(summary > 1e14, np.inf, summary).tolist())
