"""The search for the point of least weighted mean squared distance to a set of shapes."""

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

TOLERANCE = 1e-7
MAX_ITER = 1000

_REMEMBERED_STEPS = 8
_ROUNDING = 1e-14
# A start is refined until a sweep lowers the variance by less than this share, or this many times.
_SWEEP_GAIN, _SWEEPS = 1e-3, 10
_NUDGE = 0.03


@dataclass(frozen=True, eq=False)
class Estimate:
    point: Array
    # The weighted mean of the squared distances, and of the log maps, which is minus half its gradient.
    variance: float
    pull: Array
    converged: bool = False
    n_iterations: int = 0


@dataclass(frozen=True, eq=False)
class Cloud:
    """The shapes `points[members]`, with positive weights that sum to 1."""

    quotient: Quotient
    points: Array
    members: Array
    weights: Array

    @classmethod
    def of(cls, quotient: Quotient, points: Array, weights: Array) -> "Cloud":
        members = np.flatnonzero(weights)
        return cls(quotient, points, members, weights[members] / weights.sum())

    def at(self, point: Array) -> Estimate:
        def task(batches: Iterator[slice]) -> tuple[float, Array]:
            variance, pull = 0.0, np.zeros(point.shape)
            for batch in batches:
                vectors, distances = self.quotient.log(point, self.points[self.members[batch]])
                variance += self.weights[batch] @ distances**2
                pull += np.tensordot(self.weights[batch], vectors, 1)
            return variance, pull

        variances, pulls = zip(*self.quotient.in_batches(task, len(self.members), point.size), strict=True)
        return Estimate(point, float(sum(variances)), np.sum(pulls, axis=0))

    def start(self, order: Array, sweeps: int = _SWEEPS) -> Array:
        """A first guess, by aligning each shape in turn to the sum of the others (Ten Berge 1977).

        Leaving a shape out frees it from the alignment that it already has, to which it would otherwise stick.
        """
        total, squares = np.zeros(self.points.shape[1:]), self._mean_square()
        # Of a map and the shape that it aligns, only the smaller is kept.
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
        return self._guess(total, order[0])

    def mean(
        self,
        rng: np.random.Generator,
        n_restarts: int,
        tolerance: float,
        max_iter: int,
        advance: Callable[[int], None] = lambda count: None,
        guess: Array | None = None,
    ) -> Estimate:
        """Descend from the best of several starts, and of any `guess`."""
        count = len(self.members)
        if self.quotient.group.trivial:
            shares = (weight * self.points[k] for k, weight in zip(self.members, self.weights, strict=True))
            starts = [self._guess(sum(shares, np.zeros(self.points.shape[1:])), 0)]
        else:
            # Two shapes have only one alignment to find.
            orders = [rng.permutation(count) for _ in range(n_restarts if count > 2 else 1)]
            starts = self.quotient.map(self.start, orders, count * self.points[0].size)
        best = min(map(self.at, starts if guess is None else [*starts, guess]), key=lambda estimate: estimate.variance)
        return self.settle(best, rng, tolerance, max_iter, advance)

    def settle(
        self,
        start: Estimate,
        rng: np.random.Generator,
        tolerance: float,
        max_iter: int,
        advance: Callable[[int], None] = lambda count: None,
    ) -> Estimate:
        """Descend, and go on from there if the point is only a saddle because some of its columns are unused."""
        found = self.descend(start, tolerance, max_iter, advance)
        if not found.converged or (nudged := self._nudged(found.point, rng)) is None:
            return found
        other = self.descend(self.at(nudged), tolerance, max_iter - found.n_iterations, advance)
        if other.variance < (1 - 1e-10) * found.variance:
            return replace(other, n_iterations=found.n_iterations + other.n_iterations)
        return found

    def descend(
        self,
        current: Estimate,
        tolerance: float,
        max_iter: int,
        advance: Callable[[int], None] = lambda count: None,
    ) -> Estimate:
        """Move by the pull until it is a small share of the shapes' size.

        These spaces have no negative curvature, so a step by the pull itself never raises the variance. It is slow
        where the mean is weakly determined, so an L-BFGS step is tried first.
        """
        size = math.sqrt(self._mean_square())
        history: deque[CurvaturePair] = deque(maxlen=_REMEMBERED_STEPS)
        iterations = 0
        while norm(current.pull) > tolerance * size and iterations < max_iter:
            trial = self.at(self.quotient.exp(current.point, _quasi_newton(current.pull, history)))
            if history and trial.variance > current.variance + _ROUNDING * size * math.sqrt(current.variance):
                history.clear()
                trial = self.at(self.quotient.exp(current.point, current.pull))
            step, change = (trial.point - current.point).ravel(), (current.pull - trial.pull).ravel()
            if (curvature := np.vecdot(step, change)) > 1e-8 * norm(step) * norm(change):
                history.append((step, change, curvature))
            current, iterations = trial, iterations + 1
            advance(1)
        return replace(current, converged=norm(current.pull) <= tolerance * size, n_iterations=iterations)

    def _mean_square(self) -> float:
        if self.quotient.angular:
            return 1.0
        return float(self.weights @ [norm(self.points[k]) ** 2 for k in self.members])

    def _guess(self, total: Array, fallback: int) -> Array:
        cancelled = self.quotient.angular and norm(total) < 1e-8
        return self.points[self.members[fallback]] if cancelled else self.quotient.normalize(total)

    def _nudged(self, point: Array, rng: np.random.Generator) -> Array | None:
        """The point with its unused columns filled with a little of what the shapes have and it lacks, if any."""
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


def _quasi_newton(pull: Array, history: deque[CurvaturePair]) -> Array:
    """The L-BFGS step. Its initial inverse Hessian is ⟨s, y⟩ / ⟨y, y⟩ of the latest pair, but at least 1."""
    scale = 1.0
    if history:
        _, change, curvature = history[-1]
        scale = max(float(curvature) / (change @ change), 1.0)
    return two_loop_recursion(pull.ravel(), scale, history).reshape(pull.shape)
