"""The search for a Fréchet mean: generalised Procrustes analysis for a start, then Riemannian L-BFGS."""

import math
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from shapemetrics.analysis.geometry.quotient import Quotient
from shapemetrics.metrics.groups.base import BestMap
from shapemetrics.numerics.lbfgs import CurvaturePair, two_loop_recursion
from shapemetrics.numerics.linalg import norm
from shapemetrics.support.types import Array

N_RESTARTS = 4
TOLERANCE = 1e-7
MAX_ITER = 1000

_REMEMBERED_STEPS = 8
_ROUNDING = 1e-14
# A start is refined until a sweep lowers the variance by less than this share, or this many times.
_SWEEP_GAIN, _SWEEPS = 1e-3, 10
# The size of the step off a saddle, as a share of the point's norm.
_NUDGE = 0.03


@dataclass(frozen=True, eq=False)
class Iterate:
    """A candidate for the mean."""

    point: Array
    # The weighted mean of the squared distances to the shapes.
    variance: float
    # The weighted mean of their log maps, which is minus half the gradient of the variance. It has the point's shape.
    mean_log: Array
    converged: bool = False
    n_iterations: int = 0


@dataclass(frozen=True, eq=False)
class FrechetFunction:
    """M ↦ Σ wₖ d(M, Xₖ)², for the shapes Xₖ of `points[members]` and positive weights wₖ that sum to 1."""

    quotient: Quotient
    points: Array
    members: Array
    weights: Array

    @classmethod
    def of(cls, quotient: Quotient, points: Array, weights: Array) -> "FrechetFunction":
        members = np.flatnonzero(weights)
        return cls(quotient, points, members, weights[members] / weights.sum())

    def at(self, point: Array) -> Iterate:
        def task(batches: Iterator[slice]) -> tuple[float, Array]:
            variance, mean_log = 0.0, np.zeros(point.shape)
            for batch in batches:
                vectors, distances = self.quotient.log(point, self.points[self.members[batch]])
                variance += self.weights[batch] @ distances**2
                mean_log += np.tensordot(self.weights[batch], vectors, 1)
            return variance, mean_log

        variances, mean_logs = zip(*self.quotient.in_batches(task, len(self.members), point.size), strict=True)
        return Iterate(point, float(sum(variances)), np.sum(mean_logs, axis=0))

    def initial_guess(self, order: Array, sweeps: int = _SWEEPS) -> Array:
        """Generalised Procrustes analysis: align each member, in `order`, to the sum of the others (Ten Berge 1977).

        Leaving a shape out frees it from the alignment that it already has, to which it would otherwise stick.
        """
        total, squares = np.zeros(self.points.shape[1:]), self._mean_square()
        # The next sweep subtracts each aligned shape from the sum. We keep it or its map, whichever is smaller.
        wide = self.points.shape[2] > self.points.shape[1]
        kept: dict[int, BestMap | Array] = {}
        spread = math.inf
        for _ in range(sweeps):
            for k in order:
                share = self.weights[k] * self.points[self.members[k]]
                if (earlier := kept.get(k)) is not None:
                    total -= earlier.apply(share) if isinstance(earlier, BestMap) else earlier
                match = self.quotient.group.align(total if norm(total) > _ROUNDING * norm(share) else share, share)
                aligned = match.apply(share)
                total += aligned
                kept[k] = aligned if wide else match
            before, spread = spread, squares - norm(total) ** 2
            if before - spread <= _SWEEP_GAIN * spread + _ROUNDING * squares:
                break
        return self._from_sum(total, order[0])

    def minimize(
        self,
        rng: np.random.Generator,
        n_restarts: int,
        tolerance: float,
        max_iter: int,
        advance: Callable[[int], None] = lambda count: None,
        guess: Array | None = None,
    ) -> Iterate:
        """Descend from the best of `n_restarts` initial guesses and any `guess`.

        The gradient never fills a column that the point and the shapes aligned to it leave empty, so a point of low
        rank can be a saddle. From such a point we step aside and descend once more.
        """
        count = len(self.members)
        if self.quotient.group.trivial:
            shares = (weight * self.points[k] for k, weight in zip(self.members, self.weights, strict=True))
            starts = [self._from_sum(sum(shares, np.zeros(self.points.shape[1:])), 0)]
        else:
            # Two shapes have only one alignment to find.
            orders = [rng.permutation(count) for _ in range(n_restarts if count > 2 else 1)]
            starts = self.quotient.map(self.initial_guess, orders, count * self.points[0].size)
        best = min(map(self.at, starts if guess is None else [*starts, guess]), key=lambda start: start.variance)
        found = self.descend(best, tolerance, max_iter, advance)
        if not found.converged or (nudged := self._nudged(found.point, rng)) is None:
            return found
        other = self.descend(self.at(nudged), tolerance, max_iter - found.n_iterations, advance)
        if other.variance < (1 - 1e-10) * found.variance:
            return replace(other, n_iterations=found.n_iterations + other.n_iterations)
        return found

    def descend(
        self,
        current: Iterate,
        tolerance: float,
        max_iter: int,
        advance: Callable[[int], None] = lambda count: None,
    ) -> Iterate:
        """Riemannian L-BFGS, until the mean log map is below `tolerance` times the shapes' root mean square norm.

        Where a step raises the variance, we forget the history and step by the mean log map itself (Karcher's
        iteration). That is slow, but never raises the variance, because these spaces have no negative curvature.
        """
        size = math.sqrt(self._mean_square())
        history: deque[CurvaturePair] = deque(maxlen=_REMEMBERED_STEPS)
        iterations = 0
        while norm(current.mean_log) > tolerance * size and iterations < max_iter:
            trial = self.at(self.quotient.exp(current.point, _quasi_newton(current.mean_log, history)))
            if history and trial.variance > current.variance + _ROUNDING * size * math.sqrt(current.variance):
                history.clear()
                trial = self.at(self.quotient.exp(current.point, current.mean_log))
            step, change = (trial.point - current.point).ravel(), (current.mean_log - trial.mean_log).ravel()
            if (curvature := np.vecdot(step, change)) > 1e-8 * norm(step) * norm(change):
                history.append((step, change, curvature))
            current, iterations = trial, iterations + 1
            advance(1)
        return replace(current, converged=norm(current.mean_log) <= tolerance * size, n_iterations=iterations)

    def _mean_square(self) -> float:
        if self.quotient.angular:
            return 1.0
        return float(self.weights @ [norm(self.points[k]) ** 2 for k in self.members])

    def _from_sum(self, total: Array, fallback: int) -> Array:
        """A weighted sum of aligned shapes as a point, or the member `fallback` if on the sphere they cancel."""
        cancelled = self.quotient.angular and norm(total) < 1e-8
        return self.points[self.members[fallback]] if cancelled else self.quotient.normalize(total)

    def _nudged(self, point: Array, rng: np.random.Generator) -> Array | None:
        """The point with its null space filled by a little of the shapes' variance outside its column space.

        None if it has full rank, or if its columns already span the shapes.
        """
        if not self.quotient.group.mixes or len(self.members) < 3:
            return None
        left, singular, right = np.linalg.svd(point, full_matrices=False)
        used = singular > 1e-6 * singular[0]
        if used.all():
            return None
        unused = right[~used]
        mixture = sum(self.points[k] @ rng.normal(size=unused.T.shape) for k in self.members)
        lacking = mixture - left[:, used] @ (left[:, used].T @ mixture)
        if norm(lacking) <= 1e-5 * norm(np.asarray(mixture)):
            return None
        return self.quotient.normalize(point + lacking @ unused * (_NUDGE * norm(point) / norm(lacking)))


def _quasi_newton(mean_log: Array, history: deque[CurvaturePair]) -> Array:
    """The L-BFGS step. Its initial inverse Hessian is ⟨s, y⟩ / ⟨y, y⟩ of the latest pair, but at least 1."""
    scale = 1.0
    if history:
        _, change, curvature = history[-1]
        scale = max(float(curvature) / (change @ change), 1.0)
    return two_loop_recursion(mean_log.ravel(), scale, history).reshape(mean_log.shape)
