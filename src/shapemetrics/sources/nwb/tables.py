"""NWB's tables of trials and units: filters on their columns, and where and when each unit was recorded."""

import math
import operator
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from shapemetrics.core.labels import label_text
from shapemetrics.sources.nwb.clock import seconds
from shapemetrics.sources.options import Limits
from shapemetrics.support.checks import is_missing
from shapemetrics.support.errors import InputError, counted, listing
from shapemetrics.support.types import Array

_COMPARISONS = {">=": operator.ge, "<=": operator.le, ">": operator.gt, "<": operator.lt}
_FILTER = re.compile(r"\s*(.+?)\s*(>=|<=|==|!=|=|>|<)\s*(.+?)\s*")
_AREA_COLUMNS = ("area", "brain_area", "ecephys_structure_acronym", "structure_acronym", "brain_region", "location")
# As the Allen Institute names its probes.
_PROBE = re.compile(r"probe[a-z]")
# Seconds. Rounding must not open a gap between two intervals, or push a trial out of its own.
_SLACK = 1e-9


@dataclass
class FilteredTable:
    """An NWB table, with a mask of the rows that are `kept` and a count of those dropped for each reason."""

    table: Any
    # What a row is, for messages: 'trial' or 'unit'.
    noun: str
    limits: Limits
    # Columns that were derived, and are not in the file.
    extra: Mapping[str, Array] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.limits.check_array((len(self.table),), f"The table {self.table.name!r}")
        self.kept: Array = np.ones(len(self.table), bool)
        self.reasons: list[str] = []

    def column(self, name: str) -> Array:
        if name in self.extra:
            return self.extra[name]
        if name != "id" and name not in self.table.colnames:
            raise InputError(f"The table {self.table.name!r} has no column {name!r}. It has {self.names()}.")
        column = self.table.id if name == "id" else self.table[name]
        if hasattr(column, "target") or len(np.shape(column.data)) != 1:
            raise InputError(f"The column {name!r} has several values for each {self.noun}. Choose one that has one.")
        self.limits.check_array((len(column.data),), f"The column {name!r}")
        return np.asarray(column.data[:])

    def names(self) -> str:
        return listing([*self.table.colnames, *self.extra], 40)

    def drop(self, bad: Array, reason: str) -> None:
        """Drop the rows of a mask. A row counts only towards the first reason that drops it."""
        if count := int((bad & self.kept).sum()):
            self.reasons.append(f"{count:,} {reason}")
            self.kept &= ~bad
        if not self.kept.any():
            raise InputError(f"None of its {counted(len(self.kept), self.noun)} is left: {', '.join(self.reasons)}.")

    def apply(self, filters: Sequence[str]) -> None:
        for text in filters:
            self.drop(~self._passes(text), f"failing {text!r}")

    def summary(self) -> str:
        """What was dropped and why, in words. Empty if nothing was."""
        dropped = int((~self.kept).sum())
        return f"{dropped:,} of {counted(len(self.kept), self.noun)} ({', '.join(self.reasons)})" if dropped else ""

    def _passes(self, text: str) -> Array:
        """The mask of the rows that pass a filter such as 'snr > 2' or 'area == V1, V2'."""
        match = _FILTER.fullmatch(text)
        if not match:
            raise InputError(f"A filter is a column, a comparison and a value, as in 'snr > 2', but one is {text!r}.")
        name, sign, wanted = match.groups()
        values = self.column(name)
        choices = [choice.strip().strip("'\"") for choice in wanted.split(",")]
        if sign not in _COMPARISONS and values.dtype.kind not in "biuf":
            return np.isin([label_text(value) for value in values], choices) != (sign == "!=")
        try:
            bounds = [float({"true": "1", "false": "0"}.get(choice.lower(), choice)) for choice in choices]
            numbers = values.astype(float) if values.dtype.kind != "f" else values
            if sign in _COMPARISONS:
                (bound,) = bounds
                return _COMPARISONS[sign](numbers, bound)
        except ValueError:
            raise InputError(
                f"The filter {text!r} must compare numbers with one number, and the column holds "
                f"{listing(map(label_text, values[:3]))}. Give each comparison as a filter of its own."
            ) from None
        return np.isin(numbers, np.array(bounds, numbers.dtype)) != (sign == "!=")


