"""The method of Williams et al. (2021): give each representation its features, then align each pair over a group.

With features A and B at unit norm, the cosine of the angle is the largest ⟨A, BT⟩ = trace(AᵀB T) over the group. So
a tile of pairs takes one matrix product, for all of its AᵀB, and the group's solver does the rest.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from math import prod
from typing import Any

import numpy as np

from shapemetrics.core.alignment import Alignment, AlignmentWithMaps, Residual
from shapemetrics.core.comparer import Block, Comparer, Cost, Job, Prepared
from shapemetrics.core.metric import Method, Metric, method_of, require_pair_memory
from shapemetrics.core.representation import Representation
from shapemetrics.core.rows import with_rows
from shapemetrics.metrics.features.base import Fit
from shapemetrics.metrics.groups.base import BestMap, CrossProducts, Solver
from shapemetrics.metrics.methods.ground import ANGLE_ERROR, from_angles, require_variance, to_angles, unit
from shapemetrics.metrics.methods.space import AlignedSpace, at_one_scale, new_features, note_dropped, restrict
from shapemetrics.numerics.linalg import is_triangular, narrow_factor, norm, pad_columns
from shapemetrics.numerics.products import cross_products, to_host, triangular_products
from shapemetrics.support.errors import InputError
from shapemetrics.support.types import Array, Shape

# The numbers of stimuli at which triangular features are multiplied without their zeros. With fewer it does not
# pay, and with more, float32 sums would have to be split.
_WORTH_TRIANGLES = range(200, 2049)
# The attributes of an alignment that are those of its fitted map.
_MAPS = ("rotation", "matching", "signs", "plan", "shift")


@dataclass(frozen=True, eq=False)
class AlignedMethod(Method):
    """The method of a metric that is a chain of steps, a group and a ground."""

    space: AlignedSpace

    def bind(self, shapes: Mapping[str, Shape]) -> Metric:
        return self.space.bind(shapes)

    def check(self, shapes: Mapping[str, Shape]) -> None:
        self.space.check(shapes)

    def comparer(self, job: Job) -> Comparer:
        return (HeldOutComparer if job.held_out else ShapeComparer)(self.space, job)

    def align(self, first: Representation, second: Representation) -> Alignment:
        return ShapeAlignment(self.metric, first, second)


@dataclass
class ShapeComparer(Comparer):
    """Aligns and measures on the same stimuli. A block's features are members × columns × stimuli, at unit norm."""

    space: AlignedSpace
    job: Job

    def __post_init__(self) -> None:
        self.group: Solver = self.space.group(self.job.shapes[0])
        self.device_arrays = ("features",) if self.group.any_basis else ()

    def prepare(self, representation: Representation) -> Prepared:
        fit = self.space.fit(representation, any_basis=self.group.any_basis)
        features = narrow_factor(fit.values, centered=fit.centered) if self.group.any_basis else fit.values
        size, (rows, width) = norm(features), features.shape
        require_variance(size, self.space.ground, fit.label)
        return {
            "features": unit(features, size, self.job.precision).T,
            "norm": size * self.group.weight(width),
            "width": width,
            "rank": min(width, rows - fit.centered),
            "triangular": rows in _WORTH_TRIANGLES and is_triangular(features),
        }

    def compare(self, left: Block, right: Block, rows: Array, columns: Array) -> Array:
        def residual(k: int, sign: float) -> float:
            A, B = member(left, "features", rows[k]), member(right, "features", columns[k])
            return self.group.align(A, B).residual(sign * A, B)

        cosines = self.group.cosines(self._batch(left, right, rows, columns, "features"))
        angles = to_angles(cosines, self.job.precision, residual)
        return from_angles(self.space.ground, angles, left["norm"][rows], right["norm"][columns])

    def _batch(self, left: Block, right: Block, rows: Array, columns: Array, name: str) -> CrossProducts:
        """The cross-products of these pairs' arrays of this name."""
        widths = np.column_stack([left["width"][rows], right["width"][columns]])
        self.group.require_comparable({"one representation": widths.min(), "another": widths.max()})
        if on_host := isinstance(left[name], np.ndarray):
            require_pair_memory(self.group.copies * left[name].itemsize * int(widths.prod(axis=1).max()))
        triangular = on_host and all(np.all(b.get("triangular")) for b in (left, right))
        products = (triangular_products if triangular else cross_products)(left[name], right[name], rows, columns)
        ranks = np.minimum(left["rank"][rows], right["rank"][columns])
        return CrossProducts(products, widths, ranks, ANGLE_ERROR[self.job.precision])

    def cost(self, shape: Shape) -> Cost:
        rows, neurons = self.space.matrix_shape(shape)
        # Features of unknown width are taken to be as wide as the responses.
        full = self.space.width or self.space.unpadded_width(shape) or neurons
        width = min(full, rows) if self.group.any_basis else full
        test = self.job.held_out * rows // shape[0]
        itemsize = np.dtype(self.job.precision).itemsize
        return Cost(
            prepared=((8 if test else itemsize) * rows + itemsize * test) * width,
            preparing=8 * (prod(shape) + 5 * (rows + test) * max(neurons, full)),
            pair=(56 if test else 40) * width**2,
            operations=2 * (rows + test) * width**2 + (40 if test else 10) * width**3 + 600 * width**2,
            tile=32 * (rows + test) * width + 64 * width**2,
        )


