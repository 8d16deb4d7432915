"""Metrics that compare stimuli × stimuli matrices, and so have no alignment to fit."""

from abc import abstractmethod
from dataclasses import dataclass, replace

from shapemetrics.core.alignment import Alignment
from shapemetrics.core.comparer import Block, Comparer, Cost, Job, Prepared
from shapemetrics.core.metric import Metric
from shapemetrics.core.representation import Representation
from shapemetrics.support.notes import note
from shapemetrics.support.types import Array, Shape


class Unaligned(Metric):
    """On held-out stimuli, such a metric is the ordinary distance there."""

    @abstractmethod
    def _featurize(self, representation: Representation) -> Array:
        """The matrix that is compared."""

    @abstractmethod
    def _in_sample(self, job: Job) -> Comparer: ...

    def _comparer(self, job: Job) -> Comparer:
        if not job.held_out:
            return self._in_sample(job)
        note(f"{type(self).__name__} fits no alignment, so its held-out distance is its plain one on the test stimuli.")
        shapes = tuple((job.held_out, *shape[1:]) for shape in job.shapes)
        return OnTest(self._in_sample(replace(job, shapes=shapes, held_out=0)), job.held_out)

    def _align(self, first: Representation, second: Representation) -> Alignment:
        # For the errors of input that has no distance.
        self.distance(first, second)
        return NoAlignment(self, first, second)


@dataclass
class OnTest(Comparer):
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
    metric: Unaligned

    def _transform(self, first: Representation, second: Representation) -> tuple[Array, Array]:
        return self.metric._featurize(first), self.metric._featurize(second)

    def _distance(self, first: Representation, second: Representation) -> float:
        return self.metric.distance(first, second)
