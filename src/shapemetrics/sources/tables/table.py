"""One representation from a table."""

from dataclasses import dataclass
from typing import Any

from shapemetrics.core.trials import Trials
from shapemetrics.sources.conditions import Labels
from shapemetrics.support.types import Array


@dataclass(frozen=True, eq=False)
class Table:
    # What is added to the file's label: a sheet, a recording, or nothing.
    name: tuple[str, ...]
    values: Array
    rows: Labels | None
    neurons: Labels | None
    how: str
    # The rows are trials, and their labels are conditions.
    trials: bool = False
    numbered: bool = False
    # Warnings, kept with the table because it is parsed once and may be listed many times.
    notes: tuple[str, ...] = ()

    def load(self, nan_padded: bool) -> Any:
        """A copy, since the table is kept for the next call."""
        if self.trials:
            return Trials(self.values.copy(), self.rows, nan_padded=nan_padded)
        if self.rows is None:
            return self.values.copy()
        import pandas as pd

        return pd.DataFrame(self.values, index=list(self.rows), columns=self.neurons and list(self.neurons), copy=True)
