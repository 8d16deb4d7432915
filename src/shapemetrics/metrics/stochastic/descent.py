"""Local descent from many maps at once. No map's path depends on which others share its stack."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from shapemetrics.metrics.stochastic.objective import Slopes
from shapemetrics.numerics.assignment import assign
from shapemetrics.numerics.lbfgs import two_loop_recursion
from shapemetrics.numerics.linalg import polar
from shapemetrics.support.types import Array

MEMORY = 8
MOST_STEPS = 2000
_MOST_ROUNDS = 50


@dataclass(frozen=True)
class Tolerance:
    # Stop when the next step promises less than `relative` times the loss, plus `absolute`.
    relative: float
    absolute: float
    # A rise of the loss that may be rounding.
    noise: float
    # Of the quasi-Newton method's own arithmetic. Maps are always float64.
    dtype: type = np.float32

    def enough(self, losses: Array) -> Array:
        return self.relative * np.abs(losses) + self.absolute


class Descent:
    """A stack of maps of one width, each on the loss of the pair that owns it. `owners` is sorted."""

    def __init__(self, losses: Sequence[Callable[[Array], Slopes]], owners: Array, maps: Array) -> None:
        self._functions, self.owners, self.maps = losses, owners, maps.copy()
        self.losses, self.pulls = self._evaluate(np.arange(len(maps)), self.maps)
        # Which maps were still moving when their steps ran out.
        self.unfinished = np.zeros(len(maps), dtype=bool)

    def _evaluate(self, which: Array, maps: Array) -> Slopes:
        owners, firsts = np.unique(self.owners[which], return_index=True)
        found = [self._functions[k](own) for k, own in zip(owners, np.split(maps, firsts[1:]), strict=True)]
        return np.concatenate([losses for losses, _ in found]), np.concatenate([pulls for _, pulls in found])

    def _try(self, which: Array, maps: Array, noise: float) -> tuple[Array, Array]:
        """Move to the maps that are better. Gives which were, and the pulls at all of them."""
        losses, pulls = self._evaluate(which, maps)
        better = losses < self.losses[which] + noise
        moved = which[better]
        self.maps[moved], self.losses[moved], self.pulls[moved] = maps[better], losses[better], pulls[better]
        return better, pulls

    def alternate(self, best: Callable[[Array], Array], tolerance: Tolerance, steps: int, which: Array) -> Array:
        """Replace each map by the best one for its pull, until that gains nothing. Gives those still moving."""
        for _ in range(steps):
            if not len(which):
                break
            maps = best(self.pulls[which])
            gains = (self.pulls[which] * (maps - self.maps[which])).sum(axis=(1, 2))
            worth = gains > tolerance.enough(self.losses[which])
            which = which[worth]
            if len(which):
                which = which[self._try(which, maps[worth], tolerance.noise)[0]]
        return which

    def permute(self, tolerance: Tolerance) -> "Descent":
        """Descend to local minima among permutations."""
        self.unfinished[self.alternate(best_permutations, tolerance, MOST_STEPS, np.arange(len(self.maps)))] = True
        return self

    def rotate(self, tolerance: Tolerance, *, alternations: int = 0) -> "Descent":
        """Descend to local minima among orthogonal maps."""
        which = np.arange(len(self.maps))
        self.alternate(polar, tolerance, alternations, which)
        for _ in range(_MOST_ROUNDS):
            self._quasi_newton(which, tolerance)
            # Only an alternation can turn a rotation into a reflection, or step onto a kink of the loss.
            which = which[~self.unfinished[which]]
            before = self.losses.copy()
            which = self.alternate(polar, tolerance, 1, which)
            which = which[before[which] - self.losses[which] > tolerance.enough(before[which]) + tolerance.noise]
            if not len(which):
                break
        self.unfinished[which] = True
        return self

    def _quasi_newton(self, which: Array, tolerance: Tolerance) -> None:
        """L-BFGS over the skew Ω of T ← T·cayley(Ω).

        An alternation solves PΩ + ΩP = TᵀG − GᵀT to first order, with P the symmetric part of TᵀG. On the first
        side's principal axes P is nearly diagonal, which gives a first guess of the curvature for nothing.
        """
        width = self.maps.shape[-1]
        identity = np.eye(width)
        history: list[tuple[Array, Array, Array]] = []
        reach = np.ones(len(which))
        scale: Array = np.ones(len(which), tolerance.dtype)
        for _ in range(MOST_STEPS):
            turned = self.maps[which].mT @ self.pulls[which]
            slope, guess = _skew(turned, tolerance.dtype), _inverse_curvature(turned, tolerance.dtype)
            step = two_loop_recursion(slope, scale[:, None] * guess, history, reciprocal=True)
            going = (np.vecdot(slope, step) / 4 > tolerance.enough(self.losses[which])) & (reach > 1e-3)
            if not going.any():
                return
            if not going.all():
                which, slope, guess, step, reach, scale = (a[going] for a in (which, slope, guess, step, reach, scale))
                history = [(s[going], y[going], rho[going]) for s, y, rho in history]
            step *= (reach / np.maximum(np.sqrt(np.vecdot(step, step) / width), 1))[:, None]
            half = step.reshape(-1, width, width).astype(float) / 2
            maps = self.maps[which] @ (2 * np.linalg.inv(identity - half) - identity)
            better, pulls = self._try(which, maps, tolerance.noise)
            change = slope - _skew(maps.mT @ pulls, tolerance.dtype)
            curvature = np.vecdot(step, change)
            convex = curvature > 1e-6 * np.vecdot(step, slope)
            np.divide(curvature, np.vecdot(change, guess * change), out=scale, where=convex)
            history = [*history[1 - MEMORY :], (step, change, convex / np.where(convex, curvature, 1))]
            reach = np.where(better, np.minimum(2 * reach, np.where(convex, 1, 16)), np.minimum(reach, 1) / 2)
        self.unfinished[which] = True


def best_permutations(pulls: Array) -> Array:
    """The permutation matrices T that maximise ⟨G, T⟩."""
    return np.eye(pulls.shape[-1])[assign(pulls)]


def _skew(matrices: Array, dtype: type) -> Array:
    return (matrices - matrices.mT).reshape(len(matrices), -1).astype(dtype, copy=False)


def _inverse_curvature(turned: Array, dtype: type) -> Array:
    diagonal = np.abs(np.diagonal(turned, axis1=1, axis2=2)).astype(dtype)
    # Along axes that are weaker than the pull's rounding, the slope is noise.
    diagonal += 100 * np.finfo(dtype).eps * (diagonal.max(axis=1, keepdims=True) + 1e-6)
    return 1 / (diagonal[:, :, None] + diagonal[:, None]).reshape(len(turned), -1)
