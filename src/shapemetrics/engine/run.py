"""One run of the engine: plan, prepare, take over what is known, and compare the rest."""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from math import prod

import numpy as np

from shapemetrics.core.comparer import Comparer
from shapemetrics.core.distances import Distances
from shapemetrics.core.result import Details
from shapemetrics.core.spec import describe, has_user_code
from shapemetrics.engine.checkpoint import Checkpoint
from shapemetrics.engine.execution import Execution
from shapemetrics.engine.executors.base import Executor
from shapemetrics.engine.executors.dask import DaskExecutor
from shapemetrics.engine.executors.threads import ThreadExecutor
from shapemetrics.engine.executors.torch import DeviceExecutor
from shapemetrics.engine.partial import PartialMatrix
from shapemetrics.engine.plan import OverLimitError, Plan, make_plan
from shapemetrics.engine.problem import Problem
from shapemetrics.engine.reuse import check_reusable, take_over
from shapemetrics.engine.streaming import StreamedProblem, streamed
from shapemetrics.support.errors import InputError, listing
from shapemetrics.support.notes import collected, note_all
from shapemetrics.support.progress import progress_bar
from shapemetrics.support.types import Array


def solve(problem: Problem, execution: Execution, wanted: Array | None = None) -> Distances:
    """The problem's distances. With `wanted`, a boolean matrix, only those pairs are computed; the rest are 0."""
    return solve_outputs(problem, execution, wanted)[0]


def solve_outputs(problem: Problem, execution: Execution, wanted: Array | None = None) -> tuple[Distances, Array]:
    """The distances, and all of the problem's outputs × rows × columns."""
    with collected() as notes, Run(problem, execution, wanted) as run:
        note_all(problem.notes)
        run.finish()
    details = Details(precision=execution.precision) | problem.settings
    if run.reused:
        details["reused"] = run.reused
    if isinstance(run.problem, StreamedProblem):
        details["streamed"] = True
    return problem.result(run.matrix.values, run.hashes, notes, details), run.matrix.outputs


