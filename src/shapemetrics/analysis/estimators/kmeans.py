"""k-means in shape space, as an estimator over networks."""

from typing import Any, Self

from sklearn.base import ClassNamePrefixFeaturesOutMixin, ClusterMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from shapemetrics.analysis.clustering.kmeans import kmeans
from shapemetrics.analysis.estimators.base import MetricEstimator
from shapemetrics.analysis.geometry.descent import MAX_ITER, TOLERANCE
from shapemetrics.analysis.geometry.mean import N_RESTARTS
from shapemetrics.core.metric import Metric
from shapemetrics.engine.pairwise import DEFAULT_METRIC
from shapemetrics.support.checks import RandomState
from shapemetrics.support.types import Array


class ShapeKMeans(ClassNamePrefixFeaturesOutMixin, ClusterMixin, TransformerMixin, MetricEstimator):  # type: ignore[misc]
    """`sm.kmeans` as an estimator. A sample is a network, and X is a list, a stacked array, a dict or a Collection.

    Parameters
    ----------
    metric : metric
        Its options are parameters too, such as `metric__alpha`.
    n_clusters, n_restarts, tolerance, max_iter, random_state, n_jobs
        As for `sm.kmeans`.

    Attributes
    ----------
    labels_ : array
        The cluster of each training network.
    cluster_centers_ : array
        The clusters' Fréchet means, stacked. They are features, to be measured with `metric_.on_features()`.
    inertia_ : float
        The sum of the squared distances from the training networks to their centroids.
    converged_ : bool
    n_iter_ : int
    metric_ : metric
        With every option that the training networks settled.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> networks = rng.normal(size=(2, 30, 4))[[0, 1, 0, 1, 1, 0]] + 0.1 * rng.normal(size=(6, 30, 4))
    >>> sm.ShapeKMeans(n_clusters=2).fit(networks[:4]).predict(networks[4:])
    array([1, 0])
    """

    def __init__(
        self,
        metric: Metric = DEFAULT_METRIC,
        *,
        n_clusters: int = 2,
        n_restarts: int = N_RESTARTS,
        tolerance: float = TOLERANCE,
        max_iter: int = MAX_ITER,
        random_state: RandomState = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.metric = metric
        self.n_clusters = n_clusters
        self.n_restarts = n_restarts
        self.tolerance = tolerance
        self.max_iter = max_iter
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any = None) -> Self:
        """Cluster these networks. Only the centroids are kept, and y is ignored."""
        result = self._result = kmeans(
            X,
            self.metric,
            self.n_clusters,
            n_restarts=self.n_restarts,
            tolerance=self.tolerance,
            max_iter=self.max_iter,
            random_state=self.random_state,
            n_jobs=self.n_jobs,
            progress=False,
        )
        self.labels_, self.cluster_centers_, self.inertia_ = result.assignments, result.centroids, result.inertia
        self.converged_, self.n_iter_, self.metric_ = result.converged, result.n_iterations, result.metric
        self._n_features_out = len(result.centroids)
        return self

    def transform(self, X: Any) -> Array:
        """Networks × clusters: the distance to each centroid. Labelled rows are matched to the training networks'."""
        return self._distances(X)

    def predict(self, X: Any) -> Array:
        """The cluster of each network's nearest centroid."""
        return self._distances(X).argmin(axis=1)

    def score(self, X: Any, y: Any = None) -> float:
        """Minus the sum of the squared distances to the nearest centroids, so that higher is better."""
        return -float((self._distances(X).min(axis=1) ** 2).sum())

    def _distances(self, X: Any) -> Array:
        """`transform`, but an array whatever `set_output` asks for."""
        check_is_fitted(self)
        return self._result._distances_from(X)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array, tags.input_tags.three_d_array = False, True
        return tags
