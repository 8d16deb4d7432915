"""The maps fitted to one pair of representations."""

from abc import ABC, abstractmethod
from typing import Any

from shapemetrics.core.matching import read_pair
from shapemetrics.core.representation import Representation
from shapemetrics.support.errors import InputError
from shapemetrics.support.notes import warns_once
from shapemetrics.support.types import Array


class Alignment(ABC):
    """What `metric.align(X, Y)` fits: a feature map for each side, and the map that takes Y's features to X's.

    Which fitted maps it has depends on the metric's group.

    Attributes
    ----------
    metric : metric
        The metric that made it.
    rotation : array
        The orthogonal matrix T that minimises ‖A − BT‖, for features A and B padded to one width.
    matching, signs : array
        Under permutations: column k of A goes with `signs[k]` times column `matching[k]` of B.
    plan : array
        Under soft matching: the transport plan, X's neurons × Y's neurons.
    shift : tuple of int
        Under shifts: the signed roll (rows, columns) that takes Y to X.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(30, 3))
    >>> Y = -X[:, ::-1]
    >>> alignment = sm.Procrustes().align(X[:20], Y[:20])
    >>> round(alignment.distance(X[20:], Y[20:]), 9)
    0.0
    """

    # The axes that new stimuli must share with the fitting ones.
    _neuron_axes = slice(1, None)

    def __init__(self, metric: Any, first: Representation, second: Representation) -> None:
        self.metric = metric
        self._shapes = (first.values.shape, second.values.shape)
        self._neurons = (first.neurons, second.neurons)

    @warns_once
    def transform(self, X: Any, Y: Any) -> tuple[Array, Array]:
        """The features of X, and those of Y mapped onto them, for the fitting stimuli or new ones."""
        return self._transform(*self._read(X, Y))

    @warns_once
    def distance(self, X: Any, Y: Any) -> float:
        """The distance under the fitted maps. On new stimuli it is a held-out distance, which is not a metric."""
        return self._distance(*self._read(X, Y))

    def _read(self, X: Any, Y: Any) -> tuple[Representation, Representation]:
        pair = read_pair(X, Y)
        for one, fitted in zip(pair, self._shapes, strict=True):
            if one.values.shape[self._neuron_axes] != fitted[self._neuron_axes]:
                raise InputError(
                    f"{one.label!r} has shape {one.values.shape}, but the alignment was fitted on shape {fitted}. "
                    "Pass responses of the same neurons, with X and Y in the same order."
                )
        return pair[0].in_order_of(self._neurons[0]), pair[1].in_order_of(self._neurons[1])

    @abstractmethod
    def _transform(self, first: Representation, second: Representation) -> tuple[Array, Array]: ...

    @abstractmethod
    def _distance(self, first: Representation, second: Representation) -> float: ...

    def __repr__(self) -> str:
        return f"<Alignment of {self._shapes[1]} onto {self._shapes[0]} under {self.metric!r}>"


class AlignmentWithMaps(Alignment):
    """The alignment of a metric that fits maps, as opposed to one that compares stimuli × stimuli matrices."""

    @abstractmethod
    def _stages(self, first: Representation, second: Representation) -> tuple[Array, Array, Array]: ...

    def stages(self, X: Any, Y: Any) -> tuple[Array, Array, Array]:
        """X's features, and Y's before and after the fitted map: matrices, scaled as the distance scales them."""
        return self._stages(*self._read(X, Y))
