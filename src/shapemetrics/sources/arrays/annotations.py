"""What an HDF5 file says of an array's axes: AnnData's tables `obs` and `var`, dimension scales and CF coordinates.

The functions take open h5py objects, and a `Read` that loads a dataset within the limits.
"""

from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from shapemetrics.core.columns import COUNTER, MOMENT, name_key
from shapemetrics.core.coordinates import STIMULUS_NAME, is_within_stimulus, rows_from_coordinates
from shapemetrics.core.labels import label_text
from shapemetrics.core.rows import Ids, Rows
from shapemetrics.core.trials import label_table
from shapemetrics.sources.files import damaged
from shapemetrics.support.errors import InputError
from shapemetrics.support.types import Array

Read = Callable[[Any], Array]

# For each member of an AnnData group, the table that describes each axis of its arrays.
TABLES = {
    "X": ("obs", "var"),
    "layers": ("obs", "var"),
    "obsm": ("obs",),
    "obsp": ("obs", "obs"),
    "varm": ("var",),
    "varp": ("var", "var"),
    "raw/X": ("obs", "raw/var"),
    "raw/varm": ("raw/var",),
    "raw.X": ("obs", "raw.var"),
}
_NULLABLE = ("nullable-integer", "nullable-boolean", "nullable-string-array")
# netCDF gives this name to a scale that it writes only to hold a dimension's length.
_BARE_DIMENSION = "This is a netCDF dimension but not a netCDF variable"


def local(group: Any, path: str) -> Any:
    """The object at this path. None if there is none, or if it or its data lie in another file."""
    import h5py

    item = group.file if path.startswith("/") else group
    for name in filter(None, path.split("/")):
        if not isinstance(item, h5py.Group) or isinstance(item.get(name, getlink=True), h5py.ExternalLink):
            return None
        item = item.get(name)
    return None if isinstance(item, h5py.Dataset) and (item.is_virtual or item.external) else item


def is_anndata(group: Any) -> bool:
    table = local(group, "obs") if "var" in group else None
    return table is not None and ("_index" in table.attrs or bool(_fields(table)))


def is_coded(item: Any) -> bool:
    """Whether this is a categorical or nullable column. Before AnnData 0.8, codes held a reference to categories."""
    import h5py

    attributes = item.attrs
    coded = label_text(attributes.get("encoding-type", "")) in ("categorical", *_NULLABLE)
    return coded or isinstance(attributes.get("categories"), h5py.Reference)


def decode(item: Any, read: Read) -> Array:
    """The values of a column, with None for those that are missing."""
    if item is None:
        raise damaged("a part of a column is missing")
    if not is_coded(item):
        return read(item)
    if "categories" in item.attrs:
        return _categorical(read(item), read(item.file[item.attrs["categories"]]))
    if "codes" in item:
        return _categorical(*(decode(local(item, name), read) for name in ("codes", "categories")))
    values, mask = (decode(local(item, name), read) for name in ("values", "mask"))
    return np.where(mask, np.array(None), label_table(values))


def _categorical(codes: Array, categories: Array) -> Array:
    if codes.size and not -1 <= codes.min() <= codes.max() < len(categories):
        raise damaged("a categorical column has codes without a category")
    # The code for a missing value, -1, picks the None at the end.
    return np.append(label_table(categories), np.array(None))[codes]


def _fields(table: Any) -> tuple[str, ...]:
    """Before AnnData 0.7, a table was one dataset of records, whose first field is the index."""
    return getattr(getattr(table, "dtype", None), "names", None) or ()


def column_names(table: Any) -> list[str]:
    """The names in an AnnData table, with that of the index first."""
    if table is None or "_index" not in table.attrs:
        return list(_fields(table))
    names = [table.attrs["_index"], *np.ravel(table.attrs.get("column-order", []))]
    return [name for name in dict.fromkeys(map(label_text, names)) if name in table]


def column(group: Any, table: str, name: str, read: Read) -> Array:
    """A column of a table of this AnnData group."""
    item = local(group, table)
    if not _fields(item):
        return decode(local(item, name), read)
    categories = local(group, f"uns/{name}_categories")
    return read(item)[name] if categories is None else _categorical(read(item)[name], np.ravel(read(categories)))


