"""Which metrics have intervals, and by which method. Only those whose coverage has been measured do."""

import math
from typing import Any

import numpy as np

from shapemetrics.analysis.intervals.aligned import AlignedBounder
from shapemetrics.analysis.intervals.bounder import Bounder, Design
from shapemetrics.analysis.intervals.gram import GramBounder
from shapemetrics.core.matching import Item
from shapemetrics.core.metric import Metric, method_of, traits_of
from shapemetrics.core.representation import Representation
from shapemetrics.core.traits import NoInterval
from shapemetrics.engine.draws import deal, require_units, stimulus_groups, unit_name
from shapemetrics.support.checks import RandomState, check_number, check_random_state
from shapemetrics.support.errors import InputError
from shapemetrics.support.types import Array, Shape

FOLDS = 5
_LEAST_UNITS = 10


def make_design(
    metric: Metric, sides: list[Item] | tuple[Representation, ...], confidence: float, groups: Any, seed: RandomState
) -> Design:
    """Refuse what has no interval, before any work is done, and deal the stimuli into folds."""
    confidence = check_number("confidence", confidence, 0, 1, exclusive=True)
    traits = traits_of(metric)
    if isinstance(traits.interval, NoInterval):
        raise InputError(
            f"There is no interval for {metric!r}: {traits.interval.reason}. Intervals exist for Procrustes, Linear, "
            "Permutation, SoftMatching and linear CKA. sm.convergence and sm.permutation_test take any "
            "metric."
        )
    codes = stimulus_groups(groups, sides)
    require_units(codes, _LEAST_UNITS, "An interval")
    if traits.interval == "u-statistic" and unit_name(codes) != "stimuli":
        raise InputError(
            "CKA's interval needs independent stimuli, so it takes no groups. "
            "Average each group into one row, or use Procrustes()."
        )
    if traits.whitening:
        _require_whitening({side.label: side.shape[-1] for side in sides}, codes)
    # Numbered by first appearance, so that the groups' names have no say in the folds.
    first_rows = np.unique(codes, return_index=True)[1]
    codes = np.argsort(np.argsort(first_rows))[codes]
    return Design(codes, deal(codes, FOLDS, check_random_state(seed)), confidence)


def make_bounder(metric: Metric, shape: Shape, design: Design, *, upper: bool) -> Bounder:
    method = method_of(metric)
    if method.traits.interval == "u-statistic":
        return GramBounder(design, upper)
    return AlignedBounder(design, upper, method.space, method.space.group(shape), method.traits.whitening)


def settle(metric: Metric, values: Any, low: Any, high: Any) -> tuple[Array, Array]:
    """Keep the bounds to what a population distance can be, and around the distance that is reported."""
    if traits_of(metric).acute:
        low, high = np.minimum(low, math.pi / 2), np.minimum(high, math.pi / 2)
    return np.minimum(low, values), np.maximum(high, values)


def _require_whitening(widths: dict[str, int], codes: Array) -> None:
    """The population's whitening amplifies weak directions by amounts that a fit cannot know unless it sees them."""
    label, units = max(widths, key=lambda name: widths[name]), int(codes.max()) + 1
    least = math.ceil((widths[label] + 1) * FOLDS / (FOLDS - 1))
    if units < least:
        raise InputError(
            f"{label!r} has {widths[label]:,} neurons, so an interval under whitening needs {least:,} "
            f"{unit_name(codes)}, but there are {units:,}: each fit must see every direction. "
            "Use more, or Procrustes()."
        )
