"""The two kinds of interval that `Traits.interval` names: cross-fitted, and from a U-statistic."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from shapemetrics.analysis.intervals.jackknife import (
    TINY,
    Bounds,
    ConfidenceBound,
    IntervalSettings,
    angle_bounds,
    fisher,
    standard_error,
)
from shapemetrics.core.comparer import Block, Cost, Prepared, stack
from shapemetrics.core.metric import Metric, method_of, split_preprocess
from shapemetrics.core.representation import Representation
from shapemetrics.metrics.features.base import Fit
from shapemetrics.metrics.features.linear import centered
from shapemetrics.metrics.groups.base import Solver
from shapemetrics.metrics.methods.ground import require_variance, unit
from shapemetrics.metrics.methods.space import AlignedSpace, restrict
from shapemetrics.numerics.compiled import calls
from shapemetrics.numerics.linalg import narrow_factor, norm
from shapemetrics.numerics.products import Packed
from shapemetrics.support.notes import note
from shapemetrics.support.types import Array, Shape

# The sums of `inner_products` cancel, so they resolve no smaller angle than this.
_RESOLUTION = 1e-5
# Nor a smaller squared norm of a Gram matrix, for responses of unit norm.
_EMPTY = 1e-13
# A squared residual below this share of the squared norm takes a more accurate alignment than the kernel's.
_CLOSE = 1e-4
_LOT_ENTRIES = 2**19


def confidence_bound(
    metric: Metric, shapes: Sequence[Shape], settings: IntervalSettings, *, upper: bool
) -> ConfidenceBound:
    """The lower or upper bound for a metric that has an interval, for all pairs among these shapes."""
    stage, plain = split_preprocess(metric)
    method = method_of(plain)
    if method.traits.interval == "u-statistic":
        return UStatisticBound(settings, upper, stage)
    pairs, fits = math.comb(len(shapes), 2), int(settings.fold_of.max()) + 2
    widths = [min(shape[0], shape[-1]) for shape in shapes]
    compiled = pairs > 1 and calls.is_worthwhile(pairs * fits, widths, vectors=True)
    return CrossFittedBound(
        settings, upper, stage, method.space, method.space.group(shapes[0]), method.traits.whitening, compiled
    )


@dataclass
class CrossFittedBound(ConfidenceBound):
    """For metrics that fit an alignment: the lower bound is the in-sample distance's, the upper the held-out one's.

    No alignment beats the fitted one in sample, so the in-sample distance is at most what the population's best
    alignment gives there. No alignment beats that one in the population, so a held-out distance is on average too
    large. With the alignment held fixed, both are functions of sums over stimuli, and leaving a stimulus out is a
    subtraction.
    """

    space: AlignedSpace
    group: Solver
    # As in `Traits`: how far the features are whitened, from 0 to 1.
    whitening: float
    # The job repays loading the compiled kernel.
    compiled: bool = False

    def __post_init__(self) -> None:
        fold_of = self.settings.fold_of
        folds = [fold_of == fold for fold in range(fold_of.max() + 1)] if self.upper else []
        # For each fold, the rows that are fitted on and those that are held out.
        self.splits = [(np.flatnonzero(~held), np.flatnonzero(held)) for held in folds]
        # The stimuli's groups, in the order in which they are measured.
        self.codes = self.settings.codes[np.concatenate([held for _, held in self.splits] or [np.arange(len(fold_of))])]

    def prepare(self, representation: Representation) -> Prepared:
        """The features for each fit: one per fold for the upper bound, and one on all stimuli for the lower.

        'fitted k' and 'measured k' are stimuli × 'widths'[k]: the features on which alignment k is fitted, and those
        on which it is measured. For the lower bound these are the same, and only the second is kept. For each
        measured stimulus, 'squares' is its squared norm, and 'unmatched' the part in directions that its fit never saw.
        """
        any_basis = self.group.any_basis
        means = Representation(representation.label, representation.matrix(), representation.eps)
        # Roots are taken trial by trial, and scales are fitted anew for each fold.
        whole = representation if self.stage.steps else means
        fitted, measured, unmatched = [], [], []
        for fitting, held in self.splits:
            split = self.stage(replace(whole.take(fitting), test=whole.take(held)))
            assert split.test is not None
            fit = self.space.fit(split, any_basis=any_basis, warn=False)
            if not (self.group.mixes and _has_full_rank(fit)):
                fit = restrict(fit, self.group, any_basis=any_basis)
            new, unseen = _hold_out(fit, split.test.values)
            # Whitening sets the norm of the fitting stimuli as a whole, so fewer of them are each larger.
            shrink = (len(fitting) / len(means.values)) ** self.whitening
            fitted.append(fit.values)
            measured.append(new * math.sqrt(shrink))
            unmatched.append(unseen * shrink)
        if not self.upper:
            fit = self.space.fit(self.stage(whole), any_basis=any_basis)
            measured.append(narrow_factor(fit.values, centered=fit.centered) if any_basis else fit.values)
            unmatched.append(np.zeros(len(fit.values)))
            if self.whitening and not np.ptp(means.values, axis=0).all():
                note(
                    "Some neurons do not vary on these stimuli. If they respond to others, however rarely, whitening "
                    "gives them weight in the population, and the interval can miss: it holds for the neurons that "
                    "vary here. Drop the silent ones, or use Procrustes().",
                    representation.label,
                )

        unseen = np.concatenate(unmatched)
        squares = np.concatenate([_row_squares(features) for features in measured]) + unseen
        size = math.sqrt(squares.sum())
        require_variance(size, self.space.ground, representation.label)
        scale = 1 / size if self.space.ground == "angular" else self.group.weight(measured[0].shape[1])
        return {
            "squares": squares * scale**2,
            "unmatched": unseen * scale**2,
            "widths": np.array([features.shape[1] for features in measured]),
            **{f"fitted {k}": features for k, features in enumerate(fitted)},
            **{f"measured {k}": features * scale for k, features in enumerate(measured)},
        }

    def bounds(self, first: Prepared, second: Prepared) -> Bounds:
        only = np.zeros(1, dtype=np.intp)
        return Bounds(*(float(end[0]) for end in self._bounds(stack([first]), stack([second]), only, only)))

    def compare(self, left: Block, right: Block, rows: Array, columns: Array) -> Array:
        # Lots that fill the kernel's lanes, and if they can, stay in the cache.
        step = 8 * max(_LOT_ENTRIES // (8 * len(self.codes) * left["measured 0"].shape[2]), 1)
        lots = (self._bounds(left, right, rows[k : k + step], columns[k : k + step]) for k in range(0, len(rows), step))
        return np.concatenate([found.high if self.upper else found.low for found in lots])

    def _residuals(self, left: Block, right: Block, rows: Array, columns: Array, fit: int) -> Array:
        """Pairs × measured stimuli: the squared residuals under this fit's alignment."""
        measured = f"measured {fit}"
        fitted = f"fitted {fit}" if self.upper else measured
        widths = np.column_stack([left["widths"][rows, fit], right["widths"][columns, fit]])
        squares, found = np.empty((len(rows), left[measured].shape[1])), np.zeros(len(rows), dtype=bool)
        entries = left[fitted].shape[2] * right[fitted].shape[2]
        if self.group.by_polar_factor and calls.takes(len(rows), entries, worthwhile=self.compiled, vectors=True):
            maps = left[fitted][rows].mT @ right[fitted][columns]
            found = calls.polar_factors(Packed.of(maps)._replace(shapes=widths))
            A, B = left[measured][rows], right[measured][columns]
            moved = B @ maps.mT
            # What a narrower A has no room for.
            beyond = (_row_squares(B) - _row_squares(moved)) * (widths[:, :1] < widths[:, 1:])
            squares = _row_squares(A - moved) + np.maximum(beyond, 0)
            found &= squares.sum(axis=1) > _CLOSE * _row_squares(B).sum(axis=1)
        for pair in np.flatnonzero(~found):
            i, j, (p, q) = rows[pair], columns[pair], widths[pair]
            best = self.group.align(left[fitted][i, :, :p], right[fitted][j, :, :q])
            squares[pair] = best.residual_squares(left[measured][i, :, :p], right[measured][j, :, :q])
        return squares

    def _bounds(self, left: Block, right: Block, rows: Array, columns: Array) -> Bounds:
        """With an array over these pairs in each field."""
        residuals = [self._residuals(left, right, rows, columns, fit) for fit in range(left["widths"].shape[1])]
        errors = np.hstack(residuals) + left["unmatched"][rows] + right["unmatched"][columns]
        # 3 × pairs × groups of stimuli: each group's part of ‖A − B‖², ‖A‖² and ‖B‖².
        sizes = np.bincount(self.codes)
        by_group = np.array([errors, left["squares"][rows], right["squares"][columns]])[..., np.argsort(self.codes)]
        parts = np.add.reduceat(by_group, np.cumsum(sizes) - sizes, axis=2)

        z = _fisher_from_squares(*parts.sum(axis=2))
        error, critical = standard_error(_fisher_from_squares(*_without_each(parts)), self.settings.confidence)
        if self.upper:
            widening = _widening_for_folds(z, critical * error)
        else:
            ranks = np.maximum(left["widths"][rows, 0], right["widths"][columns, 0])
            widening = self._widening_for_whitening(ranks, len(sizes))
        if self.space.ground == "angular":
            return angle_bounds(z, widening * critical * error)

        # A Euclidean distance is bounded on a log scale, so we jackknife the mean squared residual as a ratio.
        totals, stimuli = parts[0].sum(axis=1, keepdims=True), len(self.codes)
        apart = totals[:, 0] > TINY * parts[1:].sum(axis=(0, 2))
        left_out = (totals - parts[0]) / np.where(totals > 0, totals, 1) * stimuli / (stimuli - sizes)
        error, critical = standard_error(left_out, self.settings.confidence)
        margin = apart * widening * critical * error / 2
        return Bounds(*(np.sqrt(totals[:, 0]) * np.exp(np.minimum(sign * margin, 100)) for sign in (0, -1, 1)))

    def _widening_for_whitening(self, ranks: Array, units: int) -> Array:
        """How much to widen the lower end, since whitening is learned too, which the jackknife does not see.

        Each stimulus has a leverage of rank / stimuli on it. The power is the one that restored coverage.
        """
        leverage = self.whitening * np.minimum(ranks, units - 1) / units
        return 1 / (1 - leverage) ** 2

    def cost(self, shape: Shape) -> Cost:
        rows, fits = shape[0], max(len(self.splits), 1)
        full = self.space.width or shape[-1]
        width = min(full, rows) if self.group.any_basis else full
        prepared = 8 * rows * (fits * width + 2)
        operations = fits * (4 * rows * width**2 + 40 * width**3 + 1e6)
        pair, tile = 32 * rows * (width + 6) + 48 * width**2, 16 * rows * width + 16 * width**2
        return Cost(prepared, 2 * prepared + 64 * rows * full, pair, operations, tile)


