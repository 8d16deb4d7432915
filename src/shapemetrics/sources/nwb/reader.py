"""Spike counts around events, by condition."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from shapemetrics.core.collection import Entry
from shapemetrics.core.labels import natural_key
from shapemetrics.core.rows import Labels
from shapemetrics.core.trials import Trials
from shapemetrics.sources.arrays.hdf5 import needing_filters
from shapemetrics.sources.conditions import BIN_LEVELS, count_runs, in_bins, make_trials, trials_outline
from shapemetrics.sources.format import HDF5_START, Format, LabelledEntry, Signature
from shapemetrics.sources.nwb.clock import check_clocks, count_spikes, seconds
from shapemetrics.sources.nwb.tables import FilteredTable, find_areas, find_probes, invalid, observed, text_or_none
from shapemetrics.sources.options import Limits, Options
from shapemetrics.support.errors import InputError, counted, import_extra, listing
from shapemetrics.support.notes import ignoring_warnings, note
from shapemetrics.support.types import Array


@dataclass(frozen=True, eq=False)
class _SpikeCounter:
    """Loads one representation. It uses h5py, since pynwb would build every object of the file again for each area."""

    path: Path
    # When it was listed, to notice that the file has been rewritten.
    file_size: int
    dataset: str
    # Where each unit's spikes start and stop in the dataset.
    spans: Array
    # Each trial's event time, moved back by its slack, and the edges of the bins in seconds from it.
    events: Array
    edges: Array
    # One for each bin of each trial.
    conditions: Labels
    time_levels: tuple[int, ...]
    limits: Limits
    runs: Labels | None = None

    def __call__(self) -> Trials:
        import h5py

        with h5py.File(self.path, "r") as file:
            if self.path.stat().st_size != self.file_size:
                raise InputError("It has changed since it was listed. Read it again.")
            self.limits.admit(8 * len(self.conditions) * len(self.spans), "Its spike counts")
            times, spikes = self.events[:, None] + self.edges, file[self.dataset]
            counts = np.empty((len(self.conditions), len(self.spans)))
            for unit, (start, stop) in enumerate(self.spans):
                self.limits.admit(8 * int(stop - start), "One unit's spike times")
                with needing_filters(spikes):
                    counts[:, unit] = count_spikes(spikes[start:stop], times).ravel()
            return make_trials(counts, self.conditions, self.runs, self.time_levels)


def _list_spike_counts(label: str, path: Path, options: Options) -> list[LabelledEntry]:
    pynwb = import_extra("pynwb", "nwb", "Reading an NWB file")
    _check_structure(path, options.limits)
    # pynwb warns of every departure from the newest schema, which the user of a published file cannot mend.
    with ignoring_warnings(), pynwb.NWBHDF5IO(str(path), "r") as io:
        nwb = io.read()
        trials, units = _tables(nwb, options)
        assert options.window is not None
        start, stop = options.window
        event = options.event or "start_time"
        events, slack, conditions = _trials(trials, event, options)
        has_runs = options.runs is not None or options.run_labels is not None
        runs = _labels(trials, options.runs, options.run_labels, "run") if has_runs else None
        areas = find_areas(nwb, units) if options.by_area or options.unit_filter else np.full(len(units.kept), "")
        needed = options.unit_filter or nwb.invalid_times is not None
        probes = find_probes(nwb, units) if needed else np.full(len(units.kept), "")
        units.extra = {"area": areas} | ({} if "probe" in units.table.colnames else {"probe": probes})
        units.apply(options.unit_filter)
        if options.by_area:
            units.drop(areas == "", "with no brain area")
        options.limits.check_size(len(areas) * len(events), "Its table of units × trials")
        windows = np.stack([events + start + slack, events + stop - slack], axis=1)
        lost = invalid(nwb, units, *windows.T)
        trials.drop(np.asarray(lost[units.kept].all(axis=0)), "in invalid_times")
        seen = observed(units, *windows.T)
        trials.drop(np.logical_not(seen[units.kept].any(axis=0)), "outside every unit's obs_intervals")
        units.drop(
            np.logical_not(seen[:, trials.kept].all(axis=1)), "not observed in every trial, by their obs_intervals"
        )
        units.drop(np.asarray(lost[:, trials.kept].all(axis=1)), "on a probe that is in invalid_times throughout")
        index = units.table["spike_times"]
        ends, spikes = np.asarray(index.data[:], np.int64), index.target.data
        spans = np.stack([np.append(0, ends[:-1]), ends], axis=1)
        session = np.stack([trials.column("start_time"), trials.column("stop_time"), events], axis=1)
        with needing_filters(spikes):
            check_clocks(label, spikes, spans[units.kept], windows[trials.kept], session, options.limits)
        dataset, table = spikes.name, trials.table.name
    bins = 1 if options.bin_width is None else round((stop - start) / options.bin_width)
    options.limits.check_array((int(trials.kept.sum()) * bins, int(units.kept.sum())), "Its spike counts")
    if dropped := " and ".join(filter(None, (trials.summary(), units.summary()))):
        note(f"In {label!r}, dropped {dropped}.")
    edges, levels = np.linspace(start, stop, bins + 1), () if options.bin_width is None else BIN_LEVELS
    listed = []
    names = sorted(set(areas[units.kept].tolist()), key=natural_key)
    for area in names if options.by_area else [None]:
        name = label if area is None else f"{label}/{area}"
        mine = units.kept if area is None else units.kept & (areas == area)
        mine, used = _valid_part(name, lost, mine, trials.kept, probes)
        labels = tuple(conditions[k] for k in np.flatnonzero(used))
        labels = in_bins(labels, bins) if levels else labels
        of_rows = None if runs is None else _runs_of_rows(runs, used, bins)
        how = f"spike counts from {start:g} to {stop:g} s after {event!r} in {counted(bins, 'bin')}, "
        how += f"{counted(int(used.sum()), 'trial')} of {table!r}{count_runs(of_rows)}"
        size, times = path.stat().st_size, (events - slack)[used]
        loader = _SpikeCounter(path, size, dataset, spans[mine], times, edges, labels, levels, options.limits, of_rows)
        entry = Entry(loader, None, *trials_outline(labels, int(mine.sum()), levels))
        listed.append(LabelledEntry(name, entry, how))
    return listed


def _valid_part(label: str, lost: Array, units: Array, trials: Array, probes: Array) -> tuple[Array, Array]:
    """The masks of one representation's units and trials, less what the invalid times of single probes spoil.

    Units that are valid throughout keep every trial, so the others go. If there are none such, the trials go.
    """
    whole = units & ~lost[:, trials].any(axis=1)
    example = f"--unit-filter 'probe == {probes[np.argmax(units & ~whole)]}' (unit_filter=)"
    if whole.any():
        if (whole != units).any():
            note(
                f"In {label!r}, dropped {int((units & ~whole).sum()):,} of {counted(int(units.sum()), 'unit')}, whose "
                "probes have invalid_times during the trials. To keep those units and lose only their invalid trials, "
                f"read them apart from the other probes', as with {example} or --by-area (by_area=)."
            )
        return whole, trials
    valid = trials & ~lost[units].any(axis=0)
    if not valid.any():
        raise InputError(
            f"Every trial is in invalid_times for some probe of {label!r}. Choose the units of one probe, as with "
            f"{example}."
        )
    note(
        f"In {label!r}, dropped {int((trials & ~valid).sum()):,} of {counted(int(trials.sum()), 'trial')}, in the "
        "invalid_times of its probes."
    )
    return units, valid


def _check_structure(path: Path, limits: Limits) -> None:
    """pynwb builds every object in the file, so the file is held to the limits first."""
    import h5py

    count = 0

    def visit(name: bytes) -> None:
        nonlocal count
        count += 1
        limits.check_count(count)
        limits.check_depth(name.count(b"/"))

    with h5py.File(path, "r") as file:
        if "nwb_version" not in file.attrs:
            raise InputError("It is HDF5, but not NWB 2. Rename it to end in .h5, and name its array with --variable.")
        h5py.h5o.visit(file.id, visit)


def _tables(nwb: Any, options: Options) -> tuple[FilteredTable, FilteredTable]:
    """The trials and the units, or a message that says what the file holds and what is missing."""
    tables = {name: table for name, table in (nwb.intervals or {}).items() if name != "invalid_times"}
    sorted_units = nwb.units is not None and "spike_times" in nwb.units.colnames and len(nwb.units)
    listed = ", ".join(f"{name!r} ({counted(len(table), 'row')})" for name, table in tables.items())
    holds = f"It holds {counted(len(nwb.units), 'unit') if sorted_units else 'no units with spike times'} and "
    holds += f"the interval {'table' if len(tables) == 1 else 'tables'} {listed}" if tables else "no interval tables"
    if not sorted_units:
        others = listing([*nwb.acquisition, *nwb.processing]) or "nothing"
        raise InputError(
            f"{holds}; its other data are {others}. Only spike times are read: save other responses as arrays."
        )
    name = options.trials_table or "trials"
    if name not in tables or not len(tables[name]):
        remedy = "Name the table of stimuli with --trials-table (trials_table=)." if tables else "Add a trials table."
        raise InputError(f"{holds}, but no rows in a table {name!r}, so nothing says when a stimulus came. {remedy}")
    trials = FilteredTable(tables[name], "trial", options.limits)
    lacking = [
        *["--conditions COLUMN"] * (options.conditions is None and options.condition_labels is None),
        *["--window START STOP, in seconds from the column that --event names"] * (options.window is None),
    ]
    if lacking:
        raise InputError(f"{holds}. To count spikes, give {' and '.join(lacking)}. {name!r} has {trials.names()}.")
    return trials, FilteredTable(nwb.units, "unit", options.limits)


def _trials(trials: FilteredTable, event: str, options: Options) -> tuple[Array, Array, list[str]]:
    """Every trial's event time, its slack and the condition. Those that cannot be used are dropped from `trials`."""
    assert options.window is not None
    events = trials.column(event)
    if events.dtype.kind not in "iuf":
        raise InputError(f"The column {event!r} does not hold times. Give --event (event=) one of {trials.names()}.")
    events, slack = seconds(events)
    conditions = _labels(trials, options.conditions, options.condition_labels, "condition")
    trials.apply(options.trial_filter)
    trials.drop(~np.isfinite(events), f"with no {event!r}")
    trials.drop(np.array([not label for label in conditions]), "with no condition")
    # Some files give events as times within the trial, which would count spikes from the session's first seconds.
    kept, starts, stops = events[trials.kept], *(trials.column(n)[trials.kept] for n in ("start_time", "stop_time"))
    if np.mean((kept < starts - (stops - starts)) & (kept <= stops - starts)) > 0.5:
        note(f"Most times in {event!r} lie long before their trials, as if they were not on the session's clock.")
    gaps, length = np.diff(np.unique(kept)), options.window[1] - options.window[0]
    if gaps.size and length > 10 * np.median(gaps):
        note(f"The window of {length:g} s spans more than ten trials. Check that it is in seconds, not milliseconds.")
    return events, slack, conditions


