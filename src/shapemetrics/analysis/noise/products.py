"""CKA and RSA without trial noise, from products of different repeats.

For repeats r ≠ s, P = (XᵣXₛᵀ + XₛXᵣᵀ)/2 has the signal's Gram matrix as its mean, whatever noise the stimuli of one
repeat share. So has K, the mean of all P. Its squared norm is biased, but the mean of ⟨P, P′⟩ over products from four
different repeats is not. The same holds for any linear function of the Gram matrix, such as squared distances.
Between two recordings that were made together, ⟨K, L⟩ is biased in the same way, by the covariance of K and L.
"""

import itertools
import math
from collections.abc import Callable
from functools import cache, partial

import numpy as np

from shapemetrics.analysis.noise.estimator import Cosine, Estimator, satterthwaite
from shapemetrics.analysis.noise.repeats import centred, trials_of
from shapemetrics.core.comparer import Cost, Prepared
from shapemetrics.core.metric import Metric, method_of, traits_of
from shapemetrics.core.representation import Representation
from shapemetrics.metrics.cka import u_center
from shapemetrics.metrics.methods.unaligned import UnalignedMethod
from shapemetrics.numerics.linalg import norm, scaled_norm
from shapemetrics.support.errors import InputError
from shapemetrics.support.types import Array, Shape

# The repeats that an unbiased norm needs.
FOR_NORM = 4
# The work grows with the square of the repeats, so more than this many are averaged in sets.
_MOST_SETS = 16
_KEPT_ENTRIES = 2**17
# The signal's part of ‖K‖² is taken to be at least this.
_LEAST_RELIABILITY = 1e-3
# Roots and ranks of noisy squared distances are biased, by up to this share of the correction. Set by simulation.
_OF_CORRECTION = 0.5
# Likewise for the covariance of two recordings' vectors, as a share of it.
_OF_SHARED = 0.5
_NOISE_PRODUCTS, _STANDARD_ERRORS = 3, 2.5