def _widening_for_folds(z: Array, margin: Array) -> Array:
    """How much to widen the upper end, since each fold is also fitted on by the others.

    Where the two sides have next to nothing in common, that doubles the variance of the held-out cosine, and the
    jackknife sees half. The effect fades once the cosine stands clear of 0.
    """
    doubtful = math.sqrt(2) * margin
    return np.sqrt(1 + np.divide(doubtful, z, out=np.ones_like(z), where=z > doubtful) ** 2)


def _has_full_rank(fit: Fit) -> bool:
    """Whether the features are plainly of full rank, which a Cholesky factor shows sooner than their spectrum."""
    if fit.values.shape[1] >= len(fit.values):
        return False
    gram = fit.values.T @ fit.values
    gram.flat[:: len(gram) + 1] -= max(4 * fit.cutoff.noise**2, 1e-10 * np.trace(gram))
    try:
        np.linalg.cholesky(gram)
    except np.linalg.LinAlgError:
        return False
    return True


def _hold_out(fit: Fit, responses: Array) -> tuple[Array, Array]:
    """The features of new stimuli, and each one's squared norm along directions that the fit never saw."""
    features, dropped = fit.transform(responses)
    if dropped <= TINY * norm(features) ** 2:
        return features, np.zeros(len(responses))
    return features, np.array([fit.transform(row[None])[1] for row in responses])


