"""Multidimensional scaling: coordinates whose Euclidean distances approach those of a matrix."""

from collections.abc import Callable
from typing import Literal, TypeAlias

import numpy as np

from shapemetrics.analysis.matrix import NEGLIGIBLE
from shapemetrics.numerics.linalg import EPS
from shapemetrics.support.types import Array

ScalingMethod: TypeAlias = Literal["log-ratio", "smacof", "classical"]
SCALING_METHODS: tuple[ScalingMethod, ...] = ("log-ratio", "smacof", "classical")

# A loss takes the squares of the embedded distances e = ‖x − y‖ and of the true ones d. For each pair it returns the
# residual r, and the slope g for which the gradient of r² with respect to x is 2g (x − y).
Loss: TypeAlias = Callable[[Array, Array], tuple[Array, Array]]

# Added to a squared distance, to keep every loss finite where two points meet. Distances are scaled to at most 1.
TINY = 1e-30
# Below this, a squared distance from inner products has too few digits left.
_CLOSE = 1e-8
_BLOCK_ENTRIES = 1 << 15

# A fit has converged when this many steps together lower the loss by less than this share of it.
_WINDOW, _TOLERANCE = 10, 1e-3
# A mean loss this small is an exact fit: distances are right to about 6 digits.
_EXACT = 1e-12
_WARM_UP_STEPS = 15


def log_ratio_loss(embedded: Array, true: Array) -> tuple[Array, Array]:
    """r = log(e / d)."""
    residuals = np.log(embedded / true)
    residuals *= 0.5
    return residuals, residuals / embedded


def relative_loss(embedded: Array, true: Array) -> tuple[Array, Array]:
    """r = e / d − 1."""
    ratios = np.sqrt(embedded / true)
    return ratios - 1, (1 - 1 / ratios) / true


def raw_loss(embedded: Array, true: Array) -> tuple[Array, Array]:
    """r = e − d."""
    lengths = np.sqrt(embedded)
    residuals = lengths - np.sqrt(true)
    return residuals, residuals / lengths


LOSSES: dict[ScalingMethod, Loss] = {"log-ratio": log_ratio_loss, "smacof": raw_loss}


