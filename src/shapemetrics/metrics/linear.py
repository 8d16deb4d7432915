"""The distances between Procrustes and canonical correlation analysis."""

from dataclasses import dataclass
from typing import Any

from shapemetrics.core.metric import Method
from shapemetrics.core.spec import option, required_option
from shapemetrics.core.traits import Description, Interval, NoInterval, Traits
from shapemetrics.metrics.features.linear import Whiten, Whitening, first_steps
from shapemetrics.metrics.groups.orthogonal import OrthogonalSolver
from shapemetrics.metrics.methods.aligned import AlignedMethod
from shapemetrics.metrics.methods.ground import ground_traits
from shapemetrics.metrics.methods.options import CommonOptions, kernel_preparation, unless_truncated, up_to_rotation
from shapemetrics.metrics.methods.space import AlignedSpace, GeometricMetric
from shapemetrics.metrics.procrustes import Procrustes


@dataclass(frozen=True, repr=False, kw_only=True)
class Whitened(CommonOptions):
    """The options of the metrics that whiten and then rotate."""

    alpha: float
    whitening: Whitening = option("relative", "Relative to the data's scale, or the published form.")
    rank_tolerance: float | None = option(None, "Singular values below this share of the largest count as zero.")

    def __post_init__(self) -> None:
        super().__post_init__()
        checked = self._whiten()
        self._set(alpha=checked.alpha, whitening=checked.whitening, rank_tolerance=checked.rank_tolerance)

    def on_features(self) -> GeometricMetric:
        return Procrustes(ground=self.ground, center=False)

    def _whiten(self) -> Whiten:
        return Whiten(self.alpha, whitening=self.whitening, rank_tolerance=self.rank_tolerance, center=self.center)

    def _has_units(self) -> bool:
        """Whether alpha means something else for responses in other units."""
        return self.whitening == "absolute" and 0 < self.alpha < 1

    def _traits(self, *, scale_free: bool = True, **others: Any) -> Traits:
        scale_free = scale_free and not self._has_units()
        return ground_traits(
            self.ground, aligns=True, scale_free=scale_free, acute=True, whitening=1 - self.alpha, **others
        )

    def _description(self, summary: str, kernel: object = "linear") -> Description:
        sentences = kernel_preparation(kernel, center=self.center, n_components=self.n_components)
        if self.alpha < 1:
            sentences += (f"Features were {'partly' if self.alpha else 'fully'} whitened before the alignment.",)
        return Description(summary, preparation=sentences)


@dataclass(frozen=True, repr=False)
class Linear(Whitened):
    """The Procrustes distance after partial whitening, which forgives ever more linear distortion.

    Each non-zero singular value σ of the centred responses becomes ρ^α (ασ/ρ + 1 − α), where ρ is their root mean
    square. At α = 0 the angle is arccos(Σ canonical correlations / √(r₁r₂)), for ranks r (Williams et al. 2021).

    Parameters
    ----------
    alpha : float
        From 0 (canonical correlation analysis) to 1 (Procrustes).
    whitening : {'relative', 'absolute'}
        'absolute' is the published form, ασ + 1 − α, whose α changes meaning with the data's units and the number
        of stimuli. The two agree at 0 and 1.
    rank_tolerance : float, optional
        Singular values at or below this share of the largest count as zero. By default, those do that the
        rounding of the data's own type could explain.
    ground, center, n_components, preprocess
        As for `Procrustes`.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(30, 2))
    >>> [round(sm.Linear(alpha).distance(X, X * [1, 5]), 2) for alpha in (1, 0.5, 0)]
    [0.54, 0.28, 0.0]
    """

    alpha: float = required_option("From 0 (whiten fully, as CCA does) to 1 (not at all).")

    def _method(self) -> Method:
        interval: Interval = "cross-fitted"
        if self._has_units():
            interval = NoInterval(
                "absolute whitening changes its meaning with the number of stimuli, so use whitening='relative'"
            )
        interval = unless_truncated(interval, n_components=self.n_components, rank_tolerance=self.rank_tolerance)
        description = self._description(
            "a shape distance that whitens the responses to the degree set by alpha (0 gives canonical correlation "
            "analysis, 1 Procrustes) before the best orthogonal alignment"
        )
        space = AlignedSpace(self, (*first_steps(self.center, self.n_components), self._whiten()), OrthogonalSolver())
        procrustes = (self.alpha, self.center, self.n_components, self.rank_tolerance) == (1, True, None, None)
        traits = self._traits(
            equivariant=True,
            matrices=up_to_rotation(self.center),
            streams="spectra",
            interval=interval,
            angle_between="shapes" if procrustes else None,
        )
        return AlignedMethod(self, traits, description, space)
