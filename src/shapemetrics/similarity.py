"""Familiar similarity scores, for comparison. They are not metrics: 1 minus any of them breaks an axiom."""

import math
from typing import Any

import numpy as np

from shapemetrics.core.matching import read_pair
from shapemetrics.core.metric import pair_within_memory, require_pair_memory
from shapemetrics.core.representation import Representation
from shapemetrics.metrics.cka import CKA
from shapemetrics.metrics.features.base import Fit
from shapemetrics.metrics.features.kernel import KernelChoice
from shapemetrics.metrics.features.linear import centered
from shapemetrics.metrics.rsa import RSA
from shapemetrics.numerics.linalg import norm, thin_svd
from shapemetrics.support.checks import check_number
from shapemetrics.support.errors import InputError
from shapemetrics.support.notes import note, warns_once
from shapemetrics.support.types import Array

__all__ = ["cka", "mean_cca", "regression_r2", "spearman_rsa", "svcca"]


@warns_once
@pair_within_memory
def regression_r2(X: Any, Y: Any) -> float:
    """The share of Y's variance that least squares on X explains, in sample. Not symmetric, and not a metric.

    R² = ‖PY‖² / ‖Y‖², for centred X and Y of stimuli × neurons, and P the projection on X's columns.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(100, 4))
    >>> round(sm.similarity.regression_r2(X, X[:, :2]), 1), round(sm.similarity.regression_r2(X[:, :2], X), 1)
    (1.0, 0.4)
    """
    first, second = read_pair(X, Y)
    target = _centered(second).values
    return min(norm(_basis(first).T @ target / norm(target)) ** 2, 1.0)


@warns_once
@pair_within_memory
def mean_cca(X: Any, Y: Any) -> float:
    """The mean of the canonical correlations, of which there are as many as the smaller rank. Not a metric.

    X and Y are stimuli × neurons. The metric that corresponds is `sm.Linear(0)`.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(100, 4))
    >>> round(sm.similarity.mean_cca(X, X[:, :2]), 6)
    1.0
    """
    return _mean_correlation(*map(_basis, read_pair(X, Y)))


@warns_once
@pair_within_memory
def svcca(X: Any, Y: Any, *, variance: float = 0.99) -> float:
    """Mean CCA between each side's leading principal components (Raghu et al. 2017). Not a metric.

    Parameters
    ----------
    X, Y : array
        Stimuli × neurons.
    variance : float
        Each side keeps the fewest components that hold this share of its variance.

    Examples
    --------
    >>> X, Y = np.random.default_rng(0).normal(size=(2, 100, 2)) * [1, 1e-3]
    >>> Y[:, 0] = X[:, 0]
    >>> round(sm.similarity.svcca(X, Y), 3)
    1.0
    """
    variance = check_number("variance", variance, 0, 1)
    return _mean_correlation(*(_basis(one, variance) for one in read_pair(X, Y)))


def cka(X: Any, Y: Any, *, kernel: KernelChoice = "linear", debiased: bool = False) -> float:
    """Centred kernel alignment (Kornblith et al. 2019): the cosine of `sm.CKA`'s angle. Not a metric.

    Examples
    --------
    >>> round(sm.similarity.cka([1, -1, 0], [3, -3, 0]), 6)
    1.0
    """
    return math.cos(CKA(kernel, debiased=debiased).distance(X, Y))


def spearman_rsa(X: Any, Y: Any, *, dissimilarity: Any = "euclidean") -> float:
    """Spearman's correlation between dissimilarity matrices: the cosine of `sm.RSA`'s angle. Not a metric.

    Examples
    --------
    >>> round(sm.similarity.spearman_rsa([0, 1, 3], [0, 1, 9]), 6)
    1.0
    """
    return math.cos(RSA(dissimilarity=dissimilarity).distance(X, Y))


def _centered(representation: Representation) -> Fit:
    # The centred copy, and the singular vectors.
    require_pair_memory(2 * representation.values.nbytes)
    fit = centered(Fit.start(representation), True)
    if not fit.values.any():
        raise InputError(f"{fit.label!r} has no variance, so nothing can correlate with it. Leave it out.")
    return fit


def _basis(representation: Representation, variance: float = 1.0) -> Array:
    """Orthonormal columns that span the centred responses, or as much of them as holds this share of variance."""
    fit = _centered(representation)
    left, singular, _ = thin_svd(fit.values, centered=True)
    rank = min(int(fit.cutoff.above(singular).sum()), len(left) - 1)
    if variance < 1:
        rank = min(rank, int(np.searchsorted(np.cumsum(singular**2), variance * norm(singular) ** 2)) + 1)
    if rank == len(left) - 1:
        note("This score is vacuous: with as many independent neurons as stimuli, it is 1 against anything.", fit.label)
    return left[:, :rank]


def _mean_correlation(first: Array, second: Array) -> float:
    return min(float(np.linalg.svdvals(first.T @ second).mean()), 1.0)
