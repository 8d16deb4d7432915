"""The feature map of the stochastic metrics: each stimulus's moments, in a representation's own basis."""

import math
from dataclasses import dataclass

import numpy as np

from shapemetrics.core.metric import Metric
from shapemetrics.core.representation import Representation
from shapemetrics.numerics.rank import RankCutoff
from shapemetrics.support.errors import InputError
from shapemetrics.support.types import Array, Shape

# Singular values this close, relatively, do not tell their axes apart.
_TIED = 1e-5


@dataclass(frozen=True, eq=False)
class FactoredMoments:
    """Each stimulus's mean, and a factor F of its covariance FᵀF."""

    # Stimuli × neurons.
    means: Array
    # Stimuli × rows × neurons, padded with rows of zeros.
    factors: Array
    # The number of repeats of each stimulus; none for moments.
    counts: Array | None

    def rows(self, mean_weight: float) -> Array:
        """Per stimulus, Z with ZᵀZ = wμμᵀ + (2 − w)S. Its first row is the mean's."""
        parts = math.sqrt(mean_weight) * self.means[:, None], math.sqrt(2 - mean_weight) * self.factors
        return np.concatenate(parts, axis=1)

    def shifted(self, origin: Array) -> "FactoredMoments":
        return FactoredMoments(self.means - origin, self.factors, self.counts)


def trial_moments(metric: Metric, representation: Representation, ddof: int, remedy: str | None) -> FactoredMoments:
    """The moments of single trials. If a `remedy` is given, a stimulus with one repeat is refused with that advice."""
    if representation.repeats is None and representation.values.ndim != 3:
        raise needs_trials(metric, representation.label, representation.shape)
    repeats = representation.repeats or tuple(representation.values)
    counts = np.array([len(trials) for trials in repeats])
    if remedy and counts.min() < 2:
        k = int(counts.argmin())
        first = repr(representation.stimuli[k]) if representation.stimuli else f"{k} (counting from 0)"
        raise InputError(
            f"{representation.label!r} has a single repeat of {(counts < 2).sum()} of its stimuli, first of "
            f"stimulus {first}, but {metric!r} needs 2. Drop those stimuli from every recording, or {remedy}."
        )
    means = np.stack([trials.mean(axis=0) for trials in repeats])
    factors = np.zeros((len(counts), counts.max(), means.shape[1]))
    for trials, mean, factor in zip(repeats, means, factors, strict=True):
        factor[: len(trials)] = (trials - mean) / max(len(trials) - ddof, 1) ** 0.5
    return FactoredMoments(means, factors, counts)


def needs_trials(metric: Metric, label: str, shape: Shape) -> InputError:
    return InputError(
        f"{label!r} has shape {shape}, but {type(metric).__name__} takes repeated responses. Pass an array of "
        "stimuli × repeats × neurons, or sm.Trials(responses, conditions); on the command line, name each "
        "trial's condition with --conditions. For one response per stimulus, use Procrustes."
    )


@dataclass(frozen=True, eq=False)
class Basis:
    """Coordinates fitted to one representation. Under the orthogonal group they span its responses and no more."""

    origin: Array
    # Neurons × coordinates; none where the neurons are the coordinates.
    axes: Array | None
    # Which coordinates vary by more than rounding.
    seen: Array
    # The dimension of the features, including the directions in which nothing varies.
    dimension: int
    # Whether n_components discarded variance. New stimuli's variance off the axes then does not count as unseen.
    truncated: bool = False

    @classmethod
    def fit(
        cls,
        moments: FactoredMoments,
        eps: float,
        *,
        mean_weight: float,
        center: bool,
        mixes: bool,
        n_components: int | None,
    ) -> "Basis":
        """The principal axes of Σ wμμᵀ + (2 − w)S if the group `mixes` neurons, and otherwise the neurons' own."""
        neurons = moments.means.shape[1]
        origin = moments.means.mean(axis=0) if center else np.zeros(neurons)
        rows = moments.shifted(origin).rows(mean_weight)
        flat, raw = rows.reshape(-1, neurons), moments.rows(1).reshape(-1, neurons)
        cutoff = RankCutoff.of(raw, eps)
        if not mixes:
            return cls(origin, None, cutoff.above(np.linalg.norm(flat, axis=0)), neurons)
        _, singular, right = np.linalg.svd(flat, full_matrices=False)
        dimension = min(neurons, n_components or neurons)
        # In sample, only the rounding of our own arithmetic is cut.
        rank = int(np.clip(RankCutoff.of(raw, 0).above(singular).sum(), 1, dimension))
        seen = cutoff.above(singular)
        axes = _break_ties(right[:rank].T.copy(), singular[:rank], rows)
        # Signs that the data decide, so that a random start means the same whatever basis the neurons came in.
        scores = flat @ axes
        axes *= np.where((scores * np.abs(scores)).sum(axis=0) < 0, -1, 1)
        return cls(origin, axes, seen[:rank], dimension, bool(seen[dimension:].any()))

    def coordinates(self, values: Array) -> Array:
        return values if self.axes is None else values @ self.axes

    def split(self, values: Array) -> tuple[Array, Array]:
        """The coordinates along the directions that the fit has seen, and the rest in the neurons' own."""
        kept = self.coordinates(values) * self.seen
        if self.truncated or (self.seen.all() and len(self.seen) == values.shape[-1]):
            return kept, np.zeros((*values.shape[:-1], 1))
        return kept, values - (kept if self.axes is None else kept @ self.axes.T)

    def completed(self, width: int) -> Array:
        """The axes, then the neurons' other directions, then those of the padding: an orthogonal matrix."""
        assert self.axes is not None
        neurons, rank = self.axes.shape
        basis = np.eye(width)
        basis[:neurons, :neurons] = np.linalg.qr(self.axes, mode="complete").Q
        basis[:neurons, :rank] = self.axes
        return basis


def _break_ties(axes: Array, singular: Array, rows: Array) -> Array:
    """Settle the axes of equal variance (whitened data, a ring of stimuli) by weighting the stimuli unequally.

    The search starts from the map between two sides' axes, so a rotated copy must get the same ones.
    """
    weights = np.random.default_rng(0).random((len(rows), 1, 1))
    for tied in np.split(np.arange(len(singular)), 1 + np.flatnonzero(singular[1:] < (1 - _TIED) * singular[:-1])):
        if len(tied) > 1:
            scores = (weights * (rows @ axes[:, tied])).reshape(-1, len(tied))
            axes[:, tied] = axes[:, tied] @ np.linalg.eigh(scores.T @ scores).eigenvectors
    return axes
