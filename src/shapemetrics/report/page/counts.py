"""How much of the distances the numbers of neurons alone explain."""

from dataclasses import dataclass

import numpy as np

from shapemetrics.support.types import Array

# With fewer, the three coefficients fit almost anything.
FEWEST = 6
_SHUFFLES = 99


@dataclass(frozen=True)
class CountEffect:
    r_squared: float
    # The mean R² with the counts shuffled among the representations.
    chance: float


def count_effect(values: Array, counts: Array) -> CountEffect:
    """R² of the regression, over all pairs, of the distance on the logarithms of the smaller and the larger count.

    The counts must vary, and so must the distances.
    """
    size, sizes = len(values), np.log(counts.astype(float))
    sizes -= sizes.mean()
    rng = np.random.default_rng(0)
    centred = values / values.max()
    centred -= centred.sum() / (size * (size - 1))
    np.fill_diagonal(centred, 0)
    total, sums = np.einsum("ij,ij", centred, centred) / 2, centred.sum(axis=1)

    # In order of size, the k-th is the smaller in size − 1 − k pairs and the larger in k. So the predictors' moments
    # need no pass over the pairs, and are the same under every shuffle.
    ordered, rank, pairs = np.sort(sizes), np.arange(size), size * (size - 1) / 2
    times = np.array([size - 1 - rank, rank])
    means = times @ ordered / pairs
    product = (ordered.sum() ** 2 - ordered @ ordered) / 2
    moments = np.diag(times @ ordered**2) + product * (1 - np.eye(2)) - pairs * np.outer(means, means)
    inverse = np.linalg.pinv(moments, rcond=1e-10, hermitian=True)

    def r_squared(sizes: Array) -> float:
        smaller = sizes @ np.einsum("ij,ij->i", centred, _precedes(sizes))
        covariances = np.array([smaller, sums @ sizes - smaller])
        return float(np.clip(covariances @ inverse @ covariances / total, 0, 1))

    # Chance is near zero, and steady, in a large collection, where a shuffle also costs more.
    shuffles = _SHUFFLES if size <= 500 else 9
    return CountEffect(r_squared(sizes), float(np.mean([r_squared(rng.permutation(sizes)) for _ in range(shuffles)])))


def _precedes(sizes: Array) -> Array:
    rank = sizes.argsort().argsort()
    return rank[:, None] < rank
