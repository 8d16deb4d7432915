"""A permutation test of whether a factor accounts for the distances."""

import math
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from shapemetrics.analysis.covariates import FEW_VALUES, Column, columns, combined_codes, level_codes
from shapemetrics.analysis.matrix import as_distances
from shapemetrics.core.result import Result, ResultTable
from shapemetrics.support.checks import RandomState, check_integer, check_random_state
from shapemetrics.support.errors import InputError
from shapemetrics.support.notes import note, warns_once
from shapemetrics.support.types import Array

_BATCH_ENTRIES = 1 << 21
# Up to this many levels, a matrix product is faster than gathering the pairs within each.
_FEW_LEVELS = 8


@dataclass(frozen=True, repr=False)
class Permanova(Result):
    """What `sm.permanova` returns.

    `.to_frame()` has the attributes as one row.

    Attributes
    ----------
    statistic : float
        The pseudo-F.
    r_squared : float
        The share of the total sum of squares that lies between the levels.
    pvalue : float
    exact : bool
        Whether every distinct relabelling was tried.
    n_permutations : int
        How many were tried.
    smallest_pvalue : float
        The least that this design and this many permutations can give.
    """

    statistic: float
    r_squared: float
    pvalue: float
    exact: bool
    n_permutations: int
    smallest_pvalue: float

    def _table(self) -> ResultTable:
        return ResultTable.row(vars(self))

    def __repr__(self) -> str:
        tried = f"{'exact, all ' if self.exact else ''}{self.n_permutations:,} relabellings"
        return f"<Permanova: F {self.statistic:.3g}, R² {self.r_squared:.3f}, p {self.pvalue:.3g} ({tried})>"


@warns_once
def permanova(
    D: Any,
    factor: Any,
    *,
    blocks: Any = None,
    units: Any = None,
    n_permutations: int = 9999,
    random_state: RandomState = 0,
) -> Permanova:
    """Test whether networks at one level of a factor are closer than chance would make them (Anderson 2001).

    With K networks in L levels, T = Σ d² / K over all pairs, W = Σ d² / n over the pairs within each level of n
    networks, and F = ((T − W) / (L − 1)) / (W / (K − L)). The p-value is the share of relabellings, the observed one
    included, whose F is as large. Levels that differ in spread alone can also give a small one.

    Parameters
    ----------
    D : Distances, data frame or array
        K × K distances of any kind.
    factor : sequence, mapping, Series or str
        Each network's level, or the name of a column of `D.metadata`. Given several columns, or a list of names,
        each combination is a level.
    blocks : as factor, optional
        Levels move only within a block. Use it where each animal is measured at several levels.
    units : as factor, optional
        A unit's members move together. Use it where several recordings share one assignment of the factor.
    n_permutations : int
        The number of random relabellings. If no more distinct ones exist, all are tried and the p-value is exact.
    random_state : int or Generator

    Returns
    -------
    Permanova
        With `.statistic`, `.r_squared`, `.pvalue`, `.exact`, `.smallest_pvalue` and `.to_frame()`.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> networks = rng.normal(size=(2, 40, 3))[[0, 1] * 5] + 0.5 * rng.normal(size=(10, 40, 3))
    >>> result = sm.permanova(sm.pairwise(networks), ["V1", "V4"] * 5)
    >>> result.exact, result.pvalue == 1 / 126
    (True, True)
    """
    n_permutations, rng = check_integer("n_permutations", n_permutations), check_random_state(random_state)
    distances = as_distances(D)
    count, values = len(distances), distances.values
    factors = columns("factor", factor, distances)
    level_of = combined_codes(factors)
    block_of = np.zeros_like(level_of) if blocks is None else level_codes("blocks", blocks, distances)
    unit_of = np.arange(count) if units is None else level_codes("units", units, distances)
    _check_design(level_of, block_of, unit_of, distances.labels)
    if not values.any():
        raise InputError("Every distance is 0, so there is no variation for a factor to account for.")
    first = np.unique(unit_of, return_index=True)[1]
    for column in factors:
        _note_quantity(column, len(first))
    levels, relabellings = level_of[first], Relabellings(level_of[first], block_of[first])
    if (distinct := relabellings.count()) == 1:
        raise InputError(
            "No relabelling changes which networks share a level, so nothing can be tested. If the factor is constant "
            "within each block, pass those as units instead. Otherwise a level needs more than one unit."
        )
    squares = (values / values.max()) ** 2
    within_of, batch = _within_sums(squares, unit_of, levels)
    total, within = float(squares.sum()) / (2 * count), float(within_of(levels[None])[0])
    batches: Iterator[Array]
    if exact := distinct <= n_permutations:
        table = relabellings.every()
        tried, batches = distinct, (table[start : start + batch] for start in range(0, distinct, batch))
    else:
        tried, batches = n_permutations, relabellings.sample(n_permutations, batch, rng)
    # F falls as W rises. The slack keeps rounding from breaking ties.
    extreme = sum(int((within_of(rows) <= within * (1 + 1e-10)).sum()) for rows in batches)
    pvalue, smallest = (extreme / tried, 1 / tried) if exact else ((extreme + 1) / (tried + 1), 1 / (tried + 1))
    if distinct <= 20:
        note(
            f"This design has only {distinct} distinct relabellings, so p cannot fall below {1 / distinct:.3g}, "
            "however large the effect. It can show no significance: that needs more blocks or units."
        )
    n_levels = int(levels.max()) + 1
    statistic = (total - within) / (n_levels - 1) * (count - n_levels) / within if within else np.inf
    return Permanova(statistic, 1 - within / total, pvalue, exact, tried, smallest)


