"""All pairs under a recipe: features at unit norm, one product per tile, and the group's best score."""

from dataclasses import dataclass
from math import prod
from typing import TYPE_CHECKING

import numpy as np

from shapemetrics.core.comparer import Block, Comparer, Cost, Job, Prepared
from shapemetrics.core.representation import Representation
from shapemetrics.metrics.groups.base import Batch, Group
from shapemetrics.metrics.methods.ground import ANGLE_ERROR, from_angles, require_variance, to_angles, unit
from shapemetrics.numerics.linalg import is_triangular, narrow_factor, norm
from shapemetrics.numerics.products import cross_products, to_host, triangular_products
from shapemetrics.support.types import Array, Shape

if TYPE_CHECKING:
    from shapemetrics.metrics.recipe import Recipe

# Numbers of stimuli at which skipping a triangle's zeros pays. Beyond, float32 sums would need splitting.
_WORTH_TRIANGLES = range(200, 2049)


@dataclass
class ShapeComparer(Comparer):
    metric: "Recipe"
    job: Job

    def __post_init__(self) -> None:
        self.group: Group = self.metric._group(self.job.shapes[0])
        self.device_arrays = ("features",) if self.group._any_basis else ()

    def prepare(self, representation: Representation) -> Prepared:
        fit = self.metric._fit(representation, any_basis=self.group._any_basis)
        features = narrow_factor(fit.values, centered=fit.centered) if self.group._any_basis else fit.values
        size, (rows, width) = norm(features), features.shape
        require_variance(size, self.metric.ground, fit.label)
        return {
            "features": unit(features, size, self.job.precision).T,
            "norm": size * self.group._weight(width),
            "width": width,
            "rank": min(width, rows - fit.centered),
            "triangular": rows in _WORTH_TRIANGLES and is_triangular(features),
        }

    def compare(self, left: Block, right: Block, rows: Array, columns: Array) -> Array:
        def residual(k: int, sign: float) -> float:
            A, B = member(left, "features", rows[k]), member(right, "features", columns[k])
            return self.group._match(A, B).residual(sign * A, B)

        cosines = self.group._cosines(self._batch(left, right, rows, columns, "features"))
        angles = to_angles(cosines, self.job.precision, residual)
        return from_angles(self.metric.ground, angles, left["norm"][rows], right["norm"][columns])

    def _batch(self, left: Block, right: Block, rows: Array, columns: Array, name: str) -> Batch:
        widths = np.column_stack([left["width"][rows], right["width"][columns]])
        self.group._require_comparable({"one representation": widths.min(), "another": widths.max()})
        triangular = isinstance(left[name], np.ndarray) and all(np.all(b.get("triangular")) for b in (left, right))
        products = (triangular_products if triangular else cross_products)(left[name], right[name], rows, columns)
        ranks = np.minimum(left["rank"][rows], right["rank"][columns])
        return Batch(products, widths, ranks, ANGLE_ERROR[self.job.precision])

    def cost(self, shape: Shape) -> Cost:
        rows, neurons = self.metric._matrix_shape(shape)
        # Features of unknown width are taken to be as wide as the responses.
        full = self.metric._width or self.metric._feature_width(shape) or neurons
        width = min(full, rows) if self.group._any_basis else full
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
