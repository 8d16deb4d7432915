"""The folders that Kilosort writes and Phy curates. params.py is searched as text, and never run."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from shapemetrics.core.trials import Trials
from shapemetrics.sources.arrays.numpy_files import mapped_npy
from shapemetrics.sources.events.clock import check_clocks
from shapemetrics.sources.events.windows import Events, Windows
from shapemetrics.sources.files import cached, reading
from shapemetrics.sources.filters import FilteredTable, mentions, note_dropped, text_or_none
from shapemetrics.sources.format import Format, LabelledEntry
from shapemetrics.sources.options import Dialect, Limits, Options
from shapemetrics.sources.tables.records import read_records
from shapemetrics.support.errors import InputError, counted, lacking
from shapemetrics.support.types import Array

_RATE = re.compile(r"^sample_rate\s*=\s*([^#\r\n]*)", re.MULTILINE)
# A silence of all clusters that is this many times their mean interval means that nothing was being recorded.
_SILENCE = 50


class _Spikes(NamedTuple):
    """All spikes in seconds, cluster by cluster, with the id of each cluster and where its spikes start and stop."""

    times: Array
    clusters: Array
    spans: Array


@dataclass(frozen=True, eq=False)
class _SpikeCounter:
    folder: Path
    rate: float
    clusters: Array
    windows: Windows

    def __call__(self) -> Trials:
        spikes = _spikes(self.folder, self.rate, self.windows.limits)
        if not (mine := np.isin(spikes.clusters, self.clusters)).sum() == len(self.clusters):
            raise InputError("Its clusters have changed since it was listed. Read it again.")
        return self.windows.spike_counts((spikes.times[a:b] for a, b in spikes.spans[mine]), len(self.clusters))


def _spikes(folder: Path, rate: float, limits: Limits) -> _Spikes:
    # Phy rewrites spike_clusters.npy as clusters are merged and split. Before that, it may not exist.
    of_clusters = folder / "spike_clusters.npy"
    of_clusters = of_clusters if of_clusters.exists() else folder / "spike_templates.npy"

    def sort() -> _Spikes:
        ticks, owners = (mapped_npy(path).reshape(-1) for path in (folder / "spike_times.npy", of_clusters))
        if len(ticks) != len(owners) or not len(ticks):
            raise InputError(
                f"It has {counted(len(ticks), 'spike time')}, and {len(owners):,} entries in {of_clusters.name}. "
                "Copy both files from one sorting."
            )
        limits.admit(24 * len(ticks), "Its spikes")
        if ticks.dtype.kind == "f" and (ticks % 1).any():
            raise InputError("spike_times.npy holds fractions, but Kilosort's are whole samples. Restore that file.")
        # NumPy sorts 16-bit numbers by radix, several times as fast.
        order = np.argsort(
            owners.astype(np.uint16) if 0 <= owners.min() <= owners.max() < 2**16 else owners, kind="stable"
        )
        owners = owners[order]
        starts = np.append(0, np.flatnonzero(owners[1:] != owners[:-1]) + 1)
        return _Spikes(
            ticks[order] / rate, owners[starts].astype(np.int64), np.column_stack([starts, [*starts[1:], len(order)]])
        )

    state = (folder / "spike_times.npy").stat()
    return cached(of_clusters, (rate, state.st_size, state.st_mtime_ns), sort, lambda spikes: spikes.times.nbytes)


def _sample_rate(folder: Path) -> float:
    path = folder / "params.py"
    found = _RATE.findall(path.read_text("utf-8-sig", errors="replace")) if path.is_file() else []
    try:
        rate = float(found[-1])
    except (IndexError, ValueError):
        rate = math.nan
    if not 0 < rate < math.inf:
        stated = f"gives it as {found[-1].strip()[:40]!r}, which is no plain number" if found else "does not give it"
        raise lacking(f"Its spike times need the sample rate, and params.py {stated}. Give --rate (rate=).", rate="HZ")
    return rate


def _clusters(folder: Path, ids: Array, limits: Limits) -> FilteredTable:
    """The clusters that have spikes, with the columns of every cluster_*.tsv, and their `quality`."""
    columns: dict[str, Callable[[], Array]] = {}
    # cluster_info.tsv repeats the others as they stood when Phy last saved, so they take its place.
    files = sorted(folder.glob("cluster_*.[ct]sv"), key=lambda path: (path.stem != "cluster_info", path.name))
    for path in files:
        with reading(path):
            table = read_records(path, "tsv", Dialect(), limits, may_be_empty=True)
        if (key := next((name for name in ("cluster_id", "id") if name in table.columns), None)) and table.length:
            row_of = {cluster: row for row, cluster in enumerate(table.columns[key]().tolist())}
            rows = np.array([row_of.get(cluster, -1) for cluster in ids.tolist()])
            columns |= {name: partial(_at, column, rows) for name, column in table.columns.items() if name != key}
    verdicts = [columns[name]() for name in ("group", "KSLabel") if name in columns]
    found = (
        [text for one in verdicts if (text := text_or_none(one[k])) not in (None, "unsorted")] for k in range(len(ids))
    )
    quality = np.array([str(texts[0]).lower() if texts else "unsorted" for texts in found])
    return FilteredTable("cluster_*.tsv", "cluster", len(ids), {"cluster_id": ids, **columns, "quality": quality})


def _at(column: Callable[[], Array], rows: Array) -> Array:
    """A column's values at these rows. Row -1 stands for a cluster that the table lacks."""
    values = column()
    return np.append(values, np.nan if values.dtype.kind == "f" else np.array(None))[rows]


