"""What a feature map is, and how several are chained."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

from shapemetrics.core.representation import Representation, represent
from shapemetrics.core.spec import Spec
from shapemetrics.numerics.linalg import norm, thin_svd
from shapemetrics.numerics.rank import RankCutoff
from shapemetrics.support.errors import InputError
from shapemetrics.support.notes import captured
from shapemetrics.support.types import Array

# Takes new stimuli to their features, and to the squared norm that was dropped because the fit never saw it.
Transform: TypeAlias = Callable[[Array], tuple[Array, float]]
# Takes features back to what they were made from, less whatever was discarded.
Inverse: TypeAlias = Callable[[Array], Array]


@dataclass(frozen=True, eq=False)
class Fit:
    """The features of the fitting stimuli so far, and the way to give new stimuli the same treatment."""

    label: str
    # Stimuli × features.
    values: Array
    # The machine epsilon of the coarsest type that the values have passed through.
    eps: float
    cutoff: RankCutoff
    transform: Transform
    # The columns sum to zero.
    centered: bool = False
    # Full whitening at full rank: every such representation has the same features, up to rotation.
    vacuous: bool = False
    # From features to responses. None after a step that has no inverse.
    inverse: Inverse | None = None
    # Column k is still neuron k, or else padding.
    by_neuron: bool = False

    @classmethod
    def start(cls, representation: Representation, matrix: Array | None = None) -> "Fit":
        """The fit before any step. Give `matrix` for responses that have more than two axes."""
        values, eps = representation.matrix() if matrix is None else matrix, representation.eps
        label, cutoff = representation.label, RankCutoff.of(values, eps, representation.stands_for)
        return cls(label, values, eps, cutoff, lambda new: (new, 0.0), inverse=lambda same: same, by_neuron=True)

    def svd(self) -> tuple[Array, Array, Array]:
        """U, σ and V of the values, without the directions that are only rounding. There may be none left."""
        left, singular, right = thin_svd(self.values, centered=self.centered)
        # Centring leaves at most m − 1 directions, whatever rounding says.
        rank = min(int(self.cutoff.above(singular).sum()), len(left) - self.centered)
        return left[:, :rank], singular[:rank], right[:, :rank]

    def then(
        self, values: Array, step: Transform, undo: Inverse | None = None, keeps_neurons: bool = False, **changes: Any
    ) -> "Fit":
        """The fit after one more step, which gave `values` on the fitting stimuli, and whose inverse is `undo`."""

        def transform(new: Array) -> tuple[Array, float]:
            features, earlier = self.transform(new)
            features, dropped = step(features)
            return features, dropped + (earlier * gain(self.values, values) ** 2 if earlier else 0.0)

        back, by_neuron = self.inverse, self.by_neuron and keeps_neurons
        inverse = (lambda features: back(undo(features))) if back and undo else None
        return replace(self, values=values, transform=transform, inverse=inverse, by_neuron=by_neuron, **changes)


def gain(before: Array, after: Array) -> float:
    """The average amplification of a step. Dropped variance is carried along at this rate."""
    size = norm(before)
    return norm(after) / size if size else 1.0


class FeatureMap(Spec, ABC):
    """A map from one representation to its features, φ, which may learn from the stimuli that it is fitted on.

    Subclass it and write `fit`. A map with nothing to learn can be a plain function instead.

    Examples
    --------
    >>> class ZScore(sm.features.FeatureMap):
    ...     def fit(self, X):
    ...         mean, spread = X.mean(axis=0), X.std(axis=0)
    ...         return lambda new: (new - mean) / spread
    >>> X = np.random.default_rng(0).normal(size=(20, 3))
    >>> round(sm.ShapeMetric(features=ZScore()).distance(X, X * [1, 10, 100]), 9)
    0.0
    """

    @abstractmethod
    def fit(self, X: Array) -> Callable[[Array], Array]:
        """The function from stimuli × neurons to stimuli × features, for these stimuli and for new ones."""

    def _fit(self, data: Fit, any_basis: bool) -> Fit:
        """Continue a fit. With `any_basis`, the features may come in any orthonormal coordinates."""
        return _apply(self.fit(data.values.copy()), data)

    def _width(self, stimuli: int, neurons: int) -> int | None:
        """The most features that there can be, where that follows from the shape."""
        return None


class BuiltInMap(FeatureMap):
    """A feature map of this package, which knows what its step does to rounding noise."""

    _instead = "sm.features.FeatureMap"

    def fit(self, X: Array) -> Callable[[Array], Array]:
        fitted = self._fit(Fit.start(represent(X, "X")), any_basis=False)
        return lambda new: fitted.transform(represent(new, "X").matrix())[0]

    @abstractmethod
    def _fit(self, data: Fit, any_basis: bool) -> Fit: ...

    def _width(self, stimuli: int, neurons: int) -> int:
        return neurons


Step: TypeAlias = FeatureMap | Callable[[Array], Array]


def check_steps(features: object) -> Step | tuple[Step, ...]:
    """A feature map or a function, or a tuple of them."""
    steps = tuple(features) if isinstance(features, list | tuple) else (features,)
    for step in steps:
        if isinstance(step, type) or not (isinstance(step, FeatureMap) or callable(step)):
            raise InputError(
                "features must be a feature map such as sm.features.Center(), a function of one array, or a list "
                f"of these, but it holds {step!r:.60}."
            )
    return steps[0] if len(steps) == 1 else steps


def fit_steps(steps: Sequence[Step], data: Fit, *, any_basis: bool = False) -> Fit:
    """Fit each step on what the one before gave. `any_basis` frees the coordinates of the last step only."""
    for position, step in enumerate(steps, start=1):
        if isinstance(step, FeatureMap):
            data = step._fit(data, any_basis and position == len(steps))  # noqa: SLF001 (hooks of a public class)
        else:
            data = _apply(step, data)
    return data


def output_width(steps: Sequence[Step], stimuli: int, neurons: int) -> int | None:
    """The most features that a chain of steps can give, or None where that does not follow from the shape."""
    width: int | None = neurons
    for step in steps:
        if not (width and isinstance(step, FeatureMap)):
            return None
        width = step._width(stimuli, width)  # noqa: SLF001 (hooks of a public class)
    return width


def _apply(function: Callable[[Array], Array], data: Fit) -> Fit:
    """Continue a fit with a user's function, of which nothing is known, so its output is checked."""

    def checked(values: Array) -> Representation:
        # A copy, since the function may write to its argument.
        returned = function(values.copy())
        # Warnings about responses, such as that they look like dissimilarities, do not apply to features.
        with captured():
            features = represent(returned, f"the features of {data.label}")
        if len(features.matrix()) != len(values):
            raise InputError(
                f"The feature map turned {data.label!r}, of shape {values.shape}, into shape {features.shape}. "
                "It must keep one row per stimulus."
            )
        return features

    features = checked(data.values)
    eps = max(data.eps, features.eps)
    fit = data.then(features.values, lambda new: (checked(new).values, 0.0))
    return replace(fit, eps=eps, cutoff=RankCutoff.of(features.values, eps), centered=False, vacuous=False)
