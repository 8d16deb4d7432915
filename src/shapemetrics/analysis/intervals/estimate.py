"""The interval of one pair's distance over the population of stimuli, with the checks and warnings of any interval."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from shapemetrics.analysis.inference.noise_floor import known_floors
from shapemetrics.analysis.intervals.bounds import confidence_bound
from shapemetrics.analysis.intervals.jackknife import Bounds, IntervalSettings
from shapemetrics.core.matching import Item
from shapemetrics.core.metric import Metric, check_is_metric, read_checked_pair, traits_of
from shapemetrics.core.representation import Representation
from shapemetrics.core.result import Result, ResultTable
from shapemetrics.core.traits import NoInterval
from shapemetrics.engine.draws import deal, require_units, root_seed, stimulus_groups, unit_name
from shapemetrics.engine.execution import Execution
from shapemetrics.engine.pairwise import DEFAULT_METRIC
from shapemetrics.metrics.methods.space import space_of
from shapemetrics.numerics.linalg import norm
from shapemetrics.support.checks import RandomState, check_number, check_random_state
from shapemetrics.support.errors import InputError
from shapemetrics.support.notes import note, warns_once
from shapemetrics.support.types import Array

FOLDS = 5
# The fewest stimuli, or groups of them, that have an interval.
_LEAST_UNITS = 10


@dataclass(frozen=True, repr=False)
class Estimate(Result):
    """What `sm.estimate` returns. `.to_frame()` has the numbers, as one row.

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

    def _table(self) -> ResultTable:
        row = {name: getattr(self, name) for name in ("in_sample", "held_out", "low", "high", "confidence")}
        return ResultTable.row(row | {f"noise_floor_{label}": value for label, value in self.noise_floor.items()})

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
        One label per row, for rows that are not independent. A group is left out as a whole, and stays within one
        fold. There must be at least 10. By default, as for `cross_validate`.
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
    execution = Execution.from_arguments(locals())
    pair = read_checked_pair(check_is_metric(metric), X, Y)
    settings = interval_settings(metric, pair, confidence, groups, random_state)

    def end(upper: bool) -> Bounds:
        bound = confidence_bound(metric, [one.shape for one in pair], settings, upper=upper)
        return bound.bounds(*map(bound.prepare, pair))

    lower = end(upper=False)
    if traits_of(metric).interval == "cross-fitted":
        in_sample, upper = lower.value, end(upper=True)
    else:
        in_sample, upper = metric.distance(*pair), lower
    low, high = clip_bounds(metric, in_sample, lower.low, upper.high)
    if too_wide(low, high, np.asarray(math.hypot(*(share_of_unrelated(metric, one) for one in pair)))):
        note_width(metric, f"The interval, from {low:.3g} to {high:.3g}, spans")
    floors: dict[str, float] = {}
    if any(one.repeats is not None for one in pair):
        floors = known_floors(metric, [Item.of(one) for one in pair], root_seed(random_state), execution)
        note_trials(floors)
    return Estimate(in_sample, upper.value, float(low), float(high), settings.confidence, metric, floors)


def interval_settings(
    metric: Metric, sides: list[Item] | tuple[Representation, ...], confidence: float, groups: Any, seed: RandomState
) -> IntervalSettings:
    """Refuse what has no interval, before any work is done, and deal the stimuli into folds.

    Only metrics whose coverage has been measured have an interval.
    """
    confidence = check_number("confidence", confidence, 0, 1, exclusive=True)
    traits = traits_of(metric)
    if isinstance(traits.interval, NoInterval):
        raise InputError(
            f"There is no interval for {metric!r}: {traits.interval.reason}. Intervals exist for Procrustes, Linear, "
            "Permutation, SoftMatching and linear CKA. sm.convergence and sm.permutation_test take any "
            "metric."
        )

    def check(codes: Array) -> None:
        require_units(codes, _LEAST_UNITS, "An interval")
        if traits.interval == "u-statistic" and unit_name(codes) != "stimuli":
            raise InputError(
                "CKA's interval needs independent stimuli, so it takes no groups. "
                "Average each group into one row, or use Procrustes()."
            )
        if traits.whitening:
            _require_whitening({side.label: side.shape[-1] for side in sides}, codes)

    codes = stimulus_groups(groups, sides, check)
    # Numbered by first appearance, so that the groups' names have no say in the folds.
    first_rows = np.unique(codes, return_index=True)[1]
    codes = np.argsort(np.argsort(first_rows))[codes]
    return IntervalSettings(codes, deal(codes, FOLDS, check_random_state(seed)), confidence)


def clip_bounds(metric: Metric, values: Any, low: Any, high: Any) -> tuple[Array, Array]:
    """Keep the bounds to what a population distance can be, and around the distance that is reported."""
    if traits_of(metric).acute:
        low, high = np.minimum(low, math.pi / 2), np.minimum(high, math.pi / 2)
    return np.minimum(low, values), np.maximum(high, values)


def _require_whitening(widths: dict[str, int], codes: Array) -> None:
    """Refuse unless every fit has more stimuli than neurons, without which it cannot whiten as the population does."""
    label, units = max(widths, key=lambda name: widths[name]), int(codes.max()) + 1
    least = math.ceil((widths[label] + 1) * FOLDS / (FOLDS - 1))
    if units < least:
        raise InputError(
            f"{label!r} has {widths[label]:,} neurons, so an interval under whitening needs {least:,} "
            f"{unit_name(codes)}, but there are {units:,}: each fit must see every direction. "
            "Use more, or Procrustes()."
        )


def share_of_unrelated(metric: Metric, representation: Representation) -> float:
    """This side's leg s of the distance √(s₁² + s₂²) that two representations have if their features are orthogonal."""
    if traits_of(metric).ground != "euclidean":
        return math.pi / 2 / math.sqrt(2)
    space = space_of(metric)
    features = space.features(representation)
    return norm(features) * space.group(representation.shape).weight(features.shape[1])


def too_wide(low: Array, high: Array, unrelated: Array) -> Array:
    """Which intervals cannot place a pair within a third of the way from equal to unrelated."""
    return high - low > unrelated / 3


def note_width(metric: Metric, subject: str, labels: Iterable[str | None] = (None,)) -> None:
    """Warn of intervals that are `too_wide`. `subject` begins the sentence, and ends with its verb."""
    debiasing = traits_of(metric).debiasing
    message = (
        f"{subject} more than a third of the way from equal to unrelated, which is too wide to say much. "
        f"More stimuli narrow an interval{f', and so can {debiasing}' if debiasing else ''}."
    )
    for label in labels:
        note(message, label)


def note_trials(floors: Mapping[str, float], labels: Iterable[str | None] = (None,)) -> None:
    """Warn that intervals do not cover trial noise, and give the range of the noise floors, if there are any."""
    ends = dict.fromkeys(f"{end(floors.values()):.3g}" for end in (min, max) if floors)
    floor = (
        f"The noise floor, the distance between two halves of one recording, is {' to '.join(ends)}."
        if floors
        else "There are too few repeats to measure a noise floor."
    )
    message = (
        "Intervals cover the sampling of stimuli only. Trial noise is part of the distance, so two noisy recordings "
        f"of one signal are not 0 apart. {floor}"
    )
    for label in labels:
        note(message, label)
