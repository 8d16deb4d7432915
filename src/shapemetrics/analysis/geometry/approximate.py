"""All pairs from one alignment per network."""

import math
from dataclasses import replace
from typing import Any, Literal

import numpy as np

from shapemetrics.analysis.geometry.aligned import AlignedProblem
from shapemetrics.analysis.geometry.descent import Cloud
from shapemetrics.analysis.geometry.frame import Frame, check_has_geometry, responses_only
from shapemetrics.core.distances import Distances
from shapemetrics.core.metric import Metric
from shapemetrics.core.result import ApproximationErrors, Details
from shapemetrics.engine.execution import Execution, Precision
from shapemetrics.engine.pairwise import DEFAULT_METRIC
from shapemetrics.engine.problem import Problem, make_problem
from shapemetrics.engine.run import solve
from shapemetrics.metrics.methods.space import space_of
from shapemetrics.numerics.linalg import norm
from shapemetrics.support.checks import RandomState, check_flag, check_integer, check_random_state
from shapemetrics.support.notes import captured, warns_once
from shapemetrics.support.threads import blas_threads
from shapemetrics.support.types import Array

# The mean only has to give every network a common frame, which a rough one of a sample does nearly as well.
_SAMPLE = 200
# Besides its sample, the search for the mean holds about this many matrices.
_SCRATCH = 10
# Exact angles are only this accurate, so a smaller difference is no error.
_ACCURACY = 1e-7


@warns_once
def approximate_pairwise(
    networks: Any,
    metric: Metric = DEFAULT_METRIC,
    *,
    n_pairs: int = 200,
    calibrate: bool = False,
    random_state: RandomState = 0,
    n_jobs: int | None = None,
    precision: Precision = "float64",
    memory_limit: int | str | None = None,
    device: str = "cpu",
    client: Any = None,
    progress: bool | None = None,
) -> Distances:
    """Upper bounds on all pairwise distances, from K alignments instead of K²/2.

    Every network is aligned to the mean of a sample of them, and the ground distances between the aligned features
    come from one matrix product. The bounds are tight where the networks are alike, and their error is measured.

    Parameters
    ----------
    networks : Collection, dict, list or stacked array
    metric : metric
        One that is a feature map, a group and a ground distance. If it aligns nothing, as CKA and RSA do not, the
        values are exact.
    n_pairs : int
        How many random pairs are also computed exactly, to measure the error.
    calibrate : bool
        Scale all values by the median ratio of exact to approximate in up to `n_pairs` other pairs, which is kept in
        `details['scale']`. That removes most of the error, but the values are then no longer bounds.
    random_state : int, Generator or None
        Draws those pairs, and the sample for the mean.
    n_jobs, precision, memory_limit, device, client, progress
        As for `pairwise`. The mean is always found on this machine's CPU.

    Returns
    -------
    Distances
        Of kind 'approximation'. `details['error']` holds the 'median', 'p95' and 'worst' of
        |approximate − exact| / exact, over 'pairs' pairs.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> networks = rng.normal(size=(100, 5)) + 0.3 * rng.normal(size=(30, 100, 5))
    >>> D = sm.approximate_pairwise(networks, sm.Procrustes())
    >>> D.kind, D.details["error"]["worst"] < 0.01
    ('approximation', True)
    """
    execution = Execution.from_arguments(locals())
    n_pairs, rng = check_integer("n_pairs", n_pairs), check_random_state(random_state)
    calibrate = check_flag("calibrate", calibrate)
    problem = make_problem(metric, responses_only(networks, check_has_geometry(metric, "approximate_pairwise")))
    space, count = space_of(problem.metric), len(problem.rows)
    total = math.comb(count, 2)
    if count < 3 or space.group(problem.rows[0].shape).trivial:
        result = solve(problem, execution)
        error: ApproximationErrors = {"median": 0.0, "p95": 0.0, "worst": 0.0, "pairs": total}
        return _marked(result, "exact", error, 1.0)

    frame = Frame.of(space.metric, problem.rows, n_jobs)
    # Whatever there is to say about a network is said by the run over all of them.
    with captured():
        mean = _rough_mean(frame, problem, execution, rng)
    result = solve(AlignedProblem(space.metric, problem.rows, notes=problem.notes, frame=frame, mean=mean), execution)
    pairs = _random_pairs(count, min(n_pairs * (1 + calibrate), total), rng)
    with captured():
        exact = _exact(pairs, problem, execution)
    bounds, accuracy = result.values[tuple(pairs)], _ACCURACY * norm(mean)
    # The pairs that choose the scale would flatter it, so the error is measured on the others.
    fitting = np.arange(len(exact)) < calibrate * len(exact) // 2
    usable = fitting & (exact > accuracy)
    scale = float(np.median(exact[usable] / bounds[usable])) if usable.any() else 1.0
    np.multiply(result.values, scale, out=result.values)
    return _marked(result, "aligned to the mean", _error(scale * bounds[~fitting], exact[~fitting], accuracy), scale)


def _marked(
    result: Distances, method: Literal["aligned to the mean", "exact"], error: ApproximationErrors, scale: float
) -> Distances:
    details = result.details | Details(method=method, error=error, scale=scale)
    return replace(result, kind="approximation", details=details)


def _rough_mean(frame: Frame, problem: Problem, execution: Execution, rng: np.random.Generator) -> Array:
    items = problem.rows
    # The widest comes first, so that the mean has a place for every direction of every network.
    widest = max(range(len(items)), key=lambda k: math.prod(items[k].shape))
    order = [widest, *(k for k in rng.permutation(len(items)) if k != widest)]
    room = execution.memory() // frame.point(items[widest].read()).nbytes - _SCRATCH
    points = frame.points([items[k] for k in order[: max(min(room // 2, _SAMPLE), 2)]])
    with blas_threads(execution.threads):
        return Cloud.of(frame.quotient, points, np.ones(len(points))).start(np.arange(len(points)), sweeps=2)


def _random_pairs(count: int, size: int, rng: np.random.Generator) -> Array:
    """2 × size: distinct cells below the diagonal, in random order."""
    chosen = rng.choice(math.comb(count, 2), size, replace=False)
    row_starts = np.arange(count) * (np.arange(count) - 1) // 2
    rows = np.searchsorted(row_starts, chosen, side="right") - 1
    return np.stack([rows, chosen - row_starts[rows]])


def _exact(pairs: Array, problem: Problem, execution: Execution) -> Array:
    involved, places = np.unique(pairs, return_inverse=True)
    cells = tuple(places.reshape(pairs.shape))
    wanted = np.zeros((len(involved), len(involved)), dtype=bool)
    wanted[cells] = True
    sample = replace(problem, rows=[problem.rows[k] for k in involved])
    return solve(sample, replace(execution, precision="float64", part="exact sample"), wanted).values[cells]


def _error(approximate: Array, exact: Array, accuracy: float) -> ApproximationErrors:
    gaps = np.abs(approximate - exact)
    errors = np.divide(gaps, np.maximum(exact, accuracy), out=np.zeros(len(gaps)), where=gaps > accuracy)
    median, p95, worst = map(float, np.percentile(errors, [50, 95, 100]))
    return {"median": median, "p95": p95, "worst": worst, "pairs": len(errors)}
