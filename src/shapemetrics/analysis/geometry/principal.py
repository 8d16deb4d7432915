"""Principal geodesic analysis, in its tangent approximation."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from shapemetrics.numerics.linalg import norm
from shapemetrics.support.errors import counted
from shapemetrics.support.types import Array

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False, repr=False)
class PrincipalGeodesics:
    """What `principal_geodesics` returns.

    Attributes
    ----------
    components : array
        Components × coordinates: orthonormal tangent vectors, or zeros once no variance is left.
    scores : array
        Networks (`labels`) × components, in units of distance.
    explained_variance, explained_variance_ratio : array
        Each component's mean squared score, and its share of the mean squared distance to the base.
    """

    components: Array
    scores: Array
    explained_variance: Array
    explained_variance_ratio: Array
    labels: tuple[str, ...]

    def to_frame(self) -> "pd.DataFrame":
        """The scores, by label."""
        import pandas as pd

        names = [f"component_{k + 1}" for k in range(len(self.components))]
        return pd.DataFrame(self.scores, index=pd.Index(self.labels, name="label"), columns=names, copy=True)

    def __repr__(self) -> str:
        return (
            f"<PrincipalGeodesics: {counted(len(self.components), 'component')} of "
            f"{counted(len(self.labels), 'network')}, {self.explained_variance_ratio.sum():.0%} of the variance>"
        )


def principal_axes(coordinates: Array, count: int, labels: tuple[str, ...], noise: float) -> PrincipalGeodesics:
    """The leading singular vectors, without those whose scores are below `noise`."""
    # The smaller Gram matrix finds the leading subspace, and an SVD within it restores the digits that squaring lost.
    if len(coordinates) < coordinates.shape[1]:
        leading = np.linalg.eigh(coordinates @ coordinates.T).eigenvectors[:, -count:]
        basis = np.linalg.qr((leading.T @ coordinates).T).Q
    else:
        basis = np.linalg.eigh(coordinates.T @ coordinates).eigenvectors[:, -count:]
    left, singular, right = np.linalg.svd(coordinates @ basis, full_matrices=False)
    # Each sign is chosen to make the largest score positive.
    signs = np.sign(left[np.abs(left).argmax(axis=0), np.arange(count)]) * (singular > noise * len(left) ** 0.5)
    scores = left * singular * signs
    variances = np.mean(scores**2, axis=0)
    total = norm(coordinates) ** 2 / len(coordinates)
    return PrincipalGeodesics(signs[:, None] * right @ basis.T, scores, variances, variances / (total or 1.0), labels)
