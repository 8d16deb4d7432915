"""Circular shifts of a grid, combined with rotations of the channels.

Features are matrices of (stimuli · height · width) × channels. By the correlation theorem, their spatial spectra
give the cross-products at all shifts at once.
"""

from dataclasses import dataclass

import numpy as np

from shapemetrics.metrics.groups.base import BestMap
from shapemetrics.metrics.groups.orthogonal import OrthogonalSolver
from shapemetrics.numerics.nuclear import nuclear_norms
from shapemetrics.numerics.products import inner_products, namespace, to_host
from shapemetrics.support.threads import map_threads
from shapemetrics.support.types import Array, Tensor

Grid = tuple[int, int]

# Scores that differ by less than this are tied, as far as a cosine can tell.
_TIE = 4e-15
# The entries of a working array that stay in a core's cache.
_CACHED_ENTRIES = 65_536


@dataclass(frozen=True)
class ShiftSolver(OrthogonalSolver):
    grid: Grid
    by_polar_factor = False

    def align(self, A: Array, B: Array) -> "ShiftMap":
        scale = np.linalg.norm(A) * np.linalg.norm(B) or 1.0
        position, _ = best_shift(shifted_products(self.spectrum(A), self.spectrum(B), self.grid) / scale)
        return self.align_at(A, B, position)

    def align_at(self, A: Array, B: Array, position: int) -> "ShiftMap":
        """The match with the shift at this position of the flattened grid."""
        channels = OrthogonalSolver().align(A, self.roll(B, position))
        return ShiftMap(channels.matrix, channels, self, position)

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


def shifted_products(left: Tensor, right: Tensor, grid: Grid, threads: int = 1) -> Tensor:
    """Shifts × channels × channels: Aᵀ roll(B, shift) at every shift, from two spectra."""
    xp = namespace(left)
    (frequencies, stimuli, p, _), q = left.shape, right.shape[2]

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
