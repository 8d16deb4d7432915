"""Distances that match single neurons: one to one, or by optimal transport."""

from dataclasses import dataclass, replace

from shapemetrics.metrics.features.base import Step
from shapemetrics.metrics.features.linear import first_steps
from shapemetrics.metrics.groups.base import Group
from shapemetrics.metrics.groups.permutations import Permutations
from shapemetrics.metrics.groups.transport import Transport
from shapemetrics.metrics.methods.options import CommonOptions, check_optional_count
from shapemetrics.metrics.recipe import Recipe
from shapemetrics.support.checks import check_flag
from shapemetrics.support.types import Shape


@dataclass(frozen=True, repr=False, kw_only=True)
class Permutation(CommonOptions, Recipe):
    """The distance after the best relabelling of neurons: it asks whether their tuning curves are the same.

    As `Procrustes`, with s the best linear assignment on AᵀB (Williams et al. 2021).

    Parameters
    ----------
    signed : bool
        A neuron may also change its sign.
    width : int, optional
        Pad every representation with silent neurons to this many. Distances depend on it, so `.distance` needs it
        for unequal widths, while `sm.pairwise` and `sm.cross` take the widest and record it in `D.metric`.
    ground, center
        As for `Procrustes`.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(30, 3))
    >>> round(sm.Permutation().distance(X, X[:, [2, 0, 1]]), 9)
    0.0
    """

    signed: bool = False
    width: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self._refuse_components("Permutation")
        self._set(signed=check_flag("signed", self.signed), width=check_optional_count("width", self.width))

    def on_features(self) -> "Permutation":
        return replace(self, center=False)

    def _steps(self) -> tuple[Step, ...]:
        return first_steps(self.center, None)

    def _group(self, shape: Shape) -> Group:
        return Permutations(signed=self.signed)


@dataclass(frozen=True, repr=False, kw_only=True)
class SoftMatching(CommonOptions, Recipe):
    """Optimal transport between two sets of neurons, of any sizes (Khosla and Williams 2023).

    As `Procrustes`, with s = max Σ P∘(AᵀB) over plans P with marginals 1/n₁ and 1/n₂, and with squared norms
    ‖A‖²/n₁ and ‖B‖²/n₂. At equal widths the angle is that of `Permutation`.

    Parameters
    ----------
    ground, center
        As for `Procrustes`.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(30, 3))
    >>> round(sm.SoftMatching().distance(X, np.hstack([X, X])), 9)
    0.0
    """

    def __post_init__(self) -> None:
        super().__post_init__()
        self._refuse_components("SoftMatching")

    def on_features(self) -> "SoftMatching":
        return replace(self, center=False)

    def _steps(self) -> tuple[Step, ...]:
        return first_steps(self.center, None)

    def _group(self, shape: Shape) -> Group:
        return Transport()
