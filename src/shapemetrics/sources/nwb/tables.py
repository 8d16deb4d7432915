"""NWB's tables of trials and units: which events are meant, and where and when each unit was recorded."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from shapemetrics.core.labels import label_text
from shapemetrics.sources.arrays.hdf5 import needing_filters
from shapemetrics.sources.events.clock import seconds
from shapemetrics.sources.events.windows import Events
from shapemetrics.sources.filters import FilteredTable, text_or_none
from shapemetrics.sources.options import Limits, Options
from shapemetrics.support.errors import InputError, counted, lacking
from shapemetrics.support.notes import note
from shapemetrics.support.types import Array

_AREA_COLUMNS = ("area", "brain_area", "ecephys_structure_acronym", "structure_acronym", "brain_region", "location")
# As the Allen Institute names its probes.
_PROBE = re.compile(r"probe[a-z]")
# Seconds. Rounding must not open a gap between two intervals, or push a trial out of its own.
_SLACK = 1e-9


class Stored(NamedTuple):
    """A dataset, for loaders to read with h5py, since pynwb would build every object of the file again."""

    path: Path
    name: str
    # When it was listed, to notice that the file has been rewritten.
    file_size: int

    @classmethod
    def of(cls, path: Path, dataset: Any) -> "Stored":
        if not path.samefile(dataset.file.filename) or dataset.is_virtual or dataset.external:
            raise InputError(
                "Its responses lie in another file, and such links are not followed. Read that file itself."
            )
        return cls(path, dataset.name, path.stat().st_size)

    @contextmanager
    def opened(self) -> Iterator[Any]:
        import h5py

        with h5py.File(self.path, "r") as file:
            if self.path.stat().st_size != self.file_size:
                raise InputError("It has changed since it was listed. Read it again.")
            with needing_filters(dataset := file[self.name]):
                yield dataset


class NwbTable(FilteredTable):
    """One of pynwb's tables. Columns that are derived, and not in the file, may be added to `columns`."""

    def __init__(self, table: Any, noun: str, limits: Limits) -> None:
        limits.check_array((len(table),), f"The table {table.name!r}")
        super().__init__(table.name, noun, len(table), {name: partial(self._read, name) for name in table.colnames})
        self.table, self.limits = table, limits

    def column(self, name: str) -> Array:
        return self._read(name) if name == "id" else super().column(name)

    def _read(self, name: str) -> Array:
        column = self.table.id if name == "id" else self.table[name]
        if hasattr(column, "target") or len(np.shape(column.data)) != 1:
            raise InputError(f"The column {name!r} has several values for each {self.noun}. Choose one that has one.")
        self.limits.check_array((len(column.data),), f"The column {name!r}")
        return np.asarray(column.data[:])


def trial_events(nwb: Any, options: Options, holds: str, purpose: str) -> Events:
    """The events that were given, or else those of an interval table. `holds` says what else the file has."""
    if options.events is not None:
        return Events.given(options)
    tables = {name: table for name, table in (nwb.intervals or {}).items() if name != "invalid_times"}
    listed = ", ".join(f"{name!r} ({counted(len(table), 'row')})" for name, table in tables.items())
    holds += (
        f" and the interval {'table' if len(tables) == 1 else 'tables'} {listed}"
        if tables
        else " and no interval tables"
    )
    name = options.trials_table or "trials"
    if name not in tables or not len(tables[name]):
        problem = f"{holds}, but no rows in a table {name!r}, so nothing says when a stimulus came."
        if tables:
            raise lacking(
                f"{problem} Name the table of stimuli with --trials-table (trials_table=).", trials_table="NAME"
            )
        raise lacking(
            f"{problem} Add a trials table, or give one with --events (events=).", events="FILE", window="START STOP"
        )
    trials = NwbTable(tables[name], "trial", options.limits)
    needs = {"conditions": "COLUMN"} if options.conditions is None and options.condition_labels is None else {}
    needs |= {"window": "START STOP"} if options.window is None else {}
    if needs:
        flags = " and ".join(f"--{flag} {value}" for flag, value in needs.items())
        unit = ", in seconds from the column that --event names" * ("window" in needs)
        raise lacking(f"{holds}. To {purpose}, give {flags}{unit}. {name!r} has {trials.names()}.", **needs)
    events = Events(trials, options.event or "start_time", options.conditions, options)
    # Some files give events as times within the trial, which would take responses from the session's first seconds.
    kept, (starts, stops) = events.times[trials.kept], trial_spans(events)[trials.kept].T
    if np.mean((kept < starts - (stops - starts)) & (kept <= stops - starts)) > 0.5:
        note(
            f"Most times in {events.event!r} lie long before their trials, as if they were not on the session's clock."
        )
    return events


def trial_spans(events: Events) -> Array:
    """Trials × 2: when each starts and stops, which for a table that is not NWB's is when its window does."""
    if not isinstance(events.table, NwbTable):
        return events.spans
    return np.stack([events.table.column("start_time"), events.table.column("stop_time")], axis=1)


def find_areas(nwb: Any, units: NwbTable) -> Array:
    """Each unit's area, or '': from a column of its own, its peak channel, its first electrode or its group."""
    candidates: list[Any] = [units.column(name) for name in _AREA_COLUMNS if name in units.table.colnames]
    candidates += _of_electrodes(nwb, units, "location")
    candidates += [[group.location for group in groups] for groups in _groups(units)]
    for candidate in candidates:
        areas = [_area(text_or_none(value) or "") for value in candidate]
        if any(areas):
            return np.array(areas)
    return np.full(len(units.kept), "")


