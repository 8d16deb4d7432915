"""The parts of a metric that is d(X, Y) = min over T in a group of ground(φ(X), φ(Y)T), and φ on held-out stimuli."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from shapemetrics.core.metric import Metric, method_of
from shapemetrics.core.preprocess import Preprocess
from shapemetrics.core.representation import Representation
from shapemetrics.core.spec import UserCode
from shapemetrics.core.traits import Ground
from shapemetrics.metrics.features.base import Fit, Step, fit_steps, output_width
from shapemetrics.metrics.features.linear import Center, missed_variance
from shapemetrics.metrics.groups.base import Solver
from shapemetrics.metrics.methods.ground import require_variance
from shapemetrics.numerics.linalg import norm, pad_columns, scaled_norm
from shapemetrics.support.errors import InputError
from shapemetrics.support.memory import require_memory
from shapemetrics.support.notes import note
from shapemetrics.support.types import Array, Shape

# The share of held-out variance that may be dropped without a warning.
_NOTABLE_SHARE = 0.1


class GeometricMetric(Metric):
    """A metric whose method has a `Space`, and so has means and geodesics."""

    ground: Ground

    @abstractmethod
    def on_features(self) -> "GeometricMetric":
        """The metric with the same group and ground and no feature map.

        Means, geodesics and centroids are features already, so this is the metric that measures them.

        Examples
        --------
        >>> sm.Linear(0.5).on_features()
        Procrustes(center=False)
        """


class Space(ABC):
    """The feature map φ, the group and the ground of one metric."""

    metric: GeometricMetric
    # The width that all features are padded to, if there is one.
    width: int | None = None
    # The entries of the features are about pairs of stimuli, so their rows cannot be matched by label.
    about_pairs = False

    @property
    def ground(self) -> Ground:
        return self.metric.ground

    @property
    def has_group(self) -> bool:
        """Whether its maps form a group, without which aligned shapes cannot be averaged."""
        return True

    @abstractmethod
    def features(self, representation: Representation) -> Array:
        """φ(X) as a matrix, at its own norm, and padded if there is a width. Never write to it."""

    @abstractmethod
    def group(self, shape: Shape) -> Solver:
        """The maps that act on the features of representations of this shape."""

    def restore(self, features: Array, shape: Shape) -> Array:
        """A feature matrix of a representation of this shape, in the layout that `on_features()` takes."""
        return features

    def widths(self, shapes: Mapping[str, Shape]) -> dict[str, int]:
        """The most columns that each one's features can have before padding, for those whose shape settles it."""
        return {}

    def with_width(self, width: int | None) -> GeometricMetric:
        """The metric with another width. Only a metric whose group has a fixed width takes one."""
        return replace(self.metric, width=width)  # type: ignore[call-arg]

    def after(self, stage: Preprocess, metric: GeometricMetric) -> "Space":
        """The space of `metric`, which is this one's with a `preprocess`."""
        return PreprocessedSpace(metric, stage, self)

    def on_features(self) -> "Space":
        """The space with the same group and ground, whose feature map does nothing."""
        return space_of(self.metric.on_features())


class PreprocessedSpace(Space):
    """A space whose feature map begins with a metric's `preprocess`."""

    def __init__(self, metric: GeometricMetric, stage: Preprocess, inner: Space) -> None:
        self.metric, self.stage, self.inner = metric, stage, inner
        self.width, self.about_pairs = inner.width, inner.about_pairs

    @property
    def has_group(self) -> bool:
        return self.inner.has_group

    def features(self, representation: Representation) -> Array:
        return self.inner.features(self.stage(representation))

    def group(self, shape: Shape) -> Solver:
        return self.inner.group(shape)

    def restore(self, features: Array, shape: Shape) -> Array:
        return self.inner.restore(features, shape)

    def widths(self, shapes: Mapping[str, Shape]) -> dict[str, int]:
        return self.inner.widths(shapes)


def space_of(metric: Metric) -> Space:
    """The space of a metric that is known to have one."""
    space: Space | None = method_of(metric).space
    assert space is not None
    return space


