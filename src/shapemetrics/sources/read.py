"""`sm.read`: from paths to a collection."""

import os
import weakref
from collections.abc import Mapping, Sequence
from dataclasses import fields, replace
from functools import partial
from pathlib import Path
from typing import Any, Literal

from shapemetrics.core.collection import Collection, Entry
from shapemetrics.core.labels import unique_labels
from shapemetrics.core.representation import without_ids
from shapemetrics.core.rows import Labels
from shapemetrics.core.trials import in_order, note_lookalikes
from shapemetrics.sources.conditions import labels_from
from shapemetrics.sources.files import forget, reading
from shapemetrics.sources.format import LabelledEntry
from shapemetrics.sources.options import MAX_ARRAYS, MAX_DEPTH, MAX_SIZE, Options, check_options
from shapemetrics.sources.paths import find_files
from shapemetrics.sources.registry import FORMATS, claimed_format, format_of
from shapemetrics.support.errors import InputError, listing
from shapemetrics.support.files import PathLike
from shapemetrics.support.notes import note, warns_once


@warns_once
def read(
    paths: PathLike | Sequence[PathLike],
    *,
    variable: str | None = None,
    axes: str | Sequence[str] | None = None,
    transpose: bool = False,
    conditions: Any = None,
    runs: Any = None,
    nan_padded: bool = False,
    match_rows: Literal["label", "position"] = "label",
    exclude: str | Sequence[str] = (),
    header: bool | None = None,
    index: bool | str | None = None,
    columns: str | Mapping[str, str | Sequence[str]] | None = None,
    neurons: str | Sequence[str] = (),
    separator: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    skip_rows: int = 0,
    trials_table: str | None = None,
    event: str | None = None,
    window: tuple[float, float] | None = None,
    bin_width: float | None = None,
    by_area: bool = False,
    unit_filter: str | Sequence[str] = (),
    trial_filter: str | Sequence[str] = (),
    max_size: int | str = MAX_SIZE,
    max_depth: int = MAX_DEPTH,
    max_arrays: int = MAX_ARRAYS,
) -> Collection:
    """List the representations in files, folders and globs. Arrays are loaded when they are used.

    The formats are .npy, .npz, .mat (v5 and v7.3), .h5, .safetensors, .pt, .csv, .tsv, .xlsx and .nwb. None can
    run code. A label is the path below the folder or the glob's fixed prefix (for a named file, the path as
    given), without its extension. Labels come in natural order.

    Parameters
    ----------
    paths : path or sequence of paths
        Files, folders (searched to any depth) and globs.
    variable : str, optional
        The array to read, by name or path, or a workbook's sheet. A cell array, or a pattern such as
        'areas/*', gives one representation for each array. With '/', the error lists every array.
    axes : str or sequence of str, optional
        A name for each axis, from network, stimulus, trial, repeat, time, neuron, height, width and channel.
        Required above two axes. Time is folded into the rows.
    transpose : bool
        The neurons are in rows.
    conditions : str, path or sequence, optional
        The rows are trials, and this gives the condition of each: a variable or column (several are joined by
        commas), a file with one label per trial, or the labels themselves.
    runs : str, path or sequence, optional
        The run (scanner run, block or session) of each trial, given as `conditions` are. With a repeat axis, one
        label per repeat. 'repeat' makes each repeat a run, unless a variable or column has that name.
    nan_padded : bool
        Repeats that are NaN for every neuron are padding.
    match_rows : {'label', 'position'}
        Match rows by the labels or ids that the files hold, or drop those and match by position.
    exclude : str or sequence of str
        Patterns of files and folders to leave out.
    header : bool, optional
        Whether a table's first row names its columns. Needed only where the table leaves that open.
    index : bool or str, optional
        Whether a table's first column labels its rows, or the name of the column that does.
    columns : mapping or str, optional
        For a long table, the columns that hold the stimulus, neuron and value, and any that hold the recording,
        repeat and time: ``{"stimulus": "odour", "recording": ["mouse", "area"]}``.
    neurons : str or sequence of str
        Names or patterns of a table's response columns, such as 'Mean*'. Other columns of numbers are ignored,
        unless they label the rows. In a long or transposed table, they pick among the neurons' labels.
    separator, decimal, encoding : str, optional
        Of a text table. By default they are found from the file.
    skip_rows : int
        Lines to pass over at the top of a table, where its titles are not recognised.
    trials_table, event : str, optional
        For NWB: the interval table (default 'trials') and its column of event times (default 'start_time').
    window : (float, float), optional
        For NWB: spikes are counted from the first time up to the second, in seconds from the event.
    bin_width : float, optional
        For NWB: cut the window into bins of this many seconds, which are folded into the rows.
    by_area : bool
        For NWB: one representation for each brain area.
    unit_filter, trial_filter : str or sequence of str
        For NWB: comparisons that a unit or trial must all pass, such as 'quality == good' and 'snr > 2'.
    max_size : int or str
        The largest array that a file may declare, measured in float64.
    max_depth, max_arrays : int
        The deepest nesting and the most arrays that a file may declare.

    Returns
    -------
    Collection
        Its values are arrays in their stored type, data frames where rows have labels, or `Trials`.

    Examples
    --------
    >>> for layer in (1, 2, 10):
    ...     np.save(f"layer{layer}.npy", np.ones((20, layer)))
    >>> networks = sm.read("layer*.npy")
    >>> networks.labels
    ('layer1', 'layer2', 'layer10')
    >>> networks["layer10"].shape
    (20, 10)
    """
    given = dict(locals())
    files, options, _ = files_and_options(**given)
    return read_files(files, options)[0]


