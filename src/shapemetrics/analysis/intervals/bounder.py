"""One end of an interval, as a comparer, so that the engine can compute it for all pairs."""

from abc import abstractmethod
from dataclasses import dataclass

import numpy as np

from shapemetrics.analysis.intervals.jackknife import Bounds
from shapemetrics.core.comparer import Block, Comparer, Prepared
from shapemetrics.support.types import Array


@dataclass(frozen=True, eq=False)
class Design:
    """How the stimuli are resampled. One design serves all pairs."""

    # Each stimulus's group and fold, as numbers from 0.
    codes: Array
    fold_of: Array
    confidence: float


@dataclass
class Bounder(Comparer):
    design: Design
    # Whether this is the upper end, which comes from the held-out distance.
    upper: bool

    @abstractmethod
    def bounds(self, first: Prepared, second: Prepared) -> Bounds:
        """For two prepared representations, which may be padded with zeros."""

    def compare(self, left: Block, right: Block, rows: Array, columns: Array) -> Array:
        pairs = (
            self.bounds({name: left[name][i] for name in left}, {name: right[name][j] for name in right})
            for i, j in zip(rows, columns, strict=True)
        )
        return np.array([found.high if self.upper else found.low for found in pairs])
