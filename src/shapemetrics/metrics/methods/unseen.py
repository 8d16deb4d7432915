"""Features of new stimuli, without the directions in which the fitting stimuli did not vary."""

from dataclasses import dataclass

import numpy as np

from shapemetrics.core.traits import Ground
from shapemetrics.metrics.features.base import Fit
from shapemetrics.metrics.features.linear import outside
from shapemetrics.metrics.groups.base import Solver
from shapemetrics.metrics.methods.ground import require_variance
from shapemetrics.numerics.linalg import norm, thin_svd
from shapemetrics.support.notes import note
from shapemetrics.support.types import Array

_NOTABLE_SHARE = 0.1


def restrict(fit: Fit, group: Solver, *, any_basis: bool = False) -> Fit:
    """Add the step that drops what the fit has not seen, since no alignment was learned for it."""
    if not group.mixes:
        seen = fit.floor.above(np.linalg.norm(fit.values, axis=0))
        return fit.then(fit.values * seen, lambda new: (new * seen, norm(new[:, ~seen]) ** 2))
    _, singular, axes = thin_svd(fit.values, centered=fit.centered)
    axes = axes[:, : min(fit.floor.above(singular).sum(), len(fit.values) - fit.centered)]
    if axes.shape[0] == axes.shape[1]:
        return fit

    def step(new: Array) -> tuple[Array, float]:
        scores = new @ axes
        return scores if any_basis and axes.size else scores @ axes.T, outside(new, scores, axes)

    return fit.then(step(fit.values)[0], step)


@dataclass(frozen=True, eq=False)
class NewFeatures:
    """The features of held-out stimuli."""

    values: Array
    norm: float
    # The share of the squared norm that is in no column, and so can match nothing.
    unmatched: float


def new_features(fit: Fit, responses: Array, ground: Ground, *, keep_unmatched: bool = False) -> NewFeatures:
    """Apply a restricted fit to new stimuli."""
    features, dropped = fit.transform(responses)
    kept = norm(features) ** 2
    if kept <= 1e-24 * dropped:
        features, kept = np.zeros_like(features), 0.0
    if not keep_unmatched:
        note_dropped(kept, dropped, fit.label)
        dropped = 0.0
    require_variance(kept + dropped, ground, fit.label, " on the held-out stimuli, along the fitted directions")
    return NewFeatures(features, (kept + dropped) ** 0.5, dropped / (kept + dropped) if dropped else 0.0)


def note_dropped(kept: float, dropped: float, label: str) -> None:
    """Warn if much of the held-out stimuli's squared norm was dropped because the fit never saw its directions."""
    if dropped > _NOTABLE_SHARE * (kept + dropped):
        note(
            f"Over {_NOTABLE_SHARE:.0%} of the variance on the held-out stimuli lies in directions where the "
            "fitting stimuli have none. It was left out, so the held-out distance describes the rest. "
            "Use more fitting stimuli, or fewer dimensions with n_components.",
            label,
        )
