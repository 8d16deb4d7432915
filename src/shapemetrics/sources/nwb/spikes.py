"""Spike counts around events, by condition."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from shapemetrics.core.trials import Trials
from shapemetrics.sources.arrays.hdf5 import needing_filters
from shapemetrics.sources.events.clock import check_clocks
from shapemetrics.sources.events.windows import Windows
from shapemetrics.sources.filters import note_dropped
from shapemetrics.sources.format import LabelledEntry
from shapemetrics.sources.nwb.tables import (
    NwbTable,
    Stored,
    find_areas,
    find_probes,
    invalid,
    observed,
    trial_events,
    trial_spans,
)
from shapemetrics.sources.options import Options
from shapemetrics.support.errors import InputError, counted
from shapemetrics.support.notes import note
from shapemetrics.support.types import Array


@dataclass(frozen=True, eq=False)
class _SpikeCounter:
    spikes: Stored
    # Where each unit's spikes start and stop in that dataset.
    spans: Array
    windows: Windows

    def __call__(self) -> Trials:
        with self.spikes.opened() as dataset:
            return self.windows.spike_counts(self._trains(dataset), len(self.spans))

    def _trains(self, dataset: Any) -> Iterator[Array]:
        for start, stop in self.spans:
            self.windows.limits.admit(8 * int(stop - start), "One unit's spike times")
            yield dataset[start:stop]


def list_spike_counts(label: str, path: Path, nwb: Any, options: Options) -> list[LabelledEntry]:
    events = trial_events(nwb, options, f"It holds {counted(len(nwb.units), 'unit')}", "count spikes")
    trials, units, windows = events.table, NwbTable(nwb.units, "unit", options.limits), events.spans
    areas = find_areas(nwb, units) if options.by_area or options.unit_filter else np.full(len(units.kept), "")
    needed = options.unit_filter or nwb.invalid_times is not None
    probes = find_probes(nwb, units) if needed else np.full(len(units.kept), "")
    units.columns |= {"area": areas} | ({} if "probe" in units.columns else {"probe": probes})
    units.apply(options.unit_filter)
    if options.by_area:
        units.drop(areas == "", "with no brain area")
    options.limits.check_size(len(areas) * len(windows), "Its table of units × trials")
    lost = invalid(nwb, units, *windows.T)
    trials.drop(np.asarray(lost[units.kept].all(axis=0)), "in invalid_times")
    seen = observed(units, *windows.T)
    trials.drop(np.logical_not(seen[units.kept].any(axis=0)), "outside every unit's obs_intervals")
    units.drop(np.logical_not(seen[:, trials.kept].all(axis=1)), "not observed in every trial, by their obs_intervals")
    units.drop(np.asarray(lost[:, trials.kept].all(axis=1)), "on a probe that is in invalid_times throughout")
    index = units.table["spike_times"]
    ends, spikes = np.asarray(index.data[:], np.int64), index.target.data
    spans = np.stack([np.append(0, ends[:-1]), ends], axis=1)
    session = np.column_stack([trial_spans(events), events.times])
    with needing_filters(spikes):
        check_clocks(label, spikes, spans[units.kept], windows[trials.kept], session, options.limits)
    note_dropped(label, trials, units)
    listed = []
    for name, own in units.parts(label, areas if options.by_area else None):
        mine, used = _valid_part(name, lost, own, trials.kept, probes)
        loader = _SpikeCounter(Stored.of(path, spikes), spans[mine], events.windows(used))
        listed.append(loader.windows.listed(name, loader, int(mine.sum()), "spike counts"))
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
