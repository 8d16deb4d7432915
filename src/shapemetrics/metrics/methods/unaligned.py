"""The method of metrics that compare stimuli × stimuli matrices, and so have no alignment to fit."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from shapemetrics.core.alignment import Alignment
from shapemetrics.core.comparer import Block, Comparer, Cost, Job, Prepared
from shapemetrics.core.metric import Method, method_of
from shapemetrics.core.representation import Representation
from shapemetrics.core.traits import Ground
from shapemetrics.metrics.groups.base import IdentitySolver, Solver
from shapemetrics.metrics.methods.ground import from_angles, require_variance, to_angles, unit
from shapemetrics.metrics.methods.space import GeometricMetric, Space
from shapemetrics.numerics.linalg import norm, scaled_norm
from shapemetrics.numerics.products import cross_products, to_host
from shapemetrics.support.notes import note
from shapemetrics.support.types import Array, Shape


@dataclass(frozen=True, eq=False)
class UnalignedMethod(Method):
    """On held-out stimuli, such a metric is the ordinary distance there."""

    space: "PairSpace | None"
    # Gives the matrix that is compared. The functions must be picklable, as a module's are, and partials of them.
    features: Callable[[Representation], Array]
    in_sample: Callable[[Job], Comparer]
    # Refuses a label's number of stimuli, if the metric needs more.
    require_stimuli: Callable[[str, int], None] | None = None

    def check(self, shapes: Mapping[str, Shape]) -> None:
        if self.require_stimuli:
            label, shape = next(iter(shapes.items()))
            self.require_stimuli(label, shape[0])

    def comparer(self, job: Job) -> Comparer:
        if not job.held_out:
            return self.in_sample(job)
        name = type(self.metric).__name__
        note(f"{name} fits no alignment, so its held-out distance is its plain one on the test stimuli.")
        shapes = tuple((job.held_out, *shape[1:]) for shape in job.shapes)
        return OnTest(self.in_sample(replace(job, shapes=shapes, held_out=0)), job.held_out)

    def align(self, first: Representation, second: Representation) -> Alignment:
        # For the errors of input that has no distance.
        self.metric.distance(first, second)
        return NoAlignment(self.metric, first, second)


@dataclass(frozen=True, eq=False)
class PairSpace(Space):
    """A space whose features are about pairs of stimuli, and whose group is the identity."""

    metric: GeometricMetric
    feature_map: Callable[[Representation], Array]
    about_pairs = True

    def features(self, representation: Representation) -> Array:
        return self.feature_map(representation)

    def group(self, shape: Shape) -> Solver:
        return IdentitySolver()


@dataclass
class VectorComparer(Comparer):
    """For features that are one long vector each, so that a tile of pairs is one product."""

    # Gives a vector with the inner products of the features, and no more entries than a triangle of stimuli × stimuli.
    vector: Callable[[Representation], Array]
    ground: Ground
    job: Job

    device_arrays = ("vector",)

    def prepare(self, representation: Representation) -> Prepared:
        vector = self.vector(representation)
        size = scaled_norm(vector)
        require_variance(size, self.ground, representation.label)
        return {"vector": unit(vector, size, self.job.precision)[None], "norm": size}

    def compare(self, left: Block, right: Block, rows: Array, columns: Array) -> Array:
        def residual(k: int, sign: float) -> float:
            return norm(to_host(sign * left["vector"][int(rows[k])] - right["vector"][int(columns[k])]))

        cosines = to_host(cross_products(left["vector"], right["vector"], rows, columns)).ravel()
        angles = to_angles(cosines, self.job.precision, residual)
        return from_angles(self.ground, angles, left["norm"][rows], right["norm"][columns])

    def cost(self, shape: Shape) -> Cost:
        length = shape[0] * (shape[0] + 1) // 2
        size = np.dtype(self.job.precision).itemsize * length
        return Cost(size, 80 * length + 32 * shape[0] * shape[-1], 64, 4 * length, 16 * length)


@dataclass
class OnTest(Comparer):
    """Runs another comparer on the held-out responses, of which there are `stimuli`."""

    inner: Comparer
    stimuli: int

    def prepare(self, representation: Representation) -> Prepared:
        assert representation.test is not None
        return self.inner.prepare(representation.test)

    def compare(self, left: Block, right: Block, rows: Array, columns: Array) -> Array:
        return self.inner.compare(left, right, rows, columns)

    def cost(self, shape: Shape) -> Cost:
        return self.inner.cost((self.stimuli, *shape[1:]))


class NoAlignment(Alignment):
    """Its features are the matrices that the metric compares, of whichever stimuli it is given."""

    def _transform(self, first: Representation, second: Representation) -> tuple[Array, Array]:
        method = method_of(self.metric)
        assert isinstance(method, UnalignedMethod)
        return method.features(first), method.features(second)

    def _distance(self, first: Representation, second: Representation) -> float:
        return self.metric.distance(first, second)
