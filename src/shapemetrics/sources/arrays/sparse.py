"""Sparse matrices, filled in. Every index is checked, which SciPy's `toarray` does not do."""

import numpy as np

from shapemetrics.sources.files import damaged
from shapemetrics.support.types import Array, Shape


def from_entries(values: Array, places: tuple[Array, ...], shape: Shape) -> Array:
    """The array with these values at these places, which are a vector of indices for each axis.

    Values at one place add up. Integers and booleans keep their type if it holds the sums, and are widened if not.
    """
    for indices, size in zip(places, shape, strict=False):
        if len(indices) != len(values) or (len(indices) and not 0 <= indices.min() <= indices.max() < size):
            raise damaged("the indices of a sparse matrix do not fit its values or its shape")
    array = np.zeros(shape, values.dtype)
    array[places] = values
    if np.count_nonzero(array) == np.count_nonzero(values):  # No value has overwritten another.
        return array
    whole = values.dtype.kind in "biu"
    sums = np.zeros(shape, np.promote_types(values.dtype, np.int64) if whole else np.float64)
    np.add.at(sums, places, values.astype(sums.dtype))
    narrow = sums.astype(values.dtype)
    return sums if whole and not np.array_equal(narrow, sums) else narrow


def from_columns(values: Array, rows: Array, starts: Array, shape: Shape) -> Array:
    """The matrix in compressed sparse columns. Room that was reserved after the last entry is passed over."""
    counts: Array = np.diff(starts.astype(np.int64))
    if len(counts) != shape[1] or counts.min(initial=0) < 0 or counts.sum() > len(rows) or rows.dtype.kind not in "iu":
        raise damaged("the indices of a sparse matrix are out of order")
    columns = np.arange(shape[1]).repeat(counts)
    return from_entries(values[: len(columns)], (rows[: len(columns)], columns), shape)
