"""One distance between representations that are already checked, without the engine's overhead."""

import numpy as np

from shapemetrics.core.comparer import Job, stack
from shapemetrics.core.metric import Metric, method_of
from shapemetrics.core.representation import Representation


def measure(metric: Metric, first: Representation, second: Representation) -> float:
    """The distance, or where both have a `test` the held-out one, with unseen variance counted as unmatched."""
    method = method_of(metric)
    method.check({first.label: first.shape, second.label: second.shape})
    held_out = 0 if first.test is None else len(first.test.values)
    comparer = method.comparer(Job((first.shape, second.shape), held_out=held_out, keep_unmatched=bool(held_out)))
    left, right = (stack([comparer.prepare(one)]) for one in (first, second))
    only = np.zeros(1, dtype=np.intp)
    return float(comparer.compare(left, right, only, only)[0])
