"""PERMANOVA of a factor after other terms: a linear model of the points that the distances imply.

The sums of squares are traces of projections of G = −½ J D² J (McArdle and Anderson 2001), so no coordinates are
needed and negative eigenvalues are kept. The null permutes the residuals of the model without the factor (Freedman and
Lane 1983).
"""

from typing import Any, NamedTuple

import numpy as np

from shapemetrics.analysis.covariates import FEW_VALUES, Column, codes_of, columns, finite_numbers, is_quantity
from shapemetrics.analysis.inference.permutations import Permutations
from shapemetrics.analysis.matrix import power_of_two
from shapemetrics.core.distances import Distances
from shapemetrics.support.errors import InputError, counted, listing, option_error
from shapemetrics.support.notes import note
from shapemetrics.support.types import Array

_BATCH_ENTRIES = 1 << 21
# A column of norm 1 of which other columns leave less than this is a combination of them.
_DEPENDENT = 1e-7
# A share of a sum of squares that rounding could account for.
_SLACK = 1e-10
# The share of the factor's variation that the other terms may explain without a warning: a variance inflation of 5.
_COLLINEAR = 0.8


class Term(NamedTuple):
    """One thing that is adjusted for."""

    name: str
    # 'covariate', 'factor' or, for the recorded numbers of neurons, 'log covariate'.
    role: str
    # Networks × columns of the design: a covariate's values, or an indicator for each level.
    design: Array


def read_terms(adjust: Any, distances: Distances) -> list[Term]:
    """The terms for anything that users may pass as `adjust`."""
    found = columns("adjust", adjust, distances)
    terms = []
    for place, column in enumerate(found, 1):
        name = column.name or (f"column {place}" if len(found) > 1 else "adjust")
        if not is_quantity("adjust", column):
            terms.append(Term(name, "factor", _indicators(codes_of(column))))
            continue
        values = finite_numbers("adjust", column, distances)[:, None]
        if column.counts_neurons:
            terms.append(Term(name, "log covariate", np.log(values)))
        else:
            _note_codes(name, column)
            terms.append(Term(name, "covariate", values / power_of_two(values)))
    return terms


def _note_codes(name: str, column: Column) -> None:
    """Warn of a few consecutive whole numbers that recur, such as the numbers of animals."""
    values = set(column)
    consecutive = not any(value % 1 for value in values) and max(values) - min(values) == len(values) - 1
    if consecutive and 2 < len(values) <= max(min(FEW_VALUES, len(column) - 1), len(column) / 2):
        note(
            f"{name!r} holds the whole numbers from {min(values):.0f} to {max(values):.0f}, and is adjusted for as a "
            "quantity, by a straight line. If they stand for classes, such as animals, give them as text."
        )


def _indicators(codes: Array) -> Array:
    return (codes[:, None] == np.arange(codes.max() + 1)).astype(float)


def _means(rows: Array, codes: Array) -> Array:
    """The mean of the rows that have each code."""
    sizes = np.bincount(codes)
    return np.add.reduceat(rows[np.argsort(codes, kind="stable")], sizes.cumsum() - sizes) / sizes[:, None]


def _within(rows: Array, codes: Array) -> Array:
    """Each row, less the mean of those with its code."""
    return rows - _means(rows, codes)[codes]


def _normalized(design: Array) -> Array:
    """The columns that vary by more than rounding, centred and of norm 1."""
    design = design[:, np.ptp(design, axis=0) > 1e-13 * np.abs(design).max(axis=0)]
    design = design - design.mean(axis=0)
    return design / np.linalg.norm(design, axis=0)


def _basis(design: Array) -> Array:
    """Orthonormal columns that span what is left of some normalised ones."""
    vectors, sizes, _ = np.linalg.svd(design, full_matrices=False)
    return vectors[:, sizes > _DEPENDENT]


