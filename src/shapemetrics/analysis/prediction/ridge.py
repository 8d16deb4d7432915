"""Kernel ridge regression from distances, tuned on the training networks alone."""

from collections.abc import Iterator

import numpy as np

from shapemetrics.support.types import Array

# The kernels are −d^β. At 2 that is ridge regression on classical scaling, and lower powers bend more freely. A
# Gaussian kernel would answer with the mean for a network that lies beyond the training ones.
_POWERS = (2.0, 1.5, 1.0)
# In units of the kernel's mean eigenvalue. The first gives little but the mean, and ties go to the earlier.
_PENALTIES = np.logspace(4, -5, 19)


def fit_and_predict(training: Array, new: Array, targets: Array, groups: Array) -> Array:
    """Predictions for new networks, with the kernel and penalty that best predict each left-out training group.

    `training` is n × n distances, `new` is queries × n, `targets` is n × outputs, and `groups` has n codes.
    """
    mean = targets.mean(axis=0)
    best, predictions = np.inf, np.tile(mean, (len(new), 1))
    if not training.any():
        return predictions
    unit, centred = training.max(), targets - mean
    batches = _groups_by_size(groups)
    for power in _POWERS:
        values, vectors, new_kernel = _spectrum(-((training / unit) ** power), -((new / unit) ** power))
        projected = vectors.T @ centred
        for penalty in _PENALTIES * values.mean():
            kept = penalty / (values + penalty)
            error = sum(np.square(errors).sum() for errors in _left_out_errors(vectors, kept, projected, batches))
            if error < best * (1 - 1e-9):
                weights = np.where(values > 0, 1 / (values + penalty), 0)[:, None] * projected
                best, predictions = error, mean + new_kernel @ (vectors @ weights)
    return predictions


def _spectrum(kernel: Array, new_kernel: Array) -> tuple[Array, Array, Array]:
    """The eigenvalues and vectors of the centred kernel, and the new rows centred on the training mean."""
    means = kernel.mean(axis=0)
    kernel, new_kernel = (rows - means - (rows - means).mean(axis=1, keepdims=True) for rows in (kernel, new_kernel))
    values, vectors = np.linalg.eigh(kernel)
    # Distances that are not Euclidean give negative eigenvalues, whose directions no embedding has.
    return np.where(values > 1e-10 * values[-1], values, 0), vectors, new_kernel


def _groups_by_size(groups: Array) -> list[Array]:
    """Per size of group, the members of each. A lone group cannot be left out, so its members are, one by one."""
    members = [np.flatnonzero(groups == code) for code in np.unique(groups)]
    if len(members) == 1:
        return [members[0][:, None]]
    return [np.array([rows for rows in members if len(rows) == size]) for size in sorted(set(map(len, members)))]


def _left_out_errors(vectors: Array, kept: Array, projected: Array, batches: list[Array]) -> Iterator[Array]:
    """Each group's errors under a fit to the others, without refitting: (I − H)⁻¹ of its block, times its residuals."""
    residuals = vectors @ (kept[:, None] * projected)
    for members in batches:
        rows = vectors[members]
        yield np.linalg.solve((rows * kept) @ rows.mT - 1 / len(vectors), residuals[members])