def member(block: Block, name: str, position: int) -> Array:
    """One representation's stimuli × features, without the block's padding."""
    return to_host(block[name][int(position), : int(block["width"][position])]).T


class HeldOutComparer(ShapeComparer):
    """Aligns on the fitting stimuli's 'features', and measures on those of the 'test' stimuli."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.device_arrays = ()

    def prepare(self, representation: Representation) -> Prepared:
        assert representation.test is not None
        any_basis = self.group.any_basis
        fit = self.space.fit(representation, any_basis=any_basis, warn=False)
        fit = restrict(fit, self.group, any_basis=any_basis)
        size, width = norm(fit.values), fit.values.shape[1]
        require_variance(size, self.space.ground, fit.label)
        responses = self.space.matrix(representation.test)
        test = new_features(fit, responses, self.space.ground, keep_unmatched=self.job.keep_unmatched)
        return {
            # Always float64: the map is not optimal for held-out stimuli, so its errors reach the distance in full.
            "features": unit(fit.values, size).T,
            "test": unit(test.values, test.norm, self.job.precision).T,
            "norm": test.norm * self.group.weight(width),
            "unmatched": test.unmatched,
            "width": width,
            "rank": width,
        }

    def compare(self, left: Block, right: Block, rows: Array, columns: Array) -> Array:
        def residual(k: int, sign: float) -> float:
            i, j = rows[k], columns[k]
            best_map = self.group.align(member(left, "features", i), member(right, "features", j))
            matched = best_map.residual(sign * member(left, "test", i), member(right, "test", j))
            return math.sqrt(matched**2 + left["unmatched"][i] + right["unmatched"][j])

        angles = to_angles(self._cosines(left, right, rows, columns), self.job.precision, residual)
        return from_angles(self.space.ground, angles, left["norm"][rows], right["norm"][columns])

    def _cosines(self, left: Block, right: Block, rows: Array, columns: Array) -> Array:
        """⟨A, BT⟩ of each pair's held-out features, at the T that is best for its fitting ones."""
        fitting, testing = (self._batch(left, right, rows, columns, name).trimmed() for name in ("features", "test"))
        maps = map(self.group.solve, fitting)
        return np.array([np.einsum("ij,ji", C, T) for C, T in zip(testing, maps, strict=True)])