def files_and_options(
    paths: Any, companions: Sequence[Path] = (), **given: Any
) -> tuple[list[tuple[str, Path]], Options, list[Path]]:
    """The labelled files, the checked options and the files passed over, from every argument of `read`.

    `companions` are left out, and do not count as passed over.
    """
    names = [paths] if isinstance(paths, str | os.PathLike) or not hasattr(paths, "__iter__") else list(paths)
    if not names or not all(isinstance(name, str | os.PathLike) for name in names):
        raise InputError("read takes a file, a folder or a glob, or a list of them. Arrays in memory need no reading.")
    options = check_options(given)
    labelling = {noun: _as_path(given[f"{noun}s"]) for noun in ("condition", "run") if given[f"{noun}s"] is not None}
    companions = [*companions, *(value for value in labelling.values() if isinstance(value, Path))]
    files, passed = find_files([os.fspath(name) for name in names], options.exclude, companions)
    changed = [field.name for field in fields(Options) if getattr(options, field.name) != field.default]
    _check_options_apply(changed + [f"{noun}s" for noun in labelling], [path for _, path in files])
    found: dict[str, Any] = {}
    for noun, value in labelling.items():
        if isinstance(value, str):
            found[f"{noun}s"] = value
        elif isinstance(value, Path):
            found[f"{noun}_labels"] = labels = labels_in_file(value, options, noun)
            note_lookalikes(in_order(set(labels)), value.name, f"{noun}s")
        else:
            found[f"{noun}_labels"] = labels_from(value, f"{noun}s", noun)
    return files, replace(options, **found), passed


def _as_path(labels: Any) -> Any:
    """A text names a file of labels if there is one, and otherwise a variable or column."""
    names_file = isinstance(labels, str) and claimed_format(Path(labels)) and Path(labels).is_file()
    return Path(labels) if names_file or isinstance(labels, os.PathLike) else labels


def _check_options_apply(names: Sequence[str], paths: Sequence[Path]) -> None:
    """Refuse an option that some formats take, if none of the files has such a format."""
    for name in names:
        takers = [format for format in FORMATS if name in format.options]
        # A file of no known format has a more helpful error coming.
        if takers and not any(format is None or name in format.options for format in map(claimed_format, paths)):
            families = " and ".join(dict.fromkeys(format.family or f"{format.name} files" for format in takers))
            scope = "files of several arrays or sheets" if name == "variable" else families
            raise InputError(
                f"--{name.replace('_', '-')} ({name}=) is for {scope}, and there are none among these files, such "
                f"as {str(paths[0])!r}. Leave it out."
            )


def labels_in_file(path: Path, options: Options, noun: str = "condition") -> Labels:
    """The one column, or vector, of labels that a file holds."""
    with reading(path):
        format = format_of(path)
        if format.label_reader is None:
            raise InputError(f"Labels are not read from {format.name} files. Save them as one column of a CSV file.")
        return format.label_reader(path, options, noun)


def read_files(files: Sequence[tuple[str, Path]], options: Options) -> tuple[Collection, list[LabelledEntry]]:
    """The collection, and what the readers said of each of its entries."""
    listed = [one for label, path in files for one in entries_in(label, path, options)]
    networks = collect(listed, options)
    weakref.finalize(networks, forget, {path.absolute() for _, path in files})
    return networks, listed


def entries_in(label: str, path: Path, options: Options) -> list[LabelledEntry]:
    """The representations in one file."""
    with reading(path):
        return format_of(path).entries(label, path, options)


def collect(listed: Sequence[LabelledEntry], options: Options) -> Collection:
    """The entries as a collection.

    Row numbers that were saved with a table serve as its stimulus labels only if every file agrees on them, or if
    another file has the same as real labels. Otherwise they are dropped, and those rows are matched by position.
    """
    entries = dict(zip(unique_labels(one.label for one in listed), (one.entry for one in listed), strict=True))
    if options.match_rows == "position":
        for label, entry in entries.items():
            if entry.rows.sorted_by_us:
                note(f"Rows are matched by position, with stimuli sorted as {listing(entry.rows.labels or ())}.", label)
        return Collection({label: _by_position(entry) for label, entry in entries.items()})
    numbered = {one.label: frozenset(one.entry.rows.labels or ()) for one in listed if one.numbered}
    if numbered:
        named = {frozenset(one.entry.rows.labels or ()) for one in listed if not one.numbered} - {frozenset()}
        disagree = len(named | set(numbered.values())) > 1
        for label, numbers in numbered.items():
            if disagree and numbers not in named:
                entries[label] = _by_position(entries[label])
                if named:
                    note("Rows that are only numbered were matched to the labelled ones by position.", label)
    return Collection(entries)


def _by_position(entry: Entry) -> Entry:
    return replace(entry, load=partial(_load_without_ids, entry), rows=entry.rows.by_position())


def _load_without_ids(entry: Entry) -> Any:
    return without_ids(entry.load())
