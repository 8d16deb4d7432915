"""The distance that matches single neurons one to one."""

from dataclasses import dataclass, replace

from shapemetrics.core.metric import Method
from shapemetrics.core.spec import option
from shapemetrics.core.traits import Description
from shapemetrics.metrics.features.linear import first_steps
from shapemetrics.metrics.groups.permutations import PermutationSolver
from shapemetrics.metrics.methods.aligned import AlignedMethod
from shapemetrics.metrics.methods.ground import ground_traits
from shapemetrics.metrics.methods.options import CommonOptions, check_optional_count, preparation
from shapemetrics.metrics.methods.space import AlignedSpace
from shapemetrics.support.checks import check_flag
from shapemetrics.support.moved import forward

# Released pickles look for SoftMatching here.
__getattr__ = forward("metrics.soft_matching")


@dataclass(frozen=True, repr=False, kw_only=True)
class Permutation(CommonOptions):
    """The distance after the best relabelling of neurons: it asks whether their tuning curves are the same.

    As `Procrustes`, with s the best linear assignment on AᵀB (Williams et al. 2021).

    Parameters
    ----------
    signed : bool
        A neuron may also change its sign.
    width : int, optional
        Pad every representation with silent neurons to this many. Distances depend on it, so `.distance` needs it
        for unequal widths, while `sm.pairwise` and `sm.cross` take the widest and record it in `D.metric`.
    ground, center, preprocess
        As for `Procrustes`.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(30, 3))
    >>> round(sm.Permutation().distance(X, X[:, [2, 0, 1]]), 9)
    0.0
    """

    signed: bool = option(False, "Neurons may also change sign.")
    width: int | None = option(None, "Pad to this many neurons before permuting. By default, the most that any has.")

    def __post_init__(self) -> None:
        super().__post_init__()
        self._refuse_components("Permutation")
        self._set(signed=check_flag("signed", self.signed), width=check_optional_count("width", self.width))

    def on_features(self) -> "Permutation":
        return replace(self, center=False, preprocess=None)

    def _method(self) -> Method:
        traits = ground_traits(
            self.ground,
            aligns=True,
            scale_free=True,
            acute=self.signed,
            equivariant=True,
            interval="cross-fitted",
            streams="cross-products",
        )
        description = Description(
            "the shape distance that remains after the best one-to-one matching of the neurons"
            + (", which may also change sign" if self.signed else ""),
            preparation=preparation(center=self.center, width=self.width),
        )
        space = AlignedSpace(self, first_steps(self.center, None), PermutationSolver(self.signed), self.width)
        return AlignedMethod(self, traits, description, space)
