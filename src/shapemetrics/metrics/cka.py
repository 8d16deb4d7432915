"""Centred kernel alignment, as an angle."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from shapemetrics.core.comparer import Block, Comparer, Cost, Job, Prepared
from shapemetrics.core.metric import Method
from shapemetrics.core.representation import Representation
from shapemetrics.core.spec import option
from shapemetrics.core.traits import Citation, Description, Interval, NoInterval
from shapemetrics.metrics.features.base import Fit
from shapemetrics.metrics.features.kernel import (
    DEFAULT_DEGREE,
    KernelChoice,
    check_kernel,
    double_center,
    fit_kernel,
    is_scale_free,
    kernel_input,
    require_square,
)
from shapemetrics.metrics.features.linear import fit_first_steps
from shapemetrics.metrics.methods.ground import from_angles, ground_traits, require_variance, to_angles, unit
from shapemetrics.metrics.methods.options import CommonOptions, kernel_preparation, unless_truncated, up_to_rotation
from shapemetrics.metrics.methods.space import GeometricMetric
from shapemetrics.metrics.methods.unaligned import PairSpace, UnalignedMethod, VectorComparer
from shapemetrics.metrics.shape_metric import ground_metric
from shapemetrics.numerics.linalg import EPS, narrow_factor, norm, qr_factor, scaled_norm
from shapemetrics.numerics.products import cross_products, namespace, to_host
from shapemetrics.support.checks import check_flag
from shapemetrics.support.errors import InputError, TooFewStimuliError
from shapemetrics.support.types import Array, Shape

_KORNBLITH = Citation(
    "Kornblith et al. 2019",
    "Kornblith S, Norouzi M, Lee H, Hinton G (2019). Similarity of neural network representations revisited. ICML. "
    "arXiv:1905.00414.",
)
_SZEKELY = Citation(
    "Székely and Rizzo 2014",
    "Székely GJ, Rizzo ML (2014). Partial distance correlation with methods for dissimilarities. Annals of Statistics"
    " 42:2382–2412.",
)
# Where U-centring shrinks a Gram matrix by more than this (one stimulus dominates it), the formula cancels too many
# digits, and the U-centred matrix itself is computed, a few rows at a time.
_MOST_CANCELLATION = 30.0
_ENTRIES_AT_A_TIME = 1_000_000
# Gram triangles may take this many bytes beyond the responses' own size, where they save time.
_SPARE_MEMORY = 128_000_000


@dataclass(frozen=True, repr=False)
class CKA(CommonOptions):
    """The angle between two centred Gram matrices: arccos of centred kernel alignment (Kornblith et al. 2019).

    The linear kernel needs no stimuli × stimuli matrix where there are more stimuli than neurons.

    Parameters
    ----------
    kernel, bandwidth, degree
        As for `Kernel`, but linear by default.
    debiased : bool
        Use U-centred Gram matrices (Székely and Rizzo 2014), whose inner product is unbiased. Without it, unrelated
        representations look alike when there are more neurons than stimuli. It needs 4 stimuli.
    ground : {'angular', 'euclidean'}
        The Euclidean distance is that between the Gram matrices.
    center, n_components, preprocess
        As for `Procrustes`.

    Examples
    --------
    >>> X, Y = np.random.default_rng(0).normal(size=(2, 20, 500))
    >>> round(sm.CKA().distance(X, Y), 1), round(sm.CKA(debiased=True).distance(X, Y), 1)
    (0.3, 1.5)
    """

    kernel: KernelChoice = "linear"
    _: KW_ONLY
    debiased: bool = option(False, "Remove the bias of small samples.")
    bandwidth: float | None = None
    degree: int = DEFAULT_DEGREE

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set(**check_kernel(self.kernel, self.bandwidth, self.degree))
        self._set(debiased=check_flag("debiased", self.debiased))
        if self.debiased and not self.center:
            raise InputError("debiased=True is a way of centring, so it cannot go with center=False. Drop one of them.")

    def on_features(self) -> GeometricMetric:
        return ground_metric(self.ground)

    def _method(self) -> Method:
        interval: Interval = "u-statistic"
        if (self.kernel, self.ground, self.center) != ("linear", "angular", True):
            interval = NoInterval(
                "of CKA's forms, only the linear, centred and angular one has been shown to be covered"
            )
        linear = (self.kernel, self.center, self.n_components) == ("linear", True, None)
        # Debiasing needs each row's norm, and other kernels need each pair of rows.
        streams = self.kernel == "linear" and not self.debiased
        traits = ground_traits(
            self.ground,
            scale_free=is_scale_free(self.kernel, self.bandwidth),
            # A user's kernel need not be positive semidefinite.
            acute=not callable(self.kernel),
            matrices=up_to_rotation(self.center, self.kernel),
            streams=("spectra" if self.n_components else "grams") if streams else None,
            interval=unless_truncated(interval, n_components=self.n_components),
            debiasing="debiased=True" if self.center and not self.debiased else None,
            angle_between=("u-centred grams" if self.debiased else "grams") if linear else None,
        )
        centred = "centred" if self.center else "uncentred"
        description = Description(
            f"the distance between {centred} Gram matrices, the cosine of whose angle is {centred} kernel alignment "
            f"({_KORNBLITH.key})" + (f", debiased by U-centring ({_SZEKELY.key})" if self.debiased else ""),
            (_KORNBLITH, _SZEKELY) if self.debiased else (_KORNBLITH,),
            kernel_preparation(self.kernel, center=self.center, n_components=self.n_components),
        )
        return CKAMethod(self, traits, description, PairSpace(self))


class CKAMethod(UnalignedMethod):
    metric: CKA

    def check(self, shapes: Mapping[str, Shape]) -> None:
        label, (stimuli, *_) = next(iter(shapes.items()))
        if self.metric.debiased and stimuli < 4:
            raise TooFewStimuliError(
                f"{label!r} has {stimuli} stimuli, but debiased CKA needs 4. Use more, or debiased=False."
            )

    def responses(self, representation: Representation) -> Fit:
        """The responses that the kernel is evaluated on."""
        self.check({representation.label: representation.values.shape})
        center, n_components = self.metric.center, self.metric.n_components
        # Only PCA centres here, since the kernel may want the responses as they came.
        reduced = fit_first_steps(representation, center and n_components is not None, n_components)
        return kernel_input(self.metric.kernel, reduced, center)

    def matrix(self, representation: Representation) -> Array:
        """The centred Gram matrix, or zeros if centring leaves nothing but rounding."""
        metric, X = self.metric, self.responses(representation).values
        gram = fit_kernel(metric, X, representation.label).between(X, X)
        if not metric.center or (metric.kernel == "linear" and not metric.debiased):
            return gram
        noise = len(X) * EPS * scaled_norm(gram)
        gram = u_center(gram) if metric.debiased else double_center(gram)
        return gram if scaled_norm(gram) > noise else np.zeros_like(gram)

    def triangle(self, representation: Representation) -> Array:
        """The Gram matrix's lower triangle, times √2 off the diagonal so that it has the whole's inner products."""
        gram = self.matrix(representation)
        gram.flat[:: len(gram) + 1] /= np.sqrt(2)
        triangle = gram[np.tri(len(gram), dtype=bool)]
        triangle *= np.sqrt(2)
        return triangle

    def in_sample(self, job: Job) -> Comparer:
        """Products of neurons or of Gram matrices, whichever take less time and fit in memory."""
        metric, stimuli, count = self.metric, job.shapes[0][0], len(job.shapes)
        if metric.kernel == "linear":
            width = float(np.mean([min(shape[-1], metric.n_components or stimuli, stimuli) for shape in job.shapes]))
            # Operations per representation; packing a triangle costs about as much as 200 per entry.
            by_neurons = count * stimuli * width**2
            by_stimuli = stimuli**2 * (width + count + 200)
            if by_neurons < by_stimuli or 4 * count * stimuli * (stimuli - 2 * width) > _SPARE_MEMORY:
                return NeuronComparer(metric, self.responses, job)
        require_square(stimuli, "Gram matrix")
        return VectorComparer(self.triangle, metric.ground, job, about_pairs=True)


@dataclass
class NeuronComparer(Comparer):
    """Linear CKA from neurons × neurons products, with no stimuli × stimuli matrix.

    For centred A and B with Gram diagonals k and l, the inner product of the Gram matrices is ‖AᵀB‖², and that of the
    U-centred ones is ‖AᵀB‖² − m/(m − 2) k·l + Σk Σl / ((m − 1)(m − 2)), for m stimuli.
    A block's 'cancellation' is the factor by which U-centring shrank each Gram matrix, and so magnified its rounding.
    """

    metric: CKA
    responses: Callable[[Representation], Fit]
    job: Job

    device_arrays = ("features",)

    def prepare(self, representation: Representation) -> Prepared:
        fit = self.responses(representation)
        A = narrow_factor(fit.values, centered=fit.centered)
        scale = norm(A)
        A = unit(A, scale)
        size = plain = norm(A.T @ A)
        diagonal = np.einsum("ij,ij->i", A, A) if self.metric.debiased else np.zeros(0)
        if self.metric.debiased:
            size = math.sqrt(max(plain**2 + u_correction(diagonal @ diagonal, diagonal.sum() ** 2, len(A)), 0))
            if size * _MOST_CANCELLATION < plain:
                size = math.hypot(*map(norm, _u_centered_rows(A)))
                size *= size > len(A) * EPS * plain
        require_variance(size, self.metric.ground, fit.label)
        return {
            "features": unit(A, math.sqrt(size), self.job.precision).T,
            "diagonal": unit(diagonal, size),
            "norm": size * scale**2,
            "cancellation": plain / size if size else 1.0,
        }

    def compare(self, left: Block, right: Block, rows: Array, columns: Array) -> Array:
        products = cross_products(left["features"], right["features"], rows, columns)
        xp = namespace(products)
        cosines = to_host(xp.sum(products * products, axis=(1, 2), dtype=xp.float64))
        if self.metric.debiased:
            ours, theirs = left["diagonal"], right["diagonal"]
            totals = ours.sum(axis=1)[rows] * theirs.sum(axis=1)[columns]
            cosines += u_correction((ours @ theirs.T)[rows, columns], totals, ours.shape[1])

        def residual(k: int, sign: float) -> float:
            A, B = to_host(left["features"][int(rows[k])]).T, to_host(right["features"][int(columns[k])]).T
            if max(left["cancellation"][rows[k]], right["cancellation"][columns[k]]) > _MOST_CANCELLATION:
                return math.hypot(*(norm(sign * a - b) for a, b in zip(*map(_u_centered_rows, (A, B)), strict=True)))
            # AAᵀ − BBᵀ, in an orthonormal basis of the columns of both.
            first, second = np.hsplit(qr_factor(np.hstack([A, B])), [A.shape[1]])
            square = norm(sign * first @ first.T - second @ second.T) ** 2
            if self.metric.debiased:
                change = sign * left["diagonal"][rows[k]] - right["diagonal"][columns[k]]
                square += u_correction(change @ change, change.sum() ** 2, len(change))
            return math.sqrt(max(square, 0))

        amplification = left["cancellation"][rows] * right["cancellation"][columns]
        angles = to_angles(cosines, self.job.precision, residual, amplification=amplification)
        return from_angles(self.metric.ground, angles, left["norm"][rows], right["norm"][columns])

    def cost(self, shape: Shape) -> Cost:
        stimuli, width = shape[0], min(shape[0], shape[-1], self.metric.n_components or shape[-1])
        return Cost(
            prepared=stimuli * (np.dtype(self.job.precision).itemsize * width + 8 * self.metric.debiased),
            preparing=48 * stimuli * shape[-1],
            pair=24 * width**2,
            operations=(2 * stimuli + 100) * width**2,
            tile=48 * stimuli * width + 96 * width**2,
        )


def u_center(gram: Array) -> Array:
    """U-centre a symmetric matrix in place."""
    np.fill_diagonal(gram, 0)
    offsets = u_offsets(gram.sum(axis=0))
    gram -= offsets
    gram -= offsets[:, None]
    np.fill_diagonal(gram, 0)
    return gram


def u_offsets(sums: Array) -> Array:
    """What U-centring takes from each row and each column, given the rows' sums without the diagonal."""
    return (sums - sums.sum() / (2 * (len(sums) - 1))) / (len(sums) - 2)


def u_correction(products: Any, totals: Any, m: int) -> Any:
    """What U-centring adds to the inner product of two Gram matrices, from k·l and Σk Σl of their diagonals."""
    return totals / ((m - 1) * (m - 2)) - m / (m - 2) * products


def _u_centered_rows(A: Array) -> Iterator[Array]:
    """The U-centred AAᵀ, a few rows at a time."""
    offsets = u_offsets(A @ A.sum(axis=0) - np.einsum("ij,ij->i", A, A))
    step = max(_ENTRIES_AT_A_TIME // len(A), 1)
    for start in range(0, len(A), step):
        part = A[start : start + step] @ A.T - offsets - offsets[start : start + step, None]
        np.fill_diagonal(part[:, start:], 0)
        yield part
