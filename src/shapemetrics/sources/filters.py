"""Tables of trials or of neurons, from which filters such as 'snr > 2' drop rows."""

import math
import operator
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from shapemetrics.core.labels import label_text, natural_key
from shapemetrics.support.checks import is_missing
from shapemetrics.support.errors import InputError, counted, listing
from shapemetrics.support.notes import note
from shapemetrics.support.types import Array

_COMPARISONS = {">=": operator.ge, "<=": operator.le, ">": operator.gt, "<": operator.lt}
_FILTER = re.compile(r"\s*(.+?)\s*(>=|<=|==|!=|=|>|<)\s*(.+?)\s*")


class FilteredTable:
    """A table with a mask of the rows that are `kept`, and a count of those dropped for each reason.

    `noun` says what a row is, for messages. A column is an array, or a function that reads one.
    """

    def __init__(self, name: str, noun: str, length: int, columns: Mapping[str, Array | Callable[[], Array]]) -> None:
        self.name, self.noun, self.columns = name, noun, dict(columns)
        self.kept: Array = np.ones(length, bool)
        self.reasons: list[str] = []

    def column(self, name: str) -> Array:
        if name not in self.columns:
            raise InputError(f"The table {self.name!r} has no column {name!r}. It has {self.names()}.")
        return column() if callable(column := self.columns[name]) else column

    def names(self) -> str:
        return listing(self.columns, 40) or "no columns"

    def parts(self, label: str, areas: Array | None) -> Iterator[tuple[str, Array]]:
        """The label and the mask of each representation: all kept rows or, given each row's area, those of each."""
        if areas is None:
            yield label, self.kept
        else:
            for area in sorted(set(areas[self.kept].tolist()), key=natural_key):
                yield f"{label}/{area}", self.kept & (areas == area)

    def drop(self, bad: Array, reason: str) -> None:
        """Drop the rows of a mask. A row counts only towards the first reason that drops it."""
        if count := int((bad & self.kept).sum()):
            self.reasons.append(f"{count:,} {reason}")
            self.kept &= ~bad
        if not self.kept.any():
            raise InputError(f"None of its {counted(len(self.kept), self.noun)} is left: {', '.join(self.reasons)}.")

    def apply(self, filters: Sequence[str]) -> None:
        for text in filters:
            self.drop(~self._passes(text), f"failing {text!r}")

    def summary(self) -> str:
        """What was dropped and why, in words. Empty if nothing was."""
        dropped = int((~self.kept).sum())
        return f"{dropped:,} of {counted(len(self.kept), self.noun)} ({', '.join(self.reasons)})" if dropped else ""

    def _passes(self, text: str) -> Array:
        """The mask of the rows that pass a filter such as 'snr > 2' or 'area == V1, V2'."""
        match = _FILTER.fullmatch(text)
        if not match:
            raise InputError(f"A filter is a column, a comparison and a value, as in 'snr > 2', but one is {text!r}.")
        name, sign, wanted = match.groups()
        values = self.column(name)
        choices = [choice.strip().strip("'\"") for choice in wanted.split(",")]
        if sign not in _COMPARISONS and values.dtype.kind not in "biuf":
            return np.isin([label_text(value) for value in values], choices) != (sign == "!=")
        try:
            bounds = [float({"true": "1", "false": "0"}.get(choice.lower(), choice)) for choice in choices]
            numbers = values.astype(float) if values.dtype.kind != "f" else values
            if sign in _COMPARISONS:
                (bound,) = bounds
                return _COMPARISONS[sign](numbers, bound)
        except ValueError:
            raise InputError(
                f"The filter {text!r} must compare numbers with one number, and the column holds "
                f"{listing(map(label_text, values[:3]))}. Give each comparison as a filter of its own."
            ) from None
        return np.isin(numbers, np.array(bounds, numbers.dtype)) != (sign == "!=")


def text_or_none(value: Any) -> str | None:
    """A label, or None for the ways in which NWB files say that there is none."""
    if is_missing(value):
        return None
    text = label_text(value).strip()
    if text.lower() in ("", "nan", "null", "n/a"):
        return None
    # The Allen Institute's files hold some numbers as text, so '45.0' must be 45.
    return label_text(float(text)) if re.fullmatch(r"-?\d+\.0+", text) and math.isfinite(float(text)) else text


def mentions(filters: Sequence[str], *columns: str) -> bool:
    """Whether a filter is on one of these columns, and so takes the place of a default."""
    return any(match and match[1] in columns for match in map(_FILTER.fullmatch, filters))


def note_dropped(label: str, *tables: FilteredTable) -> None:
    if dropped := " and ".join(filter(None, (table.summary() for table in tables))):
        note(f"In {label!r}, dropped {dropped}.")
