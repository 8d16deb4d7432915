"""The alignment of one pair, as an estimator over stimuli."""

from typing import Any, Self

from sklearn.utils.validation import check_is_fitted

from shapemetrics.analysis.estimators.base import MetricEstimator
from shapemetrics.core.metric import Metric, check_is_metric
from shapemetrics.engine.pairwise import DEFAULT_METRIC
from shapemetrics.support.errors import InputError
from shapemetrics.support.types import Array


class ShapeAligner(MetricEstimator):
    """Align two representations on some stimuli, and score them on others by the negative held-out distance.

    A sample is a stimulus, and Y takes the place of scikit-learn's target. A grid search therefore picks the metric,
    or the option, with the smallest held-out distance.

    Parameters
    ----------
    metric : metric
        Its options are parameters too, such as `metric__alpha`.

    Attributes
    ----------
    alignment_ : Alignment
        With the fitted maps.

    Examples
    --------
    >>> from sklearn.model_selection import GridSearchCV
    >>> X = np.random.default_rng(0).normal(size=(100, 3))
    >>> search = GridSearchCV(sm.ShapeAligner(sm.Linear(1)), {"metric__alpha": [0, 0.5, 1]})
    >>> search.fit(X, X * [1, 5, 25]).best_params_
    {'metric__alpha': 0}
    """

    def __init__(self, metric: Metric = DEFAULT_METRIC) -> None:
        self.metric = metric

    def fit(self, X: Any, Y: Any) -> Self:
        """Fit the maps that bring Y closest to X. Both are stimuli × neurons."""
        if Y is None:
            raise InputError("An alignment needs two representations. Pass the second as Y: fit(X, Y).")
        self.alignment_ = check_is_metric(self.metric).align(X, Y)
        return self

    def transform(self, X: Any, Y: Any) -> tuple[Array, Array]:
        """The features of X, and those of Y mapped onto them."""
        check_is_fitted(self)
        return self.alignment_.transform(X, Y)

    def fit_transform(self, X: Any, Y: Any) -> tuple[Array, Array]:
        """Fit, and transform the fitting stimuli."""
        return self.fit(X, Y).transform(X, Y)

    def score(self, X: Any, Y: Any) -> float:
        """Minus the distance under the fitted maps, so that higher is better."""
        check_is_fitted(self)
        return -self.alignment_.distance(X, Y)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = tags.target_tags.multi_output = True
        return tags
