"""A metric that tells what the engine asks of it."""

import threading

import shapemetrics as sm
from shapemetrics.core.metric import Metric, method_of
from shapemetrics.metrics.methods.aligned import AlignedMethod, ShapeComparer


class Counting(Metric):
    """Procrustes, keeping count."""

    def __init__(self, before_tile=lambda: None):
        self.prepared, self.pairs, self.before_tile, self.lock = [], 0, before_tile, threading.Lock()

    def _method(self):
        plain = method_of(sm.Procrustes())
        return CountingMethod(self, plain.traits, plain.description, plain.space)


class CountingMethod(AlignedMethod):
    def bind(self, shapes):
        return self.metric

    def comparer(self, job):
        metric = self.metric

        class Comparer(ShapeComparer):
            def prepare(self, representation):
                metric.prepared.append(representation.label)
                return super().prepare(representation)

            def compare(self, left, right, rows, columns):
                metric.before_tile()
                with metric.lock:
                    metric.pairs += len(rows)
                return super().compare(left, right, rows, columns)

        return Comparer(self.space, job)
