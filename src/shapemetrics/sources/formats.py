"""The format of a file: named by its extension, and confirmed by its first bytes."""

from pathlib import Path

from shapemetrics.support.errors import InputError

_EXTENSIONS = {
    "npy": (".npy",),
    "npz": (".npz",),
    "matlab": (".mat",),
    "hdf5": (".h5", ".hdf5", ".hdf", ".h5ad"),
    "safetensors": (".safetensors",),
    "torch": (".pt", ".pth"),
    "text": (".csv", ".tsv", ".tab", ".txt"),
    "xlsx": (".xlsx", ".xlsm"),
    "nwb": (".nwb",),
}
FORMATS = {extension: name for name, extensions in _EXTENSIONS.items() for extension in extensions}
TABLES = ("text", "xlsx")
KNOWN = ".npy, .npz, .mat, .h5, .safetensors, .pt, .csv, .tsv, .xlsx and .nwb"

_HDF5 = b"\x89HDF\r\n\x1a\n"
# What first bytes show a file to be, the formats that may start so, and the remedy where another was claimed.
_SIGNATURES = (
    (b"\x93NUMPY", "a NumPy array", ("npy",), "Rename it to end in .npy."),
    (b"PK\x03\x04", "a zip archive", ("npz", "torch", "xlsx"), "Unpack it, or name it .npz, .pt or .xlsx."),
    (b"PK\x05\x06", "an empty zip archive", (), "Save it again, with its arrays."),
    (b"MATLAB 5", "a MATLAB file", ("matlab",), "Rename it to end in .mat."),
    (b"MATLAB 7.3", "a MATLAB v7.3 file", ("matlab", "hdf5"), "Rename it to end in .mat."),
    (_HDF5, "an HDF5 file", ("hdf5", "nwb"), "Rename it to end in .h5 or .nwb."),
    (b"\x80\x02\x8a\x0a", "a torch file", ("torch",), "Rename it to end in .pt."),
    (b"\x1f\x8b\x08", "a gzip archive", (), "Unpack it first."),
    (b"\xd0\xcf\x11\xe0", "an old (.xls) or password-protected workbook", (), "Save it as plain .xlsx or CSV."),
    (b"version https://git-lfs", "a Git LFS pointer, not the data", (), "Run: git lfs pull"),
    (b"/annex/objects/", "a git-annex pointer, not the data", (), "Run: git annex get"),
    (b"# Created by Octave", "in Octave's text format", (), "Save it with: save -v7"),
    (b"<!DOCTYPE", "a web page", (), "Download the file itself."),
    (b"<!doctype", "a web page", (), "Download the file itself."),
    (b"<html", "a web page", (), "Download the file itself."),
    (b"%PDF", "a PDF document", (), "Save the numbers as CSV."),
)
_PICKLE = "Pickles can run code, so they are never loaded. Save the arrays with np.save or np.savez."


def format_of(path: Path) -> str:
    """The format that the file has. A file that is empty, or is not what its name says, is refused."""
    extension = path.suffix.lower()
    if extension in (".pkl", ".pickle", ".joblib"):
        raise InputError(_PICKLE)
    if extension not in FORMATS:
        raise InputError(f"Its extension is not that of a known format. The formats are {KNOWN}.")
    name = FORMATS[extension]
    with path.open("rb") as file:
        head = file.read(520)
    if not head:
        raise InputError("It is empty (0 bytes). Copy or save it again.")
    if name == "safetensors" and head[8:9] == b"{":
        return name
    for signature, what, formats, remedy in _SIGNATURES:
        if head.startswith(signature):
            if name not in formats:
                raise InputError(f"Its name ends in {extension}, but it is {what}. {remedy}")
            return "hdf5" if signature == b"MATLAB 7.3" else name
    if head[:2] in (b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05"):
        raise InputError(f"Its name ends in {extension}, but it is a pickle. {_PICKLE}")
    if name == "matlab" and head[126:128] in (b"IM", b"MI"):
        return "hdf5" if head[512:] == _HDF5 else name
    # HDF5 may start after a block of the user's own bytes, and text has no signature.
    if name in ("text", "hdf5", "nwb"):
        return name
    old = " If it is a MATLAB v4 or -ascii file, save it with -v7." if name == "matlab" else ""
    raise InputError(
        f"Its name ends in {extension}, but it does not start like such a file: it is damaged, or in another "
        f"format. Save it again, or give it the right extension.{old}"
    )
