"""The distances between Procrustes and canonical correlation analysis."""

from dataclasses import dataclass

from shapemetrics.metrics.features.base import Step
from shapemetrics.metrics.features.linear import Whiten, Whitening, first_steps
from shapemetrics.metrics.groups.base import Group
from shapemetrics.metrics.groups.orthogonal import Orthogonal
from shapemetrics.metrics.methods.options import CommonOptions
from shapemetrics.metrics.methods.space import ShapeSpace
from shapemetrics.metrics.procrustes import Procrustes
from shapemetrics.metrics.recipe import Recipe
from shapemetrics.support.types import Shape


@dataclass(frozen=True, repr=False, kw_only=True)
class Whitened(CommonOptions, Recipe):
    """What the metrics share that whiten and then rotate."""

    alpha: float
    whitening: Whitening = "relative"
    rank_tolerance: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        checked = self._whiten()
        self._set(alpha=checked.alpha, whitening=checked.whitening, rank_tolerance=checked.rank_tolerance)

    def on_features(self) -> ShapeSpace:
        return Procrustes(ground=self.ground, center=False)

    def _whiten(self) -> Whiten:
        return Whiten(self.alpha, whitening=self.whitening, rank_tolerance=self.rank_tolerance, center=self.center)

    def _steps(self) -> tuple[Step, ...]:
        return *first_steps(self.center, self.n_components), self._whiten()

    def _group(self, shape: Shape) -> Group:
        return Orthogonal()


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
    ground, center, n_components
        As for `Procrustes`.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(30, 2))
    >>> [round(sm.Linear(alpha).distance(X, X * [1, 5]), 2) for alpha in (1, 0.5, 0)]
    [0.54, 0.28, 0.0]
    """

    alpha: float
