"""The alignment of one pair under a recipe."""

import math
from functools import cached_property
from typing import TYPE_CHECKING, Any

from shapemetrics.core.alignment import Alignment
from shapemetrics.core.representation import Representation
from shapemetrics.metrics.features.base import Fit
from shapemetrics.metrics.groups.base import Match
from shapemetrics.metrics.methods.ground import from_angles, require_variance, unit
from shapemetrics.metrics.methods.unseen import new_features, restrict
from shapemetrics.numerics.linalg import norm, pad_columns
from shapemetrics.support.types import Array

if TYPE_CHECKING:
    from shapemetrics.metrics.recipe import Recipe

_MAPS = ("rotation", "matching", "signs", "plan", "shift")


class ShapeAlignment(Alignment):
    metric: "Recipe"

    def __init__(self, metric: "Recipe", first: Representation, second: Representation) -> None:
        super().__init__(metric, first, second)
        # Copies, because the fits are used later, and the caller may change the arrays meanwhile.
        self._pair = tuple(one.copy() for one in (first, second))
        self._hashes = [one.content_hash() for one in self._pair]
        self._group = metric._group(first.shape)
        self._fits = [metric._fit(one) for one in self._pair]
        for fit in self._fits:
            require_variance(norm(fit.values), metric.ground, fit.label)
        self._group._require_comparable({repr(fit.label): fit.values.shape[1] for fit in self._fits})
        self._match = self._solve(self._fits)

    def __reduce__(self) -> tuple[Any, ...]:
        # Fits hold closures, which do not pickle, and fitting is deterministic.
        return type(self), (self.metric, *self._pair)

    def __getattr__(self, name: str) -> Any:
        if name in _MAPS and hasattr(self._match, name):
            return getattr(self._match, name)
        raise AttributeError(f"This alignment has no {name!r}. Which maps are fitted depends on the metric's group.")

    def _solve(self, fits: list[Fit]) -> Match:
        return self._group._match(*(unit(fit.values, norm(fit.values)) for fit in fits))

    @cached_property
    def _restricted(self) -> tuple[list[Fit], Match]:
        fits = [restrict(fit, self._group) for fit in self._fits]
        return fits, self._solve(fits)

    def _features(self, *pair: Representation) -> tuple[Array, Array, Match]:
        """Both sides' features before the group's map, and that map."""
        if [one.content_hash() for one in pair] == self._hashes:
            return self._fits[0].values, self._fits[1].values, self._match
        fits, match = self._restricted
        A, B = (
            new_features(fit, self.metric._matrix(one), self.metric.ground).values
            for fit, one in zip(fits, pair, strict=True)
        )
        return A, B, match

    def _transform(self, first: Representation, second: Representation) -> tuple[Array, Array]:
        A, B, match = self._features(first, second)
        moved = match.apply(B)
        padded = pad_columns(A, moved.shape[1]).copy()
        return self.metric._restore(padded, first.shape), self.metric._restore(moved, second.shape)

    def _distance(self, first: Representation, second: Representation) -> float:
        A, B, match = self._features(first, second)
        a, b = unit(A, norm(A)), unit(B, norm(B))
        angle = 2 * math.atan2(match.residual(a, b), match.residual(-a, b))
        norms = (norm(side) * self._group._weight(side.shape[1]) for side in (A, B))
        return float(from_angles(self.metric.ground, angle, *norms))
