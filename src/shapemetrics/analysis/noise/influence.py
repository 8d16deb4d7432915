"""How much each stimulus moves the cosine between a recording and a model, for generalising over stimuli.

Both comparers give, for each pair: the cosine that is tested, the same with noise handled in a simpler way, an
allowance in radians, the lowest cosine that the population may have but for sampling, and then each group of stimuli's
influence. Influences sum to 0, and n/(n − 1) times the sum of their squares is the cosine's variance.
"""

import math

import numpy as np

from shapemetrics.analysis.noise.calibration import PURPOSE, denoised_map
from shapemetrics.analysis.noise.estimator import PairByPair
from shapemetrics.analysis.noise.products import ProductEstimator
from shapemetrics.analysis.noise.repeats import signal_power, split_repeats
from shapemetrics.core.comparer import Cost, Prepared
from shapemetrics.core.representation import Representation
from shapemetrics.numerics.linalg import narrow_factor
from shapemetrics.support.types import Array, Shape

FOLDS = 5
# The numbers that come before the influences.
HEAD = 4
# The share of the gap between the held-out and in-sample angles by which their midpoint may be off. Set by simulation.
_OF_GAP = 0.15
# Singular values of a cross-product below this share of the largest are rounding.
_EMPTY = 1e-10


class CrossFitted(PairByPair):
    """Procrustes. The in-sample cosine errs high and the held-out one low, so their midpoint is what is tested."""

    # Folds share their fitting stimuli, which makes the variance up to this many times what the influences show.
    inflation = 2.0

    def __init__(self, codes: Array, fold_of: Array) -> None:
        self.codes, self.fold_of = codes, fold_of

    def arrays(self, representation: Representation) -> dict[str, Array]:
        repeats = split_repeats(representation, PURPOSE)
        means = narrow_factor(repeats.means, centered=True)
        powers = (means**2).sum(axis=1) - repeats.variances
        powers += (signal_power(1.0, repeats.noise) - powers.sum()) / len(powers)
        return {"means": means, "powers": powers, "denoised": denoised_map(repeats) if repeats.noise else means[:, :0]}

    def outputs(self, first: Prepared, second: Prepared) -> Array:
        products = self._products(first["means"], second["means"])
        ours, theirs = first["powers"], second["powers"]
        products /= math.sqrt(ours.sum() * theirs.sum())
        cosines = products.sum(axis=1)
        middle = simpler = cosines.mean()
        if first["denoised"].size:
            simpler = self._products(first["denoised"], second["means"]).sum(axis=1).mean()
        influences = products.mean(axis=0) - middle / 2 * (ours / ours.sum() + theirs / theirs.sum())
        gap = np.diff(np.arccos(np.clip(cosines, -1, 1)))[0]
        return np.concatenate([[middle, simpler, _OF_GAP * gap, cosines[1]], np.bincount(self.codes, influences)])

    def _products(self, X: Array, Y: Array) -> Array:
        """Each stimulus's inner product after an alignment on all stimuli, and after one on the other folds."""
        products = np.empty((2, len(X)))
        products[0] = _aligned_products(X, Y, X, Y)
        for fold in range(FOLDS):
            held = self.fold_of == fold
            x, y, fitting = X - X[~held].mean(axis=0), Y - Y[~held].mean(axis=0), np.count_nonzero(~held)
            # Rows are longer about the mean of other stimuli than about one that they are part of.
            shrink = fitting / (fitting + 1) * (len(X) - 1) / len(X)
            products[1, held] = shrink * _aligned_products(x[~held], y[~held], x[held], y[held])
        return products

    def cost(self, shape: Shape) -> Cost:
        stimuli, axes = shape[0], min(shape[0], shape[-1])
        prepared, operations = 16 * stimuli * (axes + 1), 3e7 + 12 * axes**2 * (2 * stimuli + 200 * axes)
        return Cost(prepared, 48 * math.prod(shape) + 32 * stimuli**2, 8 * stimuli, operations, 8 * prepared)


def _aligned_products(X: Array, Y: Array, new_x: Array, new_y: Array) -> Array:
    """Row by row. Directions that the fitting rows leave open count as unmatched."""
    left, singular, right = np.linalg.svd(X.T @ Y, full_matrices=False)
    seen = singular > _EMPTY * singular[0]
    return np.einsum("ij,ij->i", new_x @ left[:, seen], new_y @ right[seen].T)


class Jackknifed(PairByPair):
    """Debiased CKA and RSA, with each stimulus left out in turn. Ranks are those among all stimuli."""

    inflation = 1.0

    def __init__(self, codes: Array, estimator: ProductEstimator) -> None:
        self.codes, self.estimator = codes, estimator

    def arrays(self, representation: Representation) -> dict[str, Array]:
        return {"vector": self.estimator.arrays(representation)["vector"]}

    def outputs(self, first: Prepared, second: Prepared) -> Array:
        a, b, stimuli = first["vector"], second["vector"], len(self.codes)
        cosine = a @ b
        ab, aa, bb = (self._without_each(*pair) for pair in ((a, b), (a, a), (b, b)))
        # The vectors' lengths hold the correction for noise, which is kept as it is. A model whose every difference
        # involves one stimulus has no cosine without it.
        sizes = np.sqrt(np.maximum(aa * bb / (a @ a) / (b @ b), 0))
        without = np.divide(ab, sizes, out=np.zeros(stimuli), where=sizes > _EMPTY**0.5)
        influences = (without.mean() - without) * (stimuli - 1) / stimuli
        return np.concatenate([[cosine, cosine, 0, cosine], np.bincount(self.codes, influences)])

    def _without_each(self, a: Array, b: Array) -> Array:
        """The inner product of two vectors over the pairs, centred anew without each stimulus."""
        stimuli = len(self.codes)
        ends = np.triu_indices(stimuli, 1)

        def by_stimulus(values: Array) -> Array:
            return np.bincount(ends[0], values, stimuli) + np.bincount(ends[1], values, stimuli)

        if self.estimator.compared == "u-centred grams":
            return a @ b - by_stimulus(a * b) * (stimuli - 2) / (stimuli - 3)
        return a @ b - by_stimulus(a * b) - by_stimulus(a) * by_stimulus(b) / math.comb(stimuli - 1, 2)

    def cost(self, shape: Shape) -> Cost:
        square = 8 * shape[0] ** 2
        return Cost(square // 2, self.estimator.cost(shape).preparing, 8 * shape[0], 3e6 + 100 * square, 4 * square)
