"""Metrics whose features are one long vector each, so that a tile of pairs is one product."""

from abc import abstractmethod
from dataclasses import dataclass

import numpy as np

from shapemetrics.core.comparer import Block, Comparer, Cost, Job, Prepared
from shapemetrics.core.representation import Representation
from shapemetrics.metrics.features.linear import Identity
from shapemetrics.metrics.groups.base import Group
from shapemetrics.metrics.groups.base import Identity as IdentityGroup
from shapemetrics.metrics.methods.ground import from_angles, require_variance, to_angles, unit
from shapemetrics.metrics.methods.space import ShapeSpace
from shapemetrics.metrics.methods.unaligned import Unaligned
from shapemetrics.metrics.recipe import ShapeMetric
from shapemetrics.numerics.linalg import norm
from shapemetrics.numerics.products import cross_products, to_host
from shapemetrics.support.types import Array, Shape


class VectorMetric(Unaligned, ShapeSpace):
    """The recipe with the identity for its group."""

    @abstractmethod
    def _vector(self, representation: Representation) -> Array:
        """A vector with the same inner products as the features."""

    def on_features(self) -> ShapeSpace:
        return ShapeMetric(features=Identity(), group=IdentityGroup(), ground=self.ground)

    def _group(self, shape: Shape) -> Group:
        return IdentityGroup()


@dataclass
class VectorComparer(Comparer):
    metric: VectorMetric
    job: Job

    device_arrays = ("vector",)

    def prepare(self, representation: Representation) -> Prepared:
        vector = self.metric._vector(representation)
        size = scaled_norm(vector)
        require_variance(size, self.metric.ground, representation.label)
        return {"vector": unit(vector, size, self.job.precision)[None], "norm": size}

    def compare(self, left: Block, right: Block, rows: Array, columns: Array) -> Array:
        def residual(k: int, sign: float) -> float:
            return norm(to_host(sign * left["vector"][int(rows[k])] - right["vector"][int(columns[k])]))

        cosines = to_host(cross_products(left["vector"], right["vector"], rows, columns)).ravel()
        angles = to_angles(cosines, self.job.precision, residual)
        return from_angles(self.metric.ground, angles, left["norm"][rows], right["norm"][columns])

    def cost(self, shape: Shape) -> Cost:
        length = shape[0] * (shape[0] + 1) // 2
        size = np.dtype(self.job.precision).itemsize * length
        return Cost(size, 80 * length + 32 * shape[0] * shape[-1], 64, 4 * length, 16 * length)


def scaled_norm(values: Array) -> float:
    """The norm of numbers that are already squares of responses, whose own squares may be out of range."""
    with np.errstate(over="ignore", under="ignore"):
        size = norm(values)
    if 1e-140 < size < 1e140:
        return size
    largest = float(np.abs(values).max(initial=0))
    return largest * norm(values / largest) if largest else 0.0
