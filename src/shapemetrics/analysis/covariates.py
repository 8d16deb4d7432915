"""Facts about the networks, given as values or as the names of metadata columns."""

from collections.abc import Mapping
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np

from shapemetrics.analysis.matrix import is_numbered
from shapemetrics.core.convert import tensor_values
from shapemetrics.core.distances import Distances, neuron_counts, provenance
from shapemetrics.core.labels import label_text, per_label
from shapemetrics.support.checks import is_a
from shapemetrics.support.errors import InputError, listing, option_error
from shapemetrics.support.notes import note
from shapemetrics.support.types import Array

# As the name of a column, this stands for each network's number of neurons, unless the metadata has such a column.
NEURONS = "neurons"
# Up to this many distinct whole numbers may well be the codes of classes.
FEW_VALUES = 12


class Column(list[Any]):
    """One plain value per network."""

    # Whether they came as a pandas categorical, which makes them classes even if they are numbers.
    categorical = False
    # What the metadata, a data frame, a Series or a mapping of columns called them.
    name: str | None = None
    # Whether they are the numbers of neurons that the distances record.
    counts_neurons = False


def per_network(name: str, given: Any, labels: tuple[str, ...]) -> Column:
    """The values in the order of the labels, with none missing."""
    if is_a(given, "torch", "Tensor"):
        given = tensor_values(given, name)
    _dimensions(name, given)  # for its refusal alone
    column = Column(map(_plain, per_label(name, given, labels)))
    column.categorical = str(getattr(given, "dtype", "")) == "category"
    if is_a(given, "pandas", "Series") and given.name is not None:
        column.name = label_text(given.name)
    # A table that was sorted or shuffled keeps its old row numbers, which look just like the labels of a list.
    numbered = is_a(given, "pandas", "Series") and given.index.dtype.kind in "iu" and is_numbered(labels)
    if numbered and len(given) == len(labels) and not given.index.is_monotonic_increasing:
        note(
            f"{name} was matched to the unlabelled networks by its index, which is not in order: its first value went "
            f"to network {given.index[0]}. To match by position, pass .to_numpy(); to confirm, .sort_index()."
        )
    return column


def _plain(value: Any) -> Any:
    """A NumPy scalar as its Python value, and any real number that is not an int as a float."""
    if isinstance(value, np.number | np.bool_ | np.str_):
        value = value.item()
    return float(value) if isinstance(value, Real | Decimal) and not isinstance(value, int) else value


def _dimensions(name: str, given: Any) -> int:
    """The number of axes, which is 1 for a mapping. Arrays that do not stack are refused."""
    try:
        return 1 if hasattr(given, "items") else np.asarray(given, dtype=object).ndim
    except ValueError as error:
        raise option_error(name, "holds arrays of different shapes. Pass one value per network.") from error


def one_column(name: str, given: Any, distances: Distances) -> Column:
    """One value per network, with none missing."""
    found = columns(name, given, distances)
    if len(found) != 1:
        raise option_error(name, f"must hold one value per network, but it has {len(found)} columns. Pass one of them.")
    return found[0]


def columns(name: str, given: Any, distances: Distances) -> list[Column]:
    """One or more columns of one value per network, from anything that users may pass as such."""
    labels = distances.labels
    if is_a(given, "torch", "Tensor"):
        given = tensor_values(given, name)
    if isinstance(given, str):
        given = [given]
    elif not _is_list_of_columns(given, distances):
        found = [per_network(name, column, labels) for column in _split_columns(name, given, labels)]
        if _is_table(given) and not _is_by_label(given, labels):
            for column, key in zip(found, given, strict=True):
                column.name = label_text(key)
        return found
    return [
        _named_column(name, column, distances) if isinstance(column, str) else per_network(name, column, labels)
        for column in given
    ]


def level_codes(name: str, given: Any, distances: Distances) -> Array:
    """Each network's level as a number from 0. With several columns, each combination is a level."""
    return combined_codes(columns(name, given, distances))


def combined_codes(found: list[Column]) -> Array:
    """A code from 0 for each network's combination of values."""
    return codes_of(list(zip(*found, strict=True)))


