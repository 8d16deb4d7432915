"""The matrix that an analysis is given: a `Distances`, or a user's own, checked."""

from dataclasses import replace
from typing import Any

import numpy as np

from shapemetrics.core.convert import to_numpy
from shapemetrics.core.distances import Distances, Record, provenance
from shapemetrics.core.labels import positions, unique_labels
from shapemetrics.support.checks import is_a
from shapemetrics.support.errors import InputError, counted, listing
from shapemetrics.support.files import is_path
from shapemetrics.support.notes import note
from shapemetrics.support.types import Array

# Distances this small, relative to the largest, are rounding noise around 0.
NEGLIGIBLE = 1e-7


def as_distances(data: Any) -> Distances:
    """Distances among at least two networks, exactly symmetric and with a zero diagonal. Every kind is accepted."""
    if hasattr(data, "coordinates"):
        raise InputError("These are coordinates, but this analysis takes distances. Pass the result of sm.pairwise.")
    distances, eps = _read(data)
    if provenance(distances).columns is not None:
        distances = _as_square(distances, labelled=isinstance(data, Distances))
    if len(distances) < 2:
        raise InputError("There is only one network, but this analysis needs the distances among at least 2.")
    values, labels = distances.values, distances.labels
    # A distance computed as the root of its square is accurate only to about √eps.
    slack = max(4 * eps**0.5, 1e-6) * values.max()
    if (diagonal := np.diag(values)).max() > slack:
        k = int(diagonal.argmax())
        raise InputError(
            f"The distance from {labels[k]!r} to itself is {diagonal[k]:.3g}, not 0. If these are similarities, such "
            "as correlations or CKA, pass np.arccos of them. For distances between representations, use sm.pairwise."
        )
    if not diagonal.any() and np.array_equal(values, values.T):
        return distances
    if (gaps := np.abs(values - values.T)).max() > slack:
        i, j = np.unravel_index(gaps.argmax(), gaps.shape)
        raise InputError(
            f"The matrix is not symmetric: {labels[i]!r} to {labels[j]!r} is {values[i, j]:.6g}, but the reverse is "
            f"{values[j, i]:.6g}. Fill in both triangles, or pass (D + D.T) / 2 if their mean is what you want."
        )
    values = (values + values.T) / 2
    np.fill_diagonal(values, 0)
    return replace(distances, values=values)


def as_metric(data: Any, consequence: str) -> Distances:
    """As `as_distances`, for an analysis that assumes a metric. The warning ends with what follows if it is none."""
    distances = as_distances(data)
    if distances.kind == "corrected":
        note(
            "Distances that are corrected for noise are not a metric: they break the triangle inequality, and "
            f"different recordings can be 0 apart. {consequence}"
        )
    return distances


def as_rectangle(data: Any) -> Distances:
    """Distances from queries (rows) to references (columns), finite and not negative."""
    return _read(data)[0]


def _read(data: Any) -> tuple[Distances, float]:
    """Finite distances that are not negative, and the machine epsilon of the precision that they came in."""
    if isinstance(data, Distances):
        distances, eps = data, float(np.finfo(data.details.get("precision", "float64")).eps)
    else:
        values, eps = _numbers(data)
        rows, columns = (data.index, data.columns) if is_a(data, "pandas", "DataFrame") else map(range, values.shape)
        distances = Distances(values, _records(rows), _columns=_records(columns))
    values = distances.values
    _refuse(distances, ~np.isfinite(values), "NaN or infinite", "Fill them in, or leave those networks out.")
    if values.min() < 0:
        slack = max(NEGLIGIBLE, 4 * eps) * values.max()
        _refuse(distances, values < -slack, "negative", "Distances are at least 0: convert similarities first.")
        distances = replace(distances, values=np.maximum(values, 0))
    return distances, eps


def _numbers(data: Any) -> tuple[Array, float]:
    if is_path(data):
        raise InputError(f"{str(data)!r} is a path, not a matrix of distances. Read it with sm.load_distances(path).")
    if is_a(data, "scipy.sparse", "sparray", "spmatrix"):
        raise InputError("A sparse matrix leaves distances out. Pass a dense one that holds every pair.")
    remedy = "For representations, compute it with sm.pairwise(networks), or sm.cross for new networks."
    try:
        values, eps = to_numpy(data, "D")
    except InputError as error:
        if is_a(data, "pandas", "DataFrame"):
            remedy = "If its first column holds the labels, read it with index_col=0."
        raise InputError(f"The distances must be a matrix of real numbers. {remedy}") from error
    if values.ndim != 2 or not values.size:
        if values.ndim == 1:
            remedy = "Expand a condensed matrix with scipy.spatial.distance.squareform; write one row as [row]."
        raise InputError(f"The distances must be a matrix, but they have shape {values.shape}. {remedy}")
    return values, eps


def _records(labels: Any) -> tuple[Record, ...]:
    return tuple(map(Record, unique_labels(labels)))


def power_of_two(values: Array) -> float:
    """A power of two near the largest magnitude. Dividing by it is exact, and keeps squares from overflowing."""
    return float(np.ldexp(0.5, np.frexp(np.abs(values).max())[1]))


def is_numbered(labels: tuple[str, ...]) -> bool:
    """Whether these are '0', '1', '2' and so on, the labels that an unlabelled sequence gets."""
    return all(label == str(k) for k, label in enumerate(labels))


def _as_square(distances: Distances, labelled: bool) -> Distances:
    """The same matrix with its columns in the order of its rows, which must be the same networks.

    Unless it is `labelled` on both sides, as a `Distances` is, a side that is only numbered takes the other's labels.
    """
    rows, columns = distances.labels, distances.columns
    if len(rows) != len(columns):
        raise InputError(
            f"The distances have shape {distances.shape}, but this analysis needs all pairs within one collection: a "
            "square matrix, as sm.pairwise(networks) gives."
        )
    if set(rows) == set(columns):
        order = positions(rows, columns)
        return replace(distances, values=distances.values[:, order], _columns=None, low=None, high=None)
    if not labelled and (is_numbered(rows) or is_numbered(columns)):
        return Distances(distances.values, _records(columns if is_numbered(rows) else rows))
    raise InputError(
        f"The rows and columns must be the same networks, but {listing(sorted(set(rows) ^ set(columns)), 4)} are on "
        "one side only. Pass all pairs within one collection, as sm.pairwise(networks) gives."
    )


def _refuse(distances: Distances, bad: Array, what: str, remedy: str) -> None:
    if bad.any():
        i, j = np.unravel_index(bad.argmax(), bad.shape)
        raise InputError(
            f"{counted(int(bad.sum()), 'distance is', 'distances are')} {what}, the first from "
            f"{distances.labels[i]!r} to {distances.columns[j]!r}. {remedy}"
        )
