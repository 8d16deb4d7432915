"""The metrics that have intervals, data for them, and the Procrustes interval written out literally."""

import math

import numpy as np
import pytest
from scipy import stats

import shapemetrics as sm
from shapemetrics.engine.draws import deal

wide_is_fine = pytest.mark.filterwarnings("ignore:.*too wide to say much")

METRICS = [
    sm.Procrustes(),
    sm.Procrustes(ground="euclidean"),
    sm.Procrustes(center=False),
    sm.Linear(0.5),
    sm.Linear(0, ground="euclidean"),
    sm.Permutation(signed=True, width=7),
    sm.SoftMatching(),
    sm.SoftMatching(ground="euclidean"),
    sm.CKA(),
    sm.CKA(debiased=True),
]


def related(stimuli, widths, seed=0):
    rng = np.random.default_rng(seed)
    signal = rng.normal(size=(stimuli, max(widths)))
    return [signal[:, :n] + rng.normal(size=(stimuli, n)) / 2 + 3 for n in widths]


def cross_fitted(X, Y, fold_of):
    """Each stimulus's squared norms and inner product, under the Procrustes fit of the other folds."""
    parts = np.zeros((3, len(X)))
    for fold in range(5):
        held = fold_of == fold
        A, B = (Z - Z[~held].mean(axis=0) for Z in (X, Y))
        left, singular, right = np.linalg.svd(A[~held].T @ B[~held], full_matrices=False)
        seen = singular > 1e-10 * singular[0]
        inner = ((A[held] @ left[:, seen]) * (B[held] @ right[seen].T)).sum(axis=1)
        parts[:, held] = (A[held] ** 2).sum(axis=1), (B[held] ** 2).sum(axis=1), inner
    return parts


def jackknife_margin(left_out, confidence=0.95):
    """The standard error, times a t quantile with Satterthwaite's degrees of freedom plus a Cornish–Fisher term."""
    n, level = len(left_out), (1 + confidence) / 2
    freedom = min(n - 1, 2 * n / (stats.kurtosis(left_out, fisher=False) - 1))
    skew = abs(stats.skew(left_out)) / math.sqrt(n) * (2 * stats.norm.ppf(level) ** 2 + 1) / 6
    return math.sqrt((n - 1) * np.var(left_out)) * (stats.t.ppf(level, freedom) + skew)


def procrustes_interval(X, Y, confidence=0.95):
    """The lower bound of the in-sample angle and the upper bound of the cross-fitted one, at random_state=0."""

    def fisher_z(parts):
        first, second, inner = parts.sum(axis=1)
        # A copy has a cosine of 1, give or take rounding, whichever stimulus is left out.
        return math.atanh(min(inner / math.sqrt(first * second), 1 - 1e-16))

    def with_margin(parts):
        left_out = [fisher_z(np.delete(parts, k, axis=1)) for k in range(len(X))]
        return fisher_z(parts), jackknife_margin(left_out, confidence) if np.ptp(left_out) > 1e-9 else 0

    A, B = X - X.mean(axis=0), Y - Y.mean(axis=0)
    left, _, right = np.linalg.svd(A.T @ B, full_matrices=False)
    z, margin = with_margin(np.array([(A**2).sum(axis=1), (B**2).sum(axis=1), (A @ left * (B @ right.T)).sum(axis=1)]))
    low = math.acos(math.tanh(z + margin))

    z, margin = with_margin(cross_fitted(X, Y, deal(np.arange(len(X)), 5, np.random.default_rng(0))))
    # The folds are fitted on one another, which up to doubles the variance where z is near 0.
    inflation = 1 + min(2 * margin**2 / z**2, 1) if z > 0 else 2
    return low, min(math.acos(math.tanh(z - math.sqrt(inflation) * margin)), math.pi / 2)