def text_or_none(value: Any) -> str | None:
    """A label, or None for the ways in which NWB files say that there is none."""
    if is_missing(value):
        return None
    text = label_text(value).strip()
    if text.lower() in ("", "nan", "null", "n/a"):
        return None
    # The Allen Institute's files hold some numbers as text, so '45.0' must be 45.
    return label_text(float(text)) if re.fullmatch(r"-?\d+\.0+", text) and math.isfinite(float(text)) else text


def find_areas(nwb: Any, units: FilteredTable) -> Array:
    """Each unit's area, or '': from a column of its own, its peak channel, its first electrode or its group."""
    candidates: list[Any] = [units.column(name) for name in _AREA_COLUMNS if name in units.table.colnames]
    candidates += _of_electrodes(nwb, units, "location")
    candidates += [[group.location for group in groups] for groups in _groups(units)]
    for candidate in candidates:
        areas = [_area(text_or_none(value) or "") for value in candidate]
        if any(areas):
            return np.array(areas)
    return np.full(len(units.kept), "")


def _of_electrodes(nwb: Any, units: FilteredTable, name: str) -> list[list[Any]]:
    """This column's value at each unit's peak channel or first electrode, as a list of one such vector or none."""
    table, columns = units.table, units.table.colnames
    if "peak_channel_id" in columns and nwb.electrodes is not None:
        electrodes = FilteredTable(nwb.electrodes, "electrode", units.limits)
        # These are the electrodes' ids, not their rows.
        row_of = {identifier: row for row, identifier in enumerate(electrodes.column("id"))}
        rows = [row_of.get(channel) for channel in units.column("peak_channel_id")]
    elif "electrodes" in columns:
        column = table["electrodes"]
        region = getattr(column, "target", column)
        electrodes, every = FilteredTable(region.table, "electrode", units.limits), np.asarray(region.data[:])
        ends = np.asarray(column.data[:], int) if region is not column else np.arange(1, len(every) + 1)
        rows = [every[start] if start < end else None for start, end in zip([0, *ends[:-1]], ends, strict=True)]
    else:
        return []
    if name not in electrodes.table.colnames:
        return []
    units.limits.check_array((len(electrodes.table[name].data),), f"The column {name!r}")
    values = electrodes.table[name].data[:]
    return [[None if row is None else values[row] for row in rows]]


def _groups(units: FilteredTable) -> list[Any]:
    """Each unit's electrode group, as a list of one such vector or none."""
    return [units.table["electrode_group"].data[:]] if "electrode_group" in units.table.colnames else []


def _area(location: str) -> str:
    """The area in a location, into which some labs pack more: 'brain_region: Thalamus; hemisphere: left; ...'."""
    packed = re.search(r"""\b(?:brain_)?(?:region|area)["']?\s*:\s*["']?([^;,"'}]+)""", location)
    area = packed[1].strip() if packed else location
    return "" if area.lower() in ("none", "unknown", "n/a") else area


def observed(units: FilteredTable, starts: Array, stops: Array) -> Array:
    """Units × trials: whether the unit was recorded throughout. Where it was not, a count of 0 would be false."""
    seen = np.ones((len(units.kept), len(starts)), bool)
    if "obs_intervals" in units.table.colnames:
        index = units.table["obs_intervals"]
        units.limits.check_array(np.shape(index.target.data), "The column 'obs_intervals'")
        for unit in np.flatnonzero(units.kept):
            spans, slack = seconds(np.asarray(index[int(unit)]).reshape(-1, 2))
            if len(spans):
                opens, closes = _merged(spans + slack * [-1, 1])
                last = np.searchsorted(opens, starts + _SLACK, side="right") - 1
                seen[unit] = (last >= 0) & (stops - _SLACK <= closes[last])
    return seen


