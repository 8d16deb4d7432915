"""Representational similarity analysis, as an angle."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from shapemetrics.core.comparer import Comparer, Job
from shapemetrics.core.metric import Method
from shapemetrics.core.representation import Representation
from shapemetrics.core.spec import option
from shapemetrics.core.traits import Citation, Description, Ground
from shapemetrics.metrics.features.kernel import require_square
from shapemetrics.metrics.features.linear import fit_first_steps
from shapemetrics.metrics.methods.ground import check_ground, ground_traits
from shapemetrics.metrics.methods.options import check_optional_count, preparation
from shapemetrics.metrics.methods.space import GeometricMetric
from shapemetrics.metrics.methods.unaligned import PairSpace, UnalignedMethod, VectorComparer
from shapemetrics.metrics.shape_metric import ground_metric
from shapemetrics.numerics.linalg import EPS
from shapemetrics.support.checks import check_choice
from shapemetrics.support.errors import InputError
from shapemetrics.support.types import Array

_KRIEGESKORTE = Citation(
    "Kriegeskorte et al. 2008",
    "Kriegeskorte N, Mur M, Bandettini P (2008). Representational similarity analysis: connecting the branches of "
    "systems neuroscience. Frontiers in Systems Neuroscience 2:4.",
)
# Dissimilarities this close, relative to their size, differ by our rounding alone.
_TIED = 256 * EPS


@dataclass(frozen=True, repr=False, kw_only=True)
class RSA(GeometricMetric):
    """The arccos of the correlation between two matrices of dissimilarities (Kriegeskorte et al. 2008).

    Unlike 1 − correlation, the angle obeys the triangle inequality.

    Parameters
    ----------
    method : {'spearman', 'pearson'}
        The correlation, over the pairs of stimuli. Ties share their mean rank.
    dissimilarity : {'euclidean', 'correlation'}
        Between the responses to two stimuli: their distance, or 1 − their Pearson correlation over neurons. The
        latter depends on the neurons' means, which are left as they are.
    ground : {'angular', 'euclidean'}
        The Euclidean distance is that between the centred dissimilarities, or their centred ranks.
    n_components : int, optional
        As for `Procrustes`; with Euclidean dissimilarities only.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(20, 3))
    >>> sm.RSA().distance(X, 2 * X[:, ::-1] + 1)
    0.0
    """

    method: Literal["spearman", "pearson"] = option("spearman", "The correlation between the dissimilarities.")
    dissimilarity: Literal["euclidean", "correlation"] = option("euclidean", "The dissimilarity between stimuli.")
    ground: Ground = "angular"
    n_components: int | None = None

    def __post_init__(self) -> None:
        self._set(
            method=check_choice("method", self.method, ("spearman", "pearson")),
            dissimilarity=check_choice("dissimilarity", self.dissimilarity, ("euclidean", "correlation")),
            ground=check_ground(self.ground),
            n_components=check_optional_count("n_components", self.n_components),
        )
        if self.dissimilarity == "correlation" and self.n_components is not None:
            raise InputError(
                "A correlation over principal components depends on their arbitrary signs, so "
                "dissimilarity='correlation' takes no n_components. Drop it, or use dissimilarity='euclidean'."
            )

    def on_features(self) -> GeometricMetric:
        return ground_metric(self.ground)

    def _method(self) -> Method:
        description = Description(
            "the distance between representational dissimilarity matrices, the cosine of whose angle is their "
            f"correlation ({_KRIEGESKORTE.key})",
            (_KRIEGESKORTE,),
            preparation(n_components=self.n_components),
        )
        return RSAMethod(self, ground_traits(self.ground, scale_free=True), description, PairSpace(self))


class RSAMethod(UnalignedMethod):
    metric: RSA

    def in_sample(self, job: Job) -> Comparer:
        require_square(job.shapes[0][0], "dissimilarity matrix")
        return VectorComparer(self.vector, self.metric.ground, job, about_pairs=True)

    def matrix(self, representation: Representation) -> Array:
        return self.vector(representation)[:, None]

    def vector(self, representation: Representation) -> Array:
        """The dissimilarities of all pairs of stimuli, or their ranks, less their mean."""
        values = _dissimilarities(self.metric, representation)
        # They may all be equal but for rounding, as for two stimuli or the corners of a regular simplex. The rounding
        # of the responses averages out over neurons.
        noise = max(_TIED, 4 * representation.eps / representation.shape[-1] ** 0.5)
        if not len(values) or np.ptp(values) <= noise * values.max():
            return np.zeros(max(len(values), 1))
        values = _ranks(values) if self.metric.method == "spearman" else values
        return values - values.mean()


def _dissimilarities(metric: RSA, representation: Representation) -> Array:
    from scipy.spatial.distance import pdist

    X, label = representation.matrix(), representation.label
    require_square(len(X), f"dissimilarity matrix of {label!r}")
    if metric.dissimilarity == "euclidean":
        fit = fit_first_steps(representation, True, metric.n_components)
        # Centring would round counts, and so break their ties. It serves to zero responses that vary only by rounding.
        return pdist(X if metric.n_components is None and fit.values.any() else fit.values)
    patterns = X - X.mean(axis=1, keepdims=True)
    spreads = np.linalg.norm(patterns, axis=1)
    flat = spreads <= max(representation.eps, X.shape[1] * EPS) * np.linalg.norm(X, axis=1)
    if flat.any():
        raise InputError(
            f"{label!r} has no variance across neurons for {flat.sum()} of its stimuli, first in row "
            f"{flat.argmax()} (counting from 0), so they have no correlation with anything. Drop those stimuli, "
            "or use dissimilarity='euclidean'."
        )
    # 1 − r is half the squared distance between standardised patterns, and keeps its digits near 0.
    halves = pdist(patterns / spreads[:, None], "sqeuclidean") / 2
    return np.where(halves > _TIED**2, halves, 0)


def _ranks(values: Array) -> Array:
    """Ranks, where values that differ by rounding alone share their mean rank."""
    order = np.argsort(values)
    ascending = values[order]
    ranks = np.empty(len(values))
    starts = np.flatnonzero(np.concatenate([[True], np.diff(ascending) > _TIED * ascending[1:], [True]]))
    ranks[order] = np.repeat((starts[:-1] + starts[1:]) / 2, np.diff(starts))
    return ranks
