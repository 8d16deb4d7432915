"""An interval for the distance of one pair over the whole population of stimuli."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from shapemetrics.analysis.inference.noise_floor import known_floors
from shapemetrics.analysis.intervals.cautions import note_trials, note_width, share_of_unrelated, too_wide
from shapemetrics.analysis.intervals.jackknife import Bounds
from shapemetrics.analysis.intervals.methods import make_bounder, make_design, settle
from shapemetrics.core.matching import Item
from shapemetrics.core.metric import Metric, check_is_metric, read_checked_pair, traits_of
from shapemetrics.engine.draws import root_seed
from shapemetrics.engine.execution import Execution
from shapemetrics.engine.pairwise import DEFAULT_METRIC
from shapemetrics.support.checks import RandomState
from shapemetrics.support.notes import warns_once

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, repr=False)
class Estimate:
    """What `sm.estimate` returns.

    Attributes
    ----------
    in_sample : float
        `metric.distance(X, Y)`, which tends to be too small.
    held_out : float
        The cross-fitted distance, which tends to be too large. For CKA, which fits nothing, the debiased distance.
    low, high : float
        The interval. It always holds `in_sample`.
    confidence : float
    metric : metric
    noise_floor : dict
        The split-half distance of 'X' and of 'Y', where they are trials with at least 2 repeats.
    """

    in_sample: float
    held_out: float
    low: float
    high: float
    confidence: float
    metric: Metric
    noise_floor: dict[str, float]

    def to_frame(self) -> "pd.DataFrame":
        """The numbers, as one row."""
        import pandas as pd

        row = {name: getattr(self, name) for name in ("in_sample", "held_out", "low", "high", "confidence")}
        return pd.DataFrame([row | {f"noise_floor_{label}": value for label, value in self.noise_floor.items()}])

    def __repr__(self) -> str:
        floors = " and ".join(f"{value:.3g}" for value in self.noise_floor.values())
        return (
            f"<Estimate: {self.metric!r}, {self.in_sample:.3g} in sample, {self.held_out:.3g} held out, "
            f"{100 * self.confidence:g}% from {self.low:.3g} to {self.high:.3g}{floors and f', noise floor {floors}'}>"
        )


@warns_once
def estimate(
    X: Any,
    Y: Any,
    metric: Metric = DEFAULT_METRIC,
    *,
    confidence: float = 0.95,
    groups: Any = None,
    random_state: RandomState = 0,
) -> Estimate:
    """An interval for the distance that X and Y would have on all stimuli of the kind that these were drawn from.

    A fitted alignment overfits, so the in-sample distance is too small, and the distance cross-fitted over 5 folds is
    too large. The interval runs from the lower confidence bound of the first to the upper bound of the second, both
    from the jackknife over stimuli. Held-out variance in directions that a fit never saw counts as unmatched. For CKA,
    both bounds are those of the debiased distance.

    The interval covers the sampling of stimuli, for these neurons: trial noise is part of the distance. A Euclidean
    distance grows with the number of stimuli, so its interval is on the scale of this many.

    Parameters
    ----------
    X, Y : array or Trials
        Stimuli × neurons, with at least 10 stimuli.
    metric : metric
        `Procrustes`, `Linear`, `Permutation`, `SoftMatching` or linear `CKA`, without `n_components`. `Linear` needs
        over 1.25 stimuli per neuron.
    confidence : float
    groups : sequence or mapping, optional
        One label per stimulus, for rows that are not independent, such as the time bins of one stimulus. A group is
        left out as a whole, and stays within one fold. There must be at least 10.
    random_state : int or Generator
        Deals the stimuli into folds.

    Returns
    -------
    Estimate
        With `.in_sample`, `.held_out`, `.low`, `.high`, `.noise_floor` and `.to_frame()`.

    Examples
    --------
    Adding as much noise as there is signal puts the population distance at π/4, or 0.785.

    >>> X, noise = np.random.default_rng(0).normal(size=(2, 200, 20))
    >>> sm.estimate(X, X + noise)
    <Estimate: Procrustes(), 0.765 in sample, 0.819 held out, 95% from 0.744 to 0.84>
    """
    pair = read_checked_pair(check_is_metric(metric), X, Y)
    design = make_design(metric, pair, confidence, groups, random_state)

    def end(upper: bool) -> Bounds:
        bounder = make_bounder(metric, pair[0].shape, design, upper=upper)
        return bounder.bounds(*map(bounder.prepare, pair))

    lower = end(upper=False)
    if traits_of(metric).interval == "cross-fitted":
        in_sample, upper = lower.value, end(upper=True)
    else:
        in_sample, upper = metric.distance(*pair), lower
    low, high = settle(metric, in_sample, lower.low, upper.high)
    if too_wide(low, high, np.asarray(math.hypot(*(share_of_unrelated(metric, one) for one in pair)))):
        note_width(metric, f"The interval, from {low:.3g} to {high:.3g}, spans")
    floors: dict[str, float] = {}
    if any(one.repeats is not None for one in pair):
        floors = known_floors(metric, [Item.of(one) for one in pair], root_seed(random_state), Execution())
        note_trials(floors)
    return Estimate(in_sample, upper.value, float(low), float(high), design.confidence, metric, floors)