class ShapeAlignment(AlignmentWithMaps):
    """Two fitted feature maps, and the member of the group that aligns them."""

    def __init__(self, metric: Metric, first: Representation, second: Representation) -> None:
        super().__init__(metric, first, second)
        # Copies, because the fits are used later, and the caller may change the arrays meanwhile.
        self._pair = tuple(one.copy() for one in (first, second))
        self._hashes = [one.content_hash() for one in self._pair]
        self._space: AlignedSpace = method_of(metric).space
        self._group = self._space.group(first.shape)
        self._fits = [self._space.fit(one) for one in self._pair]
        for fit in self._fits:
            require_variance(norm(fit.values), self._space.ground, fit.label)
        self._group.require_comparable({repr(fit.label): fit.values.shape[1] for fit in self._fits})
        self._best_map = self._solve(self._fits)

    def __reduce__(self) -> tuple[Any, ...]:
        # Fits hold closures, which do not pickle, and fitting is deterministic.
        return type(self), (self.metric, *self._pair)

    def __getattr__(self, name: str) -> Any:
        if name in _MAPS and hasattr(self._best_map, name):
            return getattr(self._best_map, name)
        raise AttributeError(f"This alignment has no {name!r}. Which maps are fitted depends on the metric's group.")

    def _solve(self, fits: list[Fit]) -> BestMap:
        return self._group.align(*(unit(fit.values, norm(fit.values)) for fit in fits))

    @cached_property
    def _restricted(self) -> tuple[list[Fit], BestMap]:
        """The fits and the map for new stimuli, without the directions that the fitting ones did not vary in."""
        fits = [restrict(fit, self._group) for fit in self._fits]
        return fits, self._solve(fits)

    def _features(self, *pair: Representation) -> tuple[Array, Array, BestMap]:
        """Both sides' features before the group's map, and that map."""
        if [one.content_hash() for one in pair] == self._hashes:
            return self._fits[0].values, self._fits[1].values, self._best_map
        fits, best_map = self._restricted
        A, B = (
            new_features(fit, self._space.matrix(one), self._space.ground).values
            for fit, one in zip(fits, pair, strict=True)
        )
        return A, B, best_map

    def _transform(self, first: Representation, second: Representation) -> tuple[Array, Array]:
        A, B, best_map = self._features(first, second)
        moved = best_map.apply(B)
        padded = pad_columns(A, moved.shape[1]).copy()
        return self._space.restore(padded, first.shape), self._space.restore(moved, second.shape)

    def _distance(self, first: Representation, second: Representation) -> float:
        A, B, best_map = self._features(first, second)
        a, b = unit(A, norm(A)), unit(B, norm(B))
        angle = 2 * math.atan2(best_map.residual(a, b), best_map.residual(-a, b))
        norms = (norm(side) * self._group.weight(side.shape[1]) for side in (A, B))
        return float(from_angles(self._space.ground, angle, *norms))

    def _across(self, one: Representation, side: int) -> Array:
        fits, best_map = self._restricted
        source, target, shape = fits[side], fits[1 - side], self._shapes[1 - side]
        if target.inverse is None:
            raise InputError(
                f"The features of {self.metric!r} have no inverse, so there is no way back from them to neurons. "
                "Use .transform(X, Y) for the aligned features, or a metric such as Procrustes or Linear."
            )
        features, dropped = source.transform(self._space.matrix(one))
        note_dropped(norm(features) ** 2, dropped, one.label, "the result")
        moved = (best_map if side else best_map.reversed()).apply(features)[:, : target.values.shape[1]]
        if self._space.ground == "angular":
            sizes = [norm(fit.values) * self._group.weight(fit.values.shape[1]) for fit in self._fits]
            moved *= sizes[1 - side] / sizes[side]
        return with_rows(self._space.restore(target.inverse(moved), shape).reshape(-1, *shape[1:]), one.rows)

    def _residual(self, first: Representation, second: Representation) -> Residual:
        weighted = (fit.values * self._group.weight(fit.values.shape[1]) for fit in self._fits)
        size, A, B = at_one_scale(self._space.ground, *weighted)
        # A feature map has a row for each position of each stimulus.
        stimuli = self._group.stimulus_squares(A, B, self._best_map).reshape(len(first.values), -1).sum(axis=1)
        if not (self._group.pairs_neurons and all(fit.by_neuron for fit in self._fits)):
            return Residual(size, stimuli)
        columns, neurons = self._best_map.column_squares(A, B), first.shape[-1]
        # The column of B that goes with each column of A's padding. It may be padding too.
        partners = np.abs(self._best_map.matrix[:, neurons : len(columns)]).argmax(axis=0)
        real = np.argsort(partners)[: (partners < second.shape[-1]).sum()]
        return Residual(size, stimuli, np.append(columns[:neurons], columns[neurons + real]), tuple(partners[real]))

    def _stages(self, first: Representation, second: Representation) -> tuple[Array, Array, Array]:
        A, B, best_map = self._features(first, second)
        angular = self._space.ground == "angular"
        a, b = (norm(side) * self._group.weight(side.shape[1]) if angular else 1.0 for side in (A, B))
        return A / a, B / b, best_map.apply(B) / b
