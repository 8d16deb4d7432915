"""What a run will take, from its plan and a few timed tiles."""

import itertools
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from shapemetrics.engine.execution import Execution
from shapemetrics.engine.executors.base import Executor, Tile
from shapemetrics.engine.partial import PartialMatrix
from shapemetrics.engine.plan import Plan
from shapemetrics.engine.problem import Problem
from shapemetrics.engine.run import Run
from shapemetrics.support.notes import captured

_SECONDS_OF_TILES = 1.5
_BYTES_PER_CHECKPOINTED_PAIR = 20


@dataclass(frozen=True)
class Forecast:
    pairs: int
    # Pairs that an earlier result or a checkpoint supplies.
    reused: int
    seconds: float
    # Bytes: in memory, in a temporary file, and in a checkpoint.
    memory: int
    spill: int
    checkpoint: int


def forecast(problem: Problem, execution: Execution) -> Forecast:
    """Time a sample of the work, spread over the sizes of representation, and scale it up. Nothing is written."""
    with captured(), Run(problem, execution) as run, run.stage(execution.precision, problem.sides) as (executor, plan):
        if execution.reuse is not None or execution.checkpoint is not None:
            run.hashes = run.problem.read_hashes(execution.n_jobs)
            run.recall()
            pairs = run.matrix.remaining()
        else:
            pairs = PartialMatrix(problem).remaining()
        chosen = np.unique(np.linspace(0, len(plan.blocks) - 1, 2 * plan.threads).round().astype(int))
        sample = replace(plan, blocks=[plan.blocks[k] for k in chosen], costs=[plan.costs[k] for k in chosen])
        start = time.perf_counter()
        list(executor.prepare(sample, run.items))
        seconds = (time.perf_counter() - start) * _preparing(plan) / _preparing(sample)
        # A pair's work is about the geometric mean of what its two sides would take with their own like.
        mean_root = np.average(np.sqrt([c.operations for c in plan.costs]), weights=list(map(len, plan.blocks)))
        seconds += pairs * mean_root**2 * _seconds_per_operation(executor, sample) if pairs else 0.0
    return Forecast(
        pairs=pairs,
        reused=run.reused,
        seconds=float(seconds),
        memory=run.reserved + plan.working + min(plan.prepared, plan.cache),
        spill=plan.prepared if plan.prepared > plan.cache else 0,
        checkpoint=_BYTES_PER_CHECKPOINTED_PAIR * problem.outputs * pairs,
    )


def _preparing(plan: Plan) -> int:
    return sum(len(block) * cost.preparing for block, cost in zip(plan.blocks, plan.costs, strict=True))


def _seconds_per_operation(executor: Executor, plan: Plan) -> float:
    start, operations = time.perf_counter(), 0.0

    def tiles() -> Iterator[Tile]:
        count = len(plan.blocks)
        for left, right in itertools.combinations(range(count), 2) if count > 1 else [(0, 0)]:
            pending = np.ones((len(plan.blocks[left]), len(plan.blocks[right])), dtype=bool)
            yield Tile(left, right, *np.nonzero(np.triu(pending, 1) if left == right else pending))
            if time.perf_counter() - start > _SECONDS_OF_TILES:
                return

    for tile, (values, _) in executor.compare(plan, tiles()):
        operations += len(values) * np.sqrt(plan.costs[tile.left].operations * plan.costs[tile.right].operations)
    return (time.perf_counter() - start) / operations
