"""The matrix being filled in, where NaN marks a pair that is still to do."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from shapemetrics.engine.executors.base import Tile
from shapemetrics.engine.plan import Plan
from shapemetrics.engine.problem import Problem
from shapemetrics.support.types import Array


class PartialMatrix:
    def __init__(self, problem: Problem, wanted: Array | None = None) -> None:
        """`wanted` marks the pairs to compute, all by default. The others are 0."""
        self.square, self._offset = problem.columns is None, problem.offset
        # Outputs × rows × columns.
        self.outputs = np.zeros((problem.outputs, *problem.shape))
        self.values = self.outputs[0]
        self.values.fill(np.nan)
        if wanted is not None:
            self.values[~(wanted | wanted.T if self.square else wanted)] = 0
        if self.square:
            np.fill_diagonal(self.values, 0)

    def remaining(self) -> int:
        # In parts, so that no second matrix is made.
        parts = np.array_split(self.values, self.values.size // 2**20 + 1)
        return sum(int(np.count_nonzero(np.isnan(part))) for part in parts) // (1 + self.square)

    def unfinished(self) -> list[Array]:
        """The items with a pair still to do, among the rows and among any columns."""
        # A sum is NaN where any of its terms is.
        rows, columns = (np.flatnonzero(np.isnan(self.values.sum(axis=axis))) for axis in (1, 0))
        return [rows] if self.square else [rows, columns + self._offset]

    def set(self, rows: Array, columns: Array, values: Array) -> None:
        self.outputs[:, rows, columns] = values.T
        if self.square:
            self.outputs[:, columns, rows] = values.T

    def zero_duplicates(self, hashes: Sequence[str]) -> None:
        """Equal data are exactly 0 apart."""
        places: dict[str, list[int]] = {}
        for column, digest in enumerate(hashes[self._offset :]):
            places.setdefault(digest, []).append(column)
        for row, digest in enumerate(hashes[: len(self.values)]):
            if digest in places:
                self.values[row, places[digest]] = 0

    def tiles(self, plan: Plan, order: Iterable[tuple[int, int]]) -> Iterator[Tile]:
        """The tiles that have work left, with those pairs only."""
        for left, right in order:
            pending = np.isnan(self.values[np.ix_(plan.blocks[left], plan.blocks[right] - self._offset)])
            rows, columns = np.nonzero(np.triu(pending, 1) if left == right else pending)
            if len(rows):
                yield Tile(left, right, rows, columns)

    def cells(self, plan: Plan, tile: Tile) -> tuple[Array, Array]:
        """The rows and columns of a tile's pairs."""
        return plan.blocks[tile.left][tile.rows], plan.blocks[tile.right][tile.columns] - self._offset
