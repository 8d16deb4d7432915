"""The executor for this machine's cores."""

from collections.abc import Generator, Iterable, Sequence

from shapemetrics.core.comparer import Comparer
from shapemetrics.core.matching import Item
from shapemetrics.engine.executors.base import BlockSummary, Compared, Tile, compare_tile, prepare_block
from shapemetrics.engine.executors.store import BlockStore, require_disk
from shapemetrics.engine.plan import Plan, TileLimits
from shapemetrics.support.threads import as_completed


class ThreadExecutor:
    limits = TileLimits()

    def __init__(self, comparer: Comparer) -> None:
        self._comparer = comparer
        self._store = BlockStore(0)

    def prepare(self, plan: Plan, items: Sequence[Item]) -> Generator[tuple[int, BlockSummary]]:
        if plan.prepared > plan.cache:
            require_disk(plan.prepared)
        store = self._store = BlockStore(plan.cache)

        def prepare(number: int) -> BlockSummary:
            block, summary = prepare_block(self._comparer, [items[k] for k in plan.blocks[number]])
            store.put(number, block)
            return summary

        return as_completed(prepare, range(len(plan.blocks)), plan.threads)

    def order(self, plan: Plan) -> Iterable[tuple[int, int]]:
        return plan.tiles()

    def compare(self, plan: Plan, tiles: Iterable[Tile]) -> Generator[tuple[Tile, Compared]]:
        def compare(tile: Tile) -> Compared:
            return compare_tile(self._comparer, tile, self._store.get(tile.left), self._store.get(tile.right))

        return as_completed(compare, tiles, plan.threads)

    def close(self) -> None:
        self._store.close()
