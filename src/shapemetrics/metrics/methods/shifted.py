"""Comparison and alignment over circular shifts, from spectra that are computed once per representation."""

import math
from dataclasses import replace

import numpy as np

from shapemetrics.core.alignment import Alignment
from shapemetrics.core.comparer import Block, Comparer, Cost, Job, Prepared
from shapemetrics.core.representation import Representation
from shapemetrics.metrics.groups.shifts import ShiftSolver, best_shift, shifted_products
from shapemetrics.metrics.methods.aligned import AlignedMethod, HeldOutComparer, ShapeAlignment, ShapeComparer, member
from shapemetrics.metrics.methods.ground import ANGLE_ERROR, from_angles, require_variance, to_angles, unit
from shapemetrics.numerics.linalg import norm
from shapemetrics.numerics.nuclear import nuclear_norms
from shapemetrics.numerics.products import to_host
from shapemetrics.support.types import Array, Shape


class ShiftMethod(AlignedMethod):
    """For a space whose group is a `ShiftSolver`."""

    def comparer(self, job: Job) -> Comparer:
        return (HeldOutShiftComparer if job.held_out else ShiftComparer)(self.space, job)

    def align(self, first: Representation, second: Representation) -> Alignment:
        return ShiftAlignment(self.metric, first, second)


class ShiftComparer(ShapeComparer):
    group: ShiftSolver

    def __post_init__(self) -> None:
        super().__post_init__()
        self.device_arrays = ("spectrum",)

    def prepare(self, representation: Representation) -> Prepared:
        features = self.space.fit(representation, any_basis=True).values
        size = norm(features)
        require_variance(size, self.space.ground, representation.label)
        mixing: Array | float = 1 / size if size else 0.0
        if len(self.job.shapes) > 2:
            # Nearly uncorrelated channels tighten the bound that rules shifts out, which pays over several pairs.
            # Any rotation is exact, so a sample of rows is enough to choose it.
            sample = features[:: len(features) // 4096 | 1]
            mixing = mixing * np.linalg.eigh(sample.T @ sample).eigenvectors
        return {"spectrum": self.group.spectrum(features, mixing, self.job.precision), "norm": size}

    def compare(self, left: Block, right: Block, rows: Array, columns: Array) -> Array:
        spectra = [(left["spectrum"][int(i)], right["spectrum"][int(j)]) for i, j in zip(rows, columns, strict=True)]
        error = ANGLE_ERROR[self.job.precision]
        found = [best_shift(shifted_products(*pair, self.group.grid, self.job.threads), error) for pair in spectra]

        def residual(k: int, sign: float) -> float:
            A, B = (self.group.features(to_host(spectrum)) for spectrum in spectra[k])
            return self.group.align_at(A, B, found[k][0]).residual(sign * A, B)

        angles = to_angles(np.array([cosine for _, cosine in found]), self.job.precision, residual)
        return from_angles(self.space.ground, angles, left["norm"][rows], right["norm"][columns])

    def cost(self, shape: Shape) -> Cost:
        return _with_spectrum(self, super().cost(shape), shape, keeps_features=False)


class HeldOutShiftComparer(HeldOutComparer):
    group: ShiftSolver

    def prepare(self, representation: Representation) -> Prepared:
        prepared = super().prepare(representation)
        return {**prepared, "spectrum": self.group.spectrum(prepared["features"].T)}

    def _cosines(self, left: Block, right: Block, rows: Array, columns: Array) -> Array:
        cosines = []
        for i, j in zip(rows, columns, strict=True):
            products = shifted_products(left["spectrum"][i], right["spectrum"][j], self.group.grid)
            position, _ = best_shift(products)
            T = self.group.solve(products[position, : left["width"][i], : right["width"][j]])
            moved = self.group.roll(member(right, "test", j), position) @ T
            cosines.append(np.einsum("ij,ij", member(left, "test", i), moved))
        return np.array(cosines)

    def cost(self, shape: Shape) -> Cost:
        return _with_spectrum(self, super().cost(shape), shape, keeps_features=True)


def _with_spectrum(
    comparer: ShiftComparer | HeldOutShiftComparer, cost: Cost, shape: Shape, *, keeps_features: bool
) -> Cost:
    """The cost of plain features, with a spectrum beside them or in their place, and products at every shift."""
    (height, width), channels = comparer.group.grid, comparer.space.matrix_shape(shape)[1]
    spectrum = math.ceil(cost.prepared * 2 * (width // 2 + 1) / width)
    products = height * width * channels**2
    return replace(
        cost,
        prepared=spectrum + cost.prepared * keeps_features,
        pair=0,
        operations=products * (4 * shape[0] + 400),
        tile=cost.tile + 80 * products,
    )


class ShiftAlignment(ShapeAlignment):
    _group: ShiftSolver

    def shift_distances(self) -> Array:
        """Height × width: the distance on the fitting stimuli after rolling Y by (i, j), at `[i, j]`."""
        norms = [norm(fit.values) for fit in self._fits]
        A, B = (unit(fit.values, size) for fit, size in zip(self._fits, norms, strict=True))
        cosines = nuclear_norms(shifted_products(self._group.spectrum(A), self._group.spectrum(B), self._group.grid))
        angles = to_angles(
            cosines, "float64", lambda position, sign: self._group.align_at(A, B, position).residual(sign * A, B)
        )
        return from_angles(self._space.ground, angles, *norms).reshape(self._group.grid)
