"""Means of dF/F and fluorescence traces around events, by condition."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from shapemetrics.core.trials import Trials
from shapemetrics.sources.events.clock import seconds
from shapemetrics.sources.events.windows import Windows
from shapemetrics.sources.filters import FilteredTable, mentions, note_dropped, text_or_none
from shapemetrics.sources.format import LabelledEntry
from shapemetrics.sources.nwb.tables import NwbTable, Stored, invalid_for_all, trial_events
from shapemetrics.sources.options import Options
from shapemetrics.support.checks import is_a
from shapemetrics.support.errors import InputError, counted, lacking
from shapemetrics.support.types import Array

# The columns in which suite2p, the Allen Institute and NeuroConv say which regions are cells.
_ACCEPTED = ("iscell", "valid_roi", "Accepted")


def find_series(nwb: Any) -> dict[str, Any]:
    """The file's series of responses of regions, by paths such as 'ophys/DfOverF/RoiResponseSeries'."""

    def path(item: Any) -> str:
        return item.name if item.parent is nwb else f"{path(item.parent)}/{item.name}"

    found = (item for item in nwb.objects.values() if is_a(item, "pynwb.ophys", "RoiResponseSeries"))
    return dict(sorted({path(item): item for item in found}.items()))


@dataclass(frozen=True, eq=False)
class _TraceAverager:
    traces: Stored
    # The specification has frames × regions, but some programs have written the reverse.
    transposed: bool
    regions: Array
    # The series' conversion and offset, which give the stored numbers their unit.
    scale: float
    offset: float
    clock: Array
    windows: Windows

    def __call__(self) -> Trials:
        first, last = np.searchsorted(self.clock, [self.windows.edges.min(), self.windows.edges.max()])
        with self.traces.opened() as dataset:
            size = (last - first) * dataset.size // len(self.clock) * dataset.dtype.itemsize
            self.windows.limits.admit(int(size), "The traces from its first trial to its last")
            # In one piece, since a chunk that several trials share would be unpacked for each.
            values = dataset[:, first:last].T if self.transposed else dataset[first:last].reshape(last - first, -1)

        def frames(start: int, stop: int) -> Array:
            part = values[start:stop] if self.regions.all() else values[start:stop, self.regions]
            return part if (self.scale, self.offset) == (1, 0) else part * np.float64(self.scale) + self.offset

        return self.windows.frame_means(frames, self.clock[first:last], int(self.regions.sum()))


def list_traces(label: str, path: Path, nwb: Any, name: str, series: Any, options: Options) -> list[LabelledEntry]:
    regions, shape = _regions(series, options), (*series.data.shape, 1)[:2]
    transposed = shape[1] != len(regions.kept) == shape[0]
    frames, count = shape[::-1] if transposed else shape
    if count != len(regions.kept) or series.data.dtype.kind not in "biuf":
        raise InputError(f"{name!r} has shape {shape}, but {counted(len(regions.kept), 'region')}. Save it again.")
    options.limits.check_array((frames,), f"The times of {name!r}")
    clock = _clock(series, frames, options.rate)
    events = trial_events(nwb, options, f"It holds {name!r}", "average its traces")
    events.table.drop(invalid_for_all(nwb, options.limits, *events.spans.T), "in invalid_times")
    events.drop_unrecorded(clock)
    regions.apply(options.unit_filter)
    if options.by_area:
        regions.drop(regions.column("area") == "", "with no brain area")
    note_dropped(label, events.table, regions)
    windows, scaling, listed = events.windows(), (float(series.conversion), float(series.offset)), []
    for own, mine in regions.parts(label, regions.column("area") if options.by_area else None):
        loader = _TraceAverager(Stored.of(path, series.data), transposed, mine, *scaling, clock, windows)
        listed.append(windows.listed(own, loader, int(mine.sum()), f"means of {name!r}"))
    return listed


def _regions(series: Any, options: Options) -> FilteredTable:
    """The rows of the segmentation that the series has traces of, less those that it says are not cells."""
    whole, rows = NwbTable(series.rois.table, "region", options.limits), np.asarray(series.rois.data[:])

    def column(name: str) -> Array:
        # suite2p gives iscell a second number, the probability.
        pairs = name == "iscell" and len(np.shape(whole.table[name].data)) == 2
        return (np.asarray(whole.table[name].data[:])[:, 0] if pairs else whole.column(name))[rows]

    area = text_or_none(getattr(getattr(whole.table, "imaging_plane", None), "location", None)) or ""
    columns: dict[str, Any] = {"area": np.full(len(rows), "" if area.lower() == "unknown" else area)}
    columns |= {name: lambda name=name: column(name) for name in ("id", *whole.columns)}
    regions = FilteredTable(whole.name, "region", len(rows), columns)
    for name in _ACCEPTED:
        if name in columns and not mentions(options.unit_filter, name):
            regions.drop(column(name) == 0, f"that {name!r} rejects")
    return regions


def _clock(series: Any, frames: int, rate: float | None) -> Array:
    """The time of each frame. A rate that the user gives serves only where the series has none."""
    if series.timestamps is not None:
        if len(series.timestamps) != frames:
            raise InputError(f"It has {frames:,} frames, but {len(series.timestamps):,} timestamps. Save it again.")
        times, slack = seconds(np.asarray(series.timestamps[:]))
        return times + slack
    # The rate is stored in float32, whose text is the number that was meant.
    stated = float(str(np.float32(series.rate))) if series.rate == np.float32(series.rate or 0) else series.rate
    if not (rate := stated if stated and stated > 0 else rate):
        raise lacking("Its series has neither timestamps nor a rate. Give --rate (rate=).", rate="HZ")
    return (series.starting_time or 0.0) + np.arange(frames) / rate
