"""The Procrustes distance."""

from dataclasses import dataclass, replace

from shapemetrics.core.metric import Method
from shapemetrics.core.spec import option
from shapemetrics.core.traits import Description
from shapemetrics.metrics.features.linear import first_steps
from shapemetrics.metrics.groups.orthogonal import OrthogonalSolver, RotationSolver
from shapemetrics.metrics.methods.aligned import AlignedMethod
from shapemetrics.metrics.methods.ground import ground_traits
from shapemetrics.metrics.methods.options import CommonOptions, preparation, unless_truncated, up_to_rotation
from shapemetrics.metrics.methods.space import AlignedSpace
from shapemetrics.support.checks import check_flag


@dataclass(frozen=True, repr=False, kw_only=True)
class Procrustes(CommonOptions):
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
    preprocess : {'sqrt', 'zscore', 'range'}, sm.features.SoftNormalize or a list of these, optional
        Done to each neuron before all else. Roots are taken trial by trial. Scales are fitted on the means of the
        fitting stimuli, and a neuron that does not vary there becomes 0.

    Examples
    --------
    >>> P = np.array([[2, 0], [-2, 0], [0, 1], [0, -1]])
    >>> round(sm.Procrustes().distance(P, P * [1, -1]), 9)
    0.0
    >>> round(sm.Procrustes(reflections=False).distance(P, P * [1, -1]), 4)
    0.9273
    """

    reflections: bool = option(True, "Allow reflections as well as rotations.")

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set(reflections=check_flag("reflections", self.reflections))
        if not self.reflections:
            self._refuse_components("Procrustes(reflections=False)")

    def on_features(self) -> "Procrustes":
        return replace(self, center=False, n_components=None, preprocess=None)

    def _method(self) -> Method:
        traits = ground_traits(
            self.ground,
            aligns=True,
            scale_free=True,
            acute=self.reflections,
            equivariant=True,
            matrices=up_to_rotation(self.center) if self.reflections else (),
            streams="spectra" if self.n_components else "cross-products",
            angle_between="shapes" if self.reflections and self.center and self.n_components is None else None,
            interval=unless_truncated("cross-fitted", n_components=self.n_components),
        )
        description = Description(
            "the Procrustes shape distance, which remains after the best orthogonal alignment of the neurons"
            + ("" if self.reflections else ", without reflections"),
            preparation=preparation(center=self.center, n_components=self.n_components),
        )
        solver = OrthogonalSolver() if self.reflections else RotationSolver()
        space = AlignedSpace(self, first_steps(self.center, self.n_components), solver)
        return AlignedMethod(self, traits, description, space)
