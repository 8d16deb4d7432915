"""Distances within and between the groups that a column of metadata makes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from shapemetrics.core.distances import Distances, neuron_counts, provenance
from shapemetrics.core.labels import label_text
from shapemetrics.report.colors import coloring
from shapemetrics.report.text import printable
from shapemetrics.support.types import Array


@dataclass(frozen=True)
class Contrast:
    name: str
    groups: int
    members: int
    within: float
    between: float
    # The share of the variance of log neuron count that the groups explain, adjusted for their number.
    count_share: float | None
    # Whether the column is the neuron count itself, as a network's width may be.
    is_count: bool


def group_contrasts(distances: Distances) -> list[Contrast]:
    """One for each column that makes groups."""
    counts = neuron_counts(distances)
    found = (
        _contrast(printable(name), column, distances.values, counts)
        for name, column in (provenance(distances).metadata or {}).items()
        if coloring(name, column).numbers is None
    )
    return [contrast for contrast in found if contrast is not None]


def _contrast(name: str, column: Sequence[Any], values: Array, counts: Array | None) -> Contrast | None:
    """Mean distances among those that have a value. None unless there are pairs both within and between groups."""
    rows = np.array([k for k, value in enumerate(column) if value is not None], dtype=np.intp)
    _, codes, sizes = np.unique([label_text(column[k]) for k in rows], return_inverse=True, return_counts=True)
    if not 1 < len(sizes) < len(rows):
        return None
    among = values if len(rows) == len(values) else values[np.ix_(rows, rows)]
    same, pairs = codes[:, None] == codes, int(sizes @ (sizes - 1))
    within = float(among.sum(where=same)) / pairs
    between = float(among.sum(where=~same)) / (len(rows) * (len(rows) - 1) - pairs)
    share = None
    if counts is not None and np.ptp(counts[rows]):
        logs = np.log(counts[rows])
        residuals = logs - (np.bincount(codes, logs) / sizes)[codes]
        share = max(0.0, float(1 - residuals @ residuals / (len(rows) - len(sizes)) / logs.var(ddof=1)))
    is_count = counts is not None and all(column[k] == int(counts[k]) for k in rows)
    return Contrast(name, len(sizes), len(rows), within, between, share, is_count)
