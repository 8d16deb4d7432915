"""GULP: how differently ridge regression predicts from two representations."""

from dataclasses import KW_ONLY, dataclass

import numpy as np

from shapemetrics.core.comparer import Comparer, Job
from shapemetrics.core.metric import Method, Metric, PreprocessedComparer, method_of
from shapemetrics.core.representation import Representation
from shapemetrics.core.spec import option
from shapemetrics.core.traits import Citation, Description, Traits
from shapemetrics.metrics.cka import CKA
from shapemetrics.metrics.features.kernel import require_square
from shapemetrics.metrics.features.linear import fit_first_steps
from shapemetrics.metrics.methods.options import preparation, up_to_rotation
from shapemetrics.metrics.methods.unaligned import UnalignedMethod
from shapemetrics.numerics.linalg import norm
from shapemetrics.support.checks import check_flag, check_number
from shapemetrics.support.errors import TooFewStimuliError
from shapemetrics.support.notes import note
from shapemetrics.support.types import Array

_BOIX = Citation(
    "Boix-Adserà et al. 2022",
    "Boix-Adserà E, Lawrence H, Stepaniants G, Rigollet P (2022). GULP: a prediction-based metric between "
    "representations. NeurIPS. arXiv:2210.06545.",
)


@dataclass(frozen=True, repr=False)
class GULP(Metric):
    """A bound on how far the predictions of ridge regression differ between two sides (Boix-Adserà et al. 2022).

    For centred X with m stimuli, scaled to ‖X‖² = m, the hat matrix is H = X (XᵀX/m + ridge·I)⁻¹ Xᵀ/m. The distance
    is ‖H₁ − H₂‖, which the authors' code returns squared. It needs no stimuli × stimuli matrix.

    Parameters
    ----------
    ridge : float
        Directions with less than this share of the variance count for little. At 0 all count alike, as in CCA.
    center, preprocess
        As for `Procrustes`.

    Examples
    --------
    >>> X = np.array([[1, 1], [1, -1], [-1, 1], [-1, -1]])
    >>> round(sm.GULP(0).distance(X, X[:, 0]), 9), round(sm.GULP(1).distance(X, X[:, 0]) ** 2 * 36, 9)
    (1.0, 5.0)
    """

    ridge: float = option(0.01, "The penalty of the regression, as a share of the total variance.")
    _: KW_ONLY
    center: bool = True

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set(ridge=check_number("ridge", self.ridge, 0, 1e50), center=check_flag("center", self.center))

    def _method(self) -> Method:
        description = Description(
            f"the GULP distance, between the hat matrices of ridge regression on the responses ({_BOIX.key})",
            (_BOIX,),
            preparation(center=self.center),
        )
        traits = Traits(
            takes="responses",
            kind="distance",
            ground="euclidean",
            ignores_scale=True,
            grows_with=("neurons",),
            matrices=up_to_rotation(self.center),
            streams="spectra",
        )
        return GULPMethod(self, traits, description, space=None)


class GULPMethod(UnalignedMethod):
    """H is the Gram matrix of a factor, so the distance is CKA's Euclidean one between the two factors."""

    metric: GULP

    def factor(self, representation: Representation) -> Representation:
        """U √(s / (s + ridge)), for the left singular vectors U and each one's share s of the variance."""
        fit = fit_first_steps(representation, self.metric.center, None)
        left, singular, _ = fit.svd()
        if not len(singular):
            raise TooFewStimuliError(f"{fit.label!r} has no variance, so GULP cannot scale it. Leave it out.")
        if len(singular) == len(left) - fit.centered and not self.metric.ridge:
            note(
                "At ridge=0 this comparison is vacuous: with as many independent neurons as stimuli, the distance "
                "depends on the ranks alone. Use more stimuli, or a ridge above 0.",
                fit.label,
            )
        shares = (singular / norm(fit.values)) ** 2
        weights = shares / (shares + self.metric.ridge)
        return Representation(fit.label, left * np.sqrt(weights))

    def matrix(self, representation: Representation) -> Array:
        require_square(len(representation.values), "hat matrix")
        factor = self.factor(representation).values
        return factor @ factor.T

    def in_sample(self, job: Job) -> Comparer:
        return PreprocessedComparer(self.factor, method_of(CKA(ground="euclidean", center=False)).comparer(job))
