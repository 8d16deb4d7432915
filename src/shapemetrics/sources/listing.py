"""From files to entries: each file goes to the reader of its format."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from shapemetrics.core.collection import Collection, Entry
from shapemetrics.core.labels import unique_labels
from shapemetrics.sources.arrays.reader import find_arrays, read_labels
from shapemetrics.sources.conditions import Labels, labels_from
from shapemetrics.sources.formats import FORMATS, TABLES, format_of
from shapemetrics.sources.found import Found, reading
from shapemetrics.sources.nwb.reader import find_spike_counts
from shapemetrics.sources.options import Limits, Options
from shapemetrics.sources.paths import find_files
from shapemetrics.sources.tables.labels import read_label_column
from shapemetrics.sources.tables.reader import find_tables
from shapemetrics.support.errors import InputError
from shapemetrics.support.notes import note

_ARRAYS = ("npy", "npz", "matlab", "hdf5", "safetensors", "torch")
_NWB_OPTIONS = ("trials_table", "event", "window", "bin_width", "by_area", "unit_filter", "trial_filter")
# The formats that each option speaks of.
_SCOPES = {
    "variable": ("files of several arrays or sheets", {*_ARRAYS, "xlsx"} - {"npy"}),
    "axes": ("arrays", set(_ARRAYS)),
    "transpose": ("arrays and tables", {*_ARRAYS, *TABLES}),
    **dict.fromkeys(("header", "index", "columns"), ("tables", set(TABLES))),
    **dict.fromkeys(_NWB_OPTIONS, ("NWB files", {"nwb"})),
}


def files_to_read(
    paths: Sequence[str], conditions: Any, options: Options, companions: Sequence[Path]
) -> tuple[list[tuple[str, Path]], Options]:
    """The labelled files other than the `companions`, and the options with their conditions filled in."""
    source = Path(conditions) if isinstance(conditions, str | os.PathLike) else None
    if source and isinstance(conditions, str) and not (source.suffix.lower() in FORMATS and source.is_file()):
        source = None
    files = find_files(paths, options.exclude, [*companions, *filter(None, [source])])
    formats = {FORMATS.get(path.suffix.lower()) for _, path in files}
    for name, (scope, served) in _SCOPES.items():
        if getattr(options, name) != getattr(Options(), name) and not formats & {*served, None}:
            raise InputError(
                f"--{name.replace('_', '-')} ({name}=) is for {scope}, and there are none among these files, such "
                f"as {str(files[0][1])!r}. Leave it out."
            )
    if conditions is None:
        return files, options
    if source is not None:
        return files, replace(options, condition_labels=labels_in_file(source, options.limits, options.dialect.decimal))
    if isinstance(conditions, str):
        return files, replace(options, conditions=conditions)
    return files, replace(options, condition_labels=labels_from(conditions, "conditions"))


def labels_in_file(path: Path, limits: Limits, decimal: str | None = None) -> Labels:
    """The one column, or vector, of labels that a file holds."""
    with reading(path):
        format = format_of(path)
        if format in _ARRAYS:
            return read_labels(path, format, limits)
        return read_label_column(path, format, limits, decimal)


def find_in(label: str, path: Path, options: Options) -> list[Found]:
    """The representations in one file."""
    with reading(path):
        format = format_of(path)
        if format == "nwb":
            return find_spike_counts(label, path, options)
        return (find_tables if format in TABLES else find_arrays)(label, path, format, options)


def collect(found: Sequence[Found]) -> Collection:
    """The collection, in which rows that are merely numbered do not clash with other files' labels."""
    entries = dict(zip(unique_labels(item.label for item in found), (item.entry for item in found), strict=True))
    if any(item.numbered for item in found):
        named = {frozenset(item.entry.stimuli) for item in found if item.entry.stimuli and not item.numbered}
        counts = {frozenset(item.entry.stimuli or ()) for item in found if item.numbered}
        for item in found:
            if item.numbered and len(named | counts) > 1 and frozenset(item.entry.stimuli or ()) not in named:
                entries[item.label] = Entry(_Unlabelled(item.entry), item.entry.source, item.entry.shape)
                if named:
                    note("Rows that are only numbered were matched to the labelled ones by position.", item.label)
    return Collection(entries)


@dataclass(frozen=True)
class _Unlabelled:
    entry: Entry

    def __call__(self) -> Any:
        return self.entry.load().to_numpy()
