"""The 2-Wasserstein distance between Gaussians fitted to each stimulus's responses."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from shapemetrics.core.metric import Method
from shapemetrics.core.representation import Representation
from shapemetrics.core.spec import option
from shapemetrics.metrics.stochastic.basis import FactoredMoments, trial_moments
from shapemetrics.metrics.stochastic.method import DistributionModel, StochasticOptions
from shapemetrics.metrics.stochastic.objective import Distributions, Evaluation, Objective, ObjectiveCost
from shapemetrics.numerics.linalg import EPS, polar
from shapemetrics.support.checks import check_number
from shapemetrics.support.types import Array, Shape


@dataclass(frozen=True, repr=False, kw_only=True)
class Gaussian(StochasticOptions):
    """The distance between the means and the noise covariances of each stimulus, in the data's units.

    d² = min over T of the mean over stimuli of w‖μ − νT‖² + (2 − w) Bures²(S, TᵀRT), for means μ and ν and
    covariances S and R with ddof = 1 (Duong et al. 2023). The search for T is local, so the value is an upper
    bound, and results have kind 'approximation', unless `group='identity'` or `mean_weight=2`.

    It takes arrays of stimuli × repeats × neurons, `Trials` or `Moments`. Repeats and widths may differ.

    Parameters
    ----------
    mean_weight : float
        w, from 0 (covariances only) to 2 (means only: √(2/m) times Euclidean Procrustes, for m stimuli).
    shrinkage : float
        s from 0 to 1: each covariance S of n neurons becomes (1 − s)S + s·(trace(S)/n)·I.
    group : {'orthogonal', 'permutation', 'identity'}
    center : bool
        Subtract each neuron's mean over the stimuli's means.
    n_components : int, optional
        Keep this many principal axes of Σ wμμᵀ + (2 − w)S first. Only for the orthogonal group.
    width : int, optional
        As for `Permutation`. Only for the permutation group.
    n_restarts : int
        Random starts of the search, besides those that it takes from the data.
    random_state : int
        Draws those starts.
    preprocess
        As for `Procrustes`.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(10, 6, 3))
    >>> round(sm.Gaussian().distance(X, -X[..., ::-1]), 7)
    0.0
    >>> quiet, noisy = (sm.Moments([[0.0], [1.0]], np.full((2, 1, 1), variance)) for variance in (1, 9))
    >>> round(sm.Gaussian().distance(quiet, noisy), 7)
    2.0
    """

    mean_weight: float = option(1.0, "From 0 (covariances only) to 2 (means only).")
    shrinkage: float = option(0.0, "From 0 to 1, of each covariance towards a multiple of the identity.")

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set(
            mean_weight=check_number("mean_weight", self.mean_weight, 0, 2),
            shrinkage=check_number("shrinkage", self.shrinkage, 0, 1),
        )

    def _method(self) -> Method:
        summary = (
            "the stochastic shape distance between Gaussian models of the responses to each stimulus, a "
            f"{'' if self.mean_weight == 1 else 'reweighted '}2-Wasserstein distance"
        )
        return self._stochastic_method(
            GaussianModel(self), summary, exact=self.group == "identity" or self.mean_weight == 2
        )


class GaussianModel(DistributionModel):
    """Each stimulus has a mean and a covariance, and the loss is the squared 2-Wasserstein distance."""

    def __init__(self, metric: Gaussian) -> None:
        self.metric, self.mean_weight = metric, metric.mean_weight

    def moments(self, representation: Representation) -> FactoredMoments:
        if representation.covariances is None:
            return trial_moments(self.metric, representation, 1, "use Energy()" if self.mean_weight < 2 else None)
        variances, axes = np.linalg.eigh(representation.covariances)
        # The root of an eigenvalue that is rounding noise would be 1e-8 of the largest spread.
        real = variances > 2 * variances.shape[1] * EPS * np.abs(variances[:, -1:])
        factors = np.sqrt(np.where(real, variances, 0))[..., None] * axes.mT
        return FactoredMoments(representation.values, factors[:, -max(real.sum(axis=1).max(), 1) :], None)

    def distributions(self, rows: Array, unmatched: Array, counts: Array | None, dimension: int) -> Distributions:
        _, spreads, axes = np.linalg.svd(rows[:, 1:], full_matrices=False)
        height = max((spreads > max(rows.shape[1:]) * EPS * spreads[:, :1]).sum(axis=1).max(), 1)
        factors = (1 - self.metric.shrinkage) ** 0.5 * spreads[:, :height, None] * axes[:, :height]
        return {
            "rows": np.concatenate([rows[:, :1], factors], axis=1),
            "unmatched": np.linalg.norm(unmatched, axis=(1, 2)),
            "ridge": np.linalg.norm(spreads, axis=1) * (self.metric.shrinkage / dimension) ** 0.5,
            "dimension": np.array(dimension),
        }

    def objective(self, first: Distributions, second: Distributions) -> Objective:
        return BuresObjective(first, second)

    def objective_cost(self, shape: Shape, width: int) -> ObjectiveCost:
        height = width if self.metric.shrinkage else min(shape[1], width)
        operator = width**4 // shape[0] if width <= _NARROW else 0
        operations = 4 * height * width * (width + height) + 10 * height**3
        return ObjectiveCost(10 * (height + 1) * width + operator, height * width, operations)


# Below this loss, the difference of sums that gives it has lost too many digits.
_SMALL = 1e-4
# Up to this width, a linear map of T may be held as a matrix of width⁴ entries.
_NARROW = 32


def _newton_schulz_steps(smallest: float) -> list[tuple[float, float]]:
    """Coefficients of the cubics ax − bx³ that take [smallest, 1] to 1 (Chen and Chow 2014)."""
    steps = []
    while smallest < 1 - 1e-6:
        # The cap keeps the largest values from being sent near 0, where float32 would lose them.
        stretch = min(math.sqrt(3 / (1 + smallest + smallest**2)), 1.69)
        steps.append((1.5 * stretch, 0.5 * stretch**3))
        smallest = steps[-1][0] * smallest - steps[-1][1] * smallest**3
    return steps


_STEPS = _newton_schulz_steps(2e-4)


def _polar_by_products(matrices: Array) -> Array:
    """Polar factors of a float32 stack, by Newton–Schulz. Singular values under 2e-4 of the norm fall short of 1."""
    flat = matrices.reshape(*matrices.shape[:-2], -1)
    X = matrices / (np.sqrt(np.vecdot(flat, flat)) + 1e-18)[..., None, None]
    gram, spare = np.empty_like(X), np.empty_like(X)
    diagonal = gram.reshape(flat.shape)[..., :: X.shape[-1] + 1]
    for a, b in _STEPS:
        np.matmul(X.mT, np.multiply(X, -b, out=spare), out=gram)
        diagonal += a
        X, spare = np.matmul(X, gram, out=spare), X
    return X


def _in_float32(A: Array, B: Array) -> list[Array]:
    """A, Aᵀ and B, each contiguous: products of small matrices are faster where neither is a transposed view."""
    return [np.ascontiguousarray(factors, np.float32) for factors in (A, A.mT, B)]


class BuresObjective(Objective):
    """For covariances AᵀA and BᵀB, Bures² is the least ‖QA − BT‖² over orthogonal Q, the polar factor of BTAᵀ.

    So the loss is a constant, `_total`, less twice the overlaps of the means and of the factors, ⟨QA, BT⟩. Each side's
    factors have orthogonal rows. Shrinkage adds its 'ridge'² to a stimulus's variance in each of 'dimension'
    directions. Beyond the pair's width both sides are isotropic, so those directions cost a constant.
    """

    has_surrogate = True

    def __init__(self, first: Distributions, second: Distributions) -> None:
        super().__init__(first, second)
        sides = (first, second)
        self._ridges = [side["ridge"] / self.size for side in sides]
        self._dimensions = [int(side["dimension"]) for side in sides]
        self._factors = self._roots(1.0)
        self.means_suffice = not any(factor.any() for factor in self._factors)
        spare = [max(dimension - self.width, 0) for dimension in self._dimensions]
        self._constant = min(spare) * np.square(self._ridges[0] - self._ridges[1]).sum()
        for side, ridge, count in zip(sides, self._ridges, spare, strict=True):
            self._constant += (count - min(spare)) * (ridge @ ridge) + np.square(side["unmatched"] / self.size).sum()
        squares = sum(np.square(part).sum() for part in (*self._factors, *(rows[:, 0] for rows in self.rows)))
        self._total = self._constant + squares

    def _variance(self, side: Distributions) -> float:
        return super()._variance(side) + float(side["dimension"] * np.mean(side["ridge"] ** 2))

    def _roots(self, power: float) -> list[Array]:
        """For each side, stimuli × rows × width: factors F with FᵀF the shrunk covariance to this power."""
        roots = []
        for rows, ridge, dimension in zip(self.rows, self._ridges, self._dimensions, strict=True):
            factors, ridges = rows[:, 1:], ridge[:, None, None]
            spreads = np.linalg.norm(factors, axis=-1, keepdims=True)
            axes = factors / np.where(spreads > 0, spreads, 1)
            root = (np.hypot(spreads, ridges) ** power - ridges**power) * axes
            if ridge.any():
                root = axes.mT @ root + ridges**power * np.diag(np.arange(self.width) < dimension)
            roots.append(root)
        height = max(root.shape[1] for root in roots)
        return [r if r.shape[1] == height else np.pad(r, ((0, 0), (0, height - r.shape[1]), (0, 0))) for r in roots]

    @cached_property
    def _surrogate_factors(self) -> list[Array]:
        return _in_float32(*self._roots(0.5))

    @cached_property
    def _surrogate_operator(self) -> Array:
        """The matrix of T → Σ R^½ T S^½, with which a step no longer visits the stimuli."""
        first, second = ((root.mT @ root).reshape(self.stimuli, -1).astype(np.float32) for root in self._roots(0.5))
        return (second.T @ first).reshape((self.width,) * 4).swapaxes(1, 2).reshape(self.width**2, -1)

    @cached_property
    def _single_factors(self) -> list[Array]:
        return _in_float32(*self._factors)

    def surrogate(self, maps: Array) -> Evaluation:
        """With ‖S^½ − TᵀR^½T‖² for Bures², which it exceeds by at most a factor of 2. It needs no decomposition."""
        if self.width <= _NARROW and self.width**2 <= 2 * self.stimuli * self._factors[0].shape[1]:
            G = (maps.reshape(len(maps), -1).astype(np.float32) @ self._surrogate_operator).reshape(maps.shape)
        else:
            G = self._overlap_gradients(maps, self._surrogate_factors, lambda products: products)
        return self._evaluation(maps, G, degree=2)

    def single(self, maps: Array) -> Evaluation:
        return self._evaluation(maps, self._overlap_gradients(maps, self._single_factors, _polar_by_products), degree=1)

    def _overlap_gradients(self, maps: Array, factors: list[Array], inner_map: Callable[[Array], Array]) -> Array:
        """Σ BᵀQA over the stimuli, with Q = inner_map(BTAᵀ): the gradient in T of ⟨QA, BT⟩ at a fixed Q."""
        A, transposed, B = factors
        G, single = np.zeros(maps.shape), maps.astype(np.float32)
        for chunk in self.chunks(len(maps) * A[0].size):
            flat = B[chunk].reshape(-1, self.width)
            moved = (flat @ single).reshape(len(maps), *B[chunk].shape)
            G += flat.T @ (inner_map(moved @ transposed[chunk]) @ A[chunk]).reshape(len(maps), -1, self.width)
        return G

    def _evaluation(self, maps: Array, G: Array, degree: int) -> Evaluation:
        """From the factors' overlap ⟨G, T⟩. It is homogeneous in T of this degree, so its gradient is degree · G."""
        losses = self._total - 2 * ((self.cross + G) * maps).sum(axis=(1, 2))
        return losses / self.stimuli, (self.cross + degree * G) * (2 / self.stimuli)

    def exact(self, maps: Array) -> Evaluation:
        (A, B), (first, second) = self._factors, self.rows
        losses = self._constant + np.square(first[:, 0] - second[:, 0] @ maps).sum(axis=(1, 2))
        G = np.zeros(maps.shape)
        for chunk in self.chunks(len(maps) * A[0].size):
            flat = B[chunk].reshape(-1, self.width)
            moved = (flat @ maps).reshape(len(maps), *B[chunk].shape)
            targets = polar(moved @ A[chunk].mT) @ A[chunk]
            losses += np.square(targets - moved).sum(axis=(1, 2, 3))
            G += flat.T @ targets.reshape(len(maps), -1, self.width)
        return losses / self.stimuli, (self.cross + G) * (2 / self.stimuli)

    def loss(self, T: Array) -> float:
        A, B = self._factors
        overlap = np.linalg.svdvals(B @ T @ A.mT).sum() + (self.cross * T).sum()
        loss = (self._total - 2 * overlap) / self.stimuli
        return float(loss if loss > _SMALL else self.exact(T[None])[0][0])

    def distance(self, loss: float) -> float:
        return self.size * math.sqrt(loss)
