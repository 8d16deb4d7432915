"""Estimators whose samples are whole networks: their distances, their embedding and their clusters."""

from typing import Any, Literal, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, ClusterMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from shapemetrics.analysis.clustering.kmeans import distances_to_centroids, kmeans
from shapemetrics.analysis.embedding.coordinates import embed
from shapemetrics.analysis.embedding.scaling import SCALING_METHODS, ScalingMethod
from shapemetrics.analysis.estimators.base import MetricEstimator
from shapemetrics.analysis.geometry.descent import MAX_ITER, N_RESTARTS, TOLERANCE
from shapemetrics.core.collection import Collection
from shapemetrics.core.distances import Distances
from shapemetrics.core.metric import Metric
from shapemetrics.engine.execution import Execution, Precision
from shapemetrics.engine.pairwise import DEFAULT_METRIC, cross, pairwise
from shapemetrics.engine.problem import make_problem
from shapemetrics.support.checks import RandomState, check_choice, check_integer
from shapemetrics.support.errors import InputError
from shapemetrics.support.notes import warns_once
from shapemetrics.support.types import Array


class NetworkEstimator(MetricEstimator):
    """Tells scikit-learn that X is networks × stimuli × neurons, not a table."""

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array, tags.input_tags.three_d_array = False, True
        return tags


class ShapeDistances(TransformerMixin, NetworkEstimator):  # type: ignore[misc]
    """Turn networks into their distances from the training networks, for any estimator with `metric="precomputed"`.

    A sample is a whole network. X is anything that `sm.pairwise` takes; scikit-learn's splitters need a list or a
    stacked array. Widths may differ.

    Parameters
    ----------
    metric : metric
        Its options are parameters too, such as `metric__alpha`.
    n_jobs, precision, memory_limit, device
        As for `sm.pairwise`.

    Attributes
    ----------
    references_ : Collection
        The training networks, which are not copied.
    metric_ : metric
        The metric with the options that they settled, such as the width of `Permutation`. `transform` keeps to it.

    Examples
    --------
    >>> from sklearn.neighbors import KNeighborsClassifier
    >>> from sklearn.pipeline import make_pipeline
    >>> rng = np.random.default_rng(0)
    >>> networks = rng.normal(size=(2, 40, 3))[[0, 1] * 4] + 0.1 * rng.normal(size=(8, 40, 3))
    >>> model = make_pipeline(sm.ShapeDistances(), KNeighborsClassifier(1, metric="precomputed"))
    >>> model.fit(networks[:6], [0, 1] * 3).predict(networks[6:])
    array([0, 1])
    """

    def __init__(
        self,
        metric: Metric = DEFAULT_METRIC,
        *,
        n_jobs: int | None = None,
        precision: Precision = "float64",
        memory_limit: int | str | None = None,
        device: str = "cpu",
    ) -> None:
        self.metric = metric
        self.n_jobs = n_jobs
        self.precision = precision
        self.memory_limit = memory_limit
        self.device = device

    def fit(self, X: Any, y: Any = None) -> Self:
        """Check and keep the training networks. No distance is computed."""
        Execution.from_arguments(vars(self))
        references = Collection(X)
        self.metric_, self.references_ = make_problem(self.metric, references).metric, references
        return self

    def transform(self, X: Any) -> Array:
        """The distances of these networks (rows) from the training networks (columns)."""
        return _cross(self, X).values

    def fit_transform(self, X: Any, y: Any = None) -> Array:
        """The distances among the training networks, each pair computed once."""
        return _pairwise(self.fit(X)).values

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """The labels of the training networks."""
        check_is_fitted(self)
        return np.array(self.references_.labels, dtype=object)


def _pairwise(measure: ShapeDistances) -> Distances:
    """`fit_transform` as a labelled result, which `set_output` leaves alone."""
    return pairwise(measure.references_, measure.metric_, **_execution_options(measure))


def _cross(measure: ShapeDistances, X: Any) -> Distances:
    """`transform` as a labelled result, which `set_output` leaves alone."""
    check_is_fitted(measure)
    return cross(X, measure.references_, measure.metric_, **_execution_options(measure))


def _execution_options(estimator: NetworkEstimator) -> dict[str, Any]:
    return {name: getattr(estimator, name) for name in ("n_jobs", "precision", "memory_limit", "device")}


class ShapeEmbedding(ClassNamePrefixFeaturesOutMixin, TransformerMixin, NetworkEstimator):  # type: ignore[misc]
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
            measure = ShapeDistances(self.metric, **_execution_options(self)).fit(X)
            X = _pairwise(measure)
        fitted = embed(X, n_components, method=method, max_iter=self.max_iter, random_state=self.random_state)
        self._measure, self._fitted, self._n_features_out = measure, fitted, n_components
        self.embedding_, self.distortion_, self.converged_ = fitted.coordinates, fitted.distortion, fitted.converged
        return self

    def transform(self, X: Any) -> Array:
        """The coordinates of these networks, each placed by its distances from the training networks."""
        check_is_fitted(self)
        return self._fitted.transform(X if self._measure is None else _cross(self._measure, X))

    def fit_transform(self, X: Any, y: Any = None) -> Array:
        """The coordinates of the training networks."""
        return self.fit(X).embedding_.copy()

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        precomputed = self.metric == "precomputed"
        tags.input_tags.pairwise = tags.input_tags.two_d_array = precomputed
        tags.input_tags.three_d_array = not precomputed
        return tags


class ShapeKMeans(ClassNamePrefixFeaturesOutMixin, ClusterMixin, TransformerMixin, NetworkEstimator):  # type: ignore[misc]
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
        return distances_to_centroids(self._result, X)
