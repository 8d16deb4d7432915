"""Which stimuli, and which neurons, make up the distance between two representations."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from shapemetrics.core.alignment import Residual, residual_of
from shapemetrics.core.metric import Metric, check_is_metric, method_of, pair_within_memory, read_checked_pair
from shapemetrics.core.representation import Representation
from shapemetrics.core.result import Result, ResultTable
from shapemetrics.engine.pairwise import DEFAULT_METRIC
from shapemetrics.support.errors import InputError, listing
from shapemetrics.support.notes import captured, warns_once
from shapemetrics.support.types import Array

if TYPE_CHECKING:
    import pandas as pd

# Relative to the features' size: a residual under the first is within the accuracy of every distance, and one over the
# second is never taken for rounding.
_ACCURACY, _SURELY_REAL = 1e-7, 1e-2
# Arithmetic in the data's own type, such as a rotation in float32, rounds each response several times.
_ROUNDINGS = 8


@dataclass(frozen=True, eq=False, repr=False)
class Contributions(Result):
    """Shares of the squared residual between two representations. `to_frame()` has each stimulus's `share`.

    Attributes
    ----------
    stimuli : Series
        A share for each row, in X's order, indexed by label or else by position. They sum to 1.
    neurons : Series or None
        The same for X's neurons, under a metric that matches single neurons. A neuron's share is that of its
        mismatch with its partners in Y. Where X is padded, Y's neurons that are left without a partner follow, as
        'Y:' and their label or position, so that these sum to 1 too. For all of Y's neurons, swap X and Y.
    distance : float
    metric : metric
    """

    stimuli: "pd.Series[float]"
    neurons: "pd.Series[float] | None"
    distance: float
    metric: Metric

    def _table(self) -> ResultTable:
        return ResultTable({"share": self.stimuli.to_numpy()}, self.stimuli.index.tolist(), "stimulus")

    def __repr__(self) -> str:
        top = self.stimuli.nlargest(3)
        return (
            f"<Contributions to a distance of {self.distance:.4g} under {self.metric!r}: "
            f"{top.sum():.0%} from {listing(top.index.tolist())}, of {len(self.stimuli):,} stimuli>"
        )


@warns_once
@pair_within_memory
def contributions(X: Any, Y: Any, metric: Metric = DEFAULT_METRIC) -> Contributions:
    """Why two representations differ: each stimulus's, and each neuron's, share of the squared residual.

    The residual is the one whose norm gives the distance. For features A and B and the best map T, stimulus i has
    ‖aᵢ − bᵢT‖² / ‖A − BT‖². Under an angular ground, A and B are at unit norm, and ‖A − BT‖ is the chord 2 sin(θ/2).

    Parameters
    ----------
    X, Y : array
        As for `metric.distance`. A pair whose distance is 0, up to rounding, has no shares and is refused.
    metric : metric
        Under `SoftMatching`, stimulus i has Σⱼₖ Pⱼₖ (aᵢⱼ − bᵢₖ)² for the plan P. Under `CKA` and `RSA`, a pair of
        stimuli gives half of its squared residual to each. Under `Gaussian` and `Energy`, a stimulus has its term of
        the squared distance; other metrics take the means of trials. `Riemannian` and debiased `Energy` are refused.

    Returns
    -------
    Contributions
        With `.stimuli`, `.neurons`, `.distance` and `.to_frame()`. `sm.plot.contributions` draws it.

    Notes
    -----
    Shares describe this pair, and are no test: noisy stimuli, and those with strong responses, tend to have large ones.

    Where several orthogonal maps are equally good because some directions of each side are uncorrelated with all of
    the other, the shares are the mean over those maps. Other exact ties, as between matchings of identical neurons
    or the maps of `Gaussian` and `Energy`, are settled as `metric.align` settles them.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(30, 4))
    >>> Y = 100 * X[:, ::-1]
    >>> Y[7, 0] += 300
    >>> found = sm.contributions(X, Y, sm.Permutation())
    >>> int(found.stimuli.argmax()), int(found.neurons.argmax())
    (7, 3)
    """
    first, second = read_checked_pair(check_is_metric(metric), X, Y)
    alignment = method_of(metric).align(first, second)
    residual = residual_of(alignment, first, second)
    if _is_rounding(residual, metric, first, second):
        raise InputError(
            f"The distance between X and Y under {metric!r} is 0, up to rounding, so there is no residual to share "
            "out. To see how they differ, use a metric that ignores less."
        )
    neurons = None
    if residual.neurons is not None:
        ours, theirs = (one.neurons or range(one.shape[-1]) for one in (first, second))
        neurons = _shares(residual.neurons, [*ours, *(f"Y:{theirs[k]}" for k in residual.unpaired)], "neuron")
    # Digests of a model's inputs name nothing that a reader knows.
    named = (ids.values for one in (first, second) for ids in one.rows.ids if ids.trusted and ids.kind != "content")
    stimuli = _shares(residual.stimuli, next(named, range(len(first.values))), "stimulus")
    return Contributions(stimuli, neurons, alignment.distance(first, second), metric)


def _shares(squares: Array, labels: Sequence[Any], name: str) -> "pd.Series[float]":
    import pandas as pd

    return pd.Series(squares / squares.sum(), pd.Index(labels, name=name), name="share")


def _is_rounding(residual: Residual, metric: Metric, *pair: Representation) -> bool:
    """Whether rounding could explain a residual.

    Centring, whitening and kernels all magnify rounding, by factors that depend on the data. So we measure it, as the
    distance from each side to a copy whose responses are moved by up to half a unit in the last place.
    """
    relative = math.sqrt(residual.stimuli.sum())
    if not _ACCURACY < relative < _SURELY_REAL:
        return relative <= _ACCURACY
    with captured():
        noise = sum(metric.distance(one, _jittered(one)) for one in pair)
    return relative * residual.size <= _ROUNDINGS * noise


def _jittered(one: Representation) -> Representation:
    rng = np.random.default_rng(0)

    def moved(values: Array) -> Array:
        return values + values * one.eps * rng.uniform(-0.5, 0.5, values.shape)

    return replace(
        one,
        values=moved(one.values),
        repeats=one.repeats and tuple(map(moved, one.repeats)),
        covariances=None if one.covariances is None else moved(one.covariances),
    )
