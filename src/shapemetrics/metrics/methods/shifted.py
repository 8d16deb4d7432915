"""Alignment over circular shifts of a grid, combined with rotations of the channels.

Features are matrices of (stimuli · height · width) × channels. By the correlation theorem, their spatial Fourier
spectra, computed once per representation, give the cross-products at all shifts at once.
"""

import math
from dataclasses import dataclass

import numpy as np

from shapemetrics.core.alignment import Alignment
from shapemetrics.core.comparer import Block, Comparer, Cost, Job, Prepared
from shapemetrics.core.metric import require_pair_memory
from shapemetrics.core.representation import Representation
from shapemetrics.metrics.groups.base import BestMap
from shapemetrics.metrics.groups.orthogonal import OrthogonalSolver
from shapemetrics.metrics.methods.aligned import AlignedMethod, HeldOutComparer, ShapeAlignment, ShapeComparer, member
from shapemetrics.metrics.methods.ground import ANGLE_ERROR, from_angles, require_variance, to_angles, unit
from shapemetrics.numerics.linalg import norm
from shapemetrics.numerics.nuclear import nuclear_norms
from shapemetrics.numerics.products import inner_products, namespace, to_host
from shapemetrics.support.threads import map_threads
from shapemetrics.support.types import Array, Shape, Tensor

Grid = tuple[int, int]

# Scores that differ by less than this are tied, as far as a cosine can tell.
_TIE = 4e-15
# The entries of a working array that stay in a core's cache.
_CACHED_ENTRIES = 65_536


