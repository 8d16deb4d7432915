"""Kernels between stimuli, as `Kernel` and `CKA` use them, and coordinates in a kernel's feature space."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Literal, TypeAlias

import numpy as np

from shapemetrics.core.representation import represent
from shapemetrics.metrics.features.base import BuiltInMap, Fit
from shapemetrics.metrics.features.linear import centered
from shapemetrics.numerics.linalg import EPS, norm
from shapemetrics.numerics.rank import RankCutoff
from shapemetrics.support.checks import check_choice, check_flag, check_integer, check_number
from shapemetrics.support.errors import InputError, option_error
from shapemetrics.support.memory import require_memory
from shapemetrics.support.notes import captured
from shapemetrics.support.types import Array

KernelChoice: TypeAlias = Literal["rbf", "polynomial", "linear"] | Callable[[Array, Array], Array]

DEFAULT_DEGREE = 2
# Singular values come from eigenvalues here, so they have half the usual digits.
KERNEL_RANK_TOLERANCE = 1e-5
# A matrix, its centred copy, and the eigensolver's vectors and workspace.
_COPIES = 5


def check_kernel(kernel: Any, bandwidth: float | None, degree: int) -> dict[str, Any]:
    """The three options, checked against each other."""
    if not callable(kernel):
        check_choice("kernel, unless it is a function of two arrays,", kernel, ("rbf", "polynomial", "linear"))
    if bandwidth is not None:
        bandwidth = check_number("bandwidth", bandwidth, 1e-100, 1e100)
        if kernel not in ("rbf", "polynomial"):
            raise option_error(
                "bandwidth", "applies to kernel='rbf' and kernel='polynomial' only. Choose one, or drop it."
            )
    degree = check_integer("degree", degree)
    if degree != DEFAULT_DEGREE and kernel != "polynomial":
        raise option_error("degree", "applies to kernel='polynomial' only. Choose that kernel, or drop it.")
    return {"kernel": kernel, "bandwidth": bandwidth, "degree": degree}


def is_scale_free(kernel: KernelChoice, bandwidth: float | None) -> bool:
    """Whether scaling the responses at most scales the kernel matrix. A user's kernel may have a length of its own."""
    return bandwidth is None and not callable(kernel)


def require_square(stimuli: int, what: str, copies: float = _COPIES) -> None:
    """Refuse work on stimuli × stimuli matrices that cannot fit in memory."""
    require_memory(
        int(8 * copies * stimuli**2),
        f"Working on the {stimuli:,} × {stimuli:,} {what}",
        "Use fewer stimuli, or a metric that works in neuron space: Procrustes, Linear, GULP or linear CKA.",
    )


def double_center(matrix: Array) -> Array:
    """Centre a symmetric matrix's rows and columns, in place."""
    means = matrix.mean(axis=0)
    means -= means.mean() / 2
    matrix -= means
    matrix -= means[:, None]
    return matrix