def _row_squares(matrix: Array) -> Array:
    return np.einsum("...j,...j->...", matrix, matrix)


def _without_each(parts: Array) -> Array:
    """The sums of each row, with each entry left out in turn."""
    return np.maximum(parts.sum(axis=-1, keepdims=True) - parts, 0)


def _fisher_from_squares(errors: Array, first: Array, second: Array) -> Array:
    """Fisher's z from ‖A − B‖², ‖A‖² and ‖B‖². A side with no variance is at a right angle."""
    a, b = np.sqrt(first), np.sqrt(second)
    scale = np.where(a * b > 0, 2 * a * b, np.inf)
    return fisher((errors - (a - b) ** 2) / scale, ((a + b) ** 2 - errors) / scale)


class UStatisticBound(ConfidenceBound):
    """For linear CKA, which fits no alignment.

    The inner product of U-centred Gram matrices is unbiased (Székely and Rizzo 2014), so the debiased angle is centred
    on the population's, and both bounds come from its jackknife.
    """

    def prepare(self, representation: Representation) -> Prepared:
        A = narrow_factor(centered(Fit.start(self.stage(representation)), True).values, centered=True)
        require_variance(norm(A), "angular", representation.label)
        A = unit(A, norm(A))
        return {"features": A, "width": A.shape[1], "products": inner_products(A, A)}

    def bounds(self, first: Prepared, second: Prepared) -> Bounds:
        A, B = (side["features"][:, : side["width"]] for side in (first, second))
        if min(first["products"].min(), second["products"].min()) < _EMPTY:
            # One or two stimuli carry all of a side's variance, so the others say nothing of the angle.
            return Bounds(math.pi / 2, 0.0, math.pi / 2)
        cosines = inner_products(A, B) / np.sqrt(first["products"] * second["products"])
        z = fisher(1 - cosines, 1 + cosines)
        error, critical = standard_error(z[1:], self.settings.confidence)
        centre, margin = float(z[0]), critical * error
        # Near 0 the cosine behaves as a square, whose error grows with it, so a larger one is harder to rule out.
        extra = margin**2 / (2 * (max(centre, 0) + error)) if error else 0.0
        found = angle_bounds(centre, margin)._replace(low=angle_bounds(centre, margin + extra).low)
        return Bounds(*map(float, (found.value, 0.0, 10 * _RESOLUTION) if found.value < _RESOLUTION else found))

    def cost(self, shape: Shape) -> Cost:
        rows, width = shape[0], min(shape[0], shape[-1])
        return Cost(8 * rows * (width + 1), 48 * rows * shape[-1], 64, 4 * rows * width**2 + 1e7, 32 * rows * width)


def inner_products(A: Array, B: Array) -> Array:
    """The inner product of the U-centred Gram matrices of A and B, which are centred and have m rows.

    There are 1 + m values: that on all stimuli, and then those with each left out in turn.
    With K and L the Gram matrices without their diagonals, that is ⟨K, L⟩ − 2 K1·L1 / (m − 2) + ΣK ΣL / (m − 1)(m − 2).
    Centring makes K1 the negative of the diagonal, so no m × m matrix is needed.
    """
    m, a, b = len(A), np.einsum("ij,ij->i", A, A), np.einsum("ij,ij->i", B, B)
    # The row sums of K∘L, and K·L1 + L·K1.
    rows = np.einsum("ij,ij->i", A @ (A.T @ B), B) - a * b
    through = 2 * a * b - A @ (b @ A) - B @ (a @ B)
    whole = rows.sum() - 2 * (a @ b) / (m - 2) + a.sum() * b.sum() / ((m - 1) * (m - 2))
    sums = a @ b - a * b - through + rows
    totals = (a.sum() - 2 * a) * (b.sum() - 2 * b)
    return np.append(whole, rows.sum() - 2 * rows - 2 * sums / (m - 3) + totals / ((m - 2) * (m - 3)))