@dataclass(frozen=True)
class ShiftSolver(OrthogonalSolver):
    """`align` searches the shifts too. `solve` and `cosines` see one cross-product, so only the channels."""

    grid: Grid
    by_polar_factor = has_kernel = False

    def align(self, A: Array, B: Array) -> "ShiftMap":
        scale = np.linalg.norm(A) * np.linalg.norm(B) or 1.0
        position, _ = best_shift(shifted_products(self.spectrum(A), self.spectrum(B), self.grid) / scale)
        return self.align_at(A, B, position)

    def align_at(self, A: Array, B: Array, position: int) -> "ShiftMap":
        """The best map of the channels at one shift, given as its position in the flattened grid."""
        channels = OrthogonalSolver().align(A, self.roll(B, position))
        return ShiftMap(channels.matrix, channels, self, position)

    def stimulus_squares(self, A: Array, B: Array, best: BestMap) -> Array:
        assert isinstance(best, ShiftMap)
        return super().stimulus_squares(A, self.roll(B, best.position), best.channels)

    def roll(self, features: Array, position: int) -> Array:
        maps = features.reshape(-1, *self.grid, features.shape[1])
        return np.roll(maps, divmod(position, self.grid[1]), axis=(1, 2)).reshape(features.shape)

    def spectrum(self, features: Array, mixing: Array | float = 1.0, precision: str = "float64") -> Array:
        """Frequencies × stimuli × channels × (real, imaginary), of the features times a matrix or a number."""
        from scipy.fft import rfft2

        (height, width), channels = self.grid, features.shape[1]
        maps = features.reshape(-1, height * width, channels)
        waves = np.empty((height * (width // 2 + 1), len(maps), channels), np.result_type(precision, 1j))
        # A few stimuli at a time, so that each step finds the last one's output in the cache.
        step = max(_CACHED_ENTRIES // maps[0].size, 1)
        for start in range(0, len(maps), step):
            part = maps[start : start + step]
            part = (part @ mixing if isinstance(mixing, np.ndarray) else part * mixing).astype(precision, copy=False)
            transformed = rfft2(part.reshape(-1, height, width, channels), axes=(1, 2))
            waves[:, start : start + step] = transformed.reshape(len(part), -1, channels).swapaxes(0, 1)
        return waves[..., None].view(precision)

    def features(self, spectrum: Array) -> Array:
        """The inverse of `spectrum`."""
        from scipy.fft import irfft2

        waves = (spectrum[..., 0] + 1j * spectrum[..., 1]).swapaxes(0, 1)
        waves = waves.reshape(len(waves), self.grid[0], -1, waves.shape[-1])
        return irfft2(waves, s=self.grid, axes=(1, 2)).reshape(-1, waves.shape[-1])


@dataclass(frozen=True, eq=False)
class ShiftMap(BestMap):
    """A roll of the grid to `position`, then the map of the `channels`."""

    channels: BestMap
    group: ShiftSolver
    position: int

    @property
    def shift(self) -> Grid:
        """The roll of least size that has this effect."""
        height, width = self.group.grid
        row, column = divmod(self.position, width)
        return row - height * (2 * row > height), column - width * (2 * column > width)

    @property
    def rotation(self) -> Array:
        return self.channels.rotation

    def apply(self, B: Array) -> Array:
        return self.channels.apply(self.group.roll(B, self.position))

    def reversed(self) -> BestMap:
        (height, width), (row, column) = self.group.grid, self.shift
        return ShiftMap(self.matrix.T, self.channels.reversed(), self.group, -row % height * width + -column % width)


def shifted_products(left: Tensor, right: Tensor, grid: Grid, threads: int = 1) -> Tensor:
    """Shifts × channels × channels: Aᵀ roll(B, shift) at every shift, from two spectra."""
    xp = namespace(left)
    (frequencies, stimuli, p, _), q = left.shape, right.shape[2]
    if xp is np:
        # The spectrum of the products, the transform's copy of it, and the products.
        require_pair_memory(3 * left.itemsize * math.prod(grid) * p * q)

    def multiply(band: slice) -> Tensor:
        # One real product gives all four pairings of real and imaginary parts.
        parts = inner_products(*(xp.reshape(side, (frequencies, stimuli, -1))[band].mT for side in (left, right)))
        return (parts[:, ::2, ::2] + parts[:, 1::2, 1::2]) + 1j * (parts[:, 1::2, ::2] - parts[:, ::2, 1::2])

    # On a CPU, a few frequencies at a time, so that their products are still in the cache when they are combined.
    step = max(_CACHED_ENTRIES // (4 * p * q), 1) if xp is np else frequencies
    bands = [slice(start, start + step) for start in range(0, frequencies, step)]
    waves = xp.concat(map_threads(multiply, bands, threads) if threads > 1 else list(map(multiply, bands)))
    products = xp.fft.irfftn(xp.reshape(waves, (grid[0], -1, p, q)), s=grid, axes=(0, 1))
    return xp.reshape(products, (-1, p, q))


def best_shift(products: Tensor, angle_error: float = 0.0) -> tuple[int, float]:
    """The position and the value of the largest sum of singular values, exactly. Ties go to the first.

    The sum of a matrix's column norms, or of its row norms, is at least the sum of its singular values. So shifts
    are tried in the order of that bound, until none that is left could win.
    """
    xp = namespace(products)
    squares = products * products
    bounds = np.minimum(*(to_host(xp.sum(xp.sqrt(xp.sum(squares, axis=axis)), axis=1)) for axis in (1, 2)))
    scores = np.full(len(bounds), -np.inf)
    waiting, count = np.argsort(-bounds, kind="stable"), 1
    while len(waiting):
        tried, waiting = waiting[:count], waiting[count:]
        scores[tried] = nuclear_norms(products[tried], angle_error=angle_error)
        waiting, count = waiting[bounds[waiting] >= scores.max() - _TIE], 16 * count
    position = int(np.argmax(scores >= scores.max() - _TIE))
    return position, float(scores[position])


class ShiftMethod(AlignedMethod):
    """For a space whose group is a `ShiftSolver`."""

    def comparer(self, job: Job) -> Comparer:
        return (HeldOutShiftComparer if job.held_out else ShiftComparer)(self.space, job)

    def align(self, first: Representation, second: Representation) -> Alignment:
        return ShiftAlignment(self.metric, first, second)


class ShiftComparer(ShapeComparer):
    """A block holds the 'spectrum' of each one's features at unit norm, in place of the features."""

    group: ShiftSolver

    def __post_init__(self) -> None:
        super().__post_init__()
        self.device_arrays = ("spectrum",)

    def prepare(self, representation: Representation) -> Prepared:
        features = self.space.fit(representation, any_basis=True).values
        size = norm(features)
        require_variance(size, self.space.ground, representation.label)
        mixing: Array | float = 1 / size if size else 0.0
        if len(self.job.shapes) > 2:
            # Nearly uncorrelated channels tighten the bound that rules shifts out, which pays over several pairs.
            # Any rotation is exact, so a sample of rows is enough to choose it.
            sample = features[:: len(features) // 4096 | 1]
            mixing = mixing * np.linalg.eigh(sample.T @ sample).eigenvectors
        return {"spectrum": self.group.spectrum(features, mixing, self.job.precision), "norm": size}

    def compare(self, left: Block, right: Block, rows: Array, columns: Array) -> Array:
        spectra = [(left["spectrum"][int(i)], right["spectrum"][int(j)]) for i, j in zip(rows, columns, strict=True)]
        error = ANGLE_ERROR[self.job.precision]
        found = [best_shift(shifted_products(*pair, self.group.grid, self.job.threads), error) for pair in spectra]

        def residual(k: int, sign: float) -> float:
            A, B = (self.group.features(to_host(spectrum)) for spectrum in spectra[k])
            return self.group.align_at(A, B, found[k][0]).residual(sign * A, B)

        angles = to_angles(np.array([cosine for _, cosine in found]), self.job.precision, residual)
        return from_angles(self.space.ground, angles, left["norm"][rows], right["norm"][columns])

    def cost(self, shape: Shape) -> Cost:
        return _with_spectrum(self, super().cost(shape), shape, keeps_features=False)


class HeldOutShiftComparer(HeldOutComparer):
    group: ShiftSolver

    def prepare(self, representation: Representation) -> Prepared:
        prepared = super().prepare(representation)
        return {**prepared, "spectrum": self.group.spectrum(prepared["features"].T)}

    def _cosines(self, left: Block, right: Block, rows: Array, columns: Array) -> Array:
        cosines = []
        for i, j in zip(rows, columns, strict=True):
            products = shifted_products(left["spectrum"][i], right["spectrum"][j], self.group.grid)
            position, _ = best_shift(products)
            T = self.group.solve(products[position, : left["width"][i], : right["width"][j]])
            moved = self.group.roll(member(right, "test", j), position) @ T
            cosines.append(np.einsum("ij,ij", member(left, "test", i), moved))
        return np.array(cosines)

    def cost(self, shape: Shape) -> Cost:
        return _with_spectrum(self, super().cost(shape), shape, keeps_features=True)


def _with_spectrum(
    comparer: ShiftComparer | HeldOutShiftComparer, cost: Cost, shape: Shape, *, keeps_features: bool
) -> Cost:
    """The cost of plain features, with a spectrum beside them or in their place, and products at every shift."""
    (height, width), channels = comparer.group.grid, comparer.space.matrix_shape(shape)[1]
    spectrum = math.ceil(cost.prepared * 2 * (width // 2 + 1) / width)
    products = height * width * channels**2
    return cost._replace(
        prepared=spectrum + cost.prepared * keeps_features,
        pair=0,
        operations=products * (4 * shape[0] + 400),
        tile=cost.tile + 80 * products,
    )


class ShiftAlignment(ShapeAlignment):
    _group: ShiftSolver

    def shift_distances(self) -> Array:
        """Height × width: the distance on the fitting stimuli after rolling Y by (i, j), at `[i, j]`."""
        norms = [norm(fit.values) for fit in self._fits]
        A, B = (unit(fit.values, size) for fit, size in zip(self._fits, norms, strict=True))
        cosines = nuclear_norms(shifted_products(self._group.spectrum(A), self._group.spectrum(B), self._group.grid))
        angles = to_angles(
            cosines, "float64", lambda position, sign: self._group.align_at(A, B, position).residual(sign * A, B)
        )
        return from_angles(self._space.ground, angles, *norms).reshape(self._group.grid)
