"""Distances between convolutional layers."""

from collections.abc import Mapping
from dataclasses import dataclass
from math import prod
from typing import Literal

from shapemetrics.core.alignment import Alignment
from shapemetrics.core.comparer import Comparer, Job
from shapemetrics.core.representation import Representation
from shapemetrics.metrics.groups.base import Group
from shapemetrics.metrics.groups.orthogonal import Orthogonal
from shapemetrics.metrics.groups.shifts import Grid, Shifts
from shapemetrics.metrics.linear import Whitened
from shapemetrics.metrics.methods.shifted import HeldOutShiftComparer, ShiftAlignment, ShiftComparer
from shapemetrics.metrics.methods.space import ShapeSpace
from shapemetrics.support.checks import check_choice
from shapemetrics.support.errors import InputError
from shapemetrics.support.types import Array, Shape


@dataclass(frozen=True, repr=False, kw_only=True)
class Convolutional(Whitened):
    """`Linear` for feature maps: channels may mix, but in the same way at every position.

    Parameters
    ----------
    layout : {'nhwc', 'nchw'}
        The order of the axes: stimuli (n), height, width and channels.
    spatial : {'fixed', 'shift', 'flatten'}
        'fixed' compares each position with itself (Williams et al. 2021, Eq. 12). 'shift' also takes the best of all
        height × width circular shifts, exactly (Eq. 11). Both centre and whiten per channel, and need equal grids.
        'flatten' treats each position of each channel as a neuron, so it takes unequal grids and 2-D layers.
    alpha, whitening, rank_tolerance, ground, center, n_components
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

    layout: Literal["nhwc", "nchw"]
    spatial: Literal["fixed", "shift", "flatten"] = "fixed"
    alpha: float = 1.0

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set(
            layout=check_choice("layout", self.layout, ("nhwc", "nchw")),
            spatial=check_choice("spatial", self.spatial, ("fixed", "shift", "flatten")),
        )

    def on_features(self) -> ShapeSpace:
        return Convolutional(layout=self.layout, spatial=self.spatial, ground=self.ground, center=False)

    @property
    def _neuron_axis(self) -> int:
        return 1 if self.layout == "nchw" else -1

    def _grid(self, shape: Shape) -> Grid:
        return (shape[2], shape[3]) if self.layout == "nchw" else (shape[1], shape[2])

    def _bind(self, shapes: Mapping[str, Shape]) -> "Convolutional":
        return self

    def _check_shapes(self, shapes: Mapping[str, Shape]) -> None:
        first = next(iter(shapes))
        for label, shape in shapes.items():
            if len(shape) != 4 and (self.spatial != "flatten" or len(shape) != 2):
                raise InputError(
                    f"{label!r} has shape {shape}, but Convolutional takes four axes, in the layout {self.layout!r}. "
                    "For layers of stimuli × neurons, use spatial='flatten'."
                )
            if self.spatial != "flatten" and self._grid(shape) != self._grid(shapes[first]):
                raise InputError(
                    f"In the layout {self.layout!r}, {label!r} has a grid of {self._grid(shape)}, but {first!r} has "
                    f"{self._grid(shapes[first])}. Check the layout; then pool both to one grid (pool= in sm.extract, "
                    "--pool on the command line), or use spatial='flatten'."
                )

    def _matrix_shape(self, shape: Shape) -> tuple[int, int]:
        neurons = prod(shape[1:]) if self.spatial == "flatten" else shape[self._neuron_axis]
        return prod(shape) // neurons, neurons

    def _matrix(self, representation: Representation) -> Array:
        values = representation.values
        self._check_shapes({representation.label: values.shape})
        if self.spatial != "flatten" and self.layout == "nchw":
            values = values.transpose(0, 2, 3, 1)
        return values.reshape(self._matrix_shape(representation.values.shape))

    def _restore(self, features: Array, shape: Shape) -> Array:
        if self.spatial == "flatten":
            return features
        maps = features.reshape(-1, *self._grid(shape), features.shape[1])
        return maps.transpose(0, 3, 1, 2) if self.layout == "nchw" else maps

    def _group(self, shape: Shape) -> Group:
        return Shifts(self._grid(shape)) if self.spatial == "shift" else Orthogonal()

    def _comparer(self, job: Job) -> Comparer:
        if self.spatial != "shift":
            return super()._comparer(job)
        return (HeldOutShiftComparer if job.held_out else ShiftComparer)(self, job)

    def _align(self, first: Representation, second: Representation) -> Alignment:
        return ShiftAlignment(self, first, second) if self.spatial == "shift" else super()._align(first, second)
