"""Columns of NWB's tables, and filters on them."""

import math
import operator
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from shapemetrics.core.labels import label_text
from shapemetrics.sources.options import Limits
from shapemetrics.support.checks import is_missing
from shapemetrics.support.errors import InputError, counted, listing
from shapemetrics.support.types import Array

_COMPARISONS = {">=": operator.ge, "<=": operator.le, ">": operator.gt, "<": operator.lt}
_FILTER = re.compile(r"\s*(.+?)\s*(>=|<=|==|!=|=|>|<)\s*(.+?)\s*")


@dataclass
class Rows:
    """A table of which rows are dropped in turn, each for the first reason that applies."""

    table: Any
    noun: str
    limits: Limits
    extra: Mapping[str, Array] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.limits.check_array((len(self.table),), f"The table {self.table.name!r}")
        self.kept: Array = np.ones(len(self.table), bool)
        self.reasons: list[str] = []

    def column(self, name: str) -> Array:
        if name in self.extra:
            return self.extra[name]
        if name != "id" and name not in self.table.colnames:
            raise InputError(f"The table {self.table.name!r} has no column {name!r}. It has {self.names()}.")
        column = self.table.id if name == "id" else self.table[name]
        if hasattr(column, "target") or len(np.shape(column.data)) != 1:
            raise InputError(f"The column {name!r} has several values for each {self.noun}. Choose one that has one.")
        self.limits.check_array((len(column.data),), f"The column {name!r}")
        return np.asarray(column.data[:])

    def names(self) -> str:
        return listing([*self.table.colnames, *self.extra], 40)

    def drop(self, bad: Array, reason: str) -> None:
        if count := int((bad & self.kept).sum()):
            self.reasons.append(f"{count:,} {reason}")
            self.kept &= ~bad
        if not self.kept.any():
            raise InputError(f"None of its {counted(len(self.kept), self.noun)} is left: {', '.join(self.reasons)}.")

    def apply(self, filters: Sequence[str]) -> None:
        for text in filters:
            self.drop(~self._passes(text), f"failing {text!r}")

    def summary(self) -> str:
        dropped = int((~self.kept).sum())
        return f"{dropped:,} of {counted(len(self.kept), self.noun)} ({', '.join(self.reasons)})" if dropped else ""

    def _passes(self, text: str) -> Array:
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
    if text.lower() in ("", "nan", "null"):
        return None
    # The Allen Institute's files hold some numbers as text, so '45.0' must be 45.
    return label_text(float(text)) if re.fullmatch(r"-?\d+\.0+", text) and math.isfinite(float(text)) else text