def invalid(nwb: Any, units: FilteredTable, starts: Array, stops: Array) -> Array:
    """Units × trials: whether the trial overlaps a row of `invalid_times` that concerns the unit."""
    lost = np.zeros((len(units.kept), len(starts)), bool)
    if nwb.invalid_times is None or not len(nwb.invalid_times):
        return lost
    table = FilteredTable(nwb.invalid_times, "interval", units.limits)
    spans, slack = seconds(np.stack([table.column("start_time"), table.column("stop_time")], axis=1))
    spans = spans + slack * [1, -1]
    # The Allen Institute tags a fault of one probe ['EcephysProbe', its id, its name], where the name may also be
    # 'all_probes'. Rows with other tags concern every unit.
    rows: dict[frozenset[str], list[int]] = {}
    for row in range(len(spans)):
        tags = {_plain(tag) for tag in np.ravel(table.table["tags"][row])} if "tags" in table.table.colnames else set()
        one_probe = "ecephysprobe" in tags and "allprobes" not in tags
        rows.setdefault(frozenset(tags - {"ecephysprobe"} if one_probe else ()), []).append(row)
    probes = _probes(nwb, units) if any(rows) else []
    for probe, own in rows.items():
        lost[_on_probe(probe, probes) if probe else slice(None)] |= _overlapping(spans[own], starts, stops)
    return lost


def find_probes(nwb: Any, units: FilteredTable) -> Array:
    """Each unit's probe, or '': by the first kind of name that tells some units apart, else by the first there is."""
    kinds = [[text_or_none(name) or "" for name in names] for names in _probe_names(nwb, units)]
    return np.array(max(kinds, key=lambda names: (len(set(names)) > 1, any(names)), default=[""] * len(units.kept)))


def _probe_names(nwb: Any, units: FilteredTable) -> list[Any]:
    """Vectors with a name or an id of each unit's probe, or None."""
    found: list[Any] = [units.column(name) for name in ("probe", "probe_id") if name in units.table.colnames]
    for groups in (*_of_electrodes(nwb, units, "group"), *_groups(units)):
        found += [[getattr(group, name, None) for group in groups] for name in ("name", "probe_id")]
        found.append([getattr(getattr(group, "device", None), "name", None) for group in groups])
    return [*found, *_of_electrodes(nwb, units, "group_name"), *_of_electrodes(nwb, units, "probe_id")]


def _probes(nwb: Any, units: FilteredTable) -> list[set[str]]:
    """For each unit, the names and the id by which its probe is known."""
    found = _probe_names(nwb, units)
    return [{_plain(names[unit]) for names in found if names[unit] is not None} for unit in range(len(units.kept))]


def _on_probe(tags: frozenset[str], probes: list[set[str]]) -> Array:
    """Which units may lie on the tagged probe. A unit is spared only if it is known to lie on another."""
    matches = [bool(names & tags) for names in probes]
    # A probe that failed may have no units. Names of the same form as the tag's then show that none is on it.
    named = any(map(_PROBE.fullmatch, tags))
    known = [bool(names) if any(matches) else named and any(map(_PROBE.fullmatch, names)) for names in probes]
    return np.array(matches) | ~np.array(known)


def _plain(name: Any) -> str:
    return re.sub(r"[\W_]", "", label_text(name)).lower()


def _overlapping(spans: Array, starts: Array, stops: Array) -> Array:
    """Whether each trial's window overlaps any of the spans."""
    opens, closes = _merged(spans)
    last = np.searchsorted(opens, stops, side="left") - 1
    return (last >= 0) & (closes[last] > starts)


def _merged(spans: Array) -> tuple[Array, Array]:
    """The union of intervals (n × 2), as the sorted starts and stops of disjoint ones."""
    spans = spans[np.argsort(spans[:, 0])]
    latest_stop = np.maximum.accumulate(spans[:, 1])
    after_gap = np.append(True, spans[1:, 0] > latest_stop[:-1] + _SLACK)
    return spans[after_gap, 0], latest_stop[np.append(after_gap[1:], True)]