def rows_of_table(group: Any, table: str, length: int, read: Read) -> Rows:
    """The rows by a table's index, and by its columns that are named like stimuli or, failing those, all distinct."""
    names = column_names(local(group, table))
    wanted = [name for name in names if STIMULUS_NAME.fullmatch(name)]
    wanted += [name for name in names if wanted and is_within_stimulus(name)]
    columns = {name: label_table(column(group, table, name, read)) for name in {*names[:1], *wanted}}
    if not names or any(values.shape != (length,) for values in columns.values()):
        return Rows()
    index = tuple(map(label_text, columns[names[0]]))
    if STIMULUS_NAME.fullmatch(names[0]) and not _is_numbering(index):
        return _only_names(rows_from_coordinates(columns))
    rows = _only_names(rows_from_coordinates({name: columns[name] for name in wanted if name != names[0]}))
    if _tell_stimuli_apart(rows.ids) and _is_numbering(index):
        return rows
    others = [] if _tell_stimuli_apart(rows.ids) else [name for name in names[1:] if name not in wanted]
    witnesses = _distinct_columns(group, table, others, length, read)
    if not _is_numbering(index):
        own = Ids("name", "var_names" if table != "obs" else "obs_names", index)
        return replace(rows, ids=(own, *rows.ids, *witnesses))
    # Rows that are numbered in order stay in it, and a column that would pair them otherwise gives a warning.
    kept = witnesses and index == tuple(map(str, range(length)))
    own = Ids("name" if kept else "coordinate", "row number", index)
    own = Ids("name", repr(names[0]), index) if names[0] in wanted[:1] else own
    return replace(rows, ids=(*rows.ids, own, *witnesses))


def _distinct_columns(group: Any, table: str, names: list[str], length: int, read: Read) -> list[Ids]:
    """Those of these columns that differ in every row, and so could name the stimuli. Counters and clocks could not."""
    found = []
    for name in names:
        # Nobody asked for this column, so one that cannot be read must not stop the reading.
        with suppress(InputError, TypeError, AttributeError):
            if name_key(name) not in COUNTER and not MOMENT.fullmatch(name):
                values = label_table(column(group, table, name, read))
                if values.shape == (length,):
                    found.append(Ids("coordinate", repr(name), tuple(map(label_text, values))))
    return [ids for ids in found if ids.distinct]


def rows_of_scales(group: Any, name: str, axis: int, read: Read) -> Rows:
    """The rows by the dimension scales of a dataset's axis, and by the CF coordinates along that axis."""
    dataset = group[name]
    scales, length = _scales(dataset, axis), dataset.shape[axis]
    named = {label_text(scale.attrs.get("NAME", "")) or scale.name.rpartition("/")[2]: scale for scale in scales}
    own = _vectors({name: scale for name, scale in named.items() if not name.startswith(_BARE_DIMENSION)}, length, read)
    listed = " ".join(map(label_text, np.ravel(dataset.attrs.get("coordinates", [])))).split()
    along = {}
    for path in listed:
        item = local(group, path)
        if getattr(item, "shape", None):
            theirs = [item] if item.is_scale else _scales(item, 0)
            # Without scales, only its length can show which axis a coordinate belongs to.
            if any(one in scales for one in theirs) if theirs and scales else dataset.shape.count(length) == 1:
                along[path.rpartition("/")[2]] = item
    others = _vectors(along, length, read)
    if _tell_stimuli_apart(rows_from_coordinates(others).ids):
        # A scale that counts stimuli says nothing beside their ids. One that counts frames or repeats does.
        inner = [name for name in own if is_within_stimulus(name)]
        own = {name: one for name, one in own.items() if name in inner or not _is_numbering(map(label_text, one))}
    return rows_from_coordinates(own | others)


def _scales(dataset: Any, axis: int) -> list[Any]:
    import h5py

    lists, scales = dataset.attrs.get("DIMENSION_LIST", ()), []
    for reference in lists[axis] if axis < len(lists) else ():
        # A dataset that was copied from another file, or whose scale was deleted, keeps references to nothing.
        with suppress(ValueError, KeyError, OSError, RuntimeError):
            scales.append(dataset.file[reference])
    return [scale for scale in scales if isinstance(scale, h5py.Dataset) and scale.is_scale and scale.name]


def _vectors(datasets: Mapping[str, Any], length: int, read: Read) -> dict[str, Array]:
    """The values of those that have one for each row. netCDF may store a text as a row of single characters."""
    found = {}
    for name, dataset in datasets.items():
        if dataset.is_virtual or dataset.external or dataset.shape[:1] != (length,):
            continue
        if dataset.ndim == 1:
            found[name] = label_table(read(dataset))
        elif dataset.ndim == 2 and dataset.dtype == "S1":
            found[name] = np.array([b"".join(row) for row in read(dataset)])
    return found


def _is_numbering(labels: Iterable[str]) -> bool:
    """Whether these look like a default index, 0, 1, 2, ..., perhaps shuffled and with some rows dropped."""
    texts = list(labels)
    return all(text.isdecimal() and len(text) < 12 and int(text) < 2 * len(texts) for text in texts)


def _only_names(rows: Rows) -> Rows:
    return replace(rows, ids=tuple(ids for ids in rows.ids if ids.trusted))


def _tell_stimuli_apart(candidates: Iterable[Ids]) -> bool:
    return any(ids.trusted and len(set(ids.values)) > 1 for ids in candidates)
