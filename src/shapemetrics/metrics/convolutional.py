"""Distances between convolutional layers."""

from collections.abc import Mapping
from dataclasses import dataclass
from math import prod
from typing import Literal

from shapemetrics.core.metric import Method
from shapemetrics.core.representation import Representation
from shapemetrics.core.spec import option, required_option
from shapemetrics.metrics.features.linear import first_steps
from shapemetrics.metrics.groups.base import Solver
from shapemetrics.metrics.groups.orthogonal import OrthogonalSolver
from shapemetrics.metrics.linear import Whitened
from shapemetrics.metrics.methods.aligned import AlignedMethod
from shapemetrics.metrics.methods.shifted import Grid, ShiftMethod, ShiftSolver
from shapemetrics.metrics.methods.space import AlignedSpace, GeometricMetric
from shapemetrics.support.checks import check_choice
from shapemetrics.support.errors import InputError
from shapemetrics.support.types import Array, Shape

_CHANNEL_AXIS = {"nhwc": -1, "nchw": 1}
_SPATIAL = {
    "fixed": ", with one orthogonal alignment of the channels for all positions",
    "shift": ", with one orthogonal alignment of the channels for all positions, at the best circular shift",
    "flatten": ", flattened so that each position of each channel is a neuron",
}


@dataclass(frozen=True, repr=False, kw_only=True)
class Convolutional(Whitened):
    """`Linear` for feature maps: channels may mix, but in the same way at every position.

    Parameters
    ----------
    layout : {'nhwc', 'nchw'}
        The order of the axes: stimuli (n), height, width and channels.
    spatial : {'fixed', 'shift', 'flatten'}
        'fixed' compares each position with itself (Williams et al. 2021, Eq. 12). 'shift' also takes the best of all
        height × width circular shifts, exactly (Eq. 11). Both centre, scale and whiten per channel, and need equal
        grids. 'flatten' treats each position of each channel as a neuron, so it takes unequal grids and 2-D layers.
    alpha, whitening, rank_tolerance, ground, center, n_components, preprocess
        As for `Linear`.

    Notes
    -----
    Under 'shift', an alignment has `.shift`, the signed roll that takes Y to X, and `.shift_distances()`: height ×
    width, with the distance after a roll by (i, j) at `[i, j]`, negative indices included.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(5, 5, 7, 2))
    >>> Y = np.roll(X, (1, -2), axis=(1, 2))[..., ::-1]
    >>> metric = sm.Convolutional(layout="nhwc", spatial="shift")
    >>> round(metric.distance(X, Y), 9), metric.align(X, Y).shift
    (0.0, (-1, 2))
    """

    layout: Literal["nhwc", "nchw"] = required_option(
        "The order of stimuli (n), height, width and channels, unless --axes names them."
    )
    spatial: Literal["fixed", "shift", "flatten"] = option(
        "fixed", "Compare each position with itself, take the best circular shift, or flatten."
    )
    alpha: float = 1.0

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set(
            layout=check_choice("layout", self.layout, _CHANNEL_AXIS),
            spatial=check_choice("spatial", self.spatial, _SPATIAL),
        )

    def on_features(self) -> GeometricMetric:
        return Convolutional(layout=self.layout, spatial=self.spatial, ground=self.ground, center=False)

    def _method(self) -> Method:
        traits = self._traits(
            takes="feature maps",
            layout=self.layout,
            neuron_axis=_CHANNEL_AXIS[self.layout],
            equivariant=self.spatial == "flatten",
            spatial_neurons=self.spatial == "flatten",
        )
        description = self._description(
            f"the shape distance between convolutional feature maps{_SPATIAL[self.spatial]}"
        )
        steps = (*first_steps(self.center, self.n_components), self._whiten())
        method = ShiftMethod if self.spatial == "shift" else AlignedMethod
        return method(self, traits, description, GridSpace(self, steps, OrthogonalSolver()))


class GridSpace(AlignedSpace):
    """The matrix of a feature map has a row for each position of each stimulus, unless it is flattened."""

    metric: Convolutional

    def group(self, shape: Shape) -> Solver:
        return ShiftSolver(self._grid(shape)) if self.metric.spatial == "shift" else OrthogonalSolver()

    def _grid(self, shape: Shape) -> Grid:
        return (shape[2], shape[3]) if self.metric.layout == "nchw" else (shape[1], shape[2])

    def check(self, shapes: Mapping[str, Shape]) -> None:
        first, layout = next(iter(shapes)), self.metric.layout
        for label, shape in shapes.items():
            if len(shape) != 4 and (self.metric.spatial != "flatten" or len(shape) != 2):
                raise InputError(
                    f"{label!r} has shape {shape}, but Convolutional takes four axes, in the layout {layout!r}. "
                    "For layers of stimuli × neurons, use spatial='flatten'."
                )
            if self.metric.spatial != "flatten" and self._grid(shape) != self._grid(shapes[first]):
                raise InputError(
                    f"In the layout {layout!r}, {label!r} has a grid of {self._grid(shape)}, but {first!r} has "
                    f"{self._grid(shapes[first])}. Check the layout; then pool both to one grid (pool= in sm.extract, "
                    "--pool on the command line), or use spatial='flatten'."
                )

    def matrix_shape(self, shape: Shape) -> tuple[int, int]:
        neurons = prod(shape[1:]) if self.metric.spatial == "flatten" else shape[_CHANNEL_AXIS[self.metric.layout]]
        return prod(shape) // neurons, neurons

    def matrix(self, representation: Representation) -> Array:
        values = representation.values
        self.check({representation.label: values.shape})
        if self.metric.spatial != "flatten" and self.metric.layout == "nchw":
            values = values.transpose(0, 2, 3, 1)
        return values.reshape(self.matrix_shape(representation.values.shape))

    def restore(self, features: Array, shape: Shape) -> Array:
        if self.metric.spatial == "flatten":
            return features
        maps = features.reshape(-1, *self._grid(shape), features.shape[1])
        return maps.transpose(0, 3, 1, 2) if self.metric.layout == "nchw" else maps