def _labels(trials: FilteredTable, names: str | None, given: Labels | None, noun: str) -> list[str]:
    """Every trial's condition or run, from the columns with these names or as given. It is '' where there is none."""
    if given is None:
        factors = [map(text_or_none, trials.column(name.strip())) for name in str(names).split(",")]
        return ["" if None in row else "/".join(map(str, row)) for row in zip(*factors, strict=True)]
    if len(given) != len(trials.kept):
        raise InputError(
            f"It has {counted(len(trials.kept), 'trial')}, but there are {counted(len(given), noun)}. Give one label "
            f"for each row of {trials.table.name!r}, whether or not it passes the filters."
        )
    return list(given)


def _runs_of_rows(runs: list[str], used: Array, bins: int) -> Labels:
    """The run of each bin of each trial in use. To drop a trial that has none would change the plain distances."""
    if missing := [k for k in np.flatnonzero(used) if not runs[k]]:
        raise InputError(
            f"The run is missing for {counted(len(missing), 'trial')}, first for trial {missing[0]} (counting from "
            "0). Drop those trials with --trial-filter (trial_filter=), or give --runs (runs=) another column."
        )
    return tuple(runs[k] for k in np.flatnonzero(used) for _ in range(bins))


NWB = Format(
    "NWB",
    _list_spike_counts,
    (".nwb",),
    signature=Signature(HDF5_START, optional=True),
    # Spike counts hold no padding, so nan_padded is obeyed by doing nothing.
    options=(
        *("conditions", "runs", "nan_padded", "trials_table", "event", "window", "bin_width"),
        *("by_area", "unit_filter", "trial_filter"),
    ),
)
