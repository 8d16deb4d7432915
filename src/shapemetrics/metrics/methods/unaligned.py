"""The method of metrics that compare stimuli × stimuli matrices, and so have no alignment to fit."""

from abc import abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from shapemetrics.core.alignment import Alignment, Residual
from shapemetrics.core.comparer import Block, Comparer, Cost, Job, Prepared
from shapemetrics.core.metric import Method, Metric, method_of
from shapemetrics.core.representation import Representation
from shapemetrics.core.traits import Ground
from shapemetrics.metrics.groups.base import IdentitySolver, Solver
from shapemetrics.metrics.methods.ground import from_angles, require_variance, to_angles, unit
from shapemetrics.metrics.methods.space import GeometricMetric, Space, at_one_scale
from shapemetrics.numerics.linalg import norm, scaled_norm
from shapemetrics.numerics.products import cross_products, to_host
from shapemetrics.support.errors import InputError
from shapemetrics.support.notes import note
from shapemetrics.support.types import Array, Shape


class UnalignedMethod(Method):
    """A subclass writes `matrix` and `in_sample`. On held-out stimuli, such a metric is the ordinary distance there."""

    @abstractmethod
    def matrix(self, representation: Representation) -> Array:
        """What is compared, as `Alignment.transform` shows it: a Gram matrix, say, or a column of dissimilarities."""

    @abstractmethod
    def in_sample(self, job: Job) -> Comparer:
        """The comparer for a job without held-out stimuli."""

    def features(self, representation: Representation) -> Array:
        """The matrix, refused if it is zero where an angle is wanted."""
        matrix = self.matrix(representation)
        if self.traits.ground:
            require_variance(scaled_norm(matrix), self.traits.ground, representation.label)
        return matrix

    def by_stimulus(self, squares: Array) -> Array:
        """Each stimulus's part of an array that is laid out like `matrix`. By default, the sum of its row."""
        return squares.reshape(len(squares), -1).sum(axis=1)

    def check(self, shapes: Mapping[str, Shape]) -> None:
        """Any widths can be compared."""

    def comparer(self, job: Job) -> Comparer:
        if not job.held_out:
            return self.in_sample(job)
        name = type(self.metric).__name__
        note(f"{name} fits no alignment, so its held-out distance is its plain one on the test stimuli.")
        shapes = tuple((job.held_out, *shape[1:]) for shape in job.shapes)
        return HeldOutOnly(self.in_sample(replace(job, shapes=shapes, held_out=0)), job.held_out)

    def align(self, first: Representation, second: Representation) -> Alignment:
        # Computed only so that input which has no distance is refused here too.
        self.metric.distance(first, second)
        return NoAlignment(self.metric, first, second)


@dataclass(frozen=True, eq=False)
class PairSpace(Space):
    """A space whose features are about pairs of stimuli, and whose group is the identity."""

    metric: GeometricMetric
    about_pairs = True

    def features(self, representation: Representation) -> Array:
        return _features(self.metric, representation)

    def group(self, shape: Shape) -> Solver:
        return IdentitySolver()


@dataclass
class VectorComparer(Comparer):
    """For features that are one long vector each, so that a tile of pairs is one product."""

    # Flattens the features so that inner products are kept.
    vector: Callable[[Representation], Array]
    ground: Ground
    job: Job
    # The vector has an entry for each pair of stimuli, and not just for each stimulus. Tiles are sized by this.
    about_pairs: bool = False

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
        length = shape[0] * (shape[0] + 1) // 2 if self.about_pairs else shape[0]
        size = np.dtype(self.job.precision).itemsize * length
        return Cost(size, 80 * length + 32 * shape[0] * shape[-1], 64, 4 * length, 16 * length)


@dataclass
class HeldOutOnly(Comparer):
    """Runs an in-sample comparer on the held-out responses alone. `stimuli` is their number of rows."""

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
        return _features(self.metric, first), _features(self.metric, second)

    def _distance(self, first: Representation, second: Representation) -> float:
        return self.metric.distance(first, second)

    def _across(self, one: Representation, side: int) -> Array:
        raise InputError(
            f"{type(self.metric).__name__} fits no map between neurons, so it cannot take one side into the other's. "
            "Use a metric such as Procrustes or Linear."
        )

    def _residual(self, first: Representation, second: Representation) -> Residual:
        method = method_of(self.metric)
        assert isinstance(method, UnalignedMethod)
        if method.traits.ground is None:
            raise InputError(
                f"The squared {type(self.metric).__name__} distance is not a sum over stimuli, so they have no shares "
                "of it. Use a metric such as Procrustes, Linear or CKA."
            )
        size, A, B = at_one_scale(method.traits.ground, *self._transform(first, second))
        return Residual(size, method.by_stimulus((A - B) ** 2))


def _features(metric: Metric, representation: Representation) -> Array:
    method = method_of(metric)
    assert isinstance(method, UnalignedMethod)
    return method.features(representation)
