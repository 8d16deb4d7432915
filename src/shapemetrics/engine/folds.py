"""Held-out distances over folds of the stimuli."""

from collections.abc import Collection, Sequence, Set
from dataclasses import replace
from math import prod
from typing import Any

import numpy as np
import xxhash

from shapemetrics.core.distances import Distances
from shapemetrics.core.labels import label_text, per_label
from shapemetrics.core.matching import Item
from shapemetrics.core.metric import Metric
from shapemetrics.core.representation import Representation
from shapemetrics.core.spec import describe, has_user_code
from shapemetrics.engine.execution import Execution, Precision
from shapemetrics.engine.pairwise import DEFAULT_METRIC
from shapemetrics.engine.partial import PartialMatrix
from shapemetrics.engine.problem import Problem, make_problem
from shapemetrics.engine.reuse import check_reusable, take_over, with_earlier
from shapemetrics.engine.run import solve
from shapemetrics.support.checks import RandomState, check_integer, check_random_state, is_missing
from shapemetrics.support.errors import InputError, TooFewStimuliError, counted
from shapemetrics.support.files import PathLike
from shapemetrics.support.notes import collected, summarize
from shapemetrics.support.types import Array


def cross_validate(
    networks: Any,
    metric: Metric = DEFAULT_METRIC,
    *,
    folds: int = 5,
    groups: Any = None,
    random_state: RandomState = 0,
    n_jobs: int | None = None,
    precision: Precision = "float64",
    memory_limit: int | str | None = None,
    device: str = "cpu",
    checkpoint: PathLike | None = None,
    reuse: Distances | PathLike | None = None,
    client: Any = None,
    progress: bool | None = None,
) -> Distances:
    """Held-out distances between every two representations, averaged over folds of the stimuli.

    Each fold is measured under the means, whitening and alignments fitted on the other folds. The result is not a
    metric, and its `kind` is 'held-out'.

    Parameters
    ----------
    networks, metric
        As for `pairwise`.
    folds : int
    groups : sequence or mapping, optional
        One label per stimulus. A group stays within one fold: use it for rows that are not independent, such as
        the time bins of one stimulus.
    random_state : int or Generator
        Deals the stimuli, or groups, into folds.
    n_jobs, precision, memory_limit, device, checkpoint, reuse, client, progress
        As for `pairwise`.

    Examples
    --------
    >>> noise = np.random.default_rng(0).normal(size=(2, 50, 10))
    >>> round(sm.pairwise(noise)[0, 1], 1), round(sm.cross_validate(noise)[0, 1], 1)
    (1.2, 1.5)
    """
    execution = Execution(
        n_jobs=n_jobs,
        precision=precision,
        memory_limit=memory_limit,
        device=device,
        checkpoint=checkpoint,
        reuse=reuse,
        client=client,
        progress=progress,
    )
    problem, execution = with_earlier(make_problem(metric, networks), execution, metric)
    return solve_folds(problem, execution, deal_stimuli(problem, folds, groups, random_state))


def solve_folds(problem: Problem, execution: Execution, fold_of: Array) -> Distances:
    """The mean held-out distance over the folds, given each stimulus's."""
    folds = int(fold_of.max()) + 1
    split = xxhash.xxh3_64_hexdigest(fold_of.astype("<i8").tobytes())
    details = {"precision": execution.precision, "folds": folds, "split": split}
    with collected() as notes:
        hashes = problem.read_hashes(execution.n_jobs)
        table = PartialMatrix(problem)
        if isinstance(earlier := execution.reuse, Distances):
            check_reusable(earlier, problem.metric, "held-out", details)
            if has_user_code(describe(problem.metric)):
                raise InputError("Folds under your own code cannot be checked against an earlier run. Drop reuse.")
            take_over(earlier, table, hashes, problem.offset)
        wanted = np.isnan(table.values)
        table.values[wanted] = 0
        for fold in range(folds):
            part = replace(execution, reuse=None, part=f"fold {fold + 1}")
            try:
                table.values += solve(hold_out(problem, fold_of == fold), part, wanted).values / folds
            except TooFewStimuliError as error:
                size = counted(int((fold_of == fold).sum()), "stimulus", "stimuli")
                raise InputError(f"Fold {fold + 1} holds out {size}; fewer folds may mend this: {error}") from error
    rows, columns = problem.records(hashes)
    return Distances(table.values, rows, problem.metric, "held-out", columns, summarize(notes), details=details)


def hold_out(problem: Problem, held_out: Array) -> Problem:
    """The problem of fitting on some stimuli and measuring on those marked. Nothing is loaded."""
    fitting, testing = np.flatnonzero(~held_out), np.flatnonzero(held_out)
    items = [replace(item.take(fitting), test=item.take(testing)) for item in problem.items]
    return replace(problem, rows=items[: len(problem.rows)], columns=items[len(problem.rows) :] or None)


def deal_stimuli(problem: Problem, folds: int, groups: Any, random_state: RandomState) -> Array:
    """The fold of each of the problem's stimuli."""
    return deal(stimulus_groups(groups, problem.items), folds, check_random_state(random_state))


def stimulus_groups(groups: object, sides: Sequence[Item | Representation]) -> Array:
    """`group_codes` for representations whose rows are matched."""
    labels = next((side.stimuli for side in sides if side.stimuli is not None), None)
    return group_codes(groups, sides[0].shape[0], labels)


def group_codes(groups: Any, stimuli: int, labels: tuple[str, ...] | None) -> Array:
    """Each stimulus's group as a number from 0. With no groups, each stimulus is its own."""
    if groups is None:
        return np.arange(stimuli)
    rows = groups if isinstance(groups, Collection) and getattr(groups, "shape", None) != () else ()
    if isinstance(groups, Set) or any(prod(getattr(row, "shape", ())) > 1 for row in rows):
        raise InputError(
            "groups must be one label per stimulus (row), in order, not a set or a table. "
            "To group by several columns, pass a list of tuples."
        )
    if hasattr(groups, "items") and (labels is not None or not hasattr(groups, "shape")):
        groups = per_label("groups", groups, labels or [str(row) for row in range(stimuli)])
    named = list(groups) if np.iterable(groups) and not isinstance(groups, str) else []
    if len(named) != stimuli or any(map(is_missing, named)):
        raise InputError(
            f"groups must name the group of each of the {stimuli} stimuli (rows), with none missing, "
            f"but it has {len(named)} values."
        )
    return np.unique([label_text(name) for name in named], return_inverse=True)[1]


def deal(codes: Array, folds: int, rng: np.random.Generator) -> Array:
    """Deal whole groups into folds of nearly equal numbers of stimuli, at random."""
    sizes = np.bincount(codes)
    if check_integer("folds", folds, 2) > len(sizes):
        unit = "stimuli" if len(sizes) == len(codes) else "groups of stimuli"
        raise InputError(f"folds is {folds}, but there are only {len(sizes)} {unit}. Use fewer folds.")
    shuffled = rng.permutation(len(sizes))
    fold_of, totals = np.empty(len(sizes), dtype=np.intp), np.zeros(folds, dtype=np.intp)
    for group in shuffled[np.argsort(-sizes[shuffled], kind="stable")]:
        fold_of[group] = totals.argmin()
        totals[fold_of[group]] += sizes[group]
    return fold_of[codes]
