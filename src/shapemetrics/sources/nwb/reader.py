"""The NWB format: whether a file's spikes or one of its imaging series is meant."""

from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from shapemetrics.sources.format import HDF5_START, Format, LabelledEntry, Signature
from shapemetrics.sources.nwb.imaging import find_series, list_traces
from shapemetrics.sources.nwb.spikes import list_spike_counts
from shapemetrics.sources.options import Limits, Options
from shapemetrics.support.errors import InputError, import_extra, lacking, listing
from shapemetrics.support.notes import ignoring_warnings

# As a variable, it names the spikes of a file that has imaging series too.
_UNITS = "units"


def _list_responses(label: str, path: Path, options: Options) -> list[LabelledEntry]:
    pynwb = import_extra("pynwb", "nwb", "Reading an NWB file")
    _check_structure(path, options.limits)
    # pynwb warns of every departure from the newest schema, which the user of a published file cannot mend.
    with ignoring_warnings(), pynwb.NWBHDF5IO(str(path), "r") as io:
        nwb, wanted = io.read(), options.variable
        series, has_units = (
            find_series(nwb),
            nwb.units is not None and "spike_times" in nwb.units.colnames and len(nwb.units),
        )
        # Where there is nothing to choose from, the variable is that of other files in the collection.
        if has_units and (wanted in (None, _UNITS) or not series):
            listed_already = not series and wanted != next(iter(options.variables), None)
            return [] if listed_already else list_spike_counts(label, path, nwb, options)
        chosen = _chosen(nwb, series, wanted)
        several = len(chosen) > 1 or len(options.variables) > 1
        return [
            one
            for name in chosen
            for one in list_traces(f"{label}/{name}" if several else label, path, nwb, name, series[name], options)
        ]


def _chosen(nwb: Any, series: dict[str, Any], wanted: str | None) -> list[str]:
    """The paths of the series that a name, a part of a path or a pattern stands for."""
    if not series:
        others = listing([*nwb.acquisition, *nwb.processing]) or "nothing"
        raise InputError(
            f"It holds no units with spike times and no imaging series of regions; its other data are {others}. "
            "Save other responses as arrays."
        )
    chosen = [path for path in series if wanted is None or fnmatchcase(f"/{path}/", f"*/{wanted.strip('/')}/*")]
    if len(chosen) == 1 or (chosen and "*" in (wanted or "")):
        return chosen
    problem = "Several of its series could be the responses" if chosen else f"It has no series {wanted!r}"
    raise lacking(
        f"{problem}. It holds {listing(chosen or series, 12)}. Name one with --variable (variable=).", variable="SERIES"
    )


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


NWB = Format(
    "NWB",
    _list_responses,
    (".nwb",),
    signature=Signature(HDF5_START, optional=True),
    options=(
        *(
            "variable",
            "conditions",
            "runs",
            "nan_padded",
            "trials_table",
            "events",
            "rate",
            "event",
            "window",
            "bin_width",
        ),
        *("by_area", "unit_filter", "trial_filter"),
    ),
    cuts=True,
)
