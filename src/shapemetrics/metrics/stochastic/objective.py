"""The squared distance of one pair, as a function of the map T that takes the second side to the first."""

from abc import ABC, abstractmethod
from typing import NamedTuple, TypeAlias

import numpy as np

from shapemetrics.numerics.linalg import pad_columns
from shapemetrics.support.types import Array

# One representation in its basis, as a metric's objective wants it. Its 'rows' are those of `FactoredMoments.rows`.
# One that is searched on also has its 'means', without their weight.
Distributions: TypeAlias = dict[str, Array]
# For each of a stack of maps, the loss and its pull G. The loss falls by ⟨G, dT⟩, and the member of the group
# that maximises ⟨G, T⟩ is never worse than the map at which G was taken.
Slopes: TypeAlias = tuple[Array, Array]

# The entries of a working array that stay in a core's cache.
CACHED = 50_000


class ObjectiveCost(NamedTuple):
    """What a objective takes per stimulus."""

    # The float64 entries that it holds.
    held: int
    # For one step from one start: the entries of its largest working array, and the operations.
    working: int
    operations: float


class Objective(ABC):
    """The loss is the squared distance in units in which the pair has a size of about 1."""

    # The map that aligns the means is the best one.
    means_suffice = False
    # The rough loss is another function, not just a cheaper way to the true one.
    has_surrogate = False

    def __init__(self, first: Distributions, second: Distributions) -> None:
        self._sides = first, second
        self.width = max(first["rows"].shape[-1], second["rows"].shape[-1])
        self.stimuli = len(first["rows"])
        self.size = float(np.sqrt(self._variance(first) + self._variance(second))) or 1.0
        self.rows = [pad_columns(distributions["rows"] / self.size, self.width) for distributions in (first, second)]
        self.cross = self.rows[1][:, 0].T @ self.rows[0][:, 0]

    def _variance(self, distributions: Distributions) -> float:
        return float(
            (np.square(distributions["rows"]).sum() + np.square(distributions["unmatched"]).sum()) / self.stimuli
        )

    @abstractmethod
    def rough(self, maps: Array) -> Slopes:
        """Of a cheap loss whose minima lie near the true ones."""

    @abstractmethod
    def quick(self, maps: Array) -> Slopes:
        """Of the loss in float32."""

    @abstractmethod
    def exact(self, maps: Array) -> Slopes:
        """Of the loss, with all its digits however small it is."""

    @abstractmethod
    def loss(self, T: Array) -> float:
        """The exact loss of one map."""

    @abstractmethod
    def distance(self, loss: float) -> float:
        """The distance in the data's units."""

    @property
    def mean_products(self) -> Array:
        """Σ νᵀμ up to scale: unlike `cross`, it is there even where the means have no weight."""
        first, second = (pad_columns(distributions["means"] / self.size, self.width) for distributions in self._sides)
        return second.T @ first

    def odd_moments(self) -> list[Array]:
        """For each side, statistics × coordinates that change sign with a coordinate, in its units."""
        return [rows[:, 0] for rows in self.rows]

    def parts(self, entries: int) -> list[slice]:
        """Runs of stimuli that fit in the cache, given the entries that one takes."""
        step = max(CACHED // entries, 1)
        return [slice(start, start + step) for start in range(0, self.stimuli, step)]
