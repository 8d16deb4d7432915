"""A first reading of a collection: how noisy each recording is, and how many repeats it has."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from shapemetrics.analysis.noise.repeats import as_trials, noise_ratio
from shapemetrics.core.matching import Item
from shapemetrics.support.notes import captured
from shapemetrics.support.threads import map_threads
from shapemetrics.support.types import Array


class Survey(NamedTuple):
    """What is found in one recording."""

    # None where it has too few repeats.
    ratio: float | None
    # Of repeats per stimulus. Both are 0 where there are no trials.
    fewest: int
    most: int
    # The fewest runs that any stimulus was in, or 0 where none were given.
    runs: int
    # Equal for two recordings that have as many repeats of each stimulus.
    design: int = 0


def survey(items: Sequence[Item], n_jobs: int | None) -> dict[str, Survey]:
    """By label. Only those that may hold trials are read."""

    def examine(item: Item) -> Survey:
        if len(item.shape) != 3:
            return Survey(None, 0, 0, runs=0)
        one = as_trials(item.read())
        counts = [len(repeats) for repeats in one.repeats or ()]
        runs = [len(np.unique(own)) for own in one.runs or ()]
        return Survey(noise_ratio(one), min(counts), max(counts), min(runs, default=0), hash(tuple(counts)))

    with captured():
        return dict(zip((item.label for item in items), map_threads(examine, items, n_jobs), strict=True))


def repeat_counts(item: Item) -> Array | None:
    """The number of repeats of each stimulus, or None for what is not trials."""
    if len(item.shape) != 3:
        return None
    with captured():
        return np.array([len(repeats) for repeats in as_trials(item.read()).repeats or ()])
