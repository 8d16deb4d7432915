"""NumPy's .npy and .npz, and SciPy's sparse .npz. Headers are read first, and pickles never."""

import math
import struct
import tokenize
import zipfile
from functools import partial
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np
from numpy.lib import format as npy

from shapemetrics.sources.arrays.reader import array_format
from shapemetrics.sources.arrays.sparse import from_entries
from shapemetrics.sources.arrays.tree import Node, Part, copy_part, kind_of
from shapemetrics.sources.files import cached, damaged, reading
from shapemetrics.sources.format import NO_PICKLES, ZIP_START, Signature
from shapemetrics.sources.options import Limits
from shapemetrics.support.errors import InputError
from shapemetrics.support.types import Array, Shape

_OBJECTS = "Python objects, which only a pickle could load; save plain arrays with np.savez"


class _Header(NamedTuple):
    shape: Shape
    fortran: bool
    dtype: np.dtype[Any]
    offset: int

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize


def _open_npy(path: Path, limits: Limits) -> Node:
    with path.open("rb") as file:
        header = _header(file, path.stat().st_size)

    def get(part: Part) -> Array:
        if part is not None:
            return copy_part(_mapped(path, header, 0), part)
        values = np.fromfile(path, header.dtype, math.prod(header.shape), offset=header.offset)
        return values.reshape(header.shape, order="F" if header.fortran else "C")

    return _node(header, get, partial(_mapped, path, header, 0))


def mapped_npy(path: Path) -> Array:
    """An .npy file of real numbers, of which only what is used is read."""
    with reading(path), path.open("rb") as file:
        header = _header(file, path.stat().st_size)
        if header.dtype.kind not in "biuf":
            raise InputError(NO_PICKLES if header.dtype.hasobject else f"It holds {header.dtype}, not real numbers.")
        return np.asarray(_mapped(path, header, 0)) if header.nbytes else np.empty(header.shape, header.dtype)


def _open_npz(path: Path, limits: Limits) -> Node:
    with zipfile.ZipFile(path) as archive:
        members = [member for member in archive.infolist() if member.filename.endswith(".npy")]
        limits.check_count(len(members))
        nodes = {}
        for member in members:
            with archive.open(member) as file:
                header = _header(file, member.file_size)
            get, stored = partial(_member, path, member, header, limits), member.compress_type == zipfile.ZIP_STORED
            mapped = partial(_mapped_member, path, member, header) if stored else None
            nodes[member.filename.removesuffix(".npy")] = _node(header, get, mapped)
    if {"format", "shape", "data"} <= nodes.keys() and nodes["format"].kind == "text" and nodes["shape"].shape == (2,):
        limits.check_size(sum(member.file_size for member in members), "Its sparse matrix")
        shape = tuple(map(int, nodes["shape"].get(None)))
        data = nodes["data"]
        return Node("numbers", f"sparse {data.type_name}", shape, partial(_dense, path), is_complex=data.is_complex)
    return Node("group", "archive", list_children=lambda: nodes)


def _header(file: IO[bytes], size: int) -> _Header:
    reader = npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
    try:
        header = _Header(*reader(file), file.tell())
    except (ValueError, SyntaxError, tokenize.TokenError) as error:
        raise damaged("the header of an array cannot be parsed") from error
    if not header.dtype.hasobject and (min(header.shape, default=0) < 0 or header.offset + header.nbytes > size):
        raise InputError(
            f"It is truncated: an array of shape {header.shape} needs {header.nbytes:,} bytes, but "
            f"{size - header.offset:,} are there. Copy or save it again."
        )
    return header


def _node(header: _Header, get: Any, mapped: Any) -> Node:
    if header.dtype.hasobject:
        return Node("other", _OBJECTS, header.shape)
    dtype = header.dtype
    return Node(kind_of(dtype), dtype.name, header.shape, get, is_complex=dtype.kind == "c", mapped=mapped)


def _mapped(path: Path, header: _Header, start: int) -> Array:
    return np.memmap(path, header.dtype, "r", start + header.offset, header.shape, "F" if header.fortran else "C")


def _member(path: Path, member: zipfile.ZipInfo, header: _Header, limits: Limits, part: Part) -> Array:
    """One array of an .npz file, read from its offset. `ZipFile` would parse the whole directory for each array."""

    def whole() -> Array:
        limits.admit(header.nbytes, f"Its array {member.filename!r}")
        with path.open("rb") as file:
            file.seek(_data_start(file, member))
            return npy.read_array(zipfile.ZipExtFile(file, "r", member), allow_pickle=False)

    if part is None:
        return whole()
    if member.compress_type != zipfile.ZIP_STORED:
        return copy_part(cached(path, member.filename, whole, lambda array: array.nbytes), part)
    return copy_part(_mapped_member(path, member, header), part)


def _mapped_member(path: Path, member: zipfile.ZipInfo, header: _Header) -> Array:
    with path.open("rb") as file:
        return _mapped(path, header, _data_start(file, member))


def _data_start(file: IO[bytes], member: zipfile.ZipInfo) -> int:
    # A zip entry's header has 30 bytes, the last four being the lengths of the two fields that follow it.
    file.seek(member.header_offset + 26)
    return member.header_offset + 30 + sum(struct.unpack("<HH", file.read(4)))


def _dense(path: Path, part: Part) -> Array:
    import scipy.sparse

    matrix = scipy.sparse.load_npz(path)
    if hasattr(matrix, "check_format"):
        try:
            matrix.check_format(full_check=True)
        except ValueError as error:
            raise damaged(f"in its sparse matrix, {error}") from error
    entries = matrix.tocoo()
    return copy_part(from_entries(entries.data, (entries.row, entries.col), entries.shape), part)


# The header of an .npy file is read in less time than caching it would take.
NPY = array_format("npy", _open_npy, (".npy",), signature=Signature(b"\x93NUMPY"), variables=False, cache=False)
NPZ = array_format("npz", _open_npz, (".npz",), signature=Signature(ZIP_START))
