"""Kernel ridge regression from distances, tuned on the training networks alone."""

from collections.abc import Sequence

import numpy as np

from shapemetrics.support.types import Array

# The kernels are −d^β. At 2 that is ridge regression on classical scaling, and lower powers bend more freely. A
# Gaussian kernel would answer with the mean for a network that lies beyond the training ones.
_POWERS = (2.0, 1.5, 1.0)
# In units of the kernel's mean eigenvalue. The largest, which predicts nearly the mean, comes first so as to win ties.
_PENALTIES = np.logspace(4, -5, 19)
# Each power takes a decomposition, whose time is cubic. Of over twice this many networks, this many choose it.
_ENOUGH = 500


def fit_and_predict(training: Array, new: Array, targets: Array, groups: Array) -> Array:
    """Predictions for new networks, with the kernel and penalty that best predict each left-out training group.

    `training` is n × n distances, `new` is queries × n, `targets` is n × outputs, and `groups` has n codes.
    """
    powers: Sequence[float] = _POWERS
    if len(training) > 2 * _ENOUGH:
        # Evenly spaced in the order of the groups, so that they are all represented.
        some = np.argsort(groups, kind="stable")[np.linspace(0, len(groups) - 1, _ENOUGH).astype(int)]
        powers = [_best_fit(training[np.ix_(some, some)], new[:1, some], targets[some], groups[some], powers)[0]]
    return _best_fit(training, new, targets, groups, powers)[1]


def _best_fit(
    training: Array, new: Array, targets: Array, groups: Array, powers: Sequence[float]
) -> tuple[float, Array]:
    """The best of these powers, and its predictions."""
    mean = targets.mean(axis=0)
    best, chosen, predictions = np.inf, powers[0], np.tile(mean, (len(new), 1))
    if not training.any():
        return chosen, predictions
    unit, centred = training.max(), targets - mean
    batches = _groups_by_size(groups)
    for power in powers:
        values, vectors, new_kernel = _centred_eigh(-((training / unit) ** power), -((new / unit) ** power))
        projected, penalties = vectors.T @ centred, _PENALTIES * values.mean()
        errors = _left_out_errors(vectors, penalties[:, None] / (values + penalties[:, None]), projected, batches)
        for penalty, error in zip(penalties, errors, strict=True):
            if error < best * (1 - 1e-9):
                weights = np.where(values > 0, 1 / (values + penalty), 0)[:, None] * projected
                best, chosen, predictions = error, power, mean + new_kernel @ (vectors @ weights)
    return chosen, predictions


def _centred_eigh(kernel: Array, new_kernel: Array) -> tuple[Array, Array, Array]:
    """The eigenvalues and vectors of the centred kernel, and the new rows centred on the training mean."""
    means = kernel.mean(axis=0)
    kernel, new_kernel = (rows - means - (rows - means).mean(axis=1, keepdims=True) for rows in (kernel, new_kernel))
    values, vectors = np.linalg.eigh(kernel)
    # Distances that are not Euclidean give negative eigenvalues, whose directions no embedding has.
    return np.where(values > 1e-10 * values[-1], values, 0), vectors, new_kernel


def _groups_by_size(groups: Array) -> list[Array]:
    """The members of the groups, as one groups × size array for each size, so that those can be solved as a batch.

    If there is only one group, each of its members is left out in turn instead.
    """
    members = [np.flatnonzero(groups == code) for code in np.unique(groups)]
    if len(members) == 1:
        return [members[0][:, None]]
    return [np.array([rows for rows in members if len(rows) == size]) for size in sorted(set(map(len, members)))]


def _left_out_errors(vectors: Array, shrinkages: Array, projected: Array, batches: list[Array]) -> Array:
    """For each row of `shrinkages`, the sum of the squared leave-one-group-out errors, in closed form.

    With the hat matrix H and the residuals r of the fit to all, group g's errors are (I − H)[g, g]⁻¹ r[g]. Here
    I − H = V diag(shrinkage) Vᵀ − 1/n, where V is `vectors` and 1/n is the intercept's part. `projected` is Vᵀ times
    the centred targets.
    """
    errors = np.zeros(len(shrinkages))
    for members in batches:
        rows = vectors[members]
        # For groups of one, a single product serves all penalties.
        single = shrinkages @ np.square(rows[:, 0]).T if members.shape[1] == 1 else None
        for k, shrinkage in enumerate(shrinkages):
            blocks = (rows * shrinkage) @ rows.mT if single is None else single[k, :, None, None]
            residuals = np.tensordot(rows, shrinkage[:, None] * projected, axes=1)
            errors[k] += np.square(np.linalg.solve(blocks - 1 / len(vectors), residuals)).sum()
    return errors
