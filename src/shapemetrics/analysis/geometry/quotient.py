"""Feature matrices up to a group: a flat space under the Euclidean ground, the unit sphere under the angular one.

A shortest path between two shapes is the straight line, or the great circle, from one to the aligned other.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from shapemetrics.metrics.groups.base import Solver
from shapemetrics.numerics.linalg import norm, polar
from shapemetrics.support.errors import InputError
from shapemetrics.support.threads import map_threads
from shapemetrics.support.types import Array

S = TypeVar("S")
T = TypeVar("T")

# Entries in a batch of points: enough to hide Python's overhead, and few enough to stay in cache.
_BATCH = 250_000
# The batches are split into this many tasks whatever the number of threads, so that sums round the same way.
_TASKS = 16
# A plain SVD can leave a relative residual of 1e-8, which matters only between shapes that are this close.
_CLOSE = 1e-4
# Within this of the opposite pole, the direction of a geodesic is lost to rounding.
_ANTIPODAL = 1e-12


@dataclass(frozen=True)
class Quotient:
    """A point is a matrix of features, of unit norm if `angular`. A stack is points × rows × columns."""

    group: Solver
    angular: bool
    n_jobs: int | None = None

    def align(self, base: Array, stack: Array) -> Array:
        """Each point of the stack, moved by the group to lie closest to `base`."""
        if self.group.trivial:
            return stack
        if not self.group.by_polar_factor or base.shape[1] > base.shape[0]:
            return np.stack([self.group.align(base, point).apply(point) for point in stack])
        aligned = stack @ polar(stack.mT @ base)
        for k in np.flatnonzero(_norms(aligned - base) < _CLOSE * norm(base)):
            aligned[k] = self.group.align(base, stack[k]).apply(stack[k])
        return aligned

    def log(self, base: Array, stack: Array) -> tuple[Array, Array]:
        """The log map: the velocities that take `base` to each shape in unit time, and their norms, the distances."""
        aligned = self.align(base, stack)
        vectors = aligned - base
        chords = _norms(vectors)
        if not self.angular:
            return vectors, chords
        # Beyond a right angle, the chord from the opposite pole is the one that keeps its digits.
        far = chords > math.sqrt(2)
        vectors[far] = aligned[far] + base
        chords[far] = _norms(vectors[far])
        near_side = 2 * np.arcsin(chords / 2)
        angles = np.where(far, np.pi - near_side, near_side)
        vectors -= np.tensordot(vectors, base)[:, None, None] * base
        if (opposite := far & (chords < _ANTIPODAL)).any():
            vectors[opposite] = _any_direction(base)
        sizes = _norms(vectors)
        vectors *= (angles / np.where(sizes > 0, sizes, 1))[:, None, None]
        return vectors, angles

    def exp(self, base: Array, vector: Array) -> Array:
        """The exp map: where this velocity takes `base` in unit time. On the sphere, its radial part is ignored."""
        if not self.angular:
            return base + vector
        vector = vector - np.vdot(vector, base) * base
        angle = norm(vector)
        return self.normalize(math.cos(angle) * base + np.sinc(angle / np.pi) * vector)

    def normalize(self, features: Array) -> Array:
        return features / norm(features) if self.angular else features

    def distances(self, base: Array, points: Array) -> Array:
        parts = self.in_batches(
            lambda batches: [self.log(base, points[batch])[1] for batch in batches], len(points), base.size
        )
        return np.concatenate([distances for part in parts for distances in part])

    def in_batches(self, task: Callable[[Iterator[slice]], T], count: int, size: int) -> list[T]:
        """Share `count` points of `size` entries among threads, and give each task its batches in order."""
        step = max(_BATCH // size, 1)
        starts = np.arange(0, count, step)
        shares = [(slice(k, k + step) for k in share) for share in np.array_split(starts, min(_TASKS, len(starts)))]
        return self.map(task, shares, count * size)

    def map(self, function: Callable[[S], T], tasks: Sequence[S], entries: int) -> list[T]:
        """`map`, on threads if the points involved have enough entries to pay for them."""
        return map_threads(function, tasks, self.n_jobs) if entries > _BATCH else list(map(function, tasks))


def _norms(stack: Array) -> Array:
    flat = stack.reshape(len(stack), math.prod(stack.shape[1:]))
    return np.sqrt(np.vecdot(flat, flat))


def _any_direction(base: Array) -> Array:
    """A fixed tangent vector at `base`, with centred columns if possible. Every one leads to the opposite pole."""
    generic = np.sin(np.arange(1.0, base.size + 1) ** 2).reshape(base.shape)
    for candidate in (generic - generic.mean(axis=0), generic, np.roll(generic, 1)):
        direction = candidate - np.vdot(candidate, base) * base
        if norm(direction) > 1e-3:
            return direction
    raise InputError(
        "These features are single numbers of opposite signs, so no path of unit norm joins them. "
        "Use ground='euclidean'."
    )
