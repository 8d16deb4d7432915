"""Shape distances in a kernel's feature space."""

from dataclasses import KW_ONLY, dataclass

from shapemetrics.core.comparer import Comparer, Job
from shapemetrics.metrics.features.base import Step
from shapemetrics.metrics.features.kernel import DEFAULT_DEGREE, KernelChoice, KernelPCA, check_kernel, require_square
from shapemetrics.metrics.features.linear import PCA
from shapemetrics.metrics.linear import Whitened


@dataclass(frozen=True, repr=False)
class Kernel(Whitened):
    """`Linear` in the feature space of a kernel: from kernel Procrustes to regularised kernel CCA.

    The features Φ have ΦΦᵀ equal to the centred kernel matrix of the stimuli, so memory grows with the square of
    their number (Williams et al. 2021).

    Parameters
    ----------
    kernel : {'rbf', 'polynomial', 'linear'} or function
        With bandwidth b, 'rbf' is exp(−‖x − y‖² / 2b²) and 'polynomial' is (1 + x·y / b²)^degree, on centred
        responses. A function takes two arrays of stimuli × neurons, and returns the matrix between their rows.
    alpha : float
        From 0 (kernel CCA, which is vacuous at full rank) to 1 (kernel Procrustes).
    bandwidth : float, optional
        By default each representation's own median distance between stimuli.
    degree : int
        Of the polynomial.
    rank_tolerance : float, optional
        As for `Linear`, but 1e-5 by default.
    whitening, ground, center, n_components
        As for `Linear`. Principal components are taken before the kernel.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(30, 2))
    >>> round(sm.Kernel("rbf").distance(X, 3 * X[:, ::-1] + 1), 6)
    0.0
    """

    kernel: KernelChoice = "rbf"
    _: KW_ONLY
    alpha: float = 1.0
    bandwidth: float | None = None
    degree: int = DEFAULT_DEGREE

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set(**check_kernel(self.kernel, self.bandwidth, self.degree))

    def _steps(self) -> tuple[Step, ...]:
        return (
            *(() if self.n_components is None else (PCA(self.n_components, center=self.center),)),
            KernelPCA(self.kernel, bandwidth=self.bandwidth, degree=self.degree, center=self.center),
            self._whiten(),
        )

    def _comparer(self, job: Job) -> Comparer:
        if self.kernel != "linear":
            require_square(job.shapes[0][0], "kernel matrix")
        return super()._comparer(job)
