"""The page's data: its table of representations, and the JSON that its scripts draw from, in the dendrogram's order."""

import base64
import math
from typing import Any

import numpy as np

from shapemetrics.core.distances import Distances, neuron_counts, provenance
from shapemetrics.core.labels import label_text
from shapemetrics.report.colors import (
    DISTANCE_SCALE,
    MARKERS,
    NUMBER_SCALE,
    PALETTE,
    color_columns,
    color_range,
    coloring,
)
from shapemetrics.report.matrix import tree_of
from shapemetrics.report.page.findings import noise_columns
from shapemetrics.report.page.methods import interval_name
from shapemetrics.report.text import cell_numbers, display_labels, number, point_names, printable, quantity
from shapemetrics.support.types import Array

_NEIGHBORS = 5
# In the scatter plots that have a point for each pair.
MOST_PAIRS = 1500
# A matrix with more rows is stored in two bytes for each pair, in which `_UNKNOWN` stands for NaN.
_MOST_EXACT = 300
_UNKNOWN = 0xFFFF


def page_data(whole: Distances, rows: Array, drawn: Distances, coordinates: Array) -> dict[str, Any]:
    """The object that assets/common.js calls `data`. `drawn` is these `rows` of `whole`, and `coordinates` its map."""
    tree, labels = tree_of(drawn), drawn.labels
    ordered, size = drawn.select([labels[k] for k in tree.order]), len(drawn)
    points, counts, (low, high) = coordinates[tree.order], neuron_counts(ordered), color_range(ordered)
    bounds = [] if ordered.low is None or ordered.high is None else [ordered.low, ordered.high]
    columns = color_columns(ordered)
    for name, values in noise_columns(ordered).items():
        columns.setdefault(name, list(values))
    return {
        "size": size,
        "names": display_labels(ordered.labels),
        "quantity": quantity(whole.metric, whole.kind),
        "values": pack(ordered.values),
        "bounds": [pack(bound) for bound in bounds] or None,
        "intervalName": interval_name(whole),
        "range": [low, high],
        "rangeTexts": [number(low), number(high)],
        "tree": {"links": tree.links.tolist(), "spans": tree.spans.tolist()},
        "map": points.T.tolist(),
        "mapNames": point_names(points, ordered.labels),
        "cellTexts": cell_numbers(ordered.values),
        "counts": None if counts is None else counts.tolist(),
        "pairs": _sample_of_pairs(size),
        "colorings": [_coloring(name, values) for name, values in columns.items()],
        "firstColoring": _first_coloring(ordered),
        "plainColor": PALETTE[0],
        "distanceScale": _scale(DISTANCE_SCALE),
        "numberScale": _scale(NUMBER_SCALE),
        **_neighbors(whole, rows[tree.order]),
    }


def pack(matrix: Array) -> dict[str, Any]:
    """The pairs above the diagonal: exact, or in a large matrix rounded to a decimal place that fits two bytes."""
    pairs, exponent = matrix[~np.tri(len(matrix), dtype=bool)].astype("<f8"), None
    if len(matrix) > _MOST_EXACT:
        known = np.isfinite(pairs) & (pairs >= 0)
        exponent = math.ceil(math.log10((pairs.max(where=known, initial=0) or 1.0) / (_UNKNOWN - 1)))
        pairs = np.where(known, np.rint(pairs / 10.0**exponent), _UNKNOWN).astype("<u2")
    return {"exponent": exponent, "bytes": base64.b64encode(pairs.tobytes()).decode()}


