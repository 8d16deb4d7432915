"""Shapes as vectors: the tangent space at one of them, and principal geodesic analysis within it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from shapemetrics.analysis.geometry.mean import FrechetMean, find_mean
from shapemetrics.analysis.geometry.shape_space import (
    InShapeSpace,
    ShapeSpace,
    bind_and_match,
    check_has_geometry,
    check_not_features,
    declared_width,
    hand_out,
    locate,
)
from shapemetrics.core.collection import entries
from shapemetrics.core.convert import check_finite, to_numpy
from shapemetrics.core.labels import positions
from shapemetrics.core.matching import list_items
from shapemetrics.core.metric import Metric
from shapemetrics.core.result import Result, ResultTable
from shapemetrics.engine.pairwise import DEFAULT_METRIC
from shapemetrics.metrics.methods.space import GeometricMetric, space_of
from shapemetrics.numerics.linalg import norm, pad_columns
from shapemetrics.support.checks import RandomState, check_flag, check_integer, check_random_state
from shapemetrics.support.errors import InputError, counted
from shapemetrics.support.memory import require_memory
from shapemetrics.support.notes import warns_once
from shapemetrics.support.types import Array

_Label = str | int | np.integer
_AT_FEATURES = "Pass the result of sm.frechet_mean, not its .mean; for a centroid, take the mean of its cluster."


@dataclass(frozen=True, eq=False, repr=False)
class PrincipalGeodesics(Result):
    """What `principal_geodesics` returns. `.to_frame()` has the scores, by label.

    Attributes
    ----------
    components : array
        Components × coordinates: orthonormal tangent vectors, or zeros once no variance is left.
    scores : array
        Networks (`labels`) × components, in units of distance.
    explained_variance, explained_variance_ratio : array
        Each component's mean squared score, and its share of the mean squared distance to the base.
    """

    components: Array
    scores: Array
    explained_variance: Array
    explained_variance_ratio: Array
    labels: tuple[str, ...]

    def _table(self) -> ResultTable:
        return ResultTable(
            self.scores, self.labels, columns=[f"component_{k + 1}" for k in range(len(self.components))]
        )

    def __repr__(self) -> str:
        return (
            f"<PrincipalGeodesics: {counted(len(self.components), 'component')} of "
            f"{counted(len(self.labels), 'network')}, {self.explained_variance_ratio.sum():.0%} of the variance>"
        )


@dataclass(frozen=True, eq=False, repr=False)
class TangentSpace(InShapeSpace, Result):
    """What `sm.tangent_space` returns. `.to_frame()` has the coordinates, by label.

    Attributes
    ----------
    coordinates : array
        Networks (`labels`) × `base.size`: the log map of each. A row's norm is that network's distance to the base.
    base : array
        The features at which the space touches. A vector reshapes to their shape.
    converged : bool
        False if the base is a mean that had not converged.
    metric : metric
        With every option that the collection settled.
    stimuli : tuple of str or None
        The order of the stimuli in the features, where they had labels.
    """

    coordinates: Array
    base: Array
    labels: tuple[str, ...]
    converged: bool

    @warns_once
    def log(self, X: Any, *, features: bool = False) -> Array:
        """The vector that points from the base to X, and is as long as their distance. Of several, it is one.

        Parameters
        ----------
        X : array
            Responses to the same stimuli. Labelled rows are matched by label.
        features : bool
            X is features already: a mean, a centroid, a point of a geodesic, or a result of `exp`.

        Examples
        --------
        >>> space = sm.tangent_space([[1, -1, 0]], sm.Procrustes(ground="euclidean"))
        >>> space.log([3, -3, 0]).round(6) + 0
        array([ 2., -2.,  0.])
        """
        shape_space = self._shape_space
        if check_flag("features", features):
            point = shape_space.point_of_features(X, "X", self._point)
        else:
            check_not_features(X, self.metric, "X", "Pass features=True.")
            point = shape_space.point(shape_space.match(list_items({"X": X}))[0].read())
        point = shape_space.fit_width(point, self._point.shape[1], "X")
        return shape_space.restore(shape_space.quotient.log(self._point, point[None])[0][0]).ravel()

    def exp(self, v: Any) -> Array:
        """The features at the end of the geodesic that leaves the base with velocity v. It undoes `log`.

        Parameters
        ----------
        v : array
            Like a row of `coordinates`, or of the shape of `base`. Under the angular ground, its part along the base
            would only change the scale, and is ignored.

        Examples
        --------
        >>> space = sm.tangent_space([[1, -1, 0]], sm.Procrustes(ground="euclidean"))
        >>> space.exp([2, -2, 0]).ravel().round(6) + 0
        array([ 3., -3.,  0.])
        """
        vector, base = to_numpy(v, "v")[0], self._shape_space.restore(self._point)
        if vector.shape not in ((base.size,), base.shape):
            raise InputError(
                f"v has shape {vector.shape}, but a tangent vector here has shape {(base.size,)} or {base.shape}. "
                "Pass one row of .coordinates, or a result of .log."
            )
        check_finite(vector, "v")
        return hand_out(self._shape_space.quotient.exp(base, vector.reshape(base.shape)))

    def principal_geodesics(self, n_components: int) -> PrincipalGeodesics:
        """The geodesics through the base along which the networks vary most (Fletcher et al. 2004).

        They are the principal axes of `coordinates` about the base, which at the mean is their centre. The shape at
        a distance s along component k is `exp(s * components[k])`.

        Returns
        -------
        PrincipalGeodesics
            With `.components`, `.scores`, `.explained_variance_ratio` and `.to_frame()`.

        Examples
        --------
        >>> u = np.array([1, -1, 0])
        >>> sm.tangent_space([u, 2 * u, 6 * u], sm.Procrustes(ground="euclidean")).principal_geodesics(1)
        <PrincipalGeodesics: 1 component of 3 networks, 100% of the variance>
        """
        count = check_integer("n_components", n_components, 1, min(self.coordinates.shape))
        size = norm(self._point) + norm(self.coordinates) / len(self.labels) ** 0.5
        return _principal_axes(self.coordinates, count, self.labels, 1e-12 * size)

    def _table(self) -> ResultTable:
        return ResultTable(self.coordinates, self.labels)

    def __repr__(self) -> str:
        return (
            f"<TangentSpace: {counted(len(self.labels), 'network')} × {counted(self.base.size, 'coordinate')}, "
            f"{self.metric!r}{'' if self.converged else ', not converged'}>"
        )


@warns_once
def tangent_space(
    networks: Any,
    metric: Metric = DEFAULT_METRIC,
    *,
    at: Any = None,
    random_state: RandomState = 0,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> TangentSpace:
    """Each network as a vector from one base shape, for methods that need coordinates.

    With M the base and B a network's features aligned to it, the vector is B − M under the Euclidean ground, and
    θ (B − M cos θ) / sin θ under the angular one. Distances to the base are exact; others are upper bounds.

    Parameters
    ----------
    networks : Collection, dict, list or stacked array
    metric : metric
        One that is a feature map, a group and a ground distance.
    at : array, label or result of `frechet_mean`, optional
        The base: responses to the same stimuli, the label of a network, or a mean. By default, the networks' mean.
    random_state : int, Generator or None
        As for `frechet_mean`.
    n_jobs, progress
        As for `pairwise`.

    Returns
    -------
    TangentSpace
        With `.coordinates`, `.base`, `.log(X)`, `.exp(v)`, `.principal_geodesics(n_components)` and `.to_frame()`.

    Examples
    --------
    >>> networks = np.random.default_rng(0).normal(size=(6, 20, 3))
    >>> space = sm.tangent_space(networks, sm.Procrustes())
    >>> space.coordinates.shape
    (6, 60)
    >>> round(sm.Procrustes().distance(space.exp(space.coordinates[0]), networks[0]), 9)
    0.0
    """
    if progress is not None:
        check_flag("progress", progress)
    rng = check_random_state(random_state)
    metric, members = check_has_geometry(metric, "tangent_space"), entries(networks)
    labels = tuple(members)
    if isinstance(at, FrechetMean):
        metric = _metric_of(at, metric)
    elif labels and not (at is None or isinstance(at, _Label)):
        # Responses for the base are prepared as one more network, under a label that no other has.
        check_not_features(at, metric, "at", _AT_FEATURES)
        members["at" if "at" not in members else max(labels, key=len) + " (at)"] = at
    metric, items = bind_and_match(metric, members)
    shape_space, width = ShapeSpace.of(metric, items, n_jobs), 0
    if isinstance(at, FrechetMean):
        earlier, mean = locate(at)
        shape_space, width = replace(shape_space, reference=earlier.reference), mean.shape[1]
        items = shape_space.match(items)
    if shape_space.narrow:
        # Kernel features are as wide as their rank, so leave room for whatever `log` may be given.
        width = max(width, min(declared_width(metric, items), items[0].shape[0]))
    points = shape_space.points(items, width=width, progress=progress)

    converged = True
    if at is None:
        base, converged, _ = find_mean(shape_space.quotient, points, np.ones(len(points)), rng, progress)
    elif isinstance(at, FrechetMean):
        shape_space.group.require_comparable({"the mean": mean.shape[1], "each network": points.shape[2]})
        base, converged = pad_columns(mean, points.shape[2]), at.converged
    else:
        base = points[positions([at], labels)[0] if isinstance(at, _Label) else -1].copy()
    coordinates = _coordinates(shape_space, base, points[: len(labels)])
    return TangentSpace(shape_space, base, coordinates, hand_out(shape_space.restore(base)), labels, converged)


def _metric_of(mean: FrechetMean, metric: GeometricMetric) -> GeometricMetric:
    """The mean's metric, if that is the given one with at most its width filled in."""
    space = space_of(mean.metric)
    if metric not in (mean.metric, space.with_width(None) if space.width else mean.metric):
        raise InputError(f"at is a mean under {mean.metric!r}, but the metric is {metric!r}. Use one metric for both.")
    return mean.metric


