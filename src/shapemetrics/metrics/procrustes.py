"""The Procrustes distance."""

from dataclasses import dataclass, replace

from shapemetrics.metrics.features.base import Step
from shapemetrics.metrics.features.linear import first_steps
from shapemetrics.metrics.groups.base import Group
from shapemetrics.metrics.groups.orthogonal import Orthogonal, Rotations
from shapemetrics.metrics.methods.options import CommonOptions
from shapemetrics.metrics.recipe import Recipe
from shapemetrics.support.checks import check_flag
from shapemetrics.support.types import Shape


@dataclass(frozen=True, repr=False, kw_only=True)
class Procrustes(CommonOptions, Recipe):
    """The distance after the best rotation or reflection of one side's neurons.

    For centred responses A and B, and s the sum of the singular values of AᵀB, the angular distance is
    arccos(s / ‖A‖‖B‖) and the Euclidean one √(‖A‖² + ‖B‖² − 2s). Unequal widths are padded with zeros
    (Williams et al. 2021).

    Parameters
    ----------
    reflections : bool
        With False, only rotations are allowed (Kendall's shape space), and the widths must be equal.
    ground : {'angular', 'euclidean'}
        The angle in radians, which ignores overall scale, or the distance in the responses' units.
    center : bool
        Subtract each neuron's mean.
    n_components : int, optional
        Reduce each representation to this many principal components first.

    Examples
    --------
    >>> P = np.array([[2, 0], [-2, 0], [0, 1], [0, -1]])
    >>> round(sm.Procrustes().distance(P, P * [1, -1]), 9)
    0.0
    >>> round(sm.Procrustes(reflections=False).distance(P, P * [1, -1]), 4)
    0.9273
    """

    reflections: bool = True

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set(reflections=check_flag("reflections", self.reflections))
        if not self.reflections:
            self._refuse_components("Procrustes(reflections=False)")

    def on_features(self) -> "Procrustes":
        return replace(self, center=False, n_components=None)

    def _steps(self) -> tuple[Step, ...]:
        return first_steps(self.center, self.n_components)

    def _group(self, shape: Shape) -> Group:
        return Orthogonal() if self.reflections else Rotations()
