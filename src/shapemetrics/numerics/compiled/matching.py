"""The best linear assignment of many small matrices, by shortest augmenting paths. The lanes hold a matrix's columns.

Each column has a price, and every row that has a column is at its cheapest there, price included. A new row takes the
cheapest chain of swaps that ends at a free column (Dijkstra's search), and the prices move so as to keep that true.
"""

from typing import Any

import numpy as np

from shapemetrics.numerics.compiled.lanes import (
    LANES,
    Registers,
    aligned,
    every,
    kernel,
    least,
    numbers,
    part,
    registers_at,
    skip,
    where_less,
)
from shapemetrics.support.types import Array


def workspace(size: int) -> tuple[Array, Array]:
    """Scratch for matrices up to this size."""
    return aligned((size + 6) * (size // LANES + 1)), np.empty((3, size), dtype=np.intp)


@kernel
def best_totals(source: Array, layout: Array, signed: bool, scratch: Array, indices: Array, totals: Array) -> None:
    """Set `totals` to the highest sum of each square matrix over a permutation; if `signed`, of its entries' sizes."""
    for k in range(len(layout)):
        start, n, step = layout[k, 0], layout[k, 1], layout[k, 3]
        span = (n + LANES - 1) // LANES
        vectors = registers_at(scratch.ctypes.data)
        costs = skip(vectors, 6 * span)
        for i in range(n):
            row = numbers(skip(costs, i * span))
            for j in range(n):
                score = source[np.uintp(start + i * step + j)]
                row[j] = -abs(score) if signed else -score
            for j in range(n, span * LANES):
                row[j] = np.inf
        _assign(costs, n, span, vectors, indices)
        totals[k] = 0
        for i in range(n):
            totals[k] -= numbers(skip(costs, i * span))[indices[0, i]]


@part
def _assign(costs: Registers, n: int, span: int, vectors: Registers, indices: Array) -> None:
    """Put each row's column in `indices[0]`. The other two rows hold each column's row, and the columns searched."""
    prices, barred, distances = vectors, skip(vectors, span), skip(vectors, 2 * span)
    came_from, places, reached = skip(vectors, 3 * span), skip(vectors, 4 * span), numbers(skip(vectors, 5 * span))
    for j in range(span * LANES):
        numbers(places)[j], numbers(prices)[j] = j, 0.0
    # Prices that even out the columns' means shorten the searches.
    for j in range(n):
        indices[1, j] = -1
    for i in range(n):
        for j in range(n):
            numbers(prices)[j] -= numbers(costs)[i * span * LANES + j] / n

    for new in range(n):
        for j in range(span):
            barred[j], distances[j] = prices[j], every(np.inf)
        column, distance = _relax(skip(costs, new * span), span, new, 0.0, barred, distances, came_from, places)
        row, searched = indices[1, column], np.intp(0)
        while row >= 0:
            indices[2, searched], reached[searched] = column, distance
            searched += 1
            numbers(barred)[column] = numbers(distances)[column] = np.inf
            offset = distance - numbers(costs)[row * span * LANES + column] - numbers(prices)[column]
            column, distance = _relax(skip(costs, row * span), span, row, offset, barred, distances, came_from, places)
            row = indices[1, column]
        for k in range(searched):
            numbers(prices)[indices[2, k]] += distance - reached[k]
        while row != new:
            row = int(numbers(came_from)[column])
            indices[1, column] = row
            given_up = indices[0, row]
            indices[0, row] = column
            column = given_up


@part
def _relax(
    costs: Registers,
    span: int,
    row: int,
    offset: float,
    prices: Registers,
    distances: Registers,
    came_from: Registers,
    places: Registers,
) -> Any:
    """Shorten the distances of the columns by way of this row, and give the nearest column with its distance."""
    nearest, where = every(np.inf), every(0.0)
    for j in range(span):
        known, through = distances[j], costs[j] + prices[j] + every(offset)
        came_from[j] = where_less(through, known, every(float(row)), came_from[j])
        distances[j] = known = where_less(through, known, through, known)
        where, nearest = where_less(known, nearest, places[j], where), where_less(known, nearest, known, nearest)
    distance = least(nearest)
    return int(least(where_less(every(distance), nearest, every(np.inf), where))), distance
