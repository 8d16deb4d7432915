"""Sums of singular values of a stack of matrices."""

import math

import numpy as np

from shapemetrics.numerics import lapack
from shapemetrics.numerics.lapack import tridiagonal_pivots
from shapemetrics.numerics.linalg import EPS
from shapemetrics.numerics.products import namespace, to_host
from shapemetrics.support.types import Array, Tensor

# cuBLAS limits the size of a batch.
_LARGEST_BATCH = 16_000
# Smaller matrices' eigenvalues are quicker to find than to do without.
_SMALLEST_FOR_QUADRATURE = 192


def nuclear_norms(matrices: Tensor, ranks: Array | None = None, *, angle_error: float = 0.0) -> Array:
    """The sum of each matrix's singular values, in float64.

    The matrices are cross-products of features of unit norm, so each sum is a cosine, and `angle_error` is
    how far its angle may be off. `ranks` bounds each one's rank from above.
    """
    if matrices.shape[1] > matrices.shape[2]:
        matrices = matrices.mT
    if not isinstance(matrices, np.ndarray):
        starts = range(0, matrices.shape[0], _LARGEST_BATCH)
        return np.concatenate([_by_newton_schulz(matrices[k : k + _LARGEST_BATCH]) for k in starts])
    matrices = matrices.astype(np.float64, copy=False)
    sums, doubtful = np.zeros(len(matrices)), np.ones(len(matrices), dtype=bool)
    if angle_error:
        size = matrices.shape[1]
        possible = np.arange(size) >= size - (np.full(len(matrices), size) if ranks is None else ranks)[:, None]
        # A Gram diagonal that already spans too many orders of magnitude shows that the eigenvalues will too.
        diagonals = np.sort(np.einsum("kij,kij->ki", matrices, matrices))
        if np.median(_root_error(diagonals, possible)) < angle_error:
            sums, errors = _by_gram_matrices(matrices, possible)
            doubtful = errors > angle_error * np.sqrt(np.maximum(1 - sums**2, 0))
    if doubtful.any():
        sums[doubtful] = np.linalg.svdvals(matrices[doubtful]).sum(axis=1)
    return sums


def _by_gram_matrices(matrices: Array, possible: Array) -> tuple[Array, Array]:
    """The sums and their errors. `possible` marks the ascending eigenvalues that are not known to be 0."""
    if matrices.shape[1] >= _SMALLEST_FOR_QUADRATURE and possible.all() and lapack.is_available():
        sums, errors = np.transpose(list(map(sum_of_roots, *lapack.gram_tridiagonals(matrices))))
        return sums, errors
    squares = np.maximum(lapack.gram_eigenvalues(matrices), 0)
    return np.sqrt(squares).sum(axis=1, where=possible), _root_error(squares, possible)


def _root_error(squares: Array, possible: Array) -> Array:
    """How far the sum of roots moves if each of these ascending eigenvalues is off by rounding.

    That is 1e-8 of the largest singular value for each one near zero, and next to nothing for the others.
    """
    noise = NOISE * squares[:, -1:]
    spread = np.sqrt(squares + noise) - np.sqrt(np.maximum(squares - noise, 0))
    return spread.sum(axis=1, where=possible) / 2


def _by_newton_schulz(matrices: Tensor) -> Array:
    """⟨Q, C⟩ for the polar factor Q of each C, from matrix products alone: a GPU's batched SVD is slow.

    Each step of the scaled iteration (Chen and Chow 2014) multiplies small singular values by about 2.6, and
    keeps all of them in (0, 1]. One that starts below `smallest` is too small to matter if it is missed.
    """
    xp = namespace(matrices)
    smallest, precision = (1e-14, 1e-15) if matrices.dtype == xp.float64 else (1e-8, 1e-7)
    norms = xp.linalg.vector_norm(matrices, axis=(1, 2), keepdims=True)
    factor = matrices / xp.where(norms > 0, norms, xp.ones_like(norms))
    while smallest < 1 - precision:
        # The optimal scale would send the largest value to 0, where rounding could flip its sign.
        low = max(smallest, 0.02)
        scale = math.sqrt(3 / (1 + low + low**2))
        linear, cubic = 1.5 * scale, 0.5 * scale**3
        factor = linear * factor - (cubic * (factor @ factor.mT)) @ factor
        smallest = min(linear * smallest - cubic * smallest**3, linear - cubic)
    return to_host(xp.sum(factor * matrices, axis=(1, 2), dtype=xp.float64))


_STEP = 1 / 3
# Values of t, for a matrix of norm at most 1: from 4e-18 to 290.
_NODES = np.exp(_STEP * np.arange(-120, 18))
# Rounding moves each eigenvalue by about this much. Adding it keeps them positive, and every σ above 2e-8.
NOISE = 2 * EPS
# Below this node, t² is too small beside that to change a determinant.
_FIRST = int(np.searchsorted(_NODES, 5e-10))


def sum_of_roots(diagonal: Array, off_diagonal: Array) -> tuple[float, float]:
    """Σ√λ for a positive semidefinite matrix, and how far rounding of the eigenvalues may have moved it."""
    scale = float(diagonal.max() + 2 * np.abs(off_diagonal).max())
    if scale <= 0:
        return 0.0, 0.0
    d, e = diagonal / scale + NOISE, off_diagonal / scale
    t = _NODES[_FIRST:, None]
    pivots = tridiagonal_pivots(d / t**2 + 1, e / t**2)
    if pivots is None:
        return 0.0, math.inf
    # log det(I + T/t²), and from it log det(t²I + T), which is constant below the first node.
    computed = np.log(pivots).sum(axis=1)
    offsets = 2 * len(d) * np.log(_NODES)
    shifted = computed + offsets[_FIRST:]
    integrand = np.concatenate([shifted[0] - offsets[:_FIRST], computed])
    # Beyond the last node the integrand is tr(T)/t² − tr(T²)/2t⁴, whose sums over further nodes are geometric.
    last = _NODES[-1]
    tail = d.sum() / last / math.expm1(_STEP) - (d @ d + 2 * e @ e) / (2 * last**3) / math.expm1(3 * _STEP)
    total = _STEP / math.pi * (_NODES @ integrand + tail)
    # Likewise 1/σ = (1/π) ∫ log(1 + t²/σ²)/t² dt, and adding the noise raised each σ by about noise/2σ.
    raised = NOISE / 2 * _STEP / math.pi * ((shifted - shifted[0]) @ (1 / t[:, 0]))
    return math.sqrt(scale) * (total - raised), math.sqrt(scale) * raised
