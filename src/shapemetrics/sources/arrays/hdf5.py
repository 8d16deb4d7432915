"""HDF5, and MATLAB's v7.3, which is HDF5 with every array's axes reversed."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from shapemetrics.core.labels import label_text
from shapemetrics.core.rows import Rows
from shapemetrics.sources.arrays import annotations
from shapemetrics.sources.arrays.packing import Packing
from shapemetrics.sources.arrays.reader import array_format
from shapemetrics.sources.arrays.sparse import from_columns
from shapemetrics.sources.arrays.tree import MATLAB_OBJECT, Located, Node, Part, copy_part, kind_of, selector
from shapemetrics.sources.files import cached
from shapemetrics.sources.format import HDF5_START, Signature
from shapemetrics.sources.options import Limits
from shapemetrics.support.errors import InputError
from shapemetrics.support.types import Array, Shape

_ELSEWHERE = "a link to data in another file; read that file itself"
_NUMERIC = {"double", "single", "logical", *(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64))}


@contextmanager
def needing_filters(dataset: Any) -> Iterator[None]:
    """Name a missing compression filter, for which h5py raises the same `OSError` as for damaged data."""
    import h5py

    try:
        yield
    except OSError as error:
        properties = dataset.id.get_create_plist()
        for code, _, _, name in map(properties.get_filter, range(properties.get_nfilters())):
            if not h5py.h5z.filter_avail(code):
                named = f" ({label_text(name).partition(';')[0]})" if name else ""
                raise InputError(
                    f"It is compressed with HDF5 filter {code}{named}, which h5py {h5py.__version__} does not have "
                    "(OSError). Save it with gzip, or run 'pip install hdf5plugin' and set HDF5_PLUGIN_PATH to that "
                    "package's folder 'plugins'."
                ) from error
        raise


def open_hdf5(path: Path, limits: Limits) -> Node:
    with path.open("rb") as file:
        matlab = file.read(6) == b"MATLAB" or path.suffix.lower() == ".mat"
    source = _File(path, limits, matlab)
    with source.at("/") as root:
        return source.node(root)


@dataclass(frozen=True)
class _File:
    """Makes the nodes of an HDF5 file.

    A node keeps its object's reference and not its name, since asking HDF5 for a name searches the whole file.
    """

    path: Path
    limits: Limits
    matlab: bool

    @contextmanager
    def at(self, reference: Any) -> Iterator[Any]:
        import h5py

        # The file is opened for each access, since HDF5 locks an open file against other programs' writing.
        with h5py.File(self.path, "r") as file:
            yield file[reference]

    def _with(self, reference: Any, function: Callable[..., Any], *arguments: Any) -> Any:
        """Call one of the functions of `annotations` on this object."""
        with self.at(reference) as item:
            return function(item, *arguments, self._unpacked)

    def node(self, item: Any) -> Node:
        import h5py

        if not isinstance(item, h5py.Group | h5py.Dataset):
            return Node("other", "a data type")
        node = self._bare_node(item)
        node.trimmed = self.matlab
        if not self.matlab and annotations.is_coded(item):
            node.decoded = partial(self._with, item.ref, annotations.decode)
        return node

    def _bare_node(self, item: Any) -> Node:
        import h5py

        stated = label_text(item.attrs.get("MATLAB_class", "")) if self.matlab else ""
        if stated and stated not in {*_NUMERIC, "cell", "struct", "char", "canonical empty"}:
            return Node("other", MATLAB_OBJECT)
        if isinstance(item, h5py.Group):
            return self._group(item, stated)
        if item.is_virtual or item.external:
            return Node("other", _ELSEWHERE)
        if item.shape is None or (self.matlab and item.attrs.get("MATLAB_empty", 0)):
            return Node("numbers", "empty", (0, 0))
        shape = item.shape[::-1] if self.matlab else item.shape
        if h5py.check_ref_dtype(item.dtype) is h5py.Reference:
            return Node("list", "cell array", shape, list_children=partial(self._cells, item.ref))
        if stated == "char":
            return Node("text", "char", shape[:1], partial(self._characters, item.ref))
        if item.dtype.names == ("real", "imag"):
            return Node("other", "complex numbers, but responses must be real", shape)
        kind = "text" if h5py.check_string_dtype(item.dtype) else kind_of(item.dtype)
        type_name = "text" if kind == "text" else "a table of records" if item.dtype.names else item.dtype.name
        get = partial(self._values, item.ref)
        if packing := Packing.of(item):
            type_name = packing.dtype(item.dtype).name + f" packed as {type_name}" * packing.scaled
            return Node(kind, type_name, shape, lambda part: packing.unpack(np.asarray(get(part))))
        return Node(kind, type_name, shape, get, is_complex=item.dtype.kind == "c")

    def _group(self, group: Any, stated: str) -> Node:
        import h5py

        # Its columns are spread over blocks by type, and the labels of its rows lie elsewhere.
        if "pandas_type" in group.attrs:
            return Node("other", "a table written by pandas' to_hdf; save it with to_csv")
        if "MATLAB_sparse" in group.attrs:
            shape: Shape = (int(group.attrs["MATLAB_sparse"]), group["jc"].size - 1)
            return Node("numbers", f"sparse {stated}", shape, partial(self._sparse, group.ref, ("ir", "jc"), shape))
        # AnnData's sparse matrices. Compressed rows are read as the compressed columns of the transpose.
        encoding = label_text(group.attrs.get("encoding-type", group.attrs.get("h5sparse_format", "")))
        if encoding.removesuffix("_matrix") in ("csr", "csc"):
            shape = tuple(map(int, group.attrs["shape" if "shape" in group.attrs else "h5sparse_shape"]))
            transposed = encoding.startswith("csr")
            get = partial(self._sparse, group.ref, ("indices", "indptr"), shape, transposed=transposed)
            return Node("numbers", "sparse", shape, get)
        # A struct array keeps each field as an array of references, with no class of its own.
        first = next(iter(self._members(group)), ("", None))[1] if stated == "struct" else None
        if isinstance(first, h5py.Dataset) and h5py.check_ref_dtype(first.dtype) and "MATLAB_class" not in first.attrs:
            return Node("list", "struct array", first.shape[::-1], list_children=partial(self._structs, group.ref))
        fields, attributes = partial(self._fields, group.ref), partial(self._attributes, group.ref)
        return Node("group", stated or "group", list_children=fields, attributes=attributes)

    def _attributes(self, reference: Any) -> dict[str, Any]:
        with self.at(reference) as group:
            return dict(group.attrs)

    def _members(self, group: Any) -> Iterator[tuple[str, Any]]:
        """The group's names and objects, less MATLAB's own '#refs#'. A link to another file gives None."""
        import h5py

        self.limits.check_count(len(group))
        for name in group:
            if not (self.matlab and name.startswith("#")):
                external = isinstance(group.get(name, getlink=True), h5py.ExternalLink)
                yield name, None if external else group.get(name)

    def _fields(self, reference: Any) -> dict[str, Node]:
        with self.at(reference) as group:
            nodes = {}
            for name, item in self._members(group):
                nodes[name] = node = Node("other", _ELSEWHERE) if item is None else self.node(item)
                if hasattr(item, "dims") and ("DIMENSION_LIST" in item.attrs or "coordinates" in item.attrs):
                    node.rows = partial(self._scale_rows, group.ref, name, len(node.shape))
            if not self.matlab and annotations.is_anndata(group):
                self._annotate(nodes, group.ref)
            return nodes

    def _scale_rows(self, group: Any, name: str, axes: int, axis: int) -> Rows:
        known = axis < axes and not self.matlab
        return self._with(group, annotations.rows_of_scales, name, axis) if known else Rows()

    def _annotate(self, nodes: dict[str, Node], group: Any, above: str = "") -> None:
        """Join the arrays among these members of an AnnData group, or below them, to the tables of their axes."""

        def annotated(list_children: Callable[[], dict[str, Node]], path: str) -> dict[str, Node]:
            children = list_children()
            self._annotate(children, group, f"{path}/")
            return children

        for name, node in nodes.items():
            tables = annotations.TABLES.get(above + name) or annotations.TABLES.get(above.rstrip("/"))
            if node.is_container:
                node.list_children = partial(annotated, node.list_children, above + name)
            elif tables:
                sides = dict(enumerate(zip(tables, node.shape, strict=False)))
                node.rows = partial(self._table_rows, group, sides)
                node.annotations = partial(self._table_columns, group, sides)

    def _table_rows(self, group: Any, sides: dict[int, tuple[str, int]], axis: int) -> Rows:
        return self._with(group, annotations.rows_of_table, *sides[axis]) if axis in sides else Rows()

    def _table_columns(self, group: Any, sides: dict[int, tuple[str, int]], axis: int) -> dict[str, Located]:
        if axis not in sides:
            return {}
        table, length = sides[axis]
        with self.at(group) as item:
            names = annotations.column_names(annotations.local(item, table))
        load = partial(self._with, group, annotations.column, table)
        return {name: ((table, name), Node("text", "column", (length,), decoded=partial(load, name))) for name in names}

    def _targets(self, references: Any) -> list[Node]:
        """The nodes that a dataset of references points to."""
        self.limits.check_count(references.size)
        file = references.file
        return [self.node(file[target]) if target else Node("other", "nothing") for target in np.ravel(references[()])]

    def _cells(self, reference: Any) -> dict[str, Node]:
        with self.at(reference) as cells:
            return {str(k): node for k, node in enumerate(self._targets(cells), start=int(self.matlab))}

    def _structs(self, reference: Any) -> dict[str, Node]:
        with self.at(reference) as group:
            fields = {name: self._targets(item) for name, item in self._members(group)}
        records = (dict(zip(fields, nodes, strict=True)) for nodes in zip(*fields.values(), strict=True))
        return {str(k): Node("group", "struct", list_children=record.copy) for k, record in enumerate(records, start=1)}

    def _whole(self, dataset: Any) -> Array:
        self.limits.admit(dataset.size * dataset.dtype.itemsize, f"An array of shape {dataset.shape}")
        with needing_filters(dataset):
            return np.asarray(dataset[()])

    def _unpacked(self, dataset: Any) -> Array:
        packing, stored = Packing.of(dataset), self._whole(dataset)
        return packing.unpack(stored) if packing else stored

    def _characters(self, reference: Any, part: Part) -> Array:
        codes = np.atleast_2d(self._values(reference, None)).astype("<u2")
        return np.array([row.tobytes().decode("utf-16-le", errors="replace").rstrip() for row in codes])

    def _sparse(
        self, reference: Any, names: tuple[str, str], shape: Shape, part: Part, *, transposed: bool = False
    ) -> Array:
        with self.at(reference) as group:
            if "data" not in group:  # MATLAB leaves it out of a matrix of zeros.
                return copy_part(np.zeros(shape), part)
            values, rows, starts = (self._whole(group[name]) for name in ("data", *names))
        matrix = from_columns(values, rows, starts, shape[::-1] if transposed else shape)
        return copy_part(matrix.T if transposed else matrix, part)

    def _values(self, reference: Any, part: Part) -> Array:
        import h5py

        if part is None:
            with self.at(reference) as dataset:
                values = self._whole(dataset)
            return values.T if self.matlab else values
        with self.at(reference) as dataset, needing_filters(dataset):
            axis, position = dataset.ndim - 1 - part[0] if self.matlab else part[0], part[1]
            span = min(dataset.chunks[axis], dataset.shape[axis]) if dataset.chunks else 1
            size = span * math.prod(dataset.shape) // dataset.shape[axis] * dataset.dtype.itemsize
            if span == 1 or size > self.limits.size:
                values = dataset[selector((axis, position))]
                return values.T if self.matlab else values
            key = (h5py.h5o.get_info(dataset.id).addr, axis, position // span)

        # A chunk is decompressed whole, so the networks that share chunks are read together.
        def block() -> Array:
            self.limits.admit(size, "The networks that share its chunks")
            start = position - position % span
            with self.at(reference) as dataset, needing_filters(dataset):
                return dataset[(*[slice(None)] * axis, slice(start, start + span))]

        values = copy_part(cached(self.path, key, block, lambda array: array.nbytes), (axis, position % span))
        return values.T if self.matlab else values


# HDF5 may start after a block of the user's own bytes.
_SIGNATURE = Signature(HDF5_START + rb"|MATLAB 7\.3", optional=True)
HDF5 = array_format("HDF5", open_hdf5, (".h5", ".hdf5", ".hdf", ".h5ad"), signature=_SIGNATURE)