def _neighbors(whole: Distances, rows: Array) -> dict[str, Any]:
    """The nearest neighbours of the drawn `rows` among all of `whole`, as [number, distance, *bounds], unrounded.

    A neighbour that is not drawn is numbered after those that are, and its label is appended to theirs.
    """
    places = {row: k for k, row in enumerate(rows.tolist())}
    matrices = [matrix for matrix in (whole.values, whole.low, whole.high) if matrix is not None]
    count = min(_NEIGHBORS, len(whole) - 1)

    def nearest(row: int) -> list[list[Any]]:
        values = whole.values[row].copy()
        values[row] = np.inf
        near = np.flatnonzero(values <= np.partition(values, count - 1)[count - 1])
        return [
            [places.setdefault(other, len(places)), *(_finite(matrix[row, other]) for matrix in matrices)]
            for other in near[values[near].argsort(kind="stable")[:count]].tolist()
        ]

    neighbors = [nearest(row) for row in rows]
    pairs = {frozenset((k, near[0])): (k, near) for k, found in enumerate(neighbors) for near in found}
    labels = [provenance(whole).rows[row].label for row in places]
    return {
        "labels": [printable(label) for label in labels],
        "tableNames": display_labels(labels, 64),
        "neighbors": neighbors,
        "closest": sorted(pairs.values(), key=lambda pair: pair[1][1])[:_NEIGHBORS],
    }


def _finite(value: float) -> float | None:
    return float(value) if math.isfinite(value) else None


def _sample_of_pairs(size: int) -> list[list[int]]:
    first, second = np.triu_indices(size, 1)
    chosen = np.random.default_rng(0).choice(len(first), min(len(first), MOST_PAIRS), replace=False)
    return np.column_stack([first[chosen], second[chosen]]).tolist()


def inventory(distances: Distances) -> list[tuple[str, list[str | None]]]:
    """The columns of the table that lists the representations, each with its title.

    Their files are left out: the page is for sending, and paths may tell more than their owner means to.
    """
    records = provenance(distances).rows
    columns: list[tuple[str, list[str | None]]] = [
        ("Label", [printable(record.label) for record in records]),
        ("Shape", [None if record.shape is None else " × ".join(map(str, record.shape)) for record in records]),
        *(
            (printable(name), [metadata_text(value) for value in values])
            for name, values in (provenance(distances).metadata or {}).items()
        ),
        *(
            (name.capitalize(), [None if value is None else number(value) for value in values])
            for name, values in noise_columns(distances).items()
        ),
        ("Content hash", [record.hash for record in records]),
    ]
    return [(name, values) for name, values in columns if any(value is not None for value in values)]


def metadata_text(value: Any) -> str | None:
    """A value of the metadata, as the page shows it."""
    if isinstance(value, float) and not value.is_integer():
        return f"{value:.6g}"
    return None if value is None else printable(label_text(value))


def _coloring(name: str, values: list[Any]) -> dict[str, Any]:
    """One column's colours. Numbers on a scale also get `shares`, their places from 0 to 1 between its `ends`."""
    colors = coloring(name, values)
    levels = [
        {"name": level.name, "color": level.color, "symbol": MARKERS[level.marker], "members": level.members}
        for level in colors.levels
    ]
    described = {"name": colors.name, "texts": [metadata_text(value) for value in values], "levels": levels}
    if colors.numbers is None:
        return described
    numbers = np.array(colors.numbers, dtype=float)
    scaled = np.log(numbers) if colors.logarithmic else numbers
    shares = np.nan_to_num((scaled - np.nanmin(scaled)) / (np.nanmax(scaled) - np.nanmin(scaled) or 1.0))
    ends = [metadata_text(float(end)) for end in (np.nanmin(numbers), np.nanmax(numbers))]
    return described | {"shares": shares.round(3).tolist(), "ends": ends, "logarithmic": colors.logarithmic}


def _first_coloring(distances: Distances) -> int:
    """The column that colours the page at first: one that varies, and is not just a name for each. −1 if none is."""
    for k, values in enumerate(color_columns(distances).values()):
        kinds = len(set(values))
        if kinds > 1 and (kinds < len(values) or not any(isinstance(value, str) for value in values)):
            return k
    return -1


def _scale(name: str) -> list[str]:
    from plotly.colors import sample_colorscale

    return sample_colorscale(name, 64)