class Run(ExitStack):
    """The state of one run. It is a context manager, which holds any checkpoint open."""

    def __init__(self, problem: Problem, execution: Execution, wanted: Array | None = None) -> None:
        super().__init__()
        self.problem, self.execution = problem, execution
        self.items = problem.items
        self.hashes = [""] * len(self.items)
        # Pairs that an earlier result or a checkpoint supplied.
        self.reused = 0
        # Bytes: the limit, and the part of it that the result takes.
        self.memory, self.reserved = execution.memory(), 8 * problem.outputs * prod(problem.shape)
        if isinstance(execution.reuse, Distances):
            details = Details(precision=execution.precision) | problem.settings
            check_reusable(execution.reuse, problem.metric, problem.kind, details)
        self._wanted = wanted
        self._checkpoint = None if execution.checkpoint is None else self.enter_context(Checkpoint(problem, execution))

    def finish(self) -> None:
        """Fill in the whole matrix."""
        with self.stage(self.execution.precision, self.problem.sides) as (executor, plan):
            self._prepare(executor, plan)
            self.recall()
            if self.reused and has_user_code(describe(self.problem.metric)):
                self._spot_check(executor, plan)
            self.compare_remaining(executor, plan)
        if self.execution.precision == "float32" and self.matrix.remaining():
            # Float32 cannot resolve small distances, and has left them.
            with self.stage("float64", self.matrix.unfinished()) as (executor, plan):
                self._prepare(executor, plan)
                self.compare_remaining(executor, plan)
        if self.matrix.remaining():
            labels = [self.items[k].label for side in self.matrix.unfinished() for k in side]
            raise InputError(f"{self.problem.metric!r} gave NaN for pairs among {listing(labels)}. Check those data.")

    @contextmanager
    def stage(self, precision: str, sides: list[Array]) -> Iterator[tuple[Executor, Plan]]:
        """An executor and a plan for these items. If they are too tall for the limit, their rows are streamed."""
        with ExitStack() as stack:
            try:
                planned = self._plan(precision, sides, stack)
            except OverLimitError as refusal:
                self.problem = streamed(self.problem, self.execution, refusal)
                self.items = self.problem.items
                planned = self._plan(precision, sides, stack)
            yield planned

    def _plan(self, precision: str, sides: list[Array], stack: ExitStack) -> tuple[Executor, Plan]:
        comparer = self.problem.comparer(precision)
        by_shape = {shape: comparer.cost(shape) for shape in {item.shape for item in self.items}}
        executor = stack.enter_context(closing(self._executor(comparer)))
        budget = {"memory": self.memory, "reserved": self.reserved, "threads": self.execution.threads}
        return executor, make_plan([by_shape[one.shape] for one in self.items], sides, **budget, limits=executor.limits)

    def recall(self) -> None:
        """Start the matrix, with the pairs that need no work. The hashes must be known."""
        self.matrix = PartialMatrix(self.problem, self._wanted)
        if not self.problem.keep_unmatched and self.problem.outputs == 1:
            self.matrix.zero_duplicates(self.hashes)
        earlier = self.execution.reuse
        if earlier is None and self._checkpoint is None:
            return
        before = self.matrix.remaining()
        if isinstance(earlier, Distances):
            take_over(earlier, self.matrix, self.hashes, self.problem.offset)
        for rows, columns, values, notes in self._checkpoint.resume(self.hashes) if self._checkpoint else ():
            self.matrix.set(rows, columns, values)
            note_all(notes)
        self.reused = before - self.matrix.remaining()

    def _executor(self, comparer: Comparer) -> Executor:
        if self.execution.client is not None:
            return DaskExecutor(comparer, self.execution.client)
        if (device := str(self.execution.device)) != "cpu":
            return DeviceExecutor(comparer, device, self.problem.metric)
        return ThreadExecutor(comparer)

    @contextmanager
    def _bar(self, total: int, title: str, unit: str) -> Iterator[Callable[[int], None]]:
        """Show the progress of one step, and count its time."""
        part, start = self.execution.part, time.perf_counter()
        with progress_bar(self.execution.progress, total, f"{title} ({part})" if part else title, unit) as advance:
            yield advance
        seconds, count = self.execution.spent.get(unit, (0.0, 0))
        self.execution.spent[unit] = seconds + time.perf_counter() - start, count + total

    def _prepare(self, executor: Executor, plan: Plan) -> None:
        with (
            self._bar(sum(map(len, plan.blocks)), "Preparing", "networks") as advance,
            closing(executor.prepare(plan, self.items)) as finished,
        ):
            for number, summary in finished:
                for item, digest in zip(plan.blocks[number], summary.hashes, strict=True):
                    if self.hashes[item] not in ("", digest):
                        raise InputError(f"{self.items[item].label!r} changed during the run. Run again.")
                    self.hashes[item] = digest
                note_all(summary.notes)
                advance(len(summary.hashes))

    def compare_remaining(self, executor: Executor, plan: Plan) -> None:
        """Compute the pairs that are still to do, and keep each tile in any checkpoint."""
        with (
            self._bar(self.matrix.remaining(), "Comparing", "pairs") as advance,
            closing(executor.compare(plan, self.matrix.tiles(plan, executor.order(plan)))) as finished,
        ):
            for tile, (values, notes) in finished:
                rows, columns = self.matrix.cells(plan, tile)
                self.matrix.set(rows, columns, values)
                if self._checkpoint is not None:
                    self._checkpoint.add(rows, columns, values, notes)
                note_all(notes)
                advance(len(values))

    def _spot_check(self, executor: Executor, plan: Plan) -> None:
        """A user's code is recorded by name only, so one reused pair of each network is computed again."""
        known, wanted = self.matrix.values > 0, np.zeros(self.problem.shape, dtype=bool)
        wanted[np.arange(known.shape[0]), known.argmax(axis=1)] = True
        wanted[known.argmax(axis=0), np.arange(known.shape[1])] = True
        wanted &= known
        sample = PartialMatrix(self.problem, wanted)
        with closing(executor.compare(plan, sample.tiles(plan, executor.order(plan)))) as finished:
            for tile, (values, _) in finished:
                earlier = self.matrix.values[sample.cells(plan, tile)]
                tolerance = 1e-6 if self.execution.precision == "float64" else 1e-2
                if (np.abs(values - earlier) > tolerance * earlier).any():
                    raise InputError(
                        f"Your own code in {self.problem.metric!r} has the name that it had in the earlier run, but "
                        "gives other distances. Drop reuse, or delete the checkpoint."
                    )
