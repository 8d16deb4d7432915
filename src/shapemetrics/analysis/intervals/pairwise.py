"""Intervals for all pairs."""

from collections import Counter
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any

import numpy as np
import xxhash

from shapemetrics.analysis.inference.noise_floor import known_floors
from shapemetrics.analysis.intervals.bounds import confidence_bound
from shapemetrics.analysis.intervals.estimate import (
    clip_bounds,
    interval_settings,
    note_trials,
    note_width,
    share_of_unrelated,
    too_wide,
)
from shapemetrics.analysis.intervals.jackknife import ConfidenceBound
from shapemetrics.core.comparer import Comparer
from shapemetrics.core.distances import Distances, provenance
from shapemetrics.core.matching import Item
from shapemetrics.core.metric import Metric
from shapemetrics.core.result import Details
from shapemetrics.engine.draws import root_seed
from shapemetrics.engine.execution import Execution, Precision
from shapemetrics.engine.pairwise import DEFAULT_METRIC
from shapemetrics.engine.problem import Problem, make_problem
from shapemetrics.engine.reuse import with_earlier
from shapemetrics.engine.run import solve
from shapemetrics.support.checks import RandomState
from shapemetrics.support.errors import InputError, counted
from shapemetrics.support.files import PathLike
from shapemetrics.support.notes import captured, collected, summarize
from shapemetrics.support.threads import map_threads
from shapemetrics.support.types import Array


@dataclass(frozen=True, eq=False, kw_only=True)
class BoundProblem(Problem):
    """One end of every pair's interval."""

    bound: ConfidenceBound

    def comparer(self, precision: str) -> Comparer:
        return self.bound


def pairwise_intervals(
    networks: Any,
    metric: Metric = DEFAULT_METRIC,
    *,
    confidence: float = 0.95,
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
    """The distance between every two representations, each with the interval of `sm.estimate`.

    Each interval holds for its own pair: they are not simultaneous.

    Parameters
    ----------
    networks
        As for `pairwise`.
    metric, confidence, groups, random_state
        As for `estimate`. All pairs share one set of folds.
    n_jobs, memory_limit, checkpoint, reuse, client, progress
        As for `pairwise`. Earlier bounds are reused where the confidence, groups and folds are the same.
    precision, device
        As for `pairwise`, for the distances. The bounds are always computed in float64, on the CPU.

    Returns
    -------
    Distances
        The in-sample distances, with `.low`, `.high` and `.details['confidence']`. For trials with at least 2 repeats,
        `.details['noise_floor']` has each recording's split-half distance.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> D = sm.pairwise_intervals(rng.normal(size=(200, 5)) + rng.normal(size=(3, 200, 5)))
    >>> bool(D.low[0, 1] < np.pi / 3 < D.high[0, 1])
    True
    """
    execution = Execution.from_arguments(locals())
    problem, execution = with_earlier(make_problem(metric, networks), execution, metric)
    return solve_intervals(problem, execution, confidence=confidence, groups=groups, random_state=random_state)


def solve_intervals(
    problem: Problem,
    execution: Execution,
    *,
    confidence: float = 0.95,
    groups: Any = None,
    random_state: RandomState = 0,
) -> Distances:
    """The problem's distances with their bounds. `precision` and `device` apply to the distances alone."""
    if problem.rows[0].test is not None:
        raise InputError("Intervals hold out stimuli by themselves, so they take no test set. Drop one of the two.")
    metric, earlier = problem.metric, execution.reuse
    with captured() as grouping:
        settings = interval_settings(metric, problem.items, confidence, groups, random_state)
    problem = problem.noting(grouping)
    resampling = xxhash.xxh3_64_hexdigest(np.array([settings.codes, settings.fold_of], dtype="<i8").tobytes())
    # Earlier bounds are reused only if they agree in these.
    own = Details(confidence=settings.confidence, resampling=resampling)

    def end(name: str, hashes: Counter[str | None]) -> Array:
        bound = confidence_bound(metric, [item.shape for item in problem.items], settings, upper=name == "high")
        run = replace(
            execution,
            precision="float64",
            device="cpu",
            reuse=_earlier_end(earlier, name, own, hashes),
            part=f"{name} {100 * settings.confidence:.10g}%, folds {resampling[:8]}",
        )
        return solve(BoundProblem(metric, problem.rows, problem.columns, keep_unmatched=True, bound=bound), run).values

    with collected() as notes:
        result = solve(problem, execution)
        hashes = Counter(record.hash for side in provenance(result)[:2] for record in side or ())
        low, high = clip_bounds(metric, result.values, end("low", hashes), end("high", hashes))
        floors = _warn_and_find_floors(problem, low, high, root_seed(random_state), execution)
    details = result.details | own | (Details(noise_floor=floors) if floors else Details())
    return replace(result, low=low, high=high, details=details, warnings=summarize(notes))


def _earlier_end(earlier: Any, name: str, details: Details, hashes: Counter[str | None]) -> Distances | None:
    """An earlier result's 'low' or 'high' as plain values, which the engine can reuse, if its `details` are these.

    `hashes` counts the representations of the present run by their content.
    """
    if not isinstance(earlier, Distances) or getattr(earlier, name) is None:
        return None
    if any(earlier.details.get(key) != value for key, value in (details | Details(precision="float64")).items()):
        return None
    # Two copies would be given the 0 on the diagonal, but their upper bound need not be 0.
    labels = [label for label, digest in earlier.hashes.items() if hashes[digest] == 1]
    return replace(earlier, values=getattr(earlier, name)).select(labels) if labels else None


def _warn_and_find_floors(
    problem: Problem, low: Array, high: Array, seed: int, execution: Execution
) -> dict[str, float]:
    """Warn of wide intervals and of trial noise, and return the noise floors.

    The warnings name their recordings, which keeps them out of a later result that reuses this one.
    """

    def examine(item: Item) -> tuple[float, bool]:
        one = item.read()
        return share_of_unrelated(problem.metric, one), one.repeats is not None

    shares, are_trials = zip(*map_threads(examine, problem.items, execution.n_jobs), strict=True)
    labels = [item.label for item in problem.items]
    wide = too_wide(low, high, np.hypot.outer(shares[: len(low)], shares[problem.offset :]))
    if count := int(wide.sum()) // (1 if problem.columns else 2):
        verb, total = "spans" if count == 1 else "span", counted(problem.pairs, "interval")
        concerned = np.append(wide.any(axis=1), wide.any(axis=0))
        note_width(problem.metric, f"{count:,} of {total} {verb}", compress(labels, concerned))
    known = known_floors(problem.metric, list(compress(problem.items, are_trials)), seed, execution)
    note_trials(known, compress(labels, are_trials))
    return known
