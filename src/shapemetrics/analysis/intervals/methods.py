"""Which metrics have intervals, and by which method. Only those whose coverage has been measured do."""

import math
from typing import Any

import numpy as np

from shapemetrics.analysis.inference.draws import require_units, unit_name
from shapemetrics.analysis.intervals.aligned import AlignedBounder
from shapemetrics.analysis.intervals.bounder import Bounder, Design
from shapemetrics.analysis.intervals.gram import GramBounder
from shapemetrics.core.matching import Item
from shapemetrics.core.metric import Metric
from shapemetrics.core.representation import Representation
from shapemetrics.engine.folds import deal, stimulus_groups
from shapemetrics.metrics.cka import CKA
from shapemetrics.metrics.linear import Linear
from shapemetrics.metrics.permutation import Permutation, SoftMatching
from shapemetrics.metrics.procrustes import Procrustes
from shapemetrics.metrics.recipe import Recipe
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
    if reason := _refusal(metric):
        raise InputError(
            f"There is no interval for {metric!r}: {reason}. Intervals exist for Procrustes, Linear, Permutation, "
            "SoftMatching and linear CKA. sm.convergence and sm.permutation_test take any metric."
        )
    codes = stimulus_groups(groups, sides)
    require_units(codes, _LEAST_UNITS, "An interval")
    if isinstance(metric, CKA) and unit_name(codes) != "stimuli":
        raise InputError(
            "CKA's interval needs independent stimuli, so it takes no groups. "
            "Average each group into one row, or use Procrustes()."
        )
    if isinstance(metric, Linear) and metric.alpha < 1:
        _require_whitening({side.label: side.shape[-1] for side in sides}, codes)
    # Numbered by first appearance, so that the groups' names have no say in the folds.
    first_rows = np.unique(codes, return_index=True)[1]
    codes = np.argsort(np.argsort(first_rows))[codes]
    return Design(codes, deal(codes, FOLDS, check_random_state(seed)), confidence)


def make_bounder(metric: Metric, shape: Shape, design: Design, *, upper: bool) -> Bounder:
    if isinstance(metric, CKA):
        return GramBounder(design, upper, metric)
    assert isinstance(metric, Recipe)
    return AlignedBounder(design, upper, metric, metric._group(shape))


def settle(metric: Metric, values: Any, low: Any, high: Any) -> tuple[Array, Array]:
    """Keep the bounds to what a population distance can be, and around the distance that is reported."""
    reflects = (
        isinstance(metric, Linear | CKA) or getattr(metric, "reflections", False) or getattr(metric, "signed", False)
    )
    if reflects and getattr(metric, "ground", None) == "angular":
        low, high = np.minimum(low, math.pi / 2), np.minimum(high, math.pi / 2)
    return np.minimum(low, values), np.maximum(high, values)


def _refusal(metric: Metric) -> str | None:
    if type(metric) not in (Procrustes, Linear, Permutation, SoftMatching, CKA):
        return "no method has been shown to cover its population distance"
    if getattr(metric, "n_components", None) is not None or getattr(metric, "rank_tolerance", None) is not None:
        option = "rank_tolerance" if getattr(metric, "n_components", None) is None else "n_components"
        return f"with {option}, a sample may keep other directions than the population does, so drop {option}"
    if isinstance(metric, Linear) and metric.whitening == "absolute" and 0 < metric.alpha < 1:
        return "absolute whitening changes its meaning with the number of stimuli, so use whitening='relative'"
    if isinstance(metric, CKA) and (metric.kernel, metric.ground, metric.center) != ("linear", "angular", True):
        return "of CKA's forms, only the linear, centred and angular one has been shown to be covered"
    return None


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
