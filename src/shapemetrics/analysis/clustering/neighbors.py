"""Each network's nearest neighbours."""

from typing import TYPE_CHECKING, Any

import numpy as np

from shapemetrics.analysis.matrix import as_distances, as_rectangle, is_numbered
from shapemetrics.core.distances import Distances, provenance
from shapemetrics.core.result import ResultTable
from shapemetrics.support.checks import check_integer

if TYPE_CHECKING:
    import pandas as pd


def neighbors(D: Any, k: int) -> "pd.DataFrame":
    """The k networks nearest to each, other than itself. Of equally near ones, the earlier comes first.

    Parameters
    ----------
    D : Distances, data frame or array
        All pairs within a collection, or queries × references as from `sm.cross`. A square array is all pairs.
        In a result of `sm.cross`, a query that is also a reference finds itself.
    k : int

    Returns
    -------
    data frame
        With k rows for each network, and the columns 'label', 'rank' (from 1), 'neighbor' and 'distance'.

    Examples
    --------
    >>> D = sm.pairwise({"a": [1, -1, 0], "b": [1, 1, -2], "c": [2, -1, -1]})
    >>> sm.neighbors(D, 1).round(2)
      label  rank neighbor  distance
    0     a     1        c      0.52
    1     b     1        c      1.05
    2     c     1        a      0.52
    """
    distances = as_rectangle(D)
    if within := provenance(distances).columns is None or (not isinstance(D, Distances) and _is_all_pairs(distances)):
        distances = as_distances(D)
    values = distances.values.copy()
    k = check_integer("k", k, 1, values.shape[1] - within)
    if within:
        np.fill_diagonal(values, np.inf)
    nearest = values.argsort(axis=1, kind="stable")[:, :k]
    columns = {
        "label": [label for label in distances.labels for _ in range(k)],
        "rank": np.tile(np.arange(1, k + 1), len(values)),
        "neighbor": np.array(distances.columns, dtype=object)[nearest.ravel()].tolist(),
        "distance": np.take_along_axis(values, nearest, axis=1).ravel(),
    }
    return ResultTable(columns).frame()


def _is_all_pairs(distances: Distances) -> bool:
    """Whether the rows and columns of a user's own matrix can be the same networks."""
    rows, columns = distances.labels, distances.columns
    return len(rows) == len(columns) and (set(rows) == set(columns) or is_numbered(rows) or is_numbered(columns))
