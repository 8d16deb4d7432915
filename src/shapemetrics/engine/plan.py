"""The tile plan: representations are gathered into blocks, and a tile is all pairs between two blocks."""

import math
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from shapemetrics.core.comparer import Cost
from shapemetrics.support.errors import InputError
from shapemetrics.support.memory import format_size
from shapemetrics.support.types import Array

# A block is padded to its largest member, so its members must be of about one size.
_MOST_PADDING = 1.3
# Below this many operations a tile's overhead shows.
_SMALLEST_TILE = 1e8
_LARGEST_BLOCK = 256


class OverLimitError(InputError):
    """Not even one pair fits within the memory limit."""


@dataclass(frozen=True)
class TileLimits:
    """The tiles that suit an executor. The defaults suit a CPU thread: a tile takes about a tenth of a second."""

    operations: float = 4e9
    block_bytes: int = 48_000_000
    pair_bytes: int = 48_000_000
    # Split the rows into at least this many blocks, to keep every worker busy. It does not depend on the number
    # of workers, so that neither do the last digits of the result.
    blocks: int = 8
    # Whether the scratch for a tile's pairs counts against this machine's memory.
    pairs_on_host: bool = True


@dataclass(frozen=True, eq=False)
class Plan:
    # The items of each block, and the cost of its largest.
    blocks: list[Array]
    costs: list[Cost]
    # The numbers of the blocks of rows and of columns; the same for all pairs among one collection.
    row_blocks: range
    column_blocks: range
    threads: int
    # Bytes for the threads' work, and for prepared blocks to stay in memory.
    working: int
    cache: int
    # Those that the threads share. They are more than the threads where memory allows only a few tiles at once.
    cores: int

    @property
    def prepared(self) -> int:
        """The bytes of all prepared blocks."""
        return sum(self._sizes())

    def tiles(self, cache: int | None = None) -> Iterator[tuple[int, int]]:
        """Every tile once. A panel of row blocks that fits in `cache` meets each column block in turn."""
        room = (self.cache if cache is None else cache) // max(self._sizes())
        height = max(room - 2 * self.threads - 1, 1)
        square = self.row_blocks == self.column_blocks
        for top in range(0, len(self.row_blocks), height):
            panel = self.row_blocks[top : top + height]
            for column in self.column_blocks[top if square else 0 :]:
                yield from ((row, column) for row in panel if row < column)
            # Tiles on the diagonal are half the size, which makes them the best ones to end on.
            yield from ((row, row) for row in panel if square)

    def _sizes(self) -> list[int]:
        return [max(len(block) * cost.prepared, 1) for block, cost in zip(self.blocks, self.costs, strict=True)]


def make_plan(
    costs: Sequence[Cost], sides: Sequence[Array], *, memory: int, reserved: int, threads: int, limits: TileLimits
) -> Plan:
    """Plan the items of one side (all pairs) or two (rows and columns), within `memory`, less `reserved`."""
    distinct = set(costs)
    worst = Cost(*map(max, zip(*distinct, strict=True)))
    least, budget = _working(worst, 1, limits), memory - reserved
    if budget < least:
        raise OverLimitError(
            f"This run needs at least {format_size((least + reserved) * 1.01)} of memory ({format_size(least)} for one "
            f"pair and {format_size(reserved)} for the result), but the limit is {format_size(memory)}. "
            "Raise memory_limit, or use fewer stimuli, neurons or networks."
        )
    cores, threads = threads, min(threads, budget // least)
    blocks: list[Array] = []
    ranges = []
    for side in sides:
        sizes = {cost: _block_size(cost, len(side), limits, budget // (2 * threads)) for cost in distinct}
        gathered = _gather(side, costs, sizes)
        ranges.append(range(len(blocks), len(blocks) + len(gathered)))
        blocks += gathered
    largest = [costs[block[-1]] for block in blocks]
    working = threads * max(_working(cost, len(block), limits) for cost, block in zip(largest, blocks, strict=True))
    return Plan(blocks, largest, ranges[0], ranges[-1], threads, working, max(budget - working, 0), cores)


def thread_block_size(cost: Cost) -> int:
    """The side of the tiles that suit one CPU thread, where neither memory nor the collection's size binds."""
    return _block_size(cost, sys.maxsize, TileLimits(), sys.maxsize)


def _working(cost: Cost, size: int, limits: TileLimits) -> int:
    """The bytes that one thread needs for blocks of this size: two of them, and either step's scratch."""
    comparing = size**2 * cost.pair * limits.pairs_on_host + cost.tile
    return 2 * size * cost.prepared + max(cost.preparing, comparing)


def _block_size(cost: Cost, count: int, limits: TileLimits, memory: int) -> int:
    operations = max(cost.operations, 1)
    by_time = math.sqrt(limits.operations / operations)
    ceilings = (
        # NumPy keeps the GIL while it decomposes a single small matrix, so prefer tiles of several pairs.
        max(by_time, 2) if by_time > 0.5 else 1,
        max(math.ceil(count / limits.blocks), math.sqrt(_SMALLEST_TILE / operations)),
        limits.block_bytes / max(cost.prepared, 1),
        math.sqrt(limits.pair_bytes / max(cost.pair, 1)),
        _LARGEST_BLOCK,
    )
    size = max(int(min(ceilings)), 1)
    while size > 1 and _working(cost, size, limits) > memory:
        size -= 1
    return size


def _gather(items: Array, costs: Sequence[Cost], sizes: dict[Cost, int]) -> list[Array]:
    blocks: list[list[int]] = []
    for item in sorted(items.tolist(), key=lambda item: (costs[item].prepared, costs[item].operations)):
        cost = costs[item]
        if blocks and len(blocks[-1]) < sizes[cost] and cost.prepared <= _MOST_PADDING * costs[blocks[-1][0]].prepared:
            blocks[-1].append(item)
        else:
            blocks.append([item])
    return [np.array(block) for block in blocks]