def _note_quantity(column: Column, n_units: int) -> None:
    """Warn if a factor looks like measurements. With a tie or two, those pass `_check_design` as many small levels."""
    if column.categorical or not all(isinstance(value, int | float) for value in column):
        return
    distinct = len(set(column))
    if distinct > max(2, n_units / 2) and (distinct > FEW_VALUES or any(value % 1 for value in column)):
        note(
            f"factor looks like a quantity, but each of its {distinct} values is a level, and their order is ignored. "
            "R² grows with the number of levels. For a quantity, use sm.predict."
        )


def _check_design(level_of: Array, block_of: Array, unit_of: Array, labels: tuple[str, ...]) -> None:
    if not level_of.any():
        raise InputError("factor has one level only, so there is nothing to compare. It needs at least 2.")
    if level_of.max() + 1 == len(labels):
        raise InputError(
            "factor gives every network a level of its own. It must sort them into classes; for a quantity, "
            "use sm.predict."
        )
    # For each network, the first member of its unit.
    leader = np.unique(unit_of, return_index=True)[1][unit_of]
    for codes, what, remedy in (
        (level_of, "levels of the factor", "If each animal is measured at several levels, pass the animals as blocks."),
        (block_of, "blocks", "Give the units of different blocks different names, as units=['mouse', 'session'] does."),
    ):
        if (split := np.flatnonzero(codes != codes[leader])).size:
            raise InputError(
                f"{labels[leader[split[0]]]!r} and {labels[split[0]]!r} are in one unit, but in different {what}. "
                f"{remedy}"
            )