def _coordinates(shape_space: ShapeSpace, base: Array, points: Array) -> Array:
    """Networks × coordinates: the flattened log maps. To save memory they overwrite `points`, if of the same size."""
    size = shape_space.restore(base).size
    if size == base.size:
        coordinates = points.reshape(len(points), size)
    else:
        require_memory(8 * len(points) * size, "The table of coordinates", "Use fewer networks, or reflections=True.")
        coordinates = np.empty((len(points), size))

    def task(batches: Iterator[slice]) -> None:
        for batch in batches:
            coordinates[batch] = [
                shape_space.restore(vector).ravel() for vector in shape_space.quotient.log(base, points[batch])[0]
            ]

    shape_space.quotient.in_batches(task, len(points), base.size)
    return coordinates


def _principal_axes(coordinates: Array, count: int, labels: tuple[str, ...], noise: float) -> PrincipalGeodesics:
    """Uncentred PCA of networks × coordinates. A component whose root mean square score is below `noise` is zeroed."""
    # The smaller Gram matrix finds the leading subspace, and an SVD within it restores the digits that squaring lost.
    if len(coordinates) < coordinates.shape[1]:
        leading = np.linalg.eigh(coordinates @ coordinates.T).eigenvectors[:, -count:]
        basis = np.linalg.qr((leading.T @ coordinates).T).Q
    else:
        basis = np.linalg.eigh(coordinates.T @ coordinates).eigenvectors[:, -count:]
    left, singular, right = np.linalg.svd(coordinates @ basis, full_matrices=False)
    # Each sign is chosen to make the largest score positive.
    signs = np.sign(left[np.abs(left).argmax(axis=0), np.arange(count)]) * (singular > noise * len(left) ** 0.5)
    scores = left * singular * signs
    variances = np.mean(scores**2, axis=0)
    total = norm(coordinates) ** 2 / len(coordinates)
    return PrincipalGeodesics(signs[:, None] * right @ basis.T, scores, variances, variances / (total or 1.0), labels)
