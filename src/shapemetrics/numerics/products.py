"""Products over a tile of pairs, for NumPy arrays and torch tensors alike."""

import itertools
from typing import Any

import numpy as np

from shapemetrics.support.types import Array, Tensor

# One large product beats many small ones even if this share of it is thrown away.
_TOLERABLE_WASTE = 0.25
# Longer float32 sums are split, and their parts added in float64, so that rounding does not build up.
# Discrete responses give many equal terms, which all round one way. NumPy's BLAS sums in short runs by itself.
_LONGEST_FLOAT32_SUM = {"numpy": 2048, "torch": 512}
_TRIANGLE_STRIPS = 6


def namespace(tensor: Tensor) -> Any:
    """The array API of this array's library."""
    if isinstance(tensor, np.ndarray):
        return np
    from array_api_compat import array_namespace

    return array_namespace(tensor)


def to_host(tensor: Tensor) -> Array:
    """A float64 NumPy array."""
    return np.asarray(tensor if isinstance(tensor, np.ndarray | np.generic) else tensor.cpu(), dtype=np.float64)


def inner_products(left: Tensor, right: Tensor) -> Tensor:
    """left @ rightᵀ, over the last two axes. A long float32 sum is taken in parts, which are added in float64."""
    xp, length = namespace(left), left.shape[-1]
    step = _LONGEST_FLOAT32_SUM["numpy" if xp is np else "torch"]
    if left.dtype == xp.float64 or length <= step:
        return left @ right.mT
    parts = (left[..., k : k + step] @ right[..., k : k + step].mT for k in range(0, length, step))
    total = xp.astype(next(parts), xp.float64)
    for part in parts:
        total += part
    # The next steps run in float64 on the CPU, but stay in float32 on a GPU.
    return total if xp is np else xp.astype(total, left.dtype)


def triangular_products(left: Array, right: Array, rows: Array, columns: Array) -> Array:
    """`cross_products` of upper triangular matrices, which passes over most of their zeros."""
    products = np.empty((len(rows), left.shape[1], right.shape[1]), dtype=left.dtype)
    edges = np.linspace(0, max(products.shape[1:]), _TRIANGLE_STRIPS + 1).astype(int)
    for C, A, B in zip(products, (left[i] for i in rows), (right[j] for j in columns), strict=True):
        # A and B are zero left of their diagonals, so C[i, j] sums only over the columns from max(i, j) on. The
        # entries whose max(i, j) lies in start:stop form an L, and its two arms can skip the columns before `start`.
        for start, stop in itertools.pairwise(edges):
            np.matmul(A[start:stop, start:], B[:stop, start:].T, out=C[start:stop, :stop])
            np.matmul(A[:start, start:], B[start:stop, start:].T, out=C[:start, start:stop])
    return products


def cross_products(left: Tensor, right: Tensor, rows: Array, columns: Array) -> Tensor:
    """`left[rows[k]] @ right[columns[k]].T` for each k, from as few matrix products as the pairs allow.

    `left` and `right` are representations × neurons × stimuli, and `rows` is sorted. Pairs that nearly fill a
    rectangle of rows × columns take one product of the stacked matrices. Any other set is split until its parts do.
    """
    xp = namespace(left)
    top, first = int(rows[0]), int(columns.min())
    height, width = int(rows[-1]) + 1 - top, int(columns.max()) + 1 - first
    if len(rows) >= (1 - _TOLERABLE_WASTE) * height * width:
        stimuli = left.shape[2]
        product = inner_products(
            xp.reshape(left[top : top + height], (-1, stimuli)),
            xp.reshape(right[first : first + width], (-1, stimuli)),
        )
        blocks = xp.reshape(product, (height, left.shape[1], width, right.shape[1]))
        return xp.permute_dims(blocks, (0, 2, 1, 3))[rows - top, columns - first]
    split = int(np.searchsorted(rows, top + height // 2)) if height > 1 else len(rows) // 2
    halves = (slice(split), slice(split, None))
    if height > 1 and (before := columns[:split] < columns[split:].min()).any() and not before.all():
        # The upper rows of a triangle: a smaller triangle, and a full rectangle beside it.
        parts = [np.flatnonzero(before), np.flatnonzero(~before), np.arange(split, len(rows))]
        joined = xp.concat([cross_products(left, right, rows[part], columns[part]) for part in parts])
        return joined[np.argsort(np.concatenate(parts))]
    return xp.concat([cross_products(left, right, rows[half], columns[half]) for half in halves])
