"""The average of a collection of shapes."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from shapemetrics.analysis.covariates import per_network
from shapemetrics.analysis.geometry.descent import MAX_ITER, TOLERANCE, Cloud
from shapemetrics.analysis.geometry.frame import Frame, check_has_geometry, hand_out, survey_shapes
from shapemetrics.core.metric import Metric
from shapemetrics.engine.pairwise import DEFAULT_METRIC
from shapemetrics.metrics.methods.space import GeometricMetric
from shapemetrics.support.checks import RandomState, check_flag, check_integer, check_number, check_random_state
from shapemetrics.support.errors import InputError, counted
from shapemetrics.support.notes import note, warns_once
from shapemetrics.support.progress import progress_bar
from shapemetrics.support.types import Array

if TYPE_CHECKING:
    import pandas as pd

N_RESTARTS = 4


@dataclass(frozen=True, eq=False, repr=False)
class FrechetMean:
    """What `sm.frechet_mean` returns.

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
    _frame: Frame
    _point: Array

    @property
    def variance(self) -> float:
        return float(self.weights @ self.distances**2)

    @property
    def metric(self) -> GeometricMetric:
        return self._frame.metric

    @property
    def stimuli(self) -> tuple[str, ...] | None:
        return self._frame.reference.stimuli

    def to_frame(self) -> "pd.DataFrame":
        """Each network's distance to the mean, and its weight."""
        import pandas as pd

        table = {"distance": self.distances, "weight": self.weights}
        return pd.DataFrame(table, index=pd.Index(self.labels, name="label"))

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
    space, items = survey_shapes(check_has_geometry(metric, "frechet_mean"), networks)
    labels = tuple(item.label for item in items)
    shares = _shares(weights, labels)
    frame = Frame.of(space, items, n_jobs)
    points = frame.points(items, progress=progress)
    point, converged, n_iterations = find_mean(frame, points, shares, rng, search, progress)
    distances = frame.quotient.distances(point, points)
    return FrechetMean(hand_out(frame.restore(point)), distances, shares, labels, converged, n_iterations, frame, point)


def check_search(n_restarts: int, tolerance: float, max_iter: int, progress: bool | None) -> tuple[int, float, int]:
    if progress is not None:
        check_flag("progress", progress)
    return (
        check_integer("n_restarts", n_restarts),
        check_number("tolerance", tolerance, 0, 1, exclusive=True),
        check_integer("max_iter", max_iter),
    )


def find_mean(
    frame: Frame,
    points: Array,
    weights: Array,
    rng: np.random.Generator,
    search: tuple[int, float, int],
    progress: bool | None,
) -> tuple[Array, bool, int]:
    """The mean, aligned to the first point; whether it converged; and the iterations that it took."""
    with progress_bar(progress, search[2], "Averaging (at most)", "iterations") as advance:
        found = Cloud.of(frame.quotient, points, weights).mean(rng, *search, advance)
    if not found.converged:
        note(
            f"The mean was still moving after {counted(search[2], 'iteration')}. Call sm.frechet_mean with a larger "
            "max_iter or tolerance."
        )
    return frame.quotient.align(points[0], found.point[None])[0], found.converged, found.n_iterations


def _shares(weights: Any, labels: tuple[str, ...]) -> Array:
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