def _of_electrodes(nwb: Any, units: NwbTable, name: str) -> list[list[Any]]:
    """This column's value at each unit's peak channel or first electrode, as a list of one such vector or none."""
    table, columns = units.table, units.table.colnames
    if "peak_channel_id" in columns and nwb.electrodes is not None:
        electrodes = NwbTable(nwb.electrodes, "electrode", units.limits)
        # These are the electrodes' ids, not their rows.
        row_of = {identifier: row for row, identifier in enumerate(electrodes.column("id"))}
        rows = [row_of.get(channel) for channel in units.column("peak_channel_id")]
    elif "electrodes" in columns:
        column = table["electrodes"]
        region = getattr(column, "target", column)
        electrodes, every = NwbTable(region.table, "electrode", units.limits), np.asarray(region.data[:])
        ends = np.asarray(column.data[:], int) if region is not column else np.arange(1, len(every) + 1)
        rows = [every[start] if start < end else None for start, end in zip([0, *ends[:-1]], ends, strict=True)]
    else:
        return []
    if name not in electrodes.table.colnames:
        return []
    units.limits.check_array((len(electrodes.table[name].data),), f"The column {name!r}")
    values = electrodes.table[name].data[:]
    return [[None if row is None else values[row] for row in rows]]


def _groups(units: NwbTable) -> list[Any]:
    """Each unit's electrode group, as a list of one such vector or none."""
    return [units.table["electrode_group"].data[:]] if "electrode_group" in units.table.colnames else []


def _area(location: str) -> str:
    """The area in a location, into which some labs pack more: 'brain_region: Thalamus; hemisphere: left; ...'."""
    packed = re.search(r"""\b(?:brain_)?(?:region|area)["']?\s*:\s*["']?([^;,"'}]+)""", location)
    area = packed[1].strip() if packed else location
    return "" if area.lower() in ("none", "unknown", "n/a") else area


def observed(units: NwbTable, starts: Array, stops: Array) -> Array:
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


def invalid(nwb: Any, units: NwbTable, starts: Array, stops: Array) -> Array:
    """Units × trials: whether the trial overlaps a row of `invalid_times` that concerns the unit."""
    lost, rows = np.zeros((len(units.kept), len(starts)), bool), _invalid_spans(nwb, units.limits)
    probes = _probes(nwb, units) if any(rows) else []
    for probe, spans in rows.items():
        lost[_on_probe(probe, probes) if probe else slice(None)] |= _overlapping(spans, starts, stops)
    return lost


def invalid_for_all(nwb: Any, limits: Limits, starts: Array, stops: Array) -> Array:
    """Whether each trial overlaps a row of `invalid_times` that concerns more than one probe."""
    spans = _invalid_spans(nwb, limits).get(frozenset())
    return np.zeros(len(starts), bool) if spans is None else _overlapping(spans, starts, stops)


def _invalid_spans(nwb: Any, limits: Limits) -> dict[frozenset[str], Array]:
    """The rows of `invalid_times` (n × 2), by the tags of the probe that they concern. No tags mean all."""
    if nwb.invalid_times is None or not len(nwb.invalid_times):
        return {}
    table = NwbTable(nwb.invalid_times, "interval", limits)
    spans, slack = seconds(np.stack([table.column("start_time"), table.column("stop_time")], axis=1))
    spans = spans + slack * [1, -1]
    # The Allen Institute tags a fault of one probe ['EcephysProbe', its id, its name], where the name may also be
    # 'all_probes'. Rows with other tags concern every unit.
    rows: dict[frozenset[str], list[int]] = {}
    for row in range(len(spans)):
        tags = {_plain(tag) for tag in np.ravel(table.table["tags"][row])} if "tags" in table.table.colnames else set()
        one_probe = "ecephysprobe" in tags and "allprobes" not in tags
        rows.setdefault(frozenset(tags - {"ecephysprobe"} if one_probe else ()), []).append(row)
    return {probe: spans[own] for probe, own in rows.items()}


def find_probes(nwb: Any, units: NwbTable) -> Array:
    """Each unit's probe, or '': by the first kind of name that tells some units apart, else by the first there is."""
    kinds = [[text_or_none(name) or "" for name in names] for names in _probe_names(nwb, units)]
    return np.array(max(kinds, key=lambda names: (len(set(names)) > 1, any(names)), default=[""] * len(units.kept)))


def _probe_names(nwb: Any, units: NwbTable) -> list[Any]:
    """Vectors with a name or an id of each unit's probe, or None."""
    found: list[Any] = [units.column(name) for name in ("probe", "probe_id") if name in units.table.colnames]
    for groups in (*_of_electrodes(nwb, units, "group"), *_groups(units)):
        found += [[getattr(group, name, None) for group in groups] for name in ("name", "probe_id")]
        found.append([getattr(getattr(group, "device", None), "name", None) for group in groups])
    return [*found, *_of_electrodes(nwb, units, "group_name"), *_of_electrodes(nwb, units, "probe_id")]


def _probes(nwb: Any, units: NwbTable) -> list[set[str]]:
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
