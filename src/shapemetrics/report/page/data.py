"""What the page's scripts draw from, as JSON data. Representations are numbered in the dendrogram's order."""

import base64
import math
from typing import Any

import numpy as np

from shapemetrics.core.distances import Distances, neuron_counts, provenance
from shapemetrics.core.labels import label_text
from shapemetrics.report.colors import DISTANCE_SCALE, MARKERS, NUMBER_SCALE, PALETTE, coloring
from shapemetrics.report.page.methods import interval_name
from shapemetrics.report.page.prose import noise_floors
from shapemetrics.report.subject import color_range, facts
from shapemetrics.report.text import cell_numbers, display_labels, number, point_names, printable, quantity
from shapemetrics.report.tree import grow
from shapemetrics.support.types import Array

NEIGHBORS = 5
MOST_PAIRS = 1500
_MOST_EXACT = 300
_UNKNOWN = 0xFFFF


def page_data(whole: Distances, rows: Array, drawn: Distances, coordinates: Array) -> dict[str, Any]:
    """`drawn` is these rows of `whole`, and `coordinates` its map."""
    tree, labels = grow(drawn), drawn.labels
    ordered, size = drawn.select([labels[k] for k in tree.order]), len(drawn)
    points, counts, (low, high) = coordinates[tree.order], neuron_counts(ordered), color_range(ordered)
    bounds = [] if ordered.low is None or ordered.high is None else [ordered.low, ordered.high]
    columns = facts(ordered)
    if any(floor is not None for floor in noise_floors(ordered)):
        columns.setdefault("noise floor", list(noise_floors(ordered)))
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
        "pairs": _some_pairs(size),
        "colorings": [_coloring(name, values) for name, values in columns.items()],
        "firstColoring": _most_telling(ordered),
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
    """Each row's nearest among all, with exact values. Those that are not drawn are numbered after those that are."""
    places = {row: k for k, row in enumerate(rows.tolist())}
    matrices = [matrix for matrix in (whole.values, whole.low, whole.high) if matrix is not None]
    count = min(NEIGHBORS, len(whole) - 1)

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
        "closest": sorted(pairs.values(), key=lambda pair: pair[1][1])[:NEIGHBORS],
    }


def _finite(value: float) -> float | None:
    return float(value) if math.isfinite(value) else None


def _some_pairs(size: int) -> list[list[int]]:
    first, second = np.triu_indices(size, 1)
    chosen = np.random.default_rng(0).choice(len(first), min(len(first), MOST_PAIRS), replace=False)
    return np.column_stack([first[chosen], second[chosen]]).tolist()


def cell(value: Any) -> str | None:
    """A value of the metadata, as the page shows it."""
    if isinstance(value, float) and not value.is_integer():
        return f"{value:.6g}"
    return None if value is None else printable(label_text(value))


def _coloring(name: str, values: list[Any]) -> dict[str, Any]:
    colors = coloring(name, values)
    levels = [
        {"name": level.name, "color": level.color, "symbol": MARKERS[level.marker], "members": level.members}
        for level in colors.levels
    ]
    described = {"name": colors.name, "texts": [cell(value) for value in values], "levels": levels}
    if colors.numbers is None:
        return described
    numbers = np.array(colors.numbers, dtype=float)
    scaled = np.log(numbers) if colors.logarithmic else numbers
    shares = np.nan_to_num((scaled - np.nanmin(scaled)) / (np.nanmax(scaled) - np.nanmin(scaled) or 1.0))
    ends = [cell(float(end)) for end in (np.nanmin(numbers), np.nanmax(numbers))]
    return described | {"shares": shares.round(3).tolist(), "ends": ends, "logarithmic": colors.logarithmic}


def _most_telling(distances: Distances) -> int:
    """The first column that neither lumps all together nor is a name for each. Otherwise −1, for no colours."""
    for k, values in enumerate(facts(distances).values()):
        kinds = len(set(values))
        if kinds > 1 and (kinds < len(values) or not any(isinstance(value, str) for value in values)):
            return k
    return -1


def _scale(name: str) -> list[str]:
    from plotly.colors import sample_colorscale

    return sample_colorscale(name, 64)