def _list_clusters(label: str, path: Path, options: Options) -> list[LabelledEntry]:
    if options.events is None:
        raise lacking(
            "It holds Kilosort's spikes, but nothing says when a stimulus came. Give a table of times and conditions "
            "with --events (events=), and --window START STOP in seconds from each.",
            events="FILE",
            **({} if options.window else {"window": "START STOP"}),
        )
    events, rate = Events.given(options), options.rate or _sample_rate(path)
    spikes = _spikes(path, rate, options.limits)
    units, windows = _clusters(path, spikes.clusters, options.limits), events.spans
    if not mentions(options.unit_filter, "quality", "group"):
        units.drop(units.column("quality") == "noise", "marked as noise")
    units.apply(options.unit_filter)
    session = np.column_stack([windows, events.times])
    check_clocks(label, spikes.times, spikes.spans[units.kept], windows[events.table.kept], session, options.limits)
    first, last = spikes.times.min(), spikes.times.max()
    silence = _SILENCE * (last - first) / len(spikes.times)
    unrecorded = (windows[:, 0] > last + silence) | (windows[:, 1] < first - silence) | (windows[:, 0] < 0)
    events.table.drop(unrecorded, f"outside the recording, whose spikes run from {first:g} to {last:g} s")
    note_dropped(label, events.table, units)
    loader = _SpikeCounter(path, rate, spikes.clusters[units.kept], events.windows())
    kinds = zip(*np.unique(units.column("quality")[units.kept], return_counts=True), strict=True)
    what = f"Kilosort at {rate:g} Hz, {' and '.join(f'{count:,} {kind}' for kind, count in kinds)}: spike counts"
    return [loader.windows.listed(label, loader, len(loader.clusters), what)]


KILOSORT = Format(
    "Kilosort",
    _list_clusters,
    markers=("spike_times.npy+spike_clusters.npy", "spike_times.npy+spike_templates.npy"),
    options=(
        "events",
        "rate",
        "event",
        "window",
        "bin_width",
        "conditions",
        "runs",
        "nan_padded",
        "unit_filter",
        "trial_filter",
    ),
    family="Kilosort folders",
    cuts=True,
)
