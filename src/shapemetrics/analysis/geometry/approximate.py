"""All pairs from one alignment per network."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from shapemetrics.analysis.geometry.descent import FrechetFunction
from shapemetrics.analysis.geometry.shape_space import ShapeSpace, check_has_geometry, responses_only
from shapemetrics.core.comparer import Block, Comparer, Cost, Job, Prepared
from shapemetrics.core.distances import Distances
from shapemetrics.core.metric import Metric, method_of
from shapemetrics.core.representation import Representation
from shapemetrics.core.result import ApproximationErrors, Details
from shapemetrics.engine.execution import Execution, Precision
from shapemetrics.engine.pairwise import DEFAULT_METRIC
from shapemetrics.engine.problem import Problem, make_problem
from shapemetrics.engine.run import solve
from shapemetrics.metrics.methods.ground import from_angles, to_angles, unit
from shapemetrics.metrics.methods.space import space_of
from shapemetrics.numerics.linalg import norm, pad_columns
from shapemetrics.numerics.products import cross_products, to_host
from shapemetrics.support.checks import RandomState, check_flag, check_integer, check_random_state
from shapemetrics.support.notes import captured, warns_once
from shapemetrics.support.threads import blas_threads
from shapemetrics.support.types import Array, Shape

# The mean only has to give all networks one orientation, which a rough one of a sample does nearly as well.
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
        error = ApproximationErrors(median=0.0, p95=0.0, worst=0.0, pairs=total)
        details = result.details | Details(method="exact", error=error, scale=1.0)
        return replace(result, kind="approximation", details=details)

    shape_space = ShapeSpace.of(space.metric, problem.rows, n_jobs)
    # Warnings are dropped here and below, since the run over all networks gives them too.
    with captured():
        mean = _rough_mean(shape_space, problem, execution, rng)
    aligned = MeanAlignedProblem(space.metric, problem.rows, notes=problem.notes, shape_space=shape_space, mean=mean)
    result = solve(aligned, execution)
    pairs = _random_pairs(count, min(n_pairs * (1 + calibrate), total), rng)
    with captured():
        exact = _exact(pairs, problem, execution)
    bounds, accuracy = result.values[tuple(pairs)], _ACCURACY * norm(mean)
    # The pairs that choose the scale would flatter it, so the error is measured on the others.
    fitting = np.arange(len(exact)) < calibrate * len(exact) // 2
    usable = fitting & (exact > accuracy)
    scale = float(np.median(exact[usable] / bounds[usable])) if usable.any() else 1.0
    np.multiply(result.values, scale, out=result.values)
    error = _relative_errors(scale * bounds[~fitting], exact[~fitting], accuracy)
    details = result.details | Details(method="aligned to the mean", error=error, scale=scale)
    return replace(result, kind="approximation", details=details)


@dataclass(frozen=True, eq=False, kw_only=True)
class MeanAlignedProblem(Problem):
    """All pairs, by the ground distance between features that are each aligned to `mean`."""

    shape_space: ShapeSpace
    mean: Array

    def comparer(self, precision: str) -> Comparer:
        job = Job(tuple(item.shape for item in self.rows), precision)
        return MeanAlignedComparer(self.shape_space, self.mean, job)


@dataclass
class MeanAlignedComparer(Comparer):
    """Prepares a network as its flattened features, aligned to the mean. A tile is then one matrix product."""

    shape_space: ShapeSpace
    mean: Array
    job: Job

    device_arrays = ("vector",)

    def prepare(self, representation: Representation) -> Prepared:
        point = self.shape_space.point(representation)
        self.shape_space.group.require_comparable(
            {"another representation": self.mean.shape[1], repr(representation.label): point.shape[1]}
        )
        width = max(point.shape[1], self.mean.shape[1])
        aligned = self.shape_space.quotient.align(pad_columns(self.mean, width), pad_columns(point, width)[None])[0]
        size = norm(aligned)
        # Flattened column by column, so that padding a narrower network with columns only appends zeros to its vector.
        return {"vector": unit(aligned.T.ravel(), size, self.job.precision)[None], "norm": size}

    def compare(self, left: Block, right: Block, rows: Array, columns: Array) -> Array:
        shared, longest = sorted(side["vector"].shape[-1] for side in (left, right))

        def residual(k: int, sign: float) -> float:
            a, b = to_host(left["vector"][int(rows[k])]), to_host(right["vector"][int(columns[k])])
            return norm(sign * pad_columns(a, longest) - pad_columns(b, longest))

        products = cross_products(left["vector"][..., :shared], right["vector"][..., :shared], rows, columns)
        angles = to_angles(to_host(products).ravel(), self.job.precision, residual)
        return from_angles(self.shape_space.ground, angles, left["norm"][rows], right["norm"][columns])

    def cost(self, shape: Shape) -> Cost:
        exact, length = method_of(self.shape_space.metric).comparer(self.job).cost(shape), self.mean.size
        preparing = exact.preparing + exact.pair + exact.tile + 48 * length
        return Cost(np.dtype(self.job.precision).itemsize * length, preparing, 64, 2 * length, 32 * length)


def _rough_mean(shape_space: ShapeSpace, problem: Problem, execution: Execution, rng: np.random.Generator) -> Array:
    """Two sweeps of generalised Procrustes analysis, on a random sample of the networks that fits in memory."""
    items = problem.rows
    # The widest comes first, so that the mean has a place for every direction of every network.
    widest = max(range(len(items)), key=lambda k: math.prod(items[k].shape))
    order = [widest, *(k for k in rng.permutation(len(items)) if k != widest)]
    room = execution.memory() // shape_space.point(items[widest].read()).nbytes - _SCRATCH
    points = shape_space.points([items[k] for k in order[: max(min(room // 2, _SAMPLE), 2)]])
    with blas_threads(execution.threads):
        return FrechetFunction.of(shape_space.quotient, points, np.ones(len(points))).initial_guess(
            np.arange(len(points)), sweeps=2
        )


def _random_pairs(count: int, size: int, rng: np.random.Generator) -> Array:
    """2 × size: distinct cells below the diagonal, in random order."""
    chosen = rng.choice(math.comb(count, 2), size, replace=False)
    row_starts = np.arange(count) * (np.arange(count) - 1) // 2
    rows = np.searchsorted(row_starts, chosen, side="right") - 1
    return np.stack([rows, chosen - row_starts[rows]])


def _exact(pairs: Array, problem: Problem, execution: Execution) -> Array:
    """The exact distances of the 2 × size cells `pairs`. Only the networks in them are read."""
    involved, places = np.unique(pairs, return_inverse=True)
    cells = tuple(places.reshape(pairs.shape))
    wanted = np.zeros((len(involved), len(involved)), dtype=bool)
    wanted[cells] = True
    sample = replace(problem, rows=[problem.rows[k] for k in involved])
    return solve(sample, replace(execution, precision="float64", part="exact sample"), wanted).values[cells]


def _relative_errors(approximate: Array, exact: Array, accuracy: float) -> ApproximationErrors:
    """Percentiles of |approximate − exact| / exact, in which a gap below `accuracy` counts as none."""
    gaps = np.abs(approximate - exact)
    errors = np.divide(gaps, np.maximum(exact, accuracy), out=np.zeros(len(gaps)), where=gaps > accuracy)
    median, p95, worst = map(float, np.percentile(errors, [50, 95, 100]))
    return {"median": median, "p95": p95, "worst": worst, "pairs": len(errors)}
