"""Times in floating point: which side of an edge a spike is on, and whether spikes and trials share a clock."""

from typing import Any

import numpy as np

from shapemetrics.sources.options import Limits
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
    spikes are counted, and `session` the times of all trials.
    """
    counts = spans[:, 1] - spans[:, 0]
    if counts.sum() < _ENOUGH_SPIKES:
        return
    spans = spans[counts > 0]
    start, stop = np.nanmin(session), np.nanmax(session)

    def problem(times: Array) -> str | None:
        first, last = np.nanmin(times, initial=np.inf), np.nanmax(times, initial=-np.inf)
        # A long recording with a few early trials has such a range too, but its units fire at ordinary rates.
        if last > 300 * stop > 0 and counts.max() < 0.25 * (last - first):
            return "nearly all spikes lie outside the trials"
        if np.mean((windows[:, 1] >= first) & (windows[:, 0] <= last)) <= 0.25:
            return "most trials lie outside the spikes, and count none"
        return None

    def extremes(begin: int, end: int) -> Array:
        limits.admit(8 * int(end - begin), "One unit's spike times")
        times = spikes[begin:end]
        return np.array([np.fmin.reduce(times), np.fmax.reduce(times)], float)

    # Spikes are usually in order, so the first and last of each unit clear most files without reading the rest.
    if problem(spikes[np.unique(spans - [0, 1])].astype(float)):
        times = np.array([extremes(*span) for span in spans])
        if found := problem(times):
            note(
                f"In {label!r}, spike times run from {np.fmin.reduce(times, axis=None):g} to "
                f"{np.fmax.reduce(times, axis=None):g}, but the trials from {start:g} to {stop:g} s, so {found}. "
                "Both must be in seconds on the session's clock, not in milliseconds or relative to each trial. "
                "Convert them and save the file again."
            )
