"""Where each unit was recorded, and when."""

import re
from typing import Any

import numpy as np

from shapemetrics.sources.nwb.columns import Rows, text_or_none
from shapemetrics.support.types import Array

_AREA_COLUMNS = ("area", "brain_area", "ecephys_structure_acronym", "structure_acronym", "brain_region", "location")
# Seconds. Adding a window to an event time rounds, and must not push a trial out of its own interval.
_SLACK = 1e-9


def find_areas(nwb: Any, units: Rows) -> Array:
    """Each unit's area, or '': from a column of its own, its peak channel, its first electrode or its group."""
    table, columns = units.table, units.table.colnames
    candidates = [units.column(name) for name in _AREA_COLUMNS if name in columns]
    if "peak_channel_id" in columns and nwb.electrodes is not None:
        electrodes = Rows(nwb.electrodes, "electrode", units.limits)
        # These are the electrodes' ids, not their rows.
        location = dict(zip(electrodes.column("id"), electrodes.column("location"), strict=True))
        candidates.append(np.array([location.get(channel) for channel in units.column("peak_channel_id")], object))
    elif "electrodes" in columns:
        column = table["electrodes"]
        region = getattr(column, "target", column)
        places, rows = Rows(region.table, "electrode", units.limits).column("location"), np.asarray(region.data[:])
        ends = np.asarray(column.data[:], int) if region is not column else np.arange(1, len(rows) + 1)
        spans = zip([0, *ends[:-1]], ends, strict=True)
        candidates.append(np.array([places[rows[start]] if start < end else None for start, end in spans], object))
    if "electrode_group" in columns:
        candidates.append(np.array([group.location for group in table["electrode_group"].data[:]], object))
    for candidate in candidates:
        areas = [_area(text_or_none(value) or "") for value in candidate]
        if any(areas):
            return np.array(areas)
    return np.full(len(table), "")


def _area(location: str) -> str:
    """Some labs pack coordinates into the location too: 'brain_region: Thalamus; hemisphere: left; ...'."""
    packed = re.search(r"""\b(?:brain_)?(?:region|area)["']?\s*:\s*["']?([^;,"'}]+)""", location)
    area = packed[1].strip() if packed else location
    return "" if area.lower() in ("none", "unknown", "n/a") else area


def observed(units: Rows, starts: Array, stops: Array) -> Array:
    """Units × trials: whether the unit was being recorded throughout. If it was not, no spikes is not silence."""
    seen = np.ones((len(units.kept), len(starts)), bool)
    if "obs_intervals" in units.table.colnames:
        index = units.table["obs_intervals"]
        units.limits.check_array(np.shape(index.target.data), "The column 'obs_intervals'")
        for unit in np.flatnonzero(units.kept):
            spans = np.asarray(index[int(unit)], float).reshape(-1, 2)
            if len(spans):
                opens, closes = _merged(spans)
                last = np.searchsorted(opens, starts + _SLACK, side="right") - 1
                seen[unit] = (last >= 0) & (stops - _SLACK <= closes[last])
    return seen


def overlapping(spans: Array, starts: Array, stops: Array) -> Array:
    """Whether each trial's window overlaps any of the spans."""
    opens, closes = _merged(spans)
    last = np.searchsorted(opens, stops, side="left") - 1
    return (last >= 0) & (closes[last] > starts)


def _merged(spans: Array) -> tuple[Array, Array]:
    spans = spans[np.argsort(spans[:, 0])]
    reach = np.maximum.accumulate(spans[:, 1])
    fresh = np.append(True, spans[1:, 0] > reach[:-1] + _SLACK)
    return spans[fresh, 0], reach[np.append(fresh[1:], True)]
