"""The ways to deal a factor's levels to units again, within blocks."""

import math
from collections import Counter
from collections.abc import Iterator

import numpy as np

from shapemetrics.support.types import Array


class Relabellings:
    """Two that differ only in the names of the levels split the units alike, and count as one."""

    def __init__(self, levels: Array, blocks: Array) -> None:
        self._levels, self._blocks = levels, blocks
        # Blocks × levels: how many units each has. No relabelling changes it.
        self._quota = np.zeros((blocks.max() + 1, levels.max() + 1), dtype=np.intp)
        np.add.at(self._quota, (blocks, levels), 1)

    def count(self) -> int:
        arrangements = math.prod(
            math.factorial(sum(row)) // math.prod(map(math.factorial, row)) for row in self._quota.tolist()
        )
        alike = Counter(map(tuple, self._quota.T.tolist()))
        return arrangements // math.prod(map(math.factorial, alike.values()))

    def every(self) -> Array:
        """Each once, as rows. They grow unit by unit, and levels with equal quotas are first used in order."""
        last: dict[bytes, int] = {}
        before = np.arange(self._quota.shape[1])
        for level, quotas in enumerate(self._quota.T):
            before[level], last[quotas.tobytes()] = last.get(quotas.tobytes(), -1), level
        used, steps = np.zeros((1, len(before)), dtype=bool), []
        for block, quota in enumerate(self._quota):
            left = np.tile(quota, (len(used), 1))
            for unit in np.flatnonzero(self._blocks == block):
                parents, levels = np.nonzero((left > 0) & (used[:, before] | (before < 0)))
                left, used, rows = left[parents], used[parents], np.arange(len(parents))
                left[rows, levels] -= 1
                used[rows, levels] = True
                steps.append((unit, parents, levels))
        table, rows = np.empty((len(used), len(self._levels)), dtype=np.intp), np.arange(len(used))
        for unit, parents, levels in reversed(steps):
            table[:, unit], rows = levels[rows], parents[rows]
        return table

    def sample(self, count: int, batch: int, rng: np.random.Generator) -> Iterator[Array]:
        """Uniform draws, a batch of rows at a time."""
        places = np.argsort(np.argsort(self._blocks, kind="stable"))
        for start in range(0, count, batch):
            keys = self._blocks + rng.random((min(batch, count - start), len(places)))
            yield self._levels[keys.argsort(axis=1)[:, places]]