class ProductEstimator(Estimator):
    """Prepares a vector over the pairs of stimuli, such that the dot product of two is their corrected cosine.

    With fewer than `FOR_NORM` repeats it has norm 1. Its cosines then err low, but all by one factor.
    """

    def __init__(self, metric: Metric, confidence: float, *, least_repeats: int, detailed: bool) -> None:
        self.metric, self.compared, self.least_repeats = metric, traits_of(metric).angle_between, least_repeats
        super().__init__(confidence, signed=self.compared != "grams", detailed=detailed)

    def arrays(self, representation: Representation) -> dict[str, Array]:
        """The 'vector', in 'others' how it varies as each repeat is left out, and for CKA products of 'noise' alone."""
        purpose = f"correcting {type(self.metric).__name__} for noise"
        trials = trials_of(representation, self.least_repeats, purpose)
        if not trials:
            vector = self._noise_free(representation)
            return {"vector": vector, "others": np.zeros((0, len(vector))), "noise": np.zeros((0, len(vector)))}
        sets, linear = _sets(trials), partial(self._linear, upper=~np.tri(len(trials), dtype=bool))
        _, scale, _ = centred(representation, sets.mean(axis=0))
        sets -= sets.mean(axis=1, keepdims=True)
        sets /= scale
        vectors, powers = _products(sets, linear, about_mean=self._of_distances)
        if not np.ptp(vectors[0]):
            raise InputError(f"The repeats of {representation.label!r} have nothing in common. Leave it out.")
        noise = np.zeros((0, vectors.shape[1]))
        if not self._of_distances and len(sets) >= FOR_NORM:
            noise = _noise_products(sets, linear) / math.sqrt(
                max(powers[0], _LEAST_RELIABILITY * norm(vectors[0]) ** 2)
            )
        for vector, power in zip(vectors, powers, strict=True):
            size = norm(vector - vector.mean() if self._of_distances else vector) ** 2
            reliability = max(power / size, _LEAST_RELIABILITY) if size else 1.0
            vector[:] = self._nonlinear(vector)
            vector[:] /= (norm(vector) or 1.0) * math.sqrt(reliability)
        vectors[1:] -= vectors[1:].sum(axis=0) / len(sets)
        return {"vector": vectors[0], "others": vectors[1:], "noise": noise}

    def cosine(self, first: Prepared, second: Prepared) -> Cosine:
        """Its error is a jackknife over each side's repeats, with the other side fixed."""
        value = first["vector"] @ second["vector"]
        left_out = [one["others"] @ other["vector"] for one, other in ((first, second), (second, first))]
        variances = [(1 - 1 / len(cosines)) * norm(cosines) ** 2 if len(cosines) else 0.0 for cosines in left_out]
        error, freedom = satterthwaite(variances, [len(cosines) - 1 for cosines in left_out])
        if not self._of_distances:
            shared = _covariance(first, second)
            return Cosine(value - shared, value - shared, error, freedom, _OF_SHARED * abs(shared))
        correction = abs(value * (1 - 1 / (norm(first["vector"]) * norm(second["vector"]))))
        return Cosine(value, value, error, freedom, _OF_CORRECTION * correction)

    def cost(self, shape: Shape) -> Cost:
        sets, square = min(shape[1], _MOST_SETS) if len(shape) == 3 else 0, 8 * shape[0] ** 2
        prepared = (sets + 1 + _NOISE_PRODUCTS * bool(sets)) * square // 2
        preparing = 3 * prepared + 5 * square + 32 * math.prod(shape)
        return Cost(prepared, preparing, pair=100, operations=2 * prepared + 3e6, tile=2 * prepared)

    @property
    def _of_distances(self) -> bool:
        return self.compared in ("distances", "ranks")

    def _noise_free(self, representation: Representation) -> Array:
        centred(representation, representation.values if representation.points else representation.matrix())
        method = method_of(self.metric)
        assert isinstance(method, UnalignedMethod)
        matrix = method.features(representation)
        vector = matrix.ravel() if matrix.shape[1] == 1 else self._entries(matrix, ~np.tri(len(matrix), dtype=bool))
        return vector / scaled_norm(vector)

    def _entries(self, gram: Array, upper: Array) -> Array:
        """Those above the diagonal, and any on it, weighted so that they have the inner products of the whole."""
        return np.concatenate([gram[upper], gram.diagonal() / 2**0.5]) if self.compared == "grams" else gram[upper]

    def _linear(self, gram: Array, upper: Array) -> Array:
        """What is compared, as far as that is linear in the Gram matrix. Distances are still squared."""
        if self._of_distances:
            return (gram.diagonal() + gram.diagonal()[:, None] - 2 * gram)[upper]
        return self._entries(gram if self.compared == "grams" else u_center(gram), upper)

    def _nonlinear(self, vector: Array) -> Array:
        """The rest of the way. Squared distances that noise has made negative keep their sign."""
        if self.compared == "ranks":
            from scipy.stats import rankdata

            vector = rankdata(vector)
        elif self.compared == "distances":
            vector = np.copysign(np.sqrt(np.abs(vector)), vector)
        return vector - vector.mean() if self._of_distances else vector


