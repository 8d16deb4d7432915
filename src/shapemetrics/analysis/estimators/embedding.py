"""Networks to Euclidean coordinates."""

from typing import Any, Literal, Self

from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from shapemetrics.analysis.embedding.coordinates import embed
from shapemetrics.analysis.embedding.scaling import SCALING_METHODS, ScalingMethod
from shapemetrics.analysis.estimators.base import MetricEstimator
from shapemetrics.analysis.estimators.distances import ShapeDistances
from shapemetrics.core.metric import Metric
from shapemetrics.engine.execution import Precision
from shapemetrics.engine.pairwise import DEFAULT_METRIC
from shapemetrics.support.checks import RandomState, check_choice, check_integer
from shapemetrics.support.errors import InputError
from shapemetrics.support.notes import warns_once
from shapemetrics.support.types import Array


class ShapeEmbedding(ClassNamePrefixFeaturesOutMixin, TransformerMixin, MetricEstimator):  # type: ignore[misc]
    """Turn networks into coordinates with `sm.embed`, and place new ones among them without refitting.

    Parameters
    ----------
    metric : metric or 'precomputed'
        With a metric, X is networks, as for `ShapeDistances`. With 'precomputed', X is their distances from the
        training networks, and a search over the other parameters computes no distance again.
    n_components, method, max_iter, random_state
        As for `sm.embed`.
    n_jobs, precision, memory_limit, device
        As for `sm.pairwise`.

    Attributes
    ----------
    embedding_ : array
        The coordinates of the training networks.
    distortion_, converged_
        As in the result of `sm.embed`.

    Examples
    --------
    >>> networks = np.random.default_rng(0).normal(size=(8, 40, 3))
    >>> sm.ShapeEmbedding(n_components=3).fit(networks[:6]).transform(networks[6:]).shape
    (2, 3)
    """

    def __init__(
        self,
        metric: Metric | Literal["precomputed"] = DEFAULT_METRIC,
        *,
        n_components: int = 2,
        method: ScalingMethod = "log-ratio",
        max_iter: int = 2000,
        random_state: RandomState = 0,
        n_jobs: int | None = None,
        precision: Precision = "float64",
        memory_limit: int | str | None = None,
        device: str = "cpu",
    ) -> None:
        self.metric = metric
        self.n_components = n_components
        self.method = method
        self.max_iter = max_iter
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.precision = precision
        self.memory_limit = memory_limit
        self.device = device

    @warns_once
    def fit(self, X: Any, y: Any = None) -> Self:
        """Embed the training networks."""
        # A slip in these should show before the distances are computed.
        n_components, method = check_integer("n_components", self.n_components), self.method
        check_choice("method", method, SCALING_METHODS)
        measure = None
        if self.metric != "precomputed":
            if len(getattr(X, "shape", ())) == 2:
                raise InputError(
                    f"X has shape {tuple(X.shape)}, so it is not a collection of networks. If it holds their "
                    "distances, use sm.ShapeEmbedding('precomputed')."
                )
            measure = ShapeDistances(
                self.metric,
                n_jobs=self.n_jobs,
                precision=self.precision,
                memory_limit=self.memory_limit,
                device=self.device,
            ).fit(X)
            X = measure._pairwise()
        fitted = embed(X, n_components, method=method, max_iter=self.max_iter, random_state=self.random_state)
        self._measure, self._fitted, self._n_features_out = measure, fitted, n_components
        self.embedding_, self.distortion_, self.converged_ = fitted.coordinates, fitted.distortion, fitted.converged
        return self

    def transform(self, X: Any) -> Array:
        """The coordinates of these networks, each placed by its distances from the training networks."""
        check_is_fitted(self)
        return self._fitted.transform(X if self._measure is None else self._measure._cross(X))

    def fit_transform(self, X: Any, y: Any = None) -> Array:
        """The coordinates of the training networks."""
        return self.fit(X).embedding_.copy()

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        precomputed = self.metric == "precomputed"
        tags.input_tags.pairwise = tags.input_tags.two_d_array = precomputed
        tags.input_tags.three_d_array = not precomputed
        return tags
