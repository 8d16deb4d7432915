"""The permutations that make up a test's null distribution: all of them where they are few, or else a sample."""

import itertools
import math
from collections import Counter
from collections.abc import Iterator

import numpy as np

from shapemetrics.support.notes import note
from shapemetrics.support.types import Array


class Permutations:
    """The orders of some members that keep each in its block, given each member's block as a code.

    If there are at most `limit`, all are tried and the test is `exact`. Otherwise `limit` random ones are.
    """

    def __init__(self, blocks: Array, limit: int) -> None:
        self._blocks = blocks
        self.possible = math.prod(map(math.factorial, np.bincount(blocks).tolist()))
        self.exact, self.tried = self.possible <= limit, min(self.possible, limit)

    def batches(self, batch: int, rng: np.random.Generator) -> Iterator[Array]:
        """The permutations to try, in arrays of at most `batch` × members."""
        if not self.exact:
            return _shuffles(self._blocks, self.tried, batch, rng)
        table = np.arange(len(self._blocks))[None]
        for block in np.unique(self._blocks):
            members = np.flatnonzero(self._blocks == block)
            orders = np.array(list(itertools.permutations(members.tolist())))
            table = np.repeat(table, len(orders), axis=0)
            table[:, members] = np.tile(orders, (len(table) // len(orders), 1))
        return (table[start : start + batch] for start in range(0, len(table), batch))

    def share(self, count: int) -> float:
        """`count` of those tried, as a p-value. A sample lacks the observed order, so that is added to it."""
        return count / self.tried if self.exact else (count + 1) / (self.tried + 1)

    def smallest_pvalue(self, symmetries: int) -> float:
        """The least p-value, if so many of those tried give the observed statistic whatever the data."""
        smallest = self.share(symmetries)
        # One or two in a small sample say little about the design.
        if smallest >= 0.05 and (self.exact or symmetries >= 10):
            note(
                f"This design has so few distinct permutations that p cannot fall below {smallest:.3g}, however large "
                "the effect. It can show no significance: that needs more independent recordings."
            )
        return smallest


def _shuffles(blocks: Array, count: int, batch: int, rng: np.random.Generator) -> Iterator[Array]:
    """`count` uniformly random permutations within blocks, in arrays of at most `batch` × members."""
    # Sorting by block plus a random fraction shuffles within blocks, and `places` restores the members' order.
    places = np.argsort(np.argsort(blocks, kind="stable"))
    for start in range(0, count, batch):
        keys = blocks + rng.random((min(batch, count - start), len(places)))
        yield keys.argsort(axis=1)[:, places]


class Relabellings:
    """The ways to permute the units' levels within blocks, given each unit's level and block as codes.

    Two that differ only in the names of the levels partition the units alike and have the same F, so they count as one.
    """

    def __init__(self, levels: Array, blocks: Array) -> None:
        self._levels, self._blocks = levels, blocks
        # The quotas, blocks × levels: how many units of each block have each level. No relabelling changes them.
        self._quota = np.zeros((blocks.max() + 1, levels.max() + 1), dtype=np.intp)
        np.add.at(self._quota, (blocks, levels), 1)

    def count(self) -> int:
        """The product of the blocks' multinomial coefficients, over the ways to swap levels of equal quotas."""
        arrangements = math.prod(
            math.factorial(sum(row)) // math.prod(map(math.factorial, row)) for row in self._quota.tolist()
        )
        alike = Counter(map(tuple, self._quota.T.tolist()))
        return arrangements // math.prod(map(math.factorial, alike.values()))

    def every(self) -> Array:
        """All distinct relabellings, as relabellings × units.

        A breadth-first search extends every partial relabelling by one unit at a time, and the rows are then read
        back from the leaves. Levels with equal quotas are interchangeable, so to avoid repeats a level may be used
        only once the previous such level has been.
        """
        # before[level] is the previous level with the same quotas, or −1.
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
        """`count` uniformly random relabellings, in arrays of at most `batch` × units."""
        return (self._levels[orders] for orders in _shuffles(self._blocks, count, batch, rng))