class Stress:
    """The objective of scaling: the mean squared residual over all pairs of points.

    `distances` is n × n, with duplicates merged. Point i stands for `counts[i]` networks, which weights its pairs.
    """

    def __init__(self, distances: Array, counts: Array) -> None:
        self.counts = counts.astype(float)
        self.pairs = (self.counts.sum() ** 2 - self.counts @ self.counts) / 2
        zero = distances <= NEGLIGIBLE
        # Each point's distance to its nearest neighbour.
        self.nearest = np.where(zero, 1, distances).min(axis=1)
        self._true = distances**2
        # A matrix that breaks the triangle inequality can have distinct points at distance 0, where e / d is undefined.
        # For those pairs a small floor is added to both e² and d², so that the loss draws the points together.
        self._floors = None
        if zero.sum() > len(zero):
            self._floors = zero * (np.minimum.outer(self.nearest, self.nearest) / 2) ** 2
            self._true += self._floors
        np.fill_diagonal(self._true, 1)

    def __call__(self, points: Array, loss: Loss) -> tuple[float, Array]:
        """The stress of n × dimensions points, and its gradient, in the same shape.

        The upper triangle of pairs is visited in bands of rows, each small enough to stay in the CPU's cache.
        """
        count, counts = len(points), self.counts
        points = points - points.mean(axis=0)
        norms, ones = np.einsum("ij,ij->i", points, points), np.ones(count)
        # left @ right.T is ‖x‖² + ‖y‖² − 2 x·y, the squared distances, in one product.
        left, right = np.column_stack([-2 * points, norms, ones]), np.column_stack([points, ones, norms])
        # The gradient at x needs Σ g y and Σ g over the other points y. The column of ones gives the second sum.
        weighted = np.column_stack([points, ones]) * counts[:, None]
        total, sums = 0.0, np.zeros_like(weighted)
        height = max(16, _BLOCK_ENTRIES // count)
        for start in range(0, count, height):
            band = slice(start, start + height)
            embedded = left[band] @ right[start:].T
            size = len(embedded)
            np.fill_diagonal(embedded, 1)
            if embedded.min() < _CLOSE:
                i, j = np.nonzero(embedded < _CLOSE)
                embedded[i, j] = np.square(points[start + i] - points[start + j]).sum(axis=1) + TINY
            if self._floors is not None and loss is not raw_loss:
                embedded += self._floors[band, start:]
            residuals, slopes = loss(embedded, self._true[band, start:])
            np.fill_diagonal(residuals, 0)
            np.fill_diagonal(slopes, 0)
            residuals *= residuals
            residuals[:, :size] *= 0.5  # the band's first columns hold each of their pairs twice
            total += counts[band] @ residuals @ counts[start:]
            sums[band] += slopes @ weighted[start:]
            sums[start + size :] += slopes[:, size:].T @ weighted[band]
        gradient = (sums[:, -1:] * points - sums[:, :-1]) * (2 * counts[:, None] / self.pairs)
        return total / self.pairs, gradient

    def preconditioner(self) -> Array:
        """The n × n graph Laplacian with weights 1/d², which approximates the Hessian of the losses on ratios."""
        weights = np.outer(self.counts, self.counts / self.pairs) / np.maximum(self._true, 1e-12)
        np.fill_diagonal(weights, 0)
        degrees = weights.sum(axis=1)
        # A Laplacian is singular along translations. Adding a constant to every entry makes it positive definite.
        laplacian = np.subtract(degrees.min() / len(degrees), weights, out=weights)
        laplacian[np.diag_indices(len(degrees))] += degrees * (1 + 1e-13)
        return laplacian


def fit_coordinates(
    distances: Array, dimensions: int, method: ScalingMethod, max_iter: int, rng: np.random.Generator
) -> tuple[Array, bool]:
    """K × dimensions coordinates, centred and on their principal axes, and whether the fit converged."""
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
    """For each point, the index of its first copy, or its own. Copies are at distance 0 and have equal rows."""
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
    """Classical scaling: the leading eigenvectors of Gower's matrix, times the roots of their eigenvalues."""
    from scipy.linalg import eigh

    count, gram = len(distances), double_centred(distances)
    values, vectors = eigh(gram, subset_by_index=(count - dimensions, count - 1), check_finite=False)
    if len(values) < dimensions:  # LAPACK can lose eigenvalues when the cut falls among equal ones
        values, vectors = (part[..., -dimensions:] for part in np.linalg.eigh(gram))
    # Negative eigenvalues are the part of the matrix that no Euclidean space holds.
    return (vectors * np.sqrt(np.where(values > 4 * count * EPS * values[-1], values, 0)))[:, ::-1]


def _principal_axes(points: Array) -> Array:
    """The points, centred and rotated onto their principal axes, with each axis's largest coordinate positive."""
    centred = points - points.mean(axis=0)
    _, lengths, axes = np.linalg.svd(centred, full_matrices=False)
    # Unlike BLAS, einsum rounds every row alike, so duplicates stay exactly equal.
    turned = np.einsum("kn,dn->kd", centred, axes * (lengths > 1e-12 * lengths[0])[:, None])
    return turned * np.sign(turned[np.abs(turned).round(9).argmax(axis=0), np.arange(len(lengths))])


def _converged(losses: list[float]) -> bool:
    if losses[-1] <= _EXACT:
        return True
    return len(losses) > _WINDOW and losses[-1 - _WINDOW] - losses[-1] <= _TOLERANCE * losses[-1]


def _smacof(stress: Stress, points: Array, max_iter: int) -> tuple[Array, bool]:
    """SMACOF. Its update, the Guttman transform, equals a gradient step on the raw stress with a fixed step size."""
    step = stress.pairs / (2 * stress.counts.sum() * stress.counts[:, None])
    losses = []
    for _ in range(max_iter):
        loss, gradient = stress(points, raw_loss)
        points = points - step * gradient
        losses.append(loss)
        if _converged(losses):
            return points, True
    return points, False


def _log_ratio(stress: Stress, points: Array, max_iter: int) -> tuple[Array, bool]:
    """Minimise the log-ratio stress by preconditioned L-BFGS.

    A pair's curvature grows as 1/d², so tight clusters make the problem ill-conditioned. The search therefore runs
    over R @ points, where RᵀR approximates the Hessian.
    """
    from scipy.linalg import cholesky, solve_triangular

    factor = cholesky(stress.preconditioner(), overwrite_a=True, check_finite=False)

    def points_of(variables: Array) -> Array:
        return solve_triangular(factor, variables.reshape(points.shape), check_finite=False)

    def objective(loss: Loss) -> Callable[[Array], tuple[float, Array]]:
        def evaluate(variables: Array) -> tuple[float, Array]:
            value, gradient = stress(points_of(variables), loss)
            return value, solve_triangular(factor, gradient, trans="T", check_finite=False).ravel()

        return evaluate

    # The log-ratio loss is infinite where two points meet, so they cannot pass each other. A few steps on the
    # relative loss, which stays finite there, first put them in the right order.
    variables, _ = _lbfgs(objective(relative_loss), (factor @ points).ravel(), _WARM_UP_STEPS)
    variables, converged = _lbfgs(objective(log_ratio_loss), variables, max_iter)
    return points_of(variables), converged


def _lbfgs(evaluate: Callable[[Array], tuple[float, Array]], start: Array, max_iter: int) -> tuple[Array, bool]:
    """L-BFGS under our own test of convergence. Returns the minimiser, and whether it converged."""
    from scipy.optimize import OptimizeResult, minimize

    losses: list[float] = []

    def watch(intermediate_result: OptimizeResult) -> None:
        losses.append(intermediate_result.fun)
        if _converged(losses):
            raise StopIteration

    options = {"maxiter": max_iter, "maxfun": 25 * max_iter, "ftol": 0, "gtol": 0}
    result = minimize(evaluate, start, jac=True, method="L-BFGS-B", callback=watch, options=options)
    # A search that ends early by itself has found no step that lowers the loss.
    return result.x, len(losses) < max_iter or _converged(losses)
