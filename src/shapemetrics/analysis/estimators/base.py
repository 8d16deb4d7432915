"""What the estimators share: a metric whose options a grid search can reach."""

from dataclasses import replace
from typing import Any, Self

from sklearn.base import BaseEstimator

from shapemetrics.core.metric import Metric
from shapemetrics.core.spec import option_fields
from shapemetrics.support.errors import InputError, listing

_PREFIX = "metric__"


class MetricEstimator(BaseEstimator):  # type: ignore[misc]
    """Metrics are immutable, so setting `metric__alpha` builds a new one."""

    metric: Any

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        options = _options(self.metric) if deep else {}
        return super().get_params(deep=deep) | {_PREFIX + name: value for name, value in options.items()}

    def set_params(self, **params: Any) -> Self:
        options = {name.removeprefix(_PREFIX): params.pop(name) for name in list(params) if name.startswith(_PREFIX)}
        if options:
            metric = params.get("metric", self.metric)
            if unknown := sorted(options.keys() - _options(metric).keys()):
                raise InputError(
                    f"{metric!r} has no option {listing(unknown)}; it has {listing(_options(metric), 12) or 'none'}. "
                    "Build the estimator with a metric that has it, such as sm.Linear(0.5) for alpha."
                )
            params["metric"] = replace(metric, **options)
        return super().set_params(**params)


def _options(metric: object) -> dict[str, Any]:
    fields = option_fields(metric) if isinstance(metric, Metric) else []
    return {field.name: getattr(metric, field.name) for field in fields if field.init}
