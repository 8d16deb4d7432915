"""All pairs under a recipe, aligned on some stimuli and measured on others."""

import math

import numpy as np

from shapemetrics.core.comparer import Block, Prepared
from shapemetrics.core.representation import Representation
from shapemetrics.metrics.methods.ground import from_angles, require_variance, to_angles, unit
from shapemetrics.metrics.methods.in_sample import ShapeComparer, member
from shapemetrics.metrics.methods.unseen import new_features, restrict
from shapemetrics.numerics.linalg import norm
from shapemetrics.support.types import Array


class HeldOutComparer(ShapeComparer):
    def __post_init__(self) -> None:
        super().__post_init__()
        self.device_arrays = ()

    def prepare(self, representation: Representation) -> Prepared:
        assert representation.test is not None
        any_basis = self.group._any_basis
        fit = self.metric._fit(representation, any_basis=any_basis, warn=False)
        fit = restrict(fit, self.group, any_basis=any_basis)
        size, width = norm(fit.values), fit.values.shape[1]
        require_variance(size, self.metric.ground, fit.label)
        responses = self.metric._matrix(representation.test)
        test = new_features(fit, responses, self.metric.ground, keep_unmatched=self.job.keep_unmatched)
        return {
            # Always float64: away from the optimum, an error in the fitted map is an error in the distance.
            "features": unit(fit.values, size).T,
            "test": unit(test.values, test.norm, self.job.precision).T,
            "norm": test.norm * self.group._weight(width),
            "unmatched": test.unmatched,
            "width": width,
            "rank": width,
        }

    def compare(self, left: Block, right: Block, rows: Array, columns: Array) -> Array:
        def residual(k: int, sign: float) -> float:
            i, j = rows[k], columns[k]
            match = self.group._match(member(left, "features", i), member(right, "features", j))
            matched = match.residual(sign * member(left, "test", i), member(right, "test", j))
            return math.sqrt(matched**2 + left["unmatched"][i] + right["unmatched"][j])

        angles = to_angles(self._cosines(left, right, rows, columns), self.job.precision, residual)
        return from_angles(self.metric.ground, angles, left["norm"][rows], right["norm"][columns])

    def _cosines(self, left: Block, right: Block, rows: Array, columns: Array) -> Array:
        fitting, testing = (self._batch(left, right, rows, columns, name).trimmed() for name in ("features", "test"))
        maps = map(self.group._solve, fitting)
        return np.array([np.einsum("ij,ji", C, T) for C, T in zip(testing, maps, strict=True)])
