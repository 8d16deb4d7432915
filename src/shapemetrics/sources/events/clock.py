"""Times in floating point: which side of an edge a spike is on, and whether spikes and trials share a clock."""

from typing import Any

import numpy as np

from shapemetrics.sources.options import Limits
from shapemetrics.support.errors import counted
from shapemetrics.support.notes import note
from shapemetrics.support.types import Array

# Fewer spikes than this may all miss the trials by chance.
_ENOUGH_SPIKES = 20


def _is_single(times: Array) -> bool:
    """Whether the times were rounded to float32, though pynwb may have widened them since.

    Round numbers such as 2.5 fit float32 without having been rounded.
    """
    finite = times[np.isfinite(times)]
    with np.errstate(over="ignore"):
        return bool((finite == finite.astype(np.float32)).all() and (finite % 2.0**-8).any())


def seconds(stored: Array) -> tuple[Array, Array]:
    """Stored times in float64, and for each how far rounding may have moved it, or its sum with an offset."""
    times = stored.astype(float)
    size = np.abs(np.where(np.isfinite(times), times, 0))
    slack = np.maximum(4 * np.spacing(size), 1e-10)
    if not _is_single(times):
        return times, slack
    # Times on a clock of 1 kHz can be restored for 4.5 hours, while float32's steps are below a millisecond.
    restored = times.round(3)
    if np.array_equal(restored.astype(np.float32), times, equal_nan=True):
        return restored, slack
    return times, slack + np.spacing(size.astype(np.float32)) / 2


def count_spikes(spikes: Array, edges: Array) -> Array:
    """The spikes from each edge up to the next, along the last axis.

    The edges must have been moved back by their slack, so that a spike on the same tick as an edge lies after it.
    """
    if spikes.dtype == np.float32 or _is_single(spikes[-1000:]):
        edges = edges.astype(np.float32)
    return np.diff(np.searchsorted(np.sort(spikes), edges))


def check_clocks(label: str, spikes: Any, spans: Array, windows: Array, session: Array, limits: Limits) -> None:
    """Warn if the spike times seem to have another unit or origin than the trials.

    `spans` (units × 2) gives each unit's place in the dataset `spikes`, `windows` (trials × 2) the times in which
    spikes are counted, and `session` (trials × 3) the start, stop and event of all trials.
    """
    counts = spans[:, 1] - spans[:, 0]
    if counts.sum() < _ENOUGH_SPIKES:
        return
    spans, counts = spans[counts > 0], counts[counts > 0]
    session = np.where(np.isfinite(session), session, np.nan)
    start, stop = np.nanmin(session), np.nanmax(session)
    lengths, width = session[:, 1] - session[:, 0], windows[0, 1] - windows[0, 0]

    def problem(times: Array) -> str | None:
        first, last = np.nanmin(times, initial=np.inf), np.nanmax(times, initial=-np.inf)
        # A long recording with a few early trials has such a range too, but its units fire at ordinary rates.
        if last > 300 * stop > 0 and counts.max() < 0.25 * (last - first):
            return "nearly all spikes lie outside the trials"
        if np.mean((windows[:, 1] >= first) & (windows[:, 0] <= last)) <= 0.25:
            return "most trials lie outside the spikes, and count none"
        # Real trials may be as long, but nine units in ten do not then stay below 0.1 Hz.
        if np.mean(lengths >= max(50, 20 * width)) > 0.5 and np.quantile(counts, 0.9) < 0.1 * (last - first):
            return f"both seem to be in milliseconds, and the window covers {width:.3g} ms of each trial"
        return None

    def load(begin: int, end: int) -> Array:
        limits.admit(8 * int(end - begin), "One unit's spike times")
        return np.asarray(spikes[begin:end], float)

    def warn(whose: str, times: Array, found: str) -> None:
        note(
            f"In {label!r}, {whose} run from {np.fmin.reduce(times, axis=None):g} to "
            f"{np.fmax.reduce(times, axis=None):g}, but the trials from {start:g} to {stop:g} s, so {found}. "
            "Both must be in seconds on the session's clock, not in milliseconds or relative to each trial. "
            "Convert them and save the file again."
        )

    # Spikes are usually in order, so the first and last of each unit clear most files without reading the rest.
    places, inverse = np.unique(spans - [0, 1], return_inverse=True)
    ends = spikes[places].astype(float)[inverse.reshape(-1, 2)]
    if problem(ends):
        times = np.array([_extremes(load(*span)) for span in spans])
        if found := problem(times):
            warn("spike times", times, found)
            return
    # Times that are relative to each trial lie within about one trial of zero.
    reach = 1.5 * np.fmax(np.fmax.reduce(lengths), np.ptp(windows[:, 0]) / max(len(windows) - 1, 1))
    early = (np.abs(ends) <= reach).all(axis=1) & (counts >= _ENOUGH_SPIKES) & (stop > 3 * reach)
    if folded := [_extremes(times) for span in spans[early] if _is_folded(times := load(*span), reach)]:
        whose = f"the spike times of {len(folded):,} of {counted(len(spans), 'unit')}"
        warn(whose, np.array(folded), "those units count no spikes in most trials")


def _extremes(times: Array) -> Array:
    return np.array([np.fmin.reduce(times), np.fmax.reduce(times)])


def _is_folded(times: Array, reach: float) -> bool:
    """Whether a unit's spikes from many trials lie on top of each other, within `reach` seconds of zero.

    Unlike those of a unit that fell silent early, they start over again or, if sorted, are too dense for one neuron.
    """
    return bool((np.abs(times) <= reach).all() and ((np.diff(times) < 0).sum() >= 3 or len(times) > 60 * reach))