class AdjustedModel:
    """The fit of a factor after blocks and other terms, with one observation for each unit: the mean of its members.

    Residuals of units of different sizes could not be exchanged member by member, hence the means. Blocks are fitted
    because differences between them would bias a covariate's slope, and what that left of the covariate in the
    residuals would pass for an effect of the factor.

    `squares` is the K × K squared distances and `unit_of` each network's unit. `levels` and `blocks` are per unit.
    """

    def __init__(self, squares: Array, terms: list[Term], unit_of: Array, levels: Array, blocks: Array) -> None:
        names = listing(dict.fromkeys(term.name for term in terms))
        noun = "networks" if len(levels) == len(unit_of) else "units"
        # Each `_within` takes out the blocks' means; with one block, that is the intercept.
        design = _means(_normalized(np.hstack([term.design for term in terms])), unit_of)
        others = _basis(_within(design, blocks))
        factor = _basis(_within(_normalized(_indicators(levels)), blocks))
        tested = _basis(factor - others @ (others.T @ factor))
        if not tested.size:
            raise InputError(
                f"The factor is wholly confounded with {names}: once that is adjusted for, nothing of the factor is "
                "left to test. If these are animals that each have one level, pass them as units instead."
            )
        fitted = int(blocks.max()) + 1 + others.shape[1] + tested.shape[1]
        self.df, self.residual_df = tested.shape[1], len(levels) - fitted
        if self.residual_df < 1:
            raise InputError(
                f"The factor, {names} and {'the blocks' if blocks.any() else 'the mean'} take {fitted} degrees of "
                f"freedom, which leaves no residual among {len(levels)} {noun}. That needs at least {fitted + 1} "
                f"{noun}, or fewer terms or levels in adjust."
            )
        _note_overlap(names, others, factor, tested)

        # The centroids of two units have the mean inner product of their members.
        products = -0.5 * _means(_means(squares, unit_of).T, unit_of)
        self.total = float(np.trace(products) - products.sum() / len(products))
        residuals = products
        for _ in range(2):  # rows, then columns
            residuals = _within(residuals, blocks)
            residuals = (residuals - others @ (others.T @ residuals)).T
        self._residuals, self._bases = residuals, np.hstack([tested, others])
        self._left = float(np.trace(residuals))
        # Rounding is relative to the distances, and the units' centroids may be much closer than those.
        self._rounding = 1e-13 * len(levels) * float(np.abs(products).max())
        between, residual = (float(sums[0]) for sums in self._sums(self._moved(np.arange(len(levels))[None])))
        if min(residual, self._left) < -self._rounding or self.total <= 0 < self._left - self._rounding:
            raise InputError(
                "These distances are so far from Euclidean that a sum of squares is negative, and F has no meaning. "
                "Adjust for less, or pass their square roots, np.sqrt(D), unless they were corrected for noise."
            )
        if self._left <= self._rounding:
            raise option_error("adjust", f"leaves no variation among the {noun} for the factor to account for.")
        self.between, self.residual = between, residual if residual > self._rounding else 0.0

    def count(self, permutations: Permutations, rng: np.random.Generator) -> tuple[int, int]:
        """How many permutations give an F as large as the observed one, and how many must, whatever the distances."""
        extreme = symmetries = 0
        for orders in permutations.batches(max(1, _BATCH_ENTRIES // self._bases.size), rng):
            moved = self._moved(orders)
            between, residual = self._sums(moved)
            # F* ≥ F, multiplied out, since a residual may be 0.
            excess = between * self.residual - self.between * residual
            slack = self._left * max(_SLACK * self._left, self._rounding)
            extreme += int((excess >= -slack).sum())
            # A symmetry maps the span of each basis to itself.
            overlaps = (moved[np.abs(excess) <= slack] @ self._bases) ** 2
            kept = overlaps[:, : self.df, : self.df].sum(axis=(1, 2)) + overlaps[:, self.df :, self.df :].sum((1, 2))
            symmetries += int((kept >= self._bases.shape[1] - _SLACK).sum())
        return extreme, symmetries

    def _moved(self, orders: Array) -> Array:
        """Permutations × basis vectors × units. To permute the design is to permute the residuals the other way."""
        return np.ascontiguousarray(self._bases[orders].transpose(0, 2, 1))

    def _sums(self, moved: Array) -> tuple[Array, Array]:
        """The factor's and the residual sums of squares, with the whole model fitted anew to each permutation.

        The blocks need no new fit: residuals that move within a block still sum to 0 there.
        """
        vectors = moved.reshape(-1, moved.shape[-1])
        explained = np.einsum("vu,vu->v", vectors @ self._residuals, vectors).reshape(len(moved), -1)
        return explained[:, : self.df].sum(axis=1), self._left - explained.sum(axis=1)


def _note_overlap(names: str, others: Array, factor: Array, tested: Array) -> None:
    """Warn if the other terms leave little of the factor. The last three arguments are orthonormal bases."""
    if lost := factor.shape[1] - tested.shape[1]:
        note(
            f"Some differences between the factor's levels are wholly confounded with {names}. The test leaves out "
            f"{counted(lost, 'degree')} of freedom, and has {tested.shape[1]} left."
        )
    elif (share := float(((others.T @ factor) ** 2).sum()) / factor.shape[1]) > _COLLINEAR:
        note(
            f"{share:.0%} of the factor's variation is accounted for by {names}, so the two are hard to tell apart. A "
            "large p is no evidence that the factor has no effect, and a small one relies on the adjustment's form."
        )
