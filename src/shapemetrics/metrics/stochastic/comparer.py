"""All pairs under a stochastic metric, in sample or held out."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from shapemetrics.core.comparer import Block, Comparer, Cost, Job, Prepared
from shapemetrics.core.representation import Representation
from shapemetrics.metrics.stochastic.descent import MEMORY
from shapemetrics.metrics.stochastic.landscape import CACHED, Cloud
from shapemetrics.support.threads import blas_threads
from shapemetrics.support.types import Array, Shape

if TYPE_CHECKING:
    from shapemetrics.metrics.stochastic.base import Stochastic

# The steps that a search takes from one start, for estimates of time.
_TYPICAL_STEPS = 15


@dataclass
class StochasticComparer(Comparer):
    """Results are float64 whatever the job's precision: the search already uses float32 where that is harmless."""

    metric: "Stochastic"
    job: Job

    def prepare(self, representation: Representation) -> Prepared:
        with blas_threads(1):
            frame, cloud = self.metric._fit(representation)
            prepared = _pack("fit", cloud)
            if representation.test is not None:
                test = self.metric._new_cloud(frame, representation.test, keep_unmatched=self.job.keep_unmatched)
                prepared |= _pack("test", test)
        return prepared

    def compare(self, left: Block, right: Block, rows: Array, columns: Array) -> Array:
        pairs = [
            sorted([(left, i), (right, j)], key=lambda side: side[0]["fit/key"][side[1]].tobytes())
            for i, j in zip(rows, columns, strict=True)
        ]
        with blas_threads(1):
            landscapes = [self.metric._landscape(*(_unpack("fit", *side) for side in pair)) for pair in pairs]
            found = self.metric._search(landscapes)
            if not self.job.held_out:
                return np.array([one.distance(best.loss) for one, best in zip(landscapes, found, strict=True)])
            tests = (self.metric._landscape(*(_unpack("test", *side) for side in pair)) for pair in pairs)
            return np.array([one.distance(one.loss(best.map)) for one, best in zip(tests, found, strict=True)])

    def cost(self, shape: Shape) -> Cost:
        metric, stimuli, neurons = self.metric, shape[0], shape[-1]
        # Moments have a factor with as many rows as neurons. Held-out stimuli are taken to have as many repeats.
        height, both = 1 + shape[1], stimuli + self.job.held_out
        width = metric.width or neurons
        if metric.group == "orthogonal":
            width = min(neurons, stimuli * height, metric.n_components or neurons)
        held, working, operations = metric._effort(shape, width)
        starts = 1 if metric.group == "identity" else 3 + metric.n_restarts
        steps = 1 if metric.group == "identity" else starts * _TYPICAL_STEPS
        return Cost(
            prepared=8 * both * ((height + 1) * (width + 1) + 2) + 256,
            preparing=8 * (9 * both * height * max(neurons, width) + working),
            pair=8 * (stimuli * held + starts * (2 * MEMORY + 18) * width**2),
            operations=steps * (stimuli * operations + 40 * width**3 + 1e6),
            tile=8 * (both * held + 8 * min(max(CACHED, starts * working), starts * both * working)),
        )


def _pack(part: str, cloud: Cloud) -> Prepared:
    """The arrays with their shapes, since a block pads them, and padding would change a search's rounding."""
    shapes = {f"shape/{part}/{name}": np.array(array.shape, dtype=np.intp) for name, array in cloud.items()}
    return {f"{part}/{name}": array for name, array in cloud.items()} | shapes


def _unpack(part: str, block: Block, position: int) -> Cloud:
    return {
        name.partition("/")[2]: np.array(arrays[(position, *map(slice, block[f"shape/{name}"][position]))], order="C")
        for name, arrays in block.items()
        if name.startswith(part)
    }
