"""Linear feature maps: centring, scaling, principal components and partial whitening."""

from dataclasses import KW_ONLY, dataclass, replace
from typing import Literal, TypeAlias

import numpy as np

from shapemetrics.core.preprocess import Preprocess, Scale, SoftRange
from shapemetrics.core.representation import Representation
from shapemetrics.metrics.features.base import BuiltInMap, Fit, fit_steps, gain
from shapemetrics.numerics.linalg import norm, pad_columns, thin_svd
from shapemetrics.numerics.rank import RankCutoff, check_rank_tolerance
from shapemetrics.support.checks import check_choice, check_flag, check_integer, check_number
from shapemetrics.support.notes import note
from shapemetrics.support.types import Array

Whitening: TypeAlias = Literal["relative", "absolute"]


@dataclass(frozen=True, repr=False)
class Identity(BuiltInMap, saved_as="features.Identity"):
    """The responses as they are.

    Examples
    --------
    >>> sm.ShapeMetric(features=sm.features.Identity(), ground="euclidean").distance([3, 4], [0, 0])
    5.0
    """

    def _fit(self, data: Fit, any_basis: bool) -> Fit:
        return data


@dataclass(frozen=True, repr=False)
class Center(BuiltInMap):
    """Subtract each neuron's mean over the fitting stimuli.

    Examples
    --------
    >>> sm.features.Center().fit([[1.0], [3.0]])([[5.0]])
    array([[3.]])
    """

    def _fit(self, data: Fit, any_basis: bool) -> Fit:
        if data.centered:
            return data
        weights = np.full(len(data.values), 1 / len(data.values))
        mean = weights @ data.values
        values = data.values - mean
        size, correction = norm(values), np.zeros(1)
        if norm(mean) * len(values) ** 0.5 > 100 * size:
            # The mean of numbers far from zero is itself rounded; what that leaves is removed in a second pass.
            correction = weights @ values
            values -= correction
            size = norm(values)
        if data.cutoff.hides(values, size):
            values[:] = 0
        return data.then(
            values,
            lambda new: (new - mean - correction, 0.0),
            lambda features: features + correction + mean,
            keeps_neurons=True,
            centered=True,
        )


@dataclass(frozen=True, repr=False)
class SoftNormalize(BuiltInMap, SoftRange):
    """Divide each neuron by its range over the fitting stimuli plus a constant. Give it to any metric's `preprocess`.

    Active neurons then weigh alike, while those that hardly respond stay small.

    Parameters
    ----------
    constant : float
        In the units of the responses. For firing rates, 5 spikes a second is usual.

    Examples
    --------
    >>> sm.features.SoftNormalize(5).fit([[0.0, 0.0], [95.0, 5.0]])([[95.0, 5.0]])
    array([[0.95, 0.5 ]])
    >>> sm.Procrustes(preprocess=sm.features.SoftNormalize(5))
    Procrustes(preprocess=SoftNormalize(constant=5.0))
    """

    def _fit(self, data: Fit, any_basis: bool) -> Fit:
        (scale,), scaled = Preprocess((self,)).fit(Representation(data.label, data.values, data.eps))
        assert isinstance(scale, Scale)
        cutoff = RankCutoff(data.cutoff.noise * scale.gain.max(), data.cutoff.tolerance)
        return data.then(
            scaled.values, lambda new: (scale.forward(new), 0.0), scale.backward, keeps_neurons=True, cutoff=cutoff
        )


@dataclass(frozen=True, repr=False)
class PCA(BuiltInMap):
    """The scores on the leading principal components, padded with zeros where there are fewer.

    Parameters
    ----------
    n_components : int
    center : bool
        Subtract each neuron's mean first.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(20, 5))
    >>> sm.features.PCA(2).fit(X)(X).shape
    (20, 2)
    """

    n_components: int
    _: KW_ONLY
    center: bool = True

    def __post_init__(self) -> None:
        self._set(n_components=check_integer("n_components", self.n_components))
        self._set(center=check_flag("center", self.center))

    def _fit(self, data: Fit, any_basis: bool) -> Fit:
        data = centered(data, self.center)
        left, singular, right = thin_svd(data.values, centered=data.centered)
        kept = slice(self.n_components)
        axes, width = right[:, kept], self._width(*data.values.shape)
        # New stimuli's variance off these axes counts as unseen only if the fitting stimuli had none there.
        whole = data.cutoff.above(singular).sum() <= self.n_components
        if not whole and singular[self.n_components - 1] - singular[self.n_components] <= data.cutoff.noise:
            note(
                f"Principal components {self.n_components} and {self.n_components + 1} have the same variance, so "
                "which of them is kept is arbitrary. Choose another n_components.",
                data.label,
            )

        def step(new: Array) -> tuple[Array, float]:
            scores = new @ axes
            return pad_columns(scores, width), missed_variance(new, scores, axes) if whole else 0.0

        values = pad_columns(left[:, kept] * singular[kept], width)
        return data.then(values, step, lambda scores: scores[:, : axes.shape[1]] @ axes.T)

    def _width(self, stimuli: int, neurons: int) -> int:
        return min(neurons, self.n_components)


