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
from shapemetrics.sources.events.windows import Events, Windows
from shapemetrics.sources.files import cached, damaged, reading
from shapemetrics.sources.filters import FilteredTable, mentions, note_dropped, text_or_none
from shapemetrics.sources.format import Format, LabelledEntry
from shapemetrics.sources.options import Dialect, Limits, Options
from shapemetrics.sources.tables.records import read_records
from shapemetrics.support.errors import InputError, counted, lacking
from shapemetrics.support.types import Array

_RATE = re.compile(r"^sample_rate\s*=\s*([^#\r\n]*)", re.MULTILINE)
# A silence of all clusters that is this many times their mean interval means that nothing was being recorded.
_SILENCE = 50
_MOST_CLUSTERS = 10**7


class _Spikes(NamedTuple):
    """The sample and the cluster of every spike, in the order of time, and the clusters that have any."""

    ticks: Array
    owners: Array
    clusters: Array


@dataclass(frozen=True, eq=False)
class _SpikeCounter:
    folder: Path
    rate: float
    clusters: Array
    windows: Windows

    def __call__(self) -> Trials:
        spikes = _spikes(self.folder, self.windows.limits)
        if not np.isin(self.clusters, spikes.clusters).all():
            raise InputError("Its clusters have changed since it was listed. Read it again.")
        return self.windows.pooled_counts(spikes.ticks, self.rate, spikes.owners, self.clusters)


def _spikes(folder: Path, limits: Limits) -> _Spikes:
    # Phy rewrites spike_clusters.npy as clusters are merged and split. Before that, it may not exist.
    of_clusters = folder / "spike_clusters.npy"
    of_clusters = of_clusters if of_clusters.exists() else folder / "spike_templates.npy"
    ticks, owners = (mapped_npy(path).reshape(-1) for path in (folder / "spike_times.npy", of_clusters))
    if len(ticks) != len(owners) or not len(ticks):
        raise InputError(
            f"It has {counted(len(ticks), 'spike time')}, and {len(owners):,} entries in {of_clusters.name}. "
            "Copy both files from one sorting."
        )
    limits.admit(8 * len(ticks), "Its spikes")

    def survey() -> tuple[Array | None, Array]:
        """The order that sorts the spikes, if they need one, and the clusters."""
        if any(one.dtype.kind == "f" and (one % 1).any() for one in (ticks, owners)):
            raise InputError("Its spikes have fractions, but Kilosort's times are whole samples. Restore its files.")
        if owners.min() < 0 or owners.max() > _MOST_CLUSTERS:
            raise damaged(f"{of_clusters.name} has ids from {owners.min()} to {owners.max()}")
        order = np.argsort(ticks) if (ticks[1:] < ticks[:-1]).any() else None
        return order, np.flatnonzero(np.bincount(owners.astype(np.intp, copy=False)))

    state = (folder / "spike_times.npy").stat()
    order, clusters = cached(
        of_clusters, (state.st_size, state.st_mtime_ns), survey, lambda found: getattr(found[0], "nbytes", 0)
    )
    return _Spikes(ticks, owners, clusters) if order is None else _Spikes(ticks[order], owners[order], clusters)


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
    spikes = _spikes(path, options.limits)
    units, windows = _clusters(path, spikes.clusters, options.limits), events.spans
    if not mentions(options.unit_filter, "quality", "group"):
        units.drop(units.column("quality") == "noise", "marked as noise")
    units.apply(options.unit_filter)
    first, last = spikes.ticks[0] / rate, spikes.ticks[-1] / rate
    silence = _SILENCE * (last - first) / len(spikes.ticks)
    unrecorded = (windows[:, 1] > last + silence) | (windows[:, 1] < first - silence) | (windows[:, 0] < 0)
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
