"""Metrics that are a feature map, a group and a ground distance, and so have means and geodesics."""

from abc import abstractmethod

from shapemetrics.core.metric import Metric
from shapemetrics.core.representation import Representation
from shapemetrics.metrics.groups.base import Group
from shapemetrics.metrics.methods.ground import Ground
from shapemetrics.support.types import Array, Shape


class ShapeSpace(Metric):
    """d(X, Y) = min over T in the group of ground(φ(X), φ(Y)T)."""

    ground: Ground

    @abstractmethod
    def on_features(self) -> "ShapeSpace":
        """The metric with the same group and ground and no feature map.

        Means, geodesics and centroids are features already, so this is the metric that measures them.

        Examples
        --------
        >>> sm.Linear(0.5).on_features()
        Procrustes(center=False)
        """

    @abstractmethod
    def _featurize(self, representation: Representation) -> Array:
        """φ(X) as a matrix, at its own norm, and padded if the metric has a width. Never write to it."""

    @abstractmethod
    def _group(self, shape: Shape) -> Group:
        """The group that acts on the feature matrices of representations of this shape."""

    def _restore(self, features: Array, shape: Shape) -> Array:
        """A feature matrix in the layout that `on_features()` takes."""
        return features
