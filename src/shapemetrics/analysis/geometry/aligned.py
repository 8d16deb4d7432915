"""Distances after alignment to one common shape, as a problem for the all-pairs engine."""

from dataclasses import dataclass

import numpy as np

from shapemetrics.analysis.geometry.frame import Frame
from shapemetrics.core.comparer import Block, Comparer, Cost, Job, Prepared
from shapemetrics.core.metric import method_of
from shapemetrics.core.representation import Representation
from shapemetrics.engine.problem import Problem
from shapemetrics.metrics.methods.ground import from_angles, to_angles, unit
from shapemetrics.numerics.linalg import norm, pad_columns
from shapemetrics.numerics.products import cross_products, to_host
from shapemetrics.support.types import Array, Shape


@dataclass(frozen=True, eq=False, kw_only=True)
class AlignedProblem(Problem):
    frame: Frame
    mean: Array

    def comparer(self, precision: str) -> Comparer:
        job = Job(tuple(item.shape for item in self.rows), precision)
        return AlignedComparer(self.frame, self.mean, job)


@dataclass
class AlignedComparer(Comparer):
    """Preparing aligns a network to the mean, and leaves nothing to compare but vectors."""

    frame: Frame
    mean: Array
    job: Job

    device_arrays = ("vector",)

    def prepare(self, representation: Representation) -> Prepared:
        point = self.frame.point(representation)
        self.frame.group.require_comparable(
            {"another representation": self.mean.shape[1], repr(representation.label): point.shape[1]}
        )
        width = max(point.shape[1], self.mean.shape[1])
        aligned = self.frame.quotient.align(pad_columns(self.mean, width), pad_columns(point, width)[None])[0]
        size = norm(aligned)
        # Column by column, so that a wider network's vector only goes on where the others are zero.
        return {"vector": unit(aligned.T.ravel(), size, self.job.precision)[None], "norm": size}

    def compare(self, left: Block, right: Block, rows: Array, columns: Array) -> Array:
        shared, longest = sorted(side["vector"].shape[-1] for side in (left, right))

        def residual(k: int, sign: float) -> float:
            a, b = to_host(left["vector"][int(rows[k])]), to_host(right["vector"][int(columns[k])])
            return norm(sign * pad_columns(a, longest) - pad_columns(b, longest))

        products = cross_products(left["vector"][..., :shared], right["vector"][..., :shared], rows, columns)
        angles = to_angles(to_host(products).ravel(), self.job.precision, residual)
        return from_angles(self.frame.space.ground, angles, left["norm"][rows], right["norm"][columns])

    def cost(self, shape: Shape) -> Cost:
        exact, length = method_of(self.frame.metric).comparer(self.job).cost(shape), self.mean.size
        preparing = exact.preparing + exact.pair + exact.tile + 48 * length
        return Cost(np.dtype(self.job.precision).itemsize * length, preparing, 64, 2 * length, 32 * length)
