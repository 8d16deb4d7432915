"""MATLAB files. This module parses v5, which `save -v6` and `save -v7` write, and hands v7.3 to the HDF5 reader.

SciPy's `loadmat` reads a variable whole, and allocates whatever its header declares. Walking the tags here
instead lets sizes be checked first, and one cell be read without its neighbours.
"""

import math
import struct
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from shapemetrics.sources.arrays.hdf5 import open_hdf5
from shapemetrics.sources.arrays.reader import array_format
from shapemetrics.sources.arrays.sparse import from_columns
from shapemetrics.sources.arrays.tree import MATLAB_OBJECT, Node, Part, selector
from shapemetrics.sources.files import cached, damaged
from shapemetrics.sources.format import HDF5_START, Signature
from shapemetrics.sources.options import Limits
from shapemetrics.support.types import Array, Shape

# The type codes in the tags of data elements, and the NumPy types of those that hold numbers.
_MATRIX, _COMPRESSED, _UTF8 = 14, 15, 16
_STORED = {1: "i1", 2: "u1", 3: "i2", 4: "u2", 5: "i4", 6: "u4", 7: "f4", 9: "f8", 12: "i8", 13: "u8"}
_STORED |= {_UTF8: "u1", 17: "u2", 18: "u4"}
# The classes of arrays, in the low byte of their flags, and two more bits of the flags.
_CELL, _STRUCT, _CHAR, _SPARSE, _OPAQUE = 1, 2, 4, 5, 17
_CLASSES = dict(enumerate(("f8", "f4", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8"), start=6))
_LOGICAL, _COMPLEX = 0x200, 0x800
# Bytes enough for any variable's flags, shape and name.
_HEAD = 1024


class _Element(NamedTuple):
    """A data element: its type code, and the span of its bytes after the tag."""

    code: int
    start: int
    stop: int


@dataclass(frozen=True)
class _Variable:
    """One top-level variable. Positions count from the start of its uncompressed tag."""

    path: Path
    # The byte order, '<' or '>'.
    order: str
    # Where its bytes start in the file, and how many they are.
    offset: int
    stored: int
    compressed: bool
    limits: Limits

    def head(self) -> memoryview:
        """Its first bytes, uncompressed."""
        with self.path.open("rb") as file:
            file.seek(self.offset)
            start = file.read(min(self.stored, 4 * _HEAD))
        return memoryview(zlib.decompressobj().decompress(start, _HEAD) if self.compressed else start)

    def content(self, *, keep: bool = True) -> memoryview:
        """All its bytes: mapped from the file or else inflated, and then cached if `keep`."""
        if not self.compressed:
            return np.memmap(self.path, np.uint8, "r", self.offset, self.stored).data
        return cached(self.path, self.offset, self._inflate, len) if keep else self._inflate()

    def _inflate(self) -> memoryview:
        size = 8 + struct.unpack_from(f"{self.order}I", self.head(), 4)[0]
        self.limits.admit(size, "One of its compressed variables")
        inflater, content = zlib.decompressobj(), bytearray()
        with self.path.open("rb") as file:
            file.seek(self.offset)
            while not inflater.eof and len(content) <= size and (chunk := file.read(1 << 18)):
                content += inflater.decompress(chunk, size + 1 - len(content))
        if not inflater.eof:
            raise damaged("a compressed variable does not have the size that it declares")
        return memoryview(content)

    def elements(self, content: memoryview, start: int, stop: int) -> Iterator[_Element]:
        while start < stop:
            code, size = struct.unpack_from(f"{self.order}II", content, start)
            if code >> 16:  # Up to four bytes are packed into the tag itself.
                yield _Element(code & 0xFFFF, start + 4, start + 4 + min(code >> 16, 4))
                start += 8
            elif start + 8 + size > stop:
                raise damaged("an array reaches past the end of its variable")
            else:
                yield _Element(code, start + 8, start + 8 + size)
                start += 8 + size + -size % 8

    def numbers(self, content: memoryview, element: _Element) -> Array:
        stored, data = _STORED.get(element.code), content[element.start : element.stop]
        if stored is None or len(data) % np.dtype(stored).itemsize:
            raise damaged("an array has an unknown type, or a size that does not fit its type")
        return np.frombuffer(data, self.order + stored)

    def integer(self, content: memoryview, element: _Element) -> int:
        values = self.numbers(content, element)
        if not len(values) or values.dtype.kind == "f":
            raise damaged("the header of an array is incomplete")
        return int(values[0])


def _take(elements: Iterator[_Element], count: int) -> list[_Element]:
    taken = list(islice(elements, count))
    if len(taken) < count:
        raise damaged(f"an array should have {count:,} parts, cells or fields, and has {len(taken):,}")
    return taken


def _open_matlab(path: Path, limits: Limits) -> Node:
    with path.open("rb") as file:
        head = file.read(520)
    # A v7.3 file is HDF5 after 512 bytes of header, whose text other programs than MATLAB word as they like.
    is_hdf5 = head.startswith(b"MATLAB 7.3") or head[512:] == HDF5_START
    return open_hdf5(path, limits) if is_hdf5 else _open_v5(path, limits)


def _open_v5(path: Path, limits: Limits) -> Node:
    nodes, size = {}, path.stat().st_size
    with path.open("rb") as file:
        order = {b"IM": "<", b"MI": ">"}.get(file.read(128)[126:])
        if order is None:
            raise damaged("its header gives no byte order")
        while (offset := file.tell()) < size:
            code, stored = struct.unpack(f"{order}II", file.read(8))
            if offset + 8 + stored > size or code not in (_MATRIX, _COMPRESSED):
                raise damaged("a variable reaches past the end of the file")
            skip = 8 * (code == _COMPRESSED)
            variable = _Variable(path, order, offset + skip, stored + 8 - skip, code == _COMPRESSED, limits)
            head = variable.head()
            whole = _Element(_MATRIX, 8, 8 + struct.unpack_from(f"{order}I", head, 4)[0])
            name, node = _matrix(variable, head, whole)
            if name:  # The one without a name holds the insides of objects.
                nodes[name] = node
            limits.check_count(len(nodes))
            file.seek(offset + 8 + stored)
    return Node("group", "MATLAB file", list_children=lambda: nodes)


def _matrix(variable: _Variable, head: memoryview, whole: _Element) -> tuple[str, Node]:
    """The name and node of an array element, from its first three parts: flags, shape and name."""
    if whole.start == whole.stop:
        return "", Node("numbers", "float64", (0, 0))
    first, second, third = _take(variable.elements(head, whole.start, whole.stop), 3)
    flags = variable.integer(head, first)
    family = flags & 0xFF
    if family == _OPAQUE:
        return _text(head, second), Node("other", MATLAB_OBJECT)
    name, shape = _text(head, third), tuple(map(int, variable.numbers(head, second)))
    if min(shape, default=-1) < 0 or (family == _SPARSE and len(shape) != 2):
        raise damaged("an array has an impossible shape")

    def body(keep: bool = True) -> tuple[memoryview, Iterator[_Element]]:
        content = variable.content(keep=keep)
        return content, islice(variable.elements(content, whole.start, whole.stop), 3, None)

    if family == _CELL:
        return name, Node("list", "cell array", shape, list_children=partial(_cells, variable, body, shape))
    if family == _STRUCT:
        children = partial(_structs, variable, body, shape)
        if math.prod(shape) == 1:
            return name, Node("group", "struct", list_children=lambda: children()["1"].children)
        return name, Node("list", "struct array", shape, list_children=children)
    if family == _CHAR:
        return name, Node("text", "char", shape[:1], lambda part: _characters(variable, *body(), shape))
    if family != _SPARSE and family not in _CLASSES:
        return name, Node("other", MATLAB_OBJECT)
    dtype = np.dtype("c16" if flags & _COMPLEX else "?" if flags & _LOGICAL else _CLASSES.get(family, "f8"))

    def get(part: Part) -> Array:
        # A variable that is one array, read whole, will not be asked for again soon.
        content, elements = body(keep=part is not None or whole.start > 8)
        if family == _SPARSE:
            rows, starts = (variable.numbers(content, element) for element in _take(elements, 2))
            # MATLAB writes logical values as bytes under the tag of doubles, and every stored one is true.
            values = np.ones(len(rows), bool) if flags & _LOGICAL else variable.numbers(content, *_take(elements, 1))
            return from_columns(values.astype(dtype), rows, starts, shape)[selector(part)]
        arrays = [variable.numbers(content, element) for element in _take(elements, 2 if flags & _COMPLEX else 1)]
        if any(len(array) != math.prod(shape) for array in arrays):
            raise damaged("an array does not have the size that it declares")
        values = arrays[0] + 1j * arrays[1] if flags & _COMPLEX else arrays[0]
        # Whole numbers are stored in the smallest type that holds them, whatever their class.
        return np.array(values.reshape(shape, order="F")[selector(part)], dtype)

    type_name = f"sparse {dtype}" if family == _SPARSE else dtype.name
    return name, Node("numbers", type_name, shape, get, is_complex=dtype.kind == "c", trimmed=True)


def _text(content: memoryview, element: _Element) -> str:
    return bytes(content[element.start : element.stop]).decode(errors="replace")


def _characters(variable: _Variable, content: memoryview, elements: Iterator[_Element], shape: Shape) -> Array:
    (element,) = _take(elements, 1)
    letters = (
        _text(content, element) if element.code == _UTF8 else "".join(map(chr, variable.numbers(content, element)))
    )
    return np.array([letters[row :: shape[0]].rstrip() for row in range(min(shape[0], len(letters)))] or [""])


def _children(variable: _Variable, content: memoryview, elements: Iterator[_Element], count: int) -> list[Node]:
    return [_matrix(variable, content, element)[1] for element in _take(elements, count)]


def _cells(variable: _Variable, body: Callable[[], Any], shape: Shape) -> dict[str, Node]:
    variable.limits.check_count(math.prod(shape))
    content, elements = body()
    return {str(k): node for k, node in enumerate(_children(variable, content, elements, math.prod(shape)), start=1)}


def _structs(variable: _Variable, body: Callable[[], Any], shape: Shape) -> dict[str, Node]:
    """The records of a struct array. It stores the length of a field name, the padded names, then every value."""
    content, elements = body()
    first, packed = _take(elements, 2)
    length = max(variable.integer(content, first), 1)
    count, width = math.prod(shape), (packed.stop - packed.start) // length
    variable.limits.check_count(count * max(width, 1))
    names = _text(content, packed)
    fields = [names[k * length : (k + 1) * length].partition("\0")[0] for k in range(width)]
    nodes = _children(variable, content, elements, count * width)
    records = (dict(zip(fields, nodes[k * width : (k + 1) * width], strict=True)) for k in range(count))
    return {str(k): Node("group", "struct", list_children=record.copy) for k, record in enumerate(records, start=1)}


# Bytes 126 and 127 give the byte order.
_SIGNATURE = Signature(
    rb"MATLAB (5|7\.3)|.{126}(IM|MI)", advice="If it is a MATLAB v4 or -ascii file, save it with -v7."
)
MATLAB = array_format("MATLAB", _open_matlab, (".mat",), signature=_SIGNATURE)
