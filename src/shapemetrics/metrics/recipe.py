"""The general recipe, of which the named shape metrics are presets."""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

from shapemetrics.core.alignment import Alignment
from shapemetrics.core.comparer import Comparer, Job
from shapemetrics.core.representation import Representation
from shapemetrics.core.spec import UserCode
from shapemetrics.metrics.features.base import FeatureMap, Fit, Step, check_steps, fit_steps
from shapemetrics.metrics.features.linear import Center, Identity
from shapemetrics.metrics.groups.base import Group
from shapemetrics.metrics.groups.orthogonal import Orthogonal
from shapemetrics.metrics.methods.fitted import ShapeAlignment
from shapemetrics.metrics.methods.ground import Ground, check_ground, require_variance
from shapemetrics.metrics.methods.held_out import HeldOutComparer
from shapemetrics.metrics.methods.in_sample import ShapeComparer
from shapemetrics.metrics.methods.options import check_optional_count
from shapemetrics.metrics.methods.space import ShapeSpace
from shapemetrics.numerics.linalg import norm, pad_columns
from shapemetrics.support.errors import InputError
from shapemetrics.support.memory import require_memory
from shapemetrics.support.notes import note
from shapemetrics.support.types import Array, Shape


class Recipe(ShapeSpace):
    """A shape metric whose feature map is a chain of steps. A preset gives `_steps`, `_group` and `on_features`."""

    @abstractmethod
    def _steps(self) -> tuple[Step, ...]: ...

    @property
    def _width(self) -> int | None:
        """The width that all features are padded to."""
        return getattr(self, "width", None)

    def _matrix(self, representation: Representation) -> Array:
        """The responses as the matrix that the feature map takes."""
        return representation.matrix()

    def _matrix_shape(self, shape: Shape) -> tuple[int, int]:
        return shape[0], shape[-1]

    def _fit(self, representation: Representation, *, any_basis: bool = False, warn: bool = True) -> Fit:
        start = Fit.start(representation, self._matrix(representation))
        fit = fit_steps(self._steps(), start, any_basis=any_basis)
        if fit.vacuous and warn:
            note(
                "At alpha=0 this comparison is vacuous: with as many independent features as stimuli, the distance "
                "depends on the ranks alone. Use more stimuli, a larger alpha, n_components, or held-out stimuli.",
                fit.label,
            )
        if (width := self._width) is None:
            return fit
        _require_within(width, fit.label, fit.values.shape[1])
        require_memory(8 * width * (3 * width + len(fit.values)), f"Matching {width:,} columns", "Use a smaller width.")
        return fit.then(pad_columns(fit.values, width), lambda new: (pad_columns(new, width), 0.0))

    def _featurize(self, representation: Representation) -> Array:
        features = self._fit(representation).values
        require_variance(norm(features), self.ground, representation.label)
        return features

    def _feature_width(self, shape: Shape) -> int | None:
        """The width of the features before padding, where the shape settles it."""
        width: int | None = self._matrix_shape(shape)[1]
        for step in self._steps():
            width = step._width(shape[0], width) if width and isinstance(step, FeatureMap) else None
        return width

    def _widths(self, shapes: Mapping[str, Shape]) -> dict[str, int]:
        widths = {label: self._feature_width(shape) for label, shape in shapes.items()}
        return {label: width for label, width in widths.items() if width is not None}

    def _bind(self, shapes: Mapping[str, Shape]) -> Self:
        group = self._group(next(iter(shapes.values())))
        if group._fixed_width and group._pads and self._width is None and (widths := self._widths(shapes)):
            return replace(self, width=max(widths.values()))  # type: ignore[type-var]
        return self

    def _check_shapes(self, shapes: Mapping[str, Shape]) -> None:
        widths, group = self._widths(shapes), self._group(next(iter(shapes.values())))
        for label, width in widths.items():
            if self._width is None:
                first = next(iter(widths))
                group._require_comparable({repr(first): widths[first], repr(label): width})
            else:
                _require_within(self._width, label, width)

    def _comparer(self, job: Job) -> Comparer:
        return (HeldOutComparer if job.held_out else ShapeComparer)(self, job)

    def _align(self, first: Representation, second: Representation) -> Alignment:
        return ShapeAlignment(self, first, second)


def _require_within(width: int, label: str, found: int) -> None:
    if found > width:
        raise InputError(
            f"{label!r} has {found} neurons, but the metric's width is {width}. Distances depend on the width, so it "
            f"never grows: compute all of them again with width={found} or more."
        )


@dataclass(frozen=True, repr=False, kw_only=True)
class ShapeMetric(Recipe):
    """A shape metric of your own: d(X, Y) = min over T in `group` of ground(φ(X), φ(Y)T).

    Any φ that sees one representation at a time, with any group of orthogonal maps, gives a true metric
    (Williams et al. 2021, Propositions 1 and 2).

    Parameters
    ----------
    features : feature map, function or list of these
        All of φ, applied in order; nothing else is done to the responses, not even centring. A function takes
        stimuli × neurons to stimuli × features. See `sm.features`.
    group : group
        See `sm.groups`.
    ground : {'angular', 'euclidean'}
    width : int, optional
        Pad all features with zeros to this width. Groups other than `Orthogonal` and `Identity` need it to
        compare features of unequal widths.

    Examples
    --------
    >>> metric = sm.ShapeMetric(features=[np.sqrt, sm.features.Center()], group=sm.groups.Permutations())
    >>> counts = np.random.default_rng(0).poisson(3, size=(20, 4))
    >>> round(metric.distance(counts, 4 * counts[:, ::-1]), 9)
    0.0
    """

    features: Step | tuple[Step, ...] = Center()  # noqa: RUF009 (immutable)
    group: Group = Orthogonal()  # noqa: RUF009 (immutable)
    ground: Ground = "angular"
    width: int | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.group, Group | UserCode):
            raise InputError(
                "group must be a group such as sm.groups.Orthogonal(), or an instance of your own subclass of "
                f"sm.groups.Group, but it is {self.group!r:.60}."
            )
        self._set(
            features=check_steps(self.features),
            ground=check_ground(self.ground),
            width=check_optional_count("width", self.width),
        )

    def on_features(self) -> "ShapeMetric":
        return replace(self, features=Identity())

    def _steps(self) -> tuple[Step, ...]:
        return self.features if isinstance(self.features, tuple) else (self.features,)

    def _group(self, shape: Shape) -> Group:
        if isinstance(self.group, UserCode):
            self.group()
        return self.group
