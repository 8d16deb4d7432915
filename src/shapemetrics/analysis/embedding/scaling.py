"""Multidimensional scaling: coordinates whose Euclidean distances approach those of a matrix."""

from collections.abc import Callable
from typing import Literal, TypeAlias

import numpy as np

from shapemetrics.analysis.embedding.stress import Loss, Stress, log_ratio_loss, raw_loss, relative_loss
from shapemetrics.analysis.matrix import NEGLIGIBLE
from shapemetrics.numerics.linalg import EPS
from shapemetrics.support.types import Array

Method: TypeAlias = Literal["log-ratio", "smacof", "classical"]
METHODS: tuple[Method, ...] = ("log-ratio", "smacof", "classical")
LOSSES: dict[Method, Loss] = {"log-ratio": log_ratio_loss, "smacof": raw_loss}

# A fit has converged when this many steps together lower the loss by less than this share of it.
_WINDOW, _TOLERANCE = 10, 1e-3
# A mean loss this small is an exact fit: distances are right to about 6 digits.
_EXACT = 1e-12
_WARM_UP_STEPS = 15


def scale(
    distances: Array, dimensions: int, method: Method, max_iter: int, rng: np.random.Generator
) -> tuple[Array, bool]:
    """Centred coordinates on their principal axes, and whether the fit converged."""
    coordinates = np.zeros((len(distances), dimensions))
    if not (unit := distances.max()):
        return coordinates, True
    distances = distances / unit
    first, copy_of = np.unique(_first_copies(distances), return_inverse=True)
    used = min(dimensions, len(first) - 1)
    points, converged = _classical(distances, used)[first], True
    if method != "classical":
        stress = Stress(distances[np.ix_(first, first)], np.bincount(copy_of))
        if stress(points, log_ratio_loss)[0] > _EXACT:
            # Without a nudge, points that start together, and axes that start empty, would stay so.
            points = points + 1e-2 * stress.nearest[:, None] * rng.normal(size=points.shape) / np.sqrt(used)
            points, converged = (_smacof if method == "smacof" else _log_ratio)(stress, points, max_iter)
    coordinates[:, :used] = unit * _principal_axes(points[copy_of])
    return coordinates, converged


def _first_copies(distances: Array) -> Array:
    """For each point, the first that duplicates it: at distance 0, and as far as it is from all others."""
    first = np.arange(len(distances))
    for k, earlier in enumerate((distances <= NEGLIGIBLE).argmax(axis=1)):
        if earlier < k and np.abs(distances[k] - distances[earlier]).max() <= 10 * NEGLIGIBLE:
            first[k] = first[earlier]
    return first


def double_centred(distances: Array) -> Array:
    """Gower's matrix −½ J D² J: the points' inner products about their mean, if the distances are Euclidean."""
    gram = -0.5 * distances**2
    gram -= gram.mean(axis=0)
    gram -= gram.mean(axis=1, keepdims=True)
    return gram


def _classical(distances: Array, dimensions: int) -> Array:
    from scipy.linalg import eigh

    count, gram = len(distances), double_centred(distances)
    values, vectors = eigh(gram, subset_by_index=(count - dimensions, count - 1), check_finite=False)
    if len(values) < dimensions:  # LAPACK can lose eigenvalues when the cut falls among equal ones
        values, vectors = (part[..., -dimensions:] for part in np.linalg.eigh(gram))
    # Negative eigenvalues are the part of the matrix that no Euclidean space holds.
    return (vectors * np.sqrt(np.where(values > 4 * count * EPS * values[-1], values, 0)))[:, ::-1]


def _principal_axes(points: Array) -> Array:
    centred = points - points.mean(axis=0)
    _, lengths, axes = np.linalg.svd(centred, full_matrices=False)
    # Unlike BLAS, einsum rounds every row alike, so duplicates stay exactly equal.
    turned = np.einsum("kn,dn->kd", centred, axes * (lengths > 1e-12 * lengths[0])[:, None])
    return turned * np.sign(turned[np.abs(turned).round(9).argmax(axis=0), np.arange(len(lengths))])


def _settled(losses: list[float]) -> bool:
    if losses[-1] <= _EXACT:
        return True
    return len(losses) > _WINDOW and losses[-1 - _WINDOW] - losses[-1] <= _TOLERANCE * losses[-1]


def _smacof(stress: Stress, points: Array, max_iter: int) -> tuple[Array, bool]:
    """Guttman transforms, each of which is a gradient step of a fixed length."""
    step = stress.pairs / (2 * stress.counts.sum() * stress.counts[:, None])
    losses = []
    for _ in range(max_iter):
        loss, gradient = stress(points, raw_loss)
        points = points - step * gradient
        losses.append(loss)
        if _settled(losses):
            return points, True
    return points, False


def _log_ratio(stress: Stress, points: Array, max_iter: int) -> tuple[Array, bool]:
    """L-BFGS, in variables in which close pairs are no stiffer than distant ones."""
    from scipy.linalg import cholesky, solve_triangular

    factor = cholesky(stress.stiffness(), overwrite_a=True, check_finite=False)

    def points_of(variables: Array) -> Array:
        return solve_triangular(factor, variables.reshape(points.shape), check_finite=False)

    def objective(loss: Loss) -> Callable[[Array], tuple[float, Array]]:
        def evaluate(variables: Array) -> tuple[float, Array]:
            value, gradient = stress(points_of(variables), loss)
            return value, solve_triangular(factor, gradient, trans="T", check_finite=False).ravel()

        return evaluate

    # The logarithm stops points from passing each other, so a loss with no such barrier sorts them first.
    variables, _ = _descend(objective(relative_loss), (factor @ points).ravel(), _WARM_UP_STEPS)
    variables, converged = _descend(objective(log_ratio_loss), variables, max_iter)
    return points_of(variables), converged


def _descend(evaluate: Callable[[Array], tuple[float, Array]], start: Array, max_iter: int) -> tuple[Array, bool]:
    from scipy.optimize import OptimizeResult, minimize

    losses: list[float] = []

    def watch(intermediate_result: OptimizeResult) -> None:
        losses.append(intermediate_result.fun)
        if _settled(losses):
            raise StopIteration

    options = {"maxiter": max_iter, "maxfun": 25 * max_iter, "ftol": 0, "gtol": 0}
    result = minimize(evaluate, start, jac=True, method="L-BFGS-B", callback=watch, options=options)
    # A search that ends early by itself has found no step that lowers the loss.
    return result.x, len(losses) < max_iter or _settled(losses)
