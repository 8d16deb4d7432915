"""The two tasks that every executor runs, and what an executor is."""

from collections.abc import Generator, Iterable, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from shapemetrics.core.comparer import Block, Comparer
from shapemetrics.core.matching import Item
from shapemetrics.core.representation import Representation
from shapemetrics.engine.plan import Plan, TileLimits
from shapemetrics.support.notes import Note, captured
from shapemetrics.support.types import Array


@dataclass(frozen=True)
class BlockSummary:
    """What preparing a block found out: the content hash of each member, and any warnings."""

    hashes: tuple[str, ...]
    notes: tuple[Note, ...]


@dataclass(frozen=True, eq=False)
class Tile:
    """Pairs between two blocks, by their places in those blocks."""

    left: int
    right: int
    rows: Array
    columns: Array


Compared = tuple[Array, tuple[Note, ...]]


def prepare_block(comparer: Comparer, items: Sequence[Item]) -> tuple[Block, BlockSummary]:
    hashes = []

    def read(item: Item) -> Representation:
        representation = item.read()
        hashes.append(representation.content_hash())
        return representation

    with captured() as notes:
        block = comparer.prepare_block(map(read, items))
    return block, BlockSummary(tuple(hashes), tuple(notes))


def compare_tile(comparer: Comparer, tile: Tile, left: Block, right: Block) -> Compared:
    with captured() as notes:
        values = comparer.compare(left, right, tile.rows, tile.columns)
    return np.asarray(values, dtype=np.float64), tuple(notes)


class Executor(Protocol):
    """Runs one plan: prepares every block once, then compares the tiles that it is given."""

    limits: TileLimits

    def prepare(self, plan: Plan, items: Sequence[Item]) -> Generator[tuple[int, BlockSummary]]:
        """Yield each block's number and summary, as it is finished."""

    def order(self, plan: Plan) -> Iterable[tuple[int, int]]:
        """The plan's tiles, in the order that moves blocks least."""

    def compare(self, plan: Plan, tiles: Iterable[Tile]) -> Generator[tuple[Tile, Compared]]:
        """Yield each tile with its values, as it is finished."""

    def close(self) -> None: ...
