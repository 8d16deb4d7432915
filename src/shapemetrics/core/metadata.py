"""Tables of facts about the networks, held without pandas so that they save as JSON."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from shapemetrics.core.labels import label_text, unique_labels
from shapemetrics.support.checks import is_a, is_missing
from shapemetrics.support.errors import InputError, listing, option_error

# Per column, one value for each label, with None where it is missing.
Columns: TypeAlias = dict[str, list[bool | int | float | str | None]]


def metadata_columns(table: Any, labels: Sequence[str]) -> Columns:
    """The rows for these labels, from a data frame indexed by label or a mapping from column name to values."""
    if not (isinstance(table, Mapping) or is_a(table, "pandas", "DataFrame")):
        raise option_error(
            "metadata",
            "must be a data frame indexed by label, or a mapping from column name to values, "
            f"but it is {type(table).__name__}.",
        )
    named = list(table.items())
    names = unique_labels(name for name, _ in named)
    return {
        name: [_plain(value, _is_categorical(values)) for value in _column(name, values, labels)]
        for name, (_, values) in zip(names, named, strict=True)
    }


def _column(name: str, values: Any, labels: Sequence[str]) -> list[Any]:
    if not hasattr(values, "items"):
        if isinstance(values, str) or not hasattr(values, "__len__") or len(values) != len(labels):
            raise InputError(f"The metadata column {name!r} must have one value for each of {len(labels)} networks.")
        return list(values)
    pairs = list(values.items())
    by_label = dict(zip(unique_labels(key for key, _ in pairs), (value for _, value in pairs), strict=True))
    missing = [label for label in labels if label not in by_label]
    if missing:
        raise InputError(
            f"The metadata has no row for {listing(missing)}. Rows are matched by label, and its index holds "
            f"{listing(by_label, 3)}. Add those rows, or make the column of labels the index."
        )
    return [by_label[label] for label in labels]


def _is_categorical(values: Any) -> bool:
    return str(getattr(values, "dtype", "")) == "category"


def _plain(value: Any, categorical: bool) -> bool | int | float | str | None:
    if is_missing(value):
        return None
    if categorical:  # as text, so that numbered classes are not taken for quantities
        return label_text(value)
    if isinstance(value, np.bool_ | np.integer | np.floating):
        value = value.item()
    if isinstance(value, int) or (isinstance(value, float) and math.isfinite(value)):
        return value
    return label_text(value)