@dataclass(frozen=True, eq=False)
class FittedKernel:
    """A kernel with its bandwidth settled on one representation's fitting stimuli.

    Where the result will be centred, the constant 1 is left out of it, which saves digits at wide bandwidths.
    """

    kernel: KernelChoice
    bandwidth: float
    degree: int
    centered: bool
    label: str

    def between(self, X: Array, Y: Array) -> Array:
        """The matrix of k(x, y), for the rows of X and of Y. The caller may write to it."""
        if callable(self.kernel):
            return self._call(self.kernel, X, Y)
        if self.kernel == "linear":
            return X @ Y.T
        if self.kernel == "polynomial":
            return self._polynomial(X @ Y.T)
        exponents = squared_distances(X, Y)
        exponents *= -0.5 / self.bandwidth**2
        return (np.expm1 if self.centered else np.exp)(exponents, out=exponents)

    def diagonal(self, X: Array) -> Array:
        """k(x, x) for each row."""
        chunks = np.array_split(X, -(-len(X) // 256))
        return np.concatenate([np.diagonal(self.between(chunk, chunk)) for chunk in chunks])

    def _polynomial(self, products: Array) -> Array:
        products /= self.bandwidth**2
        # Horner's rule for (1 + p)^degree − 1.
        values = products.copy()
        with np.errstate(over="ignore", invalid="ignore"):
            for _ in range(self.degree - 1):
                values += products * (values + 1)
        if not np.abs(values).max() < 1e100:
            raise InputError(f"The polynomial kernel of {self.label!r} overflows. Lower degree or raise bandwidth.")
        return values if self.centered else values + 1

    def _call(self, function: Callable[[Array, Array], Array], X: Array, Y: Array) -> Array:
        returned = function(X.copy(), Y.copy())
        # Warnings about responses, such as that they look like a kernel matrix, do not apply.
        with captured():
            matrix = represent(returned, f"the kernel matrix of {self.label}").values
        if matrix.shape != (len(X), len(Y)):
            raise InputError(
                f"The kernel returned shape {matrix.shape} for {len(X)} and {len(Y)} stimuli. It must take two arrays "
                "of stimuli × neurons, and return one value for each pair of their rows."
            )
        if X is Y and np.abs(matrix - matrix.T).max() > 1e-6 * np.abs(matrix).max():
            raise InputError(f"The kernel matrix of {self.label!r} is not symmetric. Use a symmetric kernel.")
        return matrix.copy()


def fit_kernel(options: Any, X: Array, label: str) -> FittedKernel:
    """Settle the kernel that `options` (a metric or a feature map) describes."""
    require_square(len(X), f"kernel matrix of {label!r}")
    bandwidth = options.bandwidth
    if bandwidth is None:
        bandwidth = _median_distance(X) if options.kernel in ("rbf", "polynomial") else 1.0
    return FittedKernel(options.kernel, bandwidth, options.degree, options.center, label)


def squared_distances(X: Array, Y: Array) -> Array:
    """‖x − y‖² between rows, as ‖x‖² + ‖y‖² − 2x·y, which is one matrix product."""
    from scipy.spatial.distance import cdist

    origin = Y.mean(axis=0)
    B = Y - origin
    A = B if X is Y else X - origin
    sums = np.einsum("ij,ij->i", A, A)[:, None] + np.einsum("ij,ij->i", B, B)
    squares = A @ B.T
    squares *= -2
    squares += sums
    # Products cancel between responses that nearly coincide, such as saturated ones: those need their differences.
    sums *= 1e-6
    cancelled = squares < sums
    if X is Y:
        np.fill_diagonal(squares, 0)
        np.fill_diagonal(cancelled, False)
    for row in np.flatnonzero(cancelled.any(axis=1)):
        squares[row, cancelled[row]] = cdist(X[row, None], Y[cancelled[row]], "sqeuclidean")[0]
    return squares


def _median_distance(X: Array) -> float:
    """The median over pairs of stimuli; where most pairs coincide, the median over those that do not."""
    distances = np.sqrt(squared_distances(X, X)[np.tri(len(X), k=-1, dtype=bool)])
    if not distances.any():
        return 1.0
    return float(np.median(distances) or np.median(distances[distances > 0]))


@dataclass(frozen=True, repr=False)
class KernelPCA(BuiltInMap):
    """Features Φ with ΦΦᵀ the centred kernel matrix. See `sm.Kernel` for the kernels and the options.

    Their axes are arbitrary, so use them with the orthogonal group.

    Examples
    --------
    >>> X, Y = np.random.default_rng(0).normal(size=(2, 20, 3))
    >>> sm.ShapeMetric(features=sm.features.KernelPCA("rbf")).distance(X, Y) == sm.Kernel("rbf").distance(X, Y)
    True
    """

    kernel: KernelChoice = "rbf"
    _: KW_ONLY
    bandwidth: float | None = None
    degree: int = DEFAULT_DEGREE
    center: bool = True

    def __post_init__(self) -> None:
        self._set(**check_kernel(self.kernel, self.bandwidth, self.degree), center=check_flag("center", self.center))

    def _fit(self, data: Fit, any_basis: bool) -> Fit:
        data = kernel_input(self.kernel, data, self.center)
        if self.kernel == "linear":
            return replace(data, cutoff=RankCutoff(data.cutoff.noise, KERNEL_RANK_TOLERANCE))
        X, kernel = data.values, fit_kernel(self, data.values, data.label)
        gram = kernel.between(X, X)
        means, noise = gram.mean(axis=0), 2 * EPS * norm(gram)
        squares, vectors = np.linalg.eigh(double_center(gram) if self.center else gram)
        if squares[0] < -max(1e-6 * squares[-1], len(X) * noise):
            raise InputError(
                f"The kernel matrix of {data.label!r} has a negative eigenvalue ({squares[0]:.3g}), so the kernel has "
                "no feature space. Use a positive semidefinite kernel."
            )
        if squares[-1] <= len(X) * noise:
            return data.then(np.zeros((len(X), 1)), lambda new: (np.zeros((len(new), 1)), 0.0))
        # Negative eigenvalues show how large the noise among the positive ones is.
        real = np.flatnonzero(squares > max(EPS * squares[-1], -squares[0]))[::-1][: len(X) - self.center]
        singular, vectors = np.sqrt(squares[real]), vectors[:, real]

        def step(new: Array) -> tuple[Array, float]:
            # The Nyström extension. What it misses of each new stimulus's k(x, x) is variance that the fit never saw.
            cross, own = kernel.between(new, X), kernel.diagonal(new)
            if self.center:
                own = own - 2 * cross.mean(axis=1) + means.mean()
                cross = cross - cross.mean(axis=1, keepdims=True) - means + means.mean()
            features = cross @ (vectors / singular)
            # Coordinates below the tolerance are noise, which would be subtracted from the exact total.
            features[:, singular < 1e-7 * singular[0]] = 0
            return features, max(own.sum() - norm(features) ** 2, 0.0)

        cutoff = RankCutoff(np.sqrt(noise), KERNEL_RANK_TOLERANCE)
        return data.then(vectors * singular, step, cutoff=cutoff, centered=self.center)

    def _width(self, stimuli: int, neurons: int) -> int:
        return neurons if self.kernel == "linear" else stimuli


def kernel_input(kernel: KernelChoice, data: Fit, center: bool) -> Fit:
    """What a kernel is evaluated on: centred responses for ours, and the responses as they are for a user's."""
    moved = centered(data, center and not callable(kernel))
    # The RBF kernel ignores the mean, and subtracting it would round away the differences between tiny responses.
    return data if kernel == "rbf" and moved.values.any() else moved
