"""Scores of how well linear maps take one side to the other: regression and canonical correlations."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from shapemetrics.analysis.similarity.table import Steps, computed_by, score_pair
from shapemetrics.core.matching import Item
from shapemetrics.core.representation import Representation
from shapemetrics.engine.draws import deal, require_folds, stimulus_groups
from shapemetrics.metrics.features.base import Fit
from shapemetrics.metrics.features.linear import centered
from shapemetrics.numerics.linalg import EPS, norm
from shapemetrics.support.checks import RandomState, check_integer, check_number, check_random_state
from shapemetrics.support.errors import InputError
from shapemetrics.support.notes import note
from shapemetrics.support.types import Array

# The penalties among which `predictivity` chooses, in units of the mean of the squared singular values.
_RIDGES = np.logspace(-6, 4, 21)


class _Span(NamedTuple):
    """Centred responses of unit norm, UΣVᵀ, without the directions that are only rounding."""

    basis: Array
    # ΣVᵀ: the neurons' coordinates in that basis.
    neurons: Array


def varying(representation: Representation) -> Fit:
    """The centred responses, unless nothing is left of them."""
    fit = centered(Fit.start(representation), True)
    if not fit.values.any():
        raise InputError(f"{fit.label!r} has no variance, so nothing can correlate with it. Leave it out.")
    return fit


def _span(representation: Representation, variance: float = 1.0) -> _Span:
    """Of the centred responses, or of as many principal components as hold this share of their variance."""
    fit = varying(representation)
    left, singular, right = fit.svd()
    rank, size = len(singular), norm(fit.values)
    if variance < 1:
        rank = min(rank, int(np.searchsorted(np.cumsum(singular**2), variance * size**2)) + 1)
    if rank == len(left) - 1:
        note("This score is vacuous: with as many independent neurons as stimuli, it is 1 against anything.", fit.label)
    return _Span(left[:, :rank], (right[:, :rank] * singular[:rank]).T / size)


def _regression(items: Sequence[Item]) -> Steps:
    def compare(first: _Span, second: _Span) -> tuple[float, float]:
        overlap = first.basis.T @ second.basis
        # A neuron's coordinates are orthogonal across directions, so each direction counts by its variance.
        shares = [np.einsum("ij,ij->i", side.neurons, side.neurons) for side in (first, second)]
        overlap *= overlap
        return min(overlap.sum(axis=0) @ shares[1], 1.0), min(overlap.sum(axis=1) @ shares[0], 1.0)

    return Steps(_span, compare)


def _of_target(items: Sequence[Item]) -> Steps:
    """The same in one direction, for which Y need not be decomposed."""

    def prepare(one: Representation) -> Array:
        return _span(one).basis if one.label == "X" else varying(one).values

    return Steps(prepare, lambda basis, target: min(norm(basis.T @ target / norm(target)) ** 2, 1.0))


@computed_by(_regression)
def regression_r2(X: Any, Y: Any) -> float:
    """The share of Y's variance that least squares on X explains, in sample. Not symmetric, and not a metric.

    R² = ‖PY‖² / ‖Y‖², for centred X and Y of stimuli × neurons, and P the projection on X's columns.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(100, 4))
    >>> round(sm.similarity.regression_r2(X, X[:, :2]), 1), round(sm.similarity.regression_r2(X[:, :2], X), 1)
    (1.0, 0.4)
    """
    return score_pair(_of_target, X, Y)


def _mean_correlation(items: Sequence[Item], variance: float = 1.0) -> Steps:
    def compare(first: _Span, second: _Span) -> float:
        return min(float(np.linalg.svdvals(first.basis.T @ second.basis).mean()), 1.0)

    return Steps(partial(_span, variance=check_number("variance", variance, 0, 1)), compare)


@computed_by(_mean_correlation)
def mean_cca(X: Any, Y: Any) -> float:
    """The mean of the canonical correlations, of which there are as many as the smaller rank. Not a metric.

    X and Y are stimuli × neurons. The metric that corresponds is `sm.Linear(0)`.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(100, 4))
    >>> round(sm.similarity.mean_cca(X, X[:, :2]), 6)
    1.0
    """
    return score_pair(_mean_correlation, X, Y)


@computed_by(_mean_correlation)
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
    return score_pair(_mean_correlation, X, Y, variance=variance)


def _weighted_correlation(items: Sequence[Item]) -> Steps:
    def compare(first: _Span, second: _Span) -> tuple[float, float]:
        left, correlations, right = np.linalg.svd(first.basis.T @ second.basis, full_matrices=False)
        weights = np.abs(left.T @ first.neurons).sum(axis=1), np.abs(right @ second.neurons).sum(axis=1)
        ours, theirs = (min(float(np.average(correlations, weights=own)), 1.0) for own in weights)
        # The side of the smaller rank gives the weights, since the variates span all of it.
        wider = first.basis.shape[1] - second.basis.shape[1]
        return theirs if wider > 0 else ours, ours if wider < 0 else theirs

    return Steps(_span, compare)


@computed_by(_weighted_correlation)
def pwcca(X: Any, Y: Any) -> float:
    """Projection-weighted CCA (Morcos et al. 2018): Σ αᵢρᵢ / Σ αᵢ. Not symmetric, and not a metric.

    The weight of the canonical correlation ρᵢ is αᵢ = Σⱼ |⟨hᵢ, xⱼ⟩|, for its unit variate hᵢ and centred neurons xⱼ.
    Those are X's, unless Y has the smaller rank. The paper's distance is 1 minus this.

    Examples
    --------
    >>> X, Y = np.random.default_rng(0).normal(size=(2, 1000, 2)) * [10, 1]
    >>> Y[:, 0] = X[:, 0]
    >>> round(sm.similarity.pwcca(X, Y), 1), round(sm.similarity.mean_cca(X, Y), 1)
    (0.9, 0.5)
    """
    return score_pair(_weighted_correlation, X, Y)


class _Fold(NamedTuple):
    """One side in one fold. The fitting rows, less their means, are UΣVᵀ."""

    basis: Array
    singular: Array
    # ΣVᵀ, and the held-out rows less the same means, times V.
    neurons: Array
    scores: Array
    # The held-out rows, centred and at unit norm, and which neurons vary in them.
    held_out: Array
    varies: Array


def _fold(one: Representation, held_out: Array) -> _Fold:
    values = one.matrix()
    fit, test = varying(Representation(one.label, values[~held_out], one.eps)), values[held_out]
    left, singular, right = fit.svd()
    varies = np.ptp(test, axis=0) > max(one.eps, 8 * EPS) * np.abs(test).max(axis=0)
    if not varies.any():
        raise InputError(f"{one.label!r} has no variance within a fold, so nothing predicts it. Use fewer folds.")
    scores = fit.transform(test)[0] @ right
    return _Fold(left, singular, (right * singular).T, scores - scores.mean(axis=0), _standard(test[:, varies]), varies)


def _standard(values: Array) -> Array:
    """Columns centred and at unit norm. Those of zeros stay so."""
    values = values - values.mean(axis=0)
    sizes = np.sqrt(np.einsum("ij,ij->j", values, values))
    return values / np.where(sizes > 0, sizes, 1)


def _predicted(source: _Fold, target: _Fold, ridge: float | None) -> float:
    """The median correlation in one fold."""
    squares, along = source.singular**2, source.basis.T @ target.basis @ target.neurons
    penalties = squares.mean() * (_RIDGES if ridge is None else np.array([ridge]))
    if ridge is None:
        # Generalised cross-validation (Golub, Heath and Wahba 1979): residual over degrees of freedom squared.
        explained, left = np.einsum("ij,ij->i", along, along), penalties[:, None] / (squares + penalties[:, None])
        outside = max(float(target.singular @ target.singular - explained.sum()), 0)
        freedom = len(source.basis) - 1 - len(squares)
        errors = (outside * (freedom > 0) + left**2 @ explained) / (freedom + left.sum(axis=1)) ** 2
        penalties = penalties[[errors.argmin()]]
    predictions = source.scores @ (along[:, target.varies] * (source.singular / (squares + penalties))[:, None])
    return float(np.median(np.einsum("ij,ij->j", _standard(predictions), target.held_out)))


def _prediction(
    items: Sequence[Item], ridge: float | None, folds: int, groups: Any, random_state: RandomState
) -> Steps:
    ridge, folds = None if ridge is None else check_number("ridge", ridge, 0), check_integer("folds", folds, 2)
    codes = stimulus_groups(groups, items, lambda codes: require_folds(codes, folds))
    fold_of = deal(codes, folds, check_random_state(random_state))
    if (fewest := np.bincount(fold_of).min()) < 3:
        raise InputError(f"A correlation needs 3 held-out stimuli, but a fold has {fewest}. Use more, or fewer folds.")

    def compare(first: list[_Fold], second: list[_Fold]) -> float:
        return min(float(np.mean([_predicted(*sides, ridge) for sides in zip(first, second, strict=True)])), 1.0)

    return Steps(
        lambda one: [_fold(one, fold_of == fold) for fold in range(folds)],
        compare,
        lambda stimuli, neurons: 24 * folds * stimuli * neurons,
        both_ways=False,
    )


@computed_by(_prediction)
def predictivity(
    X: Any, Y: Any, *, ridge: float | None = None, folds: int = 5, groups: Any = None, random_state: RandomState = 0
) -> float:
    """How well ridge regression on X predicts Y's neurons on held-out stimuli. Not symmetric, and not a metric.

    As in Brain-Score (Schrimpf et al. 2018), it is Pearson's r between each neuron and its prediction, the median over
    neurons, and the mean over folds. A neuron that is constant in a fold is left out there. It has no noise ceiling.

    Parameters
    ----------
    X, Y : array
        Stimuli × neurons: the model, and what it is to predict.
    ridge : float, optional
        The penalty, in units of the mean of X's squared singular values. By default, generalised cross-validation
        chooses it within each fold's fitting stimuli.
    folds, groups, random_state
        As for `sm.cross_validate`.

    Examples
    --------
    >>> X, noise = np.random.default_rng(0).normal(size=(2, 1000, 10))
    >>> round(sm.similarity.predictivity(X, X + noise), 1), abs(round(sm.similarity.predictivity(X, noise), 1))
    (0.7, 0.0)
    """
    return score_pair(_prediction, X, Y, ridge=ridge, folds=folds, groups=groups, random_state=random_state)
