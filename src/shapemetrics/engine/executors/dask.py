"""The executor for a Dask cluster.

Nothing is scattered: a block is the result of a task that reads its files, so the scheduler can make it again when
its worker is lost.
"""

import itertools
import operator
import uuid
from collections.abc import Callable, Generator, Iterable, Sequence
from concurrent.futures import CancelledError
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

import numpy as np

from shapemetrics.core.comparer import Block, Comparer
from shapemetrics.core.matching import Item
from shapemetrics.engine.executors.base import BlockSummary, Compared, Tile, compare_tile, prepare_block
from shapemetrics.engine.plan import Plan, TileLimits, thread_block_size
from shapemetrics.support.errors import InputError, import_extra
from shapemetrics.support.notes import Note, ignoring_warnings
from shapemetrics.support.threads import blas_threads
from shapemetrics.support.types import Array

T = TypeVar("T")
R = TypeVar("R")
# A prepared block as a worker holds it.
Held = tuple[Block, BlockSummary]


class Cluster:
    """Submits tasks to a Dask client, a few at a time, and gathers their results."""

    def __init__(self, client: Any) -> None:
        self._distributed = import_extra("distributed", "dask", "A Dask cluster")
        self._client = client

    def as_completed(self, name: str, function: Callable[[T], R], tasks: Iterable[T]) -> Generator[tuple[T, R]]:
        """Yield each task with the function's result for it, as it finishes."""
        return self.gather((task, self.submit(name, partial(function, task))) for task in tasks)

    def submit(self, name: str, function: Callable[..., Any], *futures: Any) -> Any:
        # Dask warns of large tasks, but arrays that are in memory have to travel with theirs.
        with ignoring_warnings():
            # Dask takes a pure task for one that it has run before, whatever its files hold now.
            key = f"shapemetrics-{name}-{uuid.uuid4().hex}"
            return self._client.submit(function, *futures, key=key, pure=False)

    def gather(self, submissions: Iterable[tuple[T, Any]]) -> Generator[tuple[T, Any]]:
        """Yield results as they come, with a few tasks per worker thread submitted at any time."""
        queue, window = iter(submissions), 0
        running: dict[str, T] = {}
        finished = self._distributed.as_completed(loop=self._client.loop)
        for count in itertools.count():
            if count % 256 == 0:  # workers come and go
                window = 64 + 4 * sum(self._client.nthreads().values())
            for task, future in itertools.islice(queue, max(window - len(running), 0)):
                running[future.key] = task
                finished.add(future)
            if not running:
                return
            future = next(finished)
            try:
                yield running.pop(future.key), future.result()
            except (self._distributed.KilledWorker, CancelledError) as error:
                raise InputError(
                    f"The cluster gave up a task: {error}. Check the workers' logs and memory, and run again; "
                    "with a checkpoint, finished pairs are kept."
                ) from error


class DaskExecutor:
    # A task costs Dask about 15 ms, so it holds a second's work, which the worker goes through in a thread's tiles.
    limits = TileLimits(operations=8e10, pair_bytes=2_000_000_000)

    def __init__(self, comparer: Comparer, client: Any) -> None:
        self._comparer, self._cluster = comparer, Cluster(client)
        self._blocks: list[Any] = []
        self._summaries: dict[int, BlockSummary] = {}

    def prepare(self, plan: Plan, items: Sequence[Item]) -> Generator[tuple[int, BlockSummary]]:
        self._blocks = [
            self._cluster.submit("prepare", partial(_prepare, self._comparer, [items[k] for k in block]))
            for block in plan.blocks
        ]
        asked = (
            (k, self._cluster.submit("summary", operator.itemgetter(1), block)) for k, block in enumerate(self._blocks)
        )
        for number, summary in self._cluster.gather(asked):
            self._summaries[number] = summary
            yield number, summary

    def order(self, plan: Plan) -> Iterable[tuple[int, int]]:
        return plan.tiles()

    def compare(self, plan: Plan, tiles: Iterable[Tile]) -> Generator[tuple[Tile, Compared]]:
        def submit(tile: Tile) -> Any:
            hashes = self._summaries[tile.left].hashes + self._summaries[tile.right].hashes
            side = min(thread_block_size(plan.costs[block]) for block in (tile.left, tile.right))
            task = partial(_compare, self._comparer, tile, hashes, side)
            return self._cluster.submit("compare", task, self._blocks[tile.left], self._blocks[tile.right])

        return self._cluster.gather((tile, submit(tile)) for tile in tiles)

    def close(self) -> None:
        # The scheduler forgets a task, and whatever it holds, once its future is gone.
        self._blocks.clear()


def _prepare(comparer: Comparer, items: Sequence[Item]) -> Held:
    with blas_threads(1):
        return prepare_block(comparer, items)


def _compare(comparer: Comparer, tile: Tile, hashes: tuple[str, ...], side: int, left: Held, right: Held) -> Compared:
    """Compare a large tile on a worker, in squares of `side` × `side` pairs, if its blocks still have these hashes."""
    if left[1].hashes + right[1].hashes != hashes:
        raise InputError("A file changed during the run, and was read again for a lost worker. Run again.")
    values, notes = list[Array](), list[Note]()
    parts = tile.rows // side * (tile.columns.max() + 1) + tile.columns // side
    with blas_threads(1):
        for pairs in (parts == part for part in np.unique(parts)):
            smaller = replace(tile, rows=tile.rows[pairs], columns=tile.columns[pairs])
            some, found = compare_tile(comparer, smaller, left[0], right[0])
            values.append(some)
            notes += found
    # Back from the order of the squares to that of the tile.
    places = np.argsort(np.argsort(parts, kind="stable"))
    return np.concatenate(values)[places], tuple(dict.fromkeys(notes))