def codes_of(values: list[Any]) -> Array:
    """Numbers from 0 in order of first appearance, so that renaming the levels changes no result."""
    keys = (tuple(map(label_text, value)) if isinstance(value, tuple) else label_text(value) for value in values)
    seen: dict[object, int] = {}
    return np.array([seen.setdefault(key, len(seen)) for key in keys])


def is_quantity(name: str, values: Column) -> bool:
    """Whether these are numbers, as opposed to classes.

    Text that is mostly distinct numbers, as when one cell reads 'n/a', is refused: each number would become a class.
    """
    if values.categorical:
        return False
    if all(isinstance(value, int | float) and not isinstance(value, bool) for value in values):
        return True
    numeric = [value for value in values if _reads_as_number(value)]
    if len(set(numeric)) > max(2, len(values) / 2):
        others = dict.fromkeys(label_text(value) for value in values if not _reads_as_number(value)) or numeric[:1]
        raise option_error(
            name,
            f"looks like a quantity, but holds text such as {listing(others, 3)}. Make every value a number, "
            "or leave those networks out.",
        )
    return False


def _reads_as_number(value: Any) -> bool:
    try:
        float(label_text(value))
    except ValueError:
        return False
    return True


def finite_numbers(name: str, values: list[Any], distances: Distances) -> Array:
    numbers = np.array(values, dtype=float)
    if infinite := [distances.labels[k] for k in np.flatnonzero(~np.isfinite(numbers))]:
        raise option_error(name, f"is infinite for {listing(infinite)}. Leave those networks out with .select(labels).")
    return numbers


def _is_list_of_columns(given: Any, distances: Distances) -> bool:
    """Whether this is a list of columns, such as ['age', weights], and not a list of one value per network.

    A list of K strings could be either. It names columns only if all are distinct names of known columns.
    """
    if not (isinstance(given, list | tuple) and given):
        return False
    if whole := [item for item in given if not isinstance(item, str)]:
        return len(given) != len(distances) and all(
            _is_container(item) and (hasattr(item, "items") or len(item) == len(distances)) for item in whole
        )
    known = {*(provenance(distances).metadata or ()), NEURONS}
    if len(given) != len(distances):
        return bool(known.intersection(given))
    return known.issuperset(given) and len(set(given)) == len(given)


def _named_column(name: str, column: str, distances: Distances) -> Column:
    found = per_network(f"The column {column!r}", _metadata_column(name, column, distances), distances.labels)
    found.name, found.counts_neurons = column, column not in (provenance(distances).metadata or ())
    return found


def _metadata_column(name: str, column: str, distances: Distances) -> list[Any]:
    """The values of a column of the metadata. `name` is the argument that asked for it, for errors."""
    table = provenance(distances).metadata or {}
    if column in table:
        return table[column]
    if column == NEURONS:
        if (counts := neuron_counts(distances)) is None:
            raise InputError(f"These distances do not record the numbers of neurons. Pass them as {name}.")
        return counts.tolist()
    if table:
        raise option_error(name, f"names the column {column!r}, but the metadata has only {listing(table, 20)}.")
    raise option_error(
        name,
        f"names the column {column!r}, but these distances have no metadata. Pass one value per network, "
        "or attach a table with D.with_metadata(table).",
    )


def _split_columns(name: str, given: Any, labels: tuple[str, ...]) -> list[Any]:
    """The columns of a table, each still to be matched to the labels."""
    if is_a(given, "pandas", "DataFrame"):
        found = [column for _, column in given.items()]
    elif _is_table(given):
        by_label = _is_by_label(given, labels)
        found = _split_columns(name, per_label(name, given, labels), labels) if by_label else list(given.values())
    elif _dimensions(name, given) == 2:
        found = [list(column) for column in np.ma.asarray(given, dtype=object).T]
    else:
        found = [given]
    if not found:
        raise option_error(name, "has no columns. Pass one value per network.")
    return found


def _is_table(given: Any) -> bool:
    """Whether this is a mapping of columns, or of each label's row."""
    return isinstance(given, Mapping) and bool(given) and all(_is_container(value) for value in given.values())


def _is_by_label(table: Mapping[Any, Any], labels: tuple[str, ...]) -> bool:
    return set(labels) <= set(map(label_text, table))


def _is_container(value: object) -> bool:
    return isinstance(value, list | tuple | Mapping) or getattr(value, "ndim", 0) > 0
