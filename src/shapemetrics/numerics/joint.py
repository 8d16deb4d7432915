"""Short matrices with the cross-products of tall ones, which are too tall to keep.

A factor of columns X is any F with FᵀF = XᵀX. One that is found from XᵀX has half the digits of one found from X.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from shapemetrics.support.types import Array, Tensor

# The columns that are reflected at a time.
_PANEL = 64
# Above this least eigenvalue of a correlation matrix, its Cholesky factor keeps 8 digits in every direction.
_WELL_CONDITIONED = 1e-8


def with_rows_added(panels: Sequence[Tensor], rows: Tensor, xp: Any = np) -> list[Tensor]:
    """The triangular QR factor R of some rows, once more have come. `xp` is NumPy or torch, and `rows` is spoilt.

    R is held as panels of its rows, each from the diagonal on. There are none at first, and they are not changed.
    A Householder reflection then mixes one row of R with the new rows alone, as in LAPACK's tpqrt.
    """
    width, updated = rows.shape[1], []
    for number, start in enumerate(range(0, width, _PANEL)):
        size = min(_PANEL, width - start)
        panel = panels[number] if panels else xp.zeros((size, width - start), dtype=rows.dtype, device=rows.device)
        stacked, rest = xp.concat([panel[:, :size], rows[:, start : start + size]]), rows[:, start + size :]
        packed, tau = np.linalg.qr(stacked, mode="raw") if xp is np else xp.geqrf(stacked)
        packed = packed.T if xp is np else packed
        # Reflection k is I − τvvᵀ, where v is unit vector k in the panel and column k of V in the new rows.
        V, identity = packed[size:], xp.eye(size, dtype=rows.dtype, device=rows.device)
        together = xp.linalg.inv(identity + tau[:, None] * xp.tril(V.T @ V, -1)) * tau
        change = together @ (panel[:, size:] + V.T @ rest)
        rest -= V @ change
        updated.append(xp.concat([xp.triu(packed[:size]), panel[:, size:] - change], axis=1))
    return updated


def triangle(panels: Sequence[Array]) -> Array:
    """The whole of the R that `with_rows_added` holds in panels."""
    width = panels[0].shape[1]
    R = np.zeros((width, width))
    for panel in panels:
        start = width - panel.shape[1]
        R[start : start + len(panel), start:] = panel
    return R


def at_most_rows(factor: Array, rank: int) -> Array:
    """An equal factor with no more rows than this, which its rank is known not to exceed."""
    if len(factor) <= rank:
        return factor
    from scipy.linalg import qr

    R, pivots = qr(factor, mode="r", pivoting=True)
    return R[:rank, np.argsort(pivots)]


def gram_factor(gram: Array) -> tuple[Array, bool]:
    """A square factor from XᵀX, by Cholesky's method with pivoting, and whether even its weakest direction is sure."""
    from scipy.linalg import lapack

    live = np.flatnonzero(gram.diagonal() > 0)
    norms = np.sqrt(gram.diagonal()[live])
    R, pivots, rank, _ = lapack.dpstrf(gram[np.ix_(live, live)] / norms / norms[:, None])
    factor = np.zeros_like(gram)
    factor[:rank, live[pivots - 1]] = np.triu(R[:rank]) * norms[pivots - 1]
    return factor, rank == len(live) and lapack.dpocon(R, 1.0)[0] > _WELL_CONDITIONED


def pair_with_product(product: Array, a: float, b: float) -> tuple[Array, Array, float]:
    """A and B of norms a and b with AᵀB = `product`, and the cosine of the Procrustes angle between any such two."""
    left, singular, right = np.linalg.svd(product / (a * b), full_matrices=False)
    roots, cosine = np.sqrt(singular)[:, None], float(singular.sum())
    # What is left of each norm goes into a row in which the other side is 0.
    rest = math.sqrt(max(1 - cosine, 0))
    A = np.vstack([roots * left.T, rest * left[:, 0], np.zeros(len(left))])
    B = np.vstack([roots * right, np.zeros(right.shape[1]), rest * right[0]])
    return a * A, b * B, cosine


def with_zero_means(factor: Array) -> Array:
    """An equal factor with one more row, whose columns sum to zero. It is a reflection of [0; F]."""
    if not len(factor):
        return np.zeros((1, factor.shape[1]))
    sums, root = factor.sum(axis=0), math.sqrt(len(factor) + 1)
    return np.vstack([sums / root, factor - sums / (root * (root - 1))])