def _noise_products(sets: Array, linear: Callable[[Array], Array]) -> Array:
    """Products of two differences between disjoint groups of sets. Each varies as the noise-by-noise part of one P."""
    a, b, c, d = (sets[k : len(sets) // 4 * 4 : 4].sum(axis=0) for k in range(4))
    halves = ((p - q) @ (r - s).T for p, q, r, s in ((a, b, c, d), (a, c, b, d), (a, d, b, c)))
    return np.array([linear(half + half.T) for half in halves]) / (4 * (len(sets) // 4))


def _covariance(first: Prepared, second: Prepared) -> float:
    """What noise that two recordings share, repeat by repeat, adds to their cosine.

    A jackknife that leaves a repeat out of both finds it, but overrates the part that is noise by noise. It counts only
    as far as like repeats agree better than unlike ones do, since otherwise it would add nothing but its own error.
    """
    count = len(first["others"])
    if not count or count != len(second["others"]):
        return 0.0
    products = first["others"] @ second["others"].T
    alike = float(products.trace())
    error = (norm(products) ** 2 * (count - 1) - alike**2) / (count * (count - 2))
    if alike <= 0 or (belief := 1 - _STANDARD_ERRORS**2 * error / alike**2) <= 0:
        return 0.0
    by_noise = np.vdot(first["noise"], second["noise"]) / _NOISE_PRODUCTS
    covariance = float((count - 1) / count * alike - 2 * by_noise / ((count - 1) * (count - 2)))
    # A vector's squared norm exceeds 1 by its variance, and those bound the covariance.
    variances = [max(norm(side["vector"]) ** 2 - 1, 0) for side in (first, second)]
    return min(belief * covariance, math.sqrt(math.prod(variances)))


def _sets(trials: tuple[Array, ...]) -> Array:
    """Sets × stimuli × neurons. Every trial is in one set, so sets are independent.

    A stimulus with more repeats than there are sets has them dealt out in turn, and averaged.
    """
    fewest = min(map(len, trials))
    count = fewest // math.ceil(fewest / _MOST_SETS)
    if max(map(len, trials)) == count:
        return np.stack(trials, axis=1)
    sets = np.empty((count, len(trials), trials[0].shape[1]))
    for row, repeats in enumerate(trials):
        dealt = np.arange(len(repeats)) % count == np.arange(count)[:, None]
        sets[:, row] = dealt @ repeats / dealt.sum(axis=1, keepdims=True)
    return sets


def _products(sets: Array, linear: Callable[[Array], Array], *, about_mean: bool) -> tuple[Array, Array]:
    """The mean of linear(P) and its unbiased squared norm: over all sets, and then without each in turn.

    With `about_mean`, norms are about a vector's mean. Below `FOR_NORM` sets there is only the first row, with its own
    squared norm. Unless they are small, each P is formed twice, so that only one sum for each set has to be kept.
    """
    count = len(sets)
    pairs = list(itertools.combinations(range(count), 2))

    def product(r: int, s: int) -> Array:
        half = sets[r] @ sets[s].T
        return linear((half + half.T) / 2)

    if len(pairs) * sets.shape[1] ** 2 <= _KEPT_ENTRIES:
        product = cache(product)

    def inner(first: Array, second: Array) -> float:
        return float(first @ second - (about_mean and len(first) * first.mean() * second.mean()))

    # Row 0 sums all products, and row 1 + r those that involve set r.
    sums = np.zeros((count + 1, len(linear(np.zeros((sets.shape[1],) * 2)))))
    for r, s in pairs:
        own = product(r, s)
        for row in (0, 1 + r, 1 + s):
            sums[row] += own
    if count < FOR_NORM:
        return sums[:1] / len(pairs), np.array([inner(sums[0], sums[0]) / len(pairs) ** 2])
    # Likewise, the inner products of each P with all that share no set with it.
    powers = np.zeros(count + 1)
    for r, s in pairs:
        own = product(r, s)
        power = inner(own, sums[0] - sums[1 + r] - sums[1 + s] + own)
        for row in (0, 1 + r, 1 + s):
            powers[row] += power
    sums[1:] = (sums[0] - sums[1:]) / math.comb(count - 1, 2)
    sums[0] /= len(pairs)
    whole = powers[0] / (len(pairs) * math.comb(count - 2, 2))
    if count > FOR_NORM:
        without = (powers[0] - 2 * powers[1:]) / (math.comb(count - 1, 2) * math.comb(count - 3, 2))
    else:
        # Three sets have no unbiased norm. The jackknife needs only how it varies, which the biased one shows.
        without = np.array([inner(row, row) for row in sums[1:]])
        without += whole - without.mean()
    return sums, np.concatenate([[whole], without])
