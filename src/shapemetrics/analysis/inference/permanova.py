"""A permutation test of whether a factor accounts for the distances."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from shapemetrics.analysis.covariates import FEW_VALUES, Column, columns, combined_codes, level_codes
from shapemetrics.analysis.inference.adjustment import AdjustedModel, Term, read_terms
from shapemetrics.analysis.inference.permutations import Permutations, Relabellings
from shapemetrics.analysis.matrix import as_metric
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


@dataclass(frozen=True, repr=False)
class AdjustedPermanova(Permanova):
    """What `sm.permanova` returns with `adjust`. It has the attributes of a `Permanova` too.

    `.to_frame()` has them all as one row.

    Attributes
    ----------
    r_squared : float
        The share of the total sum of squares that the factor adds to what was adjusted for.
    partial_r_squared : float
        The factor's share of what the adjustment leaves.
    df, residual_df : int
        The degrees of freedom of F.
    adjusted_for : tuple of str
        Each term and what it was taken as, such as 'age (covariate)' or 'sex (factor)', and 'blocks' if there are any.
    """

    partial_r_squared: float
    df: int
    residual_df: int
    adjusted_for: tuple[str, ...]

    def _table(self) -> ResultTable:
        return ResultTable.row(vars(self) | {"adjusted_for": ", ".join(self.adjusted_for)})

    def __repr__(self) -> str:
        tried = f"{'exact, all ' if self.exact else ''}{self.n_permutations:,} permutations"
        return (
            f"<Permanova after {', '.join(self.adjusted_for)}: F {self.statistic:.3g}, "
            f"partial R² {self.partial_r_squared:.3f}, p {self.pvalue:.3g} ({tried})>"
        )


@warns_once
def permanova(
    D: Any,
    factor: Any,
    *,
    adjust: Any = None,
    blocks: Any = None,
    units: Any = None,
    n_permutations: int = 9999,
    random_state: RandomState = 0,
) -> Permanova | AdjustedPermanova:
    """Test whether networks at one level of a factor are closer than chance would make them (Anderson 2001).

    With K networks in L levels, T = Σ d² / K over all pairs, W = Σ d² / n over the pairs within each level of n
    networks, and F = ((T − W) / (L − 1)) / (W / (K − L)). The p-value is the share of relabellings, the observed one
    included, whose F is as large. Levels that differ in spread alone can also give a small one.

    With `adjust`, F compares linear models with and without the factor (McArdle and Anderson 2001), and the residuals
    of the one without it are permuted (Freedman and Lane 1983). The p-value is then approximate, even if every
    permutation is tried. Blocks are adjusted for too, and each unit counts once, as the mean of its members.

    Parameters
    ----------
    D : Distances, data frame or array
        K × K distances of any kind.
    factor : sequence, mapping, Series or str
        Each network's level, or the name of a column of `D.metadata`. Given several columns, or a list of names,
        each combination is a level.
    adjust : as factor, optional
        What to allow for first. Each column is a term of its own: numbers are a covariate, which enters linearly, and
        text, booleans and categoricals are a factor. 'neurons' is the logarithm of the number of neurons, unless the
        metadata has such a column. The count also changes the spread of the distances, which no covariate removes:
        confirm the result on `sm.subsampled_pairwise`.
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
        With `.statistic`, `.r_squared`, `.pvalue`, `.exact`, `.smallest_pvalue` and `.to_frame()`. With `adjust`, also
        `.partial_r_squared`, `.df`, `.residual_df` and `.adjusted_for`.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> networks = rng.normal(size=(2, 40, 3))[[0, 1] * 5] + 0.5 * rng.normal(size=(10, 40, 3))
    >>> result = sm.permanova(sm.pairwise(networks), ["V1", "V4"] * 5)
    >>> result.exact, result.pvalue == 1 / 126
    (True, True)
    >>> sm.permanova(sm.pairwise(networks), ["V1", "V4"] * 5, adjust={"age": rng.uniform(2, 9, size=10)})
    <Permanova after age (covariate): F 18.1, partial R² 0.721, p 0.0087 (9,999 permutations)>
    """
    n_permutations, rng = check_integer("n_permutations", n_permutations), check_random_state(random_state)
    distances = as_metric(
        D,
        "Noisier recordings are also estimated less well, which alone can set a group apart. Where repeats "
        "differ between the groups, test distances at equal counts (--equal-counts) instead.",
    )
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
    if adjust is not None:
        terms = read_terms(adjust, distances)
        return _adjusted(squares, terms, unit_of, levels, block_of[first], n_permutations, rng)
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


def _adjusted(
    squares: Array,
    terms: list[Term],
    unit_of: Array,
    levels: Array,
    blocks: Array,
    n_permutations: int,
    rng: np.random.Generator,
) -> AdjustedPermanova:
    """The test after other terms. `levels` and `blocks` are per unit."""
    model, permutations = AdjustedModel(squares, terms, unit_of, levels, blocks), Permutations(blocks, n_permutations)
    extreme, symmetries = model.count(permutations, rng)
    described = [f"{term.name} ({term.role})" for term in terms] + ["blocks"] * bool(blocks.any())
    return AdjustedPermanova(
        statistic=model.between / model.df * model.residual_df / model.residual if model.residual else np.inf,
        r_squared=model.between / model.total,
        pvalue=permutations.share(extreme),
        exact=permutations.exact,
        n_permutations=permutations.tried,
        smallest_pvalue=permutations.smallest_pvalue(symmetries),
        partial_r_squared=model.between / (model.between + model.residual),
        df=model.df,
        residual_df=model.residual_df,
        adjusted_for=tuple(dict.fromkeys(described)),
    )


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
