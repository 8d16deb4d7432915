"""`sm.read`: from paths to a collection."""

import os
import weakref
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from shapemetrics.core.collection import Collection
from shapemetrics.sources import arguments
from shapemetrics.sources.arrays.axes import parse_axes
from shapemetrics.sources.cache import forget
from shapemetrics.sources.listing import collect, files_to_read, find_in
from shapemetrics.sources.options import MAX_ARRAYS, MAX_DEPTH, MAX_SIZE, Dialect, Limits, Options
from shapemetrics.support.checks import check_choice, check_flag, check_integer
from shapemetrics.support.errors import InputError
from shapemetrics.support.files import PathLike
from shapemetrics.support.memory import parse_size
from shapemetrics.support.notes import warns_once


@warns_once
def read(
    paths: PathLike | Sequence[PathLike],
    *,
    variable: str | None = None,
    axes: str | Sequence[str] | None = None,
    transpose: bool = False,
    conditions: Any = None,
    nan_padded: bool = False,
    exclude: str | Sequence[str] = (),
    header: bool | None = None,
    index: bool | str | None = None,
    columns: str | Mapping[str, str | Sequence[str]] | None = None,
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
        'areas/*', gives one representation for each array.
    axes : str or sequence of str, optional
        A name for each axis, from network, stimulus, trial, repeat, time, neuron, height, width and channel.
        Required above two axes. Time is folded into the rows.
    transpose : bool
        The neurons are in rows.
    conditions : str, path or sequence, optional
        The rows are trials, and this gives the condition of each: a variable or column (several are joined by
        commas), a file with one label per trial, or the labels themselves.
    nan_padded : bool
        Repeats that are NaN for every neuron are padding.
    exclude : str or sequence of str
        Patterns of files and folders to leave out.
    header : bool, optional
        Whether a table's first row names its columns. Needed only where the table leaves that open.
    index : bool or str, optional
        Whether a table's first column labels its rows, or the name of the column that does.
    columns : mapping or str, optional
        For a long table, the columns that hold the stimulus, neuron and value, and any that hold the recording,
        repeat and time: ``{"stimulus": "odour", "recording": ["mouse", "area"]}``.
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
    return read_planned(*plan(**given))


def read_planned(files: list[tuple[str, Path]], options: Options) -> Collection:
    networks = collect([found for label, path in files for found in find_in(label, path, options)])
    weakref.finalize(networks, forget, {path.absolute() for _, path in files})
    return networks


def plan(paths: Any, companions: Sequence[Path] = (), **given: Any) -> tuple[list[tuple[str, Path]], Options]:
    """The labelled files and the checked options, from every argument of `read`."""
    names = [paths] if isinstance(paths, str | os.PathLike) or not hasattr(paths, "__iter__") else list(paths)
    if not names or not all(isinstance(name, str | os.PathLike) for name in names):
        raise InputError("read takes a file, a folder or a glob, or a list of them. Arrays in memory need no reading.")
    if given["transpose"] and given["axes"] is not None:
        raise InputError("--axes (axes=) already says where the neurons are. Leave out --transpose (transpose=).")

    def text(name: str) -> str | None:
        return arguments.optional_text(name, given[name])

    limits = Limits(
        parse_size("max_size", given["max_size"]),
        check_integer("max_depth", given["max_depth"]),
        check_integer("max_arrays", given["max_arrays"]),
    )
    dialect = Dialect(
        arguments.separator(text("separator")),
        None if given["decimal"] is None else check_choice("decimal", given["decimal"], (".", ",")),
        arguments.encoding(text("encoding")),
        check_integer("skip_rows", given["skip_rows"], 0),
    )
    window, bin_width = arguments.window(given["window"], given["bin_width"])
    options = Options(
        variable=text("variable"),
        axes=None if given["axes"] is None else parse_axes(given["axes"]),
        transpose=check_flag("transpose", given["transpose"]),
        nan_padded=check_flag("nan_padded", given["nan_padded"]),
        header=None if given["header"] is None else check_flag("header", given["header"]),
        index=given["index"] if isinstance(given["index"], bool) else text("index"),
        columns=arguments.columns(given["columns"]),
        dialect=dialect,
        trials_table=text("trials_table"),
        event=text("event"),
        window=window,
        bin_width=bin_width,
        by_area=check_flag("by_area", given["by_area"]),
        unit_filter=arguments.texts("unit_filter", given["unit_filter"]),
        trial_filter=arguments.texts("trial_filter", given["trial_filter"]),
        exclude=arguments.texts("exclude", given["exclude"]),
        limits=limits,
    )
    return files_to_read([os.fspath(name) for name in names], given["conditions"], options, companions)
