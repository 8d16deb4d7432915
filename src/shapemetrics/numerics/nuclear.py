"""Nuclear norms (sums of singular values) of a stack of matrices, by the cheapest route that is accurate enough.

An SVD is the safe route. The eigenvalues of CCᵀ are faster but lose the smallest singular values, so they come with
an error estimate, and a matrix whose estimate is too large gets the SVD after all. A GPU uses matrix products alone.
"""

import math

import numpy as np

from shapemetrics.numerics import lapack
from shapemetrics.numerics.lapack import tridiagonal_pivots
from shapemetrics.numerics.linalg import EPS
from shapemetrics.numerics.products import namespace, to_host
from shapemetrics.support.types import Array, Tensor

# cuBLAS limits the size of a batch.
_LARGEST_BATCH = 16_000
# On a smaller stack, the bookkeeping costs more than eigenvalues save.
_FEWEST_ENTRIES = 5000
# Rounding moves each eigenvalue of a Gram matrix by about this share of the largest.
NOISE = 2 * EPS
# From this size on, `sum_of_roots` is faster than finding the eigenvalues.
_SMALLEST_FOR_QUADRATURE = 192
# Its nodes t are evenly spaced in log t, from 4e-18 to 290, which suits a matrix of norm at most 1.
_STEP = 1 / 3
_NODES = np.exp(_STEP * np.arange(-120, 18))
# Below this node, t² is so much smaller than NOISE that it does not change a determinant.
_FIRST = int(np.searchsorted(_NODES, 5e-10))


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
    if matrices.size < _FEWEST_ENTRIES:
        return np.linalg.svdvals(matrices).sum(axis=1)
    sums, doubtful = np.zeros(len(matrices)), np.ones(len(matrices), dtype=bool)
    if angle_error:
        size = matrices.shape[1]
        possible = np.arange(size) >= size - (np.full(len(matrices), size) if ranks is None else ranks)[:, None]
        if np.median(_root_error(_foreseen_eigenvalues(matrices), possible)) < angle_error:
            sums, errors = _by_gram_matrices(matrices, possible)
            doubtful = errors > angle_error * np.sqrt(np.maximum(1 - sums**2, 0))
    if doubtful.any():
        sums[doubtful] = np.linalg.svdvals(matrices[doubtful]).sum(axis=1)
    return sums


def _foreseen_eigenvalues(matrices: Array) -> Array:
    """A quick guess at each Gram matrix's eigenvalues, ascending, to tell whether finding them would be in vain.

    The diagonal spans no more orders of magnitude than they do. For large matrices, an eighth of the rows shows the
    leading ones, and the rest are taken to follow the same power law.
    """
    size = matrices.shape[1]
    if size < _SMALLEST_FOR_QUADRATURE:
        return np.sort(np.einsum("kij,kij->ki", matrices, matrices))
    some = matrices[:, ::8].copy()
    leading = 8 * np.linalg.eigvalsh(some @ some.mT)[:, ::-1].clip(1e-300)
    known = leading.shape[1] // 2
    exponents = np.log(leading[:, [known]] / leading[:, [known // 4]]) / math.log(known / (known // 4))
    return np.hstack([leading[:, :known], leading[:, [known]] * (np.arange(known, size) / known) ** exponents])[:, ::-1]


def _by_gram_matrices(matrices: Array, possible: Array) -> tuple[Array, Array]:
    """Each C's nuclear norm as Σ√λ over the eigenvalues of CCᵀ, and an estimate of its error.

    `possible` is matrices × eigenvalues, in ascending order. It is False for those that C's rank shows to be 0.
    """
    if matrices.shape[1] >= _SMALLEST_FOR_QUADRATURE and possible.all() and lapack.is_available():
        sums, errors = np.transpose(list(map(sum_of_roots, *lapack.gram_tridiagonals(matrices))))
        return sums, errors
    squares = np.maximum(lapack.gram_eigenvalues(matrices), 0)
    return np.sqrt(squares).sum(axis=1, where=possible), _root_error(squares, possible)


def _root_error(squares: Array, possible: Array) -> Array:
    """How far each row's Σ√λ moves if its eigenvalues `squares` (ascending) are each off by rounding.

    An eigenvalue near zero adds about 1e-8 of the largest root, and the others add next to nothing.
    """
    noise = NOISE * squares[:, -1:]
    spread = np.sqrt(squares + noise) - np.sqrt(np.maximum(squares - noise, 0))
    return spread.sum(axis=1, where=possible) / 2


def _by_newton_schulz(matrices: Tensor) -> Array:
    """The nuclear norm of each torch matrix C, as ⟨Q, C⟩ for its polar factor Q. A GPU's batched SVD is slow.

    The scaled Newton–Schulz iteration X ← (aI − bXXᵀ)X (Chen and Chow 2014) takes C to Q by matrix products alone.
    Each step multiplies small singular values by about 2.6, and keeps all of them in (0, 1]. `smallest` follows the
    least singular value that matters, and the iteration ends when that has reached 1.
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


def sum_of_roots(diagonal: Array, off_diagonal: Array) -> tuple[float, float]:
    """Σ√λ over a positive semidefinite tridiagonal matrix T, and how far rounding may have moved it.

    No eigenvalue is found. Since √λ = (1/π) ∫ log(1 + λ/t²) dt over t > 0, the sum is (1/π) ∫ log det(I + T/t²) dt.
    We take the integral by the trapezoid rule in log t, and each determinant from the pivots of an LDLᵀ factorisation.
    NOISE is added to every eigenvalue to keep it positive, and its effect is taken off the sum at the end.
    """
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
    # Adding NOISE raised each root σ by about NOISE/2σ, and 1/σ = (1/π) ∫ log(1 + t²/σ²)/t² dt has the same nodes.
    raised = NOISE / 2 * _STEP / math.pi * ((shifted - shifted[0]) @ (1 / t[:, 0]))
    # Where most eigenvalues are near the largest, rounding can lift a 0 by NOISE, which triples its root's error.
    flatness = math.sqrt((d @ d + 2 * e @ e) / len(d))
    return math.sqrt(scale) * (total - raised), math.sqrt(scale) * raised * (1 + 2 * flatness)
