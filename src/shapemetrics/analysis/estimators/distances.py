"""Networks to their distances from the training networks."""

from typing import Any, Self

import numpy as np
from sklearn.base import TransformerMixin
from sklearn.utils.validation import check_is_fitted

from shapemetrics.analysis.estimators.base import MetricEstimator
from shapemetrics.core.collection import Collection
from shapemetrics.core.distances import Distances
from shapemetrics.core.metric import Metric
from shapemetrics.engine.execution import Execution, Precision
from shapemetrics.engine.pairwise import DEFAULT_METRIC, cross, pairwise
from shapemetrics.engine.problem import make_problem
from shapemetrics.support.types import Array


class ShapeDistances(TransformerMixin, MetricEstimator):  # type: ignore[misc]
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
        return self._cross(X).values

    def fit_transform(self, X: Any, y: Any = None) -> Array:
        """The distances among the training networks, each pair computed once."""
        return self.fit(X)._pairwise().values

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """The labels of the training networks."""
        check_is_fitted(self)
        return np.array(self.references_.labels, dtype=object)

    def _pairwise(self) -> Distances:
        return pairwise(self.references_, self.metric_, **self._execution())

    def _cross(self, X: Any) -> Distances:
        check_is_fitted(self)
        return cross(X, self.references_, self.metric_, **self._execution())

    def _execution(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("n_jobs", "precision", "memory_limit", "device")}

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array, tags.input_tags.three_d_array = False, True
        return tags