@dataclass(frozen=True, eq=False)
class AlignedSpace(Space):
    """A space whose φ is a chain of steps, which are fitted on some stimuli and can then be applied to others."""

    metric: GeometricMetric
    steps: tuple[Step, ...]
    # `UserCode` where the metric was loaded from a file, which only names a user's group.
    solver: Solver | UserCode
    width: int | None = None

    def matrix(self, representation: Representation) -> Array:
        """The responses as the matrix that the steps take."""
        return representation.matrix()

    @property
    def only_centres(self) -> bool:
        """Whether the features are the centred responses, and nothing more."""
        return type(self) is AlignedSpace and len(self.steps) == 1 and type(self.steps[0]) is Center

    def matrix_shape(self, shape: Shape) -> tuple[int, int]:
        """The shape of `matrix`, from that of the responses."""
        return shape[0], shape[-1]

    @property
    def has_group(self) -> bool:
        return self._known_solver().is_group

    def group(self, shape: Shape) -> Solver:
        return self._known_solver()

    def _known_solver(self) -> Solver:
        # Calling `UserCode` raises the error that asks for the metric to be built again.
        return self.solver() if isinstance(self.solver, UserCode) else self.solver

    def fit(self, representation: Representation, *, any_basis: bool = False, warn: bool = True) -> Fit:
        """φ fitted on these stimuli. With `any_basis`, the features may come in any orthonormal coordinates."""
        start = Fit.start(representation, self.matrix(representation))
        fit = fit_steps(self.steps, start, any_basis=any_basis)
        if fit.vacuous and warn:
            note(
                "At alpha=0 this comparison is vacuous: with as many independent features as stimuli, the distance "
                "depends on the ranks alone. Use more stimuli, a larger alpha, n_components, or held-out stimuli.",
                fit.label,
            )
        if (width := self.width) is None:
            return fit
        require_within_width(width, fit.label, fit.values.shape[1])
        require_memory(8 * width * (3 * width + len(fit.values)), f"Matching {width:,} columns", "Use a smaller width.")
        return fit.then(
            pad_columns(fit.values, width),
            lambda new: (pad_columns(new, width), 0.0),
            lambda features: features[:, : fit.values.shape[1]],
            keeps_neurons=True,
        )

    def features(self, representation: Representation) -> Array:
        features = self.fit(representation).values
        require_variance(norm(features), self.ground, representation.label)
        return features

    def unpadded_width(self, shape: Shape) -> int | None:
        return output_width(self.steps, shape[0], self.matrix_shape(shape)[1])

    def widths(self, shapes: Mapping[str, Shape]) -> dict[str, int]:
        known = {shape: self.unpadded_width(shape) for shape in set(shapes.values())}
        return {label: width for label, shape in shapes.items() if (width := known[shape]) is not None}

    def bind(self, shapes: Mapping[str, Shape]) -> GeometricMetric:
        """The metric, padded to the widest of these shapes if its group needs one width and it has none."""
        group = self._known_solver()
        if group.fixed_width and group.pads and self.width is None and (widths := self.widths(shapes)):
            return self.with_width(max(widths.values()))
        return self.metric

    def check(self, shapes: Mapping[str, Shape]) -> None:
        """Refuse widths that the group cannot compare."""
        widths, group = self.widths(shapes), self._known_solver()
        first = next(iter(widths), "")
        for label, width in widths.items():
            if self.width is not None:
                require_within_width(self.width, label, width)
            elif width != widths[first]:
                group.require_comparable({repr(first): widths[first], repr(label): width})


def at_one_scale(ground: Ground, A: Array, B: Array) -> tuple[float, Array, Array]:
    """The size of two sides' features as the ground sees them, and both in units of it. An angle sees unit norms."""
    a, b = scaled_norm(A), scaled_norm(B)
    size = max(a, b) or 1.0
    return (1.0, A / a, B / b) if ground == "angular" else (size, A / size, B / size)


def require_within_width(width: int, label: str, found: int) -> None:
    if found > width:
        raise InputError(
            f"{label!r} has {found} neurons, but the metric's width is {width}. Distances depend on the width, so it "
            f"never grows: compute all of them again with width={found} or more."
        )


def restrict(fit: Fit, group: Solver, *, any_basis: bool = False) -> Fit:
    """Add a step that drops the directions in which the fitting stimuli do not vary, as no map was learned for them.

    Under a group that does not mix neurons, those directions are the silent neurons.
    """
    if not group.mixes:
        seen = fit.cutoff.above(np.linalg.norm(fit.values, axis=0))
        return fit.then(fit.values * seen, lambda new: (new * seen, norm(new[:, ~seen]) ** 2), lambda new: new * seen)
    axes = fit.svd()[2]
    if axes.shape[0] == axes.shape[1]:
        return fit

    def step(new: Array) -> tuple[Array, float]:
        scores = new @ axes
        return scores if any_basis and axes.size else scores @ axes.T, missed_variance(new, scores, axes)

    return fit.then(step(fit.values)[0], step, None if any_basis else lambda features: features @ axes @ axes.T)


@dataclass(frozen=True, eq=False)
class NewFeatures:
    """The features of held-out stimuli."""

    values: Array
    norm: float
    # The share of the squared norm that is in no column, and so can match nothing.
    unmatched: float


def new_features(fit: Fit, responses: Array, ground: Ground, *, keep_unmatched: bool = False) -> NewFeatures:
    """Apply a fit from `restrict` to new stimuli. With `keep_unmatched`, what it drops still counts in the norm."""
    features, dropped = fit.transform(responses)
    kept = norm(features) ** 2
    if kept <= 1e-24 * dropped:
        features, kept = np.zeros_like(features), 0.0
    if not keep_unmatched:
        note_dropped(kept, dropped, fit.label)
        dropped = 0.0
    require_variance(kept + dropped, ground, fit.label, " on the held-out stimuli, along the fitted directions")
    return NewFeatures(features, (kept + dropped) ** 0.5, dropped / (kept + dropped) if dropped else 0.0)


def note_dropped(kept: float, dropped: float, label: str, result: str = "the held-out distance") -> None:
    """Warn if much of the held-out stimuli's squared norm was dropped because the fit never saw its directions."""
    if dropped > _NOTABLE_SHARE * (kept + dropped):
        note(
            f"Over {_NOTABLE_SHARE:.0%} of the variance on the held-out stimuli lies in directions where the "
            f"fitting stimuli have none. It was left out, so {result} describes the rest. "
            "Use more fitting stimuli, or fewer dimensions with n_components.",
            label,
        )
