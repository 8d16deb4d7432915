"""The average of a collection of shapes."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from shapemetrics.analysis.covariates import per_network
from shapemetrics.analysis.geometry.descent import MAX_ITER, N_RESTARTS, TOLERANCE, FrechetFunction
from shapemetrics.analysis.geometry.quotient import Quotient
from shapemetrics.analysis.geometry.shape_space import (
    InShapeSpace,
    ShapeSpace,
    bind_and_match,
    check_has_geometry,
    hand_out,
)
from shapemetrics.core.metric import Metric
from shapemetrics.core.result import Result, ResultTable
from shapemetrics.engine.pairwise import DEFAULT_METRIC
from shapemetrics.support.checks import RandomState, check_flag, check_integer, check_number, check_random_state
from shapemetrics.support.errors import InputError, counted
from shapemetrics.support.notes import note, warns_once
from shapemetrics.support.progress import progress_bar
from shapemetrics.support.types import Array


@dataclass(frozen=True, eq=False, repr=False)
class FrechetMean(InShapeSpace, Result):
    """What `sm.frechet_mean` returns. `.to_frame()` has each network's distance to the mean, and its weight.

    Attributes
    ----------
    mean : array
        Features, to be measured with `metric.on_features()`. They are aligned to the first network, and have unit
        norm under the angular ground.
    distances, weights : array
        For each of `labels`, its distance to the mean and its share of the weight.
    variance : float
        The weighted mean of the squared distances.
    converged : bool
    n_iterations : int
    metric : metric
        With every option that the collection settled.
    stimuli : tuple of str or None
        The order of the stimuli in `mean`, where they had labels.
    """

    mean: Array
    distances: Array
    weights: Array
    labels: tuple[str, ...]
    converged: bool
    n_iterations: int

    @property
    def variance(self) -> float:
        return float(self.weights @ self.distances**2)

    def _table(self) -> ResultTable:
        return ResultTable({"distance": self.distances, "weight": self.weights}, self.labels)

    def __repr__(self) -> str:
        return (
            f"<FrechetMean of {counted(len(self.labels), 'network')}: {self.metric!r}, "
            f"rms distance {self.variance**0.5:.3g}{'' if self.converged else ', not converged'}>"
        )


@warns_once
def frechet_mean(
    networks: Any,
    metric: Metric = DEFAULT_METRIC,
    *,
    weights: Any = None,
    n_restarts: int = N_RESTARTS,
    tolerance: float = TOLERANCE,
    max_iter: int = MAX_ITER,
    random_state: RandomState = 0,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> FrechetMean:
    """The shape M that minimises Σ wₖ d(M, Xₖ)², under the metric's own ground (Fréchet 1948).

    M has as many columns as the widest features. The search is local: no small change improves a converged mean,
    but another start may, above all under permutations and shifts.

    Parameters
    ----------
    networks : Collection, dict, list or stacked array
    metric : metric
        One that is a feature map, a group and a ground distance.
    weights : sequence, mapping or Series, optional
        One per network, none negative. Only their ratios matter.
    n_restarts : int
        The number of starts, of which the best is followed to the end.
    tolerance : float
        Stop once the mean would move by less than this share of the features' typical norm.
    max_iter : int
    random_state : int, Generator or None
        Draws the starts.
    n_jobs, progress
        As for `pairwise`.

    Returns
    -------
    FrechetMean
        With `.mean`, `.distances`, `.variance`, `.converged` and `.to_frame()`.

    Examples
    --------
    >>> u = np.array([1, -1, 0])
    >>> result = sm.frechet_mean([u, -3 * u], sm.Procrustes(ground="euclidean"))
    >>> np.allclose(result.mean.ravel(), 2 * u), result.distances.round(4)
    (True, array([1.4142, 1.4142]))
    """
    search = check_search(n_restarts, tolerance, max_iter, progress)
    rng = check_random_state(random_state)
    metric, items = bind_and_match(check_has_geometry(metric, "frechet_mean"), networks)
    labels = tuple(item.label for item in items)
    shares = _shares(weights, labels)
    shape_space = ShapeSpace.of(metric, items, n_jobs)
    points = shape_space.points(items, progress=progress)
    point, converged, n_iterations = find_mean(shape_space.quotient, points, shares, rng, progress, *search)
    mean, distances = hand_out(shape_space.restore(point)), shape_space.quotient.distances(point, points)
    return FrechetMean(shape_space, point, mean, distances, shares, labels, converged, n_iterations)


def check_search(n_restarts: int, tolerance: float, max_iter: int, progress: bool | None) -> tuple[int, float, int]:
    if progress is not None:
        check_flag("progress", progress)
    return (
        check_integer("n_restarts", n_restarts),
        check_number("tolerance", tolerance, 0, 1, exclusive=True),
        check_integer("max_iter", max_iter),
    )


def find_mean(
    quotient: Quotient,
    points: Array,
    weights: Array,
    rng: np.random.Generator,
    progress: bool | None,
    n_restarts: int = N_RESTARTS,
    tolerance: float = TOLERANCE,
    max_iter: int = MAX_ITER,
) -> tuple[Array, bool, int]:
    """The mean of a stack of points, aligned to the first; whether it converged; and the iterations that it took."""
    with progress_bar(progress, max_iter, "Averaging (at most)", "iterations") as advance:
        found = FrechetFunction.of(quotient, points, weights).minimize(rng, n_restarts, tolerance, max_iter, advance)
    if not found.converged:
        note(
            f"The mean was still moving after {counted(max_iter, 'iteration')}. Call sm.frechet_mean with a larger "
            "max_iter or tolerance."
        )
    return quotient.align(points[0], found.point[None])[0], found.converged, found.n_iterations


def _shares(weights: Any, labels: tuple[str, ...]) -> Array:
    """The user's weights in the order of the labels, scaled to sum to 1."""
    if weights is None:
        return np.full(len(labels), 1 / len(labels))
    values = np.array(
        [
            check_number(f"The weight of {label!r}", int(value) if isinstance(value, bool) else value, 0)
            for label, value in zip(labels, per_network("weights", weights, labels), strict=True)
        ]
    )
    if not values.any():
        raise InputError("All weights are 0, so there is nothing to average. Give at least one network a weight.")
    values /= values.max()
    return values / values.sum()
