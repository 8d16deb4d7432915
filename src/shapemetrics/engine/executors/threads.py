"""The executor for this machine's cores. Prepared blocks stay in memory while they fit, and go to disk after that."""

import os
import shutil
import tempfile
import threading
from collections.abc import Callable, Generator, Iterable, Sequence
from typing import IO, Any

import numpy as np
from cachetools import LRUCache

from shapemetrics.core.comparer import Block, Comparer
from shapemetrics.core.matching import Item
from shapemetrics.engine.executors.base import BlockSummary, Compared, Tile, compare_tile, prepare_block
from shapemetrics.engine.plan import Plan, TileLimits
from shapemetrics.support.errors import InputError
from shapemetrics.support.memory import format_size
from shapemetrics.support.threads import as_completed
from shapemetrics.support.types import Shape

_REMEDY = "Set TMPDIR to a folder with more room, or raise memory_limit."


class ThreadExecutor:
    limits = TileLimits()

    def __init__(self, comparer: Comparer) -> None:
        self._comparer = comparer
        self._store = BlockStore(0)

    def prepare(self, plan: Plan, items: Sequence[Item]) -> Generator[tuple[int, BlockSummary]]:
        if plan.prepared > plan.cache:
            _require_disk(plan.prepared)
        store = self._store = BlockStore(plan.cache)

        def prepare(number: int) -> BlockSummary:
            block, summary = prepare_block(self._comparer, [items[k] for k in plan.blocks[number]])
            store.put(number, block)
            return summary

        return as_completed(prepare, range(len(plan.blocks)), plan.threads, plan.cores)

    def order(self, plan: Plan) -> Iterable[tuple[int, int]]:
        return plan.tiles()

    def compare(self, plan: Plan, tiles: Iterable[Tile]) -> Generator[tuple[Tile, Compared]]:
        def compare(tile: Tile) -> Compared:
            return compare_tile(self._comparer, tile, self._store.get(tile.left), self._store.get(tile.right))

        return as_completed(compare, tiles, plan.threads, plan.cores)

    def close(self) -> None:
        self._store.close()


def block_bytes(block: Block) -> int:
    return sum(int(array.nbytes) for array in block.values())


def _require_disk(count: int) -> None:
    folder = tempfile.gettempdir()
    if count > (free := shutil.disk_usage(folder).free):
        raise InputError(
            f"The prepared features do not fit in memory, and need {format_size(count)} in {folder}, which has "
            f"{format_size(free)} free. {_REMEDY}"
        )


class _EvictingCache(LRUCache[int, Block]):
    """Holds `capacity` bytes of blocks, and hands on each one that it has to drop."""

    def __init__(self, capacity: int, evicted: Callable[[int, Block], None]) -> None:
        super().__init__(capacity, getsizeof=block_bytes)
        self._evicted = evicted

    def popitem(self) -> tuple[int, Block]:
        number, block = super().popitem()
        self._evicted(number, block)
        return number, block


class BlockStore:
    """Keeps the most recently used blocks within `capacity` bytes. Its file has no name, so a kill leaves none."""

    def __init__(self, capacity: int) -> None:
        self._recent = _EvictingCache(capacity, self._spill)
        # Per block in the file: where it starts, and its arrays' names, shapes and types.
        self._spilled: dict[int, tuple[int, list[tuple[str, Shape, np.dtype[Any]]]]] = {}
        self._file: IO[bytes] | None = None
        self._lock = threading.RLock()
        self._closed = False

    def put(self, number: int, block: Block) -> None:
        with self._lock:
            if block_bytes(block) <= self._recent.maxsize:
                self._recent[number] = block
            else:
                self._spill(number, block)

    def get(self, number: int) -> Block:
        with self._lock:
            if number in self._recent:
                return self._recent[number]
            block = self._read(number)
            self.put(number, block)
            return block

    def close(self) -> None:
        with self._lock:
            self._closed = True
            self._recent.clear()
            if self._file is not None:
                self._file.close()

    def _spill(self, number: int, block: Block) -> None:
        # An interruption can close the store while a block is still being prepared.
        if self._closed or number in self._spilled:
            return
        try:
            if self._file is None:
                self._file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115 (closed by `close`)
            start = self._file.seek(0, os.SEEK_END)
            for array in block.values():
                array.tofile(self._file)
        except OSError as error:
            raise InputError(f"Cannot keep prepared features in {tempfile.gettempdir()}: {error}. {_REMEDY}") from error
        self._spilled[number] = start, [(name, array.shape, array.dtype) for name, array in block.items()]

    def _read(self, number: int) -> Block:
        assert self._file is not None
        start, arrays = self._spilled[number]
        self._file.seek(start)
        return {
            name: np.fromfile(self._file, dtype, int(np.prod(shape))).reshape(shape) for name, shape, dtype in arrays
        }
