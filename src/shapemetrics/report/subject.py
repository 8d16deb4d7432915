"""The distances that are to be drawn, and the facts that may colour them."""

from dataclasses import replace
from typing import Any

import numpy as np

from shapemetrics.analysis.clustering.hierarchical import Clustering
from shapemetrics.analysis.covariates import NEURONS
from shapemetrics.analysis.embedding.coordinates import Embedding
from shapemetrics.analysis.matrix import as_distances, as_rectangle
from shapemetrics.core.distances import Distances, Record, distinct_pairs, neuron_counts, provenance
from shapemetrics.core.metadata import Columns
from shapemetrics.core.metric import traits_of
from shapemetrics.support.errors import InputError

_ROUNDING = 1e-12


def square(D: Any) -> Distances:
    """Checked distances within one collection. Unlike an analysis, a display takes a collection of one."""
    if isinstance(D, Embedding | Clustering):
        source, figure = ("embed", "embedding") if isinstance(D, Embedding) else ("cluster", "dendrogram")
        raise InputError(
            f"This takes distances, but was given a result of sm.{source}. Pass the distances that it came from, or "
            f"draw it with sm.plot.{figure}."
        )
    if (
        isinstance(D, Distances)
        and (columns := provenance(D).columns) is not None
        and _identities(provenance(D).rows) != _identities(columns)
    ):
        raise InputError(
            f"These are the {D.shape[0]:,} × {D.shape[1]:,} distances from one collection to another, as sm.cross "
            "gives, but a tree and a map need all pairs within one. Pass sm.pairwise of all the representations, "
            "or look at D.to_frame()."
        )
    if getattr(D, "shape", None) == (1, 1):
        return replace(as_rectangle(D), _columns=None)
    distances = as_distances(D)
    # Scaled up to fill a figure, rounding noise would look like structure. An angle has a scale to tell it by.
    if traits_of(distances.metric).ground == "angular" and distances.values.max() <= _ROUNDING:
        return replace(distances, values=np.zeros(distances.shape))
    return distances


def _identities(records: tuple[Record, ...]) -> set[tuple[str, str | None]]:
    # Two lists get the same labels, so only their contents tell them apart.
    return {(record.label, record.hash) for record in records}


def facts(distances: Distances) -> Columns:
    """The metadata, and the numbers of neurons where they differ."""
    columns, counts = dict(provenance(distances).metadata or {}), neuron_counts(distances)
    if counts is not None and np.ptp(counts):
        columns.setdefault(NEURONS, counts.tolist())
    return columns


def color_range(distances: Distances) -> tuple[float, float]:
    """The ends of a heatmap's scale. The diagonal's zeros would waste most of it, and rounding noise fill it."""
    pairs = distinct_pairs(distances)
    low, high = (float(pairs.min()), float(pairs.max())) if pairs.size else (0.0, 0.0)
    return (low, high) if high - low > 1e-6 * high else (0.0, high or 1.0)