def _within_sums(squares: Array, unit_of: Array, levels: Array) -> tuple[Callable[[Array], Array], int]:
    """A function that computes W, the sum of squares within levels, and the batch size that bounds its memory.

    The function takes relabellings × units of levels and returns a W for each row. `squares` is the K × K squared
    distances, `unit_of` each network's unit, and `levels` each unit's observed level.
    """
    sizes, quotas = np.bincount(unit_of).astype(float), np.bincount(levels)
    order, starts = np.argsort(unit_of, kind="stable"), np.cumsum([0, *np.bincount(unit_of)[:-1]])
    # Units × units: half the sum of d² between their members, since a sum over a level meets each pair twice.
    sums = np.add.reduceat(np.add.reduceat(squares[np.ix_(order, order)], starts), starts, axis=1) / 2

    def by_product(rows: Array) -> Array:
        members = ((rows == level).astype(float) for level in range(len(quotas)))
        return np.sum([np.einsum("ru,ru->r", m @ sums, m) / (m @ sizes) for m in members], axis=0)

    def by_gathering(rows: Array) -> Array:
        members = np.split(rows.argsort(axis=1), quotas.cumsum()[:-1], axis=1)
        return np.sum(
            [sums[m[:, :, None], m[:, None]].sum(axis=(1, 2)) / sizes[m].sum(axis=1) for m in members], axis=0
        )

    if len(quotas) <= _FEW_LEVELS:
        return by_product, max(1, _BATCH_ENTRIES // len(levels))
    return by_gathering, max(1, _BATCH_ENTRIES // max(int(quotas.max()) ** 2, len(levels)))


class Relabellings:
    """The ways to permute the units' levels within blocks, given each unit's level and block as codes.

    Two that differ only in the names of the levels partition the units alike and have the same F, so they count as one.
    """

    def __init__(self, levels: Array, blocks: Array) -> None:
        self._levels, self._blocks = levels, blocks
        # The quotas, blocks × levels: how many units of each block have each level. No relabelling changes them.
        self._quota = np.zeros((blocks.max() + 1, levels.max() + 1), dtype=np.intp)
        np.add.at(self._quota, (blocks, levels), 1)

    def count(self) -> int:
        """The product of the blocks' multinomial coefficients, over the ways to swap levels of equal quotas."""
        arrangements = math.prod(
            math.factorial(sum(row)) // math.prod(map(math.factorial, row)) for row in self._quota.tolist()
        )
        alike = Counter(map(tuple, self._quota.T.tolist()))
        return arrangements // math.prod(map(math.factorial, alike.values()))

    def every(self) -> Array:
        """All distinct relabellings, as relabellings × units.

        A breadth-first search extends every partial relabelling by one unit at a time, and the rows are then read
        back from the leaves. Levels with equal quotas are interchangeable, so to avoid repeats a level may be used
        only once the previous such level has been.
        """
        # before[level] is the previous level with the same quotas, or −1.
        last: dict[bytes, int] = {}
        before = np.arange(self._quota.shape[1])
        for level, quotas in enumerate(self._quota.T):
            before[level], last[quotas.tobytes()] = last.get(quotas.tobytes(), -1), level
        used, steps = np.zeros((1, len(before)), dtype=bool), []
        for block, quota in enumerate(self._quota):
            left = np.tile(quota, (len(used), 1))
            for unit in np.flatnonzero(self._blocks == block):
                parents, levels = np.nonzero((left > 0) & (used[:, before] | (before < 0)))
                left, used, rows = left[parents], used[parents], np.arange(len(parents))
                left[rows, levels] -= 1
                used[rows, levels] = True
                steps.append((unit, parents, levels))
        table, rows = np.empty((len(used), len(self._levels)), dtype=np.intp), np.arange(len(used))
        for unit, parents, levels in reversed(steps):
            table[:, unit], rows = levels[rows], parents[rows]
        return table

    def sample(self, count: int, batch: int, rng: np.random.Generator) -> Iterator[Array]:
        """`count` uniformly random relabellings, in arrays of at most `batch` × units."""
        # Sorting by block plus a random fraction shuffles within blocks, and `places` restores the units' order.
        places = np.argsort(np.argsort(self._blocks, kind="stable"))
        for start in range(0, count, batch):
            keys = self._blocks + rng.random((min(batch, count - start), len(places)))
            yield self._levels[keys.argsort(axis=1)[:, places]]
