"""The formats that can be read, and which of them a path has."""

import os
from pathlib import Path

from shapemetrics.sources.arrays import hdf5, matlab, numpy_files, tensor_files
from shapemetrics.sources.format import NO_PICKLES, Format
from shapemetrics.sources.nwb import reader as nwb
from shapemetrics.sources.recordings import assemblies, epochs, images, kilosort, suite2p
from shapemetrics.sources.tables import reader as tables
from shapemetrics.support.errors import InputError

# In the order in which messages list them.
FORMATS: list[Format] = [
    numpy_files.NPY,
    numpy_files.NPZ,
    matlab.MATLAB,
    hdf5.HDF5,
    tensor_files.SAFETENSORS,
    tensor_files.TORCH,
    tables.CSV,
    tables.TSV,
    tables.XLSX,
    nwb.NWB,
    tables.CSV_GZ,
    tables.TSV_GZ,
    tables.DAT,
    tables.PARQUET,
    assemblies.NETCDF,
    assemblies.ZARR,
    images.NIFTI,
    images.GIFTI,
    images.CIFTI,
    epochs.EPOCHS,
    suite2p.SUITE2P,
    kilosort.KILOSORT,
]


def known_formats() -> str:
    """The formats for a message: '.npy, .npz, ... and .nwb'."""
    *others, last = (format.endings[0] if format.endings else f"{format.name} folders" for format in FORMATS)
    return f"{', '.join(others)} and {last}"


def without_ending(name: str) -> str:
    """A name less the ending of its format, if it has one: 'sub.01.nii.gz' gives 'sub.01'."""
    return name[: len(name) - len(_by_ending(name)[0])]


def folder_format(folder: Path) -> Format | None:
    """The format of a folder that is read whole. None for an ordinary folder, and for a file."""
    for format in FORMATS if os.path.isdir(folder) else ():  # noqa: PTH112
        # Path.exists would raise on a folder that may not be entered.
        if any(all(os.path.exists(folder / path) for path in one.split("+")) for one in format.markers):  # noqa: PTH110
            return format
    return None


def claimed_format(path: Path) -> Format | None:
    """The format by a folder's markers or a file's name. Nothing is opened."""
    return folder_format(path) or _by_ending(path.name)[1]


def format_of(path: Path) -> Format:
    """The format, confirmed by the first bytes. A file that is empty, or is not what its name says, is refused."""
    if format := folder_format(path):
        return format
    ending, format = _by_ending(path.name)
    if format is None:
        if path.suffix.lower() in (".pkl", ".pickle", ".joblib"):
            raise InputError(NO_PICKLES)
        raise InputError(f"Its extension is not that of a known format. The formats are {known_formats()}.")
    format.signature.check(path, ending)
    return format


def _by_ending(name: str) -> tuple[str, Format | None]:
    """The longest known ending of a name, and its format. So '.dtseries.nii' is not taken for '.nii'."""
    rest = name.lower()
    # From the second character on, since a file called just '.npy' is hidden and has no ending.
    while (dot := rest.find(".", 1)) > 0:
        rest = rest[dot:]
        for format in FORMATS:
            if rest in format.endings:
                return rest, format
    return "", None
