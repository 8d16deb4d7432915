"""Where classes were in earlier releases. A pickle names its classes by module, so the old names must still resolve."""

import sys
from collections.abc import Callable
from importlib import import_module
from types import ModuleType

# Modules that are gone, each with the one that now holds its classes.
_GONE = {
    "analysis.estimators.distances": "analysis.estimators.networks",
    "analysis.estimators.embedding": "analysis.estimators.networks",
    "analysis.estimators.kmeans": "analysis.estimators.networks",
    "analysis.geometry.principal": "analysis.geometry.tangent",
    "analysis.permanova": "analysis.inference.permanova",
    "analysis.uncertainty": "analysis.inference",
    "analysis.uncertainty.convergence": "analysis.inference.convergence",
    "analysis.uncertainty.estimate": "analysis.intervals.estimate",
    "analysis.uncertainty.floor": "analysis.inference.noise_floor",
    "analysis.uncertainty.shuffle": "analysis.inference.shuffle",
    "metrics.check": "analysis.geometry.axioms",
    "metrics.fitted": "metrics.methods.aligned",
    "metrics.recipe": "metrics.shape_metric",
    "metrics.shifted": "metrics.methods.shifted",
    "metrics.stochastic.energy": "metrics.energy",
    "metrics.stochastic.gaussian": "metrics.gaussian",
    "metrics.unaligned": "metrics.methods.unaligned",
}


def forward(home: str) -> Callable[[str], type]:
    """A module's `__getattr__`, which finds in `home` the classes that have left it. Nothing is imported until then."""

    def find(name: str) -> type:
        if not name[:1].isupper():
            raise AttributeError(name)
        return getattr(import_module(f"shapemetrics.{home}"), name)

    return find


def register_gone_modules() -> None:
    for old, home in _GONE.items():
        module = sys.modules[f"shapemetrics.{old}"] = ModuleType(f"shapemetrics.{old}")
        vars(module)["__getattr__"] = forward(home)
