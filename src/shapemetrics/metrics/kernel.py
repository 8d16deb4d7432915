"""Shape distances in a kernel's feature space."""

from dataclasses import KW_ONLY, dataclass

from shapemetrics.core.comparer import Comparer, Job
from shapemetrics.core.metric import Method
from shapemetrics.core.spec import option
from shapemetrics.metrics.features.kernel import (
    DEFAULT_DEGREE,
    KernelChoice,
    KernelPCA,
    check_kernel,
    is_scale_free,
    require_square,
)
from shapemetrics.metrics.features.linear import PCA
from shapemetrics.metrics.groups.orthogonal import OrthogonalSolver
from shapemetrics.metrics.linear import Whitened
from shapemetrics.metrics.methods.aligned import AlignedMethod
from shapemetrics.metrics.methods.options import up_to_rotation
from shapemetrics.metrics.methods.space import AlignedSpace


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
    whitening, ground, center, n_components, preprocess
        As for `Linear`. Principal components are taken before the kernel.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(30, 2))
    >>> round(sm.Kernel("rbf").distance(X, 3 * X[:, ::-1] + 1), 6)
    0.0
    """

    kernel: KernelChoice = option("rbf", "The kernel between stimuli.")
    _: KW_ONLY
    alpha: float = 1.0
    bandwidth: float | None = option(
        None,
        "The length scale of the rbf and polynomial kernels, in the data's units. "
        "By default, each representation's median distance between stimuli.",
    )
    degree: int = option(DEFAULT_DEGREE, "The power of the polynomial kernel.")

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set(**check_kernel(self.kernel, self.bandwidth, self.degree))

    def _method(self) -> Method:
        steps = (
            *(() if self.n_components is None else (PCA(self.n_components, center=self.center),)),
            KernelPCA(self.kernel, bandwidth=self.bandwidth, degree=self.degree, center=self.center),
            self._whiten(),
        )
        traits = self._traits(
            scale_free=is_scale_free(self.kernel, self.bandwidth),
            equivariant=True,
            matrices=up_to_rotation(self.center, self.kernel),
        )
        description = self._description(
            "the shape distance that remains after the best orthogonal alignment in a kernel's feature space",
            self.kernel,
        )
        method = AlignedMethod if self.kernel == "linear" else KernelMethod
        return method(self, traits, description, AlignedSpace(self, steps, OrthogonalSolver()))


class KernelMethod(AlignedMethod):
    """Refuses a job whose kernel matrices cannot fit, before any is computed."""

    def comparer(self, job: Job) -> Comparer:
        require_square(job.shapes[0][0], "kernel matrix")
        return super().comparer(job)
