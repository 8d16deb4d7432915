"""The maps fitted to one pair of representations."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

from shapemetrics.core.matching import matched_items, read_pair
from shapemetrics.core.matrices import no_neurons
from shapemetrics.core.preprocess import Change, apply_changes, undo_changes
from shapemetrics.core.representation import Representation
from shapemetrics.support.errors import InputError
from shapemetrics.support.notes import warns_once
from shapemetrics.support.types import Array


class Residual(NamedTuple):
    """The squared residual behind a distance, in parts. Under an angular ground it is the chord's, 2 sin(θ/2)."""

    # The size of the features. The parts are in units of its square, so that they cannot overflow.
    size: float
    stimuli: Array
    # Where neurons are matched with neurons: the parts of X's, then those of the `unpaired`.
    neurons: Array | None = None
    # The positions of Y's neurons that are matched with X's padding.
    unpaired: tuple[int, ...] = ()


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
    # For each side that was a ready-made matrix, its hash.
    _matrices: tuple[str | None, ...] = (None, None)

    def __init__(self, metric: Any, first: Representation, second: Representation) -> None:
        self.metric = metric
        self._shapes = (first.values.shape, second.values.shape)
        self._neurons = (first.neurons, second.neurons)
        self._matrices = tuple(one.content_hash() if one.points else None for one in (first, second))

    @warns_once
    def transform(self, X: Any, Y: Any) -> tuple[Array, Array]:
        """The features of X, and those of Y mapped onto them, for the fitting stimuli or new ones.

        Neither is rescaled, so their difference is not the residual that an angular distance measures. To see which
        stimuli make up a distance, use `sm.contributions`.
        """
        return self._transform(*self._read(X, Y))

    @warns_once
    def to_x(self, Y: Any) -> Any:
        """Y's responses, to the fitting stimuli or new ones, mapped into X's neurons and X's units.

        Y's features go through the fitted map, and under an angular ground take the size that X's had in the fit.
        Then X's whitening, PCA and centring are undone. So if Y is X but for what the metric ignores, this gives X,
        less any components that the metric discards. Along directions in which X did not vary, it gives X's mean.
        Under soft matching, each of X's neurons gets the weighted mean of those that it is coupled to.

        It is no regression: nothing shrinks where the two agree poorly. Metrics that fit no map are refused, and so
        are features with no inverse: a nonlinear kernel's, or your own.

        Returns
        -------
        array
            Y's rows, in their order, × X's neurons, in the order of the fit. `Gaussian` and `Energy` give the form
            that Y came in, and other metrics map the means of trials.

        Examples
        --------
        >>> X = np.random.default_rng(0).normal(size=(30, 3))
        >>> Y = 5 * X[:, ::-1] + 2
        >>> np.allclose(sm.Procrustes().align(X[:20], Y[:20]).to_x(Y[20:]), X[20:])
        True
        """
        return self._to_other("Y", Y, 1)

    @warns_once
    def to_y(self, X: Any) -> Any:
        """X's responses mapped into Y's neurons and Y's units: `to_x` in the other direction."""
        return self._to_other("X", X, 0)

    @warns_once
    def distance(self, X: Any, Y: Any) -> float:
        """The distance under the fitted maps. On new stimuli it is a held-out distance, which is not a metric."""
        return self._distance(*self._read(X, Y))

    def _to_other(self, label: str, data: Any, side: int) -> Any:
        if any(self._matrices):
            raise no_neurons("X" if self._matrices[0] else "Y", "a map from one side into the other")
        return self._across(self._as_fitted(matched_items({label: data})[0].read(), side), side)

    def _read(self, X: Any, Y: Any) -> tuple[Representation, Representation]:
        first, second = read_pair(X, Y)
        return self._as_fitted(first, 0), self._as_fitted(second, 1)

    def _as_fitted(self, one: Representation, side: int) -> Representation:
        """Responses of X's neurons (side 0) or Y's (1), checked, and in the order of the fit."""
        fitted = self._shapes[side]
        if (one.points or self._matrices[side]) and one.content_hash() != self._matrices[side]:
            raise InputError(
                f"{one.label!r} is not what the alignment was fitted on, and a matrix of stimuli × stimuli does not "
                "say how its stimuli lie to any others. For held-out distances, pass one matrix of all to "
                "sm.cross_validate."
            )
        if one.values.shape[self._neuron_axes] != fitted[self._neuron_axes]:
            raise InputError(
                f"{one.label!r} has shape {one.values.shape}, but the alignment was fitted on shape {fitted}. "
                "Pass responses of the same neurons, with X and Y in the same order."
            )
        return one.in_order_of(self._neurons[side])

    @abstractmethod
    def _across(self, one: Representation, side: int) -> Any:
        """Responses of this side's neurons, mapped into the other's."""

    @abstractmethod
    def _residual(self, first: Representation, second: Representation) -> Residual:
        """Of the fitting pair, or an error if the distance is no sum over stimuli."""

    @abstractmethod
    def _transform(self, first: Representation, second: Representation) -> tuple[Array, Array]: ...

    @abstractmethod
    def _distance(self, first: Representation, second: Representation) -> float: ...

    def __repr__(self) -> str:
        return f"<Alignment of {self._shapes[1]} onto {self._shapes[0]} under {self.metric!r}>"


def residual_of(alignment: Alignment, first: Representation, second: Representation) -> Residual:
    """The residual of the pair that an alignment was fitted on."""
    return alignment._residual(first, second)  # noqa: SLF001 (the door itself)


class AlignmentWithMaps(Alignment):
    """The alignment of a metric that fits maps, as opposed to one that compares stimuli × stimuli matrices."""

    @abstractmethod
    def _stages(self, first: Representation, second: Representation) -> tuple[Array, Array, Array]: ...

    def stages(self, X: Any, Y: Any) -> tuple[Array, Array, Array]:
        """X's features, and Y's before and after the fitted map: matrices, scaled as the distance scales them."""
        return self._stages(*self._read(X, Y))


class PreprocessedAlignment(AlignmentWithMaps):
    """An alignment that was fitted on preprocessed responses, with the steps that were fitted to each side."""

    def __init__(
        self, metric: Any, pair: Sequence[Representation], changes: Sequence[list[Change]], inner: Alignment
    ) -> None:
        super().__init__(metric, *pair)
        self._changes, self._inner, self._neuron_axes = changes, inner, inner._neuron_axes  # noqa: SLF001 (its own kind)

    def __getattr__(self, name: str) -> Any:
        """The fitted maps."""
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._inner, name)

    def _changed(self, *pair: Representation) -> list[Representation]:
        return list(map(apply_changes, self._changes, pair))

    def _across(self, one: Representation, side: int) -> Any:
        across = self._inner.to_x if side else self._inner.to_y
        return undo_changes(self._changes[1 - side], across(apply_changes(self._changes[side], one)))

    def _residual(self, first: Representation, second: Representation) -> Residual:
        return residual_of(self._inner, *self._changed(first, second))

    def _transform(self, first: Representation, second: Representation) -> tuple[Array, Array]:
        return self._inner.transform(*self._changed(first, second))

    def _distance(self, first: Representation, second: Representation) -> float:
        return self._inner.distance(*self._changed(first, second))

    def _stages(self, first: Representation, second: Representation) -> tuple[Array, Array, Array]:
        assert isinstance(self._inner, AlignmentWithMaps)
        return self._inner.stages(*self._changed(first, second))
