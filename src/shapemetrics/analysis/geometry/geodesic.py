"""The shortest path between two shapes."""

from dataclasses import dataclass
from typing import Any

from shapemetrics.analysis.geometry.shape_space import (
    InShapeSpace,
    ShapeSpace,
    bind_and_match,
    check_has_geometry,
    hand_out,
)
from shapemetrics.core.metric import Metric
from shapemetrics.engine.pairwise import DEFAULT_METRIC
from shapemetrics.support.checks import check_number
from shapemetrics.support.notes import warns_once
from shapemetrics.support.types import Array


@dataclass(frozen=True, eq=False, repr=False)
class Geodesic(InShapeSpace):
    """What `sm.geodesic` returns: a function from t in [0, 1] to features.

    Attributes
    ----------
    length : float
        The distance between the ends.
    metric : metric
        With every option that the pair settled.
    stimuli : tuple of str or None
        The order of the stimuli in the features, where they had labels.
    """

    length: float
    _velocity: Array

    def __call__(self, t: float) -> Array:
        point = self._shape_space.quotient.exp(self._point, check_number("t", t, 0, 1) * self._velocity)
        return hand_out(self._shape_space.restore(point))

    def __repr__(self) -> str:
        return f"<Geodesic: {self.metric!r}, length {self.length:.3g}>"


@warns_once
def geodesic(X: Any, Y: Any, metric: Metric = DEFAULT_METRIC) -> Geodesic:
    """A shortest path from X to Y, travelled at constant speed.

    With A = φ(X), and B the features of Y aligned to A, it is (1 − t)A + tB under the Euclidean ground. Under the
    angular one it is (sin((1 − t)θ) A + sin(tθ) B) / sin θ, with A and B at unit norm (Williams et al. 2021).
    Where several paths are shortest, this is one of them.

    Parameters
    ----------
    X, Y : array
        Responses to the same stimuli. Labelled rows are matched by label.
    metric : metric
        One that is a feature map, a group and a ground distance.

    Returns
    -------
    Geodesic
        Call it with t from 0 to 1 for features in X's coordinates, to be measured with `metric.on_features()`.

    Examples
    --------
    >>> path = sm.geodesic([1, -1, 0], [1, 1, -2], sm.Procrustes())
    >>> round(path.length, 4), round(path.metric.on_features().distance(path(0), path(0.5)), 4)
    (1.5708, 0.7854)
    """
    metric, items = bind_and_match(check_has_geometry(metric, "geodesic"), {"X": X, "Y": Y})
    shape_space = ShapeSpace.of(metric, items, None, narrow=False)
    ends = shape_space.points(items)
    velocities, lengths = shape_space.quotient.log(ends[0], ends[1:])
    return Geodesic(shape_space, ends[0].copy(), float(lengths[0]), velocities[0])
