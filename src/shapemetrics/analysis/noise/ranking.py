"""What `sm.rank_models` returns."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, NamedTuple, TypeAlias

import numpy as np

from shapemetrics.core.distances import Distances
from shapemetrics.core.labels import positions
from shapemetrics.core.metric import Metric
from shapemetrics.core.result import Result, ResultTable
from shapemetrics.support.errors import InputError, counted
from shapemetrics.support.types import Array

if TYPE_CHECKING:
    import pandas as pd

Over: TypeAlias = Literal["subjects", "stimuli", "both"]


class Ceiling(NamedTuple):
    """The mean distance that no one model can beat, since the subjects differ, and a band for it."""

    value: float
    low: float
    high: float


class Difference(NamedTuple):
    """One model's mean distance less another's. It is negative where the first is the closer."""

    value: float
    low: float
    high: float
    # Two-sided, for this pair alone; and adjusted by Holm's method for all pairs of models.
    pvalue: float
    adjusted_pvalue: float


@dataclass(frozen=True, eq=False, repr=False)
class Ranking(Result):
    """Models in order of their mean distance from the recordings, as `sm.rank_models` returns them.

    `.to_frame()` has one row per model, closest first: its `distance`, `low` and `high`.

    Attributes
    ----------
    models : tuple of str
        The labels, closest first. `.best` is the first, whether or not its lead is significant.
    values, low, high : array
        In that order, each model's mean distance over the recordings, and its interval.
    ceiling : Ceiling or None
        With `.value`, `.low` and `.high`. One recording has none.
    distances : Distances
        Recordings × models, of kind 'corrected' if trial noise was removed.
    metric : metric
        The one that was used, which is the debiased form of CKA where the plain one cannot be tested.
    over : {'subjects', 'stimuli', 'both'}
    confidence : float
    scope : str
        What the intervals and tests allow for, and what they ignore.
    warnings : tuple of str
    """

    values: Array
    low: Array
    high: Array
    ceiling: Ceiling | None
    distances: Distances
    metric: Metric
    over: Over
    confidence: float
    scope: str
    models: tuple[str, ...]
    warnings: tuple[str, ...]
    # The fields of `Difference` × models × models, for the row's distance less the column's.
    _differences: Array

    @property
    def best(self) -> str:
        return self.models[0]

    def difference(self, a: object, b: object) -> Difference:
        """The mean distance of model `a` less that of `b`: `.value`, `.low`, `.high`, `.pvalue`, `.adjusted_pvalue`."""
        (row,), (column,) = positions([a], self.models), positions([b], self.models)
        if row == column:
            raise InputError(f"A difference takes two models, but both are {self.models[row]!r}. Name another.")
        return Difference(*self._differences[:, row, column].tolist())

    def differences(self) -> "pd.DataFrame":
        """A row for every two models, with the closer as `a`, and the fields of their `.difference(a, b)`."""
        rows, columns = np.triu_indices(len(self.models), 1)
        names = {"a": [self.models[k] for k in rows], "b": [self.models[k] for k in columns]}
        return ResultTable(
            names | dict(zip(Difference._fields, self._differences[:, rows, columns], strict=True))
        ).frame()

    def _table(self) -> ResultTable:
        columns = {"distance": self.values, "low": self.low, "high": self.high}
        return ResultTable(columns, self.models, index_name="model")

    def __repr__(self) -> str:
        lead = ""
        if len(self.models) > 1:
            pvalue = self.difference(*self.models[:2]).adjusted_pvalue
            lead = f", ahead of {self.models[1]!r} with adjusted p = {pvalue:.2g}"
        return (
            f"<Ranking of {counted(len(self.models), 'model')} under {self.metric!r}, over {self.over}: "
            f"{self.best!r} at {self.values[0]:.3g}{lead}>"
        )