@dataclass(frozen=True, repr=False)
class Whiten(BuiltInMap):
    """Partial whitening, in the neurons' own coordinates. See `sm.Linear` for the formula and the options.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(20, 2)) * [1, 100]
    >>> np.linalg.svdvals(sm.features.Whiten(0).fit(X)(X))
    array([1., 1.])
    """

    alpha: float
    _: KW_ONLY
    whitening: Whitening = "relative"
    rank_tolerance: float | None = None
    center: bool = True

    def __post_init__(self) -> None:
        self._set(
            alpha=check_number("alpha", self.alpha, 0, 1),
            whitening=check_choice("whitening", self.whitening, ("relative", "absolute")),
            rank_tolerance=check_rank_tolerance(self.rank_tolerance),
            center=check_flag("center", self.center),
        )

    def _fit(self, data: Fit, any_basis: bool) -> Fit:
        data = centered(data, self.center)
        if self.rank_tolerance is not None:
            data = replace(data, cutoff=RankCutoff(0.0, self.rank_tolerance))
        if self.alpha == 1 or not data.values.any():
            return data
        left, singular, axes = data.svd()
        if not len(singular):
            zeros = np.zeros_like
            return data.then(zeros(data.values), lambda new: (zeros(new), norm(new) ** 2), zeros)
        whitened = self._singular_values(singular)
        values = left * whitened

        def step(new: Array) -> tuple[Array, float]:
            scores = new @ axes
            features = scores * (whitened / singular)
            dropped = missed_variance(new, scores, axes) * gain(singular, whitened) ** 2
            return features if any_basis else features @ axes.T, dropped

        return data.then(
            values if any_basis else values @ axes.T,
            step,
            lambda features: ((features if any_basis else features @ axes) * (singular / whitened)) @ axes.T,
            # In their own basis all columns are real. In the neurons', the missing directions hold our rounding.
            cutoff=RankCutoff(whitened[-1] / 2 if any_basis else RankCutoff.of(values, 0).noise),
            vacuous=self.alpha == 0 and len(singular) == len(left) - data.centered,
        )

    def _singular_values(self, singular: Array) -> Array:
        scale = np.sqrt(np.mean(singular**2)) if self.whitening == "relative" else 1.0
        return scale**self.alpha * (self.alpha * singular / scale + (1 - self.alpha))


def centre_ordinary(stack: Array) -> Array | None:
    """Centre a stack of neurons × stimuli in place, at unit norm, and give the norms. It is `Center` for many at once.

    It gives None, and spoils the stack, unless each is finite, of a usual magnitude, and varies by more than the
    hundredth of its mean below which rounding needs care.
    """
    count, _, stimuli = stack.shape
    means, flat = stack @ np.full(stimuli, 1 / stimuli), stack.reshape(count, -1)
    stack -= means[..., None]
    squares = np.vecdot(flat, flat)
    if not all(
        1e-4 * stimuli * mean + 1e-150 < square < 1e150
        for mean, square in zip(np.vecdot(means, means).tolist(), squares.tolist(), strict=True)
    ):
        return None
    norms = np.sqrt(squares)
    flat *= 1 / norms[:, None]
    return norms


def centered(data: Fit, center: bool) -> Fit:
    """The fit after `Center`, if `center` asks for that."""
    return fit_steps([Center()], data) if center else data


def missed_variance(values: Array, scores: Array, axes: Array) -> float:
    """The squared norm of the part of `values` that the orthonormal `axes` miss, given `scores = values @ axes`."""
    return 0.0 if axes.shape[0] == axes.shape[1] else norm(values - scores @ axes.T) ** 2


def first_steps(center: bool, n_components: int | None) -> tuple[BuiltInMap, ...]:
    """What the options `center` and `n_components` ask for."""
    if n_components is not None:
        return (PCA(n_components, center=center),)
    return (Center(),) if center else ()


def fit_first_steps(representation: Representation, center: bool, n_components: int | None) -> Fit:
    return fit_steps(first_steps(center, n_components), Fit.start(representation))
